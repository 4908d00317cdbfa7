//! Who goes first in hold mode: borrowing, and the rules against starving, deadlock and flapping.

use std::time::Duration;

use quota_sandbox::{Cluster, Job};

use crate::holding::holding;

const SOFT_2_HARD_4: &str = "on_limit = 'hold'\n[user.alice]\njobs = { soft = 2, hard = 4 }";
const WHOLE_NODE: &str = "-N1 -n8";

fn the_next_free_node_goes_to_the_waiting_user(priority: &str, as_array: bool) {
    let cluster = Cluster::builder()
        .conf(&format!("PriorityType=priority/{priority}"))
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
    if as_array {
        cluster
            .wait_until("no task can follow unasked", || six[4].field("ArrayTaskThrottle") == "2");
    }

    let waiting = bob.sbatch(WHOLE_NODE).accepted();
    six[0].finish();
    waiting.wait_for_state("RUNNING");
    assert_eq!(six[4].state(), "PENDING");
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
    let own = alice.sbatch("-t60").accepted();
    own.wait_for_state("RUNNING");
    bob.sbatch("-n32").accepted();
    bob.sbatch("-n31 --hold").accepted();
    bob.sbatch(&format!("-n31 --dependency=afterany:{own}")).accepted();
    for _ in 0..5 {
        alice.sbatch("").accepted();
    }
    cluster.wait_until("four run", || cluster.count("RUNNING") == 4);
}

#[test]
fn a_borrower_that_has_not_started_gives_way_when_the_room_goes() {
    let cluster = holding("[user.alice]\njobs = { soft = 1 }");
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch(WHOLE_NODE).accepted().wait_for_state("RUNNING");
    let borrower =
        alice.sbatch(&format!("{WHOLE_NODE} --begin=now+1hour")).says("borrowing").accepted();
    let filler = bob.sbatch("-n24").accepted();
    borrower.wait_for_reason("QuotaUserJobsSoft");
    alice.scontrol(&format!("update job {borrower} StartTime=now")).succeeded();
    filler.finish();
    borrower.wait_for_state("RUNNING");
}

#[test]
fn a_dependency_chain_longer_than_the_limit_finishes_in_whatever_order_it_came() {
    let cluster = holding("[user.'*']\njobs = 2");
    let link = |user: &str| format!("--wrap 'echo $SLURM_JOB_ID >>{user}'");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));

    let mut in_order = vec![alice.sbatch(&link("alice")).accepted()];
    for _ in 1..6 {
        let after = format!("-d afterok:{} {}", in_order[in_order.len() - 1], link("alice"));
        in_order.push(alice.sbatch(&after).accepted());
    }
    // Each depends on the one submitted after it, so the two that are let through cannot start.
    let mut backwards: Vec<_> =
        (0..6).map(|_| bob.sbatch(&format!("--hold {}", link("bob"))).accepted()).collect();
    for pair in backwards.windows(2) {
        bob.scontrol(&format!("update job {} Dependency=afterok:{}", pair[0], pair[1])).succeeded();
    }
    for job in &backwards {
        bob.scontrol(&format!("release {job}")).succeeded();
    }
    backwards.reverse();
    let singletons: Vec<_> = (0..6)
        .map(|_| carol.sbatch(&format!("-J one -d singleton {}", link("carol"))).accepted())
        .collect();

    for (user, chain) in [("alice", in_order), ("bob", backwards), ("carol", singletons)] {
        chain[chain.len() - 1].wait_for_end();
        let expected: String = chain.iter().map(|job| format!("{job}\n")).collect();
        assert_eq!(cluster.read(&format!("work/{user}")), expected);
    }
}

