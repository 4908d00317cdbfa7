//! Workflow tools that know nothing of the plugin finish under a limit. `make clients` runs these.

use std::env;
use std::time::Duration;

use quota_sandbox::{Builder, Cluster, slurm_prefix};

const TASK: &str = "echo start >>events; sleep 2; echo end >>events";

const SNAKEFILE: &str = r#"
rule all:
    input: expand("{task}.done", task=range(20))

rule task:
    output: touch("{task}.done")
    resources: runtime=10, mem_mb=100, slurm_partition="batch"
    shell: "sh task"
"#;

const SUBMITIT: &str = "import submitit; executor = submitit.SlurmExecutor('logs'); \
    task = submitit.helpers.CommandFunction(['sh', 'task']); \
    [job.result() for job in executor.submit_array([task] * 20)]";

/// Runs a client to its end.
fn twenty_tasks_run_two_at_a_time(plan: Builder, client: &str) {
    let programs = env::var("QUOTA_CLIENTS").expect("`make clients` sets QUOTA_CLIENTS") + "/bin";
    // Both tools ask `sacct` how their jobs are doing.
    let cluster = plan.slurmdbd().policy("on_limit = 'hold'\n[user.'*']\njobs = 2").start();
    cluster.write("work/task", TASK);
    // Snakemake drops `SLURM_CONF` inside a job, and a sandbox has no /etc/slurm to fall back on.
    let (conf, srun) = (cluster.path("etc/slurm.conf"), slurm_prefix().join("bin/srun"));
    let (conf, srun) = (conf.display(), srun.display());
    cluster.write("run/srun", &format!("#!/bin/sh\nSLURM_CONF={conf} exec {srun} \"$@\"\n"));
    cluster.admin().run("install ../run/srun ../bin/srun").succeeded();

    // As the administrator, since nobody else may be able to read the checkout.
    let mut client = cluster.admin().start(&format!("env PATH={programs}:$PATH {client}"));
    let mut reasons = Vec::new();
    cluster.wait_up_to(Duration::from_secs(900), "the client has finished", || {
        let queue = cluster.queue();
        assert!(queue.iter().filter(|job| job.state == "RUNNING").count() <= 2, "{queue:#?}");
        reasons.extend(queue.into_iter().map(|job| job.reason));
        (!client.is_running()).then_some(())
    });
    client.wait().succeeded();

    let events = cluster.read("work/events");
    let at_once = events.lines().scan(0, |running, event| {
        *running += if event == "start" { 1 } else { -1 };
        Some(*running)
    });
    assert_eq!(at_once.max(), Some(2));
    assert_eq!(events.matches("end").count(), 20);
    assert!(reasons.iter().any(|reason| reason == "QuotaUserJobs"));
}

#[test]
#[ignore = "needs packages from PyPI: run `make clients`"]
fn snakemake() {
    twenty_tasks_run_two_at_a_time(
        Cluster::builder().file("Snakefile", SNAKEFILE),
        "snakemake --snakefile ../etc/Snakefile --executor slurm --jobs 20",
    );
}

#[test]
#[ignore = "needs packages from PyPI: run `make clients`"]
fn submitit() {
    twenty_tasks_run_two_at_a_time(Cluster::builder(), &format!("python -c \"{SUBMITIT}\""));
}
