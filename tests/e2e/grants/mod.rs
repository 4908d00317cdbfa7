//! `squota grant`: exceptions to the policy that end by themselves.

mod giving;
mod keeping;

use quota_sandbox::{Builder, Cluster, Output, User};
use serde_json::Value;

use crate::squota_reports::json_of;

const TWO_CPUS_EACH: &str = "on_limit = 'hold'\n[user.'*']\ncpus = 2\n";

fn small_cluster() -> Builder {
    Cluster::builder().nodes(&[(1, "CPUs=16 RealMemory=16000")]).policy(TWO_CPUS_EACH)
}

/// As root, for four days.
#[track_caller]
fn give<'c>(cluster: &'c Cluster, terms: &str) -> Output<'c> {
    cluster.admin().squota(&format!("grant add {terms} --until now+4days"))
}

/// The ids that `grant list` shows.
#[track_caller]
fn listed(user: &User) -> Vec<u64> {
    let list = json_of(user.squota("grant list --json"));
    list["grants"].as_array().unwrap().iter().map(|it: &Value| it["id"].as_u64().unwrap()).collect()
}

/// What a job that no limit here could admit is told.
#[track_caller]
fn assert_limit(cluster: &Cluster, user: &str, limit: &str) {
    let refusal = cluster.user(user).sbatch("-n16").refused("QuotaUserCpus");
    refusal.says(&format!("for user {user} is {limit}"));
}
