//! A full cluster with nine jobs in ten held: the governor's cost and speed, and squota's.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::{Metrics, thread_cpu_seconds};
use crate::report::{
    duration, durations, median, number, quantile, row, seconds_of, table, verdict,
};
use crate::site::{OWNERS, Peer, every_limit, open_backlog, rules, wait_for_holds};

const IDLE_TIME: Duration = Duration::from_secs(15);

pub fn run(bench: &mut Bench) -> Result<()> {
    let jobs = bench.options.jobs;
    let held = jobs / 10 * 9;
    let each = format!("jobs = {}\n", (jobs - held) / OWNERS);
    let policy = every_limit("on_limit = 'hold'", "[user.alice]\njobs = 1").replacen(
        "jobs = 9000000\n",
        &each,
        1,
    );
    let cluster = Peer::Quota(&policy).start();
    bench.queues.load(&cluster, jobs)?;
    cluster.admin().sbatch("-N4 --exclusive -t600").accepted().wait_for_state("RUNNING");
    open_backlog(&cluster);
    wait_for_holds(&cluster, held);
    let while_holding = Metrics::read(&cluster).longest_lock_seconds()?;
    bench.settle()?;

    table(
        &format!("The governor, with {held} of {jobs} jobs held"),
        &["Measure", "Value", "Target"],
    );
    let before = thread_cpu_seconds(&cluster, "quota-governor")?;
    sleep(IDLE_TIME);
    let used = thread_cpu_seconds(&cluster, "quota-governor")? - before;
    let percent = 100.0 * used / IDLE_TIME.as_secs_f64();
    let share = format!("{}% of a core", number(percent));
    row!("CPU when nothing changes", share, verdict("1%", percent < 1.0));

    let releases = release_times(&cluster, 5 * usize::from(bench.options.rounds))?;
    let p99 = quantile(&releases, 0.99);
    row!("From `scancel` until `squeue` shows the next job released", durations(&releases), "");
    row!("The same, p99", duration(p99), verdict("250 ms", p99 < 0.25));

    let longest = Metrics::read(&cluster).longest_lock_seconds()?;
    for (name, seconds) in [("until all were held", while_holding), ("in all", longest)] {
        let name = format!("Longest hold of Slurm's locks, {name}");
        row!(name, duration(seconds), verdict("2 ms", seconds < 2e-3));
    }
    squota(bench, &cluster, &policy);
    Ok(())
}

/// alice may have one job. Each time it is cancelled, her next must be released.
fn release_times(cluster: &Cluster, count: usize) -> Result<Vec<f64>> {
    let batch = Batch { deferred: false, ..Batch::new(cluster, &["alice"], count + 1) };
    let line = Client::connect(cluster)?.submit(&batch)?.all_accepted()?.accepted;
    let mut seconds = Vec::new();
    for (turn, pair) in line.windows(2).enumerate() {
        let next = cluster.job(pair[1]);
        next.wait_for_reason("QuotaUserJobs");
        // Uneven pauses, so as not to fall into step with the governor.
        sleep(Duration::from_millis(turn as u64 * 37 % 200));
        let start = Instant::now();
        cluster.admin().run(&format!("scancel {}", pair[0])).succeeded();
        while next.reason().starts_with("Quota") {
            ensure!(start.elapsed().as_secs() < 60, "job {next} was not released");
        }
        seconds.push(start.elapsed().as_secs_f64());
    }
    Ok(seconds)
}

fn squota(bench: &Bench, cluster: &Cluster, policy: &str) {
    let (jobs, count) = (bench.options.jobs, bench.options.jobs / 10);
    cluster.write("work/small.toml", policy);
    cluster.write("work/stricter.toml", &format!("{policy}\n[user.u1]\njobs = 1\n"));
    cluster.write("work/large.toml", &rules(count));
    let maui = (0..count).map(|user| format!("USERCFG[u{user}] MAXJOB=4,8\n"));
    cluster.write("work/maui.cfg", &maui.collect::<String>());
    let last_job = cluster.admin().run("squeue -h -u u1 -o %i | sort -n | tail -1").stdout;

    table(
        &format!(
            "squota, with {jobs} jobs queued; `large.toml` and `maui.cfg` have {count} entries"
        ),
        &["Command", "As", "Time", "Target"],
    );
    let (user, root) = (cluster.user("u1"), cluster.admin());
    let set = "rule set -p live -u '*' cpus=9000000";
    let delete = "rule delete -p live -u '*'";
    for (who, arguments, limit, undo) in [
        (&user, "", 0.05, None),
        (&user, &format!("why {}", last_job.trim()), 0.05, None),
        (&root, "--all", 0.05, None),
        (&root, "--all --json", 0.05, None),
        (&root, "metrics", 0.05, None),
        (&root, "rule list", 0.05, None),
        (&root, "diff stricter.toml", 0.05, None),
        (&root, "check small.toml", 0.1, None),
        (&root, "check large.toml", 0.1, None),
        (&root, "convert maui.cfg", 0.1, None),
        (&root, set, 0.05, Some(delete)),
    ] {
        let time = |arguments: &str| {
            let mut command = who.command(&format!("exec squota {arguments}"));
            seconds_of(|| {
                let output = command.output().expect("running squota");
                let error = String::from_utf8_lossy(&output.stderr);
                assert!(output.status.success(), "squota {arguments}: {error}");
            })
        };
        let rounds = (0..bench.options.rounds.min(7)).map(|_| (time(arguments), undo.map(time)));
        let (done, undone): (Vec<_>, Vec<_>) = rounds.unzip();
        let undone = undo.map(|undo| (undo, undone.into_iter().flatten().collect()));
        for (arguments, seconds) in [(arguments, done)].into_iter().chain(undone) {
            let command = format!("`{}`", format!("squota {arguments}").trim());
            let target = verdict(&duration(limit), median(&seconds) < limit);
            row!(command, who.name(), durations(&seconds), target);
        }
    }
}
