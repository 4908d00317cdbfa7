//! Soft limits: a job passes one only on resources that no waiting job could use.

use quota_sandbox::{Cluster, Job};

use crate::scenes::{WHOLE_NODE, holding};

const SOFT_2_HARD_4: &str = "on_limit = 'hold'\n[user.alice]\njobs = { soft = 2, hard = 4 }";

#[test]
fn soft_2_hard_4_takes_four_on_an_idle_cluster_and_two_on_a_full_one() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = { soft = 2, hard = 4 }");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    for _ in 0..2 {
        alice.sbatch("").does_not_say("quota").runs();
    }
    for _ in 0..2 {
        alice.sbatch("").says("QuotaUserJobsSoft: borrowing").runs();
    }
    alice.sbatch("").refused("QuotaUserJobs").says("the hard limit is 4");

    carol.sbatch("-n28").runs();
    bob.sbatch("").accepted();
    bob.sbatch("").accepted();
    bob.sbatch("").refused("QuotaUserJobsSoft").says("over limit").says("the soft limit is 2");
}

#[test]
fn notices_can_be_turned_off() {
    let cluster = Cluster::with_policy("notices = false\n[user.'*']\njobs = { soft = 0 }");
    cluster.user("alice").sbatch("").does_not_say("quota").runs();
}

fn the_next_free_node_goes_to_the_waiting_user(priority: &str, as_array: bool) {
    let cluster = Cluster::builder()
        .conf(&format!("PriorityType=priority/{priority}"))
        .partitions(&["batch Nodes=ALL Default=YES DefaultTime=60"])
        .policy(SOFT_2_HARD_4)
        .start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let six: Vec<Job> = if as_array {
        let array = alice.sbatch(&format!("--array=0-5 {WHOLE_NODE}")).accepted();
        (0..6).map(|task| array.task(task)).collect()
    } else {
        (0..6).map(|_| alice.sbatch(WHOLE_NODE).accepted()).collect()
    };
    cluster.wait_until("four run", || cluster.count("RUNNING") == 4);

    let waiting = bob.sbatch(WHOLE_NODE).accepted();
    // Backfill expects her jobs to use their whole hour, and one of them does not.
    cluster.wait_until("backfill has planned his job", || waiting.field("StartTime") != "Unknown");
    six[0].finish();
    waiting.wait_for_state("RUNNING");
    six[4].wait_for_reason("QuotaUserJobsSoft");
    // With nobody else waiting, she borrows again.
    waiting.finish();
    six[4].wait_for_state("RUNNING");
    assert_eq!(six[5].state(), "PENDING");
}

#[test]
fn a_borrower_does_not_get_a_node_that_another_user_waits_for_under_basic_priority() {
    the_next_free_node_goes_to_the_waiting_user("basic", false);
}

#[test]
fn a_borrower_does_not_get_a_node_that_another_user_waits_for_under_multifactor_priority() {
    the_next_free_node_goes_to_the_waiting_user("multifactor", false);
}

#[test]
fn nor_does_a_borrowing_array() {
    the_next_free_node_goes_to_the_waiting_user("basic", true);
}

#[test]
fn a_waiting_job_that_cannot_run_does_not_stop_borrowing() {
    let partitions = ["batch Nodes=ALL Default=YES DefaultTime=5"];
    let cluster = Cluster::builder().partitions(&partitions).policy(SOFT_2_HARD_4).start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let own = alice.sbatch("-t60").runs();
    bob.sbatch("-n32").accepted();
    bob.sbatch("-n31 --hold").accepted();
    bob.sbatch(&format!("-n31 --dependency=afterany:{own}")).accepted();
    for _ in 0..5 {
        alice.sbatch("").accepted();
    }
    cluster.wait_until("four run", || cluster.count("RUNNING") == 4);
}

#[test]
fn a_job_borrows_only_if_there_is_spare_room_when_it_is_ready() {
    let cluster = holding("[user.alice]\njobs = { soft = 1 }");
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch(WHOLE_NODE).runs();
    let borrower = alice.sbatch(&format!("{WHOLE_NODE} --begin=now+1hour")).accepted();
    let filler = bob.sbatch("-n24").runs();

    alice.scontrol(&format!("update job {borrower} StartTime=now")).succeeded();
    borrower.wait_for_reason("QuotaUserJobsSoft");
    filler.finish();
    borrower.wait_for_state("RUNNING");
}
