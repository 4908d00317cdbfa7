//! Usage that changes without a hook, where the governor has to step in.

use quota_sandbox::{Cluster, Job, slurm_prefix, slurm_version};

const ONE_EACH: &str = "[user.'*']\njobs = 1";

fn running(cluster: &Cluster, count: usize) {
    cluster.wait_until(&format!("{count} jobs run"), || cluster.count("RUNNING") == count);
}

#[test]
fn a_requeued_job_waits_for_its_place() {
    let cluster = Cluster::with_policy(ONE_EACH);
    let alice = cluster.user("alice");
    let [left_alone, hurried] = [(); 2].map(|()| {
        let job = alice.sbatch("--hold").accepted();
        alice.run(&format!("scontrol release {job}")).succeeded();
        job.finish();
        job
    });
    let current = alice.sbatch("").accepted();
    current.wait_for_state("RUNNING");

    let hurry = format!("scontrol requeue {hurried}; scontrol update job={hurried} StartTime=now");
    alice.run(&hurry).succeeded();
    alice.scontrol(&format!("requeue {left_alone}")).succeeded();
    hurried.wait_for_reason("QuotaUserJobs");
    left_alone.wait_for_reason("QuotaUserJobs");

    current.finish();
    hurried.wait_for_state("RUNNING");
    left_alone.wait_for_reason("QuotaUserJobs");
}

#[test]
fn a_begin_time_does_not_replace_the_delay_in_which_a_requeue_is_judged() {
    let cluster = Cluster::with_policy(ONE_EACH);
    let alice = cluster.user("alice");
    let job = alice.sbatch("--begin=now+60").accepted();
    let begin = job.field("EligibleTime");
    alice
        .run(&format!("scancel {job} && sbatch --wrap until-told && scontrol requeue {job}"))
        .succeeded();
    assert!(job.wait_for_reason("QuotaUserJobs").field("EligibleTime") > begin);
}

#[test]
fn nor_does_an_expedited_requeue() {
    if slurm_version() < (25, 11) {
        return;
    }
    let cluster = Cluster::builder()
        .conf("SlurmctldParameters+=enable_expedited_requeue")
        .policy(ONE_EACH)
        .start();
    let alice = cluster.user("alice");
    let job = alice.sbatch("--requeue=expedite").accepted();
    job.finish();
    alice.sbatch("").accepted();
    alice.scontrol(&format!("requeue {job}")).succeeded();
    assert!(job.wait_for_reason("QuotaUserJobs").field("EligibleTime") > job.field("SubmitTime"));
}

#[test]
fn a_job_cancelled_under_two_holds_comes_back_under_its_owners() {
    let cluster = Cluster::with_policy(&format!("on_limit = 'hold'\n{ONE_EACH}"));
    let alice = cluster.user("alice");
    let first = alice.sbatch("").accepted();
    let job = alice.sbatch("--hold").accepted();
    job.wait_for_reason("QuotaUserJobs").cancel();
    cluster.wait_until("our marker is gone", || job.field("AdminComment").is_empty());
    first.finish();

    alice.scontrol(&format!("requeue {job}")).succeeded();
    alice
        .run(&format!("scontrol release {job} && scontrol update job={job} StartTime=now"))
        .succeeded();
    job.wait_for_state("RUNNING");
}

#[test]
fn a_requeued_array_comes_back_within_the_limit() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2");
    let alice = cluster.user("alice");
    let array = alice.sbatch("--array=1-6").accepted();
    running(&cluster, 2);
    array.cancel();
    let other = alice.sbatch("").accepted();
    other.wait_for_state("RUNNING");
    alice.run(&format!("scontrol requeue {array}; scontrol update job={array} StartTime=now"));
    cluster.wait_until("one task runs and five are kept back", || {
        let reasons = ["QuotaUserJobs", "JobArrayTaskLimit"];
        let kept = array.entries().into_iter().filter(|task| reasons.contains(&&*task.reason));
        (cluster.count("RUNNING"), kept.count()) == (2, 5)
    });
    assert_eq!(other.state(), "RUNNING");
}

#[test]
fn a_throttle_that_the_user_raises_is_put_back() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 3");
    let alice = cluster.user("alice");
    let array = alice.sbatch("--array=1-20%2").accepted();
    running(&cluster, 2);
    for throttle in [0, 10] {
        alice.scontrol(&format!("update job={array} ArrayTaskThrottle={throttle}")).succeeded();
        assert_eq!(array.field("ArrayTaskThrottle"), "3");
    }
    // Slurm writes it even for an update that is then refused, and up to 22.05 for a stranger.
    alice.scontrol(&format!("update job={array} ArrayTaskThrottle=0 NumNodes=0")).failed();
    cluster.user("bob").scontrol(&format!("update job={array} ArrayTaskThrottle=0")).failed();
    cluster.wait_until("the throttle is 3", || array.field("ArrayTaskThrottle") == "3");
    running(&cluster, 3);

    alice.scontrol(&format!("update job={array} ArrayTaskThrottle=1")).succeeded();
    assert_eq!(array.field("ArrayTaskThrottle"), "1");
}

