//! The plugin's own clock under a large policy: the hook, a restart and a reload.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::Metrics;
use crate::report::{duration, durations, row, seconds_of, table, times};
use crate::site::{OWNERS, Peer, every_limit, fill_live, occupy, rules, users, with_users};

const SUBMITTERS: usize = 3000;
/// By each owner. The first opens their totals, and shows in the p99.
const EACH: usize = 3;
const REPEATS: usize = 3;

pub fn run(bench: &mut Bench) -> Result<()> {
    let (jobs, count) = (bench.options.jobs, bench.options.jobs / 10);
    let policy = every_limit("", &format!("[user.alice]\njobs = 1\n{}", rules(count)));
    let peer = Peer::Quota(&policy);
    let cluster = with_users(peer.site_with_spare(), count).start();
    fill_live(&cluster);

    table(
        &format!("Inside the hook, with {count} users and {count} rules"),
        &["Jobs queued", "Median", "p99", "Median to empty"],
    );
    let owners: Vec<_> = users(count).into_iter().step_by(count.div_ceil(SUBMITTERS)).collect();
    let (median_time, p99) = hook_times(bench, &cluster, &owners, 1)?;
    row!("0; each user's first, with a name look-up", duration(median_time), duration(p99), "");
    cluster.cancel_all();
    cluster.controller().restart();

    let mut empty = None;
    for size in [0, jobs / 10, jobs] {
        bench.queues.load(&cluster, size)?;
        fill_live(&cluster);
        // Asking about users has the plugin look them up.
        for some in users(count).chunks(100) {
            cluster.admin().squota(&format!("-u {}", some.join(",")));
        }
        let (median, p99) = hook_times(bench, &cluster, &owners, EACH)?;
        let growth = median / *empty.get_or_insert(median);
        row!(size, duration(median), duration(p99), times(growth));
    }

    table(
        &format!("squota, with {count} users of whom {} have jobs", owners.len()),
        &["Command", "Time"],
    );
    for arguments in ["-u u1", "--all", "metrics"] {
        let run = |_| seconds_of(|| drop(cluster.admin().squota(arguments).succeeded()));
        row!(
            format!("`squota {arguments}`"),
            durations(&(0..REPEATS).map(run).collect::<Vec<_>>())
        );
    }

    occupy(&cluster, "alice", "-p spare");
    let (mut ready, mut reload, mut noticed, mut misjudged) = (vec![], vec![], vec![], [0, 0]);
    for edition in 0..REPEATS {
        cluster.controller().stop();
        misjudged[0] += misjudged_during(&cluster, || cluster.controller().start())?;
        ready.push(Metrics::read(&cluster).ready_seconds()?);
        let edited = format!("{policy}[user.bob]\njobs = {}\n", 1_000_000 + edition);
        misjudged[1] += misjudged_during(&cluster, || {
            noticed.push(seconds_of(|| cluster.set_policy(&edited)));
        })?;
        reload.push(Metrics::read(&cluster).reload_seconds()?);
    }
    table(
        &format!("A restart and a reload, with {jobs} jobs and {count} rules"),
        &["Measure", "Time", "Submissions misjudged"],
    );
    for (name, seconds, wrong) in [
        ("Ready after a restart", ready, misjudged[0]),
        ("A policy reload", reload, misjudged[1]),
        ("From saving the file to its being in force", noticed, misjudged[1]),
    ] {
        row!(name, durations(&seconds), wrong);
    }
    drop(cluster);
    without_limits(bench)
}

/// What it costs only to read a request and its record, and to keep track of the job.
fn without_limits(bench: &mut Bench) -> Result<()> {
    table("Inside the hook, under an empty policy", &["Jobs queued", "Median"]);
    let cluster = Peer::Quota("").start();
    for size in [0, bench.options.jobs] {
        bench.queues.load(&cluster, size)?;
        fill_live(&cluster);
        row!(size, duration(hook_times(bench, &cluster, &users(OWNERS), 10)?.0));
    }
    Ok(())
}

/// The median and the 99th percentile since the controller started, after `each` submissions by each owner.
fn hook_times(
    bench: &Bench,
    cluster: &Cluster,
    owners: &[String],
    each: usize,
) -> Result<(f64, f64)> {
    bench.settle()?;
    let batch = Batch::new(cluster, owners, each * owners.len());
    Client::connect(cluster)?.submit(&batch)?.all_accepted().with_context(|| cluster.report())?;
    let metrics = Metrics::read(cluster);
    Ok((metrics.seconds("hook", 0.5)?, metrics.seconds("hook", 0.99)?))
}

/// While `event` happens, alice keeps trying at her limit and bob keeps submitting within his.
fn misjudged_during(cluster: &Cluster, event: impl FnOnce() + Send) -> Result<usize> {
    let mut client = Client::connect(cluster)?;
    let [over, within] = ["alice", "bob"].map(|user| Batch::new(cluster, &[user], 5));
    std::thread::scope(|scope| {
        let event = scope.spawn(|| {
            event();
            sleep(Duration::from_millis(500));
        });
        let mut wrong = 0;
        while !event.is_finished() {
            wrong += client.submit(&over)?.accepted.len() + client.submit(&within)?.refused;
        }
        Ok(wrong)
    })
}
