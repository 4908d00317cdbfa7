//! The engine's state, and the events that keep it true to Slurm's.

use std::collections::BTreeMap;
use std::sync::Arc;

use quota_policy::identity::Identity;
use quota_policy::limit::{Limit, Scope};
use quota_policy::policy::{OnLimit, Policy};
use quota_policy::rules::Rules;
use quota_policy::{Map, Set};
use quota_protocol::JobId;
use smallvec::SmallVec;

use crate::agenda::Agenda;
use crate::choice::{self, Demand, Lessons};
use crate::cluster::{Cluster, Unavailable};
use crate::counter::{Counter, CounterId, Load, shift};
use crate::job::{Allocation, Component, Owner, Pending, Shape, State, TimeLeft, Timestamp};
use crate::line::Lines;
use crate::pools::Pools;
use crate::queue::{QueueId, Queues, Tasks};
use crate::size::{Size, counts_jobs};
use crate::spare::Spare;

/// Owners with no jobs are dropped once there are this many more than twice those last kept.
/// Without slurmdbd, each account name that anyone types makes one.
const IDLE_MEMBERS: usize = 20_000;

/// Later than any time limit, for a suspended job.
const FAR_FUTURE: Timestamp = 1 << 40;

#[derive(Clone, Debug)]
pub(crate) struct Running {
    pub allocations: Box<[Allocation]>,
    /// Under every limit but `nodes`.
    pub loads: Box<[(CounterId, Load)]>,
}

#[derive(Clone, Debug, Default)]
pub struct Engine {
    pub(crate) now: Timestamp,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) pools: Pools,
    pub(crate) has_policy: bool,
    pub(crate) is_halted: bool,
    /// Suspended jobs too. A heterogeneous job is here, and in `pending`, under its leader's id.
    pub(crate) running: Map<JobId, Running>,
    /// By id, so that jobs which arrive together lie together, and no table has to grow in a hook.
    pub(crate) pending: BTreeMap<JobId, (QueueId, Pending)>,
    pub(crate) queues: Queues,
    pub(crate) lines: Lines,
    pub(crate) spare: Spare,
    pub(crate) agenda: Agenda,
    /// No more jobs are unblocked than could start, as when foretelling which would.
    pub(crate) no_look_ahead: bool,
    /// How often a token has changed for more jobs than are relabelled at once.
    pub(crate) relabellings: u32,
    /// The `nodes` counters that have each node.
    sharers: Map<u32, Set<CounterId>>,
    members_kept: usize,
}

impl Engine {
    pub fn rules(&self) -> &Arc<Rules> {
        &self.pools.rules
    }

    pub fn policy(&self) -> &Arc<Policy> {
        self.rules().policy()
    }

