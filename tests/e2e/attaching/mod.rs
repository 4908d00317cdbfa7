//! The plugin attaches itself as a burst buffer plugin, and stays attached whatever slurmctld does.

mod burst_buffer;
mod controller;
mod installing;

use quota_sandbox::{Builder, Cluster};

use crate::starting::{blocked, holding, running, running_jobs, settles_at};

const ONE_JOB_EACH: &str = "[user.'*']\njobs = 1";

fn small_cluster() -> Builder {
    holding(ONE_JOB_EACH).nodes(&[(1, "CPUs=32 RealMemory=16000")]).completion_log()
}

/// Asserts that no job starts over [`ONE_JOB_EACH`] during `event` or after it, and that jobs go on
/// taking turns. It needs an empty queue, and leaves one.
#[track_caller]
fn the_limit_holds_across(cluster: &Cluster, event: impl FnOnce()) {
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    let logged = cluster.completion_log().len();
    let first = running(&alice, "");
    let next = blocked(&alice, "--array=1-3", "QuotaUserJobs");
    // These are not blocked beforehand, so only the check at their start keeps them apart.
    for seconds in 1..=4 {
        bob.sbatch(&format!("--array=1-2 --begin=now+{seconds}")).accepted();
    }

    event();
    carol.sbatch("--array=1-3").accepted();
    assert_eq!(first.state(), "RUNNING");
    first.finish();
    settles_at(cluster, &[("alice", 1), ("bob", 1), ("carol", 1)]);
    assert_eq!(running_jobs(cluster, "alice")[0].id, next.task(1).id);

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

/// Adds `quota` to `JobSubmitPlugins`, or takes it out, under a running controller.
#[track_caller]
fn list_the_plugin(cluster: &Cluster, listed: bool) {
    cluster.change(|plan| plan.plugin(listed));
    cluster.reconfigure();
}

/// What `scontrol show config` and `scontrol write config` say of the settings that attaching borrows.
#[track_caller]
fn borrowed_settings(cluster: &Cluster) -> Vec<String> {
    let both = "scontrol write config written.conf && scontrol show config && cat written.conf";
    let output = cluster.admin().run(both).succeeded();
    let borrowed =
        |line: &&str| ["BurstBufferType", "PluginDir"].iter().any(|it| line.starts_with(it));
    output.stdout.lines().filter(borrowed).map(String::from).collect()
}
