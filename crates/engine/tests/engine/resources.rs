//! Time, distinct nodes, GPU types, licences, and room by preemption.

use quota_engine::cluster::NodeKind;
use quota_engine::job::{State, TimeLeft};
use quota_engine::request::{GresRequest, Request, Time};
use quota_policy::limit::Family;

use crate::world::{ALICE, BOB, World, component, node, request};

fn with_gpus(model: &str) -> NodeKind {
    let mut kind = node(8, 1);
    kind.resources.add(Family::Gpus, &model.into(), kind.capacity.gpus);
    kind
}

fn any_gpu(minutes: u32) -> Request {
    Request {
        gpus: [GresRequest { per_node: 1, ..Default::default() }].into(),
        ..request(1, minutes)
    }
}

fn refusal(world: &mut World, request: Request) -> String {
    let decision = world.judge(ALICE, request);
    assert!(decision.refused);
    world.engine.explain(&decision.verdict).unwrap()
}

#[test]
fn time_limits_each_job_and_stands_in_for_a_longer_default() {
    let mut world = World::new("user.'*'.time = '30m'\npartition.gpu.exempt = true");
    assert_eq!(
        refusal(&mut world, request(1, 40)),
        "QuotaUserTime: too large: this job asks for 40m of time; the hard limit for user alice is 30m (quota.toml:1)"
    );
    let jobs = [30, 30].map(|minutes| world.submit(ALICE, request(1, minutes)));
    assert_eq!(jobs.map(|it| world.shows(it)), ["running"; 2]);

    let mut unsaid = component(ALICE, Request { time: Time::Default, ..request(1, 0) });
    assert_eq!(world.engine.default_minutes(&unsaid), Some(30));
    unsaid.request.partitions.push("gpu".into());
    assert_eq!(world.engine.default_minutes(&unsaid), None, "it may run longer there");
}

#[test]
fn eight_jobs_on_one_node_are_one_node() {
    let mut world = World::new("on_limit = 'hold'\nuser.'*'.nodes = 1");
    let others = world.submit(BOB, request(8, 5));
    let first = world.submit(ALICE, request(1, 5));
    world.end(others);
    let jobs: Vec<_> = (0..9).map(|_| world.submit(ALICE, request(1, 5))).collect();
    assert!(world.running.values().all(|given| given.nodes[0].0 == 1));
    assert_eq!((world.running.len(), &*world.shows(jobs[7])), (8, "QuotaUserNodes"));
    world.end(first);
    assert_eq!([7, 8].map(|it| world.shows(jobs[it])), ["running", "QuotaUserNodes"]);
}

#[test]
fn a_job_shares_its_pools_node_once_anothers_job_there_has_ended() {
    let mut world = World::new("on_limit = 'hold'\nuser.alice.nodes = 1");
    world.submit(ALICE, request(1, 50));
    let others = world.submit(BOB, request(7, 5));
    let job = world.submit(ALICE, request(2, 5));
    assert_eq!(world.shows(job), "QuotaUserNodes");
    world.end(others);
    assert_eq!(world.running[&job].nodes[0].0, 0);
}

#[test]
fn under_reject_as_many_are_accepted_as_the_nodes_hold() {
    let mut world = World::new("user.'*'.nodes = 1");
    for _ in 0..8 {
        assert!(!world.judge(ALICE, request(1, 5)).refused);
        world.add(ALICE, request(1, 5), 1, State::Ready);
    }
    assert!(refusal(&mut world, request(1, 5)).contains("has 1 node active or ready to run"));
}

#[test]
fn a_job_that_takes_any_gpu_gets_a_type_that_has_room() {
    let nodes = ["a100", "t4", "t4"].map(with_gpus);
    let policy = "on_limit = 'hold'\n[user.'*']\n'gpus:a100' = 1\n'gpus:t4' = 3";
    let mut world = World::with_nodes(policy, &nodes);
    let jobs: Vec<_> = (0..5).map(|_| world.submit(ALICE, any_gpu(5))).collect();
    let given = |world: &World, model| {
        world.running.values().map(|it| it.resources.get(Family::Gpus, model)).sum::<u64>()
    };
    assert_eq!(["a100", "t4"].map(|model| given(&world, model)), [1, 3]);
    assert_eq!(world.shows(jobs[4]), "QuotaUserGpus");
    world.end(jobs[3]);
    assert_eq!(["a100", "t4"].map(|model| given(&world, model)), [1, 3]);
}

#[test]
fn a_job_that_was_stopped_on_a_node_with_two_types_goes_to_one_with_the_other() {
    let mut both = node(8, 1);
    ["a100", "t4"].into_iter().for_each(|it| both.resources.add(Family::Gpus, &it.into(), 1));
    let mut world = World::with_nodes("user.'*'.'gpus:a100' = 0", &[both, with_gpus("t4")]);
    let job = world.submit(ALICE, any_gpu(5));
    assert_eq!(world.running[&job].nodes[0].0, 1);
}

#[test]
fn a_running_job_that_is_past_a_limit_may_still_shrink() {
    let mut world = World::new("");
    let job = world.submit(ALICE, request(24, 300));
    world.set_policy("user.'*' = { nodes = 1, time = '1h' }");
    let mut given = world.running[&job].clone();
    given.nodes = given.nodes[..2].into();
    let verdicts = [200, 400].map(|minutes| {
        given.time_left = TimeLeft::Until(world.now + minutes * 60);
        world.engine.judge_growth(job, std::slice::from_ref(&given), None).admits()
    });
    assert_eq!(verdicts, [true, false]);
}

#[test]
fn gpu_seconds_run_down_and_leave_other_jobs_alone() {
    let mut world = World::new("on_limit = 'hold'\nuser.'*'.gpu_seconds = '15m'");
    let jobs = [any_gpu(10), any_gpu(10), request(1, 99)].map(|it| world.submit(ALICE, it));
    assert_eq!(jobs.map(|it| world.shows(it)), ["running", "QuotaUserGpuSeconds", "running"]);
    world.wait(300);
    assert_eq!(world.shows(jobs[1]), "running");
}

#[test]
fn licences_add_up_by_name() {
    let mut world = World::new("user.'*'.'licenses:matlab' = 3");
    let asking = |list| {
        let mut request = request(1, 5);
        request.licenses.add_licenses(list);
        request
    };
    world.submit(ALICE, asking("ansys:9,matlab:2"));
    assert!(!world.judge(ALICE, asking("matlab")).refused);
    assert!(refusal(&mut world, asking("matlab,matlab")).contains("has 2 matlab licences active"));
}

#[test]
fn a_borrower_may_take_what_it_would_preempt() {
    let policy = "on_limit = 'hold'\nuser.alice.cpus = { soft = 1, hard = 8 }";
    for (partition, shown) in [("low", "open"), ("gpu", "QuotaUserCpusSoft")] {
        let mut world = World::new(policy);
        world.submit(
            BOB,
            Request { partitions: [partition.into()].into_iter().collect(), ..request(32, 60) },
        );
        let job = world.submit(ALICE, request(4, 5));
        assert_eq!(world.shows(job), shown);
    }
}