    pub fn enforces(&self) -> bool {
        !self.has_policy || self.policy().on_limit != OnLimit::Audit
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn identity(&self, uid: u32) -> Option<&Arc<Identity>> {
        self.pools.names.users.get(&uid)
    }

    pub fn pending(&self, id: JobId) -> Option<(&Shape, &Pending)> {
        self.pending.get(&id).map(|(queue, job)| (&self.queues[*queue].shape, job))
    }

    /// When this changes, blocked jobs may show an outdated token until they are updated.
    pub fn relabellings(&self) -> u32 {
        self.relabellings
    }

    /// Empty for a job that is not running.
    pub fn allocations(&self, id: JobId) -> &[Allocation] {
        self.running.get(&id).map_or(&[], |job| &job.allocations)
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    /// With `None` there is no policy to judge by, and no job may start. The grants stay.
    pub fn set_rules(&mut self, rules: Option<Arc<Rules>>) {
        self.has_policy = rules.is_some();
        let grants = Arc::clone(self.rules().grants());
        self.recount_under(Arc::new(rules.unwrap_or_default().with_grants(grants)));
    }

    /// While starts cannot be checked, no job may start.
    pub fn set_halted(&mut self, is_halted: bool) {
        if std::mem::replace(&mut self.is_halted, is_halted) != is_halted {
            self.recount();
        }
    }

    /// Jobs name nodes by index, so the caller reads them again if the indexes have changed.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        let before = std::mem::replace(&mut self.cluster, Arc::new(cluster));
        if before.sizes_jobs_as(&self.cluster) {
            self.spare.discard_survey();
            self.agenda.queues.extend(self.agenda.spare_users.iter().copied());
            self.agenda.counters.extend(self.lines.counters());
        } else {
            for id in self.queues.ids().collect::<Vec<_>>() {
                self.queues[id].lessons = Lessons::default();
            }
            self.recount();
        }
    }

    pub fn set_unavailable(&mut self, nodes: Unavailable) {
        if nodes != self.spare.unavailable {
            self.spare.unavailable = nodes;
            self.spare.outdate();
            self.agenda.counters.extend(self.lines.counters());
        }
    }

    pub fn set_identities(&mut self, identities: impl IntoIterator<Item = Arc<Identity>>) {
        if identities.into_iter().filter(|it| self.pools.learn(Arc::clone(it))).count() > 0 {
            self.recount();
        }
    }

    /// One that knows the same policy, nodes and names.
    pub fn without_jobs(&self) -> Self {
        let mut engine = Self {
            now: self.now,
            cluster: Arc::clone(&self.cluster),
            pools: self.pools.afresh(Arc::clone(self.rules()), self.pools.names.clone()),
            has_policy: self.has_policy,
            is_halted: self.is_halted,
            ..Self::default()
        };
        engine.spare.unavailable = self.spare.unavailable.clone();
        engine
    }

    /// Takes a pending job, in place of what was known of it as one.
    pub fn set_pending(&mut self, shape: &[Component], job: Pending) {
        let queue = self.queue_for(shape);
        self.move_pending(job.rank.job, Some((queue, job)));
    }

    pub(crate) fn queue_for(&mut self, shape: &[Component]) -> QueueId {
        self.queues.find(shape).unwrap_or_else(|| {
            let id = self.queues.add(shape.into(), self.now);
            self.use_members(shape.iter().map(|it| &it.owner), true);
            self.size_queue(id);
            id
        })
    }

    /// Takes many at once, into an engine that has none. Each has the index of its shape. They are in
    /// no counter until [`Self::size_queues`].
    pub(crate) fn load_pending(&mut self, shapes: &[&Shape], jobs: &[(usize, Pending)]) {
        self.queues.reserve(shapes.len());
        let mut queue_for = |shape: &Shape| {
            self.queues
                .find(shape)
                .unwrap_or_else(|| self.queues.add(Shape::clone(shape), self.now))
        };
        let queues: Vec<_> = shapes.iter().map(|shape| queue_for(shape)).collect();
        jobs.iter().for_each(|(shape, job)| self.queues[queues[*shape]].shift(job, true));
        self.pending = jobs.iter().map(|&(at, job)| (job.rank.job, (queues[at], job))).collect();
    }

    /// Takes a new state or rank of a job that is known to be pending.
    pub fn update_pending(&mut self, job: Pending) {
        let Some(&(queue, before)) = self.pending.get(&job.rank.job) else { return };
        if before != job {
            self.move_pending(job.rank.job, Some((queue, job)));
        } else {
            self.check_label(queue, &job);
        }
    }

    fn check_label(&mut self, queue: QueueId, job: &Pending) {
        if let State::Blocked(shown) = job.state
            && self.queues[queue].allowance.token.is_some_and(|token| token != shown)
        {
            self.agenda.relabels.push(job.rank.job);
        }
    }

    pub fn remove_pending(&mut self, id: JobId) {
        self.move_pending(id, None);
    }

    /// Takes what a job's running components have; nothing once it has ended.
    pub fn set_running(&mut self, id: JobId, allocations: Box<[Allocation]>) {
        if let Some(job) = self.running.swap_remove(&id) {
            job.allocations.iter().for_each(|it| self.spare.shift_allocation(it, false));
            self.use_members(job.allocations.iter().map(|it| &it.owner), false);
            self.shift_running(id, &job, false);
        }
        if !allocations.is_empty() {
            allocations.iter().for_each(|it| self.spare.shift_allocation(it, true));
            self.count_running(id, allocations);
        }
    }

    /// The job has ended.
    pub fn remove(&mut self, id: JobId) {
        self.remove_pending(id);
        self.set_running(id, Box::default());
    }

    fn count_running(&mut self, id: JobId, allocations: Box<[Allocation]>) {
        let loads = self.loads_of(&allocations);
        self.use_members(allocations.iter().map(|it| &it.owner), true);
        let job = Running { allocations, loads };
        self.shift_running(id, &job, true);
        self.running.insert(id, job);
    }

    fn loads_of(&mut self, allocations: &[Allocation]) -> Box<[(CounterId, Load)]> {
        let mut loads = SmallVec::<[(CounterId, Load); 8]>::new();
        for given in allocations {
            let size = Size::of(given, self.now);
            for &id in &self.pools.applicable(&given.owner, &given.partition).counters {
                let (counter, limit) = (&self.pools.counters[id], self.pools.counters[id].limit);
                let is_counted = counts_jobs(limit) && loads.iter().any(|it| it.0 == id);
                if !counter.adds_up() || matches!(limit, Limit::Queued | Limit::Nodes) || is_counted
                {
                    continue;
                }
                let end = end_of(given);
                let (fixed, draining) = match size.draining(limit) {
                    units @ 1.. if end != FAR_FUTURE => (0, units),
                    _ => (size.amount(limit, &self.cluster), 0),
                };
                match loads.iter_mut().find(|(counter, load)| *counter == id && load.end == end) {
                    Some((_, it)) => {
                        (it.fixed, it.draining) = (it.fixed + fixed, it.draining + draining)
                    }
                    None if fixed + draining > 0 => loads.push((id, Load { end, fixed, draining })),
                    None => {}
                }
            }
        }
        loads.into_boxed_slice()
    }

    fn shift_running(&mut self, id: JobId, job: &Running, add: bool) {
        let limits_nodes = self.rules().limits_anyone(Limit::Nodes);
        let mut changed = |id, counter: &Counter| {
            if self.lines.get(id).is_some() || counter.is_short(self.now) {
                self.agenda.counters.push(id);
            }
        };
        for &(counter, load) in &job.loads {
            self.pools.counters[counter].shift_load(id, load, add);
            changed(counter, &self.pools.counters[counter]);
        }
        for given in job.allocations.iter().filter(|_| limits_nodes) {
            let applicable = self.pools.applicable(&given.owner, &given.partition);
            let counters = &mut self.pools.counters;
            for &(node, _) in &given.nodes {
                let sharers = self.sharers.entry(node).or_default();
                for &counter in &applicable.counters {
                    if counters[counter].shares_nodes() {
                        counters[counter].shift_node(node, id, end_of(given), add);
                        sharers.insert(counter);
                    }
                }
                // Anyone's job changes what more the node holds of each pool that has it.
                sharers.iter().for_each(|&counter| changed(counter, &counters[counter]));
                sharers.retain(|&counter| counters[counter].has_node(node));
            }
        }
    }

    fn use_members<'a>(&mut self, owners: impl Iterator<Item = &'a Owner>, add: bool) {
        for owner in owners {
            let member = self.pools.member(owner);
            member.uses = if add { member.uses + 1 } else { member.uses - 1 };
        }
    }

