//! Requeues, preemption, suspended jobs and powered-down nodes keep every limit.

use quota_sandbox::{Cluster, Job};

use super::{
    TWO_SIZES, keeps_running, let_slurm_schedule, preempting, requeue, stays_blocked, under_hold,
};

const ONE_JOB: &str = "[user.alice]\njobs = 1";

/// A job of bob's that may be preempted, on the whole of a node.
fn victim_on<'c>(cluster: &'c Cluster, node: &str) -> Job<'c> {
    cluster.user("bob").sbatch(&format!("--exclusive -w {node}")).runs()
}

#[test]
fn a_requeued_job_gives_up_its_place_and_waits_for_another() {
    let cluster = under_hold(ONE_JOB).start();
    let alice = cluster.user("alice");
    let job = alice.sbatch("").runs();
    let next = alice.sbatch("").waits_with("QuotaUserJobs");

    requeue(&cluster, &alice, &job);
    next.wait_for_state("RUNNING");
    stays_blocked(&cluster, &job, "QuotaUserJobs");
    next.finish();
    job.wait_for_state("RUNNING");
}

#[test]
fn a_job_on_a_node_that_fails_gives_up_its_place() {
    let cluster = under_hold(ONE_JOB).start();
    let alice = cluster.user("alice");
    let job = alice.sbatch("").runs();
    let next = alice.sbatch("").waits_with("QuotaUserJobs");

    let node = job.field("NodeList");
    cluster.admin().scontrol(&format!("update node={node} state=down reason=failed")).succeeded();
    next.wait_for_state("RUNNING");
    alice
        .scontrol(&format!("update job={} StartTime=now", job.wait_for_state("PENDING")))
        .succeeded();
    stays_blocked(&cluster, &job, "QuotaUserJobs");
}

#[test]
fn nobody_is_preempted_for_a_job_that_is_over_its_limit() {
    let cluster = preempting(under_hold(ONE_JOB), "CANCEL").start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-p high -w n1").runs();
    let victim = victim_on(&cluster, "n2");
    let job = alice.sbatch("-p high -w n2").accepted();
    stays_blocked(&cluster, &job, "QuotaUserJobs");
    assert_eq!(victim.state(), "RUNNING");

    first.finish();
    job.wait_for_state("RUNNING");
    assert_eq!(victim.state(), "PREEMPTED");
}

#[test]
fn with_room_for_one_of_four_jobs_only_one_preempts() {
    let cluster = preempting(under_hold(ONE_JOB), "CANCEL").conf("KillWait=5").start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-p high -w n1").runs();
    for node in ["n2", "n3", "n4"] {
        // Backfill passes over the preempting job while a victim is slow to end.
        let victim = format!("sbatch --exclusive -w {node} --wrap='trap \"\" TERM; sleep 600'");
        cluster.user("bob").run(&victim).runs();
        alice.sbatch(&format!("-p high -w {node}")).waits_with("QuotaUserJobs");
    }

    first.finish();
    keeps_running(&cluster, &[("alice", 1), ("bob", 2)]);
}

#[test]
fn nobody_is_preempted_from_a_node_that_is_too_large_for_the_limit() {
    let cluster =
        preempting(under_hold("[user.alice]\ncpus = 12"), "CANCEL").nodes(TWO_SIZES).start();
    let [on_large, on_small] = ["n1", "n2"].map(|node| victim_on(&cluster, node));

    let job = cluster.user("alice").sbatch("-p high --exclusive -N1").runs();
    assert_eq!(job.field("NodeList"), "n2");
    assert_eq!([on_large.state(), on_small.state()], ["RUNNING", "PREEMPTED"]);
}

#[test]
fn a_job_that_is_preempted_and_requeued_gives_up_its_place() {
    let cluster = preempting(under_hold(ONE_JOB), "REQUEUE").start();
    let alice = cluster.user("alice");
    let preempted = alice.sbatch("--exclusive -w n1").runs();
    let next = alice.sbatch("-w n2").waits_with("QuotaUserJobs");

    cluster.user("bob").sbatch("-p high -w n1").runs().finish();
    next.wait_for_state("RUNNING");
    alice.scontrol(&format!("update job={preempted} StartTime=now")).succeeded();
    stays_blocked(&cluster, &preempted, "QuotaUserJobs");
}

#[test]
fn a_suspended_job_keeps_its_place() {
    let cluster = under_hold(ONE_JOB).start();
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    let job = alice.sbatch("").runs();
    let next = alice.sbatch("").waits_with("QuotaUserJobs");

    admin.scontrol(&format!("suspend {job}")).succeeded();
    stays_blocked(&cluster, &next, "QuotaUserJobs");
    cluster.controller().restart();
    stays_blocked(&cluster, &next, "QuotaUserJobs");

    job.wait_for_state("SUSPENDED").cancel();
    next.wait_for_state("RUNNING");
}

#[test]
fn jobs_count_once_while_their_nodes_power_up() {
    let cluster = under_hold("[user.alice]\njobs = 2")
        .conf("SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=1000\nResumeTimeout=600")
        .nodes(&[(4, "CPUs=2 RealMemory=1000 State=CLOUD")])
        .without_slurmd()
        .start();
    let jobs = [(); 4].map(|()| cluster.user("alice").sbatch("--exclusive").accepted());
    jobs[1].wait_for_state("CONFIGURING");
    stays_blocked(&cluster, &jobs[2], "QuotaUserJobs");

    // On a restart, Slurm announces the start of such jobs a second time.
    cluster.controller().restart();
    let_slurm_schedule(&cluster);
    assert_eq!(cluster.count("CONFIGURING"), 2, "{}", cluster.report());

    cluster.admin().run(&format!("scancel {}", jobs[0])).succeeded();
    jobs[2].wait_for_state("CONFIGURING");
    stays_blocked(&cluster, &jobs[3], "QuotaUserJobs");
}
