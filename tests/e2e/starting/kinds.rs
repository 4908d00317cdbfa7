//! Heterogeneous jobs, partition lists, `srun`, `salloc` and `scrontab` keep every limit.

use quota_sandbox::Cluster;

use super::{STOPPED, TWO_SIZES, keeps_running, stays_blocked, under_hold};

/// Two partitions with no node in common, where alice may run one job in each.
fn short_and_long() -> Cluster {
    under_hold(
        "[[rule]]\npartition = ['short', 'long']\nusers = ['alice']\njobs = 1
         [[rule]]\npartition = ['short', 'long']\nusers = ['*']",
    )
    .partitions(&["short Nodes=n[1-2] Default=YES", "long Nodes=n[3-4]"])
    .start()
}

#[test]
fn a_heterogeneous_job_waits_whole_though_its_first_component_fits() {
    let cluster = under_hold("[user.alice]\ncpus = 8").start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n4").runs();
    let job = alice.sbatch("-n3 : -n3").accepted();
    stays_blocked(&cluster, &job.component(0), "QuotaUserCpus");

    first.finish();
    for offset in 0..2 {
        assert_eq!(job.component(offset).wait_for_state("RUNNING").field("Restarts"), "0");
    }
    assert!(!cluster.log().contains(STOPPED), "{}", cluster.report());
}

#[test]
fn of_two_heterogeneous_jobs_that_get_nodes_together_only_one_starts() {
    let cluster = under_hold("[user.alice]\ncpus = 10").start();
    let alice = cluster.user("alice");
    let everything = cluster.user("bob").sbatch("-N4 --exclusive").runs();
    let [first, second] = [(); 2].map(|()| alice.sbatch("-n3 : -n3").accepted());

    everything.finish();
    stays_blocked(&cluster, &second.component(0), "QuotaUserCpus");
    assert_eq!(first.component(1).state(), "RUNNING");
    first.cancel();
    second.component(1).wait_for_state("RUNNING");
    assert_eq!(second.component(0).field("Restarts"), "0");
}

#[test]
fn a_later_component_is_steered_to_the_node_that_the_earlier_one_leaves_room_for() {
    let nodes = [&[(1, "CPUs=2 RealMemory=4000")], TWO_SIZES].concat();
    let cluster = under_hold("[user.alice]\ncpus = 17").nodes(&nodes).start();
    let job = cluster.user("alice").sbatch("-n2 -w n1 : --exclusive -N1 -n4").accepted();

    assert_eq!(job.component(1).wait_for_state("RUNNING").field("NodeList"), "n3");
    assert_eq!(job.component(0).field("Restarts"), "0");
}

#[test]
fn a_job_with_two_partitions_is_blocked_only_when_both_are() {
    let cluster = short_and_long();
    let alice = cluster.user("alice");
    alice.sbatch("-p short").runs();
    let second = alice.sbatch("-p short,long").runs();
    assert_eq!(second.field("Partition"), "long");

    let third = alice.sbatch("-p short,long").waits_with("QuotaUserJobs");
    assert_eq!(third.field("Partition"), "short,long");
    second.finish();
    assert_eq!(third.wait_for_state("RUNNING").field("Partition"), "long");
}

#[test]
fn a_job_does_not_start_in_an_idle_partition_that_it_does_not_fit() {
    let cluster = short_and_long();
    let alice = cluster.user("alice");
    alice.sbatch("-p short").runs();
    let all_of_long = cluster.user("bob").sbatch("-p long -N2 --exclusive").runs();
    let job = alice.sbatch("-p short,long").accepted();
    keeps_running(&cluster, &[("alice", 1)]);

    all_of_long.finish();
    assert_eq!(job.wait_for_state("RUNNING").field("Partition"), "long");
}

#[test]
fn srun_and_salloc_wait_their_turn_and_then_count() {
    let cluster = under_hold("[user.alice]\njobs = 1").start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let srun = alice.start("srun until-told");
    srun.job().wait_for_reason("QuotaUserJobs");
    let salloc = alice.start("salloc until-told");
    salloc.job().wait_for_reason("QuotaUserJobs");
    alice.srun("--immediate").refused("QuotaUserJobs");

    first.finish();
    srun.job().wait_for_state("RUNNING");
    stays_blocked(&cluster, &salloc.job(), "QuotaUserJobs");
    srun.job().finish();
    srun.wait().succeeded();

    salloc.job().wait_for_state("RUNNING");
    let last = alice.sbatch("").waits_with("QuotaUserJobs");
    salloc.job().finish();
    salloc.wait().succeeded();
    last.wait_for_state("RUNNING");
}

#[test]
#[cfg_attr(not(slurm_scrontab), ignore = "this Slurm has no scrontab")]
#[cfg_attr(
    all(slurm_scrontab, slurm_25_05),
    ignore = "this Slurm runs an entry only if its owner can log in, which the sandbox's users cannot"
)]
fn a_scrontab_entry_counts_only_while_it_runs_and_waits_its_turn() {
    let cluster = under_hold("[user.alice]\njobs = 1").conf("ScronParameters=enable").start();
    let alice = cluster.user("alice");
    let (work, script) = (cluster.path("work"), cluster.path("bin/until-told"));
    let command = format!("QUOTA_SANDBOX={} {}", cluster.dir().display(), script.display());
    cluster.write("work/crontab", &format!("#SCRON -D {}\n* * * * * {command}\n", work.display()));
    let first = alice.sbatch("").runs();
    alice.run("scrontab crontab").succeeded();
    let entry = cluster.job(&cluster.queue().iter().find(|job| job.id != first.id).unwrap().id);

    // Its first run is due within a minute, and nothing can bring that forward.
    stays_blocked(&cluster, &entry, "QuotaUserJobs");
    first.finish();
    entry.wait_for_state("RUNNING");
    let next = alice.sbatch("").waits_with("QuotaUserJobs");

    cluster.write(&format!("told/{entry}"), "");
    next.wait_for_state("RUNNING");
    entry.wait_for_state("PENDING");
}
