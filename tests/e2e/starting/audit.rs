//! Under `audit` the log says what the limits would have done, and no job is changed.

use quota_sandbox::{Cluster, Job};

use super::{NO_BACKFILL, TWO_SIZES, keeps_running, under_hold};

fn audit(limits: &str) -> String {
    format!("on_limit = 'audit'\n{limits}")
}

#[track_caller]
fn logs(cluster: &Cluster, job: &Job, verdict: &str) {
    cluster.controller().wait_for_log(&format!("quota: audit: job {job} would have {verdict}"));
}

#[test]
fn the_log_names_each_job_that_would_have_waited_or_been_refused() {
    let cluster = Cluster::with_policy(&audit("[user.'*']\njobs = 1\n[user.bob]\ncpus = 4"));
    let alice = cluster.user("alice");
    let within = alice.sbatch("").runs();
    let over = alice.sbatch("").runs();
    let too_large = cluster.user("bob").sbatch("-n5").runs();

    logs(&cluster, &over, "been refused: QuotaUserJobs");
    logs(&cluster, &over, "waited: QuotaUserJobs");
    logs(&cluster, &too_large, "been refused: QuotaUserCpus");
    assert!(!cluster.log().contains(&format!("audit: job {within} ")), "{}", cluster.report());
}

#[test]
fn the_log_names_each_array_task_that_would_have_waited() {
    let cluster = Cluster::with_policy(&audit("[user.'*']\njobs = 2"));
    let array = cluster.user("alice").sbatch("--array=1-5").accepted();
    keeps_running(&cluster, &[("alice", 5)]);

    (3..=5).for_each(|index| logs(&cluster, &array.task(index), "waited: QuotaUserJobs"));
    assert_eq!(cluster.log().matches("quota: audit: job").count(), 3, "{}", cluster.report());
}

#[test]
fn no_range_or_time_is_cut_and_no_job_is_steered() {
    let limits = "[user.alice]\nnodes = 1\ncpu_seconds = '8m'\n[user.bob]\ncpus = 12";
    let cluster = crate::with_main_scheduler()
        .nodes(TWO_SIZES)
        .conf(NO_BACKFILL)
        .policy(&audit(limits))
        .start();

    let open = cluster.user("alice").sbatch("-N1-2 -t20 --time-min=1").runs();
    let fields = ["NumNodes", "TimeLimit", "AdminComment"].map(|name| open.field(name));
    assert_eq!(fields, ["2", "00:20:00", ""]);
    open.finish();
    assert_eq!(cluster.user("bob").sbatch("--exclusive -N1").runs().field("NodeList"), "n1");
}

#[test]
fn switching_to_audit_unblocks_every_job() {
    const ONE_JOB: &str = "[user.'*']\njobs = 1";
    let cluster = under_hold(ONE_JOB).start();
    let alice = cluster.user("alice");
    alice.sbatch("").runs();
    let jobs = [(); 6].map(|()| alice.sbatch("").waits_with("QuotaUserJobs"));

    cluster.set_policy(&audit(ONE_JOB));
    keeps_running(&cluster, &[("alice", 7)]);
    logs(&cluster, &jobs[5], "waited: QuotaUserJobs");
}
