//! Arrays, partition lists, heterogeneous jobs, and requests that Slurm sends to another partition.

use quota_sandbox::{Cluster, Job};

#[track_caller]
fn settles_at(cluster: &Cluster, array: &Job, running: usize) {
    cluster.wait_until(&format!("{running} tasks of {array} run under that throttle"), || {
        let tasks = array.entries();
        tasks.iter().filter(|task| task.state == "RUNNING").count() == running
            && array.field("ArrayTaskThrottle") == running.to_string()
    });
}

#[test]
fn an_arrays_throttle_follows_the_room_and_never_passes_the_users_own() {
    let cluster = Cluster::with_policy("[user.'*']\ncpus = 8");
    let alice = cluster.user("alice");
    let other = alice.sbatch("-n4").accepted();
    let array = alice.sbatch("-c2 --array=1-20%3").says("run 2 at a time").accepted();
    settles_at(&cluster, &array, 2);
    alice.sbatch("--array=1-20").refused("QuotaUserCpus").says("over limit");
    alice.sbatch("--array=1-20 -n9").refused("QuotaUserCpus").says("too large");

    other.finish();
    settles_at(&cluster, &array, 3);
    assert_eq!(array.field("AdminComment"), "");
    // The tasks behind the throttle take none of the two CPUs that are left.
    alice.sbatch("-n2").accepted();
    alice.sbatch("-n1").refused("QuotaUserCpus");
}

#[test]
fn every_task_counts_as_submitted_and_each_index_once() {
    let cluster = Cluster::with_policy("[user.'*']\nsubmitted = 10");
    let alice = cluster.user("alice");
    alice.sbatch("--hold --array=1-11%1").refused("QuotaUserSubmitted").says("too large");
    alice.sbatch("--hold --array=1-6,4-8,20-30:10%1").accepted();
    alice.sbatch("--hold").refused("QuotaUserSubmitted");
}

const THREE_PARTITIONS: &str = "
    [user.'*']
    jobs = 3

    [[rule]]
    partition = ['short', 'long']
    users = ['*']
    jobs = 1

    [[rule]]
    partition = 'private'
    users = ['bob']
";

fn three_partitions() -> Cluster {
    Cluster::builder()
        .partitions(&[
            "short Nodes=ALL Default=YES",
            "long Nodes=ALL",
            "private Nodes=ALL",
            "old Nodes=ALL State=DRAIN Alternate=long",
            "older Nodes=ALL State=INACTIVE Alternate=private",
        ])
        .policy(THREE_PARTITIONS)
        .start()
}

#[test]
fn a_partition_list_keeps_those_that_admit_the_job() {
    let cluster = three_partitions();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-p short").accepted();
    let second = alice.sbatch("-p private,short,long").says("partition long").accepted();
    assert_eq!(second.wait_for_state("RUNNING").field("Partition"), "long");
    alice.sbatch("-p private,short,long").refused("QuotaUserJobs").says("over limit");
    [first, second].iter().for_each(Job::cancel);

    // Pending, it counts in both; running, only where it runs.
    let both = alice.sbatch("--hold -p short,long").accepted();
    alice.sbatch("-p short").refused("QuotaUserJobs");
    alice.sbatch("-p long").refused("QuotaUserJobs");
    alice.scontrol(&format!("release {both}")).succeeded();
    both.wait_for_state("RUNNING");
    alice.sbatch("-p short,long").accepted();
    alice.sbatch("-p short,long").refused("QuotaUserJobs");
}

#[test]
fn a_job_is_judged_in_the_partition_that_slurm_sends_it_to() {
    let cluster = three_partitions();
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    alice.sbatch("-p older").refused("QuotaNoRule").says("partition private");
    let diverted = alice.sbatch("-p old").accepted();
    assert_eq!(diverted.field("Partition"), "long");
    alice.sbatch("-p old").refused("QuotaUserJobs").says("partition long");

    let pending = alice.sbatch("--hold -p short").accepted();
    alice.scontrol(&format!("update job={pending} Partition=older")).failed();
    alice.scontrol(&format!("update job={pending} Partition=old")).failed();
    pending.cancel();

    for (partition, node) in [("long", "n3"), ("private", "n4")] {
        let what = format!("ReservationName={partition} PartitionName={partition} Nodes={node}");
        let terms = "Users=alice StartTime=now Duration=60 Flags=IGNORE_JOBS";
        admin.scontrol(&format!("create reservation {what} {terms}")).succeeded();
    }
    alice.sbatch("--reservation=private").refused("QuotaNoRule");
    alice.sbatch("--reservation=long").refused("QuotaUserJobs").says("partition long");
    diverted.cancel();
    assert_eq!(alice.sbatch("--reservation=long").accepted().field("Partition"), "long");
}

#[test]
fn a_heterogeneous_job_is_one_job_the_size_of_all_its_components() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2\ncpus = 8");
    let alice = cluster.user("alice");
    alice.sbatch("-n5 : -n4").refused("QuotaUserCpus").says("too large");
    alice.salloc("-n5 : -n4").refused("QuotaUserCpus").says("too large");

    let job = alice.sbatch("-n2 : -n2 : -n1").accepted();
    alice.sbatch("-n2 : -n2").refused("QuotaUserCpus").says("over limit");
    alice.salloc("-n2 : -n2").refused("QuotaUserCpus").says("over limit");
    job.wait_for_state("RUNNING");
    alice.salloc("-n2 : -n1").succeeded();
    alice.sbatch("-n2 : -n1").accepted();
    alice.sbatch("").refused("QuotaUserJobs").says("has 2 jobs active");
}

#[test]
fn a_heterogeneous_job_is_held_and_released_whole() {
    let cluster = Cluster::with_policy("on_limit = 'hold'\n[user.'*']\ncpus = 8");
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n4").accepted();
    let job = alice.sbatch("-n3 : -n3").accepted();
    for offset in 0..2 {
        job.component(offset).wait_for_reason("QuotaUserCpus");
        alice.scontrol(&format!("release {}", job.component(offset))).failed();
    }
    first.finish();
    job.component(0).wait_for_state("RUNNING");
    job.component(1).wait_for_state("RUNNING");
}

#[test]
fn an_early_component_is_narrowed_to_leave_room_for_a_later_one() {
    let cluster = Cluster::with_policy("[user.'*']\nnodes = 3");
    let job = cluster.user("alice").sbatch("-N1-3 : -N2").accepted();
    assert_eq!(job.component(0).wait_for_state("RUNNING").field("NumNodes"), "1");
}
