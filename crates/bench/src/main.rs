//! `make bench`: the plugin beside its peers, on real daemons. Prints Markdown.

mod client;
mod probes;
mod report;
mod sections;
mod site;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::{Parser, ValueEnum};

use site::{OWNERS, Queues};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Section {
    /// A submission end to end, beside plain Slurm, native limits and Lua
    Submit,
    /// Time inside the hook with many users and rules; a restart and a reload
    Hook,
    /// Others' submissions while one user retries at a pool limit
    Retry,
    /// Others' submissions while one user runs squota in loops, beside loops of squeue
    Queries,
    /// The governor with most jobs held: CPU, lock holds and time to release; each squota command
    Governor,
    /// Short jobs finished per second, beside native MaxJobs
    Throughput,
    /// Slurm's scheduling cycles with half the queue size blocked by limits
    Scheduler,
    /// The plugin's memory per job
    Memory,
    /// Array updates, heterogeneous jobs, partition lists and many nodes
    Shapes,
    /// Time inside each hook as jobs run through a limit: many shapes, subsets and accounts
    Starts,
    /// An idle controller with many arrays waiting, beside plain Slurm
    Arrays,
    /// `squota replay` on a long history
    History,
    /// Each page of `squota web` with many users, rules and jobs
    Web,
    /// One user with every job, many users with ten each, and ten times the jobs (only when named)
    Growth,
    /// The heap over ten times the queue size in submissions (only when named)
    Endurance,
    /// What soft limits are worth on a real workload (only with --trace)
    Trace,
}

/// Measures the plugin beside its peers. Needs root and a quiet machine.
#[derive(Parser)]
struct Options {
    /// What to measure [default: all but growth and endurance]
    sections: Vec<Section>,
    /// The longest queue, a multiple of 2000. The counts of users, rules and nodes are a tenth of it
    #[arg(long, default_value_t = 100_000)]
    jobs: usize,
    /// How many turns each peer takes
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The longest wait for the machine to fall idle before a measurement, in seconds
    #[arg(long, default_value_t = 60)]
    settle: u64,
    /// Keep the long queues here for later runs; it must be on the file system of TMPDIR
    #[arg(long, value_name = "DIR")]
    keep_queues: Option<PathBuf>,
    /// A gzipped log of a 240-CPU cluster in Standard Workload Format: HPC2N-2002-2.2-cln.swf.gz
    #[arg(long)]
    trace: Option<PathBuf>,
    /// How long the replay's jobs take to arrive, in seconds; it ends after half as long again
    #[arg(long, default_value_t = 240)]
    trace_seconds: u32,
    /// Where the replay's chart goes
    #[arg(long, default_value = "target/soft-limits.svg")]
    chart: PathBuf,
    /// Be the libslurm client
    #[arg(long, hide = true)]
    serve: bool,
}

/// What the sections share.
struct Bench {
    options: Options,
    queues: Queues,
}

impl Bench {
    fn settle(&self) -> Result<()> {
        probes::settle(Duration::from_secs(self.options.settle))
    }

    fn run(&mut self, section: Section) -> Result<()> {
        match section {
            Section::Submit => sections::submit::run(self),
            Section::Hook => sections::hook::run(self),
            Section::Retry => sections::retry::run(self),
            Section::Queries => sections::queries::run(self),
            Section::Governor => sections::governor::run(self),
            Section::Throughput => sections::scheduling::throughput(self),
            Section::Scheduler => sections::scheduling::cycles(self),
            Section::Memory => sections::memory::per_job(self),
            Section::Shapes => sections::shapes::run(self),
            Section::Starts => sections::starts::run(self),
            Section::Arrays => sections::arrays::run(self),
            Section::History => sections::history::run(self),
            Section::Web => sections::web::run(self),
            Section::Growth => sections::growth::run(self),
            Section::Endurance => sections::memory::endurance(self),
            Section::Trace => sections::trace::run(&self.options),
        }
    }
}

fn describe_machine() -> Result<()> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find(|line| line.starts_with("model name"));
    let model = model.and_then(|line| line.split_once(": ")).map_or("unnamed CPU", |pair| pair.1);
    let (major, minor) = quota_sandbox::slurm_version();
    let cores = std::thread::available_parallelism()?;
    let state = std::env::temp_dir();
    println!("Slurm {major}.{minor:02}, {cores} cores ({model}), state in {}.", state.display());
    println!("Figures are medians, with quartiles in brackets. Ratios are taken round by round.");
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.serve {
        return client::serve();
    }
    let jobs = options.jobs;
    ensure!(jobs > 0 && jobs % (10 * OWNERS) == 0, "--jobs must be a multiple of {}", 10 * OWNERS);
    let mut sections = options.sections.clone();
    if sections.is_empty() {
        sections.extend(Section::value_variants().iter().filter(|section| match section {
            Section::Growth | Section::Endurance => false,
            Section::Trace => options.trace.is_some(),
            _ => true,
        }));
    }

    describe_machine()?;
    let queues = Queues::new(&[jobs / 10, jobs / 2, jobs], options.keep_queues.clone());
    let mut bench = Bench { options, queues };
    let mut failed = Vec::new();
    for section in sections {
        let start = Instant::now();
        // The sandbox reports trouble by panicking; the other sections are still worth having.
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| bench.run(section))) {
            Ok(Ok(())) => eprintln!("bench: {section:?} took {} s", start.elapsed().as_secs()),
            Ok(Err(error)) => failed.push(format!("{section:?}: {error:#}")),
            Err(_) => failed.push(format!("{section:?}: see the message above")),
        }
    }
    if !failed.is_empty() {
        bail!("these sections failed:\n{}", failed.join("\n"));
    }
    Ok(())
}
