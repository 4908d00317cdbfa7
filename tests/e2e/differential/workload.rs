//! Random limits, in the words of each side, and random jobs.

use fastrand::Rng;

use crate::checker::{Amount, Limit};

pub const USERS: [&str; 3] = ["alice", "bob", "carol"];
/// The children of the account `dept`.
pub const ACCOUNTS: [&str; 2] = ["lab", "shop"];

// A limit's scope is its table in the policy.
const USER: &str = "user.'*'";
const ACCOUNT: &str = "account.'*'";
const DEPT: &str = "account.dept";
const JOB: &str = "job";
const DEBUG_ACCOUNT: &str = "qos.debug.account.'*'";
const DEBUG_JOB: &str = "qos.debug.job";

pub struct Limits {
    pub running: Vec<Limit>,
    /// On the count of unfinished jobs.
    pub submitted: Vec<Limit>,
}

/// Its key in the policy, and its TRES if Slurm has one.
fn names(of: Amount) -> (&'static str, Option<&'static str>) {
    match of {
        Amount::Jobs => ("jobs", None),
        Amount::Cpus => ("cpus", Some("cpu")),
        Amount::Nodes => ("nodes", Some("node")),
        Amount::Gpus => ("gpus", Some("gres/gpu")),
        Amount::A100s => ("gpus:a100", Some("gres/gpu:a100")),
        Amount::GpuSeconds => ("gpu_seconds", None),
        Amount::Licenses => ("licenses:solver", Some("license/solver")),
        Amount::Memory => ("memory", Some("mem")),
        Amount::Minutes => ("time", None),
    }
}

impl Limits {
    pub fn random(rng: &mut Rng) -> Self {
        let user = |of, hard| Limit::new(USER, of, hard, |job| Some(&job.user));
        let account = |of, hard| Limit::new(ACCOUNT, of, hard, |job| Some(&job.account));
        let job = |of, hard| Limit::new(JOB, of, hard, |job| Some(&job.job));
        let running = vec![
            user(Amount::Jobs, rng.u64(2..=4)),
            user(Amount::Cpus, rng.u64(8..=12)),
            user(Amount::Nodes, rng.u64(2..=3)),
            user(Amount::Gpus, rng.u64(3..=4)),
            user(Amount::A100s, 2),
            user(Amount::Licenses, rng.u64(2..=3)),
            user(Amount::Memory, 500 * rng.u64(8..=12)),
            account(Amount::Jobs, rng.u64(3..=5)),
            account(Amount::Cpus, rng.u64(10..=16)),
            account(Amount::Nodes, 3),
            account(Amount::Gpus, rng.u64(3..=5)),
            account(Amount::Memory, 500 * rng.u64(10..=16)),
            Limit::new(DEPT, Amount::Cpus, rng.u64(16..=19), |_| Some("")),
            job(Amount::Cpus, rng.u64(6..=8)),
            job(Amount::Gpus, rng.u64(2..=3)),
            job(Amount::Memory, 500 * rng.u64(6..=8)),
            Limit::new(DEBUG_ACCOUNT, Amount::Jobs, rng.u64(1..=2), |job| {
                (job.qos == "debug").then_some(&job.account)
            }),
            Limit::new(DEBUG_JOB, Amount::Minutes, 120, |job| {
                (job.qos == "debug").then_some(&job.job)
            }),
        ];
        let submitted =
            vec![user(Amount::Jobs, rng.u64(5..=8)), account(Amount::Jobs, rng.u64(8..=12))];
        Self { running, submitted }
    }

    pub fn policy(&self) -> String {
        let line = |&Limit { scope, of, hard, .. }: &Limit, key: &str| match of {
            Amount::Memory => format!("{scope}.'{key}' = '{hard}M'\n"),
            Amount::Minutes => format!("{scope}.'{key}' = '{hard}m'\n"),
            _ => format!("{scope}.'{key}' = {hard}\n"),
        };
        let running = self.running.iter().map(|it| line(it, names(it.of).0));
        running.chain(self.submitted.iter().map(|it| line(it, "submitted"))).collect()
    }

    /// The same limits as commands of `sacctmgr`. The partitions' QOS is `normal`, so that it binds
    /// every job. Slurm lets one QOS override a like limit elsewhere, so `debug` has none of those.
    pub fn native(&self) -> [String; 4] {
        let hard = |limits: &[Limit], scope, of| {
            limits.iter().find(|limit| limit.scope == scope && limit.of == of).unwrap().hard
        };
        let tres = |scope| {
            let limits = self.running.iter().filter(|limit| limit.scope == scope);
            let each = limits.filter_map(|it| Some(format!("{}={}", names(it.of).1?, it.hard)));
            Vec::from_iter(each).join(",")
        };
        let jobs = |scope| hard(&self.running, scope, Amount::Jobs);
        let submitted = |scope| hard(&self.submitted, scope, Amount::Jobs);
        [
            format!(
                "modify qos normal set Flags=DenyOnLimit MaxTRES={} MaxTRESPU={} MaxJobsPU={} \
                 MaxSubmitJobsPU={}",
                tres(JOB),
                tres(USER),
                jobs(USER),
                submitted(USER),
            ),
            format!(
                "modify qos debug set Flags=DenyOnLimit MaxJobsPA={} MaxWall={}",
                jobs(DEBUG_ACCOUNT),
                hard(&self.running, DEBUG_JOB, Amount::Minutes),
            ),
            format!(
                "modify account {} set GrpTRES={} GrpJobs={} GrpSubmitJobs={}",
                ACCOUNTS.join(","),
                tres(ACCOUNT),
                jobs(ACCOUNT),
                submitted(ACCOUNT),
            ),
            format!("modify account dept set GrpTRES={}", tres(DEPT)),
        ]
    }
}

pub struct Submission {
    pub user: &'static str,
    pub options: String,
}

impl Submission {
    /// Each names its nodes, so that it has the same size and place on both sides.
    pub fn random(rng: &mut Rng, arrays: bool) -> Self {
        let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
        let user = pick(&USERS);
        let nodes = pick(&["n1", "n1", "n2", "n3", "n3", "n4", "n1,n2", "n3,n4"]);
        let shapes: &[_] = if nodes.contains(',') {
            &["-N2", "-N2 -n5", "-N2 -c4"]
        } else {
            &["-N1", "-N1", "-N1 -n2", "-N1 -c3", "-N1 -n6"]
        };
        // Slurm's limit on a type misses a request that does not name it.
        let gpus = if nodes < "n3" {
            ["--gres=gpu:a100:1", "--gres=gpu:a100:1", "--gres=gpu:a100:2", "--gpus=a100:2"]
        } else {
            ["--gres=gpu:1", "--gres=gpu:t4:2", "--gpus=2", "--gpus=3"]
        };
        let gpus = pick(&gpus);
        let options = [
            "-A",
            pick(&ACCOUNTS),
            "-w",
            nodes,
            pick(shapes),
            pick(&["", "", "--mem=500", "--mem=1500", "--mem=3000", "--mem-per-cpu=500"]),
            pick(&["", gpus]),
            pick(&["", "", "", "-L solver:1", "-L solver:2"]),
            pick(&["", "", "-q debug"]),
            pick(&["-t30", "-t120", "-t120", "-t600"]),
            pick(&["", "", "", "-p batch,gpu"]),
            pick(if arrays { &["", "", "", "", "", "-a 1-3"] } else { &[""] }),
        ];
        Self { user, options: options.join(" ") }
    }
}
