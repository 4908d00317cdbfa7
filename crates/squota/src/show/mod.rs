//! Reports for people.

mod diff;
mod rules;
mod usage;
mod why;

use std::fmt::Display;

use anstyle::Style;
use quota_policy::limit::{Limit, Scope, Unit};
use quota_protocol::answer::Row;
use quota_protocol::plain;
use serde_json::Number;

pub use diff::{diff, lockout};
pub use rules::rules;
pub use usage::usage;
pub use why::why;

const WIDTH: usize = 80;
const BOLD: Style = Style::new().bold();

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few of a list that may be long.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(8).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// In the largest unit that it fills, to one decimal.
fn amount(limit: Limit, number: &Number) -> String {
    let value = number.as_f64().unwrap_or_default();
    let units: &[(f64, &str)] = match limit.unit() {
        Unit::Mebibytes => &[(1_048_576.0, "T"), (1024.0, "G"), (1.0, "M")],
        Unit::Duration => &[(86_400.0, "d"), (3600.0, "h"), (60.0, "m")],
        Unit::Work => &[(3600.0, "h"), (60.0, "m"), (1.0, "s")],
        Unit::Fraction => return ((value * 100.0).round() / 100.0).to_string(),
        Unit::Count => return number.to_string(),
    };
    match units.iter().find(|(size, _)| value >= *size) {
        // A job with no time limit is charged for ever.
        Some(_) if value >= 1e18 => "endless".to_owned(),
        Some((size, unit)) => format!("{}{unit}", (value / size * 10.0).round() / 10.0),
        None => "0".to_owned(),
    }
}

/// Whose limit a row is, and where.
fn holder(row: &Row) -> String {
    let who = match (&row.name, row.scope) {
        (Some(name), scope) => format!("{} {}", scope.key(), plain(name)),
        (None, Scope::Job) => "any one job".to_owned(),
        (None, _) => "all users together".to_owned(),
    };
    row.area().map_or(who.clone(), |area| format!("{who} in {area}"))
}

/// A paragraph that fits the screen.
fn wrap(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(indent).subsequent_indent(indent);
    textwrap::fill(text, options.break_words(false)) + "\n"
}
