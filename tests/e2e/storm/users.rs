//! What a user of the storm does.

use std::collections::BTreeMap;
use std::sync::RwLock;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use fastrand::Rng;
use quota_sandbox::User;

use crate::checker::Snapshot;

const SHAPES: [&str; 14] = [
    "",
    "-n2",
    "-n5",
    "-c3",
    "-N2 -n4",
    "-N1-3",
    "-N1-4 --ntasks-per-node=3",
    "-N1-2 --exclusive",
    "-p batch,gpu -n2",
    "-p gpu,batch -N1-2",
    "-p gpu --gres=gpu:1",
    "-p gpu --gres=gpu:1 -N1-2",
    "-p gpu --gres=gpu:1 --exclusive",
    "-p gpu --gpus=2 -N1",
];

const RESIZES: [&str; 12] = [
    "NumCPUs=6",
    "NumTasks=4",
    "NumNodes=1",
    "NumNodes=2-2",
    "NumNodes=1-4",
    "CPUsPerTask=4",
    "MinCPUsNode=5",
    "NumTasks=1 CPUsPerTask=7 TimeMin=999",
    "Partition=gpu",
    "Gres=gpu:2",
    "Gres=gpu:a100:1",
    "Gres=gpu:a100:2",
];

const UPDATES: [&str; 14] = [
    "Partition=batch,gpu",
    "Account=lab",
    "Account=shop",
    "QOS=normal",
    "QOS=debug",
    "QOS=scavenger",
    "QOS=debug TimeLimit=3",
    "TimeLimit=2",
    "TimeLimit=90",
    "Licenses=solver:3",
    "ArrayTaskThrottle=0",
    "ArrayTaskThrottle=5",
    "Nice=7",
    "Dependency=",
];

/// Slurm allows an owner only some of these while the job runs.
const LATE_UPDATES: [&str; 4] = ["TimeLimit=3", "TimeLimit=90", "QOS=scavenger", "Licenses="];

/// With more unfinished jobs than this a user seldom adds any. Otherwise requeues and single jobs
/// would keep everybody at `submitted`, and no array would get in.
const BUSY: usize = 6;

/// Slurm writes the throttle, and only then refuses the update, without asking the plugin.
const LIFT_THROTTLE: &str =
    "seq 10 | xargs -I@ scontrol update job=ID ArrayTaskThrottle=0 AdminComment=x";

/// Counts of what users tried.
#[derive(Default)]
pub struct Diary {
    /// For each kind of command, how many were run and how many succeeded.
    commands: BTreeMap<&'static str, (usize, usize)>,
}

impl Diary {
    pub fn merge(mut self, other: Self) -> Self {
        for (kind, (tried, done)) in other.commands {
            let sum = self.commands.entry(kind).or_default();
            *sum = (sum.0 + tried, sum.1 + done);
        }
        self
    }

    /// Also leaves the command and its answer in `work/commands`.
    fn run(&mut self, user: &User, kind: &'static str, line: &str) {
        let logged = format!(
            "said=$({{ {line}; }} 2>&1); code=$?; umask 0; \
             echo $(date +%T.%3N) $USER \"{line}:\" $said >>commands; exit $code"
        );
        let done = user.run(&logged).success();
        let counts = self.commands.entry(kind).or_default();
        *counts = (counts.0 + 1, counts.1 + usize::from(done));
    }
}

impl fmt::Display for Diary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("succeeded:")?;
        let mut kinds = self.commands.iter();
        kinds.try_for_each(|(kind, (tried, done))| write!(f, " {kind} {done}/{tried}"))
    }
}

