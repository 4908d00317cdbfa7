//! Jobs that start and end without telling the engine, and a count of them that does not use it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quota_policy::charge::Sizing;
use quota_policy::cluster::{Capacity, Cluster, NodeKind, Partition};
use quota_policy::engine::{Answer, Engine, Fresh, Manner, Order, Records};
use quota_policy::file::parse_toml;
use quota_policy::identity::{Identity, Named};
use quota_policy::job::{Allocation, Controls, Family, Job, JobId, Owner, Pending, Phase};
use quota_policy::limit::{Limit, Limits};
use quota_policy::policy::OnLimit;
use quota_policy::request::{GpuRequest, Memory, Request, Time};
use quota_policy::rules::Rules;

use crate::events::{Event, Shape};

const NODES: u32 = 4;

#[derive(Clone, Default)]
struct Jobs {
    real: BTreeMap<JobId, Job>,
    told: BTreeMap<JobId, Job>,
    orders: Vec<Order>,
    last_id: JobId,
    last_id_seen: JobId,
}

impl Records for Jobs {
    fn refresh(&mut self, id: JobId) -> Fresh {
        match self.real.get(&id) {
            job if job == self.told.get(&id) => Fresh::Same,
            Some(job) => {
                self.told.insert(id, job.clone());
                Fresh::Changed(job.clone())
            }
            None => {
                self.told.remove(&id);
                Fresh::Gone
            }
        }
    }

    fn apply(&mut self, order: &Order) -> Fresh {
        let job = self.real.remove(&order.id).expect("an order is for a job that exists");
        assert!(job.pending().is_some() || !order.controls.held, "a running job is never held");
        self.real.insert(order.id, order.applied_to(job));
        self.orders.push(order.clone());
        self.refresh(order.id)
    }
}

#[derive(Clone)]
pub struct World {
    pub engine: Engine,
    jobs: Jobs,
    now: u32,
}

fn group_of(uid: u32) -> u32 {
    100 + uid / 3
}

impl World {
    pub fn new(policy: &str) -> Self {
        let mut cluster = Cluster::default();
        let capacity = Capacity { cpus: 4, memory: 4000, gpus: 2 };
        let kind = NodeKind { capacity, cpus_per_core: 1, sockets: 1, ..NodeKind::default() };
        (0..NODES).for_each(|_| cluster.add_node(Some(&kind)));
        for name in ["a", "b"] {
            let nodes = (0..NODES).collect();
            let default_memory = Some(Memory::PerCpu(10));
            cluster.add_partition(
                name,
                Partition { nodes, starts_jobs: true, default_memory, ..Partition::default() },
            );
        }
        let mut world = Self { engine: Engine::default(), jobs: Jobs::default(), now: 1000 };
        world.engine.set_time(world.now);
        world.engine.set_cluster(cluster);
        world.engine.set_usable_nodes(vec![true; NODES as usize], &[]);
        world.engine.set_identities((1..=3).map(|uid| {
            Arc::new(Identity {
                user: Named::nameless(uid),
                groups: vec![Named::nameless(group_of(uid))],
            })
        }));
        world.set_policy(policy);
        world
    }

    pub fn set_policy(&mut self, text: &str) {
        let policy =
            parse_toml("quota.toml", text).unwrap_or_else(|faults| panic!("{faults}\n{text}"));
        self.engine.set_rules(Arc::new(Rules::new(Arc::new(policy))));
    }

    /// An engine that has seen only the jobs as they are now.
    pub fn recount(&mut self) -> Engine {
        let mut engine = Self::new("").engine;
        engine.set_time(self.now);
        engine.set_rules(Arc::clone(self.engine.rules()));
        for mut job in self.jobs.real.values().cloned() {
            // That Slurm passes a job over is learnt by waiting; no record of the job shows it.
            let stalled = self.engine.ledger().get(job.id).is_some_and(|it| it.notes.passed_over);
            if let (true, Phase::Pending(pending)) = (stalled, &mut job.phase) {
                pending.stalled = true;
            }
            engine.observe(job);
        }
        engine
    }

    pub fn unfinished(&self) -> Vec<JobId> {
        self.jobs.real.keys().copied().collect()
    }

