//! The alert rules and the dashboard in `monitoring/`, against what a real cluster reports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use quota_sandbox::Cluster;
use serde_json::{Value, json};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/monitoring");
const ALERTS: &str = include_str!("../../monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../docs/monitoring.md");

/// Every kind of limit, so that every label is printed.
const POLICY: &str = "on_limit = 'hold'
user.'*' = { jobs = { soft = 1, hard = 2 }, cpus = 4 }
group.'*'.memory = '8G'
partition.batch.total.cpus = { soft = 12, hard = 16 }
qos.normal.total.jobs = { soft = 6, hard = 8 }
subset.lab = { where = { account = 'lab' }, total.jobs = { soft = 6, hard = 8 } }";

/// What Grafana puts for each variable when one cluster is chosen, and all of the rest.
const VARIABLES: [(&str, &str); 5] = [
    ("$instance", "head"),
    ("$scope", ".*"),
    ("$name", ".*"),
    ("$limit", ".*"),
    ("$__range", "1h"),
];

/// Words of PromQL that are followed by no parenthesis. promtool checks the functions.
const OPERATORS: [&str; 9] = ["and", "or", "unless", "by", "on", "ignoring", "count", "max", "sum"];

/// An expression, and the text that shows its labels.
struct Query {
    expr: String,
    template: String,
}

/// Each alert by name. Its expression is on one line.
fn alerts() -> BTreeMap<&'static str, Query> {
    let parse = |rule: &'static str| {
        let expr = rule.lines().find_map(|line| line.trim().strip_prefix("expr: ")).unwrap();
        assert!(expr.contains("slurm_quota_"), "{rule}");
        (rule.lines().next().unwrap(), Query { expr: expr.into(), template: rule.into() })
    };
    ALERTS.split("- alert: ").skip(1).map(parse).collect()
}

/// The queries of every panel and variable.
fn dashboard() -> Vec<Query> {
    let text =
        VARIABLES.iter().fold(DASHBOARD.to_owned(), |text, (name, to)| text.replace(name, to));
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let each = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let targets = each(&dashboard["panels"]).into_iter().flat_map(|it| each(&it["targets"]));
    let of_panels =
        targets.map(|it| Query { expr: text(&it["expr"]), template: text(&it["legendFormat"]) });
    let mut queries: Vec<_> = of_panels.collect();
    assert_eq!(queries.len(), DASHBOARD.matches("\"expr\"").count());
    for variable in each(&dashboard["templating"]["list"]).iter().filter(|it| it["type"] == "query")
    {
        let query = text(&variable["query"]);
        let arguments = query.strip_prefix("label_values(").unwrap().strip_suffix(')').unwrap();
        let (series, label) = arguments.rsplit_once(", ").unwrap();
        queries.push(Query { expr: format!("count by ({label}) ({series})"), template: "".into() });
    }
    queries
}

