//! Room goes to jobs in Slurm's order, and the first in line sets its share of a limit aside.

use quota_sandbox::Cluster;

use super::{running_jobs, stays_blocked, under_hold};

const LAB_OF_8: &str = "[group.phys]\ncpus = 8";

/// Jobs in `urgent` have the higher priority, in the same tier.
fn multifactor(limits: &str) -> Cluster {
    under_hold(limits)
        .conf("PriorityType=priority/multifactor\nPriorityWeightPartition=10000")
        .conf("SchedulerParameters+=enable_user_top")
        .partitions(&["batch Nodes=ALL Default=YES", "urgent Nodes=ALL PriorityJobFactor=2"])
        .start()
}

#[test]
fn a_shared_pool_goes_to_the_job_that_sprio_puts_first() {
    let cluster = multifactor(LAB_OF_8);
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n8").runs();
    let older = [(); 10].map(|()| alice.sbatch("-n8").waits_with("QuotaGroupCpus"));
    let bobs = cluster.user("bob").sbatch("-n8 -p urgent").waits_with("QuotaGroupCpus");

    let ranking = alice.run("sprio -h -o '%Y %i' | sort -nr | awk '{print $2}'").succeeded();
    assert_eq!(ranking.stdout.lines().count(), 11, "{ranking}");
    assert_eq!(ranking.stdout.lines().next(), Some(&*bobs.id), "{ranking}");
    first.finish();
    bobs.finish();
    older[0].wait_for_state("RUNNING");
}

#[test]
fn an_urgent_job_passes_its_owners_older_nice_ones() {
    let cluster = multifactor("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let nice = [(); 10].map(|()| alice.sbatch("--nice=100").waits_with("QuotaUserJobs"));
    let urgent = alice.sbatch("").waits_with("QuotaUserJobs");

    first.finish();
    urgent.finish();
    nice[0].wait_for_state("RUNNING");
}

#[test]
fn scontrol_top_and_nice_reorder_blocked_jobs() {
    let cluster = multifactor("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let jobs = [(); 8].map(|()| alice.sbatch("").waits_with("QuotaUserJobs"));

    alice.scontrol(&format!("top {}", jobs[7])).succeeded();
    alice.scontrol(&format!("update job={} Nice=1000", jobs[0])).succeeded();
    stays_blocked(&cluster, &jobs[7], "QuotaUserJobs");
    first.finish();
    jobs[7].finish();
    jobs[1].wait_for_state("RUNNING");
}

#[test]
fn a_higher_partition_tier_goes_before_an_older_job() {
    let cluster = under_hold("[user.'*']\njobs = 1")
        .partitions(&["batch Nodes=n[1-2] Default=YES", "urgent Nodes=n[3-4] PriorityTier=9"])
        .start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let older = [(); 5].map(|()| alice.sbatch("").waits_with("QuotaUserJobs"));
    let urgent = alice.sbatch("-p urgent").waits_with("QuotaUserJobs");

    first.finish();
    urgent.finish();
    older[0].wait_for_state("RUNNING");
}

#[test]
fn only_a_job_that_ends_in_time_uses_the_share_of_the_job_next_in_line() {
    let cluster = under_hold(LAB_OF_8).start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n4 -t20").runs();
    let large = cluster.user("bob").sbatch("-n8 -t10").waits_with("QuotaGroupCpus");

    let long = alice.sbatch("-n2 -t50").accepted();
    let short = alice.sbatch("-n2 -t2").runs();
    stays_blocked(&cluster, &long, "QuotaGroupCpus");

    short.finish();
    first.finish();
    large.wait_for_state("RUNNING");
    assert_eq!(long.state(), "PENDING");
    large.finish();
    long.wait_for_state("RUNNING");
}

#[test]
fn an_endless_stream_of_small_jobs_does_not_starve_a_large_one() {
    let cluster = under_hold(LAB_OF_8).start();
    let alice = cluster.user("alice");
    let small = [(); 4].map(|()| alice.sbatch("-n2 -t20").runs());
    let large = cluster.user("bob").sbatch("-n8 -t10").waits_with("QuotaGroupCpus");

    for job in &small {
        // Each job that ends has two successors, which would fit.
        let successors = [(); 2].map(|()| alice.sbatch("-n2 -t20").accepted());
        stays_blocked(&cluster, &successors[1], "QuotaGroupCpus");
        job.finish();
    }
    large.wait_for_state("RUNNING");
    assert_eq!(running_jobs(&cluster, "alice").len(), 0);
}

#[test]
fn a_job_over_its_owners_limit_sets_none_of_a_shared_pool_aside() {
    let cluster = under_hold(&format!("{LAB_OF_8}\n[user.alice]\njobs = 1")).start();
    let alice = cluster.user("alice");
    alice.sbatch("-n4 -t20").runs();
    let large = alice.sbatch("-n8 -t10").accepted();
    cluster.wait_until("the large job is blocked", || large.reason().starts_with("Quota"));

    cluster.user("bob").sbatch("-n4 -t50").runs();
}
