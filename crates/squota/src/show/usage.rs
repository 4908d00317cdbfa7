//! The usage table.

use std::fmt::Write;

use anstyle::AnsiColor;
use quota_policy::policy::OnLimit;
use quota_protocol::answer::{Member, Row, Usage};
use quota_protocol::plain;
use serde_json::Number;

use super::grants::footnote;
use super::{BOLD, amount, holder, wrap};

const BAR: usize = 10;
const ROW_BYTES: usize = 100;

pub fn usage(usage: &Usage, header: bool) -> String {
    let mut text = String::with_capacity(usage.limits.len() * ROW_BYTES);
    if usage.limits.is_empty() {
        text += "No limits apply.\n";
    } else if header {
        line(&mut text, "LIMIT", ["USED", "SOFT", "HARD", "HELD", "PENDING"]);
        text += &format!("  {}  FROM\n", " ".repeat(BAR + 2));
    }
    for pool in usage.limits.chunk_by(Row::is_of_pool_of) {
        text += &format!("{BOLD}{}{BOLD:#}\n", holder(&pool[0]));
        pool.iter().for_each(|it| row(&mut text, it));
        text.extend(pool[0].note.iter().map(|note| wrap(note, "  ")));
    }
    text.extend(usage.grants.iter().map(footnote));
    for closed in usage.closed.chunk_by(|a, b| a.user == b.user) {
        let names: Vec<_> = closed.iter().map(|closed| closed.partition.as_str()).collect();
        text += &wrap(&format!("No rule lets {} use: {}", closed[0].user, names.join(", ")), "");
    }
    if usage.on_limit == OnLimit::Audit {
        text += "The policy is in audit mode: nothing is enforced.\n";
    }
    if let Some(fault) = &usage.policy_fault {
        text += &wrap(&format!("An earlier policy is in force, because of: {fault}"), "");
    }
    text
}

/// Padded by hand: there may be 100,000 lines, and `format!` pads a character at a time.
fn line(text: &mut String, limit: &str, cells: [&str; 5]) {
    let padding =
        |cell: &str, width: usize| &"             "[..width.saturating_sub(cell.chars().count())];
    text.extend([limit, padding(limit, 13)]);
    for (cell, width) in cells.into_iter().zip([6, 6, 6, 6, 7]) {
        text.extend([" ", padding(cell, width), cell]);
    }
}

fn amounts(text: &mut String, name: &str, row: &Row, cells: [Option<&Number>; 5]) {
    let cells = cells.map(|cell| cell.map(|cell| amount(row.limit, cell)));
    line(text, name, cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")));
}

fn row(text: &mut String, row: &Row) {
    let adds_up = row.limit.adds_up(row.scope);
    let (used, soft, hard) = (adds_up.then_some(&row.used), row.soft.as_ref(), row.hard.as_ref());
    let cells = [used, soft, hard, unless_zero(&row.held), unless_zero(&row.pending)];
    amounts(text, &["  ", &row.limit.key()].concat(), row, cells);
    text.push_str("  ");
    if adds_up {
        bar(text, row)
    } else {
        text.push_str(&" ".repeat(BAR + 2))
    }
    _ = writeln!(text, "  {}", row.source);
    for Member { user, used, pending, held, .. } in row.members.iter().flatten() {
        let name = format!("    {}", user.as_deref().map_or("(others)".to_owned(), plain));
        amounts(
            text,
            &name,
            row,
            [Some(used), None, None, unless_zero(held), unless_zero(pending)],
        );
        text.push('\n');
    }
}

fn unless_zero(number: &Number) -> Option<&Number> {
    Some(number).filter(|it| it.as_f64() != Some(0.0))
}

/// Usage against the hard limit. What is borrowed past the soft one is drawn as `+`.
fn bar(text: &mut String, row: &Row) {
    let value = |number: Option<&Number>| number.and_then(Number::as_f64).unwrap_or(f64::INFINITY);
    let [used, soft, hard] = [Some(&row.used), row.soft.as_ref(), row.hard.as_ref()].map(value);
    let full = if hard.is_finite() { hard } else { soft.max(used) };
    let cells = |amount: f64| match amount {
        _ if amount >= full => BAR,
        0.0 => 0,
        _ => ((amount / full * BAR as f64).round() as usize).clamp(1, BAR - 1),
    };
    let (own, filled) = (cells(used.min(soft)), cells(used));
    let colour = match used {
        _ if used >= hard => AnsiColor::Red,
        _ if used >= soft => AnsiColor::Yellow,
        _ => AnsiColor::Green,
    };
    text.push('[');
    if filled > 0 {
        let (style, drawn) = (colour.on_default(), "#".repeat(own) + &"+".repeat(filled - own));
        _ = write!(text, "{style}{drawn}{style:#}");
    }
    text.extend(std::iter::repeat_n('.', BAR - filled).chain([']']));
}
