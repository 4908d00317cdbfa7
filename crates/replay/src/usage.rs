//! What was really in use, whatever the policy.

use std::sync::Arc;

use quota_engine::cluster::Capacity;
use quota_policy::limit::{Limit, Scope};
use quota_policy::{Map, Set};

use crate::history::{Fact, History, Job};
use crate::report::Percentiles;
use crate::trace::{Scale, Trace};

const LIMITS: [Limit; 5] = [Limit::Jobs, Limit::Cpus, Limit::Nodes, Limit::Gpus, Limit::Memory];
const NODES: usize = 2;
type Amounts = [u64; LIMITS.len()];

/// The scopes that add jobs up.
const SCOPES: [Scope; 4] = [Scope::User, Scope::Group, Scope::Account, Scope::Total];

#[derive(Clone, Copy, Debug, Default)]
pub struct Partition {
    /// The most that was in use at once, which stands for its size.
    pub peak: Capacity,
    /// The most CPUs that were in use on one node, likewise.
    pub node_cpus: u64,
}

#[derive(Debug)]
pub struct Usage {
    pub percentiles: Vec<Percentiles>,
    pub partitions: Vec<Partition>,
    /// The index of each owner's partition.
    pub partition_of: Vec<u32>,
    pub peak: Capacity,
    pub cpus: Trace,
}

/// How often each amount was seen.
#[derive(Default)]
struct Histogram {
    small: Vec<u32>,
    large: Vec<u64>,
}

impl Histogram {
    const SMALL: u64 = 1 << 16;

    fn add(&mut self, amount: u64) {
        if amount >= Self::SMALL {
            return self.large.push(amount);
        }
        self.small.resize(self.small.len().max(amount as usize + 1), 0);
        self.small[amount as usize] += 1;
    }

    fn percentiles(mut self, scope: Scope, limit: Limit) -> Option<Percentiles> {
        let jobs = self.small.iter().map(|&it| it as usize).sum::<usize>() + self.large.len();
        let at = |percent: usize| {
            let mut left = (jobs * percent).div_ceil(100).checked_sub(1)?;
            for (amount, &count) in (0..).zip(&self.small) {
                let Some(rest) = left.checked_sub(count as usize) else { return Some(amount) };
                left = rest;
            }
            Some(*self.large.select_nth_unstable(left).1)
        };
        let [p50, p95, p99, peak] = [50, 95, 99, 100].map(at);
        Some(Percentiles { scope, limit, p50: p50?, p95: p95?, p99: p99?, peak: peak? })
    }
}

/// What is in use at one time.
#[derive(Default)]
struct Meter {
    /// For each owner, an index into `used` for each scope that it has.
    pools_of: Vec<[Option<u32>; SCOPES.len()]>,
    used: Vec<Amounts>,
    /// Each node's CPUs in use, and its pools with their numbers of jobs there.
    nodes: Vec<(u64, Vec<(u32, u32)>)>,
}

fn shift(total: &mut u64, amount: u64, add: bool) {
    *total = if add { total.wrapping_add(amount) } else { total.wrapping_sub(amount) };
}

impl Meter {
    fn new(history: &History) -> Self {
        let (mut pools, everyone) = (Set::<(Scope, &Arc<str>)>::default(), "*".into());
        let pools_of = history.owners.iter().map(|owner| {
            let names = [&owner.user, &owner.group, &owner.account, &everyone];
            std::array::from_fn(|at| {
                (!names[at].is_empty()).then(|| pools.insert_full((SCOPES[at], names[at])).0 as u32)
            })
        });
        let pools_of = pools_of.collect();
        let nodes = history.node_runs.iter().map(|run| run.end).max().unwrap_or(0);
        Self {
            pools_of,
            used: vec![[0; _]; pools.len()],
            nodes: vec![Default::default(); nodes as usize],
        }
    }

