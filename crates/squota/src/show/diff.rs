//! What another policy would change.

use quota_policy::Map;
use quota_policy::lockout::Lockout;
use quota_protocol::answer::{Diff, Moved};

use super::{amount, count, holder, some_of, wrap};

pub fn lockout(Lockout { partition, users, except }: &Lockout) -> String {
    let who = if users == &["*"] { "everyone".to_owned() } else { some_of(users) };
    let but =
        if except.is_empty() { String::new() } else { format!(" except {}", some_of(except)) };
    format!("locks {who}{but} out of partition {partition}")
}

pub fn diff(diff: &Diff) -> String {
    let paragraph = |(sentence, lines): (String, Vec<String>)| {
        wrap(&sentence, "") + &lines.iter().map(|line| wrap(line, "  ")).collect::<String>()
    };
    effects(diff).into_iter().map(paragraph).collect()
}

/// Sentences, each with the lines of the jobs that it is about.
pub fn effects(diff: &Diff) -> Vec<(String, Vec<String>)> {
    let alone = |sentence| (sentence, Vec::new());
    let mode = diff.on_limit.map(|[old, new]| format!("It changes on_limit from {old} to {new}."));
    let lockouts = diff.locked_out.iter().map(|it| format!("It {}.", lockout(it)));
    let mut effects: Vec<_> = mode.into_iter().chain(lockouts).map(alone).collect();
    for (verb, jobs) in [("blocks", &diff.held), ("unblocks", &diff.released)] {
        if !jobs.is_empty() {
            effects.push((format!("It {verb} {}:", count(jobs.len(), "job")), by_user(jobs)));
        }
    }
    for row in &diff.exceeded {
        let (used, limit) = (amount(row.limit, &row.used), row.limit.key());
        let hard = row.hard.as_ref().map(|hard| amount(row.limit, hard)).unwrap_or_default();
        let over =
            format!("It leaves {} at {limit} {used}, over the hard limit of {hard}", holder(row));
        effects.push(alone(format!("{over} ({}), until jobs end.", row.source)));
    }
    if effects.is_empty() {
        effects.push(alone("Nobody is locked out, and no job is blocked or unblocked.".to_owned()));
    }
    effects
}

fn by_user(jobs: &[Moved]) -> Vec<String> {
    let mut groups = Map::<_, Vec<_>>::default();
    for job in jobs {
        groups.entry((&job.user, &job.reason)).or_default().push(job.job);
    }
    let lines = groups.into_iter().map(|((user, reason), ids)| {
        let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{user}{reason}: {}", some_of(ids))
    });
    lines.collect()
}
