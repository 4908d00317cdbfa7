//! Whose turn it is: Slurm's order, the look-ahead, and the share that the first job sets aside.

use quota_engine::job::{Pending, Plan, Rank, State};
use quota_engine::request::Request;

use crate::world::{ALICE, BOB, CAROL, World, request};

const LAB: &str = "[group.lab]\ncpus = 8";

#[test]
fn a_pending_job_uses_none_of_a_limit() {
    let mut world = World::new("[user.alice]\njobs = 2");
    world.submit(CAROL, request(24, 60));
    let large = [(); 2].map(|()| world.submit(ALICE, request(32, 60)));
    let small = world.submit(ALICE, request(1, 5));
    assert_eq!(large.map(|id| world.shows(id)), ["open", "open"]);
    assert_eq!(world.shows(small), "running");
}

#[test]
fn room_goes_to_the_highest_priority_however_late_it_came() {
    let mut world = World::new(LAB);
    let first = world.submit(ALICE, request(8, 10));
    let older: Vec<_> = (0..20).map(|_| world.submit(ALICE, request(8, 10))).collect();
    let urgent = world.add(BOB, request(8, 10), 100, State::Ready);
    world.end(first);
    assert_eq!(world.shows(urgent), "running");

    let raised = older[15];
    let rank = Rank::new(1, 50, None, raised);
    world.engine.update_pending(Pending { rank, ..world.status(raised) });
    world.end(urgent);
    assert_eq!([world.shows(raised), world.shows(older[0])], ["running", "QuotaGroupCpus"]);
}

#[test]
fn only_a_few_of_a_long_backlog_are_unblocked() {
    let mut world = World::new("[user.alice]\njobs = 1");
    let first = world.submit(ALICE, request(1, 10));
    world.submit(CAROL, request(31, 600));
    let backlog: Vec<_> = (0..100).map(|_| world.submit(ALICE, request(8, 10))).collect();
    world.end(first);
    let open: Vec<_> = backlog.iter().filter(|&&id| world.shows(id) == "open").collect();
    assert_eq!(open, [&backlog[0], &backlog[1], &backlog[2]]);
}

#[test]
fn a_job_is_not_hidden_behind_any_number_of_shapes_that_slurm_passes_over() {
    let mut world = World::new("[user.alice]\njobs = 1");
    world.drain(3);
    let first = world.submit(ALICE, request(1, 10));
    for minutes in 1..=200 {
        world.submit(ALICE, request(32, minutes));
    }
    let small = world.submit(ALICE, request(1, 500));
    world.end(first);
    assert_eq!(world.shows(small), "running");
}

#[test]
fn a_limit_that_runs_short_late_finds_every_job_that_was_waiting() {
    let mut world = World::new("[group.lab]\ncpus = 20");
    world.submit(CAROL, request(20, 600));
    // These wait for nodes, far from the limit.
    let on_busy_node = |minutes| Request { required_nodes: [0].into(), ..request(9, minutes) };
    let waiting: Vec<_> = (1..=200).map(|it| world.submit(ALICE, on_busy_node(it))).collect();
    assert!(waiting.iter().all(|&id| world.shows(id) == "open"));

    let short = [(); 3].map(|()| world.submit(BOB, request(4, 10)));
    assert_eq!(short.map(|id| world.shows(id)), ["running"; 3]);
    assert!(waiting.iter().all(|&id| world.shows(id) == "QuotaGroupCpus"));
    world.end(short[0]);
    assert_eq!(world.shows(waiting[0]), "open");
}

#[test]
fn a_job_far_down_a_backlog_gets_the_new_token_at_one_look() {
    let mut world = World::new("[user.alice]\njobs = 1");
    let jobs: Vec<_> = (0..100).map(|_| world.submit(ALICE, request(1, 10))).collect();
    let (last, relabellings) = (jobs[99], world.engine.relabellings());
    world.set_policy("[user.alice]\ncpus = 1");
    world.schedule();
    assert_ne!(world.engine.relabellings(), relabellings);
    world
        .engine
        .update_pending(Pending { rank: Rank::new(1, 0, None, last), ..world.status(last) });
    world.schedule();
    assert_eq!(world.shows(last), "QuotaUserCpus");
}

