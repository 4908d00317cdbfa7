//! Reports for people.

pub mod diff;
mod grants;
mod rules;
mod usage;
pub mod why;

use std::collections::BTreeMap;
use std::fmt::Display;

use anstyle::Style;
use quota_policy::limit::{Limit, Scope, Unit};
use quota_protocol::answer::{Row, SoftHard};
use quota_protocol::plain;
use serde_json::Number;

pub use diff::{diff, lockout};
pub use grants::{grant, granted, grants};
pub use rules::rules;
pub use usage::usage;
pub use why::{why, whys};

const WIDTH: usize = 80;
pub const BOLD: Style = Style::new().bold();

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
pub fn amount(limit: Limit, number: &Number) -> String {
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
pub fn holder(row: &Row) -> String {
    let who = match (&row.name, row.scope) {
        (Some(name), scope) => format!("{} {}", scope.key(), plain(name)),
        (None, Scope::Job) => "any one job".to_owned(),
        (None, _) => "all users together".to_owned(),
    };
    row.area().map_or(who.clone(), |area| format!("{who} in {area}"))
}

/// As a command line takes them: `gpus=4 jobs=2,8`.
pub fn limits(limits: &BTreeMap<Limit, SoftHard>) -> String {
    let words = limits.iter().map(|(&limit, SoftHard { soft, hard })| {
        let hard = hard.as_ref().map_or("unlimited".to_owned(), |hard| amount(limit, hard));
        let soft = soft.as_ref().map_or(String::new(), |soft| amount(limit, soft) + ",");
        format!("{}={soft}{hard}", limit.key())
    });
    words.collect::<Vec<_>>().join(" ")
}

/// As `squeue` shows a time.
pub fn clock(seconds: u64) -> String {
    match [seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60] {
        [0, 0, m, s] => format!("{m}:{s:02}"),
        [0, h, m, s] => format!("{h}:{m:02}:{s:02}"),
        [d, h, m, s] => format!("{d}-{h:02}:{m:02}:{s:02}"),
    }
}

/// A table with a line for each row, however long.
fn columns<const N: usize>(
    heading: Option<[&str; N]>,
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = heading.map(|it| it.map(str::to_owned)).into_iter().chain(rows).collect();
    let widest = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|at| widest(at).min(WIDTH / 2));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A paragraph that fits the screen.
pub fn wrap(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(indent).subsequent_indent(indent);
    textwrap::fill(text, options.break_words(false)) + "\n"
}
