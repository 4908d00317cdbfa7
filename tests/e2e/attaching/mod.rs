//! The plugin attaches itself as a burst buffer plugin, and stays attached whatever slurmctld does.

mod burst_buffer;
mod controller;
mod installing;

use quota_sandbox::{Builder, Cluster};

use crate::starting::{running_jobs, under_hold};

const ONE_JOB_EACH: &str = "[user.'*']\njobs = 1";

fn small_cluster() -> Builder {
    under_hold(ONE_JOB_EACH).nodes(&[(1, "CPUs=32 RealMemory=16000")]).completion_log()
}

/// Asserts that no job starts over [`ONE_JOB_EACH`] during `event` or after it, and that jobs go on
/// taking turns. It needs an empty queue, and leaves one.
#[track_caller]
fn the_limit_holds_across(cluster: &Cluster, event: impl FnOnce()) {
    let [alice, bob, carol, dave] =
        ["alice", "bob", "carol", "dave"].map(|name| cluster.user(name));
    let logged = cluster.completion_log().len();
    let first = alice.sbatch("").runs();
    let next = alice.sbatch("--array=1-3").waits_with("QuotaUserJobs");
    // These are not blocked beforehand, so only the check at their start keeps them apart.
    for seconds in 1..=4 {
        bob.sbatch(&format!("--array=1-2 --begin=now+{seconds}")).accepted();
    }
    let last = dave.sbatch("--begin=now+5").accepted();

    event();
    carol.sbatch("--array=1-3").accepted();
    assert_eq!(first.state(), "RUNNING");
    first.finish();
    next.task(1).wait_for_state("RUNNING");
    // Slurm has been through all the others by the time that it starts this one.
    last.wait_for_state("RUNNING");
    for user in ["alice", "bob", "carol"] {
        let what = format!("a job of {user} runs");
        cluster.wait_until(&what, || !running_jobs(cluster, user).is_empty());
        assert_eq!(running_jobs(cluster, user).len(), 1, "{}", cluster.report());
    }

    // Nor has any other job run and gone.
    let ended = &cluster.completion_log()[logged..];
    assert!(ended.lines().all(|line| line.starts_with(&format!("JobId={first} "))), "{ended}");
    cluster.admin().run("scancel --state=PENDING --partition=batch").succeeded();
    cluster.cancel_all();
}

#[track_caller]
fn take_over(cluster: &Cluster) {
    cluster.backup().expect_log("quota: counted", || {
        cluster.admin().scontrol("takeover").succeeded();
    });
    cluster.wait_until("the primary has ended", || !cluster.controller().is_running());
}

/// Drops slurmctld's `-D`: from 23.11, one in the foreground does not survive a failed reconfigure.
fn as_a_daemon(plan: Builder) -> Builder {
    plan.controller_wrapper(&["sh", "-c", "\"$0\" && exec tail -F $D/log/slurmctld.log"])
}

#[track_caller]
fn fail_to_reconfigure(cluster: &Cluster) {
    let pid = cluster.controller().pid();
    cluster.change(|plan| plan.conf("SchedulerType=sched/missing"));
    cluster.admin().scontrol("reconfigure").failed();
    cluster.change(|plan| plan.conf("SchedulerType="));
    assert_eq!(cluster.controller().pid(), pid);
}

/// Adds `quota` to `JobSubmitPlugins`, or takes it out, under a running controller.
#[track_caller]
fn list_the_plugin(cluster: &Cluster, listed: bool) {
    cluster.change(|plan| plan.plugin(listed));
    cluster.reconfigure();
}

/// What `scontrol show config` and `scontrol write config` say of the settings that attaching borrows.
#[track_caller]
fn borrowed_settings(cluster: &Cluster) -> Vec<String> {
    let both =
        "scontrol show config && scontrol write config written && cat written.* && rm written.*";
    let output = cluster.admin().run(both).succeeded();
    let borrowed =
        |line: &&str| ["BurstBufferType", "PluginDir"].iter().any(|it| line.starts_with(it));
    output.stdout.lines().filter(borrowed).map(String::from).collect()
}
