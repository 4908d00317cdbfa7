//! Job arrays: each task is a job, and the owner's throttle is the owner's.

use quota_sandbox::Cluster;

use crate::scenes::{ONE_JOB_EACH, settles_at};

#[test]
fn an_array_fills_the_room_and_never_passes_its_owners_throttle() {
    let cluster = Cluster::with_policy("[user.'*']\ncpus = 8");
    let alice = cluster.user("alice");
    let other = alice.sbatch("-n4").runs();
    let array = alice.sbatch("-c2 --array=1-20%3").accepted();
    settles_at(&cluster, 3, 18, "QuotaUserCpus");
    assert_eq!([array.field("ArrayTaskThrottle"), array.field("AdminComment")], ["3", ""]);
    alice.sbatch("--array=1-20").refused("QuotaUserCpus").says("over limit");
    alice.sbatch("--array=1-20 -n9").refused("QuotaUserCpus").says("too large");

    other.finish();
    settles_at(&cluster, 3, 17, "JobArrayTaskLimit");
    // The tasks behind the throttle take none of the two CPUs that are left.
    alice.sbatch("-n2").runs();
    alice.sbatch("-n1").refused("QuotaUserCpus");
}

#[test]
fn a_throttle_that_its_owner_raises_lets_tasks_run_up_to_the_limit() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 3");
    let alice = cluster.user("alice");
    let array = alice.sbatch("--array=1-20%2").accepted();
    settles_at(&cluster, 2, 18, "JobArrayTaskLimit");

    alice.scontrol(&format!("update job={array} ArrayTaskThrottle=10")).succeeded();
    settles_at(&cluster, 3, 17, "QuotaUserJobs");
    assert_eq!(array.field("ArrayTaskThrottle"), "10");
}

#[test]
fn every_task_counts_as_submitted_and_each_index_once() {
    let cluster = Cluster::with_policy("[user.'*']\nsubmitted = 10");
    let alice = cluster.user("alice");
    alice.sbatch("--hold --array=1-11%1").refused("QuotaUserSubmitted").says("too large");
    alice.sbatch("--hold --array=1-6,4-8,20-30:10%1").accepted();
    alice.sbatch("--hold").refused("QuotaUserSubmitted");
}

#[test]
fn a_task_that_shrinks_is_still_one_job() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let alice = cluster.user("alice");
    let array = alice.sbatch("-N2 --array=1-3").accepted();
    array.task(1).wait_for_state("RUNNING");
    alice.scontrol(&format!("update job={} NumNodes=1", array.task(1))).succeeded();
    cluster.user("bob").sbatch("").runs().finish();
    settles_at(&cluster, 1, 2, "QuotaUserJobs");

    array.task(1).finish();
    array.task(2).wait_for_state("RUNNING");
    settles_at(&cluster, 1, 1, "QuotaUserJobs");
}

#[test]
fn a_blocked_array_that_updates_have_split_runs_to_its_end() {
    let cluster =
        Cluster::builder().conf("PriorityType=priority/multifactor").policy(ONE_JOB_EACH).start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let array = alice.sbatch("-p batch,gpu --array=1-4").waits_with("QuotaUserJobs");
    alice.scontrol(&format!("update job={array}_[1-2] Comment=split")).succeeded();
    alice.scontrol(&format!("hold {}", array.task(3))).succeeded();
    alice.scontrol(&format!("release {}", array.task(3))).succeeded();
    settles_at(&cluster, 1, 4, "QuotaUserJobs");

    first.finish();
    settles_at(&cluster, 1, 3, "QuotaUserJobs");
    cluster.let_jobs_end();
    array.wait_for_end();
    assert!(array.entries().iter().all(|task| task.state == "COMPLETED"));
}