#[test]
fn later_jobs_use_the_share_that_is_set_aside_only_if_they_end_in_time() {
    let mut world = World::new(LAB);
    let running = world.submit(ALICE, request(4, 20));
    let large = world.submit(ALICE, request(8, 20));
    let (long, short) = (world.submit(BOB, request(1, 50)), world.submit(BOB, request(1, 2)));
    assert_eq!([world.shows(long), world.shows(short)], ["QuotaGroupCpus", "running"]);
    assert_eq!(world.reporter().why(long).unwrap().obstacles[0].reserved_by, Some(large));

    world.wait(19 * 60);
    world.end(short);
    let too_late = world.submit(BOB, request(1, 2));
    assert_eq!(world.shows(too_late), "QuotaGroupCpus");
    world.end(running);
    assert_eq!(world.shows(large), "running");
}

#[test]
fn a_job_for_a_drained_node_sets_nothing_aside() {
    let mut world = World::new(LAB);
    world.drain(0);
    world.submit(BOB, request(4, 20));
    let stuck = world.submit(ALICE, Request { required_nodes: [0].into(), ..request(8, 20) });
    let next = world.submit(BOB, request(4, 600));
    assert_eq!([world.shows(stuck), world.shows(next)], ["QuotaGroupCpus", "running"]);
}

#[test]
fn a_job_at_its_owners_limit_sets_no_shared_pool_aside() {
    let mut world = World::new(&format!("{LAB}\n[user.alice]\njobs = 1"));
    world.submit(ALICE, request(4, 20));
    let large = world.submit(ALICE, request(8, 20));
    let mate = world.submit(BOB, request(4, 600));
    assert_eq!([world.shows(large), world.shows(mate)], ["QuotaUserJobs", "running"]);
}

#[test]
fn a_job_that_waits_for_nodes_sets_its_share_aside_from_the_start_that_slurm_plans() {
    let mut world = World::new("[user.alice]\njobs = 1");
    world.submit(CAROL, request(24, 30));
    let large = world.submit(ALICE, request(32, 60));
    world.engine.note_plan(
        large,
        Plan { start: Some(world.now + 30 * 60), cycle: world.now, ..Plan::default() },
    );
    let long = world.submit(ALICE, request(1, 31));
    assert_eq!(world.shows(long), "QuotaUserJobs");

    world.engine.note_plan(large, Plan { start: None, cycle: world.now + 1, ..Plan::default() });
    world.schedule();
    assert_eq!(world.shows(long), "running");
}

#[test]
fn a_job_keeps_its_share_while_those_that_it_has_preempted_end() {
    let mut world = World::new("[user.alice]\njobs = 1");
    world.submit(CAROL, request(24, 30));
    let large = world.submit(ALICE, request(32, 60));
    let (unplanned, preempts_until) =
        (Plan { cycle: world.now + 1, ..Plan::default() }, world.now + 40);
    world.engine.note_plan(large, Plan { preempts_until, ..unplanned });
    let small = world.submit(ALICE, request(1, 1));
    for (seconds, shown) in [(39, "QuotaUserJobs"), (1, "running")] {
        world.wait(seconds);
        world.engine.note_plan(large, unplanned);
        world.schedule();
        assert_eq!(world.shows(small), shown);
    }
}

#[test]
fn cpu_seconds_drain_while_the_job_in_the_way_still_runs() {
    let mut world = World::new("[user.alice]\ncpu_seconds = '60m'");
    world.submit(ALICE, request(1, 50));
    let next = world.submit(ALICE, request(1, 20));
    world.wait(599);
    assert_eq!(world.shows(next), "QuotaUserCpuSeconds");
    world.wait(1);
    assert_eq!(world.shows(next), "running");
}

#[test]
fn a_job_with_two_partitions_starts_in_the_one_that_it_fits() {
    let mut world =
        World::new("[partition.batch]\ntotal.jobs = 1\n[partition.gpu]\ntotal.jobs = 1");
    let either = Request { partitions: ["batch".into(), "gpu".into()].into(), ..request(1, 10) };
    let jobs = [(); 3].map(|()| world.submit(ALICE, either.clone()));
    assert_eq!([jobs[0], jobs[1]].map(|id| &*world.running[&id].partition), ["batch", "gpu"]);
    assert_eq!(world.shows(jobs[2]), "QuotaTotalJobs");
}

#[test]
fn a_new_policy_relabels_and_unblocks() {
    let mut world = World::new("[user.alice]\ncpus = 8");
    let jobs = [(); 2].map(|()| world.submit(ALICE, request(8, 10)));
    world.set_policy("[user.alice]\ncpus = 4");
    world.schedule();
    assert_eq!(jobs.map(|id| world.shows(id)), ["running", "QuotaUserCpusTooLarge"]);
    world.set_policy("on_limit = 'audit'\n[user.alice]\ncpus = 4");
    world.engine.settle();
    assert_eq!(world.shows(jobs[1]), "open");
}
