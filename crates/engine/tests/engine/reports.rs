//! Reports that are gathered in many steps, and latest starts against what then happens.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quota_engine::job::{State, TimeLeft};
use quota_engine::report::{Preview, Progress, Reporter, Tally};
use quota_policy::grant::Holder;
use quota_protocol::JobId;
use quota_protocol::answer::JobState;
use quota_protocol::query::Asked;

use crate::world::{ALICE, BOB, CAROL, World, request};

/// A task at a time. Also returns the most steps that one took.
fn gather(world: &mut World, start: impl FnOnce(&Reporter) -> Tally) -> (Tally, usize) {
    let mut reporter = world.reporter();
    let (mut tally, mut largest) = (start(&reporter), 0);
    loop {
        let before = tally.cost().steps;
        let progress = reporter.advance(&mut tally, 1).unwrap();
        largest = largest.max(tally.cost().steps - before);
        if progress == Progress::Done {
            return (tally, largest);
        }
    }
}

#[test]
fn a_long_line_is_read_in_short_steps() {
    let mut world = World::new("on_limit = 'hold'\ngroup.lab.cpus = 2");
    let jobs =
        (0..5000).map(|n| world.add([ALICE, BOB, BOB][n % 3], request(1, 1), 1, State::Ready));
    let last = jobs.last().unwrap();
    world.schedule();

    let (tally, largest) = gather(&mut world, |it| it.start_why(vec![Asked::job(last)]));
    let why = tally.into_whys().remove(0).unwrap();
    assert_eq!((why.place, why.seconds_to_wait), (Some(4998), Some(2499 * 60)));
    assert!(largest < 500, "{largest}");

    let (tally, _) = gather(&mut world, |it| it.start_pool(Some(&Holder::Group(10)), None, 3));
    let pool = tally.into_pool();
    let members = pool.limits[0].members.iter().flatten();
    let members =
        members.map(|it| format!("{} {} {}", it.user.as_ref().unwrap(), it.running, it.pending));
    assert_eq!(members.collect::<Vec<_>>(), ["bob 1 3332", "alice 1 1666"]);
    let listed: Vec<_> = pool.jobs.iter().map(|it| (it.job.0, it.state)).collect();
    assert_eq!(listed, [(1, JobState::Running), (2, JobState::Running), (3, JobState::Blocked)]);
    assert_eq!(pool.job_count, 5000);

    let (tally, _) = gather(&mut world, |it| it.start_backlog(None, 2).unwrap());
    let [group] = &tally.into_backlog().groups[..] else { panic!("one limit stops them all") };
    assert_eq!((&*group.reason, group.jobs), ("QuotaGroupCpus", 4998));
    assert_eq!(group.first.iter().map(|it| it.job.0).collect::<Vec<_>>(), [3, 4]);
}

#[test]
fn the_first_slice_copies_no_long_list() {
    let mut world = World::new("on_limit = 'hold'\ntotal.jobs = 1");
    let jobs = (1..200).map(|minutes| world.add(ALICE, request(1, minutes), 1, State::Ready));
    let last = jobs.last().unwrap();
    world.schedule();
    let mut reporter = world.reporter();
    let mut tally = reporter.start_why(vec![Asked::job(last)]);
    assert_eq!(reporter.advance(&mut tally, 20), Ok(Progress::Unfinished));
    assert!(tally.cost().steps < 20, "it stops before its steps are spent");
    assert_eq!(reporter.finish(tally).unwrap().into_whys()[0].as_ref().unwrap().place, Some(198));
}

#[test]
fn a_preview_of_a_long_queue_misses_no_job() {
    let mut world = World::new("on_limit = 'hold'\nuser.alice.jobs = 0");
    let add = |index: u32| world.add(ALICE, request(1, 1 + index % 3), 1, State::Ready);
    let jobs: Vec<_> = (0..5000).map(add).collect();
    world.schedule();
    let released = world.preview(Preview::new(&world.engine), "").released;
    assert_eq!(Vec::from_iter(released.iter().map(|it| it.job)), jobs);
}

