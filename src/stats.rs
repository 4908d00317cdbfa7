//! Counts and timings for `squota metrics`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use quota_policy::engine::Verdict;

pub static STATS: Stats = Stats {
    verdicts: [const { AtomicU64::new(0) }; VERDICTS.len()],
    asked_again: AtomicU64::new(0),
    holds: AtomicU64::new(0),
    releases: AtomicU64::new(0),
    panics: AtomicU64::new(0),
    governor_passes: AtomicU64::new(0),
    hook: Timings::new(),
    lock: Timings::new(),
    ready_nanos: AtomicU64::new(0),
    reload_nanos: AtomicU64::new(0),
};

pub const VERDICTS: [&str; 4] = ["admit", "borrow", "wait", "never"];

pub struct Stats {
    /// On submissions, in the order of [`VERDICTS`].
    pub verdicts: [AtomicU64; VERDICTS.len()],
    pub asked_again: AtomicU64,
    pub holds: AtomicU64,
    pub releases: AtomicU64,
    pub panics: AtomicU64,
    pub governor_passes: AtomicU64,
    /// Time inside `job_submit`, queries apart.
    pub hook: Timings,
    /// Each stretch for which the governor had Slurm's locks.
    pub lock: Timings,
    /// From taking control to having counted every job.
    pub ready_nanos: AtomicU64,
    /// To read the policy and count every job under it.
    pub reload_nanos: AtomicU64,
}

impl Stats {
    pub fn count(&self, verdict: &Verdict) {
        self.verdicts[usize::from(verdict.rank())].fetch_add(1, Relaxed);
    }
}

pub fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Buckets for each doubling of time, which makes a quantile good to one part in this many.
const STEPS: u64 = 8;

pub struct Timings {
    buckets: [AtomicU64; 64 * STEPS as usize],
    pub total_nanos: AtomicU64,
    pub longest_nanos: AtomicU64,
}

impl Timings {
    const fn new() -> Self {
        Self {
            buckets: [const { AtomicU64::new(0) }; 64 * STEPS as usize],
            total_nanos: AtomicU64::new(0),
            longest_nanos: AtomicU64::new(0),
        }
    }

    pub fn record(&self, time: Duration) {
        let nanos = nanos(time).max(STEPS);
        let doubling = u64::from(nanos.ilog2() - STEPS.ilog2());
        self.buckets[(doubling * STEPS + (nanos >> doubling) - STEPS) as usize]
            .fetch_add(1, Relaxed);
        self.total_nanos.fetch_add(nanos, Relaxed);
        self.longest_nanos.fetch_max(nanos, Relaxed);
    }

    /// The upper bound and the count of each bucket that is not empty, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let counts = (0..).zip(&self.buckets).map(|(index, count)| (index, count.load(Relaxed)));
        counts.filter(|&(_, count)| count > 0).map(|(index, count): (u64, u64)| {
            (Duration::from_nanos((STEPS + index % STEPS + 1) << (index / STEPS)), count)
        })
    }
}
