//! The blocked jobs, by the limit that stops them.

use maud::{Markup, html};
use quota_policy::Map;
use quota_protocol::answer::{Backlog, BlockedGroup, Why};
use quota_protocol::query::Asked;
use quota_protocol::{JobId, time};

use super::{bars, jobs};
use crate::web::form::{Form, Mistakes};
use crate::web::layout::{Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{Fields, Offer, capitalised, empty, paged};
use crate::{names, queries, show, why};

const GROUPS: usize = 10;
/// Of each group: for everyone, and for one user.
const FEW: usize = 5;
const MANY: usize = 25;

pub fn page(visit: &mut Visit) -> Page {
    let user = visit.query.optional("user").map(str::to_owned);
    let mut mistakes = Mistakes::default();
    mistakes.check("user", user.as_deref().map(names::uid).transpose());
    let most = if user.is_some() { MANY } else { FEW };
    let question = format!("blocked jobs of {user:?}");
    let ask = move || queries::blocked(user.as_deref(), most);
    let backlog = mistakes.is_empty().then(|| visit.read(question, ask)).flatten();
    let content = backlog.map(|backlog| html! { (jobs::privacy(visit)) (list(visit, &backlog)) });
    let fields = Fields { form: &visit.query, mistakes: &mistakes };
    let fixed = html! {
        div.card.finders {
            form.inline action="waiting" {
                (fields.text("user", "Only this user", "", Offer::Names("user")))
                button { "Show" }
            }
            (super::why::finder(&Form::default()))
        }
    };
    Page::new(Tab::Waiting, "Waiting", fixed).live(visit, content)
}

fn list(visit: &mut Visit, backlog: &Backlog) -> Markup {
    if backlog.groups.is_empty() {
        let advice = html! {
            "Any job that waits is waiting for Slurm. Give its id above to see why."
        };
        return empty("No job is blocked by a limit", advice);
    }
    let (range, pager) = paged(visit, backlog.groups.len(), GROUPS);
    let groups = &backlog.groups[range];
    let ids: Vec<_> = groups.iter().flat_map(|group| &group.first).map(|job| job.job).collect();
    let whys = visit.read(format!("why of {ids:?}"), move || {
        let whys = why::ask(&ids.iter().copied().map(Asked::job).collect::<Vec<_>>())?;
        Ok(ids
            .into_iter()
            .zip(whys)
            .filter_map(|(id, why)| Some((id, why?)))
            .collect::<Map<_, _>>())
    });
    let (whys, limits) = (whys.unwrap_or_default(), backlog.groups.len() + backlog.more_groups);
    html! {
        p.summary {
            b { (show::count(backlog.jobs as usize, "job")) }
            " blocked by "
            b { (show::count(limits, "limit")) }
            "."
            @if backlog.more_groups > 0 {
                " The "
                (backlog.groups.len())
                " that block most are listed; name a user to see theirs."
            }
        }
        @for it in groups { (group(it, &whys)) }
        (pager)
    }
}

fn group(group: &BlockedGroup, whys: &Map<JobId, Why>) -> Markup {
    let unlisted =
        group.jobs.saturating_sub(group.first.iter().map(|job| u64::from(job.tasks)).sum());
    html! {
        section.card.group {
            header {
                @if let Some(row) = &group.limit { (bars::title(row)) }
                span.tag.bad { (show::count(group.jobs as usize, "job")) }
                code.faint { (group.reason) }
                @if let Some(row) = &group.limit { (bars::meter(row)) }
            }
            table.list.even.stopped {
                thead {
                    tr {
                        (jobs::heads())
                        th.number { "In line" }
                        th { "Why" }
                    }
                }
                tbody {
                    @for job in &group.first {
                        tr { (jobs::cells(job)) (cause(whys.get(&job.job))) }
                    }
                }
            }
            @if unlisted > 0 {
                footer {
                    (unlisted)
                    " more. "
                    @if let Some(link) = group.limit.as_ref().and_then(bars::pool_link) {
                        a href={ (link) "&list=jobs" } { "See the pool's jobs" }
                    }
                }
            }
        }
    }
}

fn cause(why: Option<&Why>) -> Markup {
    html! {
        td.number data-label="in line" {
            @if let Some(place) = why.and_then(|why| why.place) { (place) }
        }
        td.why {
            @if let Some(why) = why {
                (verdict(why))
                @if why.never {
                    p.note { "No job's ending will free it." }
                }
                @if let Some(start) = why.latest_start {
                    p.note { "The limit lets it start by " (time::show(start)) "." }
                }
            }
        }
    }
}

/// Without its token, which the heading has.
fn verdict(why: &Why) -> String {
    let verdict = why.verdict.as_deref().unwrap_or("Jobs ahead of it will take the room.");
    let parts = verdict.split_once(": ").filter(|(token, _)| token.starts_with("Quota"));
    capitalised(parts.map_or(verdict, |(_, rest)| rest))
}
