//! What holding jobs does to Slurm's scheduler, beside native limits.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::scheduling_cycles;
use crate::report::{durations, median, ratio, row, spread, table, times};
use crate::site::{EAGER, LONG_WAIT, Peer, every_limit, open_backlog, wait_for_holds};

const LIMIT: usize = 4;
const SHORT_JOBS: usize = 40;
const ROUNDS: usize = 3;

fn start_eager(peer: Peer) -> Cluster {
    peer.start_site(peer.site().conf(EAGER))
}

pub fn throughput(bench: &mut Bench) -> Result<()> {
    let policy = every_limit("on_limit = 'hold'", &format!("[user.alice]\njobs = {LIMIT}"));
    let clusters = [Peer::Native, Peer::Quota(&policy)].map(start_eager);
    clusters[0].sacctmgr(&format!("modify user alice set MaxJobs={LIMIT}"));
    bench.settle()?;

    let mut rates = [vec![], vec![]];
    for _ in 0..ROUNDS {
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
        &["Native MaxJobs", "quota, hold", "Ratio"],
    );
    let [native, ours] = rates.each_ref().map(|rates| spread(rates, (1.0, "jobs/s")));
    let ratio = ratio(&rates[1], &rates[0]);
    row!(native, ours, times(ratio));
    Ok(())
}

pub fn cycles(bench: &mut Bench) -> Result<()> {
    let jobs = bench.options.jobs / 2;
    let policy = every_limit("on_limit = 'hold'", &format!("[account.lab]\njobs = {LIMIT}"));
    let clusters = [Peer::Native, Peer::Quota(&policy)].map(start_eager);
    clusters[0].sacctmgr(&format!("modify account lab set GrpJobs={LIMIT}"));
    for cluster in &clusters {
        bench.queues.load(cluster, jobs)?;
    }
    table(
        &format!("Slurm's mean scheduling cycle, with {jobs} jobs blocked by a limit of {LIMIT}"),
        &["Cycle", "Native GrpJobs", "quota, hold", "Shorter by"],
    );
    bench.settle()?;
    let mut means = [[vec![], vec![]], [vec![], vec![]]];
    for _ in 0..ROUNDS {
        for ((cluster, held), means) in clusters.iter().zip([0, jobs - LIMIT]).zip(&mut means) {
            for (mean, means) in watch_scheduler(cluster, held)?.into_iter().zip(means) {
                means.push(mean);
            }
        }
    }
    let [native, ours] = &means;
    for ((name, native), ours) in ["main", "backfill"].iter().zip(native).zip(ours) {
        if median(ours) == 0.0 {
            // Slurm records no cycle in which it found no job to consider.
            row!(name, durations(native), "none recorded", "");
        } else {
            row!(name, durations(native), durations(ours), times(ratio(native, ours)));
        }
    }
    Ok(())
}

/// The backlog is open only during its cluster's turn, so that the other is at rest.
/// The clock starts once the plugin holds `held` jobs.
fn watch_scheduler(cluster: &Cluster, held: usize) -> Result<[f64; 2]> {
    let admin = cluster.admin();
    open_backlog(cluster);
    cluster.wait_until("the limit is reached", || {
        admin.squeue("-h -t running").stdout.lines().count() == LIMIT
    });
    wait_for_holds(cluster, held);
    admin.run("sdiag --reset").succeeded();
    for _ in 0..6 {
        // Backfill skips its turn unless something has changed.
        open_backlog(cluster);
        sleep(Duration::from_secs(1));
    }
    let cycles = scheduling_cycles(cluster);
    admin.scontrol("update PartitionName=backlog State=DOWN").succeeded();
    cycles
}
