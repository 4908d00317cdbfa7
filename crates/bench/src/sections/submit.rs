//! One submission, end to end, through libslurm.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::held_jobs;
use crate::report::{durations, median, ratio, row, table, times};
use crate::site::{OWNERS, Peer, cancel_jobs, every_limit, fill_live, occupy, rules, users};

/// Submissions in one turn; a slow peer's turn ends sooner.
const TURN: usize = 30;
const LONGEST_TURN: Duration = Duration::from_millis(300);

/// These two have a running job, which puts them at their limit.
const REFUSED: &str = "alice";
const HELD: &str = "carol";
/// Every job of his is past the soft limit, and goes where nodes are idle.
const BORROWER: &str = "bob";
const THEIR_LIMITS: &str = "
[user.alice]
jobs = 1
[user.bob]
jobs = { soft = 0, hard = 9000000 }
[user.carol]
jobs = 1
";

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Accepted,
    Refused,
    Borrowing,
    Held,
}

struct Case<'c> {
    cluster: &'c Cluster,
    name: &'static str,
    outcome: Outcome,
    client: Client,
    batch: Batch,
    rounds: Vec<f64>,
}

impl<'c> Case<'c> {
    fn new(name: &'static str, cluster: &'c Cluster, outcome: Outcome) -> Result<Self> {
        let client = Client::connect(cluster)?;
        let owners = match outcome {
            Outcome::Accepted => users(OWNERS),
            Outcome::Refused => vec![REFUSED.into()],
            Outcome::Borrowing => vec![BORROWER.into()],
            Outcome::Held => vec![HELD.into()],
        };
        if let Outcome::Refused | Outcome::Held = outcome {
            occupy(cluster, &owners[0], "-p spare");
        }
        let batch = Batch {
            time: LONGEST_TURN,
            choose_hold: outcome == Outcome::Held,
            partition: if outcome == Outcome::Borrowing { "spare" } else { "live" }.into(),
            ..Batch::new(cluster, &owners, TURN)
        };
        Ok(Self { cluster, name, outcome, client, batch, rounds: Vec::new() })
    }

    fn take_turn(&mut self) -> Result<()> {
        let tally = self.client.submit(&self.batch)?;
        let tally = match self.outcome {
            Outcome::Refused => tally.all_refused()?,
            _ => tally.all_accepted()?,
        };
        if self.outcome == Outcome::Borrowing {
            ensure!(tally.notices == tally.accepted.len(), "a borrower had no notice");
            cancel_jobs(self.cluster, BORROWER);
        }
        self.rounds.push(median(&tally.seconds));
        let step = TURN % self.batch.owners.len();
        self.batch.owners.rotate_left(step);
        Ok(())
    }
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let jobs = bench.options.jobs;
    table(
        "A submission, end to end",
        &["Jobs queued", "Peer", "Time", "To plain Slurm", "To native"],
    );
    [0, jobs / 10, jobs].into_iter().try_for_each(|size| at_size(bench, size))
}

fn at_size(bench: &mut Bench, size: usize) -> Result<()> {
    let policy = every_limit("user_on_limit = true", &format!("{THEIR_LIMITS}{}", rules(OWNERS)));
    let clusters = [Peer::Plain, Peer::Native, Peer::Lua, Peer::Quota(&policy)].map(Peer::start);
    let [plain, native, lua, quota] = &clusters;
    native.sacctmgr(&format!("modify user {REFUSED} set MaxSubmitJobs=1"));
    for cluster in &clusters {
        bench.queues.load(cluster, size)?;
        fill_live(cluster);
    }
    let mut cases = [
        Case::new("plain Slurm", plain, Outcome::Accepted)?,
        Case::new("native, accepted", native, Outcome::Accepted)?,
        Case::new("native, refused", native, Outcome::Refused)?,
        Case::new("Lua, accepted", lua, Outcome::Accepted)?,
        Case::new("quota, accepted", quota, Outcome::Accepted)?,
        Case::new("quota, refused", quota, Outcome::Refused)?,
        Case::new("quota, borrowing", quota, Outcome::Borrowing)?,
        Case::new("quota, held", quota, Outcome::Held)?,
    ];
    // A user's first submission waits for the name service. The section `hook` times that.
    for case in cases.iter_mut().filter(|case| !case.name.starts_with("Lua")) {
        (0..case.batch.owners.len().div_ceil(TURN)).try_for_each(|_| case.take_turn())?;
        case.rounds.clear();
    }
    bench.settle()?;
    for round in 0..usize::from(bench.options.rounds) {
        // Steps that are coprime with the count give each case ever different neighbours.
        let step = [1, 3, 5, 7][round % 4];
        for turn in 0..cases.len() {
            let case = &mut cases[(round + turn * step) % cases.len()];
            case.take_turn().with_context(|| format!("{}, at {size} jobs", case.name))?;
        }
    }
    ensure!(held_jobs(quota, &format!("-u {HELD}")) > 0, "the jobs to be held were not");

    let [plain, native, native_refused, ..] = &cases;
    for case in &cases {
        let to_plain = ratio(&case.rounds, &plain.rounds);
        let native = if case.outcome == Outcome::Refused { native_refused } else { native };
        let to_native = times(ratio(&case.rounds, &native.rounds));
        row!(size, case.name, durations(&case.rounds), times(to_plain), to_native);
    }
    Ok(())
}
