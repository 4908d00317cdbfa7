//! What Slurm does to jobs by itself: preemption, failed and sleeping nodes, reservations that end.

use quota_sandbox::{Cluster, slurm_plugin_dir};

const ONE_JOB: &str = "on_limit = 'hold'\n[user.alice]\njobs = 1";
const FAILS_ONCE: &str = "--wrap 'test -n \"$SLURM_RESTART_COUNT\" || exit 3; until-told'";

#[test]
fn a_job_that_preemption_suspends_keeps_its_place() {
    let cluster = Cluster::builder()
        .nodes(&[(2, "CPUs=2 RealMemory=16000")])
        .conf("PreemptType=preempt/partition_prio\nPreemptMode=SUSPEND,GANG")
        .partitions(&["low Nodes=ALL Default=YES", "high Nodes=n1 PriorityTier=9 PreemptMode=off"])
        .policy("[user.alice]\njobs = 1")
        .start();
    let alice = cluster.user("alice");
    let low = alice.sbatch("-n2 -w n1").accepted();
    low.wait_for_state("RUNNING");
    cluster.user("bob").sbatch("-p high -n2").accepted();
    low.wait_for_state("SUSPENDED");
    alice.sbatch("").refused("QuotaUserJobs");
}

#[test]
fn a_job_that_its_exit_code_may_requeue_with_no_delay_counts_through_its_epilog() {
    let cluster = Cluster::builder().conf("RequeueExit=3").policy("[user.alice]\njobs = 1").start();
    let done = cluster.path("run/done");
    let wait = format!(
        "for _ in {{1..600}}; do test -e {} && break; /bin/sleep 0.1; done",
        done.display()
    );
    cluster.write("run/epilog", &format!("#!/bin/bash\n{wait}\n"));
    cluster.admin().run(&format!("chmod 755 {}", cluster.path("run/epilog").display())).succeeded();
    cluster.change(|plan| plan.conf("Epilog=$D/run/epilog"));
    cluster.reconfigure();

    let alice = cluster.user("alice");
    alice.sbatch(FAILS_ONCE).accepted().wait_for_state("COMPLETING");
    let next = alice.sbatch("");
    cluster.write("run/done", "");
    next.refused("QuotaUserJobs");
}

#[test]
fn a_job_keeps_its_cap_while_its_nodes_power_up_as_a_requeue_may_have_no_delay() {
    let cluster = Cluster::builder()
        .conf("SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=1000\nResumeTimeout=600")
        .nodes(&[(4, "CPUs=2 RealMemory=1000 State=CLOUD")])
        .without_slurmd()
        .policy("on_limit = 'hold'\n[user.alice]\nnodes = 2")
        .start();
    let job = cluster.user("alice").sbatch("-N1-4").accepted();
    job.wait_for_state("CONFIGURING");
    // The governor lifts a running job's cap before it gives a held job its reason.
    cluster.user("alice").sbatch("").accepted().wait_for_reason("QuotaUserNodes");
    assert!(job.field("AdminComment").contains("nodes=4"));
}

#[test]
fn an_array_goes_on_after_a_task_that_lost_a_node_and_was_counted_again() {
    let cluster = Cluster::with_policy(ONE_JOB);
    let array = cluster.user("alice").sbatch("--array=1-3 -N2 --no-kill").accepted();
    array.task(1).wait_for_state("RUNNING");
    cluster.admin().scontrol("update node=n2 state=down reason=test").succeeded();
    cluster.wait_until("a task has shrunk", || array.task(1).field("NumNodes") == "1");
    cluster.reconfigure();
    array.task(1).finish();
    array.task(2).wait_for_state("RUNNING").finish();
    array.task(3).wait_for_state("RUNNING");
}

