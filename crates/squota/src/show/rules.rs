//! The table of rules.

use quota_protocol::answer::{RuleKind, RuleRow};

use super::{WIDTH, limits};

pub fn rules(rules: &[RuleRow], header: bool) -> String {
    let heading = header.then(|| ["PARTITION", "USERS", "FROM", "LIMITS"].map(str::to_owned));
    let rows: Vec<_> = heading.into_iter().chain(rules.iter().map(cells)).collect();
    let widest = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let (first, second, third) = (widest(0), widest(1).min(WIDTH / 4), widest(2));
    let rest = WIDTH.saturating_sub(first + second + third + 6).max(WIDTH / 4);
    let mut text = String::new();
    for row in &rows {
        let columns = row.iter().zip([first, second, third, rest]);
        let columns: Vec<_> = columns
            .map(|(cell, width)| {
                textwrap::wrap(cell, textwrap::Options::new(width).break_words(false))
            })
            .collect();
        for at in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
            let [a, b, c, d] = [0, 1, 2, 3].map(|i| columns[i].get(at).map_or("", |cell| cell));
            text += format!("{a:<first$}  {b:<second$}  {c:<third$}  {d}").trim_end();
            text += "\n";
        }
    }
    text
}

fn cells(rule: &RuleRow) -> [String; 4] {
    let (source, limits) = match (rule.kind, &rule.source) {
        (RuleKind::Closed, _) => ("no rule", "cannot use it".to_owned()),
        (_, None) => ("automatic", "none".to_owned()),
        (_, Some(source)) if rule.limits.is_empty() => (source.as_str(), "none".to_owned()),
        (_, Some(source)) => (source.as_str(), limits(&rule.limits)),
    };
    [rule.partition.clone(), rule.users.join(", "), source.to_owned(), limits]
}
