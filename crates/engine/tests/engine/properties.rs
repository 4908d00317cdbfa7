//! What holds after any run of events, checked by sums that share no code with the engine.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quota_engine::Decision;
use quota_engine::job::{Owner, Pending, Rank, State};
use quota_engine::report::Preview;
use quota_engine::request::Request;
use quota_protocol::JobId;
use quota_protocol::query::Selection;

use crate::world::{ALICE, World, component, node, request};

#[derive(Clone, Copy, Debug)]
struct Limits {
    user_jobs: u64,
    group_cpus: u64,
    gpu_nodes: u64,
    /// Adds a soft limit and `queued`, under which a job that fits the hard limits may wait.
    soft: bool,
}

#[derive(Clone, Debug)]
enum Event {
    Submit { uid: u32, cpus: u32, minutes: u32, partitions: u8, exclusive: bool },
    End(usize),
    Cancel(usize),
    Prioritise(usize, u32),
    ToggleHold(usize),
    Wait(u64),
}

impl Limits {
    fn policy(self) -> String {
        let Self { user_jobs, group_cpus, gpu_nodes, soft } = self;
        let soft = if soft { "cpus = { soft = 6 }\nqueued = 2" } else { "" };
        format!(
            "[user.'*']\njobs = {user_jobs}\n{soft}\n[group.'*']\ncpus = {group_cpus}\n\
             [partition.gpu]\ntotal.nodes = {gpu_nodes}"
        )
    }

    /// Whether the running jobs, and one more of this size, are within the hard limits.
    fn allow(self, world: &World, owner: &Owner, jobs: u64, cpus: u64, gpu_nodes: u64) -> bool {
        let running = || world.running.values();
        let own = running().filter(|it| it.owner.uid == owner.uid).count() as u64;
        let group: u64 =
            running().filter(|it| it.owner.gid == owner.gid).map(|it| it.total.cpus).sum();
        let nodes = nodes_in_gpu(world).len();
        own + jobs <= self.user_jobs
            && group + cpus <= self.group_cpus
            && nodes as u64 + gpu_nodes <= self.gpu_nodes
    }
}

/// Of each node.
const CPUS: [u64; 3] = [8, 8, 16];

fn nodes_in_gpu(world: &World) -> BTreeSet<u32> {
    let in_gpu = world.running.values().filter(|it| &*it.partition == "gpu");
    in_gpu.flat_map(|it| &it.nodes).map(|it| it.0).collect()
}

/// Whether the nodes that the partition's jobs have could hold this request too.
fn could_share(world: &World, request: &Request) -> bool {
    let shares = || world.running.values().flat_map(|it| &it.nodes);
    let busy = |node| shares().filter(|it| it.0 == node).map(|it| it.1.cpus).sum::<u64>();
    let idle: u64 =
        nodes_in_gpu(world).into_iter().map(|node| CPUS[node as usize] - busy(node)).sum();
    !request.exclusive && idle >= request.tasks.into()
}

fn limits() -> impl Strategy<Value = Limits> {
    (1..4u64, 12..20u64, 2..4u64, any::<bool>()).prop_map(
        |(user_jobs, group_cpus, gpu_nodes, soft)| Limits {
            user_jobs,
            group_cpus,
            gpu_nodes,
            soft,
        },
    )
}

fn event() -> impl Strategy<Value = Event> {
    let submit = (1..4u32, 1..9u32, 1..5u32, 1..4u8, prop::bool::weighted(0.1));
    prop_oneof![
        6 => submit.prop_map(|(uid, cpus, minutes, partitions, exclusive)| {
            Event::Submit { uid, cpus, minutes: minutes * 10, partitions, exclusive }
        }),
        3 => any::<usize>().prop_map(Event::End),
        1 => any::<usize>().prop_map(Event::Cancel),
        1 => (any::<usize>(), 1..5u32).prop_map(|(job, priority)| Event::Prioritise(job, priority)),
        1 => any::<usize>().prop_map(Event::ToggleHold),
        1 => (1..900u64).prop_map(Event::Wait),
    ]
}

fn pick<T>(jobs: &BTreeMap<JobId, T>, index: usize) -> Option<JobId> {
    jobs.keys().nth(index.checked_rem(jobs.len())?).copied()
}