#[test]
fn a_held_job_does_not_run_elsewhere_when_its_reservation_has_ended() {
    let cluster = Cluster::with_policy(ONE_JOB);
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    let first = alice.sbatch("-t5 -w n1").accepted();
    admin.scontrol("create res=r starttime=now duration=60 nodes=n4 users=alice").succeeded();
    let [stays, leaves] = [(); 2].map(|()| alice.sbatch("-t5 --reservation=r").accepted());
    leaves.wait_for_reason("QuotaUserJobs");
    alice.scontrol(&format!("update job={leaves} Reservation=")).succeeded();
    admin.scontrol("update res=r endtime=now+2").succeeded();
    cluster.wait_until("it has gone", || !admin.scontrol("show res r").stdout.contains("Nodes"));

    first.finish();
    leaves.wait_for_state("RUNNING").finish();
    stays.wait_for_reason("ReservationDeleted");
    alice.scontrol(&format!("release {stays}")).succeeded();
    stays.wait_for_state("RUNNING");
}

#[test]
fn a_job_released_from_requeue_exit_hold_has_not_failed_while_it_waits_its_turn() {
    let cluster = Cluster::builder()
        .conf("AuthInfo+=cred_expire=5\nRequeueExitHold=3")
        .policy(ONE_JOB)
        .start();
    let alice = cluster.user("alice");
    let failed = alice.sbatch(FAILS_ONCE).accepted();
    let other = alice.sbatch("").accepted();
    other.wait_for_state("RUNNING");
    failed.wait_for_reason("QuotaUserJobs");
    assert_eq!(failed.state(), "SPECIAL_EXIT");

    alice.scontrol(&format!("release {failed}")).succeeded();
    assert_eq!((failed.state(), failed.field("ExitCode")), ("PENDING".into(), "0:0".into()));
    other.finish();
    failed.wait_for_state("RUNNING");
}

#[test]
fn a_job_with_bad_constraints_says_so_again_after_it_has_yielded_and_an_update_mends_it() {
    let cluster = crate::with_main_scheduler().policy(ONE_JOB).start();
    let alice = cluster.user("alice");
    let odd = alice.sbatch("--begin=now+600").accepted();
    let update = |fields: &str| alice.scontrol(&format!("update job={odd} {fields}")).succeeded();
    let yield_to_another = || {
        update("MinTmpDiskNode=99999999 StartTime=now");
        odd.wait_for_reason("BadConstraints");
        let other = alice.sbatch("").accepted();
        other.wait_for_state("RUNNING");
        odd.wait_for_reason("QuotaUserJobs");
        other
    };
    yield_to_another().finish();
    odd.wait_for_reason("BadConstraints");
    assert_eq!(odd.field("AdminComment"), "");

    let other = yield_to_another();
    update("MinTmpDiskNode=0");
    assert_eq!(odd.reason(), "QuotaUserJobs");
    other.finish();
    odd.wait_for_state("RUNNING");
}

#[test]
fn a_job_whose_stage_in_fails_after_it_has_yielded_stays_held() {
    if !slurm_plugin_dir().join("burst_buffer_lua.so").exists() {
        return eprintln!("skipped: this Slurm was built without burst_buffer/lua");
    }
    let steps = "job_process pools job_teardown setup real_size paths pre_run post_run data_out \
                 get_status test_data_in test_data_out";
    let succeeds = |step| format!("function slurm_bb_{step}() return slurm.SUCCESS end\n");
    let script = steps.split(' ').map(succeeds).collect::<String>()
        + "function slurm_bb_data_in() os.execute('sleep 6'); return slurm.ERROR, 'no input' end";
    let cluster = Cluster::builder()
        .conf("BurstBufferType=burst_buffer/lua")
        .file("burst_buffer.conf", "Directive=BB_LUA\n")
        .file("burst_buffer.lua", &script)
        .policy(ONE_JOB)
        .start();
    let alice = cluster.user("alice");
    cluster.write("work/staged", "#!/bin/sh\n#BB_LUA\ntrue\n");
    let job = alice.run("sbatch staged").accepted();
    job.wait_for_reason("BurstBufferStageIn");
    let other = alice.sbatch("").accepted();
    job.wait_for_reason("QuotaUserJobs");
    cluster.wait_until("it has failed", || job.field("SystemComment").contains("no input"));
    other.finish();
    job.wait_for_reason("JobHeldAdmin");
}
