//! Workflow tools that know nothing of the plugin finish under a limit. `make clients` runs these.

use std::env;
use std::process::Command;
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use quota_sandbox::{Background, Cluster, slurm_prefix};
use serde_json::Value;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/faults/clients");

const TASK: &str = "echo start >>events; sleep 2; echo end >>events";

const PATIENCE: Duration = Duration::from_secs(900);

struct Tool {
    command: &'static str,
    /// The arguments for each case: none of the manual's advice, its retries, and `--on-limit`.
    untouched: &'static str,
    retry: &'static str,
    choose_hold: &'static str,
    /// More refusals than its first attempts account for.
    refusals: u64,
}

const SNAKEMAKE: Tool = Tool {
    command: "snakemake --snakefile $SCRIPTS/Snakefile --executor slurm \
        --slurm-init-seconds-before-status-checks 3",
    untouched: "--jobs 20",
    retry: "--jobs 2 --retries 100 --max-jobs-per-timespan 2/10s",
    choose_hold: "--jobs 20 --default-resources \"slurm_extra='--on-limit=hold'\"",
    refusals: 4,
};

const fn script(command: &'static str, refusals: u64) -> Tool {
    Tool { command, untouched: "untouched", retry: "retry", choose_hold: "choose-hold", refusals }
}

const SUBMITIT: Tool = script("python $SCRIPTS/with_submitit.py", 2);
const DASK: Tool = script("python $SCRIPTS/with_dask.py", 8);
// It binds to IPv4 addresses through IPv6 sockets, which nss_wrapper's table of hosts cannot resolve.
const PARSL: Tool = script("env -u NSS_WRAPPER_HOSTS python $SCRIPTS/with_parsl.py", 12);

/// A cluster on which the tool's user is already at a limit of two jobs.
fn at_the_limit(settings: &str) -> Cluster {
    // The tools call srun, which listens on every address, so this thread's network has only
    // loopback. glibc resolves no IPv4 name on a host whose one address is 127.0.0.1.
    unshare(CloneFlags::CLONE_NEWNET).expect("a network namespace needs root");
    let bring_up = "ip link set lo up && ip address add 127.0.0.2/8 dev lo";
    assert!(Command::new("sh").args(["-c", bring_up]).status().unwrap().success());

    // The tools ask `sacct` how their jobs are doing.
    let plan = Cluster::builder().slurmdbd().spank();
    let cluster = plan.policy(&format!("{settings}\n[user.'*']\njobs = 2")).start();
    cluster.write("work/task", TASK);
    // Snakemake drops `SLURM_CONF` inside a job, and a sandbox has no /etc/slurm to fall back on.
    let (conf, srun) = (cluster.path("etc/slurm.conf"), slurm_prefix().join("bin/srun"));
    let (conf, srun) = (conf.display(), srun.display());
    cluster.write("run/srun", &format!("#!/bin/sh\nSLURM_CONF={conf} exec {srun} \"$@\"\n"));
    cluster.admin().run("install ../run/srun ../bin/srun").succeeded();
    for _ in 0..2 {
        cluster.admin().sbatch("").runs();
    }
    cluster
}

/// As the administrator, since nobody else may be able to read the checkout.
fn start<'c>(cluster: &'c Cluster, tool: &Tool, arguments: &str) -> Background<'c> {
    let programs = env::var("QUOTA_CLIENTS").expect("`make clients` sets QUOTA_CLIENTS") + "/bin";
    let command = tool.command.replace("$SCRIPTS", &format!("'{SCRIPTS}'"));
    cluster.admin().start(&format!("env PATH={programs}:$PATH {command} {arguments}"))
}

/// Runs a tool to its end. The jobs that fill the limit end once it has met that.
fn twenty_tasks_run_two_at_a_time(
    cluster: &Cluster,
    mut tool: Background,
    has_met_the_limit: impl Fn() -> bool,
) {
    cluster.wait_up_to(PATIENCE, "the tool has met the limit", || {
        assert!(tool.is_running(), "it gave up:\n{}", tool.text());
        has_met_the_limit().then_some(())
    });
    assert_eq!(cluster.read("work/events"), "");
    cluster.let_jobs_end();
    cluster.wait_up_to(PATIENCE, "the tool has finished", || {
        assert!(cluster.count("RUNNING") <= 2, "{}", cluster.report());
        assert_listens_on_loopback(cluster);
        (!tool.is_running()).then_some(())
    });
    tool.wait().succeeded();

    let events = cluster.read("work/events");
    let at_once = events.lines().scan(0, |running, event| {
        *running += if event == "start" { 1 } else { -1 };
        Some(*running)
    });
    assert_eq!(at_once.max(), Some(2));
    assert_eq!(events.matches("end").count(), 20);
    cluster.wait_until("it has left no job behind", || cluster.queue().is_empty());
}

