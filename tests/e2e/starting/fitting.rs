//! What the user left open, a node range or a time, is cut to the room.

use quota_sandbox::{Cluster, Job};

use super::{
    NO_BACKFILL, let_slurm_schedule, requeue, stall_the_main_scheduler, stays_blocked, under_hold,
};

/// The time limit that a job keeps once the scheduler that started it is done with it.
#[track_caller]
fn settled_time_limit(cluster: &Cluster, job: &Job) -> String {
    job.wait_for_state("RUNNING");
    let_slurm_schedule(cluster);
    job.field("TimeLimit")
}

#[test]
fn time_min_lets_the_time_be_cut_to_the_limit() {
    let cluster = under_hold("[job]\ncpu_seconds = '8m'").conf(NO_BACKFILL).start();
    let alice = cluster.user("alice");
    alice.sbatch("-t20").refused("QuotaJobCpuSeconds").says("too large");
    alice.sbatch("-t20 --time-min=9").refused("QuotaJobCpuSeconds").says("too large");

    let jobs = ["-t20 --time-min=5", "-n2 -t20 --time-min=3"].map(|it| alice.sbatch(it).accepted());
    assert_eq!(jobs.map(|job| settled_time_limit(&cluster, &job)), ["00:08:00", "00:04:00"]);
}

#[test]
fn the_time_stays_cut_when_backfill_starts_the_job() {
    let cluster = under_hold("[user.alice]\ncpu_seconds = '8m'").start();
    stall_the_main_scheduler(&cluster);
    let job = cluster.user("alice").sbatch("-t20 --time-min=5").accepted();

    // Backfill starts it for its least time. Most releases then raise that as far as they can.
    let time = settled_time_limit(&cluster, &job);
    assert!(("00:05:00"..="00:08:00").contains(&&*time), "{time}");
    assert_eq!(job.field("Scheduler"), "Backfill");
}

#[test]
fn the_time_is_cut_to_what_running_jobs_leave_but_not_below_time_min() {
    let cluster = under_hold("[user.alice]\ncpu_seconds = '30m'").conf(NO_BACKFILL).start();
    let alice = cluster.user("alice");
    alice.sbatch("-t20").runs();

    let cut = alice.sbatch("-t20 --time-min=5").runs();
    assert!(["00:10:00", "00:11:00"].contains(&&*cut.field("TimeLimit")), "{}", cluster.report());
    let last = alice.sbatch("-t20 --time-min=5").accepted();
    stays_blocked(&cluster, &last, "QuotaUserCpuSeconds");
    assert_eq!(last.field("TimeLimit"), "00:20:00");
}

#[test]
fn a_node_range_is_cut_to_the_room_and_is_whole_again_after_a_requeue() {
    let cluster = under_hold("[user.alice]\nnodes = 3").conf(NO_BACKFILL).start();
    let alice = cluster.user("alice");
    let other = alice.sbatch("-N2 --exclusive").runs();
    let job = alice.sbatch("-N1-4").runs();
    assert_eq!(job.field("NumNodes"), "1");
    cluster.wait_until("the marker is gone", || job.field("AdminComment").is_empty());

    other.finish();
    requeue(&cluster, &alice, &job);
    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "3");
}

#[test]
fn a_range_of_whole_nodes_is_cut_to_a_limit_on_cpus_and_never_below_its_minimum() {
    let cluster = under_hold("[user.alice]\ncpus = 28").start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-N1-4 --exclusive").runs();
    assert_eq!(first.field("NumCPUs"), "24");

    let second = alice.sbatch("-N2-4 --exclusive").waits_with("QuotaUserCpus");
    assert!(second.field("NumNodes").ends_with("-4"), "{}", cluster.report());
    first.finish();
    assert_eq!(second.wait_for_state("RUNNING").field("NumCPUs"), "24");
}

#[test]
fn a_node_range_is_cut_when_backfill_starts_the_job() {
    let cluster = under_hold("[user.alice]\nnodes = 2").start();
    stall_the_main_scheduler(&cluster);

    let job = cluster.user("alice").sbatch("-N1-3 -t5").runs();
    assert_eq!(["NumNodes", "Scheduler"].map(|name| job.field(name)), ["2", "Backfill"]);
}

#[test]
fn each_task_of_an_array_is_cut_to_the_room_that_it_finds() {
    // Enough nodes that no task has to make do while another's are being cleaned up.
    let cluster =
        under_hold("[user.alice]\nnodes = 3").nodes(&[(5, "CPUs=2 RealMemory=1000")]).start();
    let array = cluster.user("alice").sbatch("--array=1-3 -N1-2 --exclusive").accepted();
    let nodes = |index| array.task(index).wait_for_state("RUNNING").field("NumNodes");
    assert_eq!([nodes(1), nodes(2)], ["2", "1"]);

    array.task(1).finish();
    assert_eq!(nodes(3), "2");
}
