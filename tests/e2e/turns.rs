//! Whose turn it is: a job that cannot start keeps nobody waiting, and one that can is not starved.

use quota_sandbox::Cluster;

use crate::scenes::{ONE_JOB_EACH, WHOLE_NODE, holding, settles_at};

#[test]
fn a_job_that_awaits_a_full_partition_does_not_keep_a_short_one_out_of_an_idle_partition() {
    let cluster = Cluster::builder()
        .partitions(&["full Nodes=n1 Default=YES", "idle Nodes=n[2-4]"])
        .policy(ONE_JOB_EACH)
        .start();
    let alice = cluster.user("alice");
    let filler = cluster.user("bob").sbatch(&format!("{WHOLE_NODE} -t60")).runs();
    let [waiting, behind_it] = [(); 2].map(|()| alice.sbatch("-t5").accepted());
    let elsewhere = alice.sbatch("-p idle -t5").runs();

    filler.finish();
    waiting.wait_for_reason("QuotaUserJobs");
    elsewhere.finish();
    waiting.wait_for_state("RUNNING");
    behind_it.wait_for_reason("QuotaUserJobs");
}

#[test]
fn a_job_that_slurm_does_not_start_on_idle_nodes_keeps_nobody_waiting() {
    let cluster = crate::with_main_scheduler()
        .conf("SchedulerType=sched/builtin")
        .conf("SchedulerParameters=batch_sched_delay=0,sched_interval=1")
        .partitions(&["jammed Nodes=n[1-2] Default=YES", "open Nodes=n[3-4]"])
        .policy("on_limit = 'hold'\n[user.alice]\njobs = 1")
        .start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    // Without backfill nothing passes bob's second job, though a node is idle.
    bob.sbatch(&format!("{WHOLE_NODE} -t60")).runs();
    bob.sbatch("-N2 -n16 -t60").accepted();
    let stuck = alice.sbatch("-t5").accepted();

    alice.sbatch("-p open -t5").runs();
    stuck.wait_for_reason("QuotaUserJobs");
}

#[test]
fn small_jobs_do_not_starve_a_large_one_where_no_job_has_a_time_limit() {
    let cluster = holding("[group.'*']\ncpus = 4");
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let early = [(); 2].map(|()| bob.sbatch("").runs());
    let large = alice.sbatch("-n4").waits_with("QuotaGroupCpus");
    // There is room for these, but the large job is first in line.
    let small = bob.sbatch("").accepted();
    let array = bob.sbatch("--array=1-3").accepted();
    early[0].finish();
    settles_at(&cluster, 1, 5, "QuotaGroupCpus");

    early[1].finish();
    large.finish();
    small.wait_for_state("RUNNING");
    array.task(3).wait_for_state("RUNNING");
}
