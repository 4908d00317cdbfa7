//! The usage table.

use anstyle::AnsiColor;
use quota_policy::policy::OnLimit;
use quota_protocol::answer::{Row, Usage};
use serde_json::Number;

use super::{BOLD, amount, holder, wrap};

const BAR: usize = 10;

pub fn usage(usage: &Usage, header: bool) -> String {
    let mut text = String::new();
    if usage.limits.is_empty() {
        text += "No limits apply.\n";
    } else if header {
        text += &line("LIMIT", ["USED", "SOFT", "HARD", "HELD"], &" ".repeat(BAR + 2), "FROM");
    }
    for pool in usage.limits.chunk_by(|a, b| holder(a) == holder(b)) {
        text += &format!("{BOLD}{}{BOLD:#}\n", holder(&pool[0]));
        text.extend(pool.iter().map(row));
        text.extend(pool[0].note.iter().map(|note| wrap(note, "  ")));
    }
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

fn line(limit: &str, [used, soft, hard, held]: [&str; 4], bar: &str, source: &str) -> String {
    format!("{limit:<13} {used:>8} {soft:>8} {hard:>8} {held:>7}  {bar}  {source}\n")
}

fn row(row: &Row) -> String {
    let adds_up = row.limit.adds_up(row.scope);
    let held = Some(&row.held).filter(|held| held.as_f64() != Some(0.0));
    let cells = [adds_up.then_some(&row.used), row.soft.as_ref(), row.hard.as_ref(), held];
    let cells = cells.map(|cell| cell.map_or("-".to_owned(), |cell| amount(row.limit, cell)));
    let bar = if adds_up { bar(row) } else { " ".repeat(BAR + 2) };
    line(&format!("  {}", row.limit.key()), cells.each_ref().map(String::as_str), &bar, &row.source)
}

/// Usage against the hard limit. What is borrowed past the soft one is drawn as `+`.
fn bar(row: &Row) -> String {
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
    let (style, drawn) = (colour.on_default(), "#".repeat(own) + &"+".repeat(filled - own));
    format!("[{style}{drawn}{style:#}{}]", ".".repeat(BAR - filled))
}
