//! What `squota`, `why`, `diff` and the metrics show of a QOS, a subset and a GPU type.

use quota_sandbox::Cluster;
use serde_json::Value;

use super::with_accounting;
use crate::squota_reports::json_of;

const POLICY: &str = "on_limit = 'hold'
[user.'*']
cpus = 20
[qos.debug]
user.'*'.jobs = 1
user.'*'.time = '30m'
[subset.condo]
where = { account = 'condo' }
user.'*'.'gpus:a100' = 2
";

/// Each row as `key=value` words, without the keys that it lacks.
fn rows(report: &Value) -> Vec<String> {
    let words = |row: &Value| {
        let keys = ["qos", "subset", "limit", "used", "hard", "held"];
        let present = keys.iter().filter_map(|key| Some(format!("{key}={}", row.get(key)?)));
        present.collect::<Vec<_>>().join(" ").replace('"', "")
    };
    report["limits"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn each_report_names_the_qos_or_the_subset() {
    let cluster = with_accounting(Cluster::builder().policy(POLICY), &["debug"], &["condo"]);
    let (alice, admin) = (cluster.user("alice"), cluster.admin());
    let in_debug = alice.sbatch("-q debug").runs();
    let in_condo = alice.sbatch("-A condo --gres=gpu:2").runs();
    let for_debug = alice.sbatch("-q debug").waits_with("QuotaUserJobs");
    let for_condo = alice.sbatch("-A condo --gres=gpu:a100:1").waits_with("QuotaUserGpus");

    let table = alice.squota("").succeeded();
    table.says("user alice in QOS debug").says("user alice in subset condo").says("gpus:a100");
    let rows = rows(&json_of(alice.squota("--json")));
    for row in [
        "limit=cpus used=2 hard=20 held=2",
        "qos=debug limit=jobs used=1 hard=1 held=1",
        "qos=debug limit=time used=0 hard=1800 held=0",
        "subset=condo limit=gpus:a100 used=2 hard=2 held=1",
    ] {
        assert!(rows.iter().any(|shown| shown == row), "no {row} in {rows:#?}");
    }

    for (waiting, limit, running) in [
        (&for_debug, "jobs of user alice in QOS debug (quota.toml:5)", &in_debug),
        (&for_condo, "gpus:a100 of user alice in subset condo (quota.toml:9)", &in_condo),
    ] {
        alice.squota(&format!("why {waiting}")).says("is blocked by quota").says(limit);
        let why = json_of(alice.squota(&format!("why {waiting} --json")));
        let in_the_way = why["obstacles"][0]["jobs"].as_array().unwrap();
        let ids: Vec<_> = in_the_way.iter().map(|job| job["job"].to_string()).collect();
        assert_eq!(ids, [&*running.id]);
    }

    let metrics = admin.squota("metrics").succeeded();
    for (labels, value) in [
        ([r#"qos="debug""#, r#"limit="jobs""#], " 1"),
        ([r#"subset="condo""#, r#"limit="gpus:a100""#], " 2"),
    ] {
        let mut usage =
            metrics.stdout.lines().filter(|line| line.starts_with("slurm_quota_usage{"));
        let sample = usage.find(|line| labels.iter().all(|label| line.contains(label)));
        assert!(sample.is_some_and(|line| line.ends_with(value)), "{labels:?}: {metrics}");
    }

    let changed = POLICY.replace("jobs = 1", "jobs = 2").replace("a100' = 2", "a100' = 1");
    cluster.write("work/new.toml", &changed);
    admin
        .squota("diff new.toml")
        .says(&format!("It unblocks 1 job:\n  alice: {for_debug}\n"))
        .says("It leaves user alice in subset condo at gpus:a100 2, over the hard limit of 1");
    cluster.set_policy(&changed);
    for_debug.wait_for_state("RUNNING");
}
