//! Why jobs wait.

use quota_policy::Set;
use quota_policy::limit::Limit;
use quota_protocol::answer::{Ahead, InTheWay, Line, Obstacle, Row, Unforeseeable, Why};
use quota_protocol::time;
use quota_protocol::token::Token;

use super::{BOLD, amount, clock, columns, count, holder, some_of, wrap};
use crate::why::JobReport;

/// How many limits are explained under a table of jobs.
const FOOTNOTES: usize = 10;

/// What is said of one job, with no layout.
pub struct Explanation<'a> {
    pub paragraphs: Vec<String>,
    pub sections: Vec<Section<'a>>,
}

/// About one limit.
pub struct Section<'a> {
    pub row: &'a Row,
    pub parts: Vec<Part>,
}

pub enum Part {
    Text(String),
    /// The first cell is the job's id.
    Jobs {
        heads: [&'static str; 5],
        rows: Vec<[String; 5]>,
    },
}

pub fn why(report: &JobReport) -> String {
    let Explanation { paragraphs, sections } = explain(report);
    let mut text: String = paragraphs.iter().map(|it| wrap(it, "")).collect();
    for Section { row, parts } in sections {
        text += &format!("\n{BOLD}{}{BOLD:#} ({})\n", name(row), row.source);
        for part in parts {
            match part {
                Part::Text(sentence) => text += &wrap(&sentence, "  "),
                Part::Jobs { heads, rows } => {
                    text += &table_line(heads);
                    text.extend(
                        rows.iter().map(|it| table_line(it.each_ref().map(String::as_str))),
                    );
                }
            }
        }
    }
    text
}

pub fn explain(JobReport { job, state, reason, why, .. }: &JobReport) -> Explanation<'_> {
    if state != "PENDING" {
        let paragraphs = vec![format!("Job {job} is not waiting: it is {state}.")];
        return Explanation { paragraphs, sections: Vec::new() };
    }
    let verdict = why.verdict.as_deref();
    let mut paragraphs = Vec::new();
    if why.held {
        paragraphs.push(format!("Job {job} is blocked by quota."));
        let is_behind = why.place.is_some_and(|place| place > 1);
        let fits = is_behind.then_some("There is room now, but jobs ahead of it will take that.");
        paragraphs.extend(
            verdict
                .filter(|_| why.never || !why.obstacles.is_empty() || !is_behind)
                .or(fits)
                .map(Into::into),
        );
    } else if Token::from_reason(reason).is_some() {
        paragraphs.push(format!("Job {job} is no longer blocked by quota."));
    } else {
        paragraphs.push(format!("Job {job} is not blocked by quota. Slurm's reason: {reason}."));
        if why.waived {
            paragraphs.push("An operator has let it past the limits.".to_owned());
        } else if why.seconds_to_wait == Some(0) {
            paragraphs.push("Its limits have room for it, so it waits only for Slurm.".to_owned());
        } else if let Some(verdict) = verdict.filter(|_| why.never || !why.obstacles.is_empty()) {
            paragraphs
                .push(format!("As things stand, it would not fit its limits either. {verdict}"));
        }
    }
    if why.never && !why.waived {
        paragraphs.push("No job's ending will free it: change the job, or cancel it.".to_owned());
    }
    let is_limited = why.held || why.seconds_to_wait != Some(0);
    paragraphs.extend(is_limited.then(|| prospects(why)).filter(|it| !it.is_empty()));
    let obstacles = why.obstacles.iter().filter(|_| why.held);
    let mut sections: Vec<_> =
        obstacles.map(|it| Section { row: &it.row, parts: obstacle(it, why) }).collect();
    for line in why.lines.iter().filter(|line| is_limited && line.place > 1) {
        if sections.iter().all(|it| name(it.row) != name(&line.row)) {
            sections.push(Section { row: &line.row, parts: ahead(line) });
        }
    }
    Explanation { paragraphs, sections }
}

pub fn whys(reports: &[JobReport], header: bool) -> String {
    if reports.is_empty() {
        return if header { "No job is waiting.\n".to_owned() } else { String::new() };
    }
    let cells = |JobReport { job, user, state, reason, why }: &JobReport| {
        let (cause, reason) = match (&**state, why.held) {
            ("PENDING", true) => ("quota", reason),
            ("PENDING", false) => ("Slurm", reason),
            _ => ("-", state),
        };
        let start = match (why.latest_start, why.no_latest_start) {
            _ if why.never && !why.waived => "never".to_owned(),
            _ if why.seconds_to_wait == Some(0) => "now".to_owned(),
            (Some(start), _) => time::show(start),
            (_, Some(_)) => "unknown".to_owned(),
            _ => "-".to_owned(),
        };
        let place = why.place.map_or("-".to_owned(), |place| place.to_string());
        [job.clone(), user.clone(), cause.to_owned(), reason.clone(), place, start]
    };
    let heading = ["JOBID", "USER", "WAITS_FOR", "REASON", "PLACE", "LIMITS_ALLOW_BY"];
    let mut text = columns(header.then_some(heading), reports.iter().map(cells));
    let mut explained = Set::default();
    for JobReport { job, why, .. } in reports.iter().filter(|it| header && it.why.held) {
        let first = why.obstacles.first().map(|it| &it.row).or(why.lines.first().map(|it| &it.row));
        let key = first.map(name).or(why.verdict.clone());
        if explained.len() < FOOTNOTES && key.is_some_and(|key| explained.insert(key)) {
            let line = why.lines.first().filter(|line| !line.ahead.is_empty());
            let ahead = line.map(|line| {
                let jobs = line.ahead.iter().map(|it| format!("{} ({})", it.job, it.user));
                let more = if line.more_ahead { ", among others" } else { "" };
                format!("Ahead of it for {}: {}{more}.", name(&line.row), some_of(jobs))
            });
            let verdict = why.verdict.as_ref().map(|it| format!("{}.", it.trim_end_matches('.')));
            let words: Vec<_> = verdict.into_iter().chain(ahead).collect();
            text.extend(
                (!words.is_empty())
                    .then(|| format!("\n{}", wrap(&format!("{job}: {}", words.join(" ")), ""))),
            );
        }
    }
    text
}

