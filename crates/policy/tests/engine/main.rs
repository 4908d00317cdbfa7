//! Properties of the ledger and the decision under any sequence of events.

mod events;
mod world;

use std::collections::BTreeMap;

use events::{Event, any_event, any_policy};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quota_policy::engine::{Engine, Verdict};
use quota_policy::limit::Limit;
use world::World;

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_time: 20_000,
        ..ProptestConfig::default()
    }
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec(any_event(), 0..80)
}

/// Every total that is not zero. What `queued` leaves out depends on who came first, so it is
/// compared with that added back.
fn totals(engine: &mut Engine) -> BTreeMap<String, [u128; 3]> {
    let ledger = engine.ledger();
    let mut gauges = ledger.pools.gauges.clone();
    for (entry, share) in
        ledger.iter().flat_map(|it| it.shares.iter().map(move |share| (it, share)))
    {
        let covered = share.charge[Limit::Queued].min(entry.covered.into());
        for &id in &ledger.pools.seat(share.seat).gauges {
            gauges[id].used +=
                u128::from(if gauges[id].limit == Limit::Queued { covered } else { 0 });
        }
    }
    let named = ledger.pools.all().flat_map(|pool| {
        gauges[pool.gauges.clone()].iter().map(|gauge| {
            (format!("{:?} {:?}", pool.key, gauge.limit), [gauge.used, gauge.dormant, gauge.held])
        })
    });
    named.filter(|(_, totals)| *totals != [0; 3]).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_ledger_equals_a_recount(first in any_policy(), second in any_policy(), before in events(), after in events()) {
        let mut world = World::new(&first);
        before.iter().for_each(|event| world.happen(event));
        world.set_policy(&second);
        after.iter().for_each(|event| world.happen(event));
        world.happen(&Event::Govern);
        prop_assert_eq!(totals(&mut world.engine), totals(&mut world.recount()));
    }

    #[test]
    fn no_sequence_of_admissions_passes_a_hard_limit(policy in any_policy(), events in events()) {
        let mut world = World::new(&policy);
        for event in &events {
            world.happen(event);
            // Slurm may start anything that is not held, at any time and at its largest.
            prop_assert_eq!(world.with_everything_started().breach(), None, "after {:?}", event);
        }
    }

    #[test]
    fn every_held_job_that_can_fit_runs_in_the_end(policy in any_policy(), events in events()) {
        let mut world = World::new(&policy);
        events.iter().for_each(|event| world.happen(event));
        world.drain();
        for id in world.unfinished() {
            let verdict = world.engine.judge_pending(id).map(|decision| decision.verdict);
            prop_assert!(matches!(verdict, Some(Verdict::Never(_))), "job {} is left: {:?}", id, verdict);
        }
    }
}

#[test]
fn an_audit_lets_limits_be_passed_and_the_check_sees_it() {
    let mut world = World::new("on_limit = 'audit'\n[user.'*']\njobs = 1");
    for _ in 0..2 {
        world.happen(&Event::Submit(vec![events::Shape::default()]));
    }
    assert_eq!(world.with_everything_started().breach().as_deref(), Some("user 1: 2 jobs"));
}

/// Its first component takes the spare room from the other job, which then fills `queued`.
#[test]
fn the_governor_comes_to_rest_over_a_heterogeneous_job_that_spare_room_covers_in_part() {
    let mut world = World::new("on_limit = 'hold'\n[total]\nqueued = 1");
    let tasks = |tasks| events::Shape { tasks, minutes: 1, ..events::Shape::default() };
    for shapes in [vec![tasks(16), tasks(1)], vec![tasks(1)]] {
        world.happen(&Event::Submit(shapes));
    }
    world.happen(&Event::Govern);
    assert!(world.unfinished().into_iter().all(|id| !world.engine.job(id).unwrap().controls.held));
}
