//! Finds the peak of each limit in Slurm's completion log. It shares no code with the plugin.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// One stay of one job, task or component on its nodes.
pub struct Run {
    /// The same for all components of a heterogeneous job.
    pub job: String,
    pub user: String,
    pub group: String,
    pub account: String,
    /// 3 for `n3`.
    pub nodes: Vec<u64>,
    id: String,
    cpus: u64,
    gpus: u64,
    /// ISO times, which sort as text. A job occupies its first second and not its last.
    start: String,
    end: String,
}

fn fields(line: &str) -> BTreeMap<&str, &str> {
    line.split_whitespace().filter_map(|word| word.split_once('=')).collect()
}

pub fn runs(log: &str) -> Vec<Run> {
    let mut seen = BTreeSet::new();
    // A resize is logged with no duration, and gives its time as the start of every later run.
    let lines = log.lines().map(fields).filter(|line| line["JobState"] != "RESIZING");
    // Requeueing a finished job logs its last run again, as if it had gone on until then.
    let first = lines.filter(|line| seen.insert((line["JobId"], line["StartTime"])));
    let ran =
        first.filter(|line| line["NodeList"].starts_with('n') && line["StartTime"] != "Unknown");
    ran.map(|line| Run {
        id: line["JobId"].into(),
        job: (*line.get("HetJobId").unwrap_or(&line["JobId"])).into(),
        user: line["UserId"].into(),
        group: line["GroupId"].into(),
        account: line["Account"].into(),
        nodes: node_numbers(line["NodeList"]),
        cpus: line["ProcCnt"].parse().unwrap(),
        gpus: gpus(&line),
        start: line["StartTime"].into(),
        end: line["EndTime"].into(),
    })
    .collect()
}

/// Without slurmdbd the log has no GPUs, so a job's name says how many it asked for on each node.
fn gpus(line: &BTreeMap<&str, &str>) -> u64 {
    let number = |text: &str| text.parse::<u64>().unwrap();
    let each = line["Name"].strip_prefix("gpus=").map_or(0, number);
    let asked = line["Tres"].split(',').find_map(|it| it.strip_prefix("cpu=")).map_or(0, number);
    let (given, nodes) = (number(line["ProcCnt"]), node_numbers(line["NodeList"]).len() as u64);
    // After an update of its CPUs per task, Slurm can give a job a node with no CPU and no GPU.
    if given < asked.max(nodes) { each } else { each * nodes }
}

/// The id of the array or heterogeneous job that a record belongs to, or else its own.
pub fn family_of(log: &str, id: &str) -> String {
    let line = log.lines().find(|line| line.starts_with(&format!("JobId={id} "))).map(fields);
    let family = line.and_then(|line| line.get("ArrayJobId").or(line.get("HetJobId")).copied());
    family.unwrap_or(id).to_owned()
}

/// `n[1-2,4]` is 1, 2 and 4.
fn node_numbers(list: &str) -> Vec<u64> {
    let ranges = list.split(',').map(|range| range.trim_matches(['n', '[', ']']));
    let bounds = ranges.map(|range| range.split_once('-').unwrap_or((range, range)));
    bounds.flat_map(|(first, last)| first.parse().unwrap()..=last.parse().unwrap()).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Jobs,
    Cpus,
    Nodes,
    Gpus,
}

#[derive(Clone, Copy)]
pub struct Limit {
    scope: &'static str,
    of: Amount,
    hard: u64,
    /// Whose allowance a run uses, if any.
    pool: fn(&Run) -> Option<&str>,
}

pub struct Peak {
    limit: Limit,
    pub amount: u64,
    place: String,
}

impl Limit {
    pub const fn new(
        scope: &'static str,
        of: Amount,
        hard: u64,
        pool: fn(&Run) -> Option<&str>,
    ) -> Self {
        Self { scope, of, hard, pool }
    }

    /// Usage rises only when a job starts, so those are the instants to look at.
    pub fn peak(self, runs: &[Run]) -> Peak {
        let mut peak = Peak { limit: self, amount: 0, place: String::new() };
        let mut by_start: Vec<_> = runs.iter().collect();
        by_start.sort_by_key(|run| &run.start);
        let mut running = Vec::<&Run>::new();
        for new in by_start {
            running.push(new);
            running.retain(|run| run.end > new.start);
            let Some(pool) = (self.pool)(new) else { continue };
            let sharers = || running.iter().filter(|run| (self.pool)(run) == Some(pool));
            let amount = match self.of {
                Amount::Jobs => sharers().map(|run| &run.job).collect::<BTreeSet<_>>().len() as u64,
                Amount::Cpus => sharers().map(|run| run.cpus).sum(),
                Amount::Nodes => sharers().map(|run| run.nodes.len() as u64).sum(),
                Amount::Gpus => sharers().map(|run| run.gpus).sum(),
            };
            if amount > peak.amount {
                let ids: Vec<_> = sharers().map(|run| run.id.as_str()).collect();
                peak.amount = amount;
                peak.place = format!("{pool} at {}, jobs {}", new.start, ids.join(" "));
            }
        }
        peak
    }
}

impl Peak {
    pub fn is_over(&self) -> bool {
        self.amount > self.limit.hard
    }

    pub fn is_at_limit(&self) -> bool {
        self.amount == self.limit.hard
    }
}

impl fmt::Display for Peak {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Limit { scope, of, hard, .. } = self.limit;
        write!(f, "{scope} {of:?}: peak {} of {hard} ({})", self.amount, self.place.trim())
    }
}
