//! Jobs that change while the backfill scheduler pauses, and that it remembers as they were.

use quota_sandbox::{Builder, Cluster, Job};

/// Backfill pauses for 0.7 s at each job, and then goes on as if nothing had changed.
fn pausing() -> Builder {
    Cluster::builder()
        .conf("SchedulerParameters+=bf_continue,bf_max_time=99,bf_yield_interval=1,bf_yield_sleep=700000")
        .conf("DebugFlags=Backfill")
}

#[test]
fn a_job_that_moves_while_backfill_pauses_does_not_start_where_it_was() {
    let cluster = pausing()
        .partitions(&["batch Nodes=n1 Default=YES", "gpu Nodes=n2"])
        .policy("[partition.gpu]\ntotal.jobs = 9")
        .start();
    let (alice, controller) = (cluster.user("alice"), cluster.controller());
    let [in_batch, in_gpu] = ["batch", "gpu"].map(|name| {
        let job = alice.sbatch(&format!("--exclusive -p {name}")).accepted();
        job.wait_for_state("RUNNING");
        job
    });
    let ahead = [(); 2].map(|()| alice.sbatch("-p batch").accepted());
    // One moves by itself, and the plugin takes the other out of a partition.
    let [moved, narrowed] =
        ["gpu", "gpu,batch"].map(|list| alice.sbatch(&format!("-p {list}")).accepted());
    controller
        .expect_log("_attempt_backfill: beginning", || drop(alice.sbatch("--hold").accepted()));
    controller.expect_log("completed testing", || {
        alice.scontrol(&format!("update job={moved} Partition=batch")).succeeded();
        cluster.set_policy("[partition.gpu]\ntotal.jobs = 0");
    });

    ahead.iter().chain([&in_gpu]).for_each(Job::cancel);
    in_gpu.wait_for_end();
    in_batch.cancel();
    for job in [moved, narrowed] {
        assert_eq!(job.wait_for_state("RUNNING").field("NodeList"), "n1");
    }
}

/// The node of a job's first component, if `change` takes it out of `gpu` just after backfill has
/// found room for it there.
fn node_after(partitions: &str, change: impl FnOnce(&Cluster, &Job)) -> String {
    let cluster = pausing()
        .partitions(&[
            "gpu Nodes=n1 PriorityTier=2",
            "batch Nodes=n[2-3] Default=YES",
            "full Nodes=n4",
        ])
        .policy("[partition.gpu]\ntotal.jobs = 1")
        .start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    bob.sbatch("--exclusive -p full -t60").accepted().wait_for_state("RUNNING");
    let job = alice.sbatch(&format!("--hold -p {partitions} -t5 : -p batch -t5")).accepted();
    let behind = [(); 4].map(|()| bob.sbatch("-p full -t5 --nice=1000").accepted());
    cluster.controller().expect_log("_attempt_backfill: beginning", || {
        alice.scontrol(&format!("release {job}")).succeeded();
    });
    cluster.controller().expect_log(&format!("JobId={} to start at", behind[0]), || ());
    change(&cluster, &job);
    job.component(0).wait_for_state("RUNNING").field("NodeList")
}

#[test]
fn a_component_that_moves_while_backfill_pauses_does_not_start_where_it_was() {
    let node = node_after("gpu", |cluster, job| {
        cluster.user("alice").scontrol(&format!("update job={job}+0 Partition=batch")).succeeded();
    });
    assert_ne!(node, "n1");
}

#[test]
fn nor_does_one_that_loses_a_partition() {
    let close_gpu =
        |cluster: &Cluster, _: &Job| cluster.set_policy("[partition.gpu]\ntotal.jobs = 0");
    assert_ne!(node_after("gpu,batch", close_gpu), "n1");
}

#[test]
fn a_job_that_is_released_while_backfill_pauses_can_be_put_on_top() {
    let cluster = pausing()
        .nodes(&[(1, "CPUs=8 RealMemory=16000")])
        .conf("SchedulerParameters+=enable_user_top")
        .policy("on_limit = 'hold'\n[user.alice]\njobs = 2")
        .start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    bob.sbatch("--exclusive -t60").accepted().wait_for_state("RUNNING");
    let [first, _, held] = [(); 3].map(|()| alice.sbatch("").accepted());
    held.wait_for_reason("QuotaUserJobs");
    for _ in 0..4 {
        bob.sbatch("").accepted();
    }
    cluster.controller().expect_log("_attempt_backfill: beginning", || drop(bob.sbatch("--hold")));
    first.cancel();
    cluster.wait_until("it is released", || held.field("AdminComment").is_empty());
    alice.scontrol(&format!("top {held}")).succeeded();
}
