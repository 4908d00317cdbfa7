//! Limits, and the most that jobs have used of each.

use std::collections::BTreeSet;
use std::fmt;

/// What one job, task or component has or asks for, and whose it is.
#[derive(Clone, Debug, Default)]
pub struct Charge {
    /// The same for all components of a heterogeneous job.
    pub job: String,
    pub user: String,
    pub group: String,
    pub account: String,
    pub partition: String,
    pub qos: String,
    pub cpus: u64,
    pub nodes: u64,
    /// Which nodes, by number. Until they are known, it is taken to share none.
    pub placement: Vec<u64>,
    pub gpus: u64,
    /// Those of its GPUs that are of the type `a100`.
    pub a100s: u64,
    pub gpu_seconds: u64,
    /// Of the one licence, `solver`.
    pub licenses: u64,
    /// In MiB.
    pub memory: u64,
    /// Its time limit.
    pub minutes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Jobs,
    Cpus,
    Nodes,
    Gpus,
    A100s,
    GpuSeconds,
    Licenses,
    Memory,
    Minutes,
}

/// Whose allowance a job uses, if any.
type Pool = fn(&Charge) -> Option<&str>;

#[derive(Clone, Copy)]
pub struct Limit {
    pub scope: &'static str,
    pub of: Amount,
    pub hard: u64,
    /// Past this a job may have to wait.
    pub soft: u64,
    pub pool: Pool,
}

impl Limit {
    pub const fn new(scope: &'static str, of: Amount, hard: u64, pool: Pool) -> Self {
        Self { scope, of, hard, soft: hard, pool }
    }

    /// The usage of the pool of `job`, with it and `others` in it; 0 if the limit does not apply.
    pub fn usage<'a>(&self, job: &'a Charge, others: impl IntoIterator<Item = &'a Charge>) -> u64 {
        let Some(pool) = (self.pool)(job) else { return 0 };
        let jobs = others.into_iter().chain([job]).filter(|it| (self.pool)(it) == Some(pool));
        match self.of {
            Amount::Jobs => jobs.map(|it| &it.job).collect::<BTreeSet<_>>().len() as u64,
            Amount::Cpus => jobs.map(|it| it.cpus).sum(),
            Amount::Nodes => {
                let (unplaced, placed): (Vec<_>, Vec<_>) =
                    jobs.partition(|it| it.placement.is_empty());
                let distinct = BTreeSet::from_iter(placed.iter().flat_map(|it| &it.placement));
                distinct.len() as u64 + unplaced.iter().map(|it| it.nodes).sum::<u64>()
            }
            Amount::Gpus => jobs.map(|it| it.gpus).sum(),
            Amount::A100s => jobs.map(|it| it.a100s).sum(),
            Amount::GpuSeconds => jobs.map(|it| it.gpu_seconds).sum(),
            Amount::Licenses => jobs.map(|it| it.licenses).sum(),
            Amount::Memory => jobs.map(|it| it.memory).sum(),
            Amount::Minutes => jobs.map(|it| it.minutes).max().unwrap_or(0),
        }
    }
}

struct Peak {
    limit: Limit,
    amount: u64,
    place: String,
}

/// The highest usage seen of each limit.
pub struct Peaks(Vec<Peak>);

impl Peaks {
    pub fn new(limits: &[Limit]) -> Self {
        Self(limits.iter().map(|&limit| Peak { limit, amount: 0, place: String::new() }).collect())
    }

    /// Takes in the jobs that count at one instant.
    pub fn note(&mut self, when: &str, jobs: &[Charge]) {
        for peak in &mut self.0 {
            for (index, job) in jobs.iter().enumerate() {
                let amount = peak.limit.usage(job, &jobs[..index]);
                if amount > peak.amount {
                    let pool = (peak.limit.pool)(job);
                    let sharers = jobs.iter().filter(|it| (peak.limit.pool)(it) == pool);
                    let ids = Vec::from_iter(sharers.map(|it| it.job.as_str())).join(" ");
                    peak.place = format!("{} at {when}, jobs {ids}", pool.unwrap_or_default());
                    peak.amount = amount;
                }
            }
        }
    }

    pub fn amounts(&self) -> Vec<u64> {
        self.0.iter().map(|peak| peak.amount).collect()
    }

    /// A line for each hard limit that was passed.
    pub fn passed(&self) -> Vec<String> {
        self.0.iter().filter(|peak| peak.amount > peak.limit.hard).map(Peak::to_string).collect()
    }

    pub fn reached_a_limit(&self) -> bool {
        self.0.iter().any(|peak| peak.amount == peak.limit.hard)
    }
}

impl fmt::Display for Peak {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Limit { scope, of, hard, .. } = self.limit;
        write!(f, "{scope} {of:?}: peak {} of {hard} ({})", self.amount, self.place.trim())
    }
}

impl fmt::Display for Peaks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|peak| writeln!(f, "{peak}"))
    }
}
