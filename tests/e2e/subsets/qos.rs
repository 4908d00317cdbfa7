//! `[qos.NAME]`, and the limit on a job's time.

use quota_sandbox::Cluster;

use super::{LATER, assert_endless, cannot_update, hold, in_turn, update, with_accounting};
use crate::scenes::requeue_soon;

const LIMITS: &str = "
[user.'*']
cpus = 4

[qos.debug]
user.'*'.jobs = 1
job.time = '30m'

[qos.scavenger]
exempt = true
";

#[test]
fn a_qos_has_limits_of_its_own() {
    let cluster = with_accounting(Cluster::builder(), &["debug", "scavenger"], &[]);
    in_turn(
        &cluster,
        &[
            debug_takes_one_job_a_user_for_half_an_hour,
            scavenger_passes_the_cluster_wide_limit,
            a_change_of_qos_or_time_is_no_way_round,
            a_job_that_is_requeued_after_a_restart_keeps_its_qos,
            audit_logs_and_changes_nothing,
            a_default_qos_counts_as_if_it_were_named,
        ],
    );
}

fn debug_takes_one_job_a_user_for_half_an_hour(cluster: &Cluster) {
    cluster.set_policy(LIMITS);
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("-q debug -t40").refused("QuotaJobTime").says("too large").says(" in QOS debug");
    let first = alice.sbatch("-q debug").runs();
    assert_eq!(first.field("TimeLimit"), "00:30:00");
    alice.sbatch("-q debug -t5").refused("QuotaUserJobs").says("over limit").says(" in QOS debug");
    assert_endless(&alice.sbatch("").runs());
    // Backfill may leave a job at its minimum.
    let flexible = bob.sbatch("-q debug -t40 --time-min=10").runs().field("TimeLimit");
    assert!(("00:10:00"..="00:30:00").contains(&&*flexible), "it was given {flexible}");

    hold(cluster, LIMITS);
    let second = alice.sbatch("-q debug -t5").waits_with("QuotaUserJobs");
    first.finish();
    assert_eq!(second.wait_for_state("RUNNING").field("TimeLimit"), "00:05:00");
}

fn scavenger_passes_the_cluster_wide_limit(cluster: &Cluster) {
    cluster.set_policy(LIMITS);
    let alice = cluster.user("alice");
    alice.sbatch("-q scavenger -n8").runs();
    // A debug job is not exempt: it takes her whole allowance, which the scavenger left alone.
    alice.sbatch("-q debug -n4").runs();
    alice.sbatch("").refused("QuotaUserCpus").says("has 4 CPUs");
    alice.sbatch("-q scavenger -n8").runs();
}

fn a_change_of_qos_or_time_is_no_way_round(cluster: &Cluster) {
    hold(cluster, LIMITS);
    let alice = cluster.user("alice");
    let wide = alice.sbatch(&format!("{LATER} -q scavenger -n8")).accepted();
    cannot_update(cluster, &alice, &wide, "QOS=normal", "QuotaUserCpus");
    let job = alice.sbatch(&format!("{LATER} -t40")).accepted();
    cannot_update(cluster, &alice, &job, "QOS=debug", "QuotaJobTime");

    let running = alice.sbatch("-q debug").runs();
    update(&alice, &job, "QOS=debug TimeLimit=20");
    cannot_update(cluster, &alice, &job, "TimeLimit=40", "QuotaJobTime");
    update(&alice, &job, "StartTime=now");
    job.wait_for_reason("QuotaUserJobs");

    // Slurm refuses this by itself, or the job would leave the QOS's count while it runs.
    alice.scontrol(&format!("update job={running} QOS=scavenger")).failed();
    update(&alice, &job, "QOS=normal");
    job.wait_for_state("RUNNING");
}

fn a_job_that_is_requeued_after_a_restart_keeps_its_qos(cluster: &Cluster) {
    hold(cluster, "qos.debug.total.jobs = 1");
    let alice = cluster.user("alice");
    let ended = alice.sbatch("-q debug").runs();
    ended.finish();
    alice.sbatch("-q debug").runs();
    cluster.controller().restart();
    requeue_soon(&alice, &ended);
    cluster.wait_until("it is blocked", || ended.reason() == "QuotaTotalJobs");
}

fn audit_logs_and_changes_nothing(cluster: &Cluster) {
    cluster.set_policy(&format!("on_limit = 'audit'\n{LIMITS}"));
    let alice = cluster.user("alice");
    let long = alice.sbatch("-q debug -t40").runs();
    let second = alice.sbatch("-q debug -t5").runs();
    let endless = cluster.user("bob").sbatch("-q debug").runs();

    for verdict in [
        format!("audit: job {long} would have been refused: QuotaJobTime"),
        format!("audit: job {second} would have waited: QuotaUserJobs"),
    ] {
        assert!(cluster.controller().wait_for_log(&verdict).contains(" in QOS debug"));
    }
    assert_eq!(long.field("TimeLimit"), "00:40:00");
    assert_endless(&endless);
}

fn a_default_qos_counts_as_if_it_were_named(cluster: &Cluster) {
    cluster.set_policy(LIMITS);
    let carol = cluster.user("carol");
    cluster.sacctmgr("modify user carol set defaultqos=debug");
    cluster.wait_until("her default is debug", || !carol.sbatch("--test-only -t40").success());

    carol.sbatch("-t40").refused("QuotaJobTime");
    assert_eq!(carol.sbatch("").runs().field("TimeLimit"), "00:30:00");
    carol.sbatch("").refused("QuotaUserJobs");
}
