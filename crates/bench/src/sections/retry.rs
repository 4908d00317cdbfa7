//! What a user who retries at a large pool's limit costs everybody else.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::client::{Batch, Client};
use crate::report::{durations, median, ratio, row, table, times, verdict};
use crate::site::{OWNERS, Peer, every_limit, users};

const TURN: Duration = Duration::from_millis(150);

pub fn run(bench: &mut Bench) -> Result<()> {
    let pool = bench.options.jobs / 2;
    let policy = every_limit("", &format!("[group.even]\njobs = {pool}\n[user.alice]\njobs = 1"));
    let cluster = Peer::Quota(&policy).start();
    bench.queues.load(&cluster, bench.options.jobs)?;
    cluster.user("alice").sbatch("-t1 --begin=tomorrow").accepted();
    let (mut others, mut retrier) = (Client::connect(&cluster)?, Client::connect(&cluster)?);
    let odd: Vec<_> = users(OWNERS).into_iter().skip(1).step_by(2).collect();
    let for_a_turn =
        |owners: &[String]| Batch { time: TURN, ..Batch::new(&cluster, owners, usize::MAX) };
    bench.settle()?;

    // Any client in a tight loop takes CPU from the rest; alice's loop shows how much.
    let mut rounds = [vec![], vec![], vec![]];
    for _ in 0..bench.options.rounds {
        for (retrying, rounds) in [None, Some("alice"), Some("u0")].iter().zip(&mut rounds) {
            if let Some(user) = retrying {
                retrier.begin(&for_a_turn(&[user.to_string()]))?;
            }
            rounds.push(median(&others.submit(&for_a_turn(&odd))?.all_accepted()?.seconds));
            if retrying.is_some() {
                // Just after a job event it may be told to ask again, and not be refused.
                ensure!(retrier.finish()?.accepted.is_empty(), "a retry was accepted");
            }
        }
    }

    table(
        "Others' submissions while one user retries in a loop",
        &["Retrying at", "Time", "To nobody retrying", "To a limit of 1 job", "Target"],
    );
    let [quiet, small, large] = &rounds;
    let pool = format!("a pool of {pool} jobs");
    for (name, rounds) in [("nobody retries", quiet), ("a limit of 1 job", small), (&pool, large)] {
        let to_quiet = ratio(rounds, quiet);
        let target = if name == pool { verdict("1.10x", to_quiet <= 1.1) } else { String::new() };
        row!(name, durations(rounds), times(to_quiet), times(ratio(rounds, small)), target);
    }
    Ok(())
}