#[test]
fn a_dependency_that_can_never_be_met_is_handled_as_slurm_does() {
    let cluster = holding("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let fails = alice.sbatch("--wrap 'until-told; false'").accepted();
    let next = alice.sbatch("").accepted();
    let killed = alice.sbatch(&format!("-d afterok:{fails} --kill-on-invalid-dep=yes")).accepted();
    let kept = alice.sbatch(&format!("-d afterok:{fails}")).accepted();
    let last = alice.sbatch("").accepted();

    fails.finish();
    killed.wait_for_state("CANCELLED");
    kept.wait_for_reason("DependencyNeverSatisfied");
    next.finish();
    last.finish();
    kept.wait_for_reason("DependencyNeverSatisfied");
    alice.sbatch("").accepted().wait_for_state("RUNNING");
}

#[test]
fn jobs_that_await_a_time_their_owner_or_a_partition_yield_to_one_that_can_start() {
    let cluster = holding("[user.'*']\njobs = 3");
    let alice = cluster.user("alice");
    cluster.admin().scontrol("update PartitionName=gpu State=DOWN").succeeded();
    let dormant = ["--begin=now+1hour", "--hold", "-p gpu"]
        .map(|wait| alice.sbatch(wait).does_not_say("quota").accepted());
    let ready = [(); 3].map(|()| alice.sbatch("").accepted());
    cluster.wait_until("three run", || cluster.count("RUNNING") == 3);
    for job in &dormant {
        job.wait_for_reason("QuotaUserJobs");
    }

    cluster.admin().scontrol("update PartitionName=gpu State=UP").succeeded();
    ready.iter().for_each(Job::finish);
    dormant[0].wait_for_reason("BeginTime");
    dormant[1].wait_for_reason("JobHeldUser");
    dormant[2].wait_for_state("RUNNING");
}

#[test]
fn a_job_that_awaits_resources_yields_once_to_one_in_an_idle_partition() {
    let cluster = Cluster::builder()
        .partitions(&["full Nodes=n1 Default=YES", "idle Nodes=n[2-4]"])
        .policy("on_limit = 'hold'\n[user.'*']\njobs = 1")
        .start();
    let alice = cluster.user("alice");
    let filler = cluster.user("bob").sbatch(WHOLE_NODE).accepted();
    let [waiting, same_partition, elsewhere, elsewhere_too] =
        ["", "", "-p idle", "-p idle"].map(|partition| alice.sbatch(partition).accepted());
    elsewhere.wait_for_state("RUNNING");
    waiting.wait_for_reason("QuotaUserJobs");

    elsewhere.finish();
    cluster.wait_until("it has its place back", || waiting.field("Priority") != "0");
    filler.finish();
    waiting.wait_for_state("RUNNING");
    assert_eq!([same_partition.state(), elsewhere_too.state()], ["PENDING"; 2]);
}

#[test]
fn a_stream_of_small_jobs_does_not_starve_a_large_one() {
    let cluster = holding("[group.'*']\ncpus = 4");
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let early = [(); 2].map(|()| bob.sbatch("").accepted());
    let large = alice.sbatch("-n4").accepted();
    large.wait_for_reason("QuotaGroupCpus");
    // There is room for these, but the large job is first in line.
    let small = bob.sbatch("").says("an older held job is first in line").accepted();
    let array = bob.sbatch("--array=1-3").accepted();
    early[0].finish();
    bob.sbatch("").says("first in line").accepted();
    early[1].finish();
    large.wait_for_state("RUNNING");
    assert_eq!(cluster.count("RUNNING"), 1);
    large.finish();
    small.wait_for_state("RUNNING");
    array.task(1).wait_for_state("RUNNING");
}

#[test]
fn one_user_at_their_own_limit_does_not_block_their_group() {
    let cluster = holding("[user.'*']\ncpus = 4\n[group.'*']\ncpus = 6");
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("-n4").accepted();
    alice.sbatch("-n4").accepted().wait_for_reason("QuotaUserCpus");
    bob.sbatch("-n2").does_not_say("quota").accepted().wait_for_state("RUNNING");
}

#[test]
fn an_arrays_throttle_follows_the_room_and_leaves_a_place_for_another_job() {
    let cluster = holding("[user.'*']\njobs = 3");
    let alice = cluster.user("alice");
    let array = alice.sbatch("--array=1-50").accepted();
    let throttle_is = |tasks: &str| {
        cluster.wait_until("the throttle follows", || array.field("ArrayTaskThrottle") == tasks)
    };
    cluster.wait_until("three run", || cluster.count("RUNNING") == 3);
    let others = [(); 2].map(|()| alice.sbatch("").accepted());
    throttle_is("2");

    array.task(1).finish();
    others[0].finish();
    others[1].wait_for_state("RUNNING");
    assert_eq!(array.field("ArrayTaskThrottle"), "2");
    others[1].finish();
    throttle_is("3");
    array.task(4).wait_for_state("RUNNING");
}

#[test]
fn a_requeued_job_whose_node_does_not_clean_up_yields() {
    let cluster = Cluster::builder()
        .conf("Epilog=$D/work/epilog")
        .policy("on_limit = 'hold'\n[user.'*']\njobs = 1")
        .start();
    let epilog = format!(
        "#!/bin/sh\nwhile [ -e {} ]; do sleep 0.1; done\n",
        cluster.path("work/hang").display()
    );
    cluster.write("work/epilog", &epilog);
    cluster.admin().run("chmod +x epilog; touch hang").succeeded();
    let alice = cluster.user("alice");
    let [stuck, next] = ["-w n1", "-w n2"].map(|options| alice.sbatch(options).accepted());
    stuck.wait_for_state("RUNNING");
    next.wait_for_reason("QuotaUserJobs");
    // The next job is kept out of the way until the begin time is no reason to yield.
    alice.run(&format!("scontrol uhold {next}; scontrol requeue {stuck}; scontrol update job={stuck} StartTime=now; scontrol release {next}"));
    cluster.wait_up_to(Duration::from_secs(45), "the next job runs", || {
        (next.state() == "RUNNING").then_some(())
    });

    cluster.admin().run("rm hang").succeeded();
    next.finish();
    stuck.wait_for_reason("BeginTime");
}

#[test]
fn a_job_that_slurm_does_not_start_on_idle_nodes_yields_in_the_end() {
    let cluster = crate::with_main_scheduler()
        .conf(
            "SchedulerType=sched/builtin\nSchedulerParameters=batch_sched_delay=0,sched_interval=1",
        )
        .partitions(&["blocked Nodes=n[1-2] Default=YES", "open Nodes=n[3-4]"])
        .policy("on_limit = 'hold'\n[user.alice]\njobs = 1")
        .start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    // Without backfill nothing passes bob's second job, though a node is idle.
    bob.sbatch("-N1 -n8").accepted().wait_for_state("RUNNING");
    bob.sbatch("-N2 -n16").accepted();
    let stuck = alice.sbatch("").accepted();
    let next = alice.sbatch("-p open").accepted();
    let patience = Duration::from_secs(200);
    cluster.wait_up_to(patience, "the next job runs", || (next.state() == "RUNNING").then_some(()));
    assert_eq!(stuck.reason(), "QuotaUserJobs");
}

#[test]
fn a_heterogeneous_job_with_one_component_held_yields_and_then_rests() {
    let cluster = Cluster::builder()
        .conf("SlurmctldDebug=debug")
        .policy("on_limit = 'hold'\n[user.alice]\njobs = 1")
        .start();
    let alice = cluster.user("alice");
    let mut other = alice.sbatch("").accepted();
    let job = alice.sbatch("-n1 : -n1").accepted();
    alice.scontrol(&format!("hold {}", job.component(1))).succeeded();

    for _ in 0..10 {
        other.finish();
        std::thread::sleep(Duration::from_millis(300));
        other = alice.sbatch("").accepted();
        // Well short of the minute after which any job that does not start yields.
        let runs = || (other.state() == "RUNNING").then_some(());
        cluster.wait_up_to(Duration::from_secs(45), "the next job runs", runs);
    }

    // Seven would take rests of two minutes in all.
    let holds = cluster.log().matches(&format!("holding job {job}:")).count();
    assert!((1..7).contains(&holds), "it was held {holds} times");
    other.cancel();
    alice.scontrol(&format!("release {}", job.component(1))).succeeded();
    job.component(0).wait_for_state("RUNNING");
}
