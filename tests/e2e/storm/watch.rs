//! Watches the storm's cluster for what must not happen.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use quota_sandbox::Cluster;

use super::completions;
use super::site::LIMITS;
use crate::checker::{Peaks, Record, Snapshot};

const STOPPED: &str = "was stopped as it started";

/// Less than `MinJobAge`, so that a fault of a finished job does not go with its record.
const PATIENCE: Duration = Duration::from_secs(45);

pub struct Watch<'c> {
    cluster: &'c Cluster,
    pub peaks: Peaks,
    /// How often each thing was seen, which shows what the storm has tried.
    pub counts: BTreeMap<String, usize>,
}

impl<'c> Watch<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        Self { cluster, peaks: Peaks::new(&LIMITS), counts: BTreeMap::new() }
    }

    pub fn count(&mut self, what: &str, times: usize) {
        *self.counts.entry(what.to_owned()).or_default() += times;
    }

    /// Takes a snapshot, and notes its usage.
    pub fn look(&mut self) -> Snapshot<'static> {
        let snapshot = Snapshot::take(self.cluster, &LIMITS);
        let latest = snapshot.running().map(|job| job.field("StartTime")).max();
        self.peaks.note(latest.unwrap_or_default(), &snapshot.allocations());
        snapshot
    }

    /// While users do nothing and no job ends, the queue has to come to rest with no fault in it.
    /// Returns the faults that outlast our patience, however slow the machine is.
    pub fn wait_for_rest(&mut self) -> Vec<String> {
        let (start, mut before) = (Instant::now(), None);
        loop {
            let (snapshot, log) = (self.look(), self.cluster.log());
            let mut faults = faults(&snapshot, &log);
            let running = Vec::from_iter(snapshot.running().map(|job| job.id().to_owned()));
            let state = Some((running, log.matches(STOPPED).count()));
            if std::mem::replace(&mut before, state.clone()) != state {
                faults.push("jobs keep starting, or being stopped as they start".into());
            }
            if faults.is_empty() || start.elapsed() > PATIENCE {
                self.count("lulls", 1);
                self.count("blocked", snapshot.records.iter().filter(|it| it.is_blocked()).count());
                for excuse in snapshot.idling().into_iter().filter_map(|(_, excuse)| excuse) {
                    self.count(&format!("{excuse:?}"), 1);
                }
                return faults;
            }
            sleep(Duration::from_millis(300));
        }
    }

    /// Adds what the logs show, once the jobs have ended.
    pub fn read_logs(&mut self) {
        let runs = completions::replay(&self.cluster.completion_log(), &mut self.peaks);
        self.count("runs", runs);
        self.count("stopped at the start", self.cluster.log().matches(STOPPED).count());
    }
}

/// What may be seen for a moment, but must not last.
pub fn faults(snapshot: &Snapshot, log: &str) -> Vec<String> {
    let idling = snapshot.idling().into_iter().filter(|(_, excuse)| excuse.is_none());
    let idling = idling.map(|(job, _)| (job, "fits its limits and idle nodes, and waits"));
    let held = snapshot.records.iter().filter(|job| is_held(job) && !is_held_by_slurm(job, log));
    let marked = snapshot.records.iter().filter(|job| has_stale_marker(job));
    let jobs = idling
        .chain(held.map(|job| (job, "is left JobHeldAdmin")))
        .chain(marked.map(|job| (job, "has a stale marker")));
    let panic = log.lines().find(|line| line.contains("quota: panic")).map(String::from);
    jobs.map(|(job, fault)| format!("job {} {fault}", job.id())).chain(panic).collect()
}

/// A job keeps a cut node range until it starts. No operator lets a job pass here.
fn has_stale_marker(job: &Record) -> bool {
    job.contains("[quota:") && (!job.is("PENDING") || job.contains("waived="))
}

fn is_held(job: &Record) -> bool {
    job.is("PENDING") && job.field("Reason") == "JobHeldAdmin"
}

/// Slurm forgets that a hold was the owner's when it cancels the job for a failed dependency.
/// If the job is requeued, it is an administrator's hold, with or without the plugin. So is an
/// owner's hold of a job that Slurm has held already, as impossible.
pub fn is_held_by_slurm(job: &Record, log: &str) -> bool {
    let names_it = |rest: &str| {
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
        numbers.any(|number| {
            [job.id(), job.field("ArrayJobId")].contains(&number) && !number.is_empty()
        })
    };
    let cancelled = log.split("dependency can't be satisfied, cancelling JobId=").skip(1);
    let impossible = log.lines().filter_map(|line| line.split_once(" non-runnable: "));
    let impossible = impossible.filter_map(|(start, _)| Some(start.split_once("JobId=")?.1));
    is_held(job) && cancelled.filter_map(|rest| rest.lines().next()).chain(impossible).any(names_it)
}
