//! Runs a request as alice, and reads its size from Slurm and from `squota`.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use fastrand::Rng;
use quota_sandbox::{Cluster, Job, Output};
use serde_json::Value;

use super::requests::THEN;
use super::sites::Site;
use crate::checker::Record;

/// By the name of the limit. Memory is in MiB.
pub type Amounts = BTreeMap<&'static str, u64>;

/// `squota` shows usage only where there is a limit.
const ROOMY: &str = "on_limit = 'hold'
user.alice = { cpus = 9000, nodes = 9000, gpus = 9000, memory = '9000G' }
";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Sbatch,
    Salloc,
}

pub struct Request {
    pub tool: Tool,
    /// Its options, and any updates to the held job, with [`THEN`] between them.
    pub text: String,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} {}", self.tool, self.text)
    }
}

pub struct Meter {
    cluster: Cluster,
    allocates_memory: bool,
}

impl Meter {
    pub fn start(site: &Site) -> Self {
        let mut partitions: Vec<_> =
            site.partitions.iter().map(|(name, rest)| format!("{name} Nodes=ALL {rest}")).collect();
        partitions[0] += " Default=YES";
        partitions.push("others Nodes=ALL".into());
        let plan =
            site.file.iter().fold(Cluster::builder(), |it, (name, text)| it.file(name, text));
        let cluster = plan
            .policy(ROOMY)
            .select(site.select.0, site.select.1)
            .conf(site.conf)
            .conf("SchedulerParameters+=sched_min_interval=0")
            .nodes(site.nodes)
            .partitions(&partitions.iter().map(String::as_str).collect::<Vec<_>>())
            .start();
        Self { cluster, allocates_memory: site.select.1.contains("Memory") }
    }

    /// Gives the accounts `exact0`, `exact1`... these limits.
    pub fn limit_accounts<'a>(&self, limits: impl Iterator<Item = &'a Amounts>) {
        let mut policy = ROOMY.to_owned();
        for (index, amounts) in limits.enumerate() {
            for (name, amount) in amounts {
                let value =
                    if *name == "memory" { format!("'{amount}M'") } else { amount.to_string() };
                policy += &format!("account.exact{index}.{name} = {value}\n");
            }
        }
        if policy != self.cluster.read("etc/quota.toml") {
            self.cluster.set_policy(&policy);
        }
    }

    /// Has dave take a random part of each node, and returns the options of his jobs.
    pub fn fragment(&self, rng: &mut Rng) -> Vec<String> {
        let take = |node| {
            let (cpus, memory) = (rng.u8(1..8), rng.u32(1..9000));
            let gpus = ["", "", " --gres=gpu:1", " --gres=gpu:2"][rng.usize(..4)];
            let options = format!("-w n{node} -c{cpus} --mem={memory}{gpus}");
            let salloc = format!("salloc --no-shell -I -p others {options}");
            (rng.u8(..4) > 0 && self.cluster.user("dave").run(&salloc).success()).then_some(options)
        };
        (1..=4).filter_map(take).collect()
    }

    /// The record of the running job, or why it does not run.
    pub fn run(&self, request: &Request, account: &str, expected: bool) -> Result<Record, String> {
        let seen = self.cluster.log().len();
        let with_log = |cause: String| {
            let log = self.cluster.log();
            let ours = log[seen..].lines().filter(|line| line.contains("quota: "));
            ours.fold(cause, |text, line| format!("{text} {line}"))
        };
        let job = self.submit(request, account).map_err(with_log)?;
        self.wait_for_start(&job, expected).map_err(with_log)?;
        let record = Record::all(&self.cluster).into_iter().find(|it| it.id() == job.id);
        Ok(record.expect("a running job has a record"))
    }

    pub fn allocation(&self, job: &Record) -> Amounts {
        let given = job.allocation();
        let amounts = [("cpus", given.cpus), ("nodes", given.nodes), ("gpus", given.gpus)];
        let memory = self.allocates_memory.then_some(("memory", given.memory));
        amounts.into_iter().chain(memory).collect()
    }

    fn submit(&self, request: &Request, account: &str) -> Result<Job<'_>, String> {
        let alice = self.cluster.user("alice");
        let Some((options, updates)) = request.text.split_once(THEN) else {
            let options = format!("-A {account} {}", request.text);
            let answer = match request.tool {
                Tool::Sbatch => alice.sbatch(&format!("-o /dev/null {options}")),
                Tool::Salloc => alice.run(&format!("salloc --no-shell -I {options}")),
            };
            return Ok(checked(answer)?.accepted());
        };
        // It may be larger at first than in the end, so it moves to its account last.
        let job = checked(alice.sbatch(&format!("-o /dev/null -H {options}")))?.accepted();
        for update in updates.split(THEN) {
            // Only an operator may set this. An update that Slurm refuses may still be made in part.
            let user = if update.contains("TasksPerNode") { &self.cluster.admin() } else { &alice };
            user.scontrol(&format!("update job {job} {update}"));
        }
        checked(alice.scontrol(&format!("update job {job} Account={account}")))?;
        checked(alice.scontrol(&format!("release {job}")))?;
        Ok(job)
    }

    /// Some versions give a job that cannot start no reason, and some give one to a job that can,
    /// so one that is `expected` to start is waited for longer.
    fn wait_for_start(&self, job: &Job, expected: bool) -> Result<(), String> {
        let patience = Instant::now() + Duration::from_secs(if expected { 30 } else { 4 });
        self.cluster.wait_for("the scheduler has seen the job", || {
            let entry = job.entries().remove(0);
            let is_stuck = !expected && entry.reason != "None" || Instant::now() > patience;
            match entry.state.as_str() {
                "RUNNING" => Some(Ok(())),
                _ => is_stuck.then(|| Err(format!("it waits as {}", entry.reason))),
            }
        })
    }

    fn report(&self, arguments: &str) -> Value {
        let json = self.cluster.admin().squota(&format!("{arguments} --json")).succeeded().stdout;
        serde_json::from_str(&json).expect(&json)
    }

    /// What `squota` says that alice uses.
    pub fn usage(&self) -> Amounts {
        let report = self.report("-u alice");
        let rows = report["limits"].as_array().expect("rows");
        let used = |name| {
            let row = rows.iter().find(|row| row["scope"] == "user" && row["limit"] == name);
            (name, row.and_then(|row| row["used"].as_f64()).expect(name) as u64)
        };
        let memory = self.allocates_memory.then_some("memory");
        ["cpus", "nodes", "gpus"].into_iter().chain(memory).map(used).collect()
    }

    pub fn corrections(&self) -> u64 {
        self.report("metrics")["corrections"].as_u64().expect("a count of corrections")
    }

    /// Cancels a user's jobs, and waits until their nodes are free.
    pub fn clear(&self, user: &str) {
        self.cluster.wait_until("the jobs are gone", || {
            let left = self.cluster.admin().run(&format!("scancel -u {user}; squeue -h -u {user}"));
            left.succeeded().stdout.is_empty()
        });
    }
}

fn checked(answer: Output) -> Result<Output, String> {
    if answer.success() { Ok(answer) } else { Err(answer.stderr) }
}
