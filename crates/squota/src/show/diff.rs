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
    let mut text = String::new();
    if let Some([old, new]) = diff.on_limit {
        text += &format!("It changes on_limit from {old} to {new}.\n");
    }
    text.extend(diff.locked_out.iter().map(|it| wrap(&format!("It {}.", lockout(it)), "")));
    for (verb, jobs) in [("holds", &diff.held), ("releases", &diff.released)] {
        if !jobs.is_empty() {
            text += &format!("It {verb} {}:\n{}", count(jobs.len(), "job"), by_user(jobs));
        }
    }
    for row in &diff.exceeded {
        let (used, limit) = (amount(row.limit, &row.used), row.limit.key());
        let hard = row.hard.as_ref().map(|hard| amount(row.limit, hard)).unwrap_or_default();
        let over =
            format!("It leaves {} at {limit} {used}, over the hard limit of {hard}", holder(row));
        text += &wrap(&format!("{over} ({}), until jobs end.", row.source), "");
    }
    if text.is_empty() {
        "Nobody is locked out, and no job is held or released.\n".into()
    } else {
        text
    }
}

fn by_user(jobs: &[Moved]) -> String {
    let mut groups = Map::<_, Vec<_>>::default();
    for job in jobs {
        groups.entry((&job.user, &job.reason)).or_default().push(job.job);
    }
    let lines = groups.into_iter().map(|((user, reason), ids)| {
        let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        wrap(&format!("{user}{reason}: {}", some_of(ids)), "  ")
    });
    lines.collect()
}
