//! The decision on a submission or an update, and its message.

use quota_engine::job::State;
use quota_engine::request::{Memory, Request};
use quota_engine::{Manner, Verdict};

use crate::world::{ALICE, World, component, node, request};

fn message(world: &mut World, request: Request) -> String {
    let decision = world.judge(ALICE, request);
    assert!(decision.refused);
    world.engine.explain(&decision.verdict).unwrap()
}

#[test]
fn reject_counts_jobs_that_are_ready_and_not_those_that_await_something() {
    let mut world = World::new("[user.alice]\ncpus = 8");
    world.add(ALICE, request(8, 10), 1, State::Deferred);
    world.add(ALICE, request(8, 10), 1, State::Held);
    assert_eq!(world.judge(ALICE, request(8, 10)).verdict, Verdict::Admit);
    world.add(ALICE, request(6, 10), 1, State::Ready);
    assert_eq!(
        message(&mut world, request(4, 10)),
        "QuotaUserCpus: over limit: user alice has 6 CPUs active or ready to run and asks for 4; \
         the hard limit is 8 (quota.toml:2)"
    );
    let later = Manner { tasks: 1, eligible: false, ..Manner::default() };
    assert!(!world.engine.judge_submission(&[component(ALICE, request(4, 10))], later).refused);
}

#[test]
fn room_is_ample_while_every_ready_job_would_fit_the_soft_limits() {
    for limit in ["cpus = { soft = 6, hard = 99 }", "queued = 3", "submitted = 3", "jobs = 3"] {
        let mut world = World::new(&format!("[user.alice]\n{limit}"));
        let job = component(ALICE, request(2, 10));
        assert!(world.engine.has_ample_room(&job, 3) && !world.engine.has_ample_room(&job, 4));
        world.submit(ALICE, request(2, 10));
        world.add(ALICE, request(2, 10), 1, State::Ready);
        assert!(world.engine.has_ample_room(&job, 1), "{limit}");
        assert!(!world.engine.has_ample_room(&job, 3), "{limit}");
    }
}

#[test]
fn hold_refuses_only_what_is_too_large_past_submitted_or_immediate() {
    let mut world = World::new("on_limit = 'hold'\n[user.alice]\ncpus = 8\nsubmitted = 3");
    world.submit(ALICE, request(8, 10));
    let mut refuses = |cpus, tasks, immediate| {
        let manner = Manner { tasks, eligible: true, immediate, choice: None };
        world.engine.judge_submission(&[component(ALICE, request(cpus, 10))], manner).refused
    };
    assert!(!refuses(8, 2, false));
    assert!(refuses(9, 1, false) && refuses(8, 3, false) && refuses(1, 1, true));
}

#[test]
fn a_message_says_why_a_job_counts_for_more_than_was_typed() {
    let mut world = World::with_nodes("[job]\ncpus = 3", &[node(8, 2)]);
    let exclusive = message(&mut world, Request { exclusive: true, ..request(1, 10) });
    assert!(
        exclusive.contains("too large: this job asks for 8 CPUs (whole nodes);"),
        "{exclusive}"
    );
    assert!(message(&mut world, request(3, 10)).contains("asks for 4 CPUs (whole cores);"));
    assert!(message(&mut world, request(4, 10)).contains("asks for 4 CPUs;"));
}

#[test]
fn pe_is_the_largest_share_of_the_cluster() {
    let mut world = World::new("[job]\npe = 15");
    let half_the_memory =
        Request { min_nodes: 2, max_nodes: 2, memory: Some(Memory::PerNode(0)), ..request(2, 10) };
    assert!(message(&mut world, half_the_memory).contains("asks for 16 PE"));
}

#[test]
fn a_heterogeneous_job_is_one_job_of_the_size_of_all_its_components() {
    let mut world = World::new("[user.alice]\njobs = 1\ncpus = 8");
    let mut judge = |cpus: [u32; 2]| {
        let manner = Manner { tasks: 1, eligible: true, ..Manner::default() };
        world.engine.judge_submission(&cpus.map(|it| component(ALICE, request(it, 10))), manner)
    };
    assert_eq!(judge([4, 4]).verdict, Verdict::Admit);
    assert!(matches!(judge([4, 5]).verdict, Verdict::Never(_)));
}

#[test]
fn an_update_is_judged_without_the_job_as_it_was_and_may_always_shrink_it() {
    let mut world = World::new("[user.alice]\ncpus = 8");
    let job = world.add(ALICE, request(6, 10), 1, State::Ready);
    let refuses = |world: &mut World, cpus| {
        world.engine.judge_update(job, &[component(ALICE, request(cpus, 10))]).refused
    };
    assert!(!refuses(&mut world, 8) && refuses(&mut world, 9));
    world.set_policy("[user.alice]\ncpus = 2");
    assert!(!refuses(&mut world, 4));
}