    pub(crate) fn move_pending(&mut self, id: JobId, to: Option<(QueueId, Pending)>) {
        let from = match to {
            Some(entry) => self.pending.insert(id, entry),
            None => self.pending.remove(&id),
        };
        let counted = |(queue, job): (QueueId, Pending)| (queue, Tasks::of(&job));
        let is_recounted = from.map(counted) != to.map(counted);
        for (entry, add) in [(from, false), (to, true)] {
            if let Some((queue, job)) = entry {
                self.queues[queue].shift(&job, add);
                if is_recounted {
                    self.shift_tasks(queue, Tasks::of(&job), add);
                }
                if matches!(job.state, State::Ready | State::Blocked(_)) {
                    self.agenda.queues.push(queue);
                }
            }
        }
        to.into_iter().for_each(|(queue, job)| self.check_label(queue, &job));
        from.into_iter().for_each(|(queue, _)| self.drop_if_empty(queue));
    }

    pub(crate) fn drop_if_empty(&mut self, id: QueueId) {
        if self.queues[id].records == 0 {
            self.set_places(id, 0);
            self.list(id, None);
            self.spare.entitle(id, None);
            self.agenda.spare_users.swap_remove(&id);
            self.shift_membership(id, false);
            let shape = self.queues.remove(id).shape;
            self.use_members(shape.iter().map(|it| &it.owner), false);
        }
    }

