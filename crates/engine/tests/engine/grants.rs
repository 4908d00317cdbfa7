//! A grant does what the same limit would do in the policy.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quota_engine::job::State;
use quota_policy::grant::{Amounts, Grant, Holder};
use quota_policy::limit::Limit;
use quota_protocol::JobId;

use crate::world::{ALICE, BOB, World, request};

const POLICY: &str = "on_limit = 'hold'\nuser.'*'.cpus = 4\ngroup.'*'.cpus = 12\n";

fn grant(id: u32, limit: Limit, hard: Option<u64>) -> Grant {
    Grant {
        id,
        holder: Holder::User(ALICE),
        name: "alice".into(),
        area: None,
        limits: [(limit, Amounts { soft: None, hard })].into(),
        until: u64::MAX,
        note: None,
        given_by: "root".into(),
        given_at: 0,
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_grant_and_revocation_starts_the_jobs_that_a_new_policy_would(
        jobs in prop::collection::vec((prop::sample::select(&[ALICE, BOB][..]), 1..8u32), 1..12),
        changes in prop::collection::vec(
            prop::option::of((prop::sample::select(&[Limit::Cpus, Limit::Jobs][..]), prop::option::weighted(0.9, 0..12u64))),
            1..5,
        ),
    ) {
        let mut worlds = [(); 2].map(|()| World::new(POLICY));
        for world in &mut worlds {
            jobs.iter().for_each(|&(uid, cpus)| _ = world.add(uid, request(cpus, 60), 1, State::Ready));
            world.schedule();
        }
        let [granted, written] = &mut worlds;
        for (id, change) in (1..).zip(changes) {
            let grants = change.map(|(limit, hard)| grant(id, limit, hard));
            granted.engine.set_grants(Arc::new(grants.into_iter().collect()));
            let line = change.map(|(limit, hard)| {
                let hard = hard.map_or("'unlimited'".to_owned(), |it| it.to_string());
                format!("user.alice.{} = {hard}", limit.key())
            });
            written.set_policy(&format!("{POLICY}{}", line.unwrap_or_default()));
            let [by_grant, by_policy] = [&mut *granted, &mut *written].map(|world| {
                world.wait(1);
                let ids = (1..=jobs.len() as u32).map(JobId);
                let fate = |id| (world.running.contains_key(&id), world.shows(id).ends_with("TooLarge"));
                ids.map(fate).collect::<Vec<_>>()
            });
            assert_eq!(by_grant, by_policy);
        }
    }
}