/// The names in PromQL or a template, apart from functions and what is quoted.
fn names(text: &str) -> Vec<&str> {
    let words = text
        .split('"')
        .step_by(2)
        .flat_map(|code| code.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_'));
    let words = words.filter(|it| it.starts_with(char::is_alphabetic) && !it.ends_with('('));
    let words = words.map(|it| it.trim_end_matches(|c: char| !c.is_alphanumeric()));
    words.filter(|word| !OPERATORS.contains(word)).collect()
}

/// One run of `squota metrics`: each series as Prometheus would store it, and its value.
struct Scrape(Vec<(String, f64)>);

impl Scrape {
    fn of(cluster: &Cluster) -> Self {
        let text = cluster.admin().squota("metrics").succeeded().stdout;
        let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (metric, labels) = series.split_once('{').unwrap_or((series, "}"));
            let labels = labels.replace("name=\"\",", "").replace("partition=\"\",", "");
            (format!("{metric}{{job=\"node\",instance=\"head\",{labels}"), value.parse().unwrap())
        });
        Self(samples.collect())
    }

    fn value(&self, metric: &str, label: &str) -> Option<f64> {
        let matches = |series: &str| names(series)[0] == metric && series.contains(label);
        self.0.iter().find(|(series, _)| matches(series)).map(|&(_, value)| value)
    }

    /// The names in a query that are no metric of this scrape, nor a label of one of its metrics.
    fn unknown_names(&self, query: &Query) -> BTreeSet<String> {
        let mut used = names(&query.expr);
        let series = self.0.iter().map(|(series, _)| names(series));
        let known: BTreeSet<_> = series.filter(|it| used.contains(&it[0])).flatten().collect();
        for field in query.template.split("{{").skip(1).map(|it| it.split("}}").next().unwrap()) {
            let field = field.trim().trim_start_matches("$labels.");
            used.extend((!field.starts_with("$value")).then_some(field));
        }
        used.into_iter().filter(|name| !known.contains(name)).map(String::from).collect()
    }

    /// Has promtool evaluate expressions, each with the samples that it should give, after two
    /// hours in which only the clock and the governor have moved.
    #[track_caller]
    fn assert_gives(&self, cluster: &Cluster, expected: Vec<(String, Value)>) {
        let series = self.0.iter().map(|(series, value)| {
            let values = match names(series)[0] {
                "slurm_quota_collected_timestamp_seconds" => "0+60x120".to_owned(),
                "slurm_quota_governor_passes_total" => format!("{value}+600x120"),
                _ => format!("{value}+0x120"),
            };
            json!({"series": series, "values": values})
        });
        let checks = expected.into_iter().map(
            |(expr, samples)| json!({"expr": expr, "eval_time": "2h", "exp_samples": samples}),
        );
        let (series, checks): (Vec<_>, Vec<_>) = (series.collect(), checks.collect());
        let test = json!({"interval": "1m", "input_series": series, "promql_expr_test": checks});
        let file = json!({"rule_files": [format!("{FOLDER}/alerts.yml")], "tests": [test]});
        cluster.write("work/scrape.yml", &format!("{file:#}"));
        cluster.admin().run("promtool test rules scrape.yml").succeeded();
    }
}

#[track_caller]
fn assert_firing(cluster: &Cluster, alerts: &[&str]) {
    let sample = |name| json!({"labels": format!("{{alertname='SlurmQuota{name}'}}"), "value": 1});
    let firing = "group by (alertname) (ALERTS{alertstate='firing'})".to_owned();
    Scrape::of(cluster).assert_gives(cluster, vec![(firing, alerts.iter().map(sample).collect())]);
}

#[test]
fn the_rules_pass_their_unit_tests_and_each_has_one_and_is_in_the_manual() {
    for arguments in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        let output = Command::new("promtool").args(arguments).current_dir(FOLDER).output().unwrap();
        let said = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
    }
    let tests = include_str!("../../monitoring/alerts.test.yml");
    for name in alerts().keys() {
        assert!(tests.contains(&format!("alertname=\"{name}\"")), "no test fires {name}");
        assert!(MANUAL.contains(&format!("`{name}`")), "the manual lacks {name}");
    }
}

#[test]
fn every_query_uses_only_what_a_busy_cluster_prints_and_every_panel_has_data() {
    let plan = Cluster::builder().slurmdbd().conf("AccountingStorageEnforce=limits,qos");
    let cluster = plan.policy(POLICY).start();
    cluster.sacctmgr("add account lab");
    cluster.sacctmgr("add user alice,bob account=lab qos=normal defaultqos=normal");
    cluster.wait_until("the controller knows the users", || {
        let known = cluster.admin().scontrol("show assoc_mgr flags=assoc").stdout;
        known.contains("UserName=alice") && known.contains("UserName=bob")
    });
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    alice.sbatch("").runs();
    alice.sbatch("").runs();
    alice.sbatch("--array=1-3").waits_with("QuotaUserJobs");
    bob.sbatch("-c4").runs();
    bob.sbatch("").waits_with("QuotaUserCpus");
    cluster.wait_until("blocked jobs and tasks are counted by their reason", || {
        let scrape = Scrape::of(&cluster);
        let held = |reason| scrape.value("slurm_quota_held_jobs", reason);
        (held("\"QuotaUserJobs\""), held("\"QuotaUserCpus\"")) == (Some(3.0), Some(1.0))
    });

    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as f64;
    let (before, scrape, after) = (now(), Scrape::of(&cluster), now());
    let collected = scrape.value("slurm_quota_collected_timestamp_seconds", "").unwrap();
    assert!((before..=after).contains(&collected), "{before} {collected} {after}");

    let of_alice = |metric| scrape.value(metric, "name=\"alice\",limit=\"cpus\"");
    let amounts = ["slurm_quota_usage", "slurm_quota_pending_usage", "slurm_quota_hard_limit"];
    assert_eq!(amounts.map(of_alice), [2.0, 3.0, 4.0].map(Some));

    for query in alerts().values().chain(&dashboard()) {
        assert_eq!(scrape.unknown_names(query), BTreeSet::new(), "in {}", query.expr);
    }
    let expr = "sum by (mode) (slurm_quota_usage{user=\"x\"}) / slurm_quota_limit".to_owned();
    let unknown = scrape.unknown_names(&Query { expr, template: "{{name}} {{account}}".into() });
    assert_eq!(Vec::from_iter(unknown), ["account", "mode", "slurm_quota_limit", "user"]);

    let has_data =
        |it: Query| (format!("group({})", it.expr), json!([{"labels": "{}", "value": 1}]));
    scrape.assert_gives(&cluster, dashboard().into_iter().map(has_data).collect());
    assert_firing(&cluster, &[]);

    for (series, _) in &scrape.0 {
        let metric = names(series)[0].trim_start_matches("slurm_quota_");
        let family = metric.trim_end_matches("_sum").trim_end_matches("_count");
        assert!(MANUAL.contains(&format!("`{family}`")), "the manual lacks {metric}");
    }
}

