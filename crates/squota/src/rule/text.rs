//! Changes the text of single rules, and leaves every other byte of the file as it is.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use quota_policy::file::{Source, rule_to_toml};
use quota_policy::policy::Rule;
use toml_edit::{Document, DocumentMut, Item, Table};

/// Whether two rules have the same limits and note.
pub fn same_terms(a: &Rule, b: &Rule) -> bool {
    let amounts =
        |rule: &Rule| rule.limits.iter().map(|(l, it)| (l, it.soft, it.hard)).collect::<Vec<_>>();
    amounts(a) == amounts(b) && a.note == b.note
}

/// Each rewrite is a rule's index, the rule, and what takes its place, in file order.
pub fn rewrite<'a>(
    text: &str,
    rewrites: impl Iterator<Item = (usize, &'a Rule, Vec<Rule>)>,
    added: &[Rule],
) -> Result<String> {
    let source = Source::new("".as_ref(), text);
    let body = source.text();
    let document = Document::parse(body)?;
    let tables = document.get("rule").map(|rules| {
        rules.as_array_of_tables().context("only rules written as [[rule]] tables can be edited")
    });
    let tables: Vec<_> = tables.transpose()?.into_iter().flatten().collect();
    let newline = if body.contains("\r\n") { "\r\n" } else { "\n" };
    let native = |text: &str| text.replace("\r\n", "\n").replace('\n', newline);

    let mut out = text[..text.len() - body.len()].to_owned();
    let mut copied = 0;
    for (index, old, pieces) in rewrites {
        let span = extent(tables[index]);
        let start = source.line_span(source.line_of(span.start)).start;
        let end = source.line_span(source.line_of(span.end) + 1).start;
        let block = block(&body[start..end])?;
        out += &body[copied..start];
        copied = end;
        match pieces.split_first() {
            Some((first, rest)) => {
                out += &native(&amend(block, old, first)?);
                out.extend(rest.iter().map(|rule| native(&format!("\n{}", rule_to_toml(rule)))));
            }
            None if out.ends_with(&newline.repeat(2)) => out.truncate(out.len() - newline.len()),
            None => {}
        }
    }
    out += &body[copied..];
    for rule in added {
        while !out.is_empty() && !out.ends_with(&newline.repeat(2)) {
            out += newline;
        }
        out += &native(&rule_to_toml(rule));
    }
    Ok(out)
}

/// From a table's heading to the end of its last value, in whichever sub-table.
fn extent(table: &Table) -> Range<usize> {
    let spans = table.iter().filter_map(|(_, item)| item.as_table().map(extent).or(item.span()));
    let own = table.span().unwrap_or_default();
    own.start..spans.map(|span| span.end).fold(own.end, usize::max)
}

fn block(text: &str) -> Result<DocumentMut> {
    let block: DocumentMut = text.parse()?;
    ensure!(block.len() == 1, "another table lies inside this rule; edit it by hand");
    Ok(block)
}

/// Rewrites only the keys whose meaning changes, and keeps the comments beside them.
fn amend(mut block: DocumentMut, old: &Rule, new: &Rule) -> Result<String> {
    let [old, new] = [old, new].map(|rule| rule_to_toml(rule).parse::<DocumentMut>());
    let (old, new) = (&old?["rule"][0], &new?["rule"][0]);
    let table = block["rule"][0].as_table_mut().context("a rule is not a table")?;
    if new.get("note").is_none() {
        table.remove("note");
    }
    for (key, item) in new.as_table().into_iter().flatten() {
        if old.get(key).is_some_and(|was| was.to_string() == item.to_string()) {
            continue;
        }
        let mut item = item.clone();
        match (table.get_mut(key), &mut item) {
            (Some(Item::Value(written)), Item::Value(value)) => {
                *value.decor_mut() = written.decor().clone();
                std::mem::swap(written, value);
            }
            _ => _ = table.insert(key, item),
        }
    }
    Ok(block.to_string())
}
