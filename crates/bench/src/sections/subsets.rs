//! What the size of a policy costs a submission and a start.

use anyhow::Result;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::Metrics;
use crate::report::{durations, median, ratio, row, seconds_of, table, times, verdict};
use crate::site::{OWNERS, Peer, cancel_jobs, fill_live, occupy, rules, users};

const SUBSETS: usize = 200;

/// One of them has the benchmark's jobs.
fn subsets() -> String {
    let subset = |index| {
        let account = if index == 0 { "lab".to_owned() } else { format!("condo{index}") };
        format!("[subset.s{index}]\nwhere.account = '{account}'\nuser.'*'.cpus = 9000000\n")
    };
    (0..SUBSETS).map(subset).collect()
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let (count, owners) = (bench.options.jobs / 10, users(OWNERS));
    let clusters = [rules(0), subsets() + &rules(count)].map(|it| Peer::Quota(&it).start());
    clusters.iter().for_each(fill_live);
    let [mut submissions, mut starts] = <[[Vec<f64>; 2]; 2]>::default();
    bench.settle()?;
    for _ in 0..bench.options.rounds {
        for (side, cluster) in clusters.iter().enumerate() {
            let batch = Batch::new(cluster, &owners, OWNERS);
            let tally = Client::connect(cluster)?.submit(&batch)?.all_accepted()?;
            submissions[side].push(median(&tally.seconds));
            starts[side].push(seconds_of(|| occupy(cluster, "alice", "-p spare")));
            cancel_jobs(cluster, "alice");
        }
    }
    let [small, large] = clusters.each_ref().map(|it| Metrics::read(it).hook_seconds(0.5));
    let hooks = [vec![small?], vec![large?]];

    let many = format!("{SUBSETS} subsets, {count} rules");
    table("A large policy", &["Measure", "One rule", &many, "Ratio", "Target"]);
    for (name, [one, many]) in [
        ("A submission, end to end", submissions),
        ("Of that, inside the hooks", hooks),
        ("A submission and its start, by `salloc`", starts),
    ] {
        let ratio = ratio(&many, &one);
        row!(name, durations(&one), durations(&many), times(ratio), verdict("1.5x", ratio <= 1.5));
    }
    Ok(())
}
