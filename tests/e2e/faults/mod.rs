//! Whatever goes wrong, no job is lost, no limit is lifted and slurmctld stays up.

mod clients;
mod cluster_changes;
mod controller;
pub mod host;
mod plugin;
mod policy;

use std::fs;
use std::path::Path;

use quota_sandbox::{Builder, Cluster, Job};

use crate::scenes::ONE_JOB_EACH;

/// What the plugin logs when it has read every job afresh.
const COUNTED: &str = "quota: counted";

fn small_cluster() -> Builder {
    Cluster::builder().nodes(&[(1, "CPUs=8 RealMemory=16000")]).policy(ONE_JOB_EACH)
}

/// Alice at her limit under [`ONE_JOB_EACH`]: what every fault has to leave as it was.
struct AtTheLimit<'c> {
    cluster: &'c Cluster,
    running: Job<'c>,
    blocked: Job<'c>,
}

impl<'c> AtTheLimit<'c> {
    #[track_caller]
    fn on(cluster: &'c Cluster) -> Self {
        let running = cluster.user("alice").sbatch("").runs();
        let blocked = cluster.user("alice").sbatch("").waits_with("QuotaUserJobs");
        Self { cluster, running, blocked }
    }

    #[track_caller]
    fn is_intact(&self) {
        self.cluster.user("alice").salloc("--immediate").refused("QuotaUserJobs");
        self.cluster.user("bob").sbatch("--wrap true").accepted();
        assert_eq!(self.running.state(), "RUNNING");
        assert_eq!(self.blocked.wait_for_reason("QuotaUserJobs").state(), "PENDING");
    }

    /// The running job ends, and the blocked one takes its place.
    #[track_caller]
    fn moves_on(&self) {
        self.running.finish();
        self.blocked.wait_for_state("RUNNING");
        self.cluster.user("alice").salloc("--immediate").refused("QuotaUserJobs");
    }
}

fn remove(cluster: &Cluster, name: &str) {
    fs::remove_file(cluster.path(name)).unwrap();
}

/// Swaps the plugin's file by rename, which a running slurmctld does not notice.
fn install(cluster: &Cluster, plugin: &Path) {
    fs::copy(plugin, cluster.path("plugins/new")).unwrap();
    fs::rename(cluster.path("plugins/new"), cluster.path("plugins/job_submit_quota.so")).unwrap();
}

#[track_caller]
fn assert_no_panic(cluster: &Cluster) {
    let log = cluster.log();
    assert_eq!(log.lines().find(|line| line.contains("quota: panic")), None);
}
