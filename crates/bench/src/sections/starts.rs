//! The plugin's own clock as jobs run through a full limit, with queues that it finds hard.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::Metrics;
use crate::report::{duration, row, table};
use crate::site::{EAGER, OWNERS, Peer, cancel_jobs, every_limit, occupy, rules, users};

const LIMIT: usize = 4;
const RUNNING_TIME: Duration = Duration::from_secs(6);

const SUBSETS: usize = 200;
const TREE_DEPTH: usize = 30;

/// One of them has the benchmark's jobs.
fn subsets() -> String {
    let subset = |index| {
        let account = if index == 0 { "lab".to_owned() } else { format!("condo{index}") };
        format!("[subset.s{index}]\nwhere.account = '{account}'\nuser.'*'.cpus = 9000000\n")
    };
    (0..SUBSETS).map(subset).collect()
}

fn start(tables: &str, with_slurmdbd: bool) -> Cluster {
    let policy =
        every_limit("on_limit = 'hold'", &format!("[account.lab]\njobs = {LIMIT}\n{tables}"));
    let site = Peer::Quota(&policy).site().conf(EAGER);
    if with_slurmdbd { site.slurmdbd().start() } else { site.start() }
}

/// `lab` is at the bottom, and each account above it has a limit.
fn start_deep_tree() -> Cluster {
    let limit = |level| format!("[account.level{level}]\ncpus = 9000000\n");
    let cluster = start(&(0..TREE_DEPTH).map(limit).collect::<String>(), true);
    let mut parent = "root".to_owned();
    for account in (0..TREE_DEPTH).map(|level| format!("level{level}")).chain(["lab".into()]) {
        cluster.sacctmgr(&format!("add account {account} parent={parent}"));
        parent = account;
    }
    cluster.sacctmgr(&format!("add user root,{} account=lab", users(OWNERS).join(",")));
    cluster
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let jobs = bench.options.jobs / 10;
    table(
        &format!("Inside the hooks, with {jobs} jobs behind a limit of {LIMIT}: median, p99"),
        &["Queue", "A submission", "The check at a start", "An end, and unblocking the next"],
    );
    let (plain, large) = (|| start("", false), || start(&(subsets() + &rules(jobs)), false));
    let cases: [(String, &dyn Fn() -> Cluster, usize, usize); 5] = [
        ("One user".into(), &plain, 1, 1),
        (format!("{OWNERS} users"), &plain, OWNERS, 1),
        ("Every job different".into(), &plain, OWNERS, jobs),
        (format!("{SUBSETS} subsets, {jobs} rules"), &large, OWNERS, 1),
        (format!("Accounts {TREE_DEPTH} deep"), &start_deep_tree, OWNERS, 1),
    ];
    for (name, start, owners, time_limits) in cases {
        let cluster = start();
        (0..LIMIT).for_each(|_| occupy(&cluster, "root", ""));
        bench.settle()?;
        let script = "#!/bin/sh\n".into();
        let batch = Batch { script, time_limits, ..Batch::new(&cluster, &users(owners), jobs) };
        Client::connect(&cluster)?.submit(&batch)?.all_accepted()?;
        cancel_jobs(&cluster, "root");
        sleep(RUNNING_TIME);
        let metrics = Metrics::read(&cluster);
        let times = |hook| -> Result<String> {
            let [median, p99] = [0.5, 0.99].map(|it| metrics.seconds(hook, it).map(duration));
            Ok(format!("{}, {}", median?, p99?))
        };
        row!(name, times("hook")?, times("start")?, times("end")?);
    }
    Ok(())
}