fn happen(world: &mut World, event: &Event) -> Option<()> {
    match *event {
        Event::Submit { uid, cpus, minutes, partitions, exclusive } => {
            let listed = [(1, "batch"), (2, "gpu")].into_iter().filter(|it| partitions & it.0 != 0);
            let partitions = listed.map(|it| it.1.into()).collect();
            let request = Request { partitions, exclusive, ..request(cpus, minutes) };
            if world.engine.has_ample_room(&component(uid, request.clone()), 1) {
                assert_eq!(world.judge(uid, request.clone()), Decision::default());
            }
            world.submit(uid, request);
        }
        Event::End(index) => world.end(pick(&world.running, index)?),
        Event::Cancel(index) => world.end(pick(&world.pending, index)?),
        Event::Prioritise(index, priority) => {
            let id = pick(&world.pending, index)?;
            let rank = Rank::new(1, priority, None, id);
            world.engine.update_pending(Pending { rank, ..world.status(id) });
        }
        Event::ToggleHold(index) => {
            let job = world.status(pick(&world.pending, index)?);
            let state = if job.state == State::Held { State::Ready } else { State::Held };
            world.engine.update_pending(Pending { state, ..job });
        }
        Event::Wait(seconds) => world.wait(seconds),
    }
    world.schedule();
    Some(())
}

/// The first waiting job of each shape is open exactly if it fits, unless a share is set aside.
fn check_blocks(world: &mut World, limits: Limits) {
    let mut waiting: Vec<_> = world.pending.keys().map(|&id| world.status(id)).collect();
    waiting.retain(|job| job.state != State::Held);
    waiting.sort_by_key(|job| job.rank);
    let mut shapes = Vec::new();
    for job in waiting {
        let shape = world.pending[&job.rank.job].clone();
        let cpus = if shape.request.exclusive { 8 } else { shape.request.tasks.into() };
        let in_gpu = shape.request.partitions.iter().all(|name| &**name == "gpu");
        let is_new = in_gpu && !could_share(world, &shape.request);
        let fits = limits.allow(world, &shape.owner, 1, cpus, is_new.into());
        assert!(fits || job.state != State::Ready, "{job:?} is open and does not fit");
        if fits && !limits.soft && !shapes.contains(&shape) && job.state != State::Ready {
            let why = world.reporter().why(job.rank.job).unwrap();
            assert!(why.obstacles.iter().any(|it| it.reserved), "{job:?} fits: {why:?}");
        }
        shapes.push(shape);
    }
}

/// The jobs that a preview says would be blocked, and unblocked.
fn foretell(world: &World, policy: &str) -> [BTreeSet<JobId>; 2] {
    let diff = world.preview(Preview::new(&world.engine), policy);
    [diff.held, diff.released].map(|jobs| jobs.iter().map(|it| it.job).collect())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_limit_is_passed_no_job_waits_needlessly_and_all_run_in_the_end(
        limits in limits(),
        events in prop::collection::vec(event(), 1..60),
    ) {
        let mut world = World::with_nodes(&limits.policy(), &CPUS.map(|cpus| node(cpus, 1)));
        for event in &events {
            happen(&mut world, event);
            for given in world.running.values() {
                assert!(limits.allow(&world, &given.owner, 0, 0, 0), "a limit is passed");
            }
            check_blocks(&mut world, limits);
        }
        while let Some(id) = pick(&world.running, 0) {
            world.end(id);
        }
        for job in world.pending.keys().map(|&id| world.status(id)).collect::<Vec<_>>() {
            assert_eq!(job.state, State::Held, "{job:?} never ran");
            world.end(job.rank.job);
        }
        let usage = world.reporter().usage(Selection { users: vec![1, 2, 3], ..Selection::default() });
        for row in usage.unwrap().limits {
            assert_eq!((row.used.as_u64(), row.held.as_u64()), (Some(0), Some(0)), "{row:?}");
        }
    }

    #[test]
    fn a_preview_names_the_jobs_that_no_longer_fit_and_those_that_now_do(
        before in 1..4u64,
        after in 1..4u64,
        jobs in prop::collection::vec((1..4u32, 1..3u32), 1..16),
    ) {
        // No node is up, so no job starts or sets a share aside. Each has a wait queue of its own.
        let policy = |jobs| format!("on_limit = 'hold'\nuser.alice.cpus = {jobs}00\nuser.'*'.cpus = 9999");
        let mut world = World::new(&policy(before));
        (0..4).for_each(|node| world.drain(node));
        for (minutes, &(uid, hundreds)) in (1..).zip(&jobs) {
            world.submit(uid, request(hundreds * 100, minutes));
        }
        let too_large = |limit: u64| -> BTreeSet<_> {
            let of_alice = (1..).zip(&jobs).filter(|(_, it)| it.0 == ALICE && u64::from(it.1) > limit);
            of_alice.map(|(id, _)| JobId(id)).collect()
        };
        let (was, is) = (too_large(before), too_large(after));
        assert_eq!(foretell(&world, &policy(after)), [&is - &was, &was - &is]);
    }
}
