//! One pool: its limits, its members and its jobs.

use maud::{Markup, html};
use quota_policy::Map;
use quota_policy::limit::Scope;
use quota_protocol::answer::{JobRow, JobState, Member, PoolReport, Row};

use super::edit::fields::{entry_in, scope_in};
use super::{bars, jobs, limits};
use crate::queries::{self, PoolName};
use crate::show;
use crate::web::form::Form;
use crate::web::layout::{Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{capitalised, choices, empty, page_number, paged};

const PAGE: usize = 50;
/// The plugin lists no more.
const MOST_JOBS: usize = 1000;

pub fn page(visit: &mut Visit) -> Option<Page> {
    scope_in(&visit.query).filter(|scope| *scope != Scope::Job)?;
    let entry = entry_in(&visit.query);
    let title = capitalised(&limits::described(&entry));
    let has_members = entry.scope != Scope::User;
    let shows_members = has_members && visit.query.get("list") != "jobs";
    let most = if shows_members { 0 } else { (page_number(visit) * PAGE).min(MOST_JOBS) };
    let question = format!("{most} jobs of {entry:?}");
    let name = PoolName { scope: entry.scope, name: entry.name, area: entry.area };
    let report = visit.read(question, move || queries::pool(name, most));
    let content = report.map(|report| {
        let jobs_label = format!("Jobs ({})", report.job_count);
        let lists = [("", "Members"), ("jobs", jobs_label.as_str())];
        html! {
            (bars::card("Limits", &report.limits))
            @if has_members {
                div.toolbar {
                    ({
                        choices(
                            visit,
                            "list",
                            if shows_members { "" } else { "jobs" },
                            &lists,
                        )
                    })
                }
            }
            @if report.job_count == 0 {
                ({
                    empty(
                        "It has no jobs now",
                        html! {
                            "See " a href = "usage?kind=all" { "who has" } "."
                        },
                    )
                })
            } @else if shows_members { (members(visit, &report.limits)) } @else {
                (job_list(visit, &report, most))
            }
        }
    });
    Some(Page::new(Tab::Usage, title, html! {}).live(visit, content))
}

/// A column for each limit, and the largest user of the fullest one first.
fn members(visit: &Visit, limits: &[Row]) -> Markup {
    let mut rows: Vec<_> = limits.iter().filter(|row| row.limit.adds_up(row.scope)).collect();
    rows.sort_by(|a, b| bars::fullness(b).total_cmp(&bars::fullness(a)));
    let mut users = Map::<_, Vec<Option<&Member>>>::default();
    for (column, row) in rows.iter().enumerate() {
        for member in row.members.iter().flatten() {
            users.entry(&member.user).or_insert_with(|| vec![None; rows.len()])[column] =
                Some(member);
        }
    }
    let (range, pager) = paged(visit, users.len(), PAGE);
    html! {
        section #members.card {
            table.list.even {
                thead {
                    tr {
                        th { "Member" }
                        @for row in &rows {
                            th { (row.limit.key()) }
                        }
                    }
                }
                tbody {
                    @for (user, parts) in &users[range] {
                        tr {
                            td.who {
                                @match user {
                                    Some(user) => a href=(Form::of([("user", user)]).link("lookup")) {
                                        (user)
                                    },
                                    None => span.faint { "All others together" },
                                }
                            }
                            @for (row, part) in rows.iter().zip(parts) {
                                td.share data-label=(row.limit.key()) {
                                    @if let Some(part) = part { (share(row, part)) }
                                }
                            }
                        }
                    }
                }
            }
        }
        (pager)
    }
}

fn share(row: &Row, member: &Member) -> Markup {
    let own = bars::Amounts {
        used: bars::value(&member.used),
        blocked: bars::value(&member.held),
        soft: None,
        ..row.into()
    };
    html! {
        (show::amount(row.limit, &member.used))
        @if let Some(pending) = bars::above_zero(&member.pending) {
            " "
            small { "(" (show::amount(row.limit, pending)) " waiting)" }
        }
        span.under { (bars::bar(own)) }
    }
}

fn job_list(visit: &Visit, report: &PoolReport, asked: usize) -> Markup {
    let listed =
        if report.jobs.len() < asked { report.jobs.len() } else { report.job_count.min(MOST_JOBS) };
    let (range, pager) = paged(visit, listed, PAGE);
    html! {
        section #jobs.card {
            table.list {
                thead {
                    tr {
                        (jobs::heads())
                        th { "State" }
                        th.number { "Time left" }
                    }
                }
                tbody {
                    @for job in report.jobs.get(range).unwrap_or_default() {
                        tr {
                            (jobs::cells(job))
                            td { (state(job)) }
                            td.number data-label="time left" {
                                (job.seconds_left.map(show::clock).unwrap_or_default())
                            }
                        }
                    }
                }
            }
            @if listed < report.job_count {
                footer.faint {
                    (show::count(report.job_count - listed, "more job"))
                    ": past the first "
                    (MOST_JOBS)
                    ", or hidden by PrivateData."
                }
            }
        }
        (pager)
    }
}

fn state(job: &JobRow) -> Markup {
    html! {
        @match job.state {
            JobState::Running => span.tag.good { "running" },
            JobState::Suspended => span.tag.warning { "suspended" },
            JobState::Pending => span.tag { "pending" },
            JobState::Blocked => span.tag.bad { "blocked" },
        }
        @if let Some(reason) = &job.reason {
            " "
            code { (reason) }
        }
    }
}