    /// Returns the job's own amounts, and the most CPUs that are then in use on one of its nodes.
    fn shift(&mut self, history: &History, job: &Job, add: bool) -> (Amounts, u64) {
        let pools = self.pools_of[history.shape(&job.first).owner as usize];
        let (mut all_nodes, mut unnamed, mut node_cpus) = (0, 0, 0);
        for component in history.components(job) {
            let shape = history.shape(component);
            let each = shape.cpus.div_ceil(shape.nodes).into();
            all_nodes += u64::from(shape.nodes);
            unnamed += if component.nodes.is_empty() { shape.nodes.into() } else { 0 };
            node_cpus = node_cpus.max(each);
            for node in history.nodes(component) {
                let (cpus, holders) = &mut self.nodes[node as usize];
                shift(cpus, each, add);
                node_cpus = node_cpus.max(*cpus);
                for pool in pools.into_iter().flatten() {
                    match (holders.iter().position(|it| it.0 == pool), add) {
                        (Some(at), true) => holders[at].1 += 1,
                        (Some(at), false) if holders[at].1 > 1 => holders[at].1 -= 1,
                        (at, _) => {
                            _ = at.map(|at| holders.swap_remove(at));
                            holders.extend(add.then_some((pool, 1)));
                            shift(&mut self.used[pool as usize][NODES], 1, add);
                        }
                    }
                }
            }
        }
        let Capacity { cpus, memory, gpus } = history.total(job);
        for pool in pools.into_iter().flatten() {
            let used = self.used[pool as usize].iter_mut();
            used.zip([1, cpus, unnamed, gpus, memory]).for_each(|(it, more)| shift(it, more, add));
        }
        ([1, cpus, all_nodes, gpus, memory], node_cpus)
    }
}

impl Usage {
    pub fn of(history: &History) -> Self {
        let mut names = Set::default();
        let partition_of: Vec<_> =
            history.owners.iter().map(|it| names.insert_full(&it.partition).0 as u32).collect();
        let mut partitions = vec![(Partition::default(), Capacity::default()); names.len()];
        let (mut meter, scale) = (Meter::new(history), Scale::over(history.period()));
        let (mut total, mut peak, mut cpus) = <(Capacity, Capacity, Trace)>::default();
        let mut of_pools = <[[Histogram; LIMITS.len()]; SCOPES.len()]>::default();
        let (mut of_jobs, mut minutes) = <([Histogram; LIMITS.len()], Histogram)>::default();
        let has_time_limits = history.facts.contains(&Fact::TimeLimit);

        for (index, starts) in history.events() {
            let job = &history.jobs[index as usize];
            let (shape, size) = (history.shape(&job.first), history.total(job));
            let (own, node_cpus) = meter.shift(history, job, starts);
            let (partition, busy) = &mut partitions[partition_of[shape.owner as usize] as usize];
            let (operation, before) =
                (if starts { u64::wrapping_add } else { u64::wrapping_sub }, total.cpus);
            (*busy, total) = (busy.combine(size, operation), total.combine(size, operation));
            cpus.change(&scale, if starts { job.start } else { job.end }, before, total.cpus);
            if !starts {
                continue;
            }
            (partition.peak, peak) =
                (partition.peak.combine(*busy, u64::max), peak.combine(total, u64::max));
            partition.node_cpus = partition.node_cpus.max(node_cpus);
            if has_time_limits {
                minutes.add(history.real_seconds(job).div_ceil(60));
            }
            // A limit on GPUs concerns only the jobs that have some.
            for at in (0..LIMITS.len()).filter(|&at| own[at] > 0) {
                of_jobs[at].add(own[at]);
                for (histograms, pool) in
                    of_pools.iter_mut().zip(meter.pools_of[shape.owner as usize])
                {
                    pool.into_iter().for_each(|it| histograms[at].add(meter.used[it as usize][at]));
                }
            }
        }

        let mut rows = Map::from_iter([(Scope::Job, of_jobs)]);
        rows.extend(SCOPES.into_iter().zip(of_pools));
        let mut percentiles = Vec::new();
        for (scope, histograms) in rows {
            let is_telling = |&(limit, _): &(Limit, Histogram)| match limit {
                Limit::Jobs => scope != Scope::Job,
                Limit::Nodes => history.facts.contains(&Fact::NodeCount),
                _ => true,
            };
            let each = LIMITS.into_iter().zip(histograms).filter(is_telling);
            percentiles.extend(each.filter_map(|(limit, it)| it.percentiles(scope, limit)));
            if let Some(row) = std::mem::take(&mut minutes).percentiles(scope, Limit::Time) {
                let [p50, p95, p99, peak] = [row.p50, row.p95, row.p99, row.peak].map(|it| it * 60);
                percentiles.push(Percentiles { p50, p95, p99, peak, ..row });
            }
        }
        let mut partitions: Vec<_> = partitions.into_iter().map(|it| it.0).collect();
        peak.cpus = peak.cpus.max(history.cpus.unwrap_or(0));
        if let [only] = &mut partitions[..] {
            only.peak = peak;
        }
        Self { percentiles, partitions, partition_of, peak, cpus }
    }
}
