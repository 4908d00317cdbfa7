//! Whatever goes wrong, no job is lost, no limit is lifted and slurmctld stays up.

mod clients;
mod cluster_changes;
mod controller;
mod host;
mod plugin;
mod policy;

use std::fs;
use std::path::Path;

use quota_sandbox::{Builder, Cluster, Job};

/// What the plugin logs when it has read every job afresh.
const COUNTED: &str = "quota: counted";

const ONE_JOB_EACH: &str = "on_limit = 'hold'\n[user.'*']\njobs = 1\n";

fn small_cluster() -> Builder {
    Cluster::builder().nodes(&[(1, "CPUs=8 RealMemory=16000")]).policy(ONE_JOB_EACH)
}

/// Alice at her limit under [`ONE_JOB_EACH`]: what every fault has to leave as it was.
struct AtTheLimit<'c> {
    cluster: &'c Cluster,
    running: Job<'c>,
    held: Job<'c>,
}

impl<'c> AtTheLimit<'c> {
    #[track_caller]
    fn on(cluster: &'c Cluster) -> Self {
        let [running, held] = [(); 2].map(|()| cluster.user("alice").sbatch("").accepted());
        running.wait_for_state("RUNNING");
        held.wait_for_reason("QuotaUserJobs");
        Self { cluster, running, held }
    }

    #[track_caller]
    fn is_intact(&self) {
        self.cluster.user("alice").salloc("--immediate").refused("QuotaUserJobs");
        self.cluster.user("bob").sbatch("--wrap true").accepted();
        assert_eq!(self.running.state(), "RUNNING");
        assert_eq!(self.held.state(), "PENDING");
        assert_eq!(self.held.reason(), "QuotaUserJobs");
    }

    /// The running job ends, and the held one takes its place.
    #[track_caller]
    fn moves_on(&self) {
        self.running.finish();
        self.held.wait_for_state("RUNNING");
        assert_eq!(self.held.field("AdminComment"), "");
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
    let logs = cluster.log() + &cluster.backup().log();
    assert_eq!(logs.lines().find(|line| line.contains("quota: panic")), None);
}
