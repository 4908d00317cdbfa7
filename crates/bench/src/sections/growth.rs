//! Queues that lean one way or the other, and one at ten times the size.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::Metrics;
use crate::report::{duration, median, row, seconds_of, table};
use crate::site::{
    OWNERS, Peer, cancel_jobs, every_limit, occupy, split_arrays, users, with_users,
};

const LIMIT: usize = 4;
const SUBMISSIONS: usize = 300;
const RUNNING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Made {
    OneByOne,
    BySplitting,
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let jobs = bench.options.jobs;
    table(
        &format!("Long queues behind a limit of {LIMIT}: medians"),
        &[
            "Queue",
            "Ready after a restart",
            "A submission's hooks",
            "An end",
            "A hold of the locks, p99",
            "`--all`",
            "`why`",
            "`diff`",
            "`grant add`",
        ],
    );
    for (owners, jobs, made) in [
        (1, jobs, Made::OneByOne),
        (jobs / 10, jobs, Made::OneByOne),
        (OWNERS, jobs, Made::BySplitting),
        (10 * OWNERS, 10 * jobs, Made::BySplitting),
    ] {
        measure(bench, &users(owners), jobs, made)?;
    }
    Ok(())
}

fn measure(bench: &Bench, owners: &[String], jobs: usize, made: Made) -> Result<()> {
    let policy = every_limit("on_limit = 'hold'", &format!("[account.lab]\njobs = {LIMIT}"));
    let site = with_users(Peer::Quota(&policy).site(), owners.len());
    let cluster = site.conf("SchedulerParameters=defer,batch_sched_delay=0").start();
    (0..LIMIT).for_each(|_| occupy(&cluster, "root", ""));
    let batch = Batch { script: "#!/bin/sh\n".into(), ..Batch::new(&cluster, owners, jobs) };
    match made {
        Made::OneByOne => _ = Client::connect(&cluster)?.submit(&batch)?.all_accepted()?,
        Made::BySplitting => split_arrays(&cluster, &batch, "Comment=split")?,
    }
    cluster.controller().restart();
    bench.settle()?;

    let more = Batch { count: SUBMISSIONS, ..batch };
    let last = Client::connect(&cluster)?.submit(&more)?.all_accepted()?.accepted[SUBMISSIONS - 1];
    cluster.write("work/looser.toml", &policy.replace(&format!("jobs = {LIMIT}\n"), "jobs = 8\n"));
    let grant = "grant add -u u0 cpus=8000000 --until now+1day";
    let [all, why, diff, grant] =
        ["--all", &format!("why {last}"), "diff looser.toml", grant].map(|arguments| {
            let run = || seconds_of(|| drop(cluster.admin().squota(arguments).succeeded()));
            duration(median(&[run(), run(), run()]))
        });
    cancel_jobs(&cluster, "root");
    sleep(RUNNING_TIME);
    let metrics = Metrics::read(&cluster);
    let kind = if let Made::BySplitting = made { "tasks" } else { "jobs" };
    row!(
        format!("{jobs} {kind}, users: {}", owners.len()),
        duration(metrics.ready_seconds()?),
        duration(metrics.seconds("hook", 0.5)?),
        duration(metrics.seconds("end", 0.5)?),
        duration(metrics.seconds("lock", 0.99)?),
        all,
        why,
        diff,
        grant,
    );
    Ok(())
}
