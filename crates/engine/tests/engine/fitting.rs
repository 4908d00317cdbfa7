//! What the user left open is fitted, and a placement that is too large is not tried twice.

use quota_engine::job::{State, TimeLeft};
use quota_engine::request::Request;
use quota_engine::{Clearance, Fit, Place};

use crate::world::{ALICE, CAROL, World, node, request};

fn batch() -> Place {
    Place { component: 0, partition: "batch".into(), owner: None, is_preferred: false }
}

fn clearance(world: &mut World, request: Request) -> Clearance {
    let id = world.add(ALICE, request, 1, State::Ready);
    world.engine.clear(id, &batch())
}

#[test]
fn a_range_is_cut_to_the_room() {
    let mut world = World::new("[user.alice]\ncpus = 14");
    let range = Request {
        min_nodes: 1,
        max_nodes: 4,
        tasks_per_node: 4,
        fixes_tasks: false,
        ..request(0, 10)
    };
    assert_eq!(
        clearance(&mut world, range),
        Clearance::Go(Fit { max_nodes: Some(3), avoid: vec![] })
    );
}

#[test]
fn a_job_within_its_limits_is_left_as_it_is() {
    let mut world = World::new("[user.alice]\ncpus = 14");
    assert_eq!(clearance(&mut world, request(12, 10)), Clearance::Go(Fit::default()));
}

#[test]
fn whole_nodes_are_taken_from_the_kind_that_fits() {
    let mut world = World::with_nodes("[user.alice]\ncpus = 12", &[node(16, 1), node(8, 1)]);
    let job = world.submit(ALICE, Request { exclusive: true, ..request(1, 10) });
    assert_eq!(world.running[&job].total.cpus, 8);
}

#[test]
fn a_job_that_prefers_nodes_which_are_too_large_is_steered_without_that_preference() {
    let mut world = World::with_nodes("[user.alice]\ncpus = 12", &[node(16, 1), node(8, 1)]);
    let id = world.add(ALICE, Request { exclusive: true, ..request(1, 10) }, 1, State::Ready);
    let (preferred, fit) =
        (Place { is_preferred: true, ..batch() }, Fit { max_nodes: None, avoid: vec![0] });
    assert_eq!(world.engine.clear(id, &preferred), Clearance::Go(fit.clone()));

    world.engine.note_unplaceable(id, &preferred, &fit);
    assert_eq!(world.engine.clear(id, &preferred), Clearance::Elsewhere);
    assert_eq!(world.engine.clear(id, &batch()), Clearance::Go(fit));
}

#[test]
fn a_placement_that_is_too_large_is_tried_again_on_fewer_nodes() {
    let mut world = World::with_nodes("[user.alice]\ncpus = 8", &[node(8, 1), node(8, 2)]);
    world.submit(CAROL, request(5, 10));
    // Three tasks on the first node and five on the second would take nine CPUs.
    let job = world.submit(ALICE, request(8, 10));
    assert_eq!((world.running[&job].total.cpus, world.running[&job].nodes.len()), (8, 1));
}

#[test]
fn time_min_lets_the_time_be_cut() {
    let mut world = World::new("[job]\ncpu_seconds = '8m'");
    let job = world.submit(ALICE, Request { min_minutes: 5, ..request(1, 20) });
    assert_eq!(world.running[&job].time_left, TimeLeft::Until(world.now + 8 * 60));
}

#[test]
fn a_cut_that_slurm_finds_impossible_is_not_made_again() {
    let mut world = World::new("[user.alice]\nnodes = 1");
    let id = world.add(ALICE, request(8, 10), 1, State::Ready);
    let Clearance::Go(fit) = world.engine.clear(id, &batch()) else { panic!("it fits one node") };
    assert_eq!(fit.max_nodes, Some(1));
    world.engine.note_unplaceable(id, &batch(), &fit);
    world.schedule();
    assert_eq!(world.shows(id), "QuotaUserNodesTooLarge");
}
