//! A full cluster with nine jobs in ten held: the governor's cost and speed, and squota's.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use quota_sandbox::Cluster;

use crate::Bench;
use crate::client::{Batch, Client};
use crate::probes::{Metrics, cpu_seconds, scheduling_cycles};
use crate::report::{duration, durations, percent, quantile, row, seconds_of, table};
use crate::site::{
    OWNERS, Peer, every_limit, fill_live_with, open_backlog, rules, users, wait_for_holds,
};

/// One round of both schedulers, at Slurm's default intervals.
const IDLE_TIME: Duration = Duration::from_secs(60);

pub fn run(bench: &mut Bench) -> Result<()> {
    let jobs = bench.options.jobs;
    let held = jobs / 10 * 9;
    let cluster = Peer::Quota("").start();
    bench.queues.load(&cluster, jobs)?;
    // Nine owners in ten have a running job, and are then allowed no other.
    let limited = users(OWNERS / 10 * 9);
    fill_live_with(&cluster, &limited);
    let one_job = |user: &str| format!("[user.{user}]\njobs = 1\n");
    let tables: String = limited.iter().map(String::as_str).chain(["alice"]).map(one_job).collect();
    let policy = every_limit("on_limit = 'hold'", &tables);
    cluster.controller().stop();
    cluster.write("etc/quota.toml", &policy);
    cluster.controller().start();
    bench.settle()?;
    let at_start = Metrics::read(&cluster).longest_lock_seconds()?;
    open_backlog(&cluster);
    wait_for_holds(&cluster, held);
    bench.settle()?;

    table(&format!("The governor, with {held} of {jobs} jobs held"), &["Measure", "Value"]);
    let threads = [("quota-governor", "the governor"), ("quota-policy", "following the policy")];
    let used =
        || threads.iter().map(|it| cpu_seconds(&cluster, Some(it.0))).collect::<Result<Vec<_>>>();
    let before = used()?;
    sleep(IDLE_TIME);
    for (((_, job), before), after) in threads.iter().zip(before).zip(used()?) {
        let share = percent((after - before) / IDLE_TIME.as_secs_f64());
        row!(format!("Share of a core when nothing changes: {job}"), share);
    }

    cluster.admin().run("sdiag --reset").succeeded();
    let (releases, commands) = release_times(&cluster, 5 * usize::from(bench.options.rounds))?;
    let p99 = quantile(&releases, 0.99);
    row!("From `scancel` until `squeue` shows the next job released", durations(&releases));
    row!("The same, p99", duration(p99));

    row!(
        "The slowest single `scancel` or `squeue` among those",
        duration(quantile(&commands, 1.0))
    );

    let cycles = scheduling_cycles(&cluster, "Max")?.map(duration).join(", ");
    row!("Slurm's longest main and backfill cycles meanwhile", cycles);

    let metrics = Metrics::read(&cluster);
    let (usual, longest) = (metrics.seconds("lock", 0.99)?, metrics.longest_lock_seconds()?);
    row!("A hold of Slurm's locks, p99", duration(usual));
    row!("The longest during start-up", duration(at_start));
    row!("The longest, start-up included", duration(longest));
    squota(bench, &cluster, &policy);
    Ok(())
}

/// alice may run one job. Each time it is cancelled, her next must be released.
/// Returns how long that took each time, and how long each of the commands took.
fn release_times(cluster: &Cluster, count: usize) -> Result<(Vec<f64>, Vec<f64>)> {
    let batch = Batch { partition: "spare".into(), ..Batch::new(cluster, &["alice"], count + 1) };
    let line = Client::connect(cluster)?.submit(&batch)?.all_accepted()?.accepted;
    let (mut seconds, mut commands) = (Vec::new(), Vec::new());
    for (turn, pair) in line.windows(2).enumerate() {
        let next = cluster.job(pair[1]);
        cluster.job(pair[0]).wait_for_state("RUNNING");
        next.wait_for_reason("QuotaUserJobs");
        // Uneven pauses, so as not to fall into step with the governor.
        sleep(Duration::from_millis(turn as u64 * 37 % 200));
        let start = Instant::now();
        commands.push(seconds_of(|| {
            drop(cluster.admin().run(&format!("scancel {}", pair[0])).succeeded())
        }));
        let mut held = true;
        while held {
            commands.push(seconds_of(|| held = next.reason().starts_with("Quota")));
            ensure!(start.elapsed().as_secs() < 60, "job {next} was not released");
        }
        seconds.push(start.elapsed().as_secs_f64());
    }
    Ok((seconds, commands))
}

fn squota(bench: &Bench, cluster: &Cluster, policy: &str) {
    let (jobs, count) = (bench.options.jobs, bench.options.jobs / 10);
    cluster.write("work/small.toml", policy);
    cluster.write("work/stricter.toml", &format!("{policy}\n[user.u{}]\njobs = 1\n", OWNERS - 1));
    cluster.write("work/large.toml", &rules(count));
    let maui = (0..count).map(|user| format!("USERCFG[u{user}] MAXJOB=4,8\n"));
    cluster.write("work/maui.cfg", &maui.collect::<String>());
    let last_job = cluster.admin().run("squeue -h -u u1 -o %i | sort -n | tail -1").stdout;

    table(
        &format!(
            "squota, with {jobs} jobs queued; `large.toml` and `maui.cfg` have {count} entries"
        ),
        &["Command", "As", "Time"],
    );
    let (user, root) = (cluster.user("u1"), cluster.admin());
    let set = "rule set -p live -u '*' cpus=9000000";
    let delete = "rule delete -p live -u '*'";
    for (who, arguments, undo) in [
        (&user, "", None),
        (&user, &format!("why {}", last_job.trim()), None),
        (&root, "--all", None),
        (&root, "--all --json", None),
        (&root, "metrics", None),
        (&root, "rule list", None),
        (&root, "diff stricter.toml", None),
        (&root, "check small.toml", None),
        (&root, "check large.toml", None),
        (&root, "convert maui.cfg", None),
        (&root, set, Some(delete)),
        (&root, "grant add -u u1 jobs=2 --until now+1day --dry-run", None),
        (&root, "grant add -u u1 jobs=2 --until now+1day", None),
        (&root, "grant list", None),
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
            row!(command, who.name(), durations(&seconds));
        }
    }
    // With no sbatch to ask through, it looks no names up.
    let mut alone = std::process::Command::new(quota_sandbox::built("squota"));
    alone.arg("check").arg(cluster.path("work/large.toml")).env("PATH", cluster.path("work"));
    let check =
        |_| seconds_of(|| assert!(alone.output().expect("running squota").status.success()));
    let seconds: Vec<_> = (0..7).map(check).collect();
    row!("`squota check large.toml`, with no cluster", root.name(), durations(&seconds));
}
