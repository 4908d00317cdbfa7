//! How much of one limit of one pool is in use, now and as running jobs reach their time limits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use quota_policy::Map;
use quota_policy::limit::{Bound, Limit, Scope, Unit};
use quota_protocol::JobId;

use crate::job::{Rank, Timestamp};
use crate::size::{ENDLESS, NODE_PARTS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CounterId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolId(pub u32);

/// What one running job adds to a counter until `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    pub end: Timestamp,
    pub fixed: u64,
    /// CPUs or GPUs, each of which counts for the seconds that are left.
    pub draining: u64,
}

impl Load {
    pub fn at(&self, now: Timestamp) -> u128 {
        u128::from(self.fixed)
            + u128::from(self.draining) * u128::from(self.end.saturating_sub(now))
    }
}

/// The share that the first job in line sets aside, from the time that it is expected to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub rank: Rank,
    pub start: Timestamp,
    pub amount: u64,
    /// That amount, and what the jobs that run now will still use at `start`.
    pub taken: u128,
    /// The job waits for usage to fall below a soft limit, so borrowers would starve it.
    pub binds_borrowers: bool,
}

/// A sum of loads.
#[derive(Clone, Copy, Debug, Default)]
struct Sum {
    fixed: u128,
    draining: u128,
    /// Each draining CPU times its job's end.
    draining_ends: u128,
}

impl Sum {
    fn shift(&mut self, load: &Load, add: bool) {
        shift(&mut self.fixed, load.fixed.into(), add);
        shift(&mut self.draining, load.draining.into(), add);
        shift(&mut self.draining_ends, u128::from(load.draining) * u128::from(load.end), add);
    }

    /// For a time at which none of the loads has ended.
    fn at(&self, time: Timestamp) -> u128 {
        self.fixed + self.draining_ends - self.draining * u128::from(time)
    }
}

pub fn shift(total: &mut u128, amount: u128, add: bool) {
    *total = if add { *total + amount } else { *total - amount };
}

/// What the running jobs add to a counter.
#[derive(Clone, Debug, Default)]
struct Running {
    sum: Sum,
    loads: BTreeMap<(Timestamp, JobId), Load>,
    /// For `nodes`, the jobs on each. A node is in the load of the one that ends last.
    nodes: Map<u32, BTreeSet<(Timestamp, JobId)>>,
}

/// Each user has one for each limit, so what most of them lack is boxed. What every submission
/// reads comes first, so that it takes few lines of the cache.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Counter {
    /// Pending jobs, for the two limits that count them: `submitted` and `queued`.
    pub pending: u128,
    /// What the pending jobs that wait for no release, dependency or time ask for. For `nodes`,
    /// in [`NODE_PARTS`].
    pub eligible: u128,
    running: Option<Box<Running>>,
    /// The soft limit, or else the hard one.
    lowest_bound: u64,
    pub scope: Scope,
    pub pool: PoolId,
    pub limit: Limit,
    /// What the blocked jobs ask for.
    pub blocked: u128,
    /// No job that has waited for it needed more.
    pub largest_need: u64,
    claim: Option<Box<Claim>>,
    bound: Bound,
}

impl Counter {
    pub fn new(pool: PoolId, scope: Scope, limit: Limit, bound: Bound) -> Self {
        Self {
            pending: 0,
            eligible: 0,
            running: None,
            lowest_bound: bound.lowest(),
            scope,
            pool,
            limit,
            blocked: 0,
            largest_need: 0,
            claim: None,
            bound,
        }
    }

    pub fn bound(&self) -> &Bound {
        &self.bound
    }

    pub fn set_bound(&mut self, bound: Bound) {
        (self.lowest_bound, self.bound) = (bound.lowest(), bound);
    }

    pub fn claim(&self) -> Option<Claim> {
        self.claim.as_deref().copied()
    }

    pub fn set_claim(&mut self, claim: Option<Claim>) {
        self.claim = claim.map(Box::new);
    }

    pub fn adds_up(&self) -> bool {
        self.limit.adds_up(self.scope)
    }

