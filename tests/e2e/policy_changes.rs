//! A new policy binds the jobs that wait, and spares those that run.

use quota_sandbox::{Cluster, Job};

use crate::scenes::{fill_nodes, holding, settles_at};

#[test]
fn a_lowered_limit_binds_jobs_that_were_accepted_under_the_old_one() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 4");
    let alice = cluster.user("alice");
    let started = alice.sbatch("-N4 --exclusive").runs();
    let waiting = [(); 3].map(|()| alice.sbatch("").accepted());

    cluster.set_policy("[user.'*']\njobs = 0");
    for job in &waiting {
        job.wait_for_reason("QuotaUserJobsTooLarge");
    }
    assert_eq!(started.state(), "RUNNING");

    cluster.set_policy("[user.'*']\njobs = 2");
    started.finish();
    settles_at(&cluster, 2, 1, "QuotaUserJobs");
    assert_eq!(waiting.each_ref().map(Job::state), ["RUNNING", "RUNNING", "PENDING"]);
}

#[test]
fn a_job_that_has_become_too_large_says_so_and_stops_nobody() {
    let cluster = holding("[user.'*']\ncpus = 8");
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n8").runs();
    let [large, small] = ["-n8", "-n2"].map(|size| alice.sbatch(size).accepted());
    cluster.set_policy("on_limit = 'hold'\n[user.'*']\ncpus = 4");
    large.wait_for_reason("QuotaUserCpusTooLarge");
    first.finish();
    small.wait_for_state("RUNNING");

    cluster.set_policy("on_limit = 'hold'\n[user.'*']\ncpus = 8");
    large.wait_for_reason("QuotaUserCpus");
    small.finish();
    large.wait_for_state("RUNNING");
}

#[test]
fn switching_from_audit_counts_what_already_runs() {
    let cluster = Cluster::with_policy("on_limit = 'audit'\n[user.alice]\njobs = 1");
    let alice = cluster.user("alice");
    let running = [(); 2].map(|()| alice.sbatch("").does_not_say("quota").runs());
    let later = alice.sbatch("--hold").accepted();

    cluster.set_policy("on_limit = 'hold'\n[user.alice]\njobs = 1");
    alice.scontrol(&format!("release {later}")).succeeded();
    later.wait_for_reason("QuotaUserJobs");
    alice.srun("--immediate").refused("QuotaUserJobs").says("has 2 jobs active");
    running.iter().for_each(Job::finish);
    later.wait_for_state("RUNNING");
}

#[test]
fn a_waiting_job_whose_rule_goes_is_blocked_until_one_admits_it() {
    let cluster = Cluster::with_policy("");
    let filler = fill_nodes(&cluster);
    let job = cluster.user("alice").sbatch("-p gpu").accepted();

    cluster.set_policy("[[rule]]\npartition = 'gpu'\nusers = ['bob']");
    filler.finish();
    cluster.user("bob").sbatch("-p gpu").runs();
    job.wait_for_reason("QuotaNoRule");

    cluster.set_policy("[[rule]]\npartition = 'gpu'\nusers = ['@phys']");
    job.wait_for_state("RUNNING");
}
