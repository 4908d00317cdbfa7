//! Limits on a QOS, a subset, a tier of users or a tree of accounts, and on GPU types, other GRES,
//! licences, time and distinct nodes.
//!
//! slurmdbd is slow to start, so the stories of a file share one cluster through [`in_turn`].

mod accounts;
mod centres;
mod conditions;
mod mistakes;
mod preemption;
mod qos;
mod reports;
mod resources;
mod tiers;

use quota_sandbox::{Builder, Cluster, Job, User};

use crate::scenes::{refused_update, try_update};

/// A job that is not ready to run.
const LATER: &str = "--begin=now+1hour";

/// Starts a cluster with slurmdbd, where alice, bob and carol may use these QOSs and accounts.
/// Their defaults are the QOS `normal` and the account `general`. An account is given as `sacctmgr`
/// takes it: `"sub parent=dept"`.
#[track_caller]
fn with_accounting(plan: Builder, qos: &[&str], accounts: &[&str]) -> Cluster {
    let cluster = plan.slurmdbd().conf("AccountingStorageEnforce=limits,qos").start();
    if !qos.is_empty() {
        cluster.sacctmgr(&format!("add qos {}", qos.join(",")));
    }
    let accounts = [&["general"], accounts].concat();
    for account in &accounts {
        cluster.sacctmgr(&format!("add account {account}"));
    }
    let names: Vec<_> = accounts.iter().filter_map(|account| account.split(' ').next()).collect();
    cluster.sacctmgr(&format!(
        "add user alice,bob,carol account={} defaultaccount=general qos={} defaultqos=normal",
        names.join(","),
        [&["normal"], qos].concat().join(","),
    ));
    cluster.wait_until("the controller knows the users", || {
        cluster.admin().scontrol("show assoc_mgr flags=assoc").stdout.contains("UserName=carol")
    });
    cluster
}

/// Tells each story on an empty queue. The plugin loads only a changed file, so a story must not begin
/// with the policy that the one before it left.
fn in_turn(cluster: &Cluster, stories: &[fn(&Cluster)]) {
    for story in stories {
        cluster.cancel_all();
        story(cluster);
    }
}

/// Puts these limits in force, under `hold`.
#[track_caller]
fn hold(cluster: &Cluster, limits: &str) {
    cluster.set_policy(&format!("on_limit = 'hold'\n{limits}"));
}

#[track_caller]
fn update(owner: &User, job: &Job, fields: &str) {
    try_update(owner, job, fields).succeeded();
}

#[track_caller]
fn cannot_update(cluster: &Cluster, owner: &User, job: &Job, fields: &str, token: &str) {
    refused_update(cluster, token, || try_update(owner, job, fields));
}

/// Backfill gives a year to a job with no time limit.
#[track_caller]
fn assert_endless(job: &Job) {
    let limit = job.field("TimeLimit");
    assert!(["UNLIMITED", "365-00:00:00"].contains(&&*limit), "job {job} was given {limit}");
}