#[test]
fn a_preview_counts_a_job_that_starts_while_it_copies() {
    let policy = |jobs| format!("on_limit = 'hold'\nuser.alice.jobs = {jobs}");
    let mut world = World::new(&policy(1));
    let first = world.add(ALICE, request(1, 1), 1, State::Ready);
    let preview = Preview::new(&world.engine);
    world.schedule();
    assert_eq!(world.shows(first), "running");
    assert_eq!(world.preview(preview, &policy(0)).exceeded.len(), 1);
}

#[test]
fn jobs_that_wait_for_nodes_have_their_places_in_a_limit_that_nothing_uses_yet() {
    let mut world = World::new("on_limit = 'hold'\nuser.alice.cpus = 100");
    world.submit(CAROL, request(32, 600));
    let jobs: Vec<_> = (1..=30).map(|minutes| world.submit(ALICE, request(10, minutes))).collect();
    assert_eq!(world.reporter().why(jobs[29]).unwrap().place, Some(30));
}

#[test]
fn members_who_share_a_node_each_have_it() {
    let mut world = World::new("group.lab.nodes = 2");
    [ALICE, ALICE, BOB, CAROL].into_iter().for_each(|uid| _ = world.submit(uid, request(1, 1)));
    let (tally, _) = gather(&mut world, |it| it.start_pool(Some(&Holder::Group(10)), None, 0));
    let row = tally.into_pool().limits.remove(0);
    let used: Vec<_> = row.members.iter().flatten().map(|it| it.used.as_u64()).collect();
    assert_eq!((row.used.as_u64(), used), (Some(1), vec![Some(1), Some(1)]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_blocked_job_is_told_that_it_has_room(
        limits in (4..9u32, 4..12u32, 4..20u32, 1..5u32),
        jobs in prop::collection::vec((prop::sample::select(&[ALICE, BOB, CAROL][..]), 1..5u32, 1..9u32), 1..25),
    ) {
        let (user, group, total, each) = limits;
        let mut world = World::new(&format!(
            "on_limit = 'hold'\nuser.'*' = {{ cpus = {user}, jobs = {each} }}
            group.'*'.cpus = {group}\ntotal.cpus = {total}"
        ));
        jobs.iter().for_each(|&(uid, cpus, minutes)| _ = world.submit(uid, request(cpus, minutes)));
        for id in world.pending.keys().copied().collect::<Vec<_>>() {
            let why = world.reporter().why(id).unwrap();
            assert!(why.seconds_to_wait > Some(0) && why.place.is_some(), "job {id}: {why:?}");
        }
    }

    #[test]
    fn jobs_of_one_size_start_by_their_latest_start(
        (user, group) in (1..4u32, 1..5u32),
        jobs in prop::collection::vec((prop::sample::select(&[ALICE, BOB, CAROL][..]), 1..4u32), 1..25),
    ) {
        let limits = format!("user.'*'.jobs = {user}\ngroup.'*'.cpus = {group}");
        let mut world = World::new(&format!("on_limit = 'hold'\n{limits}"));
        jobs.iter().for_each(|&(uid, minutes)| _ = world.submit(uid, request(1, minutes)));
        let waiting: Vec<JobId> = world.pending.keys().copied().collect();
        let promised: BTreeMap<_, _> =
            waiting.into_iter().map(|id| (id, world.reporter().why(id).unwrap().latest_start.unwrap())).collect();
        while !world.pending.is_empty() {
            world.now += 60;
            world.engine.set_time(world.now);
            let ended = world.running.extract_if(.., |_, it| it.time_left == TimeLeft::Until(world.now));
            ended.for_each(|(id, _)| world.engine.remove(id));
            world.schedule();
            for id in world.pending.keys() {
                assert!(promised[id] > world.now, "job {id} has not started by {}", promised[id]);
            }
        }
    }
}
