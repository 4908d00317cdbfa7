//! What holding jobs does to Slurm's scheduler, beside native limits.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::scheduling_cycles;
use crate::report::{durations, median, ratio, row, spread, table, times};
use crate::site::{
    EAGER, LONG_WAIT, Peer, every_limit, occupy, open_backlog, split_arrays, wait_for_holds,
};

const LIMIT: usize = 4;
const SHORT_JOBS: usize = 40;
const ROUNDS: usize = 3;

fn start_eager(peer: Peer) -> Cluster {
    peer.start_site(peer.site().conf(EAGER))
}

pub fn throughput(bench: &mut Bench) -> Result<()> {
    let policy = every_limit("on_limit = 'hold'", &format!("[user.alice]\njobs = {LIMIT}"));
    let clusters = [Peer::Native, Peer::Quota(&policy), Peer::Plain].map(start_eager);
    clusters[0].sacctmgr(&format!("modify user alice set MaxJobs={LIMIT}"));
    bench.settle()?;

    let mut rates = [vec![], vec![], vec![]];
    for _ in 0..bench.options.rounds.min(7) {
        for (cluster, rates) in clusters.iter().zip(&mut rates) {
            let script = "#!/bin/sh\n".into();
            let batch = Batch { script, ..Batch::new(cluster, &["alice"], SHORT_JOBS) };
            let start = Instant::now();
            Client::connect(cluster)?.submit(&batch)?.all_accepted()?;
            cluster
                .wait_up_to(LONG_WAIT, "all have run", || cluster.queue().is_empty().then_some(()));
            rates.push(SHORT_JOBS as f64 / start.elapsed().as_secs_f64());
        }
    }

    table(
        &format!("{SHORT_JOBS} empty jobs under a limit of {LIMIT}, with `{EAGER}`"),
        &["Peer", "Rate", "To native"],
    );
    let names = ["Native MaxJobs", "quota, hold", "Plain Slurm, with no limit"];
    for (name, own) in names.iter().zip(&rates) {
        row!(name, spread(own, (1.0, "jobs/s")), times(ratio(own, &rates[0])));
    }
    Ok(())
}

pub fn cycles(bench: &mut Bench) -> Result<()> {
    let (jobs, waiting) = (bench.options.jobs / 2, bench.options.jobs / 100);
    let policy = every_limit("on_limit = 'hold'", &format!("[account.lab]\njobs = {LIMIT}"));
    let peers = [Peer::Native, Peer::Quota(&policy), Peer::Plain];
    let site = |peer: Peer| peer.site().conf(EAGER).conf(&format!("MaxArraySize={}", jobs + 1));
    let clusters = peers.map(|peer| peer.start_site(site(peer)));
    clusters[0].sacctmgr(&format!("modify account lab set GrpJobs={LIMIT}"));
    for cluster in &clusters[..2] {
        bench.queues.load(cluster, jobs)?;
    }
    occupy(&clusters[2], "root", "-p live");
    let held = Batch { partition: "backlog".into(), ..Batch::new(&clusters[2], &["alice"], jobs) };
    split_arrays(&clusters[2], &held, "Priority=0")?;
    table(
        &format!(
            "Slurm's mean scheduling cycle, with {jobs} jobs blocked by a limit of {LIMIT}. \
             Plain Slurm has as many held, which it walks past soonest"
        ),
        &["Cycle", "Native GrpJobs", "quota, hold", "Shorter by", "Plain Slurm", "Shorter by"],
    );
    compare_cycles(bench, &peers, &clusters, "")?;
    for cluster in &clusters {
        let sbatch = "sbatch -Q -A root -p live -N4 --exclusive -t60 --wrap=true";
        let hundred = format!("set -e; for _ in $(seq 100); do {sbatch}; done");
        (0..waiting.div_ceil(100)).for_each(|_| _ = cluster.admin().run(&hundred).succeeded());
        set_state(cluster, "live", "DOWN");
    }
    compare_cycles(bench, &peers, &clusters, &format!(", with {waiting} jobs that wait for nodes"))
}

fn compare_cycles(bench: &Bench, peers: &[Peer], clusters: &[Cluster], case: &str) -> Result<()> {
    bench.settle()?;
    let mut means = [(); 3].map(|()| [vec![], vec![]]);
    for _ in 0..ROUNDS {
        for ((&peer, cluster), means) in peers.iter().zip(clusters).zip(&mut means) {
            let cycles = watch_scheduler(peer, cluster, bench.options.jobs / 2 - LIMIT)?;
            cycles.into_iter().zip(means).for_each(|(mean, means)| means.push(mean));
        }
    }
    for (cycle, name) in ["main", "backfill"].into_iter().enumerate() {
        let [native, ours, plain] = means.each_ref().map(|means| &means[cycle]);
        let cells = |own: &[f64]| match median(own) > 0.0 {
            true => format!("{} | {}", durations(own), times(ratio(native, own))),
            // Slurm records no cycle in which it found no job to consider.
            false => "none recorded | ".to_owned(),
        };
        row!(format!("{name}{case}"), durations(native), cells(ours), cells(plain));
    }
    Ok(())
}

fn set_state(cluster: &Cluster, partition: &str, state: &str) {
    cluster
        .admin()
        .scontrol(&format!("update PartitionName={partition} State={state}"))
        .succeeded();
}

/// The partitions are open only during their cluster's turn, so that the others are at rest.
fn watch_scheduler(peer: Peer, cluster: &Cluster, blocked: usize) -> Result<[f64; 2]> {
    let admin = cluster.admin();
    set_state(cluster, "live", "UP");
    if !matches!(peer, Peer::Plain) {
        open_backlog(cluster);
        cluster.wait_until("the limit is reached", || {
            admin.squeue("-h -t running").stdout.lines().count() == LIMIT
        });
    }
    wait_for_holds(cluster, if let Peer::Quota(_) = peer { blocked } else { 0 });
    admin.run("sdiag --reset").succeeded();
    for _ in 0..5 {
        // Backfill skips its turn unless something has changed.
        set_state(cluster, "live", "UP");
        sleep(Duration::from_secs(1));
    }
    let cycles = scheduling_cycles(cluster, "Mean");
    ["live", "backlog"].into_iter().for_each(|partition| set_state(cluster, partition, "DOWN"));
    cycles
}
