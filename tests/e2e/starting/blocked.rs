//! A blocked job is an ordinary pending job that the schedulers skip.

use super::{let_slurm_schedule, requeue, stays_blocked, under_hold};

const ONE_JOB: &str = "[user.alice]\njobs = 1";

#[test]
fn it_keeps_its_priority_its_age_and_all_that_was_submitted() {
    let cluster = under_hold("[user.alice]\njobs = 2").start();
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    let first = alice.sbatch("-N4 --exclusive").runs();
    let job = alice.sbatch("--array=1-9%4 -p batch,gpu").accepted();
    admin.scontrol(&format!("update job={job} AdminComment='ticket 7'")).succeeded();
    let_slurm_schedule(&cluster);
    let record = || {
        ["Priority", "EligibleTime", "AccrueTime", "ArrayTaskThrottle", "Partition", "AdminComment"]
            .map(|name| job.field(name))
    };
    let waiting_for_nodes = record();

    cluster.set_policy(&format!("on_limit = 'hold'\n{ONE_JOB}"));
    stays_blocked(&cluster, &job, "QuotaUserJobs");
    assert_eq!(record(), waiting_for_nodes);

    first.finish();
    let task = job.task(1);
    task.wait_for_state("RUNNING");
    assert_eq!(["Priority", "EligibleTime"].map(|name| task.field(name)), waiting_for_nodes[..2]);
}

#[test]
fn its_owner_can_hold_and_release_it_and_that_lifts_no_limit() {
    let cluster = under_hold(ONE_JOB).start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let [job, younger] = [(); 2].map(|()| alice.sbatch("").waits_with("QuotaUserJobs"));

    alice.scontrol(&format!("release {job}")).succeeded();
    stays_blocked(&cluster, &job, "QuotaUserJobs");

    alice.scontrol(&format!("hold {job}")).succeeded();
    first.finish();
    younger.wait_for_state("RUNNING");
    job.wait_for_reason("JobHeldUser");

    alice.scontrol(&format!("release {job}")).succeeded();
    stays_blocked(&cluster, &job, "QuotaUserJobs");
    younger.finish();
    job.wait_for_state("RUNNING");
}

#[test]
fn an_operators_release_lets_it_pass_once_and_it_counts() {
    let cluster = under_hold(ONE_JOB).start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let [job, next] = [(); 2].map(|()| alice.sbatch("").waits_with("QuotaUserJobs"));

    cluster.controller().expect_log(&format!("lets job {job} pass"), || {
        cluster.admin().scontrol(&format!("release {job}")).succeeded();
    });
    job.wait_for_state("RUNNING");
    first.finish();
    stays_blocked(&cluster, &next, "QuotaUserJobs");

    requeue(&cluster, &alice, &job);
    next.wait_for_state("RUNNING");
    stays_blocked(&cluster, &job, "QuotaUserJobs");
}

#[test]
fn a_job_that_slurm_could_not_start_anyway_shows_slurms_reason() {
    let cluster = under_hold(ONE_JOB).start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let dependent = alice.sbatch(&format!("-d afternotok:{first}")).accepted();
    let [later, held] = ["--begin=now+1hour", "--hold"].map(|it| alice.sbatch(it).accepted());

    let_slurm_schedule(&cluster);
    let reasons = [&dependent, &later, &held].map(|job| job.reason());
    assert_eq!(reasons, ["Dependency", "BeginTime", "JobHeldUser"]);
    first.finish();
    dependent.wait_for_reason("DependencyNeverSatisfied");
}