    pub fn happen(&mut self, event: &Event) {
        let pick = |index: &proptest::sample::Index, ids: Vec<JobId>| {
            (!ids.is_empty()).then(|| *index.get(&ids))
        };
        match event {
            Event::Submit(shapes) => self.submit(shapes),
            Event::Start { job, widest } => {
                pick(job, self.unfinished()).map(|id| self.start(id, *widest));
            }
            Event::End(job) => {
                let Some(job) =
                    pick(job, self.unfinished()).and_then(|id| self.jobs.real.remove(&id))
                else {
                    return;
                };
                self.jobs
                    .real
                    .retain(|_, other| other.leader().is_none() || other.leader() != job.leader());
            }
            Event::Notice(job) => self.notice(pick(job, self.jobs.told.keys().copied().collect())),
            Event::Pass(seconds) => {
                self.now += seconds;
                self.engine.set_time(self.now);
            }
            Event::Govern => self.govern(),
        }
    }

    /// Runs and ends jobs until none will start.
    pub fn drain(&mut self) {
        for _ in 0..1000 {
            self.jobs.real.retain(|_, job| job.pending().is_some());
            self.happen(&Event::Pass(2000));
            self.govern();
            *self = self.with_everything_started();
            if self.jobs.real.values().all(|job| job.pending().is_some()) {
                return;
            }
        }
        panic!("the queue does not drain");
    }

    pub fn with_everything_started(&self) -> Self {
        let mut world = self.clone();
        for id in self.unfinished() {
            while world.start(id, true) {}
        }
        world
    }

    /// The first hard limit that the running jobs are above.
    pub fn breach(&self) -> Option<String> {
        let policy = self.engine.policy();
        let mut pools = BTreeMap::<String, (&Limits, Vec<&Job>)>::new();
        for job in self.jobs.real.values().filter(|job| job.pending().is_none()) {
            let (uid, partition) = (job.owner.uid, &*job.request.partitions[0]);
            let rule = policy.rules.first().filter(|_| partition == "a").map(|rule| &rule.limits);
            let memberships = [
                (format!("user {uid}"), Some(&policy.users.wildcard)),
                (format!("group {}", group_of(uid)), Some(&policy.cluster.groups.wildcard)),
                ("total".into(), Some(&policy.cluster.total)),
                (format!("user {uid} in a"), rule),
                ("total in b".into(), policy.partitions.get(partition).map(|it| &it.shared.total)),
            ];
            for (name, limits) in memberships {
                limits
                    .into_iter()
                    .for_each(|it| pools.entry(name.clone()).or_insert((it, vec![])).1.push(job));
            }
        }
        pools.iter().find_map(|(name, (limits, jobs))| {
            let sum = |amount: fn(&Allocation) -> u64| {
                jobs.iter()
                    .map(
                        |job| {
                            if let Phase::Running(given) = &job.phase { amount(given) } else { 0 }
                        },
                    )
                    .sum()
            };
            limits.iter().find_map(|(limit, bound)| {
                let used: u64 = match limit {
                    Limit::Jobs => jobs
                        .iter()
                        .map(|job| job.leader().unwrap_or(job.id))
                        .collect::<BTreeSet<_>>()
                        .len() as u64,
                    Limit::Cpus => sum(|given| given.total.cpus),
                    Limit::Nodes => sum(|given| given.nodes.len() as u64),
                    Limit::Gpus => sum(|given| given.total.gpus),
                    Limit::CpuSeconds => sum(|given| given.total.cpus * given.seconds_left),
                    _ => 0,
                };
                (used > bound.hard?).then(|| format!("{name}: {used} {}", limit.key()))
            })
        })
    }

    fn submit(&mut self, shapes: &[Shape]) {
        let leader = self.jobs.last_id + 1;
        let make = |(id, shape): (JobId, &Shape)| {
            let (uid, (min_nodes, max_nodes)) =
                (shapes[0].user + 1, shape.nodes.unwrap_or_default());
            let gpus = GpuRequest { per_node: shape.gpus_per_node, ..GpuRequest::default() };
            Job {
                id,
                submitted: self.now,
                owner: Arc::new(Owner { uid, gid: group_of(uid), ..Owner::default() }),
                request: Arc::new(Request {
                    partitions: [&["a"][..], &["b"], &["a", "b"]][shape.partitions as usize]
                        .iter()
                        .map(|&it| it.into())
                        .collect(),
                    min_nodes,
                    max_nodes,
                    tasks: shape.tasks,
                    gpus: [gpus].into_iter().filter(|gpus| gpus.per_node > 0).collect(),
                    time: Time::Minutes(shape.minutes),
                    ..Request::default()
                }),
                phase: Phase::Pending(Pending {
                    begin: self.now + shape.delay,
                    ..Pending::default()
                }),
                family: match shape.array {
                    _ if shapes.len() > 1 => Family::Component { leader },
                    Some((tasks, throttle)) => Family::Array { tasks, throttle },
                    None => Family::Single,
                },
                controls: Controls::default(),
                shown: None,
            }
        };
        let jobs: Vec<_> = (leader..).zip(shapes).map(make).collect();
        let decision = self.engine.judge_submission(&jobs, &[]);
        let answer = self.engine.answer(&decision, Manner::default());
        for (job, grant) in jobs.into_iter().zip(&decision.grants) {
            let order = match answer {
                _ if self.engine.policy().on_limit == OnLimit::Audit => {
                    quota_policy::engine::Grant::default().order(job.id)
                }
                Answer::Accept => grant.order(job.id),
                Answer::Hold(token) => Order::hold(&job, token),
                Answer::Refuse | Answer::Impossible => return,
            };
            self.jobs.last_id = job.id;
            self.jobs.real.insert(job.id, order.applied_to(job.clone()));
            self.jobs.refresh(job.id);
            self.engine.take_off(job, &order, &decision.verdict);
        }
    }

