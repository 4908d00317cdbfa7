//! Changes the text of single rules, and leaves every other byte of the file as it is.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use quota_policy::file::{Source, rule_to_toml};
use quota_policy::policy::Rule;
use toml_edit::{Document, DocumentMut, Item, Table};

use super::{keys, list};

const ONLY_TABLES: &str = "only rules written as [[rule]] tables can be edited";

/// Whether two rules have the same limits and note.
pub fn same_terms(a: &Rule, b: &Rule) -> bool {
    let amounts =
        |rule: &Rule| rule.limits.iter().map(|(l, it)| (l, it.soft, it.hard)).collect::<Vec<_>>();
    amounts(a) == amounts(b) && a.note == b.note
}

/// `rules` are what `text` says. Each rewrite is the index of one and what takes its place, in file order.
pub fn rewrite(
    text: &str,
    rules: &[Rule],
    rewrites: impl Iterator<Item = (usize, Vec<Rule>)>,
    added: &[Rule],
) -> Result<String> {
    let source = Source::new("".as_ref(), text);
    let body = source.text();
    match rules {
        [] => ensure!(!Document::parse(body)?.contains_key("rule"), ONLY_TABLES),
        _ => _ = lines_of(&source, rules, 0)?,
    }
    let newline = keys::newline(body);
    let native = |text: &str| text.replace("\r\n", "\n").replace('\n', newline);

    let mut out = text[..text.len() - body.len()].to_owned();
    let mut copied = 0;
    for (index, pieces) in rewrites {
        let (old, Range { start, end }) = (&rules[index], lines_of(&source, rules, index)?);
        let is_alone = Document::parse(&body[start..end])?.len() == 1;
        ensure!(is_alone, "another table lies inside this rule; edit it by hand");
        out += &body[copied..start];
        copied = end;
        match pieces.split_first() {
            Some((first, rest)) => {
                out += &native(&amend(&body[start..end], old, first)?);
                out.extend(rest.iter().map(|rule| native(&format!("\n{}", rule_to_toml(rule)))));
            }
            None if out.ends_with(&newline.repeat(2)) => out.truncate(out.len() - newline.len()),
            None => {}
        }
    }
    out += &body[copied..];
    added.iter().for_each(|rule| keys::append(&mut out, &rule_to_toml(rule)));
    Ok(out)
}

/// A rule's lines. Only the text from it to the next rule is parsed, as the file may be large.
fn lines_of(source: &Source, rules: &[Rule], index: usize) -> Result<Range<usize>> {
    let start_of = |rule: &Rule| source.line_span(rule.origin.line as usize).start;
    let (start, next) = (start_of(&rules[index]), rules.get(index + 1).map(start_of));
    let document = Document::parse(&source.text()[start..next.unwrap_or(source.text().len())]).ok();
    let table = document.as_ref().and_then(|it| it.get("rule")?.as_array_of_tables()?.get(0));
    let end = start + extent(table.context(ONLY_TABLES)?).end;
    Ok(start..source.line_span(source.line_of(end) + 1).start)
}

/// From a table's heading to the end of its last value, in whichever sub-table.
fn extent(table: &Table) -> Range<usize> {
    let spans = table.iter().filter_map(|(_, item)| item.as_table().map(extent).or(item.span()));
    let own = table.span().unwrap_or_default();
    own.start..spans.map(|span| span.end).fold(own.end, usize::max)
}

/// Rewrites only the keys whose meaning changes.
fn amend(block: &str, old: &Rule, new: &Rule) -> Result<String> {
    let [old, new] = [old, new].map(|rule| rule_to_toml(rule).parse::<DocumentMut>());
    let (old, new) = (&old?["rule"][0], &new?["rule"][0]);
    let written: DocumentMut = block.parse()?;
    let mut block = if block.ends_with('\n') { block.to_owned() } else { format!("{block}\n") };
    for (key, _) in [new, old].into_iter().filter_map(Item::as_table).flatten() {
        let [was, is] = [old, new].map(|rule| Some(rule.get(key)?.to_string().trim().to_owned()));
        let lists = [&written["rule"][0], new].map(|rule| rule.get(key).and_then(Item::as_array));
        if was != is {
            let is = match lists {
                [Some(written), Some(wanted)] => Some(list::amend(written, wanted).to_string()),
                _ => is,
            };
            block = keys::set(&block, &["rule", key], is.as_deref())?;
        }
    }
    Ok(block)
}
