//! Counts and timings for `squota metrics`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use quota_engine::Verdict;
use quota_protocol::answer::{Activity, Timing};

pub static STATS: Stats = Stats {
    verdicts: [const { AtomicU64::new(0) }; VERDICTS.len()],
    asked_again: AtomicU64::new(0),
    holds: AtomicU64::new(0),
    releases: AtomicU64::new(0),
    corrections: AtomicU64::new(0),
    panics: AtomicU64::new(0),
    governor_passes: AtomicU64::new(0),
    hook: Timings::new(),
    start: Timings::new(),
    end: Timings::new(),
    lock: Timings::new(),
    ready_nanos: AtomicU64::new(0),
    reload_nanos: AtomicU64::new(0),
};

const VERDICTS: [&str; 4] = ["admit", "borrow", "wait", "never"];

pub struct Stats {
    /// On submissions, in the order of [`VERDICTS`].
    verdicts: [AtomicU64; VERDICTS.len()],
    pub asked_again: AtomicU64,
    pub holds: AtomicU64,
    pub releases: AtomicU64,
    pub corrections: AtomicU64,
    pub panics: AtomicU64,
    pub governor_passes: AtomicU64,
    /// Time in the hooks of one submission, queries apart.
    pub hook: Timings,
    /// The check of an allocation.
    pub start: Timings,
    /// Crediting a job that has ended, and unblocking the next.
    pub end: Timings,
    /// Each stretch for which the governor had Slurm's locks.
    pub lock: Timings,
    /// From taking control to having counted every job.
    pub ready_nanos: AtomicU64,
    /// To read the policy and count every job under it.
    pub reload_nanos: AtomicU64,
}

impl Stats {
    pub fn count(&self, verdict: &Verdict) {
        self.verdicts[usize::from(verdict.severity())].fetch_add(1, Relaxed);
    }
}

pub fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Buckets for each doubling of time, which makes a quantile good to one part in this many.
const STEPS: u64 = 8;

pub struct Timings {
    buckets: [AtomicU64; 64 * STEPS as usize],
    total_nanos: AtomicU64,
    longest_nanos: AtomicU64,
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
    fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let counts = (0..).zip(&self.buckets).map(|(index, count)| (index, count.load(Relaxed)));
        counts.filter(|&(_, count)| count > 0).map(|(index, count): (u64, u64)| {
            (Duration::from_nanos((STEPS + index % STEPS + 1) << (index / STEPS)), count)
        })
    }
}

pub fn activity() -> Activity {
    let verdicts = VERDICTS.iter().zip(&STATS.verdicts);
    Activity {
        verdicts: verdicts.map(|(name, count)| (name.to_string(), count.load(Relaxed))).collect(),
        asked_again: STATS.asked_again.load(Relaxed),
        holds: STATS.holds.load(Relaxed),
        releases: STATS.releases.load(Relaxed),
        corrections: STATS.corrections.load(Relaxed),
        panics: STATS.panics.load(Relaxed),
        governor_passes: STATS.governor_passes.load(Relaxed),
        hook: timing(&STATS.hook),
        start: timing(&STATS.start),
        end: timing(&STATS.end),
        lock: timing(&STATS.lock),
        ready_seconds: seconds(&STATS.ready_nanos),
        reload_seconds: seconds(&STATS.reload_nanos),
        ..Activity::default()
    }
}

fn seconds(nanos: &AtomicU64) -> f64 {
    nanos.load(Relaxed) as f64 / 1e9
}

fn timing(timings: &Timings) -> Timing {
    let buckets: Vec<_> = timings.buckets().collect();
    let count = buckets.iter().map(|(_, count)| count).sum();
    let longest = seconds(&timings.longest_nanos);
    let percentile = |percent: u64| {
        let mut seen = 0;
        let bucket = buckets.iter().find(|(_, in_bucket)| {
            seen += in_bucket;
            seen * 100 >= count * percent
        });
        bucket.map_or(0.0, |(bound, _)| bound.as_secs_f64().min(longest))
    };
    let sum = seconds(&timings.total_nanos);
    Timing { count, sum, median: percentile(50), p99: percentile(99), longest }
}
