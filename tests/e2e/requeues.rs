//! A job that is requeued, by a person or by its exit code, waits its turn like any other.

use quota_sandbox::Cluster;

use crate::scenes::{ONE_JOB_EACH, hang_epilogs, requeue_soon, settles_at};

const FAILS_ONCE: &str = "--wrap 'test -n \"$SLURM_RESTART_COUNT\" || exit 3; until-told'";

/// Slurm delays a requeued job until its last credential has expired.
const SHORT_DELAY: &str = "AuthInfo+=cred_expire=5";

#[test]
fn a_finished_job_that_is_requeued_waits_for_its_place_even_under_reject() {
    let cluster = Cluster::builder().conf(SHORT_DELAY).policy("[user.'*']\njobs = 1").start();
    let alice = cluster.user("alice");
    let [left_alone, hurried] = [(); 2].map(|()| {
        let job = alice.sbatch("").accepted();
        job.finish();
        job
    });
    let current = alice.sbatch("").runs();

    requeue_soon(&alice, &hurried);
    alice.scontrol(&format!("requeue {left_alone}")).succeeded();
    settles_at(&cluster, 1, 2, "QuotaUserJobs");

    current.finish();
    settles_at(&cluster, 1, 1, "QuotaUserJobs");
    cluster.let_jobs_end();
    hurried.wait_for_state("COMPLETED");
    left_alone.wait_for_state("COMPLETED");
}

#[test]
#[cfg_attr(not(slurm_25_11), ignore = "expedited requeues came with Slurm 25.11")]
fn so_does_an_expedited_one() {
    let cluster = Cluster::builder()
        .conf("SlurmctldParameters+=enable_expedited_requeue")
        .policy(ONE_JOB_EACH)
        .start();
    let alice = cluster.user("alice");
    let job = alice.sbatch("--requeue=expedite").accepted();
    job.finish();
    let current = alice.sbatch("").runs();
    requeue_soon(&alice, &job);
    job.wait_for_reason("QuotaUserJobs");

    current.finish();
    job.wait_for_state("RUNNING");
}

#[test]
fn a_requeued_array_comes_back_within_the_limit() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2");
    let alice = cluster.user("alice");
    let array = alice.sbatch("--array=1-6").accepted();
    settles_at(&cluster, 2, 4, "QuotaUserJobs");
    array.cancel();
    let other = alice.sbatch("").runs();

    requeue_soon(&alice, &array);
    settles_at(&cluster, 2, 5, "QuotaUserJobs");
    assert_eq!(other.state(), "RUNNING");
}

#[test]
fn a_job_that_its_exit_code_requeues_does_not_run_beside_the_one_that_took_its_place() {
    let cluster = Cluster::builder()
        .conf(&format!("{SHORT_DELAY}\nRequeueExit=3\nEpilog=$D/work/epilog"))
        .policy(ONE_JOB_EACH)
        .start();
    hang_epilogs(&cluster);
    let alice = cluster.user("alice");
    let failed = alice.sbatch(&format!("-w n1 {FAILS_ONCE}")).accepted();
    failed.wait_for_state("COMPLETING");
    let next = alice.sbatch("-w n2").runs();

    cluster.admin().run("rm hang").succeeded();
    failed.wait_for_reason("QuotaUserJobs");
    next.finish();
    failed.wait_for_state("RUNNING");
}

#[test]
fn a_job_released_from_requeue_exit_hold_waits_its_turn() {
    let cluster = Cluster::builder()
        .conf(&format!("{SHORT_DELAY}\nRequeueExitHold=3"))
        .policy(ONE_JOB_EACH)
        .start();
    let alice = cluster.user("alice");
    let failed = alice.sbatch(FAILS_ONCE).accepted();
    failed.wait_for_state("SPECIAL_EXIT");
    let other = alice.sbatch("").runs();

    alice.scontrol(&format!("release {failed}")).succeeded();
    assert_eq!(failed.wait_for_reason("QuotaUserJobs").state(), "PENDING");
    other.finish();
    failed.wait_for_state("RUNNING");
}

#[test]
fn a_requeued_job_whose_node_does_not_clean_up_keeps_no_other_job_waiting() {
    let cluster = Cluster::builder().conf("Epilog=$D/work/epilog").policy(ONE_JOB_EACH).start();
    hang_epilogs(&cluster);
    let alice = cluster.user("alice");
    let stuck = alice.sbatch("-w n1").runs();
    let next = alice.sbatch("-w n2").waits_with("QuotaUserJobs");

    alice.scontrol(&format!("requeue {stuck}")).succeeded();
    next.wait_for_state("RUNNING");
    assert_eq!(stuck.state(), "COMPLETING");
    cluster.admin().run("rm hang").succeeded();
}
