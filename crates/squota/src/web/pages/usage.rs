//! Every pool against its limits.

use std::ops::Range;
use std::sync::Arc;

use maud::{Markup, html};
use quota_policy::policy::OnLimit;
use quota_protocol::answer::{Row, Usage};
use quota_protocol::query::{Query, Selection};

use super::bars::{self, HEADS};
use crate::web::form::Form;
use crate::web::layout::{ME, Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{Tone, choices, empty, matcher, notice, paged, search, tile};
use crate::{show, slurm};

const PAGE: usize = 25;

const KINDS: [(&str, &str); 8] = [
    ("mine", "Mine"),
    ("all", "All"),
    ("user", "Users"),
    ("group", "Groups"),
    ("account", "Accounts"),
    ("partition", "Partitions"),
    ("qos", "QOS"),
    ("subset", "Subsets"),
];

/// The columns that sort by a pool's [`Pool::ranks`], largest first.
const RANKED: [&str; 4] = ["Usage", "Borrowed", "Waiting", "Blocked"];

/// An answer, with all that searching and sorting need worked out once.
struct Pools {
    usage: Usage,
    pools: Vec<Pool>,
}

struct Pool {
    rows: Range<usize>,
    holder: String,
    /// Each as a share of the limit, so that different limits compare.
    ranks: [f64; RANKED.len()],
    is_full: bool,
}

impl Pools {
    fn new(usage: Usage) -> Self {
        let mut end = 0;
        let pool = |rows: &[Row]| {
            let largest = |part: &dyn Fn(&Row) -> f64| {
                let limit =
                    |row: &Row| row.hard.as_ref().or(row.soft.as_ref()).map_or(1.0, bars::value);
                rows.iter().map(|row| part(row) / limit(row).max(1e-9)).fold(0.0, f64::max)
            };
            let ranks = [
                rows.iter().map(bars::fullness).fold(0.0, f64::max),
                largest(&bars::borrowed),
                largest(&|row| bars::value(&row.pending)),
                largest(&|row| bars::value(&row.held)),
            ];
            end += rows.len();
            let is_full = rows.iter().any(bars::is_full);
            Pool { rows: end - rows.len()..end, holder: show::holder(&rows[0]), ranks, is_full }
        };
        Self { pools: usage.limits.chunk_by(Row::is_of_pool_of).map(pool).collect(), usage }
    }
}

fn pools(visit: &mut Visit, all: bool) -> Option<Arc<Pools>> {
    let query = Query::Usage(Selection { all, ..Selection::default() });
    visit.read(format!("pools of {query:?}"), move || slurm::ask(&query).map(Pools::new))
}

pub fn own_limits(visit: &mut Visit) -> Option<Markup> {
    Some(bars::card("The limits that apply to you", &pools(visit, false)?.usage.limits))
}

pub fn page(visit: &mut Visit) -> Page {
    let usual =
        if visit.is_operator() || visit.query.optional("q").is_some() { "all" } else { "mine" };
    let kind = visit.query.optional("kind").unwrap_or(usual).to_owned();
    let all = kind != "mine";
    let list = pools(visit, all).map(|pools| {
        html! {
            @if all { (super::jobs::privacy(visit)) }
            (list(visit, &pools, &kind))
        }
    });
    let fixed = html! {
        div.toolbar {
            (choices(visit, "kind", &kind, &KINDS))
            (search(visit, "User, group, account or area"))
        }
    };
    Page::new(Tab::Usage, "Usage", fixed).live(visit, list)
}

fn list(visit: &Visit, Pools { usage, pools }: &Pools, kind: &str) -> Markup {
    let is_of_kind = |row: &Row| match kind {
        "partition" => row.partition.is_some(),
        "qos" => row.qos.is_some(),
        "subset" => row.subset.is_some(),
        _ => ["mine", "all", row.scope.key()].contains(&kind),
    };
    let matches = matcher(visit);
    let is_wanted = |pool: &&Pool| {
        is_of_kind(&usage.limits[pool.rows.start]) && matches(&|| pool.holder.clone())
    };
    let mut found: Vec<_> = pools.iter().filter(is_wanted).collect();
    let order = visit.query.optional("sort").unwrap_or("usage");
    match RANKED.iter().position(|head| head.eq_ignore_ascii_case(order)) {
        Some(rank) => found.sort_by(|a, b| b.ranks[rank].total_cmp(&a.ranks[rank])),
        None => found.sort_by_key(|pool| &usage.limits[pool.rows.start].name),
    }
    let count = |has: fn(&Pool) -> bool, caption, tone| {
        let count = found.iter().filter(|pool| has(pool)).count();
        tile(count, caption, if count > 0 { tone } else { Tone::Plain })
    };
    let (range, pager) = paged(visit, found.len(), PAGE);
    let closed: Vec<_> = usage.closed.iter().map(|closed| &closed.partition).collect();
    html! {
        @if usage.on_limit == OnLimit::Audit {
            ({
                notice(
                    Tone::Warning,
                    "The policy is in audit mode.",
                    html! {
                        "Nothing is enforced."
                    },
                )
            })
        }
        @if !closed.is_empty() {
            ({
                notice(
                    Tone::Plain,
                    "",
                    html! {
                        "No rule lets "(* ME) " use: "(show::some_of(closed))
                    },
                )
            })
        }
        @if found.is_empty() { (nothing(visit, kind)) } @else {
            div.tiles {
                (count(|_| true, "pools with limits", Tone::Plain))
                (count(|pool| pool.is_full, "at a hard limit", Tone::Bad))
                (count(|pool| pool.ranks[1] > 0.0, "borrowing", Tone::Warning))
                (count(|pool| pool.ranks[3] > 0.0, "with blocked jobs", Tone::Bad))
            }
            section.card {
                header {
                    h2 { "Against each limit" }
                    (bars::legend())
                }
                ({
                    bars::table(
                        heads(visit, order),
                        found[range].iter().map(|it| &usage.limits[it.rows.clone()]),
                    )
                })
            }
            (pager)
        }
    }
}

fn heads(visit: &Visit, order: &str) -> Markup {
    html! {
        @for (at, head) in HEADS.iter().enumerate() {
            @let direction = if at == 0 { "ascending" } else { "descending" };
            th  class=(bars::head_class(at))
                aria-sort=[head.eq_ignore_ascii_case(order).then_some(direction)]
            {
                @if at == 0 || RANKED.contains(head) {
                    a href=(visit.link_with("sort", head.to_lowercase())) title="Sort by this" {
                        (head)
                    }
                } @else { (head) }
            }
        }
    }
}

fn nothing(visit: &Visit, kind: &str) -> Markup {
    let rules = html! {
        a href="limits" { "Rules" }
    };
    match (visit.query.optional("q"), kind) {
        (Some(words), _) => empty(
            "Nothing matches",
            html! {
                "Only those who have jobs are listed. "
                a href=(Form::of([("user", words)]).link("lookup")) { "Look up the user " (words) }
                "."
            },
        ),
        (None, "mine") => empty(
            "No limits apply to you",
            html! {
                "See "
                a href=(visit.link_with("kind", "all")) { "everyone who has jobs" }
                "."
            },
        ),
        _ => empty(
            "Nobody is using a limit of this kind",
            html! {
                "A pool shows here once it has both a limit and a job. Limits are set under "
                (rules)
                "."
            },
        ),
    }
}
