//! What loops of `squota` cost others' submissions, beside as many loops of `squeue`.

use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use quota_sandbox::Cluster;

use crate::Bench;
use crate::report::{durations, ratio, row, table, times};
use crate::site::{Peer, cancel_jobs, every_limit, fill_live, occupy, rules};

const LOOPS: usize = 16;
const BATCH: usize = 250;
/// For the loops to get under way, and then for the submissions that are timed.
const WARM_UP: Duration = Duration::from_millis(300);
const TURN: Duration = Duration::from_millis(1200);

pub fn run(bench: &mut Bench) -> Result<()> {
    let (jobs, rule_count) = (bench.options.jobs / 20, bench.options.jobs / 10);
    let policy =
        every_limit("on_limit = 'hold'", &format!("[user.u0]\njobs = 1\n{}", rules(rule_count)));
    let cluster = Peer::Quota(&policy).start();
    fill_live(&cluster);
    occupy(&cluster, "u0", "-p spare");
    let owner = cluster.user("u0");
    for first in (1..jobs).step_by(BATCH) {
        let last = (first + BATCH).min(jobs) - 1;
        let each = "sbatch -A invented{} -t1 --wrap true";
        owner.run(&format!("seq {first} {last} | xargs -P4 -I{{}} {each}")).succeeded();
    }
    let why = format!("squota why {}", owner.sbatch("-A invented0 -t1").accepted());
    cluster.write("work/small.toml", "[qos.normal.user.'*']\njobs = 1");
    // Each has a user of its own, so that none finds the allowance spent. Root has no allowance.
    let sides = [
        ("u2", "squeue"),
        ("u0", "squota"),
        ("u3", "squota"),
        ("u4", "squota --all"),
        ("u5", "squota metrics"),
        ("u6", "squota rule list"),
        ("u7", &why),
        ("u8", "squota check small.toml"),
        ("root", "squota -u u0"),
        ("root", "squota metrics"),
        ("root", "squota rule list"),
    ];
    sides.iter().for_each(|(user, command)| _ = cluster.user(user).run(command).succeeded());
    bench.settle()?;

    let mut rounds = sides.map(|_| Vec::new());
    for _ in 0..bench.options.rounds {
        for ((user, command), rounds) in sides.iter().zip(&mut rounds) {
            rounds.push(sbatch_beside(&cluster, user, command)?);
        }
        cancel_jobs(&cluster, "u1");
    }
    table(
        &format!(
            "sbatch beside {LOOPS} loops, with {jobs} accounts of u0's and {rule_count} rules"
        ),
        &["Loops of", "As", "Mean time of sbatch", "To squeue"],
    );
    row!("`squeue`", sides[0].0, durations(&rounds[0]), times(1.0));
    for ((user, command), seconds) in sides.iter().zip(&rounds).skip(1) {
        let to_squeue = ratio(seconds, &rounds[0]);
        row!(format!("`{command}`"), user, durations(seconds), times(to_squeue));
    }
    Ok(())
}

/// The mean, as a median would hide a stall.
fn sbatch_beside(cluster: &Cluster, user: &str, command: &str) -> Result<f64> {
    cluster.write("work/looping", "");
    let script = format!("sh -c 'while [ -e looping ]; do {command}; done >/dev/null 2>&1'");
    let loops = [(); LOOPS].map(|()| cluster.user(user).start(&script));
    thread::sleep(WARM_UP);
    let mut sbatch = cluster.user("u1").program("sbatch");
    sbatch.args(["-A", "lab", "-t1", "--wrap=true"]).stdout(Stdio::null());
    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < TURN {
        ensure!(sbatch.status()?.success(), "sbatch failed beside `{command}`");
        count += 1;
    }
    let mean = start.elapsed().as_secs_f64() / f64::from(count);
    fs::remove_file(cluster.path("work/looping"))?;
    loops.into_iter().for_each(|it| _ = it.wait());
    Ok(mean)
}
