//! Random limits, in the words of each side, and random jobs.

use fastrand::Rng;

use crate::checker::{Amount, Limit};

pub const USERS: [&str; 3] = ["alice", "bob", "carol"];
pub const ACCOUNTS: [&str; 2] = ["lab", "shop"];

/// `nodes` is left out: its usage depends on where each side places a job.
pub struct Limits {
    pub running: Vec<Limit>,
    /// On the count of unfinished jobs.
    pub submitted: Vec<Limit>,
}

impl Limits {
    pub fn random(rng: &mut Rng) -> Self {
        let user = |of, hard| Limit::new("user", of, hard, |job| Some(&job.user));
        let account = |of, hard| Limit::new("account", of, hard, |job| Some(&job.account));
        let job = |of, hard| Limit::new("job", of, hard, |job| Some(&job.job));
        let running = vec![
            user(Amount::Jobs, rng.u64(2..=4)),
            user(Amount::Cpus, rng.u64(8..=12)),
            user(Amount::Gpus, rng.u64(3..=4)),
            user(Amount::Memory, 500 * rng.u64(8..=12)),
            account(Amount::Jobs, rng.u64(3..=5)),
            account(Amount::Cpus, rng.u64(10..=16)),
            account(Amount::Gpus, rng.u64(3..=5)),
            account(Amount::Memory, 500 * rng.u64(10..=16)),
            job(Amount::Cpus, rng.u64(6..=8)),
            job(Amount::Gpus, rng.u64(2..=3)),
            job(Amount::Memory, 500 * rng.u64(6..=8)),
        ];
        let submitted =
            vec![user(Amount::Jobs, rng.u64(5..=8)), account(Amount::Jobs, rng.u64(8..=12))];
        Self { running, submitted }
    }

    pub fn policy(&self) -> String {
        let line = |limit: &Limit, key: &str| {
            let (scope, hard) = (limit.scope, limit.hard);
            let each = if scope == "job" { "" } else { ".'*'" };
            let value = if key == "memory" { format!("'{hard}M'") } else { hard.to_string() };
            format!("{scope}{each}.{key} = {value}\n")
        };
        let running =
            self.running.iter().map(|it| line(it, &format!("{:?}", it.of).to_lowercase()));
        running.chain(self.submitted.iter().map(|it| line(it, "submitted"))).collect()
    }

    /// The settings of the QOS that every job has, and of each account, for `sacctmgr`.
    pub fn native(&self) -> [String; 2] {
        let hard = |limits: &[Limit], scope, of| {
            limits.iter().find(|limit| limit.scope == scope && limit.of == of).unwrap().hard
        };
        let tres = |scope| {
            let amounts = [Amount::Cpus, Amount::Memory, Amount::Gpus];
            let [cpus, memory, gpus] = amounts.map(|of| hard(&self.running, scope, of));
            format!("cpu={cpus},mem={memory},gres/gpu={gpus}")
        };
        let jobs = |scope| hard(&self.running, scope, Amount::Jobs);
        let submitted = |scope| hard(&self.submitted, scope, Amount::Jobs);
        [
            format!(
                "Flags=DenyOnLimit MaxTRES={} MaxTRESPU={} MaxJobsPU={} MaxSubmitJobsPU={}",
                tres("job"),
                tres("user"),
                jobs("user"),
                submitted("user"),
            ),
            format!(
                "GrpTRES={} GrpJobs={} GrpSubmitJobs={}",
                tres("account"),
                jobs("account"),
                submitted("account"),
            ),
        ]
    }
}

pub struct Submission {
    pub user: &'static str,
    pub options: String,
}

impl Submission {
    /// Each has a fixed node count, so that it is the same size on both sides.
    pub fn random(rng: &mut Rng, arrays: bool) -> Self {
        let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
        let user = pick(&USERS);
        let options = [
            "-A",
            pick(&ACCOUNTS),
            pick(&["-N1", "-N1", "-N1 -n2", "-N1 -c3", "-N2", "-N2 -n5", "-N1 -n6", "-N2 -c4"]),
            pick(&["", "", "--mem=500", "--mem=1500", "--mem=3000", "--mem-per-cpu=500"]),
            pick(&["", "", "", "", "--gres=gpu:1", "--gres=gpu:2", "--gpus=2", "--gpus=3"]),
            pick(&["-t30", "-t120", "-t120", "-t600"]),
            pick(&["", "", "", "-p batch,gpu"]),
            pick(if arrays { &["", "", "", "", "", "-a 1-3"] } else { &[""] }),
        ];
        Self { user, options: options.join(" ") }
    }
}
