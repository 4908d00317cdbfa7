//! Why a job waits.

use quota_policy::limit::Limit;
use quota_protocol::answer::{InTheWay, Obstacle};

use super::{BOLD, amount, holder, wrap};
use crate::queries::JobReport;

pub fn why(JobReport { job, state, reason, why }: &JobReport) -> String {
    if state != "PENDING" {
        return format!("Job {job} is not waiting: it is {state}.\n");
    }
    let mut text = match why.held {
        true => wrap(&format!("Job {job} is blocked by quota."), ""),
        false => wrap(&format!("Job {job} is not blocked by quota. Slurm's reason: {reason}."), ""),
    };
    if why.held {
        let fits = "It fits its limits now, but jobs ahead of it will take that room.";
        text += &wrap(why.verdict.as_deref().unwrap_or(fits), "");
        if why.never {
            text += "No job's ending will free it: change the job, or cancel it.\n";
        }
        text.extend(why.obstacles.iter().map(obstacle));
    }
    if why.waived {
        text += "An operator has let it past the limits.\n";
    }
    text
}

fn obstacle(obstacle: &Obstacle) -> String {
    let row = &obstacle.row;
    let (limit, key) = (row.limit, row.limit.key());
    let mut text = format!("\n{BOLD}{key} of {}{BOLD:#} ({})\n", holder(row), row.source);
    if !obstacle.jobs.is_empty() {
        text += &format!(
            "  {:<12} {:<16} {:<9} {:>9} {:>12}\n",
            "IN THE WAY", "USER", "STATE", "USES", "TIME LEFT"
        );
    }
    for InTheWay { job, user, running, uses, seconds_left, .. } in &obstacle.jobs {
        let state = if *running { "running" } else { "suspended" };
        let (uses, left) = (amount(limit, uses), seconds_left.map_or("-".to_owned(), clock));
        text += &format!("  {job:<12} {user:<16} {state:<9} {uses:>9} {left:>12}\n");
    }
    if obstacle.more_jobs {
        text += "  Jobs not shown use it too.\n";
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
    if obstacle.reserved {
        let first = obstacle.reserved_by.map_or("Another job".to_owned(), |id| format!("Job {id}"));
        text += &format!("  {first} is first in line, and has set its share aside.\n");
    }
    if !remedies.is_empty() {
        text += &wrap(&format!("It fits when {}.", remedies.join(", or when ")), "  ");
    }
    text
}

/// As `squeue` shows a time.
fn clock(seconds: u64) -> String {
    match [seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60] {
        [0, 0, m, s] => format!("{m}:{s:02}"),
        [0, h, m, s] => format!("{h}:{m:02}:{s:02}"),
        [d, h, m, s] => format!("{d}-{h:02}:{m:02}:{s:02}"),
    }
}
