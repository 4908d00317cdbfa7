//! What a user who retries at a large pool's limit costs everybody else.

use std::time::Duration;

use anyhow::{Result, ensure};
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::report::{durations, median, ratio, row, table, times};
use crate::site::{OWNERS, Peer, every_limit, fill_live, users};

const TURN: Duration = Duration::from_millis(150);

pub fn run(bench: &mut Bench) -> Result<()> {
    let pool = bench.options.jobs / 2;
    // Only `submitted` counts the long queue, as none of it runs.
    let limits = format!("[group.even]\nsubmitted = {pool}\n[user.alice]\nsubmitted = 1");
    let policy = every_limit("", &limits);
    table(
        "Others' submissions while one user retries in a loop",
        &["Peer", "Retrying at", "Time", "To nobody retrying"],
    );
    // Any client in a tight loop takes CPU from the rest; alice's loop shows how much.
    let native = Peer::Native.start();
    native.sacctmgr("modify user alice set MaxSubmitJobs=1");
    let [quiet, small] = rounds(bench, native, [None, Some("alice")])?;
    row!("native", "a limit of 1 job", durations(&small), times(ratio(&small, &quiet)));

    let retriers = [None, Some("alice"), Some("u0")];
    let [quiet, small, large] = rounds(bench, Peer::Quota(&policy).start(), retriers)?;
    row!("quota", "a limit of 1 job", durations(&small), times(ratio(&small, &quiet)));
    let (name, to_quiet) = (format!("a pool of {pool} jobs"), ratio(&large, &quiet));
    row!("quota", name, durations(&large), times(to_quiet));
    Ok(())
}

/// The time of others' submissions, round by round, while each of `retriers` has a turn.
fn rounds<const N: usize>(
    bench: &mut Bench,
    cluster: Cluster,
    retriers: [Option<&str>; N],
) -> Result<[Vec<f64>; N]> {
    bench.queues.load(&cluster, bench.options.jobs)?;
    fill_live(&cluster);
    cluster.user("alice").sbatch("-t1").accepted();
    let (mut others, mut retrier) = (Client::connect(&cluster)?, Client::connect(&cluster)?);
    let odd: Vec<_> = users(OWNERS).into_iter().skip(1).step_by(2).collect();
    let for_a_turn =
        |owners: &[String]| Batch { time: TURN, ..Batch::new(&cluster, owners, usize::MAX) };
    bench.settle()?;

    let mut rounds = retriers.map(|_| Vec::new());
    for _ in 0..bench.options.rounds {
        for (retrying, rounds) in retriers.iter().zip(&mut rounds) {
            if let Some(user) = retrying {
                retrier.begin(&for_a_turn(&[user.to_string()]))?;
            }
            rounds.push(median(&others.submit(&for_a_turn(&odd))?.all_accepted()?.seconds));
            if retrying.is_some() {
                ensure!(retrier.finish()?.accepted.is_empty(), "a retry was accepted");
            }
        }
    }
    Ok(rounds)
}
