//! The storm's cluster and its limits.

use quota_sandbox::{Builder, Cluster};

use crate::checker::{Amount, Charge, Limit};

pub const POLICY: &str = r#"
total.cpus = 30
job.cpus = 10

[user."*"]
jobs = { soft = 2, hard = 3 }
cpus = 12
nodes = 4
submitted = 12

[group."*"]
jobs = 5
cpus = 16

[account."*"]
nodes = 5

[[rule]]
partition = "gpu"
users = ["*"]
jobs = 2
gpus = 2

[partition.gpu]
total.gpus = 3
"#;

fn user_in_gpu(job: &Charge) -> Option<&str> {
    (job.partition == "gpu").then_some(&job.user)
}

/// The limits of [`POLICY`] on running jobs.
pub const LIMITS: [Limit; 11] = [
    Limit::new("total", Amount::Cpus, 30, |_| Some("")),
    Limit::new("job", Amount::Cpus, 10, |job| Some(&job.job)),
    Limit { soft: 2, ..Limit::new("user", Amount::Jobs, 3, |job| Some(&job.user)) },
    Limit::new("user", Amount::Cpus, 12, |job| Some(&job.user)),
    Limit::new("user", Amount::Nodes, 4, |job| Some(&job.user)),
    Limit::new("group", Amount::Jobs, 5, |job| Some(&job.group)),
    Limit::new("group", Amount::Cpus, 16, |job| Some(&job.group)),
    Limit::new("account", Amount::Nodes, 5, |job| Some(&job.account)),
    Limit::new("gpu rule", Amount::Jobs, 2, user_in_gpu),
    Limit::new("gpu rule", Amount::Gpus, 2, user_in_gpu),
    Limit::new("gpu total", Amount::Gpus, 3, |job| (job.partition == "gpu").then_some("")),
];

pub fn plan(on_limit: &str) -> Builder {
    Cluster::builder()
        .nodes(&[(4, "CPUs=8 RealMemory=16000"), (2, "CPUs=8 RealMemory=16000 Gres=gpu:2")])
        .partitions(&["batch Nodes=n[1-4] Default=YES", "gpu Nodes=n[5-6]"])
        .conf("SlurmctldDebug=debug\nDependencyParameters=kill_invalid_depend\nMinJobAge=60")
        .completion_log()
        .controller_env("TZ", "UTC")
        .policy(&format!("on_limit = '{on_limit}'\n{POLICY}"))
}