    fn shift_membership(&mut self, id: QueueId, add: bool) {
        let pool = |need: &Demand| self.pools.counters[need.counter].pool;
        for same in self.queues[id].demand.chunk_by(|a, b| pool(a) == pool(b)) {
            self.lines.shift_member(pool(&same[0]), id, add);
        }
    }

    fn shift_tasks(&mut self, queue: QueueId, tasks: Tasks, add: bool) {
        for need in &self.queues[queue].demand {
            let counter = &mut self.pools.counters[need.counter];
            let total = |tasks: u64| u128::from(tasks) * u128::from(need.weight);
            if !counter.adds_up() {
                continue;
            }
            if tasks.blocked > 0 {
                let asked = u128::from(tasks.blocked) * u128::from(need.amount);
                shift(&mut counter.blocked, asked, add);
            }
            match counter.limit {
                Limit::Submitted => shift(&mut counter.pending, total(tasks.all), add),
                _ => shift(&mut counter.eligible, total(tasks.eligible), add),
            }
        }
    }

    /// Sets how many of a queue's jobs count as `queued`.
    pub(crate) fn set_places(&mut self, id: QueueId, places: u64) {
        let queue = &mut self.queues[id];
        let before = std::mem::replace(&mut queue.allowance.places, places);
        for need in queue.demand.iter().filter(|_| before != places) {
            let counter = &mut self.pools.counters[need.counter];
            if counter.limit == Limit::Queued && counter.scope != Scope::Job {
                counter.pending = counter.pending + u128::from(places) - u128::from(before);
                self.agenda.counters.push(need.counter);
            }
        }
    }

    /// Works out what a queue's jobs need. They must be in no counter yet.
    fn size_queue(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        queue.choices =
            choice::choices(&queue.shape, &queue.lessons, &mut self.pools, &self.cluster);
        queue.demand = choice::demand(&queue.choices);
        self.shift_membership(id, true);
        self.shift_tasks(id, self.queues[id].tasks, true);
        self.agenda.queues.push(id);
    }

    pub(crate) fn change_lessons(&mut self, id: QueueId, change: impl FnOnce(&mut Lessons)) {
        self.set_places(id, 0);
        self.shift_tasks(id, self.queues[id].tasks, false);
        self.shift_membership(id, false);
        change(&mut self.queues[id].lessons);
        self.size_queue(id);
    }

    pub(crate) fn drop_idle_members(&mut self) {
        if self.pools.member_count() > 2 * self.members_kept + IDLE_MEMBERS {
            self.recount();
        }
    }

    pub(crate) fn recount(&mut self) {
        self.recount_under(Arc::clone(self.rules()));
    }

    /// Makes every counter afresh. That costs a step for each running job and each queue.
    fn recount_under(&mut self, rules: Arc<Rules>) {
        let names = std::mem::take(&mut self.pools.names);
        self.pools = self.pools.afresh(rules, names);
        (self.lines, self.agenda, self.sharers) = Default::default();
        self.spare.discard_survey();
        for (id, job) in std::mem::take(&mut self.running) {
            self.count_running(id, job.allocations);
        }
        self.size_queues();
    }

    pub(crate) fn size_queues(&mut self) {
        for id in self.queues.ids().collect::<Vec<_>>() {
            self.queues[id].allowance = Default::default();
            self.spare.entitle(id, None);
            let shape = Shape::clone(&self.queues[id].shape);
            self.use_members(shape.iter().map(|it| &it.owner), true);
            self.size_queue(id);
        }
        self.members_kept = self.pools.member_count();
    }
}

fn end_of(given: &Allocation) -> Timestamp {
    match given.time_left {
        TimeLeft::Suspended(_) => FAR_FUTURE,
        TimeLeft::Until(end) | TimeLeft::Unlimited(end) => end,
    }
}
