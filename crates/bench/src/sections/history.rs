//! `squota replay`: its time and memory on a long history, and its model beside real daemons.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use quota_sandbox::{Cluster, built};
use serde_json::Value;

use crate::Bench;
use crate::report::{duration, median, percent, quantile, row, table, times};

const POLICIES: [(&str, &str); 6] = [
    ("Empty", ""),
    ("Users and groups, `reject`", "[user.'*']\njobs = 8\ncpus = 128\n[group.'*']\ncpus = 512"),
    (
        "The same, `hold`",
        "on_limit = 'hold'\n[user.'*']\njobs = 8\ncpus = 128\n[group.'*']\ncpus = 512",
    ),
    ("Soft limits", "on_limit = 'hold'\n[user.'*']\ncpus = { soft = 32, hard = 256 }"),
    (
        "`nodes` and `cpu_seconds`",
        "on_limit = 'hold'\n[user.'*']\nnodes = 8\ncpu_seconds = '2000h'",
    ),
    ("A backlog that only grows", "on_limit = 'hold'\n[user.'*']\ncpus = 64\n[total]\ncpus = 500"),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    bench.settle()?;
    speed(bench.options.jobs)?;
    model()
}

/// As `sacct -P` prints it: 500 users in 40 groups, a tenth of whom have half the jobs.
fn write_history(path: &Path, jobs: usize) -> Result<()> {
    let (mut file, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    writeln!(
        file,
        "JobID|User|Group|Account|Partition|Submit|Start|End|Timelimit|State|AllocTRES|NodeList"
    )?;
    let time = |seconds| jiff::Timestamp::from_second(seconds).map(|it| it.strftime("%FT%T"));
    for id in 1..=jobs {
        let users = if random.bool() { 50 } else { 500 };
        let (user, cpus, hours) = (random.u32(..users), 1 << random.u32(..7), 1 << random.u32(..4));
        let submit = 1_700_000_000 + 15 * id as i64;
        let start = submit + if random.bool() { 0 } else { random.i64(0..1800) };
        let (end, node) = (start + random.i64(1..hours * 3600), random.u32(..400));
        let nodes =
            if cpus > 32 { format!("n[{node:03}-{:03}]", node + 1) } else { format!("n{node:03}") };
        let (group, memory) = (user % 40, cpus * random.u32(1..5));
        writeln!(
            file,
            "{id}|user{user}|group{group}|account{group}|batch|{}|{}|{}|{hours:02}:00:00|COMPLETED|\
             billing={cpus},cpu={cpus},mem={memory}G,node={}|{nodes}",
            time(submit)?,
            time(start)?,
            time(end)?,
            cpus.div_ceil(32)
        )?;
    }
    Ok(file.flush()?)
}

/// The report, the CPU seconds and the peak MB of one replay.
fn replay(folder: &Path, policy: &str, history: &Path) -> Result<(Value, f64, f64)> {
    let (file, report) = (folder.join("draft.toml"), folder.join("report.json"));
    fs::write(&file, policy)?;
    let mut squota = Command::new(built("squota"));
    squota.args(["replay", "--json"]).arg(file).arg("--from").arg(history);
    let used = wait4::Wait4::wait4(&mut squota.stdout(File::create(&report)?).spawn()?)?;
    ensure!(used.status.success(), "squota replay failed");
    let seconds = (used.rusage.utime + used.rusage.stime).as_secs_f64();
    Ok((serde_json::from_slice(&fs::read(report)?)?, seconds, used.rusage.maxrss as f64 / 1e6))
}

fn speed(jobs: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [short, long] = ["short", "long"].map(|name| folder.path().join(name));
    write_history(&short, jobs)?;
    write_history(&long, 10 * jobs)?;
    let sizes = [jobs, 10 * jobs].map(|jobs| format!("{jobs} jobs"));
    let columns = ["Policy", "Refused or delayed", &sizes[0], &sizes[1], "Ratio", "Memory"];
    table("Replaying history, in CPU time", &columns);
    for (name, policy) in POLICIES {
        let (_, few, _) = replay(folder.path(), policy, &short)?;
        let (report, many, memory) = replay(folder.path(), policy, &long)?;
        let [all, refused, delayed] = ["jobs", "refused", "delayed"].map(|it| amount(&report[it]));
        let (share, memory) = (percent((refused + delayed) / all), format!("{memory:.0} MB"));
        row!(name, share, duration(few), duration(many), times(many / few), memory);
    }
    Ok(())
}

fn amount(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

const LIMITS: &str = "[user.'*']\njobs = 3\ncpus = 6\n[group.'*']\ncpus = 8";
const USERS: [&str; 4] = ["alice", "bob", "carol", "dave"];
const JOBS: u64 = 48;

/// Two clusters that run the same job can differ by this many seconds with no limit at all.
const JITTER: f64 = 3.0;

/// Submits a job every 2 s, and returns the wait of each that was accepted.
fn run_workload(cluster: &Cluster) -> BTreeMap<String, f64> {
    let (mut random, start) = (fastrand::Rng::with_seed(7), Instant::now());
    for job in 0..JOBS {
        sleep(Duration::from_secs(2 * job).saturating_sub(start.elapsed()));
        let (user, cpus, seconds) =
            (USERS[random.usize(..4)], random.u32(1..5), random.u32(10..30));
        cluster
            .user(user)
            .sbatch(&format!("-J {job} -n{cpus} -t1 -o /dev/null --wrap 'sleep {seconds}'"));
    }
    cluster.wait_up_to(Duration::from_secs(600), "every job has ended", || {
        cluster.queue().is_empty().then_some(())
    });
    let listed = cluster
        .admin()
        .run("SLURM_TIME_FORMAT=%s squeue -h -t completed -o '%j %V %S'")
        .succeeded()
        .stdout;
    let wait = |line: &str| {
        let [name, submit, start] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        Some((name.to_owned(), start.parse::<f64>().ok()? - submit.parse::<f64>().ok()?))
    };
    listed.lines().filter_map(wait).collect()
}

fn model() -> Result<()> {
    let policies = [String::new(), format!("on_limit = 'hold'\n{LIMITS}"), LIMITS.to_owned()];
    let start = |policy: &String| {
        Cluster::builder().conf("MinJobAge=3600").completion_log().policy(policy).start()
    };
    let clusters = policies.each_ref().map(start);
    let [free, held, rejected] = scope(|scope| {
        let runs = clusters.each_ref().map(|cluster| scope.spawn(|| run_workload(cluster)));
        runs.map(|run| run.join().ok().context("a workload failed"))
    });
    let (free, held, rejected) = (free?, held?, rejected?);
    let (history, folder) = (clusters[0].path("log/jobcomp.log"), tempfile::tempdir()?);
    let (hold, reject) = (
        replay(folder.path(), &policies[1], &history)?.0,
        replay(folder.path(), LIMITS, &history)?.0,
    );
    let added = held.iter().filter_map(|(job, wait)| Some(wait - free.get(job)?));
    let added: Vec<_> = added.filter(|&wait| wait > JITTER).collect();

    table(
        &format!("The model beside real daemons, on {JOBS} jobs"),
        &["Measure", "Real", "Replayed"],
    );
    row!("Refused under `reject`", free.len().abs_diff(rejected.len()), reject["refused"]);
    row!("Delayed under `hold`", added.len(), hold["delayed"]);
    for (name, real) in [
        ("median", median(&added)),
        ("p95", quantile(&added, 0.95)),
        ("longest", quantile(&added, 1.0)),
        ("total", added.iter().sum()),
    ] {
        row!(
            format!("Added wait, {name}"),
            format!("{real} s"),
            format!("{} s", hold["added_wait"][name])
        );
    }
    Ok(())
}
