//! The stretches of a workload log to replay. They are chosen by rule, from the log alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::read::GzDecoder;

pub const CLUSTER_CPUS: u32 = 240;
/// Each user's CPUs: the hard limit of one cluster, and the soft limit of another.
pub const LOW_LIMIT: u32 = 64;
/// The hard limit above that soft one.
pub const HIGH_LIMIT: u32 = 160;

pub const DAY: f64 = 86_400.0;
pub const STRETCH: f64 = 4.0 * DAY;
/// Longer jobs are cut to this, or they would outlast the replay.
const LONGEST_JOB: f64 = DAY;
/// Enough jobs and users to mean something, and few enough jobs for a small machine to start.
const JOBS: std::ops::RangeInclusive<usize> = 200..=1000;
const FEWEST_USERS: usize = 10;
/// A user with this share of the stretch's work is a heavy one.
const HEAVY_SHARE: f64 = 0.1;

#[derive(Clone)]
pub struct Job {
    pub submitted: f64,
    pub runtime: f64,
    pub cpus: u32,
    pub user: u32,
}

impl Job {
    /// A line of Standard Workload Format.
    fn parse(line: &str) -> Result<Self> {
        let fields: Vec<f64> = line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        let [_, submitted, _, runtime, cpus, _, _, _, _, _, _, user, ..] = fields[..] else {
            bail!("too few fields");
        };
        Ok(Self {
            submitted,
            runtime: runtime.min(LONGEST_JOB),
            cpus: cpus as u32,
            user: user as u32,
        })
    }

    fn work(&self) -> f64 {
        self.runtime * f64::from(self.cpus)
    }
}

pub struct Stretch {
    pub first_day: u32,
    /// In order, with times from the start of the stretch.
    pub jobs: Vec<Job>,
}

impl Stretch {
    /// The busiest stretches that ask for no more than the cluster has, and do not overlap. Jobs too
    /// wide for [`LOW_LIMIT`] are left out, as some of the clusters could never run them.
    pub fn choose(log: &Path, count: usize) -> Result<Vec<Self>> {
        let mut jobs = Vec::new();
        for (index, line) in BufReader::new(GzDecoder::new(File::open(log)?)).lines().enumerate() {
            let line = line?;
            if !line.starts_with(';') && !line.trim().is_empty() {
                jobs.push(Job::parse(&line).with_context(|| format!("line {}", index + 1))?);
            }
        }
        jobs.retain(|job| job.runtime > 0.0 && (1..=LOW_LIMIT).contains(&job.cpus));
        jobs.sort_by(|a, b| a.submitted.total_cmp(&b.submitted));

        let days = jobs.last().map_or(0, |job| (job.submitted / DAY) as u32);
        let mut left: Vec<_> = (0..days)
            .map(|day| Self::starting_on(day, &jobs))
            .filter(|s| JOBS.contains(&s.jobs.len()) && s.users().len() >= FEWEST_USERS)
            .filter(|stretch| stretch.load() <= 1.0)
            .collect();
        left.sort_by(|a, b| a.load().total_cmp(&b.load()));
        let mut take_busiest = || {
            let busiest = left.pop().context("too few stretches have enough jobs and users")?;
            left.retain(|it| f64::from(it.first_day.abs_diff(busiest.first_day)) * DAY >= STRETCH);
            Ok(busiest)
        };
        (0..count).map(|_| take_busiest()).collect()
    }

    fn starting_on(first_day: u32, all: &[Job]) -> Self {
        let start = f64::from(first_day) * DAY;
        let [from, to] = [start, start + STRETCH].map(|t| all.partition_point(|j| j.submitted < t));
        let jobs = all[from..to].iter().map(|job| Job { submitted: job.submitted - start, ..*job });
        Self { first_day, jobs: jobs.collect() }
    }

    /// The work submitted, as a share of what the cluster can do in that time.
    pub fn load(&self) -> f64 {
        self.jobs.iter().map(Job::work).sum::<f64>() / (STRETCH * f64::from(CLUSTER_CPUS))
    }

    /// Each user's work.
    pub fn users(&self) -> BTreeMap<u32, f64> {
        self.jobs.iter().fold(BTreeMap::new(), |mut users, job| {
            *users.entry(job.user).or_default() += job.work();
            users
        })
    }

    pub fn heavy_users(&self) -> BTreeSet<u32> {
        let users = self.users();
        let threshold = HEAVY_SHARE * users.values().sum::<f64>();
        users.into_iter().filter(|&(_, work)| work >= threshold).map(|(user, _)| user).collect()
    }
}