fn family(id: &str) -> &str {
    id.split(['_', '+']).next().unwrap_or(id)
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Acts under a read lock on `end`, so that whoever takes the write lock makes a lull.
pub fn act_until(end: &RwLock<Instant>, user: &User, seed: u64) -> Diary {
    let (mut rng, mut diary) = (Rng::with_seed(seed), Diary::default());
    loop {
        let end = end.read().unwrap();
        if Instant::now() >= *end {
            return diary;
        }
        // A generator for each command keeps the later ones the same whatever the queue held.
        act(user, &mut rng.fork(), &mut diary);
        drop(end);
        thread::sleep(Duration::from_millis(rng.u64(..250)));
    }
}

fn act(user: &User, rng: &mut Rng, diary: &mut Diary) {
    let adds_jobs = rng.u8(..16) == 0 || user.squeue("--me -h -r").stdout.lines().count() <= BUSY;
    let update = |change: &str| format!("scontrol update job=ID {change}");
    let resize = |change| {
        format!("{} && {}", update(&format!("Comment={}", Snapshot::RESIZED)), update(change))
    };
    let (kind, states, command) = match rng.u8(if adds_jobs { 0 } else { 9 }..24) {
        0..9 => return submit(user, rng, diary),
        9 => ("cancel", "PD,R", "scancel ID".to_owned()),
        10 | 11 => ("resize", "PD", resize(pick(rng, &RESIZES))),
        12 | 13 | 21 => ("update", "PD", update(pick(rng, &UPDATES))),
        14 => ("shrink", "R", resize("NumNodes=1")),
        15 => ("hold", "PD", "scontrol hold ID".to_owned()),
        16 | 17 => {
            ("release", "PD", "scontrol release ID; scontrol update job=ID StartTime=now".into())
        }
        18 | 19 => return lift_throttle(user, rng, diary),
        20 => ("late-update", "R", update(pick(rng, &LATE_UPDATES))),
        _ => {
            let verb = pick(rng, &["requeue", "requeue", "requeuehold"]);
            (
                "requeue",
                if adds_jobs { "R,CD,CA" } else { "R" },
                format!("scontrol {verb} ID && scontrol update job=ID StartTime=now"),
            )
        }
    };
    if let Some(id) = own_job(user, rng, states) {
        let id = if rng.bool() { family(&id) } else { &id };
        diary.run(user, kind, &command.replace("ID", id));
    }
}

fn lift_throttle(user: &User, rng: &mut Rng, diary: &mut Diary) {
    let listing = user.squeue("--me -h -t PD -o %i").stdout;
    if let Some(array) = rng.choice(Vec::from_iter(listing.lines().filter(|id| id.contains('_')))) {
        diary.run(user, "lift-throttle", &LIFT_THROTTLE.replace("ID", family(array)));
    }
}

/// One of the user's latest jobs, tasks or components in these states.
fn own_job(user: &User, rng: &mut Rng, states: &str) -> Option<String> {
    let listing = user.squeue(&format!("--me -h -r -t {states} -S -V -o %i")).stdout;
    rng.choice(listing.lines().take(30).collect::<Vec<_>>()).map(String::from)
}

fn submit(user: &User, rng: &mut Rng, diary: &mut Diary) {
    // Far enough apart that some jobs may use a share that is set aside, and others may not.
    let minutes = pick(rng, &["3", "10", "10", "60"]);
    let qos = pick(rng, &["normal", "normal", "normal", "normal", "debug", "scavenger"]);
    let common = format!("-o /dev/null -t{minutes} -q {qos} -A {}", pick(rng, &["lab", "shop"]));
    let licenses = pick(rng, &["", "", "", "-L solver:1", "-L solver:2"]);
    let (mut shape, seconds) = (pick(rng, &SHAPES), rng.u8(1..4));
    let (kind, more) = match rng.u8(..16) {
        0..3 => ("array", format!("-a 1-{}{}", rng.u8(2..7), pick(rng, &["", "%2", "%4"]))),
        // Slurm accepts components that need the same nodes, and never starts them. These do not.
        3 | 4 => {
            let gpu = "-p gpu --gres=gpu:1";
            shape = pick(rng, &["", "-n2", "-N2 -n4", "-N1-2", gpu]);
            ("heterogeneous", format!(": {common} -J nap {}", pick(rng, &["", "-n5", "-c3", gpu])))
        }
        5 | 6 => {
            let condition = pick(rng, &["afterany", "afterok", "after"]);
            let other = own_job(user, rng, "PD,R");
            (
                "dependent",
                other.map_or(String::new(), |id| format!("-d {condition}:{}", family(&id))),
            )
        }
        7 => ("deferred", pick(rng, &["--hold", "--begin=now+3"]).to_owned()),
        8 => ("test-only", "--test-only".to_owned()),
        _ => ("plain", String::new()),
    };
    diary.run(user, kind, &format!("sbatch {common} {licenses} {shape} {more} nap {seconds}"));
}
