//! The plugin's memory: slurmctld's with it, less slurmctld's without it on the same jobs.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::resident_bytes;
use crate::report::{number, row, table};
use crate::site::{LONG_WAIT, OWNERS, Peer, every_limit, users};

/// The least of a few readings, as saving state takes a large buffer for a moment.
fn at_rest(clusters: &[Cluster; 2]) -> Result<[f64; 2]> {
    let mut least = [f64::INFINITY; 2];
    for _ in 0..8 {
        sleep(Duration::from_millis(250));
        for (cluster, least) in clusters.iter().zip(&mut least) {
            *least = least.min(resident_bytes(cluster)?);
        }
    }
    Ok(least)
}

fn megabytes(bytes: f64) -> String {
    format!("{} MB", number(bytes / 1e6))
}

pub fn per_job(bench: &mut Bench) -> Result<()> {
    let jobs = bench.options.jobs;
    let clusters = [Peer::Plain, Peer::Quota(&every_limit("", ""))].map(Peer::start);
    table("Resident memory", &["Jobs", "Plain Slurm", "With quota", "More per job"]);
    let [plain, ours] = at_rest(&clusters)?;
    let fixed = ours - plain;
    row!(0, megabytes(plain), megabytes(ours), "");
    for cluster in &clusters {
        bench.queues.load(cluster, jobs)?;
    }
    bench.settle()?;
    let [plain, ours] = at_rest(&clusters)?;
    let each = (ours - plain - fixed) / jobs as f64;
    row!(jobs, megabytes(plain), megabytes(ours), format!("{each:.0} bytes"));
    Ok(())
}

/// Submits and cancels. Once Slurm has purged the records, whatever the heap has gained is a leak.
pub fn endurance(bench: &mut Bench) -> Result<()> {
    let policy = every_limit("", "");
    let site = Peer::Quota(&policy).site().conf("MinJobAge=2");
    let cluster = site.controller_env("LD_PRELOAD", concat!(env!("OUT_DIR"), "/heap.so")).start();
    let mut clients = [Client::connect(&cluster)?, Client::connect(&cluster)?];
    let step = bench.options.jobs / 10;

    table("slurmctld's heap in use, with the queue emptied", &["Submissions", "Heap"]);
    for steps in 1..=100 {
        for client in &mut clients {
            let batch = Batch::new(&cluster, &users(OWNERS), step / 2);
            client.begin(&Batch { deferred: true, ..batch })?;
        }
        for client in &mut clients {
            client.finish()?.all_accepted()?;
        }
        cluster.admin().run("scancel --quiet --partition=live --state=pending").succeeded();
        if steps % 25 == 0 {
            row!(steps * step, megabytes(heap_once_purged(&cluster)?));
        }
    }
    Ok(())
}

fn heap_once_purged(cluster: &Cluster) -> Result<f64> {
    cluster.wait_up_to(LONG_WAIT, "Slurm has purged every job", || {
        sleep(Duration::from_secs(5));
        cluster.admin().squeue("-h -t all -o %i").succeeded().stdout.is_empty().then_some(())
    });
    // The plugin takes a while to notice that the records have gone.
    sleep(Duration::from_secs(20));
    Ok(cluster.read("run/heap").parse()?)
}
