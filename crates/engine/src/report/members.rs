//! A shared pool's usage, split by user, and its jobs.

use quota_policy::grant::Holder;
use quota_policy::limit::{Limit, Scope};
use quota_policy::subset::Area;
use quota_policy::{Map, Set};
use quota_protocol::JobId;
use quota_protocol::answer::{Member, PoolReport, number};

use super::cursor::Cursor;
use super::job_list::JobList;
use super::reporter::Reporter;
use super::row::{counts_pending, whole};
use super::tally::{Tally, Task, Visit};
use super::tasks::COPIES;
use crate::counter::CounterId;
use crate::job::Owner;
use crate::pools::PoolKey;
use crate::queue::QueueId;

/// How many a report on one pool names.
const MEMBERS_OF_POOL: usize = 500;

#[derive(Default)]
pub(super) struct Census {
    /// The counters to split, each with the place of its row among those found.
    rows: Map<CounterId, (usize, usize)>,
    /// By uid, which is `None` for all whom `PrivateData` hides.
    shares: Map<(CounterId, Option<u32>), Share>,
    names: Map<u32, String>,
    jobs: JobList,
    job_count: usize,
}

#[derive(Default)]
struct Share {
    running: u128,
    nodes: Set<u32>,
    pending: u128,
    held: u128,
}

impl Reporter<'_> {
    pub fn start_pool(&self, holder: Option<&Holder>, area: Option<Area>, jobs: usize) -> Tally {
        let key = PoolKey::of(holder, area);
        let plan = vec![Task::Sight(Cursor::START), Task::Pool(key), Task::Members];
        Tally { jobs_listed: Some(jobs), ..Tally::new(self, plan) }
    }

    pub(super) fn one_pool(&self, tally: &mut Tally, key: &PoolKey) -> Result<(), String> {
        if !self.sees_pool(tally, key) {
            return Err(format!("Slurm's PrivateData hides this {} from you", key.scope.key()));
        }
        let pool = self.engine.pools.get(key);
        tally.add(key, pool.into_iter().flat_map(|pool| self.engine.rows(pool)));
        Ok(())
    }

    pub(super) fn start_census(&self, tally: &mut Tally) {
        let (pools, found) = (&self.engine.pools, &mut tally.found);
        found.census.jobs = JobList::new(tally.jobs_listed.unwrap_or(0));
        tally.cost.steps += found.rows.len() / COPIES;
        for (index, (key, rows)) in found.rows.iter_mut().enumerate() {
            if tally.jobs_listed.is_some() || matches!(key.scope, Scope::Group | Scope::Account) {
                let counters =
                    pools.get(key).into_iter().flat_map(|it| &it.counters).zip(0..rows.len());
                let split = counters.filter(|(id, _)| pools.counters[**id].adds_up());
                found.census.rows.extend(split.map(|(&id, row)| (id, (index, row))));
                rows.iter_mut().for_each(|row| row.members = Some(Vec::new()));
            }
        }
        if !found.census.rows.is_empty() {
            tally.cost.steps += self.engine.running.len() / COPIES;
            tally.tasks.push(Task::EveryQueue(Visit::Members));
            tally.tasks.push(Task::Running(self.engine.running.keys().copied().collect()));
        }
    }

    pub(super) fn add_running_to_members(&mut self, tally: &mut Tally, id: JobId) {
        let engine = &mut *self.engine;
        let Some(job) = engine.running.get(&id) else { return };
        let mut nodes = Vec::new();
        for (index, given) in job.allocations.iter().enumerate() {
            let applicable = engine.pools.applicable(&given.owner, &given.partition);
            let split =
                applicable.counters.iter().filter(|&id| tally.found.census.rows.contains_key(id));
            nodes.extend(split.map(|&counter| (counter, index)));
        }
        if nodes.is_empty() {
            return;
        }
        let (engine, job) = (&*self.engine, &self.engine.running[&id]);
        let owner = &job.allocations[0].owner;
        for &(counter, load) in &job.loads {
            if let Some(share) = self.share(tally, counter, owner) {
                share.running += load.at(engine.now);
            }
        }
        for (counter, index) in
            nodes.into_iter().filter(|it| engine.pools.counters[it.0].shares_nodes())
        {
            let given = job.allocations[index].nodes.iter().map(|it| it.0);
            self.share(tally, counter, owner)
                .into_iter()
                .for_each(|it| it.nodes.extend(given.clone()));
        }
        tally.found.census.job_count += 1;
        if self.viewer.sees_jobs_of(owner) {
            tally.found.census.jobs.add_running(engine, id, &mut tally.cost);
        }
    }

    pub(super) fn add_queue_to_members(&self, tally: &mut Tally, id: QueueId) {
        let (engine, queue) = (&*self.engine, &self.engine.queues[id]);
        let (owner, mut is_member) = (&queue.shape[0].owner, false);
        for need in &queue.demand {
            let Some(share) = self.share(tally, need.counter, owner) else { continue };
            let jobs = match engine.pools.counters[need.counter].limit {
                Limit::Submitted => queue.tasks.all,
                Limit::Queued => queue.allowance.places,
                _ => queue.tasks.eligible,
            };
            share.pending += u128::from(jobs) * u128::from(need.weight);
            share.held += u128::from(queue.tasks.blocked) * u128::from(need.amount);
            is_member = true;
        }
        let census = &mut tally.found.census;
        if is_member {
            census.job_count += queue.open.len() + queue.blocked.len();
        }
        if is_member && self.viewer.sees_jobs_of(owner) {
            census.jobs.add_waiting(engine, id, &queue.open, &mut tally.cost);
            census.jobs.add_waiting(engine, id, &queue.blocked, &mut tally.cost);
        }
    }

    /// `None` for a counter that is not to be split.
    fn share<'t>(
        &self,
        tally: &'t mut Tally,
        id: CounterId,
        owner: &Owner,
    ) -> Option<&'t mut Share> {
        let census = &mut tally.found.census;
        census.rows.get(&id)?;
        let uid = self.viewer.sees_usage_of(owner).then_some(owner.uid);
        Some(census.shares.entry((id, uid)).or_insert_with(|| {
            let name = uid.map(|uid| (uid, self.engine.pools.user_name(uid)));
            tally.cost.add_row(name.as_ref().map(|it| &it.1));
            census.names.extend(name);
            Share::default()
        }))
    }
}

