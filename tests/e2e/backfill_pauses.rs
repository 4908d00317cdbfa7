//! Jobs that change while the backfill scheduler pauses, and that it remembers as they were,
//! pass no limit.

use quota_sandbox::{Builder, Job, User};

const GPU_CLOSED: &str = "[partition.gpu]\ntotal.jobs = 0";

/// Backfill pauses for 0.7 s at each job, and then goes on as if nothing had changed.
fn pausing() -> Builder {
    crate::with_main_scheduler()
        .conf("SchedulerParameters+=bf_continue,bf_max_time=99,bf_yield_interval=1,bf_yield_sleep=700000")
        .conf("DebugFlags=Backfill")
}

#[test]
fn a_job_that_moves_while_backfill_pauses_does_not_start_in_a_partition_that_has_closed() {
    let cluster = pausing()
        .partitions(&["batch Nodes=n1 Default=YES", "gpu Nodes=n2"])
        .policy("[partition.gpu]\ntotal.jobs = 9")
        .start();
    let (alice, controller) = (cluster.user("alice"), cluster.controller());
    let [in_batch, in_gpu] =
        ["batch", "gpu"].map(|name| alice.sbatch(&format!("--exclusive -p {name}")).runs());
    let ahead = [(); 2].map(|()| alice.sbatch("-p batch").accepted());
    // One moves, and the other has a second partition.
    let [moved, listed] =
        ["gpu", "gpu,batch"].map(|list| alice.sbatch(&format!("-p {list}")).accepted());
    controller
        .expect_log("_attempt_backfill: beginning", || drop(alice.sbatch("--hold").accepted()));
    controller.expect_log("completed testing", || {
        alice.scontrol(&format!("update job={moved} Partition=batch")).succeeded();
        cluster.set_policy(GPU_CLOSED);
    });

    ahead.iter().chain([&in_gpu]).for_each(Job::cancel);
    in_batch.cancel();
    for job in [moved, listed] {
        assert_eq!(job.wait_for_state("RUNNING").field("NodeList"), "n1");
    }
}

/// A job leaves `gpu`, which closes. It must not start there after `then` has been done to it.
fn stays_out_of_gpu(options: &str, then: impl FnOnce(&User, &Job)) {
    let cluster = pausing()
        .partitions(&["batch Nodes=n1 Default=YES", "gpu Nodes=n2"])
        .policy("[partition.gpu]\ntotal.jobs = 9")
        .start();
    let (alice, bob, controller) =
        (cluster.user("alice"), cluster.user("bob"), cluster.controller());
    let [_, in_gpu] =
        ["batch", "gpu"].map(|name| bob.sbatch(&format!("--exclusive -p {name} -t60")).runs());
    for _ in 0..4 {
        bob.sbatch("-p batch -t5").accepted();
    }
    let moved = alice.sbatch(&format!("-p gpu -t5 {options}")).accepted();
    controller.expect_log("_attempt_backfill: beginning", || drop(bob.sbatch("--hold")));
    controller.expect_log("completed testing", || {
        alice.scontrol(&format!("update job={moved} Partition=batch")).succeeded();
        then(&alice, &moved);
        cluster.set_policy(GPU_CLOSED);
        in_gpu.cancel();
    });
    bob.run("scancel -u bob").succeeded();
    let running = cluster.wait_for("it runs", || {
        let nodes = alice.squeue("-h -u alice -t running -o %N").succeeded().stdout;
        (!nodes.is_empty()).then_some(nodes)
    });
    assert_eq!(running, "n1\n");
}

#[test]
fn nor_does_a_task_that_is_then_split_off_it() {
    stays_out_of_gpu("--array=0-3%1", |alice, job| {
        alice.scontrol(&format!("update job={job}_0 Comment=x")).succeeded();
        alice.run(&format!("scancel '{job}_[1-3]'")).succeeded();
    });
}

#[test]
fn nor_does_it_when_it_is_cancelled_and_requeued() {
    stays_out_of_gpu("", |alice, job| {
        alice.run(&format!("scancel {job} && sleep 0.3 && scontrol requeue {job}")).succeeded();
        alice.scontrol(&format!("update job={job} StartTime=now")).succeeded();
    });
}

/// The node of a job's first component, if `change` is made and `gpu` closes just after backfill
/// has found room for it there.
fn node_after(partitions: &str, change: impl FnOnce(&User, &Job)) -> String {
    let cluster = pausing()
        .partitions(&[
            "gpu Nodes=n1 PriorityTier=2",
            "batch Nodes=n[2-3] Default=YES",
            "full Nodes=n4",
        ])
        .policy("[partition.gpu]\ntotal.jobs = 1")
        .start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    bob.sbatch("--exclusive -p full -t60").runs();
    let job = alice.sbatch(&format!("--hold -p {partitions} -t5 : -p batch -t5")).accepted();
    for _ in 0..4 {
        bob.sbatch("-p full -t5 --nice=1000").accepted();
    }
    cluster.controller().expect_log("_attempt_backfill: beginning", || {
        alice.scontrol(&format!("release {job}")).succeeded();
    });
    cluster.controller().expect_log("after testing 4(", || ());
    change(&alice, &job);
    cluster.set_policy(GPU_CLOSED);
    job.component(0).wait_for_state("RUNNING").field("NodeList")
}

#[test]
fn nor_does_a_component_that_moves() {
    let node = node_after("gpu", |alice, job| {
        alice.scontrol(&format!("update job={job}+0 Partition=batch")).succeeded();
    });
    assert_ne!(node, "n1");
}

#[test]
fn nor_does_a_component_that_has_a_second_partition() {
    assert_ne!(node_after("gpu,batch", |_, _| ()), "n1");
}
