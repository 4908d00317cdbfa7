//! `queued`: how many of a user's jobs may stand before the scheduler.

use quota_sandbox::Cluster;

use crate::scenes::{WHOLE_NODE, fill_nodes, holding};

#[test]
fn only_so_many_jobs_wait_for_nodes_and_the_rest_are_blocked() {
    let cluster = holding("[user.'*']\nqueued = 2");
    let alice = cluster.user("alice");
    // Jobs that idle nodes cover are not queued.
    let running = [(); 4].map(|()| alice.sbatch(WHOLE_NODE).does_not_say("quota").accepted());
    let queued = [(); 2].map(|()| alice.sbatch(WHOLE_NODE).does_not_say("quota").accepted());
    let beyond = [(); 2]
        .map(|()| alice.sbatch(WHOLE_NODE).says("QuotaUserQueued").waits_with("QuotaUserQueued"));

    running[0].finish();
    queued[0].wait_for_state("RUNNING");
    cluster.wait_until("the next is let through", || beyond[0].reason() != "QuotaUserQueued");
    beyond[1].wait_for_reason("QuotaUserQueued");
}

#[test]
fn jobs_that_wait_for_a_full_reservation_are_queued() {
    let cluster = holding("[user.'*']\nqueued = 1");
    let create =
        "create reservation ReservationName=hers Users=alice Nodes=n1 StartTime=now Duration=60";
    cluster.admin().scontrol(create).succeeded();
    let submit = || cluster.user("alice").sbatch("--reservation=hers -N1 -n8 -t5");
    submit().does_not_say("quota").runs();
    submit().does_not_say("quota").accepted();
    submit().waits_with("QuotaUserQueued");
}

#[test]
fn a_job_that_is_not_ready_is_queued_only_once_it_is() {
    let cluster = Cluster::with_policy("[user.'*']\nqueued = 1");
    let alice = cluster.user("alice");
    fill_nodes(&cluster);
    let held = alice.sbatch("--hold").accepted();
    alice.sbatch("").accepted();
    alice.sbatch("").refused("QuotaUserQueued");
    let later = alice.sbatch("--begin=tomorrow").accepted();

    held.cancel();
    alice.scontrol(&format!("update job={later} StartTime=now")).succeeded();
    later.wait_for_reason("QuotaUserQueued");
}