impl Tally {
    /// Past `most` members of a row, the rest are added up with those who are hidden.
    pub(super) fn add_members_to_rows(&mut self, most: usize) {
        let Census { rows, shares, names, .. } = &mut self.found.census;
        shares.retain(|_, it| it.running + it.pending + it.held > 0 || !it.nodes.is_empty());
        shares.values_mut().for_each(|it| it.running += it.nodes.len() as u128);
        shares.sort_by_cached_key(|(_, uid), it| {
            (
                uid.is_none(),
                std::cmp::Reverse((it.running, it.pending)),
                uid.map(|it| names[&it].clone()),
            )
        });
        let (mut counts, mut listed) = (Map::<_, usize>::default(), Map::<_, Share>::default());
        for ((counter, uid), share) in shares.drain(..) {
            let count = *counts.entry(counter).and_modify(|it| *it += 1).or_default();
            let sum = listed.entry((counter, uid.filter(|_| count < most))).or_default();
            sum.running += share.running;
            sum.pending += share.pending;
            sum.held += share.held;
        }
        for ((counter, uid), Share { running, pending, held, .. }) in listed {
            let (pool, index) = rows[&counter];
            let row = &mut self.found.rows[pool][index];
            let (limit, pending) = (row.limit, whole(row.limit, pending));
            let used = running + if counts_pending(limit) { pending } else { 0 };
            let [used, running, pending, held] =
                [used, running, pending, held].map(|it| number(limit, it));
            let user = uid.map(|uid| names[&uid].clone());
            row.members.get_or_insert_default().push(Member { user, used, running, pending, held });
        }
    }

    pub fn into_pool(mut self) -> PoolReport {
        self.add_members_to_rows(MEMBERS_OF_POOL);
        let Census { jobs, job_count, .. } = self.found.census;
        let limits = self.found.rows.into_values().flatten().collect();
        PoolReport { limits, jobs: jobs.into_rows(), job_count }
    }
}
