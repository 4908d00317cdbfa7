//! Jobs that change while the backfill scheduler pauses, and that it remembers as they were.

use quota_sandbox::{Builder, Cluster, Job, User};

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

/// Checks that a job that has just left `gpu` does not start there, after `then` has been done to it.
fn stays_out_of_gpu(options: &str, then: impl FnOnce(&User, &Job)) {
    let cluster = pausing()
        .partitions(&["batch Nodes=n1 Default=YES", "gpu Nodes=n2"])
        .policy("[partition.gpu]\ntotal.jobs = 9")
        .start();
    let (alice, bob, controller) =
        (cluster.user("alice"), cluster.user("bob"), cluster.controller());
    let [_, in_gpu] = ["batch", "gpu"].map(|name| {
        let job = bob.sbatch(&format!("--exclusive -p {name} -t60")).accepted();
        job.wait_for_state("RUNNING");
        job
    });
    for _ in 0..4 {
        bob.sbatch("-p batch -t5").accepted();
    }
    let moved = alice.sbatch(&format!("-p gpu -t5 {options}")).accepted();
    controller.expect_log("_attempt_backfill: beginning", || drop(bob.sbatch("--hold")));
    controller.expect_log("completed testing", || {
        alice.scontrol(&format!("update job={moved} Partition=batch")).succeeded();
        then(&alice, &moved);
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
    for _ in 0..4 {
        bob.sbatch("-p full -t5 --nice=1000").accepted();
    }
    cluster.controller().expect_log("_attempt_backfill: beginning", || {
        alice.scontrol(&format!("release {job}")).succeeded();
    });
    cluster.controller().expect_log("after testing 4(", || ());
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
fn other_jobs_are_released_while_backfill_pauses_and_can_be_put_on_top() {
    let cluster = pausing()
        .nodes(&[(1, "CPUs=8 RealMemory=16000")])
        .partitions(&["batch Nodes=n1 Default=YES", "gpu Nodes=n1"])
        .conf("SchedulerParameters+=enable_user_top")
        .policy("on_limit = 'hold'\n[user.alice]\njobs = 3")
        .start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    bob.sbatch("--exclusive -t60").accepted().wait_for_state("RUNNING");
    let [moved, second, third, held] =
        ["-p gpu", "", "", ""].map(|options| alice.sbatch(options).accepted());
    held.wait_for_reason("QuotaUserJobs");
    for _ in 0..4 {
        bob.sbatch("").accepted();
    }
    cluster.controller().expect_log("_attempt_backfill: beginning", || drop(bob.sbatch("--hold")));
    let cycles = || cluster.log().matches("completed testing").count();
    let before = cycles();
    alice.scontrol(&format!("update job={moved} Partition=batch")).succeeded();
    [second, third].iter().for_each(Job::cancel);
    cluster.wait_until("it is released", || held.field("AdminComment").is_empty());
    assert_eq!(cycles(), before);
    alice.scontrol(&format!("top {held}")).succeeded();
}
