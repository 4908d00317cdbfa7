//! `squota metrics`: Prometheus's text format, which is what node_exporter's textfile collector reads.

use std::fmt::{Display, Write};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use quota_policy::Map;
use quota_policy::limit::Limit;
use quota_policy::policy::OnLimit;
use quota_protocol::answer::{Metrics, Row, Timing};
use quota_protocol::query::Query;
use serde_json::Number;

use crate::output::Output;
use crate::slurm;

pub fn run(out: Output) -> Result<()> {
    out.report(&slurm::ask(&Query::Metrics)?, render)
}

fn render(metrics: &Metrics) -> String {
    let mut text = Exposition::default();
    let activity = &metrics.activity;
    type Cell = fn(&Row) -> Option<&Number>;
    let columns: [(_, _, Cell); 5] = [
        ("usage", "What active jobs use of a limit", |row| Some(&row.used)),
        ("pending_usage", "What jobs that are ready to run ask of a limit", |row| {
            Some(&row.pending)
        }),
        ("held_usage", "What held jobs ask of a limit", |row| Some(&row.held)),
        ("soft_limit", "The soft limit", |row| row.soft.as_ref()),
        ("hard_limit", "The hard limit", |row| row.hard.as_ref()),
    ];
    let (mut labelled, mut limits) = (Vec::with_capacity(metrics.limits.len()), Map::default());
    for rows in metrics.limits.chunk_by(Row::is_of_pool_of) {
        let pool = pool_labels(&rows[0]);
        for row in rows {
            let limit = limits.entry(row.limit).or_insert_with(|| quoted(&row.limit.key()));
            labelled.push(([&pool, ",limit=", limit, "}"].concat(), row));
        }
    }
    text.0.reserve(columns.len() * labelled.iter().map(|it| it.0.len() + 40).sum::<usize>());
    for (name, help, cell) in columns {
        text.family(name, "gauge", &format!("{help}; memory in bytes"));
        for (labels, row) in &labelled {
            match (cell(row), row.limit) {
                (Some(mib), Limit::Memory) => {
                    text.sample(name, labels, mib.as_f64().unwrap_or(f64::NAN) * 1_048_576.0);
                }
                (Some(value), _) => text.sample(name, labels, value),
                (None, _) => {}
            }
        }
    }
    text.family("jobs", "gauge", "Unfinished job records, by state");
    for (state, count) in &metrics.jobs {
        text.sample("jobs", &format!("{{state=\"{state}\"}}"), count);
    }
    text.family("held_jobs", "gauge", "Blocked jobs and array tasks, by their reason in squeue");
    for (reason, count) in &metrics.held_by_reason {
        text.sample("held_jobs", &format!("{{reason=\"{reason}\"}}"), count);
    }
    text.family("on_limit", "gauge", "1 for the mode in force");
    for mode in [OnLimit::Reject, OnLimit::Hold, OnLimit::Audit] {
        text.sample(
            "on_limit",
            &format!("{{mode=\"{mode}\"}}"),
            u8::from(mode == metrics.on_limit),
        );
    }
    let flag = |set: bool| f64::from(u8::from(set));
    for (name, help, value) in [
        (
            "policy_in_force",
            "0 while a faulty policy refuses every job",
            flag(metrics.policy_in_force),
        ),
        (
            "policy_faulty",
            "1 while the file on disk is not in force",
            flag(metrics.policy_fault.is_some()),
        ),
        (
            "attached",
            "0 while the plugin cannot attach, and refuses every job",
            flag(activity.attach_fault.is_none()),
        ),
        (
            // A collector goes on serving an old file as if it were new.
            "collected_timestamp_seconds",
            "When these figures were collected",
            UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as f64,
        ),
        (
            "grants_faulty",
            "1 while the grants cannot be read or saved",
            flag(metrics.grants_fault.is_some()),
        ),
        ("grants", "Grants in force", metrics.grants as f64),
        ("rules", "Partition rules in force", metrics.rules as f64),
        ("ready_seconds", "Time to count every job after the last start", activity.ready_seconds),
        ("reload_seconds", "Time to put the last policy in force", activity.reload_seconds),
        ("longest_hook_seconds", "The longest time spent on a submission", activity.hook.longest),
        (
            "longest_lock_seconds",
            "The governor's longest hold on Slurm's locks",
            activity.lock.longest,
        ),
    ] {
        text.family(name, "gauge", help);
        text.sample(name, "", value);
    }
    text.family("verdicts_total", "counter", "Verdicts on submissions");
    for (verdict, count) in &activity.verdicts {
        text.sample("verdicts_total", &format!("{{verdict=\"{verdict}\"}}"), count);
    }
    for (name, help, count) in [
        ("asked_again", "Submissions told to ask again in a moment", activity.asked_again),
        ("holds", "Pending jobs that were blocked", activity.holds),
        ("releases", "Jobs that were unblocked", activity.releases),
        ("corrections", "Running jobs whose usage had to be corrected", activity.corrections),
        ("panics", "Internal errors that the plugin recovered from", activity.panics),
        ("governor_passes", "Passes of the governor", activity.governor_passes),
    ] {
        let name = format!("{name}_total");
        text.family(&name, "counter", help);
        text.sample(&name, "", count);
    }
    text.summary("hook_seconds", "Time spent on each submission", &activity.hook);
    text.summary("start_seconds", "Time spent checking each allocation", &activity.start);
    text.summary("end_seconds", "Time spent on the end of each job", &activity.end);
    text.summary("lock_seconds", "Each of the governor's holds on Slurm's locks", &activity.lock);
    text.0
}

/// Those of a row's pool, which its limit's then follows.
fn pool_labels(row: &Row) -> String {
    let [name, partition] =
        [&row.name, &row.partition].map(|it| quoted(it.as_deref().unwrap_or("")));
    let others = [("qos", &row.qos), ("subset", &row.subset)].into_iter();
    let others =
        others.filter_map(|(key, name)| Some(format!(",{key}={}", quoted(name.as_ref()?))));
    let (scope, others) = (row.scope.key(), others.collect::<String>());
    format!("{{scope=\"{scope}\",name={name},partition={partition}{others}")
}

fn quoted(text: &str) -> String {
    let mut escaped = String::from('"');
    for character in text.chars() {
        match character {
            '\\' | '"' | '\n' => escaped.extend(character.escape_default()),
            // The format has no escape for these, and two names must not become one series.
            _ if character.is_control() => escaped += &format!("\\{}", character.escape_unicode()),
            _ => escaped.push(character),
        }
    }
    escaped + "\""
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.0 += &format!("# HELP slurm_quota_{name} {help}.\n# TYPE slurm_quota_{name} {kind}\n");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        self.0.extend(["slurm_quota_", name, labels]);
        _ = writeln!(self.0, " {value}");
    }

    fn summary(&mut self, name: &str, help: &str, timing: &Timing) {
        self.family(name, "summary", help);
        self.sample(name, "{quantile=\"0.5\"}", timing.median);
        self.sample(name, "{quantile=\"0.99\"}", timing.p99);
        self.sample(&format!("{name}_sum"), "", timing.sum);
        self.sample(&format!("{name}_count"), "", timing.count);
    }
}
