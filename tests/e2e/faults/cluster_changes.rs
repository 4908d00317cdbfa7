//! Partitions and nodes come and go, and job ids are used again.

use std::time::{Duration, Instant};

use super::{AtTheLimit, ONE_JOB_EACH, assert_no_panic, small_cluster};

#[test]
fn partitions_are_added_and_removed() {
    let policy = format!("{ONE_JOB_EACH}[partition.extra]\ntotal.cpus = 2\n");
    let cluster = small_cluster().policy(&policy).start();
    let (alice, admin) = (AtTheLimit::on(&cluster), cluster.admin());
    let (carol, dave) = (cluster.user("carol"), cluster.user("dave"));

    admin.scontrol("create PartitionName=extra Nodes=ALL").succeeded();
    let first = carol.sbatch("-p extra -n2").accepted();
    let second = dave.sbatch("-p extra").accepted();
    second.wait_for_reason("QuotaTotalCpus");
    first.finish();
    second.finish();
    admin.scontrol("delete PartitionName=extra").succeeded();
    dave.sbatch("-p extra").failed().says("nvalid partition");
    alice.is_intact();

    // From slurm.conf, even a partition with a blocked job can go.
    let orphan = cluster.user("alice").sbatch("-p gpu").accepted();
    orphan.wait_for_reason("QuotaUserJobs");
    cluster.change(|plan| plan.partitions(&["extra Nodes=ALL", "batch Nodes=ALL Default=YES"]));
    cluster.reconfigure();
    carol.sbatch("-p extra -n3").refused("QuotaTotalCpus");
    alice.is_intact();
    alice.moves_on();
    assert_no_panic(&cluster);
}

#[test]
fn nodes_are_added_and_removed() {
    let cluster = small_cluster().policy(&format!("{ONE_JOB_EACH}cpus = 10\n")).start();
    let (alice, carol) = (AtTheLimit::on(&cluster), cluster.user("carol"));
    let small = (1, "CPUs=8 RealMemory=16000");

    cluster.change(|plan| plan.nodes(&[small, (2, "CPUs=12 RealMemory=16000")]));
    cluster.controller().restart();
    cluster.start_nodes();
    carol.sbatch("-w n3 --exclusive").refused("QuotaUserCpus").says("asks for 12");
    carol.sbatch("-w n2 -n10").accepted().finish();
    alice.is_intact();

    cluster.change(|plan| plan.nodes(&[small]));
    cluster.controller().restart();
    carol.sbatch("--exclusive").accepted().cancel();
    alice.is_intact();
    alice.moves_on();
    assert_no_panic(&cluster);
}

#[test]
fn dynamic_nodes_are_added_and_removed() {
    let plan = small_cluster().conf("MaxNodeCount=8\nTreeWidth=65533");
    let cluster = plan.policy(&format!("{ONE_JOB_EACH}cpus = 10\n")).start();
    let (alice, admin, carol) = (AtTheLimit::on(&cluster), cluster.admin(), cluster.user("carol"));

    // In the second of a change to its settings, the plugin reads Slurm's nodes in any case.
    let started = Instant::now();
    cluster.wait_until("the settings are old", || started.elapsed() > Duration::from_secs(2));
    for node in ["n2", "n3"] {
        let place = format!("NodeName={node} NodeAddr=127.0.0.1");
        admin.scontrol(&format!("create {place} CPUs=12 RealMemory=16000 State=CLOUD")).succeeded();
    }
    // This leaves a gap in Slurm's table of nodes.
    admin.scontrol("delete NodeName=n2").succeeded();
    carol.sbatch("-w n3 --exclusive").refused("QuotaUserCpus").says("asks for 12");
    alice.is_intact();

    admin.scontrol("delete NodeName=n3").succeeded();
    carol.sbatch("--exclusive").accepted().cancel();
    alice.is_intact();
    alice.moves_on();
    assert_no_panic(&cluster);
}

#[test]
fn job_ids_wrap_at_max_job_id() {
    let ids = "FirstJobId=1\nMaxJobId=13\nMaxJobCount=12";
    let cluster = small_cluster().conf(ids).start();
    let (bob, carol) = (cluster.user("bob"), cluster.user("carol"));
    // Each of these uses an id up, and leaves it free.
    let use_up = |count| (0..count).for_each(|_| drop(bob.sbatch("--test-only").succeeded()));

    use_up(2);
    let alice = AtTheLimit::on(&cluster);
    use_up(7);
    let mut jobs = vec![carol.sbatch("").runs()];
    jobs.extend((0..3).map(|_| carol.sbatch("").accepted()));
    assert_eq!(jobs.iter().map(|job| &job.id).collect::<Vec<_>>(), ["12", "1", "2", "5"]);
    alice.is_intact();

    for (done, job) in jobs.iter().enumerate() {
        job.wait_for_state("RUNNING");
        for later in &jobs[done + 1..] {
            later.wait_for_reason("QuotaUserJobs");
        }
        job.finish();
    }
    alice.moves_on();
    assert_no_panic(&cluster);
}