/// Its place, and its latest start.
fn prospects(why: &Why) -> String {
    let place = why.place.map(|place| match place {
        1 => "It is first in line.".to_owned(),
        _ => format!("It is number {place} in line."),
    });
    let last =
        why.latest_start_of_last.map(|it| format!(", and its last task by {}", time::show(it)));
    let start = match (why.latest_start.zip(why.seconds_to_wait), why.no_latest_start) {
        (Some((_, 0)), _) => {
            Some("Its limits have room for it, and it is about to be unblocked.".to_owned())
        }
        (Some((start, wait)), _) => Some(format!(
            "Its limits let it start by {} (in {}){}, if every job runs to its time limit and the \
             order stays.",
            time::show(start),
            clock(wait),
            last.unwrap_or_default()
        )),
        (_, Some(cause)) => Some(format!(
            "There is no telling when its limits let it start: {}.",
            match cause {
                Unforeseeable::NoEnd =>
                    "a job in its way is suspended, or has no time limit within half a year",
                Unforeseeable::NeedsSpareRoom =>
                    "it alone passes a soft limit, so it needs idle resources",
                Unforeseeable::Queued => "it waits for Slurm to start the queued jobs",
                Unforeseeable::TooFar => "too many jobs come first",
                Unforeseeable::GrantEnds => "a grant that sets one of them ends before its turn",
            }
        )),
        _ => None,
    };
    place.into_iter().chain(start).collect::<Vec<_>>().join(" ")
}

fn name(row: &Row) -> String {
    format!("{} of {}", row.limit.key(), holder(row))
}

fn table_line([job, user, state, amount, left]: [&str; 5]) -> String {
    format!("  {job:<12} {user:<16} {state:<9} {amount:>9} {left:>12}").trim_end().to_owned() + "\n"
}

fn table(heads: [&'static str; 5], rows: Vec<[String; 5]>) -> Vec<Part> {
    Vec::from_iter((!rows.is_empty()).then_some(Part::Jobs { heads, rows }))
}

fn ahead(line: &Line) -> Vec<Part> {
    let limit = line.row.limit;
    let cells = |Ahead { job, user, tasks, asks }: &Ahead| {
        [job.to_string(), user.clone(), tasks.to_string(), amount(limit, asks), String::new()]
    };
    let mut parts =
        table(["AHEAD", "USER", "TASKS", "EACH ASKS", ""], line.ahead.iter().map(cells).collect());
    let (jobs, asks) = (count(line.place as usize - 1, "job"), amount(limit, &line.ahead_asks));
    let hidden = if line.more_ahead { " (not all are shown)" } else { "" };
    parts.push(Part::Text(format!(
        "Room goes first to {jobs} ahead of it{hidden}, asking for {asks} in all."
    )));
    parts
}

fn obstacle(obstacle: &Obstacle, why: &Why) -> Vec<Part> {
    let (row, limit) = (&obstacle.row, obstacle.row.limit);
    let cells = |InTheWay { job, user, running, uses, seconds_left, .. }: &InTheWay| {
        let state = if *running { "running" } else { "suspended" };
        let (uses, left) = (amount(limit, uses), seconds_left.map_or("-".to_owned(), clock));
        [job.to_string(), user.clone(), state.to_owned(), uses, left]
    };
    let heads = ["IN THE WAY", "USER", "STATE", "USES", "TIME LEFT"];
    let mut parts = table(heads, obstacle.jobs.iter().map(cells).collect());
    if obstacle.more_jobs {
        parts.push(Part::Text("Jobs not shown use it too.".to_owned()));
    }
    if obstacle.reserved {
        let first = obstacle.reserved_by.map_or("Another job".to_owned(), |id| format!("Job {id}"));
        parts.push(Part::Text(format!("{first} is first in line, and has set its share aside.")));
    }
    if let Some(line) = why.lines.iter().find(|it| it.place > 1 && name(&it.row) == name(row)) {
        parts.extend(ahead(line));
        return parts;
    }
    let mut remedies = Vec::new();
    if let Some(excess) = obstacle.excess.as_ref().filter(|excess| excess.as_f64() != Some(0.0)) {
        let how = match limit {
            Limit::Queued => "start",
            Limit::CpuSeconds | Limit::GpuSeconds => "run or end",
            _ => "end",
        };
        remedies.push(format!("usage falls by {}, as jobs {how}", amount(limit, excess)));
    }
    if obstacle.could_borrow {
        remedies.push("idle resources cover it".to_owned());
    }
    if !remedies.is_empty() && !obstacle.reserved {
        let is_all = why.place == Some(1) && why.obstacles.len() == 1;
        let outcome = if is_all { "It fits" } else { "This limit stops it no more" };
        parts.push(Part::Text(format!("{outcome} when {}.", remedies.join(", or when "))));
    }
    parts
}
