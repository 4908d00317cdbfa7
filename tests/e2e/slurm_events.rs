//! What Slurm does to jobs by itself: preemption, failed nodes, and holds of its own.

use quota_sandbox::Cluster;

use crate::scenes::{ONE_JOB_EACH, settles_at};

#[test]
fn a_job_that_preemption_suspends_keeps_its_place() {
    let cluster = Cluster::builder()
        .nodes(&[(2, "CPUs=2 RealMemory=16000")])
        .conf("PreemptType=preempt/partition_prio\nPreemptMode=SUSPEND,GANG")
        .partitions(&["low Nodes=ALL Default=YES", "high Nodes=n1 PriorityTier=9 PreemptMode=off"])
        .policy("[user.alice]\njobs = 1")
        .start();
    let alice = cluster.user("alice");
    let low = alice.sbatch("-n2 -w n1").runs();
    cluster.user("bob").sbatch("-p high -n2").accepted();
    low.wait_for_state("SUSPENDED");
    alice.sbatch("").refused("QuotaUserJobs");
}

#[test]
fn an_array_goes_on_after_a_task_that_lost_a_node() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let array = cluster.user("alice").sbatch("--array=1-3 -N2 --no-kill").accepted();
    array.task(1).wait_for_state("RUNNING");
    cluster.admin().scontrol("update node=n2 state=down reason=test").succeeded();
    cluster.wait_until("a task has shrunk", || array.task(1).field("NumNodes") == "1");
    cluster.reconfigure();
    settles_at(&cluster, 1, 2, "QuotaUserJobs");
    array.task(1).finish();
    array.task(2).finish();
    array.task(3).wait_for_state("RUNNING");
}

#[test]
fn a_blocked_job_does_not_run_elsewhere_when_its_reservation_has_ended() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    let first = alice.sbatch("-t5 -w n1").runs();
    admin.scontrol("create res=r starttime=now duration=60 nodes=n4 users=alice").succeeded();
    let [stays, leaves] =
        [(); 2].map(|()| alice.sbatch("-t5 --reservation=r").waits_with("QuotaUserJobs"));
    alice.scontrol(&format!("update job={leaves} Reservation=")).succeeded();
    admin.scontrol("update res=r endtime=now+2").succeeded();
    cluster.wait_until("it has gone", || !admin.scontrol("show res r").stdout.contains("Nodes"));

    first.finish();
    leaves.finish();
    stays.wait_for_state("RESV_DEL_HOLD");
    alice.scontrol(&format!("release {stays}")).succeeded();
    stays.wait_for_state("RUNNING");
}

#[test]
fn a_job_with_bad_constraints_keeps_nobody_waiting_and_takes_its_turn_once_mended() {
    let cluster = crate::with_main_scheduler().policy(ONE_JOB_EACH).start();
    let alice = cluster.user("alice");
    let odd = alice.sbatch("--begin=now+600").accepted();
    let update = |fields: &str| alice.scontrol(&format!("update job={odd} {fields}")).succeeded();
    update("MinTmpDiskNode=99999999 StartTime=now");
    odd.wait_for_reason("BadConstraints");
    let other = alice.sbatch("").runs();
    assert_eq!(odd.reason(), "BadConstraints");

    update("MinTmpDiskNode=0");
    odd.wait_for_reason("QuotaUserJobs");
    other.finish();
    odd.wait_for_state("RUNNING");
}