    /// Whether it counts each node once, however many of its jobs are there.
    pub fn shares_nodes(&self) -> bool {
        self.limit == Limit::Nodes && self.adds_up()
    }

    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        self.running.iter().flat_map(|it| it.nodes.keys().copied())
    }

    pub fn has_node(&self, node: u32) -> bool {
        self.running.as_ref().is_some_and(|it| it.nodes.contains_key(&node))
    }

    /// Whether it is checked as a job starts. The others limit how many jobs wait.
    pub fn binds_at_start(&self) -> bool {
        !matches!(self.limit, Limit::Queued | Limit::Submitted)
    }

    /// The soft limit, or else the hard one.
    pub fn lowest_bound(&self) -> u64 {
        self.lowest_bound
    }

    /// A job has at most one load for each end.
    pub fn shift_load(&mut self, job: JobId, load: Load, add: bool) {
        let Running { sum, loads, .. } = &mut **self.running.get_or_insert_default();
        sum.shift(&load, add);
        match add {
            true => loads.insert((load.end, job), load),
            false => loads.remove(&(load.end, job)),
        };
    }

    pub fn shift_node(&mut self, node: u32, job: JobId, end: Timestamp, add: bool) {
        let Running { sum, loads, nodes } = &mut **self.running.get_or_insert_default();
        let jobs = nodes.entry(node).or_default();
        let before = jobs.last().copied();
        if add {
            jobs.insert((end, job))
        } else {
            jobs.remove(&(end, job))
        };
        let after = jobs.last().copied();
        if after.is_none() {
            nodes.swap_remove(&node);
        }
        for (holder, add) in [(before, false), (after, true)] {
            let Some((end, job)) = holder else { continue };
            let one = Load { end, fixed: 1, draining: 0 };
            sum.shift(&one, add);
            let load = loads.entry((end, job)).or_insert(Load { fixed: 0, ..one });
            load.fixed = if add { load.fixed + 1 } else { load.fixed - 1 };
            if load.fixed == 0 {
                loads.remove(&(end, job));
            }
        }
    }

    /// The soonest to end first.
    pub fn loads(&self) -> impl Iterator<Item = (JobId, &Load)> {
        self.running.iter().flat_map(|it| &it.loads).map(|((_, job), load)| (*job, load))
    }

    fn sum(&self) -> Sum {
        self.running.as_ref().map_or_else(Sum::default, |it| it.sum)
    }

    /// A job that is past its time limit counts until it has ended, but has no seconds left.
    pub fn used(&self, now: Timestamp) -> u128 {
        match &self.running {
            None => self.pending,
            Some(it) if it.sum.draining == 0 => it.sum.fixed + self.pending,
            Some(_) => self.used_at(now),
        }
    }

    /// Whether these tasks would fit the soft limit even if every ready job ran.
    pub fn is_ample(&self, amount: u64, tasks: u32, now: Timestamp) -> bool {
        let added = u128::from(amount) * u128::from(tasks.max(1));
        let total = match self.limit {
            _ if amount == ENDLESS && self.limit.unit() == Unit::Work => return false,
            _ if amount == 0 || !self.adds_up() => amount.into(),
            Limit::Queued => self.eligible + added,
            Limit::Nodes => self.used(now) + self.eligible.div_ceil(NODE_PARTS.into()) + added,
            _ => self.used(now) + self.eligible + added,
        };
        total <= self.lowest_bound.into()
    }

    /// Whether two of the jobs that have waited for it might not both fit.
    pub fn is_short(&self, now: Timestamp) -> bool {
        self.room(now) / 2 < self.largest_need.into()
    }

    /// Below the soft limit, or else the hard one.
    pub fn room(&self, now: Timestamp) -> u128 {
        u128::from(self.lowest_bound()).saturating_sub(self.used(now))
    }

    /// What will be in use at a time, if no job starts and each runs to its time limit.
    pub fn used_at(&self, time: Timestamp) -> u128 {
        let mut left = self.sum();
        self.loads().take_while(|it| it.1.end <= time).for_each(|it| left.shift(it.1, false));
        left.at(time)
    }

    /// The first time from `now` at which at most `most` will be in use.
    pub fn time_of_fall_to(&self, most: u128, now: Timestamp) -> Timestamp {
        let (mut left, mut time) = (self.sum(), now);
        for (_, load) in self.loads() {
            if load.end > time {
                let Some(excess) = left.at(time).checked_sub(most).filter(|&it| it > 0) else {
                    return time;
                };
                if left.draining * u128::from(load.end - time) >= excess {
                    return time + excess.div_ceil(left.draining) as Timestamp;
                }
                time = load.end;
            }
            left.shift(load, false);
        }
        time
    }
}

#[derive(Clone, Debug, Default)]
pub struct Counters(Vec<Counter>);

impl Counters {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn reserve(&mut self, counters: usize) {
        self.0.reserve(counters);
    }

    pub fn push(&mut self, counter: Counter) -> CounterId {
        self.0.push(counter);
        CounterId(self.0.len() as u32 - 1)
    }
}

impl Index<CounterId> for Counters {
    type Output = Counter;

    fn index(&self, id: CounterId) -> &Counter {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<CounterId> for Counters {
    fn index_mut(&mut self, id: CounterId) -> &mut Counter {
        &mut self.0[id.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use quota_policy::limit::Origin;

    use super::*;

    fn counter(limit: Limit, loads: &[Load]) -> Counter {
        let bound = Bound { soft: None, hard: Some(8), origin: Origin::default() };
        let mut counter = Counter::new(PoolId(0), Scope::User, limit, bound);
        (1..).zip(loads).for_each(|(id, &load)| counter.shift_load(JobId(id), load, true));
        counter
    }

    #[test]
    fn cpus_come_free_as_jobs_reach_their_time_limits() {
        let load = |end, fixed| Load { end, fixed, draining: 0 };
        let cpus = counter(Limit::Cpus, &[load(50, 4), load(20, 2), load(90, 2)]);
        assert_eq!([0, 20, 50, 90].map(|time| cpus.used_at(time)), [8, 6, 2, 0]);
        assert_eq!([8, 7, 2, 0].map(|most| cpus.time_of_fall_to(most, 10)), [10, 20, 50, 90]);
        assert_eq!(cpus.used(95), 8, "jobs that overrun still count");
    }

    #[test]
    fn a_node_counts_once_and_until_its_last_job_ends() {
        let mut nodes = counter(Limit::Nodes, &[]);
        for (node, job, end) in [(0, 1, 50), (0, 2, 90), (1, 1, 50), (0, 3, 20)] {
            nodes.shift_node(node, JobId(job), end, true);
        }
        assert_eq!([0, 20, 50, 90].map(|time| nodes.used_at(time)), [2, 2, 1, 0]);
        nodes.shift_node(0, JobId(2), 90, false);
        assert_eq!([0, 50].map(|time| nodes.used_at(time)), [2, 0]);
    }

    #[test]
    fn cpu_seconds_drain() {
        let load = |end, draining| Load { end, fixed: 0, draining };
        let seconds = counter(Limit::CpuSeconds, &[load(3600, 4), load(6 * 3600, 2)]);
        assert_eq!(seconds.used(0), 57_600);
        assert_eq!(seconds.used(2 * 3600), 28_800);
        assert_eq!(seconds.time_of_fall_to(57_000, 0), 100);
        assert_eq!(seconds.time_of_fall_to(28_800, 0), 2 * 3600);
    }
}
