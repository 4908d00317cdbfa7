//! What a user of the storm does.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use fastrand::Rng;
use quota_sandbox::{QueueEntry, User};

const SHAPES: [&str; 12] = [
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
    "-p gpu --gres=gpu:1 -J gpus=1",
    "-p gpu --gres=gpu:1 -J gpus=1 -N1-2",
];

const UPDATES: [&str; 16] = [
    "NumCPUs=6",
    "NumTasks=4",
    "NumNodes=1",
    "NumNodes=2-2",
    "NumNodes=1-4",
    "CPUsPerTask=4",
    "MinCPUsNode=5",
    "NumTasks=1 CPUsPerTask=7 TimeMin=999",
    "Partition=gpu",
    "Partition=batch,gpu",
    "Account=lab",
    "Account=shop",
    "ArrayTaskThrottle=0",
    "ArrayTaskThrottle=5",
    "Nice=7",
    "Dependency=",
];

/// With more unfinished jobs than this a user seldom adds any. Otherwise requeues and single jobs
/// would keep everybody at `submitted`, and no array would get in.
const BUSY: usize = 6;

const PATIENCE_FOR_NODES: Duration = Duration::from_secs(15);

/// Counts of what users tried.
#[derive(Default)]
pub struct Diary {
    /// For each kind of command, how many were run and how many succeeded.
    commands: BTreeMap<&'static str, (usize, usize)>,
    /// By the id of the job, array or heterogeneous job.
    aimed_at: BTreeMap<String, usize>,
    /// Since when each job has waited for nothing but nodes.
    waiting: BTreeMap<String, Instant>,
}

impl Diary {
    pub fn merge(mut self, other: Self) -> Self {
        for (kind, (tried, done)) in other.commands {
            let sum = self.commands.entry(kind).or_default();
            *sum = (sum.0 + tried, sum.1 + done);
        }
        self.aimed_at = other.aimed_at.into_iter().fold(self.aimed_at, |mut all, (id, count)| {
            *all.entry(id).or_default() += count;
            all
        });
        self
    }

    pub fn commands_aimed_at(&self, family: &str) -> usize {
        self.aimed_at.get(family).copied().unwrap_or(0)
    }

    /// Also leaves the command and its answer in `work/commands`.
    fn run(&mut self, user: &User, kind: &'static str, target: Option<&str>, line: &str) {
        let logged = format!(
            "said=$({{ {line}; }} 2>&1); code=$?; umask 0; \
             echo $(date +%T.%3N) $USER \"{line}:\" $said >>commands; exit $code"
        );
        let done = user.run(&logged).success();
        let counts = self.commands.entry(kind).or_default();
        *counts = (counts.0 + 1, counts.1 + usize::from(done));
        if let Some(target) = target {
            *self.aimed_at.entry(family(target).to_owned()).or_default() += 1;
        }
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

pub fn act_until(end: Instant, user: &User, seed: u64) -> Diary {
    let (mut rng, mut diary) = (Rng::with_seed(seed), Diary::default());
    while Instant::now() < end {
        // A generator for each command keeps the later ones the same whatever the queue held.
        act(user, &mut rng.fork(), &mut diary);
        if rng.u8(..16) == 0 {
            give_up_on_hopeless_jobs(user, &mut diary);
        }
        thread::sleep(Duration::from_millis(rng.u64(..250)));
    }
    diary
}

fn act(user: &User, rng: &mut Rng, diary: &mut Diary) {
    let adds_jobs = rng.u8(..16) == 0 || user.squeue("--me -h -r").stdout.lines().count() <= BUSY;
    let (kind, states, command) = match rng.u8(if adds_jobs { 0 } else { 9 }..20) {
        0..9 => return submit(user, rng, diary),
        9 => ("cancel", "PD,R", "scancel ID".to_owned()),
        10..14 => ("update", "PD", format!("scontrol update job=ID {}", pick(rng, &UPDATES))),
        14 => ("shrink", "R", "scontrol update job=ID NumNodes=1".to_owned()),
        15 => ("hold", "PD", "scontrol hold ID".to_owned()),
        16 | 17 => {
            ("release", "PD", "scontrol release ID; scontrol update job=ID StartTime=now".into())
        }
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
        diary.run(user, kind, Some(id), &command.replace("ID", id));
    }
}

/// One of the user's latest jobs, tasks or components in these states.
fn own_job(user: &User, rng: &mut Rng, states: &str) -> Option<String> {
    let listing = user.squeue(&format!("--me -h -r -t {states} -S -V -o %i")).stdout;
    rng.choice(listing.lines().take(30).collect::<Vec<_>>()).map(String::from)
}

fn submit(user: &User, rng: &mut Rng, diary: &mut Diary) {
    let common = format!("-o /dev/null -t5 -A {}", pick(rng, &["lab", "shop"]));
    let (shape, seconds) = (pick(rng, &SHAPES), rng.u8(1..4));
    let (kind, more) = match rng.u8(..16) {
        0..3 => ("array", format!("-a 1-{}{}", rng.u8(2..7), pick(rng, &["", "%2", "%4"]))),
        3 | 4 => ("heterogeneous", format!(": {common} -J nap {}", pick(rng, &SHAPES[..5]))),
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
    diary.run(user, kind, None, &format!("sbatch {common} {shape} {more} nap {seconds}"));
}

/// Lifts the owner's hold or delay, or cancels a job that an update has left unable to run.
pub fn stop_holding_back(owner: &User, job: &QueueEntry, diary: &mut Diary) {
    let id = &job.id;
    let command = match job.reason.as_str() {
        "BeginTime" => format!("scontrol update job={id} StartTime=now"),
        "BadConstraints" | "PartitionConfig" | "PartitionNodeLimit" => {
            format!("scancel {}", family(id))
        }
        reason if reason == "JobHeldUser" || reason.contains("requeued") => {
            format!("scontrol release {id}")
        }
        // Slurm applied a part of an update, and no wait would make room for the result.
        reason if reason.ends_with("TooLarge") => {
            return diary.run(owner, "too-large", None, &format!("scancel {}", family(id)));
        }
        _ => return,
    };
    diary.run(owner, "tidy", Some(id), &command);
}

/// Slurm accepts a heterogeneous job whose components want the same nodes, and keeps those nodes for
/// it for ever. It also keeps a job of several partitions that an update has made impossible.
pub fn give_up_on_hopeless_jobs(user: &User, diary: &mut Diary) {
    let listing = user.squeue("--me -h -t PD -o '%i %r'").stdout;
    let jobs = listing.lines().filter_map(|line| line.split_once(' '));
    let leaders = jobs.map(|(id, reason)| (id.trim_end_matches("+0"), reason));
    let leaders = leaders.filter(|(id, _)| !id.contains(['+', '[']));
    // Without slurmdbd, 23.11 now and then gives any job the last of these.
    let for_nodes = ["None", "Priority", "Resources", "InvalidAccount"];
    let waiting = leaders.filter(|(_, reason)| for_nodes.contains(reason));
    let before = std::mem::take(&mut diary.waiting);
    for (id, _) in waiting {
        let since = before.get(id).copied().unwrap_or_else(Instant::now);
        diary.waiting.insert(id.to_owned(), since);
        if since.elapsed() > PATIENCE_FOR_NODES {
            diary.run(user, "give-up", None, &format!("scancel {id}"));
        }
    }
}
