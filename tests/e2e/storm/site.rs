//! The storm's cluster and its limits.

use quota_sandbox::{Builder, Cluster};

use super::USERS;
use crate::checker::{Amount, Charge, Limit};

pub const POLICY: &str = r#"
total.cpus = 30
job.cpus = 10

[user."*"]
jobs = { soft = 2, hard = 3 }
cpus = 9
nodes = 3
"gpus:a100" = 1
gpu_seconds = 4500
submitted = 12

[user."@phys"]
cpus = 12

[group."*"]
jobs = 5
cpus = 16

[account."*"]
nodes = 4
"licenses:solver" = 3

[account.dept]
cpus = 14

[[rule]]
partition = "gpu"
users = ["*"]
jobs = 2
gpus = 2

[partition.gpu]
total.gpus = 3

[qos.debug]
user."*".jobs = 1
job.time = "10m"

[qos.scavenger]
exempt = true
total.cpus = 8

[subset.shop]
where = { account = "shop", partition = ["batch", "gpu"] }
user."*".cpus = 8
"#;

/// The pool of a cluster-wide limit, from which scavengers are exempt.
fn ordinary<'a>(job: &Charge, pool: &'a str) -> Option<&'a str> {
    (job.qos != "scavenger").then_some(pool)
}

fn user(job: &Charge) -> Option<&str> {
    ordinary(job, &job.user)
}

/// For erin it is a secondary group.
fn is_in_phys(user: &str) -> bool {
    ["alice(", "bob(", "erin("].iter().any(|name| user.starts_with(name))
}

fn user_in_gpu(job: &Charge) -> Option<&str> {
    (job.partition == "gpu").then_some(&job.user)
}

/// The limits of [`POLICY`] on running jobs.
pub const LIMITS: [Limit; 20] = [
    Limit::new("total", Amount::Cpus, 30, |job| ordinary(job, "")),
    Limit::new("job", Amount::Cpus, 10, |job| ordinary(job, &job.job)),
    Limit { soft: 2, ..Limit::new("user", Amount::Jobs, 3, user) },
    Limit::new("user", Amount::Cpus, 9, |job| user(job).filter(|it| !is_in_phys(it))),
    Limit::new("@phys", Amount::Cpus, 12, |job| user(job).filter(|it| is_in_phys(it))),
    Limit::new("user", Amount::Nodes, 3, user),
    Limit::new("group", Amount::Jobs, 5, |job| ordinary(job, &job.group)),
    Limit::new("group", Amount::Cpus, 16, |job| ordinary(job, &job.group)),
    Limit::new("account", Amount::Nodes, 4, |job| ordinary(job, &job.account)),
    Limit::new("dept", Amount::Cpus, 14, |job| ordinary(job, "").filter(|_| job.account == "lab")),
    Limit::new("debug", Amount::Jobs, 1, |job| (job.qos == "debug").then_some(&job.user)),
    Limit::new("debug", Amount::Minutes, 10, |job| (job.qos == "debug").then_some(&job.job)),
    Limit::new("scavenger", Amount::Cpus, 8, |job| (job.qos == "scavenger").then_some("")),
    Limit::new("shop", Amount::Cpus, 8, |job| (job.account == "shop").then_some(&job.user)),
    Limit::new("gpu rule", Amount::Jobs, 2, user_in_gpu),
    Limit::new("gpu rule", Amount::Gpus, 2, user_in_gpu),
    Limit::new("gpu total", Amount::Gpus, 3, |job| (job.partition == "gpu").then_some("")),
    Limit::new("user", Amount::A100s, 1, user),
    Limit::new("account", Amount::Licenses, 3, |job| ordinary(job, &job.account)),
    Limit::new("user", Amount::GpuSeconds, 4500, user),
];

pub fn plan(on_limit: &str) -> Builder {
    Cluster::builder()
        .nodes(&[
            (4, "CPUs=8 RealMemory=16000"),
            (1, "CPUs=8 RealMemory=16000 Gres=gpu:a100:2"),
            (1, "CPUs=8 RealMemory=16000 Gres=gpu:t4:2"),
        ])
        .partitions(&["batch Nodes=n[1-4] Default=YES", "gpu Nodes=n[5-6]"])
        .conf("SlurmctldDebug=debug\nDependencyParameters=kill_invalid_depend\nMinJobAge=60")
        .conf("Licenses=solver:100")
        .completion_log()
        .controller_env("TZ", "UTC")
        .policy(&format!("on_limit = '{on_limit}'\n{POLICY}"))
}

/// Without slurmdbd a job has no QOS, and an account no parent.
pub fn start_with_accounts(plan: Builder) -> Cluster {
    let cluster = plan.slurmdbd().conf("AccountingStorageEnforce=associations").start();
    cluster.sacctmgr("add qos debug,scavenger");
    cluster.sacctmgr("add account dept,shop");
    cluster.sacctmgr("add account lab parent=dept");
    let grants = "account=lab,shop qos=normal,debug,scavenger defaultqos=normal";
    cluster.sacctmgr(&format!("add user {} {grants}", USERS.join(",")));
    cluster.wait_until("slurmctld knows the users", || {
        cluster.user(USERS[0]).sbatch("--test-only").success()
    });
    cluster
}
