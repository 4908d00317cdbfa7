//! Borrowing spare room, and `queued`.

use quota_engine::job::{Plan, State};

use crate::world::{ALICE, BOB, CAROL, World, request};

const SOFT: &str = "[user.alice]\njobs = { soft = 1, hard = 3 }";

#[test]
fn a_user_borrows_idle_nodes_up_to_the_hard_limit() {
    let mut world = World::new(SOFT);
    let jobs = [(); 4].map(|()| world.submit(ALICE, request(8, 10)));
    assert_eq!(jobs.map(|id| world.shows(id)), ["running", "running", "running", "QuotaUserJobs"]);
}

#[test]
fn a_borrower_does_not_take_the_node_that_a_later_job_within_its_limits_can_use() {
    let mut world = World::new(SOFT);
    world.submit(ALICE, request(8, 10));
    world.submit(CAROL, request(16, 60));
    let last = world.submit(CAROL, request(8, 60));
    let (borrower, entitled) =
        (world.submit(ALICE, request(8, 10)), world.submit(BOB, request(8, 10)));
    world.end(last);
    assert_eq!([world.shows(borrower), world.shows(entitled)], ["QuotaUserJobsSoft", "running"]);
    world.end(entitled);
    assert_eq!(world.shows(borrower), "running");
}

#[test]
fn a_job_that_cannot_start_now_does_not_stop_borrowing() {
    let mut world = World::new(SOFT);
    world.submit(ALICE, request(8, 10));
    world.submit(BOB, request(32, 10));
    let borrower = world.submit(ALICE, request(8, 10));
    assert_eq!(world.shows(borrower), "running");
}

#[test]
fn a_job_within_its_soft_limit_stays_open_when_a_later_one_borrows_past_it() {
    let mut world = World::new(SOFT);
    world.submit(CAROL, request(24, 30));
    let large = world.submit(ALICE, request(16, 60));
    world.engine.note_plan(
        large,
        Plan { start: Some(world.now + 30 * 60), cycle: world.now, ..Plan::default() },
    );
    let borrower = world.submit(ALICE, request(1, 600));
    assert_eq!([world.shows(large), world.shows(borrower)], ["open", "running"]);
}

#[test]
fn queued_leaves_the_first_jobs_before_the_scheduler() {
    let mut world = World::new("[user.alice]\nqueued = 2");
    let full = world.submit(CAROL, request(32, 60));
    let jobs = [8, 7, 8, 1].map(|cpus| world.submit(ALICE, request(cpus, 10)));
    assert_eq!(jobs.iter().filter(|&&id| world.shows(id) == "open").count(), 2);
    assert_eq!([world.shows(jobs[0]), world.shows(jobs[3])], ["open", "QuotaUserQueued"]);

    let urgent = world.add(ALICE, request(2, 10), 100, State::Ready);
    world.schedule();
    assert_eq!(
        [urgent, jobs[0], jobs[1]].map(|id| world.shows(id)),
        ["open", "open", "QuotaUserQueued"]
    );
    world.end(full);
    assert!(jobs.iter().all(|&id| world.shows(id) == "running"));
}

#[test]
fn a_job_that_idle_nodes_cover_is_not_queued() {
    let mut world = World::new("[user.alice]\nqueued = 1");
    world.submit(CAROL, request(24, 60));
    let jobs = [32, 32, 1].map(|cpus| world.submit(ALICE, request(cpus, 10)));
    assert_eq!(jobs.map(|id| world.shows(id)), ["open", "QuotaUserQueued", "running"]);
}
