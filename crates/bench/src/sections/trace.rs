//! What soft limits are worth: stretches of a real workload, time-compressed, each on four clusters side by side.

use std::collections::HashMap;
use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use quota_sandbox::Cluster;

use super::chart::{self, Panel};
use super::workload::{CLUSTER_CPUS, DAY, HIGH_LIMIT, LOW_LIMIT, STRETCH, Stretch};
use crate::Options;
use crate::client::{Batch, Client};
use crate::report::{number, quantile, row, table, times};
use crate::site::{OWNERS, Peer};

/// When the replay stops, in the log's time. A job that has not started has waited until then.
const END: f64 = 1.5 * STRETCH;
const HOUR: f64 = 3600.0;
const STRETCHES: usize = 3;
const SCHEDULER: &str =
    "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1,bf_resolution=1";

/// When a job ran, by its own account, in the log's time.
#[derive(Clone, Copy, Default)]
struct Run {
    start: Option<f64>,
    end: Option<f64>,
}

impl Run {
    fn span(&self) -> (f64, f64) {
        (self.start.unwrap_or(END).min(END), self.end.unwrap_or(END).min(END))
    }
}

/// Waits are in hours: the mean, and the 95th percentile.
struct Outcome {
    utilisation: f64,
    all: [f64; 2],
    light: [f64; 2],
    heavy: [f64; 2],
    unstarted: usize,
    peak_cpus: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let log = options.trace.as_ref().context("give the workload log with --trace")?;
    let stretches = Stretch::choose(log, STRETCHES).with_context(|| log.display().to_string())?;
    let speed = STRETCH / f64::from(options.trace_seconds);
    let names = [
        "No limits".to_owned(),
        format!("Native: hard {LOW_LIMIT} CPUs"),
        format!("quota: hard {LOW_LIMIT}"),
        format!("quota: soft {LOW_LIMIT}, hard {HIGH_LIMIT}"),
    ];
    let sites: Vec<_> = stretches.iter().map(|_| start_peers()).collect();
    let outcomes = thread::scope(|scope| {
        let pairs =
            stretches.iter().zip(&sites).flat_map(|(it, site)| site.iter().map(move |c| (it, c)));
        let replays = Vec::from_iter(pairs.map(|(stretch, cluster)| {
            scope.spawn(move || Ok(summarise(stretch, &replay(cluster, stretch, speed)?)))
        }));
        replays
            .into_iter()
            .map(|it| it.join().expect("a replay failed"))
            .collect::<Result<Vec<_>>>()
    })?;
    for (stretch, outcomes) in stretches.iter().zip(outcomes.chunks(names.len())) {
        print(&title(stretch, speed), &names, outcomes);
        let limits = [CLUSTER_CPUS, LOW_LIMIT, LOW_LIMIT, HIGH_LIMIT];
        for ((name, outcome), limit) in names.iter().zip(outcomes).zip(limits) {
            ensure!(outcome.peak_cpus <= limit, "{name}: a user had {} CPUs", outcome.peak_cpus);
        }
    }
    draw(options, &title(&stretches[0], speed), &names, &outcomes[..names.len()])
}

fn start_peers() -> [Cluster; 4] {
    let policy = |cpus: String| format!("on_limit = 'hold'\n[user.'*']\ncpus = {cpus}");
    let hard = policy(LOW_LIMIT.to_string());
    let soft = policy(format!("{{ soft = {LOW_LIMIT}, hard = {HIGH_LIMIT} }}"));
    let clusters =
        [Peer::Plain, Peer::Native, Peer::Quota(&hard), Peer::Quota(&soft)].map(|peer| {
            let node = format!("CPUs={} RealMemory=16000", CLUSTER_CPUS / 4);
            peer.start_site(peer.site().nodes(&[(4, &node)]).conf(SCHEDULER))
        });
    clusters[1].sacctmgr(&format!("modify user where account=lab set GrpTRES=cpu={LOW_LIMIT}"));
    clusters
}

fn title(stretch: &Stretch, speed: f64) -> String {
    format!(
        "{} jobs of {} users ({} heavy), {} days from day {} of the log, {:.0}% load, at {speed:.0}x speed",
        stretch.jobs.len(),
        stretch.users().len(),
        stretch.heavy_users().len(),
        STRETCH / DAY,
        stretch.first_day,
        100.0 * stretch.load(),
    )
}

fn draw(options: &Options, title: &str, names: &[String], outcomes: &[Outcome]) -> Result<()> {
    let panel = |title, value: fn(&Outcome) -> f64| Panel {
        title,
        values: outcomes.iter().map(value).collect(),
    };
    let rows = [
        [panel("Utilisation, %", |o| o.utilisation), panel("Everyone: mean wait, h", |o| o.all[0])],
        [
            panel("Light users: mean wait, h", |o| o.light[0]),
            panel("Light users: 95th percentile, h", |o| o.light[1]),
        ],
        [
            panel("Heavy users: mean wait, h", |o| o.heavy[0]),
            panel("Heavy users: 95th percentile, h", |o| o.heavy[1]),
        ],
    ];
    fs::write(&options.chart, chart::draw(title, names, &rows))
        .with_context(|| options.chart.display().to_string())?;
    eprintln!("bench: drew {}", options.chart.display());
    Ok(())
}

