//! What a replay found, for the draft beside the policy in force.

use maud::{Markup, PreEscaped, html};
use quota_policy::limit::Limit;
use quota_protocol::answer::number;
use quota_replay::{Report, local_time};
use serde_json::Number;

use super::Outcome;
use crate::show;
use crate::web::widgets::{Tone, capitalised, message, notice, sentence, tile};

const MOST_ROWS: usize = 10;

pub fn render(Outcome { draft, in_force }: &Outcome) -> Markup {
    let day = |seconds| local_time(seconds, "%Y-%m-%d %H:%M");
    let sides = [
        ("draft-side", "The draft", Some(draft)),
        ("in-force", "The policy in force", in_force.as_ref().ok()),
    ];
    html! {
        p.summary {
            b { (show::count(draft.jobs as usize, "job")) }
            " from "
            (day(draft.from))
            " to "
            (day(draft.until))
            "."
            @for (cause, rows) in &draft.left_out { " Left out, " (cause) ": " (rows) "." }
        }
        @if let Err(cause) = in_force {
            (notice(Tone::Plain, "The policy in force is not shown.", sentence(cause)))
        }
        div.beside {
            @for (id, title, report) in sides {
                @if let Some(report) = report {
                    section #(id) { (side(title, report)) }
                }
            }
        }
        (percentiles(draft))
    }
}

fn side(title: &str, report: &Report) -> Markup {
    let tone = |count, tone| if count > 0 { tone } else { Tone::Plain };
    html! {
        h2.summary {
            (title)
            " "
            span.tag { "on_limit = " (report.on_limit) }
        }
        div.tiles.small {
            (tile(report.refused, "refused", tone(report.refused, Tone::Bad)))
            (tile(report.delayed, "delayed", tone(report.delayed, Tone::Warning)))
            (tile(wait(report.added_wait.median), "median delay", Tone::Plain))
            (tile(wait(report.added_wait.p95), "p95 delay", Tone::Plain))
        }
        @if report.cut_short > 0 {
            (notice(Tone::Warning, "", cut_short(report.cut_short)))
        }
        div.card {
            div.padded {
                // The drawing escapes the names in it.
                @for chart in &report.charts {
                    div.chart { (PreEscaped(chart.svg())) }
                }
            }
        }
        @if !report.entries.is_empty() { (limits(report)) }
        @if !report.users.is_empty() { (users(report)) }
        @for note in &report.notes {
            p.summary.hint { (message(note)) }
        }
    }
}

fn cut_short(jobs: u64) -> Markup {
    let jobs = show::count(jobs as usize, "job");
    sentence(&format!("{jobs} with no time limit would have been cut short by `time`"))
}

fn wait(seconds: u64) -> String {
    if seconds < 60 { format!("{seconds}s") } else { show::amount(Limit::Time, &seconds.into()) }
}

fn amount(limit: Limit, label: &str, number: Option<&Number>) -> Markup {
    html! {
        td.number data-label=(label) {
            @if let Some(it) = number { (show::amount(limit, it)) }
        }
    }
}

fn count(label: &str, figure: impl maud::Render) -> Markup {
    html! {
        td.number data-label=(label) { (figure) }
    }
}

/// The first heading is of a column of names, and the rest of numbers.
fn table(title: &str, heads: &[&str], rows: Markup, total: usize) -> Markup {
    html! {
        section.card {
            header {
                h2 { (title) }
            }
            table.list.tight {
                thead {
                    tr {
                        @for (at, head) in heads.iter().enumerate() {
                            th.number[at > 0] { (head) }
                        }
                    }
                }
                tbody { (rows) }
            }
            @if total > MOST_ROWS {
                footer.faint {
                    (total - MOST_ROWS)
                    " more, which "
                    code { "squota replay --json" }
                    " lists."
                }
            }
        }
    }
}

fn limits(report: &Report) -> Markup {
    let rows = html! {
        @for row in report.entries.iter().take(MOST_ROWS).map(|entry| &entry.row) {
            tr {
                td.who {
                    code { (row.limit.key()) }
                    " of "
                    (row.pool)
                }
                (amount(row.limit, "soft", row.soft.as_ref()))
                (amount(row.limit, "hard", row.hard.as_ref()))
                (amount(row.limit, "peak", Some(&row.peak)))
                (count("refused", row.refused))
                (count("delayed", row.delayed))
            }
        }
    };
    let heads = ["Limit", "Soft", "Hard", "Peak", "Refused", "Delayed"];
    table("The limits that bind most", &heads, rows, report.entries.len())
}

fn users(report: &Report) -> Markup {
    let rows = html! {
        @for hit in report.users.iter().take(MOST_ROWS) {
            tr {
                td.who { (hit.user) }
                (count("jobs", hit.jobs))
                (count("refused", hit.refused))
                (count("delayed", hit.delayed))
                (count("longest wait", wait(hit.added_wait.longest)))
            }
        }
    };
    let heads = ["User", "Jobs", "Refused", "Delayed", "Longest wait"];
    table("Who is hit most", &heads, rows, report.users.len())
}

fn percentiles(report: &Report) -> Markup {
    let rows = html! {
        @for it in &report.percentiles {
            tr {
                td.who {
                    (capitalised(it.scope.key()))
                    " "
                    code { (it.limit.key()) }
                }
                @for (label, figure) in {
                    [
                        ("50%", it.p50),
                        ("95%", it.p95),
                        ("99%", it.p99),
                        ("peak", it.peak),
                    ]
                } { (amount(it.limit, label, Some(&number(it.limit, figure.into())))) }
            }
        }
    };
    let heads = ["Limit", "50%", "95%", "99%", "All"];
    table("The limit that would have had room for a share of the jobs", &heads, rows, 0)
}