    /// Starts the job, or its array's next task, if nothing of ours stops it.
    fn start(&mut self, id: JobId, widest: bool) -> bool {
        let Some(job) = self.jobs.real.get(&id).cloned() else { return false };
        let kin = |other: &&Job| {
            other.id == id || (job.leader().is_some() && other.leader() == job.leader())
        };
        let mut unit: Vec<_> = self.jobs.real.values().filter(kin).cloned().collect();
        let tasks_running = self
            .jobs
            .real
            .values()
            .filter(|task| task.family == Family::Task { array: id })
            .count();
        if unit.iter().any(|job| job.controls.held || job.pending().is_none())
            || tasks_running >= job.slots() as usize
        {
            return false;
        }
        if let Family::Array { tasks, throttle } = job.family {
            unit[0].family = Family::Task { array: id };
            if tasks > 1 {
                self.jobs.real.insert(
                    id,
                    Job { family: Family::Array { tasks: tasks - 1, throttle }, ..job },
                );
                self.jobs.last_id += 1;
                unit[0].id = self.jobs.last_id;
            }
        }
        for job in unit {
            let partitions = &job.request.partitions;
            let name = &partitions[job.id as usize % partitions.len()];
            let cluster = self.engine.cluster();
            let sizing = Sizing::new(cluster, &cluster.partitions[name], &job.request);
            let asked = if job.request.max_nodes > 0 {
                job.request.max_nodes
            } else {
                job.request.tasks.clamp(1, NODES)
            };
            let most =
                if job.controls.node_cap > 0 { job.controls.node_cap.min(asked) } else { asked };
            let nodes = u64::from(if widest { most } else { sizing.fewest_nodes });
            let gpus_each = job.request.gpus.first().map_or(0, |gpus| gpus.per_node);
            let total = Capacity {
                cpus: nodes.max(job.request.tasks.into()),
                memory: 0,
                gpus: nodes * gpus_each,
            };
            let each = Capacity { cpus: total.cpus / nodes, memory: 0, gpus: gpus_each };
            let Time::Minutes(minutes) = job.request.time else { unreachable!() };
            let given = Allocation {
                total,
                nodes: (0..nodes as u32).map(|node| ((job.id + node) % NODES, each)).collect(),
                seconds_left: u64::from(minutes) * if widest { 60 } else { 20 },
                open_ended: false,
            };
            let request = Arc::new(Request {
                partitions: [name.clone()].into_iter().collect(),
                ..Request::default()
            });
            self.jobs
                .real
                .insert(job.id, Job { request, phase: Phase::Running(Box::new(given)), ..job });
        }
        true
    }

    /// As the plugin does, it reads new records before any other.
    fn notice(&mut self, ids: impl IntoIterator<Item = JobId>) {
        for id in (self.jobs.last_id_seen + 1..=self.jobs.last_id).chain(ids) {
            self.engine.take(id, self.jobs.refresh(id));
        }
        self.jobs.last_id_seen = self.jobs.last_id;
    }

    fn govern(&mut self) {
        self.notice(self.jobs.told.keys().copied().collect::<Vec<_>>());
        for _ in 0..100 {
            if !self.engine.think(64) && !self.engine.has_changes() && !self.engine.has_thoughts() {
                return;
            }
            while self.engine.has_changes() {
                self.engine.act(&mut self.jobs);
            }
        }
        panic!(
            "the governor does not come to rest: {:?}",
            &self.jobs.orders[self.jobs.orders.len().saturating_sub(4)..]
        );
    }
}
