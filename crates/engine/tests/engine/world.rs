//! A stand-in for slurmctld that calls the engine as the plugin does.

use std::collections::BTreeMap;
use std::sync::Arc;

use quota_engine::cluster::{Capacity, Cluster, NodeKind, Partition, Unavailable, Unit};
use quota_engine::job::{
    Allocation, Component, Owner, Pending, Preemptible, Rank, State, TimeLeft, Timestamp,
};
use quota_engine::report::{Preview, Proposal, Reporter, Viewer};
use quota_engine::request::{Memory, Request, Time};
use quota_engine::{Clearance, Decision, Engine, Fit, Manner, Place};
use quota_policy::file::{Texts, parse_toml};
use quota_policy::identity::{Identity, Named};
use quota_policy::rules::Rules;
use quota_protocol::JobId;
use quota_protocol::answer::Diff;

/// The first two are in the group `lab`.
pub const ALICE: u32 = 1;
pub const BOB: u32 = 2;
pub const CAROL: u32 = 3;

pub struct World {
    pub engine: Engine,
    pub now: Timestamp,
    pub running: BTreeMap<JobId, Allocation>,
    pub pending: BTreeMap<JobId, Component>,
    down: Vec<u32>,
    last_id: u32,
}

/// `-n CPUS -t MINUTES`.
pub fn request(cpus: u32, minutes: u32) -> Request {
    Request {
        partitions: ["batch".into()].into_iter().collect(),
        tasks: cpus,
        fixes_tasks: true,
        time: Time::Minutes(minutes),
        ..Request::default()
    }
}

pub fn node(cpus: u64, cpus_per_core: u64) -> NodeKind {
    let capacity = Capacity { cpus, memory: 16_000, gpus: 2 };
    NodeKind { capacity, cpus_per_core, sockets: 1, ..NodeKind::default() }
}

pub fn component(uid: u32, request: Request) -> Component {
    Component { owner: Owner { uid, gid: group_of(uid).id, ..Owner::default() }, request }
}

pub fn group_of(uid: u32) -> Named {
    let (id, name) = if uid <= BOB { (10, "lab") } else { (20, "others") };
    Named { id, name: name.to_owned() }
}

impl World {
    /// Four nodes of 8 CPUs, in the partitions `batch` and `gpu`, and `low`, whose jobs they can preempt.
    pub fn new(policy: &str) -> Self {
        Self::with_nodes(policy, &vec![node(8, 1); 4])
    }

    pub fn with_nodes(policy: &str, nodes: &[NodeKind]) -> Self {
        let mut cluster = Cluster::default();
        nodes.iter().for_each(|node| cluster.add_node(Some(node)));
        for name in ["batch", "gpu", "low"] {
            let partition = Partition {
                nodes: (0..nodes.len() as u32).collect(),
                starts_jobs: true,
                tier: (name != "low").into(),
                unit: Unit::Core,
                allocates_memory: true,
                gives_all_gres: true,
                default_memory: Some(Memory::PerCpu(100)),
                ..Partition::default()
            };
            cluster.add_partition(name, partition);
        }
        let mut engine = Engine::default();
        engine.set_cluster(cluster);
        engine.set_identities([(ALICE, "alice"), (BOB, "bob"), (CAROL, "carol")].map(
            |(id, name)| {
                Arc::new(Identity {
                    user: Named { id, name: name.into() },
                    groups: vec![group_of(id)],
                })
            },
        ));
        let (running, pending, down) = Default::default();
        let mut world = Self { engine, now: 0, running, pending, down, last_id: 0 };
        world.set_policy(policy);
        world.wait(1_000_000);
        world
    }

    pub fn set_policy(&mut self, text: &str) {
        let policy = parse_toml("quota.toml", text).unwrap();
        self.engine.set_rules(Some(Arc::new(Rules::new(Arc::new(policy)))));
    }

    pub fn drain(&mut self, node: u32) {
        self.down.push(node);
        self.engine.set_unavailable(Unavailable { down: self.down.clone(), ..Default::default() });
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now += seconds;
        self.engine.set_time(self.now);
        self.schedule();
    }

    pub fn judge(&mut self, uid: u32, request: Request) -> Decision {
        let manner = Manner { tasks: 1, eligible: true, ..Manner::default() };
        self.engine.judge_submission(&[component(uid, request)], manner)
    }

    /// Makes the job's record, and does not schedule.
    pub fn add(&mut self, uid: u32, request: Request, priority: u32, state: State) -> JobId {
        self.add_as(component(uid, request), priority, state)
    }

    pub fn submit_as(&mut self, owner: Owner, request: Request) -> JobId {
        let id = self.add_as(Component { owner, request }, 1, State::Ready);
        self.schedule();
        id
    }

    fn add_as(&mut self, only: Component, priority: u32, state: State) -> JobId {
        self.last_id += 1;
        let (id, shape) = (JobId(self.last_id), [only]);
        let rank = Rank::new(1, priority, None, id);
        self.engine.set_pending(&shape, Pending { rank, state, tasks: 1, startable: 1 });
        self.pending.extend(shape.map(|only| (id, only)));
        id
    }

