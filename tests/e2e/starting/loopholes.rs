//! Ways past a limit that no check at submission can close.

use std::time::{Duration, Instant};

use super::{TWO_SIZES, keeps_running, running_jobs, stays_blocked, under_hold};
use crate::setting;

#[test]
fn an_owner_who_keeps_lifting_an_arrays_throttle_never_has_a_third_task_running() {
    let cluster = under_hold("[user.'*']\njobs = 2").start();
    let alice = cluster.user("alice");
    let array = alice.sbatch("--array=1-300").accepted();
    // Slurm writes the throttle, and then refuses the first update before any plugin sees it.
    let lift = format!("scontrol update job={array} ArrayTaskThrottle=0");
    let lifting = alice.start(&format!("sh -c 'while :; do {lift} AdminComment=x; {lift}; done'"));

    let end = Instant::now() + Duration::from_secs(setting("QUOTA_THROTTLE_SECONDS", 10));
    while Instant::now() < end {
        let tasks = cluster.wait_for("two tasks run", || {
            Some(running_jobs(&cluster, "alice")).filter(|tasks| tasks.len() >= 2)
        });
        assert_eq!(tasks.len(), 2, "{}", cluster.report());
        tasks[0].finish();
    }
    keeps_running(&cluster, &[("alice", 2)]);
    assert!(lifting.text().contains("denied"), "{}", lifting.text());
}

#[test]
fn a_task_that_loses_a_node_makes_no_room_for_another() {
    let cluster = under_hold("[user.'*']\njobs = 1").start();
    // When the task shrinks, Slurm gives up its place under the throttle.
    let array = cluster.user("alice").sbatch("--array=1-3%1 -N2 --no-kill").accepted();
    assert_eq!(array.task(1).wait_for_state("RUNNING").field("NodeList"), "n[1-2]");

    cluster.admin().scontrol("update node=n2 state=down reason=failed").succeeded();
    cluster.wait_until("the task has shrunk", || array.task(1).field("NumNodes") == "1");
    keeps_running(&cluster, &[("alice", 1)]);

    array.task(1).finish();
    array.task(2).wait_for_state("RUNNING");
}

#[test]
fn a_job_whose_requeue_delay_ends_while_the_controller_is_down_waits_its_turn() {
    let cluster = under_hold("[user.'*']\njobs = 1").conf("AuthInfo+=cred_expire=5").start();
    let alice = cluster.user("alice");
    let requeued = alice.sbatch("").runs();
    requeued.finish();
    let current = alice.sbatch("").runs();

    alice.scontrol(&format!("requeue {requeued}")).succeeded();
    let due = requeued.field("EligibleTime");
    cluster.controller().stop();
    cluster.wait_until("the delay is over", || alice.run("date +%FT%T").stdout.trim() > &*due);
    cluster.controller().start();
    stays_blocked(&cluster, &requeued, "QuotaUserJobs");

    current.finish();
    requeued.wait_for_state("RUNNING");
}

#[test]
fn a_job_is_judged_on_what_it_is_given_and_not_on_what_it_seemed_to_ask_for() {
    let cluster = under_hold("[user.alice]\nmemory = '20000M'").nodes(TWO_SIZES).start();
    let on_the_small_node = cluster.user("bob").sbatch("-w n2 --exclusive").runs();
    // All of a node's memory, and only the large node is free.
    let job = cluster.user("alice").sbatch("--mem=0").accepted();
    keeps_running(&cluster, &[("alice", 0)]);

    on_the_small_node.finish();
    assert_eq!(job.wait_for_state("RUNNING").field("NodeList"), "n2");
}
