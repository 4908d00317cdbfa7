//! A pending job uses none of a limit, so no node stands idle while a job that fits waits.

use std::time::Duration;

use quota_sandbox::Cluster;

use super::{drain, keeps_running, running_jobs, stays_blocked, under_hold};

#[track_caller]
fn plan_maintenance_in_30_minutes(cluster: &Cluster) {
    let terms = "starttime=now+30minutes duration=600 nodes=ALL flags=maint,ignore_jobs users=root";
    cluster.admin().scontrol(&format!("create reservation {terms}")).succeeded();
}

#[test]
fn small_jobs_run_while_their_owners_large_ones_wait_for_nodes() {
    let cluster = under_hold("[user.alice]\njobs = 2").start();
    let alice = cluster.user("alice");
    cluster.user("bob").sbatch("-w n[1-3] --exclusive -t60").runs();
    let large = [(); 2].map(|()| alice.sbatch("-N4 -t60").accepted());

    let small = [(); 3].map(|()| alice.sbatch("-n1 -t1").accepted());
    for job in &small[..2] {
        assert_eq!(job.wait_for_state("RUNNING").field("NodeList"), "n4");
    }
    stays_blocked(&cluster, &small[2], "QuotaUserJobs");
    small[0].finish();
    small[2].wait_for_state("RUNNING");
    assert_eq!(large.map(|job| job.state()), ["PENDING"; 2]);
}

#[test]
fn a_job_that_waits_for_a_drained_node_keeps_nothing_from_a_lab_mate() {
    let cluster = under_hold("[group.phys]\ncpus = 8").start();
    let bob = cluster.user("bob");
    drain(&cluster, "n1");
    let stuck = cluster.user("alice").sbatch("-w n1 -n8").accepted();

    bob.sbatch("-n4").runs();
    // The stuck job is over the limit from here on, and still sets nothing aside.
    bob.sbatch("-n4").runs();
    assert_eq!(stuck.state(), "PENDING");
}

#[test]
fn a_short_job_runs_before_maintenance_behind_any_number_of_long_ones() {
    let cluster = under_hold("[user.'*']\njobs = 1").start();
    let alice = cluster.user("alice");
    plan_maintenance_in_30_minutes(&cluster);
    alice.run("for _ in $(seq 50); do sbatch -t60 --wrap until-told || exit; done").succeeded();

    let first = alice.sbatch("-t1").runs();
    // This one is last of 51 that wait for the same place.
    let second = alice.sbatch("-t1").waits_with("QuotaUserJobs");
    first.finish();
    second.wait_for_state("RUNNING");
}

#[test]
fn a_job_that_could_run_is_not_hidden_behind_many_shapes_that_slurm_passes_over() {
    let cluster = under_hold("[user.alice]\njobs = 1").start();
    let alice = cluster.user("alice");
    plan_maintenance_in_30_minutes(&cluster);
    drain(&cluster, "n1");
    cluster.user("bob").sbatch("-w n2 --exclusive -t25").runs();
    let first = alice.sbatch("-t5").runs();
    for step in 1..=10 {
        let (long, memory) = (60 + step, 100 * step);
        for shape in [&format!("-t{long}"), "-t1 -w n1", "-t1 -w n2", "-t1 -N3"] {
            alice.sbatch(&format!("{shape} --mem={memory}")).accepted();
        }
    }

    let last = alice.sbatch("-t1 --mem=100").waits_with("QuotaUserJobs");
    first.finish();
    last.wait_for_state("RUNNING");
}

#[test]
fn a_dependency_diamond_goes_from_step_to_step() {
    let cluster = under_hold("[user.'*']\njobs = 1").start();
    let alice = cluster.user("alice");
    let top = alice.sbatch("").accepted();
    let [left, right] = [(); 2].map(|()| alice.sbatch(&format!("-d afterok:{top}")).accepted());
    let bottom = alice.sbatch(&format!("-d afterok:{left}:{right}")).accepted();
    bottom.wait_for_reason("Dependency");

    for step in [top, left, right, bottom] {
        // Well short of the minute after which Slurm looks at every dependency anyway.
        let started = cluster.wait_up_to(Duration::from_secs(20), "the next step runs", || {
            Some(running_jobs(&cluster, "alice")).filter(|jobs| !jobs.is_empty())
        });
        assert_eq!(started.iter().map(|job| &job.id).collect::<Vec<_>>(), [&step.id]);
        step.finish();
    }
}

#[test]
fn under_reject_a_chain_longer_than_the_limit_is_accepted_whole_and_finishes() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2");
    let alice = cluster.user("alice");
    let mut chain = vec![alice.sbatch("").runs()];
    for link in 0..4 {
        chain.push(alice.sbatch(&format!("-d afterok:{}", chain[link])).accepted());
    }
    // The links that wait take no room, and a ready job does.
    alice.sbatch("").runs();
    alice.sbatch("").refused("QuotaUserJobs").says("over limit");

    for link in &chain {
        link.finish();
        assert_eq!(link.state(), "COMPLETED");
    }
}

#[test]
fn under_reject_jobs_that_become_ready_together_wait_their_turn() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2");
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let next = [(); 4].map(|()| alice.sbatch(&format!("-d afterok:{first}")).accepted());

    first.finish();
    keeps_running(&cluster, &[("alice", 2)]);
    next[3].wait_for_reason("QuotaUserJobs");
    cluster.let_jobs_end();
    for job in &next {
        job.wait_for_state("COMPLETED");
    }
}