    pub fn submit(&mut self, uid: u32, request: Request) -> JobId {
        let id = self.add(uid, request, 1, State::Ready);
        self.schedule();
        id
    }

    pub fn end(&mut self, id: JobId) {
        self.running.remove(&id);
        self.pending.remove(&id);
        self.engine.remove(id);
        self.schedule();
    }

    pub fn status(&self, id: JobId) -> Pending {
        *self.engine.pending(id).expect("the job is pending").1
    }

    /// As `squeue` would show it: `running`, a token, or `open` for a job that is Slurm's to start.
    pub fn shows(&self, id: JobId) -> String {
        match self.engine.pending(id).map(|(_, job)| job.state) {
            None if self.running.contains_key(&id) => "running".to_owned(),
            Some(State::Blocked(token)) => token.reason(),
            _ => "open".to_owned(),
        }
    }

    pub fn reporter(&mut self) -> Reporter<'_> {
        let (engine, viewer) = (&mut self.engine, Viewer::default());
        Reporter { engine, viewer, policy_fault: None, look_up: &|_| Ok(None) }
    }

    /// Copies the jobs, and says what this policy would change.
    pub fn preview(&self, mut preview: Preview, policy: &str) -> Diff {
        while preview.copy_jobs(&self.engine) {}
        let propose = || Proposal::of_policy(&Texts::single("quota.toml", policy));
        preview.work_out(propose, |_| None).unwrap()
    }

    /// Starts open jobs in order of rank, passing over those that the idle nodes cannot hold.
    pub fn schedule(&mut self) {
        loop {
            self.engine.settle();
            let open = self.pending.keys().map(|&id| self.status(id));
            let mut open: Vec<_> = open.filter(|job| job.state == State::Ready).collect();
            open.sort_by_key(|job| job.rank);
            if !open.into_iter().any(|job| self.try_to_start(job.rank.job)) {
                return;
            }
        }
    }

    fn try_to_start(&mut self, id: JobId) -> bool {
        self.pending[&id].request.partitions.clone().iter().any(|partition| {
            let place = Place {
                component: 0,
                partition: Arc::clone(partition),
                owner: None,
                is_preferred: false,
            };
            let Clearance::Go(fit) = self.engine.clear(id, &place) else { return false };
            let Some(mut given) = self.place(id, partition, &fit) else { return false };
            // A job that is stopped has been measured, so the next round goes otherwise.
            if let Ok(cut) = self.engine.admit(id, &given) {
                given.time_left = cut.map_or(given.time_left, |it| TimeLeft::Until(self.now + it));
                self.engine.start(id, id, given.clone(), cut);
                self.engine.remove_pending(id);
                self.pending.remove(&id);
                self.running.insert(id, given);
            }
            true
        })
    }

    /// First fit, in whole cores.
    fn place(&self, id: JobId, partition: &Arc<str>, fit: &Fit) -> Option<Allocation> {
        let (Component { owner, request }, cluster) = (&self.pending[&id], self.engine.cluster());
        let (mut left, mut nodes) = (u64::from(request.tasks), Vec::new());
        let (gpus, mut resources) =
            (request.gpus.iter().map(|it| it.per_node).sum(), request.licenses.clone());
        for node in 0..cluster.nodes.len() as u32 {
            let kind = &cluster.kinds[cluster.kind_index(node)? as usize];
            let shares = self.running.values().flat_map(|given| &given.nodes);
            let shares = shares.filter(|it| it.0 == node).map(|it| it.1);
            let busy: u64 = shares.clone().map(|it| it.cpus).sum();
            let idle = kind.capacity.cpus - busy;
            let is_wanted =
                request.required_nodes.is_empty() || request.required_nodes.contains(&node);
            let is_last = fit.max_nodes == Some(nodes.len() as u32 + 1);
            if left == 0
                || idle == 0
                || !is_wanted
                || shares.map(|it| it.gpus).sum::<u64>() + gpus > kind.capacity.gpus
                || (is_last && idle < left)
                || (request.exclusive && busy > 0)
            {
                continue;
            }
            if !self.down.contains(&node) && !fit.avoid.contains(&node) {
                let used = left.min(idle);
                let cpus = if request.exclusive {
                    idle
                } else {
                    used.next_multiple_of(kind.cpus_per_core)
                };
                nodes.push((node, Capacity { cpus, memory: cpus * 100, gpus }));
                kind.resources
                    .iter()
                    .for_each(|(family, name, _)| resources.add(family, name, gpus));
                left -= used;
            }
        }
        let Time::Minutes(minutes) = request.time else { panic!("every job has a time limit") };
        (left == 0).then(|| Allocation {
            component: 0,
            owner: owner.clone(),
            partition: Arc::clone(partition),
            total: nodes
                .iter()
                .fold(Capacity::default(), |sum, it| sum.combine(it.1, |a, b| a + b)),
            nodes: nodes.into(),
            resources,
            preemptible: (&**partition == "low").then_some(Preemptible::AboveTier(0)),
            tmp_disk: 0,
            time_left: TimeLeft::Until(self.now + u64::from(minutes) * 60),
            array: None,
        })
    }
}