fn assert_listens_on_loopback(cluster: &Cluster) {
    let sockets = cluster.admin().run("ss -Htulnp not src 127.0.0.0/8").succeeded().stdout;
    // A process that is ending has no name.
    let mut named = sockets.lines().filter(|line| line.contains("users:"));
    assert!(named.all(|line| line.contains("\"srun\"")), "{sockets}");
}

fn waits_its_turn(settings: &str, tool: &Tool, arguments: &str) {
    let cluster = at_the_limit(settings);
    twenty_tasks_run_two_at_a_time(&cluster, start(&cluster, tool, arguments), || {
        cluster.queue().iter().any(|job| job.reason == "QuotaUserJobs")
    });
}

fn retries(tool: &Tool) {
    let cluster = at_the_limit("on_limit = 'reject'");
    twenty_tasks_run_two_at_a_time(&cluster, start(&cluster, tool, tool.retry), || {
        let metrics = cluster.admin().squota("metrics --json").succeeded().stdout;
        let metrics: Value = serde_json::from_str(&metrics).unwrap();
        metrics["verdicts"]["wait"].as_u64().unwrap() >= tool.refusals
    });
}

macro_rules! cases {
    ($($name:ident: $tool:ident),*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "needs packages from PyPI: run `make clients`"]
            fn finishes_untouched_under_hold() {
                waits_its_turn("on_limit = 'hold'", &$tool, $tool.untouched);
            }

            #[test]
            #[ignore = "needs packages from PyPI: run `make clients`"]
            fn finishes_under_reject_by_retrying() {
                retries(&$tool);
            }

            #[test]
            #[ignore = "needs packages from PyPI: run `make clients`"]
            fn finishes_under_reject_where_it_may_choose_to_wait() {
                waits_its_turn("user_on_limit = true", &$tool, $tool.choose_hold);
            }
        }
    )*};
}

cases!(snakemake: SNAKEMAKE, submitit: SUBMITIT, dask: DASK, parsl: PARSL);

#[test]
#[ignore = "needs packages from PyPI: run `make clients`"]
fn untouched_under_reject_each_meets_the_refusal_as_the_manual_says() {
    let cluster = at_the_limit("on_limit = 'reject'");
    for tool in [SNAKEMAKE, SUBMITIT, PARSL] {
        let mut tool = start(&cluster, &tool, tool.untouched);
        cluster.wait_up_to(PATIENCE, "the tool gives up", || (!tool.is_running()).then_some(()));
        tool.wait().failed().says("over limit");
    }
    let mut dask = start(&cluster, &DASK, DASK.untouched);
    cluster.wait_until("dask logs the refusal", || dask.text().contains("over limit"));
    assert!(dask.is_running());
}

#[test]
fn the_manual_gives_the_settings_that_are_tested() {
    let tested = [
        SNAKEMAKE.retry,
        SNAKEMAKE.choose_hold,
        include_str!("clients/with_dask.py"),
        include_str!("clients/with_parsl.py"),
        include_str!("clients/with_submitit.py"),
    ];
    let manual = include_str!("../../../docs/users.md");
    let (_, section) = manual.split_once("## Workflow tools").unwrap();
    let blocks = section.split("```").skip(1).step_by(2).map(|it| it.split_once('\n').unwrap().1);
    let cells = section.lines().filter(|line| line.starts_with('|') && line.contains("hold"));
    let cells = cells.filter_map(|row| row.split('`').nth(1));
    let parts = blocks.flat_map(|it| it.split("\n\n")).filter(|it| !it.starts_with("import "));
    let advice: Vec<_> = parts.chain(cells).collect();
    assert!(advice.len() >= 8, "{advice:#?}");
    for text in advice {
        let text = text.trim().trim_start_matches("snakemake --executor slurm ");
        assert!(tested.iter().any(|source| source.contains(text)), "not tested:\n{text}");
    }
}
