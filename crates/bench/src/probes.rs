//! Readings from a running cluster: the plugin's metrics, `/proc` and the queue.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quota_sandbox::Cluster;

/// One reading of `squota metrics`.
pub struct Metrics(String);

impl Metrics {
    pub fn read(cluster: &Cluster) -> Self {
        Self(cluster.admin().squota("metrics").succeeded().stdout)
    }

    fn get(&self, series: &str) -> Result<f64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("`squota metrics` has no {series}"))?.parse()?)
    }

    /// Of one of the summaries: `hook`, `start`, `end` or `lock`.
    pub fn seconds(&self, summary: &str, quantile: f64) -> Result<f64> {
        self.get(&format!("slurm_quota_{summary}_seconds{{quantile=\"{quantile}\"}}"))
    }

    pub fn longest_lock_seconds(&self) -> Result<f64> {
        self.get("slurm_quota_longest_lock_seconds")
    }

    pub fn ready_seconds(&self) -> Result<f64> {
        self.get("slurm_quota_ready_seconds")
    }

    pub fn reload_seconds(&self) -> Result<f64> {
        self.get("slurm_quota_reload_seconds")
    }
}

fn number_after(text: &str, label: &str) -> Result<f64> {
    let rest = text.split_once(label).with_context(|| format!("no {label:?} in:\n{text}"))?.1;
    Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
}

/// slurmctld's resident heap and stacks.
pub fn resident_bytes(cluster: &Cluster) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", cluster.controller().pid()))?;
    Ok(number_after(&status, "RssAnon:")? * 1024.0)
}

/// The CPU time so far of slurmctld's lasting threads, or of the one with this name.
pub fn cpu_seconds(cluster: &Cluster, name: Option<&str>) -> Result<f64> {
    let mut nanos = Vec::new();
    for thread in fs::read_dir(format!("/proc/{}/task", cluster.controller().pid()))?.flatten() {
        // A thread may end at any moment.
        let read = |file| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        if name.is_none_or(|name| read("comm").trim() == name) {
            nanos.extend(number_after(&read("schedstat"), ""));
        }
    }
    ensure!(!nanos.is_empty(), "slurmctld has no thread {name:?}");
    Ok(nanos.iter().sum::<f64>() / 1e9)
}

/// The `Mean` or `Max` main and backfill cycles since `sdiag --reset`, in seconds; 0 if none ran.
pub fn scheduling_cycles(cluster: &Cluster, kind: &str) -> Result<[f64; 2]> {
    let sdiag = cluster.admin().run("sdiag").succeeded().stdout;
    let (main, backfill) = sdiag.split_once("Backfilling stats").context("unexpected sdiag")?;
    Ok([main, backfill]
        .map(|part| number_after(part, &format!("{kind} cycle:")).unwrap_or(0.0) / 1e6))
}

/// How many jobs the plugin holds, among those that `squeue OPTIONS` lists.
pub fn held_jobs(cluster: &Cluster, options: &str) -> usize {
    let reasons = cluster.admin().squeue(&format!("-h -o %r {options}")).succeeded().stdout;
    reasons.lines().filter(|reason| reason.starts_with("Quota")).count()
}

/// Waits, for at most `limit`, until the machine is nearly idle: after a start on a long queue,
/// slurmctld and slurmdbd have work left.
pub fn settle(limit: Duration) -> Result<()> {
    let idle = || -> Result<f64> { number_after(&fs::read_to_string("/proc/uptime")?, " ") };
    let cores = std::thread::available_parallelism()?.get() as f64;
    for _ in 0..limit.as_secs() {
        let before = idle()?;
        std::thread::sleep(Duration::from_secs(1));
        if idle()? - before > cores - 0.3 {
            return Ok(());
        }
    }
    if !limit.is_zero() {
        eprintln!("bench: the machine is still busy; expect noise");
    }
    Ok(())
}