#[test]
fn each_real_fault_fires_its_own_alert_and_no_other() {
    let cluster = Cluster::with_policy("on_limit = 'hold'\nuser.'*'.cpus = 4");
    let (controller, alice) = (cluster.controller(), cluster.user("alice"));
    let reports = |metric: &str, label: &str, value: f64| {
        cluster.wait_until(&format!("{metric} {label} is {value}"), || {
            Scrape::of(&cluster).value(&format!("slurm_quota_{metric}"), label) == Some(value)
        });
    };

    alice.sbatch("-c4").runs();
    alice.sbatch("-c4").waits_with("QuotaUserCpus");
    cluster.set_policy("on_limit = 'hold'\nuser.'*'.cpus = 2");
    reports("held_jobs", "QuotaUserCpusTooLarge", 1.0);
    assert_firing(&cluster, &["JobsCannotStart", "OverHardLimit"]);
    cluster.cancel_all();
    reports("jobs", "running", 0.0);
    reports("jobs", "held", 0.0);

    cluster.admin().squota("grant add -u alice cpus=8 --until now+1days").succeeded();
    reports("grants", "", 1.0);
    cluster.write("state/quota.grants", "damaged");
    reports("grants_faulty", "", 1.0);
    assert_firing(&cluster, &["GrantsFaulty"]);
    fs::remove_file(cluster.path("state/quota.grants")).unwrap();
    reports("grants_faulty", "", 0.0);

    cluster.write("etc/quota.toml", "broken");
    reports("policy_faulty", "", 1.0);
    assert_firing(&cluster, &["PolicyFaulty"]);

    controller.stop();
    fs::remove_file(cluster.path("state/quota.last-good")).unwrap();
    controller.start();
    reports("policy_in_force", "", 0.0);
    assert_firing(&cluster, &["NoPolicy"]);

    controller.stop();
    cluster.write("etc/quota.toml", "user.'*'.cpus = 2");
    fs::remove_dir_all(cluster.path("state/quota.attach")).unwrap();
    cluster.write("state/quota.attach", "");
    controller.start();
    reports("attached", "", 0.0);
    reports("policy_faulty", "", 0.0);
    assert_firing(&cluster, &["NotAttached"]);
    cluster.admin().squota("metrics --json").says("cannot attach").says("quota.attach");
}

#[test]
fn the_manuals_command_writes_the_file_and_keeps_it_if_the_controller_is_down() {
    let cluster = Cluster::builder().policy("").conf("MessageTimeout=2").start();
    let line = MANUAL.lines().find_map(|line| line.split_once("* * * * * root ")).unwrap().1;
    let line = line.replace("/var/lib/prometheus/node-exporter", ".");
    cluster.wait_until("the command succeeds", || cluster.admin().run(&line).success());
    let written = cluster.read("work/slurm_quota.prom");
    assert!(written.contains("\nslurm_quota_attached 1\n"), "{written}");

    cluster.controller().stop();
    cluster.admin().run(&line).failed();
    assert_eq!(cluster.read("work/slurm_quota.prom"), written);
}
