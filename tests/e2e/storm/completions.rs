//! Slurm's completion log. It has no GPUs or licences, but misses no job that ran between two snapshots.

use std::collections::{BTreeMap, BTreeSet};

use crate::checker::{Charge, Peaks, numbers_in};

/// One stay of one job, task or component on its nodes.
struct Run<'a> {
    charge: Charge,
    /// ISO times, which sort as text. A job occupies its first second and not its last.
    start: &'a str,
    end: &'a str,
}

fn fields(line: &str) -> BTreeMap<&str, &str> {
    line.split_whitespace().filter_map(|word| word.split_once('=')).collect()
}

fn runs(log: &str) -> Vec<Run<'_>> {
    let mut seen = BTreeSet::new();
    // A resize is logged with no duration, and gives its time as the start of every later run.
    let lines = log.lines().map(fields).filter(|line| line["JobState"] != "RESIZING");
    // Requeueing a finished job logs its last run again, as if it had gone on until then.
    let first = lines.filter(|line| seen.insert((line["JobId"], line["StartTime"])));
    let ran =
        first.filter(|line| line["NodeList"].starts_with('n') && line["StartTime"] != "Unknown");
    let named = log.lines().map(fields).filter(|line| !line["QOS"].is_empty());
    // A job that is cancelled before its first run has its QOS only on a line that is no run.
    let mut last_qos = BTreeMap::from_iter(named.rev().map(|line| (line["JobId"], line["QOS"])));
    ran.map(|line| {
        // A finished job that is requeued after a restart keeps its QOS, but is logged with none.
        if !line["QOS"].is_empty() {
            last_qos.insert(line["JobId"], line["QOS"]);
        }
        let nodes = numbers_in(line["NodeList"]);
        let charge = Charge {
            job: (*line.get("HetJobId").unwrap_or(&line["JobId"])).into(),
            user: line["UserId"].into(),
            group: line["GroupId"].into(),
            account: line["Account"].into(),
            // The log gives the list of partitions that the job was submitted to.
            partition: if nodes[0] > 4 { "gpu" } else { "batch" }.into(),
            qos: last_qos.get(line["JobId"]).copied().unwrap_or_default().into(),
            minutes: line["TimeLimit"].parse().unwrap(),
            cpus: line["ProcCnt"].parse().unwrap(),
            nodes: nodes.len() as u64,
            placement: nodes,
            ..Charge::default()
        };
        Run { charge, start: line["StartTime"], end: line["EndTime"] }
    })
    .collect()
}

/// Notes each instant at which a job started, as usage rises only then. Returns how many did.
pub fn replay(log: &str, peaks: &mut Peaks) -> usize {
    let mut runs = runs(log);
    runs.sort_by_key(|run| run.start);
    let mut running = Vec::<&Run>::new();
    for new in &runs {
        running.push(new);
        running.retain(|run| run.end > new.start);
        peaks.note(new.start, &Vec::from_iter(running.iter().map(|run| run.charge.clone())));
    }
    runs.len()
}
