//! Usage against limits, as a table of bars.

use maud::{Markup, html};
use quota_policy::limit::Scope;
use quota_protocol::answer::Row;
use serde_json::Number;

use super::edit::fields::area_field;
use crate::show;
use crate::web::form::Form;
use crate::web::widgets::{Tone, capitalised};

pub const HEADS: [&str; 10] =
    ["Who", "Limit", "Usage", "Used", "Soft", "Hard", "Borrowed", "Waiting", "Blocked", "From"];

pub fn value(number: &Number) -> f64 {
    number.as_f64().unwrap_or_default()
}

/// 1 at the hard limit, or at the soft one where there is no other.
pub fn fullness(row: &Row) -> f64 {
    match row.hard.as_ref().or(row.soft.as_ref()).map(value) {
        Some(limit) if row.limit.adds_up(row.scope) && value(&row.used) > 0.0 => {
            value(&row.used) / limit
        }
        _ => 0.0,
    }
}

pub fn is_full(row: &Row) -> bool {
    row.hard.is_some() && fullness(row) >= 1.0
}

pub fn borrowed(row: &Row) -> f64 {
    let soft = row.soft.as_ref().filter(|_| row.limit.adds_up(row.scope));
    soft.map_or(0.0, |soft| (value(&row.used) - value(soft)).max(0.0))
}

/// The address of its pool's page. A limit on any one job has no pool.
pub fn pool_link(row: &Row) -> Option<String> {
    let form = Form::of([("scope", row.scope.key()), ("name", row.name.as_deref().unwrap_or(""))]);
    let form = form.with("area", row.area().as_ref().map(area_field).unwrap_or_default());
    (row.scope != Scope::Job).then(|| form.link("pool"))
}

pub fn legend() -> Markup {
    html! {
        div.legend {
            span {
                i.used {}
                "Used"
            }
            span {
                i.borrowed {}
                "Borrowed"
            }
            span {
                i.blocked {}
                "Blocked"
            }
            span {
                i.soft {}
                "Soft limit"
            }
        }
    }
}

/// Every row, under a title.
pub fn card(title: &str, rows: &[Row]) -> Markup {
    let heads = html! {
        @for (at, head) in HEADS.iter().enumerate() {
            th class=(head_class(at)) { (head) }
        }
    };
    html! {
        section #limits.card {
            header {
                h2 { (title) }
                (legend())
            }
            @if rows.is_empty() {
                p.padded.faint { "No limits apply." }
            } @else { (table(heads, rows.chunk_by(Row::is_of_pool_of))) }
        }
    }
}

pub fn head_class(column: usize) -> &'static str {
    match column {
        0..3 => "",
        3..9 => "number",
        _ => "source",
    }
}

pub fn table<'a>(heads: Markup, pools: impl IntoIterator<Item = &'a [Row]>) -> Markup {
    html! {
        table.bars {
            thead {
                tr { (heads) }
            }
            @for pool in pools {
                tbody {
                    @for (at, row) in pool.iter().enumerate() {
                        tr {
                            @if at == 0 {
                                th scope="rowgroup" rowspan=(pool.len()) { (who(row)) }
                            }
                            (cells(row))
                        }
                    }
                }
            }
        }
    }
}

fn who(row: &Row) -> Markup {
    let (name, kind) = match (&row.name, row.scope) {
        (Some(name), scope) => (&**name, scope.key()),
        (None, Scope::Job) => ("Any one job", ""),
        (None, _) => ("All users", ""),
    };
    let area = row.area().map_or("cluster-wide".to_owned(), |area| format!("in {area}"));
    let about = if kind.is_empty() { area } else { format!("{kind}, {area}") };
    html! {
        @match pool_link(row) {
            Some(link) => a href=(link) aria-label=(capitalised(&show::holder(row))) { (name) },
            None => (name),
        }
        small {
            (about)
            @if let Some(note) = &row.note { " · " (note) }
        }
    }
}

/// An amount, or an empty cell for none.
pub fn cell(row: &Row, label: &str, number: Option<&Number>, tone: Tone) -> Markup {
    html! {
        td.number.(tone.class()) data-label=(label) {
            @if let Some(it) = number { (show::amount(row.limit, it)) }
        }
    }
}

pub fn above_zero(number: &Number) -> Option<&Number> {
    Some(number).filter(|it| value(it) > 0.0)
}

fn cells(row: &Row) -> Markup {
    let adds_up = row.limit.adds_up(row.scope);
    let borrowed = match (borrowed(row), row.used.is_u64()) {
        (amount, true) => Number::from(amount as u64),
        (amount, false) => Number::from_f64(amount).unwrap_or(0.into()),
    };
    html! {
        td.key {
            code { (row.limit.key()) }
        }
        td.gauge {
            @if adds_up { (bar(row.into())) } @else {
                small { "for each job" }
            }
        }
        ({
            cell(
                row,
                "used",
                adds_up.then_some(&row.used),
                if is_full(row) { Tone::Bad } else { Tone::Plain },
            )
        })
        (cell(row, "soft", row.soft.as_ref(), Tone::Plain))
        (cell(row, "hard", row.hard.as_ref(), Tone::Plain))
        (cell(row, "borrowed", above_zero(&borrowed), Tone::Warning))
        (cell(row, "waiting", above_zero(&row.pending), Tone::Plain))
        (cell(row, "blocked", above_zero(&row.held), Tone::Bad))
        td.source { (row.source) }
    }
}

/// For a card about one limit.
pub fn title(row: &Row) -> Markup {
    html! {
        h2 { (capitalised(&show::holder(row))) ": " (row.limit.key()) }
    }
}

/// A small bar with its figures.
pub fn meter(row: &Row) -> Markup {
    let limit = row.hard.as_ref().or(row.soft.as_ref()).filter(|_| row.limit.adds_up(row.scope));
    html! {
        @if let Some(limit) = limit {
            span.meter {
                (bar(row.into()))
                (show::amount(row.limit, &row.used)) " of " (show::amount(row.limit, limit))
            }
        }
    }
}

/// What a bar shows.
#[derive(Clone, Copy)]
pub struct Amounts {
    pub used: f64,
    pub blocked: f64,
    pub soft: Option<f64>,
    /// Its whole length.
    pub whole: f64,
}

impl From<&Row> for Amounts {
    fn from(row: &Row) -> Self {
        let (used, soft) = (value(&row.used), row.soft.as_ref().map(value));
        let whole = row.hard.as_ref().map(value).or(soft).unwrap_or_default().max(used);
        Self { used, blocked: value(&row.held), soft, whole }
    }
}

/// SVG, because the content security policy allows no `style` attribute.
pub fn bar(Amounts { used, blocked, soft, whole }: Amounts) -> Markup {
    let percent = |amount: f64| format!("{:.1}%", (100.0 * amount / whole.max(1e-9)).min(100.0));
    let own = soft.map_or(used, |soft| soft.min(used));
    let parts = [("used", 0.0, own), ("borrowed", own, used - own), ("blocked", used, blocked)];
    html! {
        svg.bar aria-hidden="true" {
            @for (class, from, length) in parts.into_iter().filter(|(.., length)| *length > 0.0) {
                rect class=(class) x=(percent(from)) width=(percent(length)) height="100%" {}
            }
            @if let Some(soft) = soft.map(percent) {
                line.soft x1=(soft) x2=(soft) y2="100%" {}
            }
        }
    }
}