fn replay(cluster: &Cluster, stretch: &Stretch, speed: f64) -> Result<Vec<Run>> {
    let mut client = Client::connect(cluster)?;
    let users: Vec<_> = stretch.users().into_keys().collect();
    ensure!(users.len() <= OWNERS, "the stretch has more than {OWNERS} users");
    let events = cluster.path("work/events").display().to_string();
    cluster.admin().run("umask 0; : >events").succeeded();
    let (start, epoch) = (Instant::now(), SystemTime::now().duration_since(UNIX_EPOCH)?);
    let sleep_until =
        |time: f64| sleep(Duration::from_secs_f64(time / speed).saturating_sub(start.elapsed()));

    for (index, job) in stretch.jobs.iter().enumerate() {
        let seconds = job.runtime / speed;
        let note = |event| format!("echo {index} {event} $EPOCHREALTIME >>{events}\n");
        let owner = format!("u{}", users.partition_point(|&user| user < job.user));
        let batch = Batch {
            script: format!("#!/bin/bash\n{}sleep {seconds:.3}\n{}", note("start"), note("end")),
            cpus: job.cpus,
            minutes: (seconds / 60.0) as u32 + 1,
            ..Batch::new(cluster, &[owner], 1)
        };
        sleep_until(job.submitted);
        client.submit(&batch)?.all_accepted()?;
    }
    sleep_until(END);

    let mut runs = vec![Run::default(); stretch.jobs.len()];
    for line in cluster.read("work/events").lines() {
        if let [index, event, time] = line.split(' ').collect::<Vec<_>>()[..] {
            let run = &mut runs[index.parse::<usize>()?];
            let time = (time.parse::<f64>()? - epoch.as_secs_f64()) * speed;
            *if event == "start" { &mut run.start } else { &mut run.end } = Some(time);
        }
    }
    Ok(runs)
}

fn summarise(stretch: &Stretch, runs: &[Run]) -> Outcome {
    let heavy = stretch.heavy_users();
    let jobs = || stretch.jobs.iter().zip(runs.iter().map(Run::span));
    let waits = |wanted: &dyn Fn(u32) -> bool| {
        let theirs = jobs().filter(|(job, _)| wanted(job.user));
        let hours: Vec<_> =
            theirs.map(|(job, (start, _))| (start - job.submitted) / HOUR).collect();
        [hours.iter().sum::<f64>() / hours.len() as f64, quantile(&hours, 0.95)]
    };
    let busy =
        jobs().map(|(job, (start, end))| (end.min(STRETCH) - start).max(0.0) * f64::from(job.cpus));

    let mut changes: Vec<_> = jobs()
        .flat_map(|(job, (start, end))| {
            [(start, i64::from(job.cpus), job.user), (end, -i64::from(job.cpus), job.user)]
        })
        .collect();
    changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut in_use = HashMap::<u32, i64>::new();
    let levels = changes.iter().map(|&(_, cpus, user)| {
        let level = in_use.entry(user).or_default();
        *level += cpus;
        *level
    });

    Outcome {
        utilisation: 100.0 * busy.sum::<f64>() / (STRETCH * f64::from(CLUSTER_CPUS)),
        all: waits(&|_| true),
        light: waits(&|user| !heavy.contains(&user)),
        heavy: waits(&|user| heavy.contains(&user)),
        unstarted: runs.iter().filter(|run| run.start.is_none()).count(),
        peak_cpus: levels.max().unwrap_or(0) as u32,
    }
}

fn print(title: &str, names: &[String], outcomes: &[Outcome]) {
    table(
        &format!("Replay of {title}"),
        &[
            "Limits per user",
            "Utilisation while jobs arrive",
            "All: mean, p95 wait",
            "Light users",
            "Heavy users",
            "Not started by the end",
            "Most CPUs of one user",
        ],
    );
    for (name, outcome) in names.iter().zip(outcomes) {
        let [all, light, heavy] = [outcome.all, outcome.light, outcome.heavy]
            .map(|[mean, p95]| format!("{} h, {} h", number(mean), number(p95)));
        let utilisation = format!("{:.1}%", outcome.utilisation);
        row!(name, utilisation, all, light, heavy, outcome.unstarted, outcome.peak_cpus);
    }
    let [_, native, hard, soft] = outcomes else { return };
    println!(
        "\nTo native limits: with hard ones, utilisation {} and mean wait {}; with soft ones, heavy \
         users' mean wait {} and light users' {}.",
        times(hard.utilisation / native.utilisation),
        times(hard.all[0] / native.all[0]),
        times(soft.heavy[0] / native.heavy[0]),
        times(soft.light[0] / native.light[0]),
    );
}

#[cfg(test)]
mod tests {
    use super::super::workload::Job;
    use super::*;

    #[test]
    fn a_job_that_never_starts_waits_to_the_end_and_uses_nothing() {
        let job = Job { submitted: 0.0, runtime: DAY, cpus: 60, user: 7 };
        let ran = |start: f64| Run { start: Some(start * DAY), end: Some((start + 1.0) * DAY) };
        let runs = [ran(0.0), ran(0.5), ran(1.5), Run::default()];
        let outcome = summarise(&Stretch { first_day: 0, jobs: vec![job; 4] }, &runs);
        assert_eq!(outcome.all, [48.0, 144.0]);
        assert_eq!((outcome.utilisation, outcome.unstarted, outcome.peak_cpus), (18.75, 1, 120));
    }
}
