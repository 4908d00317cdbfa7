//! What many waiting arrays cost a controller that has nothing to do.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::cpu_seconds;
use crate::report::{percent, row, table};
use crate::site::{OWNERS, Peer, every_limit, fill_live, users};

/// One round of both schedulers, at Slurm's default intervals.
const IDLE_TIME: Duration = Duration::from_secs(60);

pub fn run(bench: &mut Bench) -> Result<()> {
    let arrays = bench.options.jobs / 10;
    let policy = every_limit("on_limit = 'hold'", "[group.odd]\njobs = 4");
    let clusters = [Peer::Plain, Peer::Quota(&policy)].map(Peer::start);
    for cluster in &clusters {
        fill_live(cluster);
        let batch = Batch { array: "1-10".into(), ..Batch::new(cluster, &users(OWNERS), arrays) };
        Client::connect(cluster)?.submit(&batch)?.all_accepted()?;
    }
    bench.settle()?;
    let before = [cpu_seconds(&clusters[0], None)?, cpu_seconds(&clusters[1], None)?];
    sleep(IDLE_TIME);
    let share = |side: usize| -> Result<String> {
        Ok(percent((cpu_seconds(&clusters[side], None)? - before[side]) / IDLE_TIME.as_secs_f64()))
    };
    table(
        &format!("slurmctld's share of a core, with {arrays} arrays waiting for nodes"),
        &["Plain Slurm", "With quota"],
    );
    row!(share(0)?, share(1)?);
    Ok(())
}
