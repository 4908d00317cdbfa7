//! Reads the plugin's charges from its refusals, and Slurm's allocations from `scontrol`.

use std::time::{Duration, Instant};

use quota_sandbox::{Cluster, Job, Output, User};

use super::sites::Site;

/// An amount of each of [`MEASURES`].
pub type Amounts = [u64; 5];

pub const MEASURES: [&str; 5] = ["nodes", "cpus", "memory", "gpus", "cpu_seconds"];
pub const NODES: usize = 0;
pub const MEMORY: usize = 2;
pub const SECONDS: usize = 4;

/// For each measure, a limit far above any real job's use, and a request for exactly that much.
/// It is refused as soon as alice has anything else, and the refusal says how much she has.
const PROBES: [(&str, &str); 5] = [
    ("1000", "-N1000 -t1 --mem=1"),
    ("60000", "-N1 -n60000 -t1 --mem=1"),
    ("'100T'", "-N1 -t1 --mem=100T"),
    ("10000", "-N1 -t1 --mem=1 --gres=gpu:10000"),
    ("360000000", "-N1 -n6000 -t1000 --mem=1"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Sbatch,
    Salloc,
}

pub struct Meter {
    pub cluster: Cluster,
}

impl Meter {
    /// The account `no-cpus` allows no CPUs, `nodes2` two nodes, and `full` no further job.
    pub fn start(site: &Site) -> Self {
        let mut policy = "on_limit = 'hold'\naccount.full.jobs = 1\n".to_owned();
        for (measure, (limit, _)) in MEASURES.iter().zip(PROBES) {
            let none = if *measure == "memory" { "'0M'" } else { "0" };
            policy += &format!("user.alice.{measure} = {limit}\n");
            policy += &format!("account.no-{measure}.{measure} = {none}\n");
        }
        policy.extend((1..=9).map(|nodes| format!("account.nodes{nodes}.nodes = {nodes}\n")));
        let mut partitions: Vec<_> =
            site.partitions.iter().map(|(name, rest)| format!("{name} Nodes=ALL {rest}")).collect();
        partitions[0] += " Default=YES";
        partitions.push("probe Nodes=ALL".into());
        let plan =
            site.file.iter().fold(Cluster::builder(), |it, (name, text)| it.file(name, text));
        let cluster = plan
            .policy(&policy)
            .select(site.select.0, site.select.1)
            .conf(site.conf)
            .conf("SchedulerParameters+=sched_min_interval=0")
            .nodes(site.nodes)
            .partitions(&partitions.iter().map(String::as_str).collect::<Vec<_>>())
            .start();
        cluster.user("bob").sbatch("-A full -H").accepted();
        Self { cluster }
    }

    fn alice(&self) -> User<'_> {
        self.cluster.user("alice")
    }

    fn submit(&self, tool: Tool, options: &str) -> Output<'_> {
        match tool {
            Tool::Sbatch => self.alice().sbatch(&format!("-o /dev/null {options}")),
            Tool::Salloc => self.alice().run(&format!("salloc --no-shell -I {options}")),
        }
    }

    /// What the hook charges the request on its fewest nodes; `None` if it is not even read.
    pub fn asked(&self, tool: Tool, options: &str, measure: usize) -> Option<u64> {
        let refusal = self.submit(tool, &format!("-A no-{} {options}", MEASURES[measure])).failed();
        amount_after("this job asks for ", &refusal.stderr)
    }

    /// Whether the plugin would keep the request waiting, as one that can run some day.
    pub fn is_possible(&self, options: &str) -> bool {
        let answer = self.alice().sbatch(&format!("--test-only -A full {options}"));
        !answer.stderr.contains("no nodes of its partition can hold this job")
    }

    /// What alice's jobs are charged now.
    pub fn charged(&self) -> Amounts {
        let probes =
            PROBES.map(|(_, ask)| format!("salloc --no-shell -I -p probe {ask} 2>&1; echo @"));
        let refusals = self.alice().run(&probes.join("; ")).stdout;
        let mut refusals = refusals.split('@');
        PROBES.map(|_| amount_after("user alice has ", refusals.next().unwrap()).unwrap_or(0))
    }

    /// What the request is charged as a pending job.
    pub fn charged_while_pending(&self, tool: Tool, options: &str) -> Amounts {
        let charged = match tool {
            Tool::Sbatch => {
                self.submit(tool, &format!("-H {options}")).accepted();
                self.charged()
            }
            Tool::Salloc => {
                let waiting = self.alice().start(&format!("salloc --no-shell -H {options}"));
                waiting.job();
                self.charged()
            }
        };
        self.clear("alice");
        charged
    }

    /// The job, if Slurm starts it.
    pub fn run(&self, tool: Tool, options: &str, expected: bool) -> Option<Job<'_>> {
        let job = Some(self.submit(tool, options)).filter(Output::success)?.accepted();
        (tool == Tool::Salloc || self.starts(&job, expected)).then_some(job)
    }

    /// Holds the job for these updates. Returns it and its charge after them, if Slurm then starts it.
    pub fn run_updated(&self, options: &str, updates: &[&str]) -> Option<(Job<'_>, Amounts)> {
        let held = self.submit(Tool::Sbatch, &format!("-H {options}"));
        let job = Some(held).filter(Output::success)?.accepted();
        for update in updates {
            // Only an operator may set this. An update that Slurm refuses may still be made in part.
            let user =
                if update.contains("TasksPerNode") { self.cluster.admin() } else { self.alice() };
            user.scontrol(&format!("update job {job} {update}"));
        }
        let pending = self.charged();
        self.alice().scontrol(&format!("release {job}"));
        self.starts(&job, false).then_some((job, pending))
    }

    /// Cancels the job if not. Some versions give a job that cannot start no reason, and some
    /// give one to a job that can, so one that is `expected` to start is waited for longer.
    fn starts(&self, job: &Job, expected: bool) -> bool {
        let patience = Instant::now() + Duration::from_secs(if expected { 60 } else { 4 });
        let started = self.cluster.wait_for("the scheduler has seen the job", || {
            let entry = job.entries().remove(0);
            let started = entry.state == "RUNNING";
            let is_stuck = !expected && entry.reason != "None" || Instant::now() > patience;
            (started || is_stuck).then_some(started)
        });
        if !started {
            self.clear("alice");
        }
        started
    }

    /// Cancels a user's jobs, and waits until their nodes are free.
    pub fn clear(&self, user: &str) {
        self.cluster.wait_until("the jobs are gone", || {
            let left = self.cluster.admin().run(&format!("scancel -u {user}; squeue -h -u {user}"));
            left.succeeded().stdout.is_empty()
        });
    }

    /// What Slurm says that a running job has.
    pub fn allocation(&self, job: &Job) -> Amounts {
        let shown = self.cluster.admin().scontrol(&format!("show job -d {job}")).succeeded().stdout;
        let number = |text: &str| text.parse::<u64>().unwrap_or_else(|_| panic!("{text}: {shown}"));
        let (mut memory, mut gpus) = (0, 0);
        for line in shown.lines().filter(|line| line.contains("CPU_IDs=")) {
            let ranges = field(line, "Nodes=").trim_matches(['n', '[', ']']).split(',');
            let ends = ranges.map(|range| range.split_once('-').unwrap_or((range, range)));
            let nodes: u64 = ends.map(|(first, last)| number(last) - number(first) + 1).sum();
            memory += nodes * number(field(line, "Mem="));
            // As in `gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:4)` or `gpu(CNT:2)`.
            for gres in field(line, "GRES=").split("gpu").skip(1) {
                let counted = gres.split("(IDX").next().unwrap().trim_end_matches([')', ',']);
                gpus += nodes * number(counted.rsplit(':').next().unwrap());
            }
        }
        let cpus = number(field(&shown, "NumCPUs="));
        let seconds =
            field(&shown, "TimeLimit=").split(':').fold(0, |sum, it| sum * 60 + number(it));
        [number(field(&shown, "NumNodes=")), cpus, memory, gpus, cpus * seconds]
    }
}

fn field<'a>(text: &'a str, lead: &str) -> &'a str {
    let value = text.split_whitespace().find_map(|word| word.strip_prefix(lead));
    value.unwrap_or_else(|| panic!("no {lead} in {text}"))
}

/// A count, or a size in MiB.
fn amount_after(lead: &str, text: &str) -> Option<u64> {
    let word = text.split_once(lead)?.1.split([' ', ';']).next()?;
    let digits = word.trim_end_matches(['M', 'G', 'T']);
    let scale = ["G", "T"].iter().position(|unit| word.ends_with(unit)).map_or(0, |at| at + 1);
    Some(digits.parse::<u64>().ok()? << (10 * scale))
}