#[test]
fn a_throttle_that_slurm_writes_without_a_hook_is_put_back_and_logged() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 3");
    let alice = cluster.user("alice");
    let array = alice.sbatch("--array=1-20 --begin=now+1hour").accepted();
    let line = format!("throttle of array {array} of uid {} was raised", alice.uid());
    cluster.controller().expect_log(&line, || {
        alice.scontrol(&format!("update job={array} ArrayTaskThrottle=0 AdminComment=x")).failed();
    });
    cluster.wait_until("the throttle is 3", || array.field("ArrayTaskThrottle") == "3");
}

#[test]
fn a_scrontab_entry_is_judged_counted_and_released() {
    if !slurm_prefix().join("bin/scrontab").exists() {
        // Debian 12 does not package it.
        return;
    }
    let cluster = Cluster::builder()
        .conf("ScronParameters=enable")
        .policy("[user.'*']\njobs = 1\ncpus = 4")
        .start();
    let alice = cluster.user("alice");
    let install = |cpus: u32| {
        let entry =
            format!("#SCRON -n{cpus} -D {}\n0 0 29 2 * true\n", cluster.path("work").display());
        cluster.write("work/crontab", &entry);
        alice.run("scrontab crontab")
    };
    // Of a refusal, scrontab prints only the error code.
    install(5).failed().says("accounting/QOS policy");
    assert_eq!(cluster.queue(), []);

    let job = alice.sbatch("").accepted();
    install(1).succeeded();
    let entry = cluster.job(&cluster.queue().iter().find(|it| it.id != job.id).unwrap().id);
    entry.wait_for_reason("QuotaUserJobs");
    job.finish();
    entry.wait_for_reason("BeginTime");
    alice.sbatch("").refused("QuotaUserJobs");
    // The entry that it replaces is not in its way.
    install(2).succeeded();
    cluster.wait_until(
        "the new entry is active",
        || matches!(&cluster.queue()[..], [new] if new.id != entry.id && new.reason == "BeginTime"),
    );
}

#[test]
fn a_lowered_limit_holds_the_youngest_pending_jobs_and_spares_running_ones() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 4");
    let alice = cluster.user("alice");
    let started = alice.sbatch("-N4 --exclusive").accepted();
    started.wait_for_state("RUNNING");
    let [oldest, middle, youngest] = [(); 3].map(|()| alice.sbatch("").accepted());

    cluster.set_policy("[user.'*']\njobs = 2\nnodes = { soft = 9 }");
    middle.wait_for_reason("QuotaUserJobs");
    youngest.wait_for_reason("QuotaUserJobs");
    assert!(!oldest.reason().starts_with("Quota"));

    cluster.set_policy("[user.'*']\njobs = 0");
    oldest.wait_for_reason("QuotaUserJobsTooLarge");
    assert_eq!(started.state(), "RUNNING");

    cluster.set_policy("[user.'*']\njobs = 2");
    started.finish();
    running(&cluster, 2);
    let states = [oldest, middle, youngest].each_ref().map(Job::state);
    assert_eq!(states, ["RUNNING", "RUNNING", "PENDING"], "{}", cluster.report());
}

#[test]
fn usage_holds_and_caps_outlive_a_restart_a_crash_and_a_reconfigure() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2\nnodes = 3");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    let array = alice.sbatch("--array=1-9").accepted();
    let ranged = bob.sbatch("-N1-4 --begin=now+1hour").accepted();
    let requeued = carol.sbatch("").accepted();
    requeued.finish();
    let carols = [(); 2].map(|()| carol.sbatch("").accepted());
    running(&cluster, 4);
    carol
        .run(&format!("scontrol requeue {requeued}; scontrol update job={requeued} StartTime=now"));
    requeued.wait_for_reason("QuotaUserJobs");

    let crash = || {
        cluster.wait_for_saved_state();
        cluster.controller().kill();
        cluster.controller().start();
    };
    let events: [&dyn Fn(); 3] =
        [&crash, &|| cluster.controller().restart(), &|| cluster.reconfigure()];
    for event in events {
        event();
        alice.sbatch("").refused("QuotaUserJobs");
        bob.sbatch("").refused("QuotaUserNodes");
        carol.scontrol(&format!("release {requeued}")).failed();
        assert_eq!(cluster.count("RUNNING"), 4);
    }
    bob.scontrol(&format!("update job={ranged} StartTime=now")).succeeded();
    assert_eq!(ranged.wait_for_state("RUNNING").field("NumNodes"), "3");
    carols[0].finish();
    requeued.wait_for_state("RUNNING");
    array.task(1).finish();
    array.task(3).wait_for_state("RUNNING");
    assert_eq!(array.task(4).state(), "PENDING");
}
