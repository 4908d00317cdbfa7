//! Sets or removes one key of a TOML text, however the file spells its way there: under a heading,
//! as a dotted key or in an inline table. Every other line stays as it is.

use std::ops::Range;

use anyhow::{Context, Result};
use quota_policy::file::Source;
use quota_policy::limit::Limit;
use toml_edit::{Document, InlineTable, Item, Key, Table, Value};

/// A `[heading]` or a `key = value`.
struct Statement {
    /// From the top of the file.
    path: Vec<String>,
    /// How many keys of `path` are in the heading.
    depth: usize,
    /// How many keys of `path` lead to the key that is being set.
    shared: usize,
    /// `None` for a heading.
    value: Option<Range<usize>>,
    /// With the last line's ending.
    lines: Range<usize>,
}

pub fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Adds `lines` at the end, after an empty line.
pub fn append(text: &mut String, lines: &str) {
    let newline = newline(text);
    while !text.is_empty() && !text.ends_with(&newline.repeat(2)) {
        *text += newline;
    }
    *text += &lines.replace('\n', newline);
}

/// `value` is TOML. `None` removes the key, and its heading if nothing else is under that.
pub fn set(text: &str, path: &[&str], value: Option<&str>) -> Result<String> {
    if let Some(body) = text.strip_prefix('\u{feff}') {
        return Ok(format!("\u{feff}{}", set(body, path, value)?));
    }
    let (all, mut text) = (statements(text, path)?, text.to_owned());
    let holder = all.iter().find(|it| it.value.is_some() && it.shared == it.path.len());
    let own: Vec<_> = all.iter().filter(|it| it.shared == path.len()).collect();
    match (holder.and_then(|it| Some((it, it.value.clone()?))), value) {
        (Some((holder, span)), _) if holder.shared < path.len() => {
            let mut written: Value = text[span.clone()].parse()?;
            let table = written.as_inline_table_mut().context("a limit is in the way")?;
            set_inline(table, path, holder.shared, value.map(str::parse).transpose()?)?;
            match table.is_empty() {
                true => text.replace_range(holder.lines.clone(), ""),
                false => text.replace_range(span, &written.to_string()),
            }
        }
        (Some((_, span)), Some(value)) => text.replace_range(span, value),
        (None, Some(value)) if own.is_empty() => insert(&mut text, &all, path, value),
        (None, Some(_)) => return set(&without(text, &own), path, value),
        (_, None) => {
            let mut beside = all.iter().filter(|it| it.shared == path.len() - 1);
            let emptied = beside.next().filter(|it| it.value.is_none() && it.depth == it.shared);
            let emptied = emptied.filter(|_| beside.next().is_none() && !own.is_empty());
            text = without(text, &emptied.into_iter().chain(own).collect::<Vec<_>>());
        }
    }
    Ok(text)
}

fn without(mut text: String, statements: &[&Statement]) -> String {
    let mut statements = statements.to_vec();
    statements.sort_by_key(|it| it.lines.start);
    let newline = newline(&text);
    for Statement { lines, value, .. } in statements.into_iter().rev() {
        let has_gap = value.is_none() && text[..lines.start].ends_with(&newline.repeat(2));
        text.replace_range(lines.start - if has_gap { newline.len() } else { 0 }..lines.end, "");
    }
    text
}

/// Goes beside the key's nearest relatives, or else under a new heading at the end.
fn insert(text: &mut String, all: &[Statement], path: &[&str], value: &str) {
    let nearest = all.iter().max_by_key(|it| it.shared);
    let spelt = nearest.map_or(&[][..], |it| &it.path[..it.shared]);
    let keys = spelt.iter().map(String::as_str).chain(path[spelt.len()..].iter().copied());
    let keys: Vec<_> = keys.map(|key| Key::new(key).to_string()).collect();
    let is_anchor =
        |it: &&Statement| it.shared == spelt.len() && it.shared > 0 && it.depth <= it.shared;
    let Some(anchor) = all.iter().rfind(is_anchor) else {
        let (heading, key) = keys.split_at(keys.len() - 1);
        return append(text, &format!("[{}]\n{} = {value}\n", heading.join("."), key[0]));
    };
    let (line, newline) = (&text[anchor.lines.clone()], newline(text));
    let indent = &line[..line.len() - line.trim_start().len()];
    let ending = if line.ends_with('\n') { "" } else { newline };
    let added = format!("{ending}{indent}{} = {value}{newline}", keys[anchor.depth..].join("."));
    text.insert_str(anchor.lines.end, &added);
}

fn set_inline(table: &mut InlineTable, path: &[&str], at: usize, new: Option<Value>) -> Result<()> {
    let written = table.iter().map(|(key, _)| key).find(|key| is_key(key, path, at));
    let key = written.unwrap_or(path[at]).to_owned();
    let count = table.len();
    match new {
        _ if at + 1 < path.len() => {
            let inner = table.entry(&key).or_insert(InlineTable::new().into());
            let inner = inner.as_inline_table_mut().context("a limit is in the way")?;
            set_inline(inner, path, at + 1, new)?;
            if inner.is_empty() {
                table.remove(&key);
            }
        }
        Some(mut value) => {
            let written = table.entry(&key).or_insert(value.clone());
            *value.decor_mut() = written.decor().clone();
            *written = value;
        }
        None => _ = table.remove(&key),
    }
    if table.len() != count {
        table.fmt();
    }
    Ok(())
}

/// Whether the policy reads `written` as `path[at]`.
fn is_key(written: &str, path: &[&str], at: usize) -> bool {
    match path[..at].last().copied() {
        _ if written == path[at] => true,
        _ if at + 1 == path.len() => {
            Limit::from_key(written).is_some_and(|it| it.key() == path[at])
        }
        Some("account" | "qos") => written.to_lowercase() == path[at].to_lowercase(),
        Some("group") => written.trim_start_matches('@') == path[at].trim_start_matches('@'),
        _ => false,
    }
}

/// Those on the way to `wanted` or beside it, in file order. Of `[[rule]]` tables, only the first.
fn statements(text: &str, wanted: &[&str]) -> Result<Vec<Statement>> {
    let (document, source) = (Document::parse(text)?, Source::new("".as_ref(), text));
    let mut found = Vec::new();
    let mut add = |path: &[String], depth, span: Range<usize>, is_value: bool| {
        let shared = 0..path.len().min(wanted.len());
        let shared = shared.take_while(|&at| is_key(&path[at], wanted, at)).count();
        let last = source.line_of(if is_value { span.end } else { span.start });
        let lines =
            source.line_span(source.line_of(span.start)).start..source.line_span(last + 1).start;
        let (path, value) = (path.to_vec(), is_value.then_some(span));
        found.push(Statement { path, depth, shared, value, lines });
    };
    let mut tables: Vec<(&Table, Vec<String>, usize)> = vec![(document.as_table(), Vec::new(), 0)];
    while let Some((table, path, depth)) = tables.pop() {
        for (key, item) in table.iter().filter(|(key, _)| !path.is_empty() || *key == wanted[0]) {
            let path = [&path[..], &[key.to_owned()]].concat();
            let inner = match item {
                Item::ArrayOfTables(list) => list.get(0),
                _ => item.as_table(),
            };
            match inner {
                None => add(&path, depth, item.span().unwrap_or_default(), true),
                Some(inner) if inner.is_dotted() => tables.push((inner, path, depth)),
                Some(inner) => {
                    let depth = path.len();
                    if !inner.is_implicit() {
                        add(&path, depth, inner.span().unwrap_or_default(), false);
                    }
                    tables.push((inner, path, depth));
                }
            }
        }
    }
    found.sort_by_key(|it| it.lines.start);
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::set;

    /// Also as Windows would save it.
    #[track_caller]
    fn check(before: &str, path: &str, value: Option<&str>, after: &str) {
        let path: Vec<_> = path.split('/').collect();
        assert_eq!(set(before, &path, value).unwrap(), after);
        let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        if before.contains('\n') {
            assert_eq!(set(&windows(before), &path, value).unwrap(), windows(after));
        }
    }

    #[test]
    fn a_value_is_replaced_in_place_under_any_spelling() {
        for (text, path) in [
            ("[user.'*'] # all\njobs   = 1 # May\ncpus = 3\n", "user/*/jobs"),
            ("[partition.gpu]\ngroup.'@lab'.'gres:gpu' = 1\n", "partition/gpu/group/lab/gpus"),
            ("account = { Physics = {jobs = 1, cpus = 3} }\n", "account/physics/jobs"),
        ] {
            check(text, path, Some("2"), &text.replace('1', "2"));
        }
    }

    #[test]
    fn a_new_key_goes_beside_its_relatives() {
        let new = |before, path, after| check(before, path, Some("2"), after);
        new("", "user/j.doe/gpus:t4", "[user.\"j.doe\"]\n\"gpus:t4\" = 2\n");
        new("[job]\n  cpus = 1\n\n#\n", "job/gpus", "[job]\n  cpus = 1\n  gpus = 2\n\n#\n");
        new("[job]\ncpus = 1", "job/gpus", "[job]\ncpus = 1\ngpus = 2\n");
        new("[qos.A]\njob.pe = 1\n", "qos/a/total/pe", "[qos.A]\njob.pe = 1\ntotal.pe = 2\n");
        new("user.a.pe = 1\n[job]\n", "user/b/pe", "user.a.pe = 1\nuser.b.pe = 2\n[job]\n");
        new("[user.a]\npe = 1\n", "user/b/pe", "[user.a]\npe = 1\n\n[user.b]\npe = 2\n");
        new("total = { pe = 1 } # x\n", "total/jobs", "total = { pe = 1, jobs = 2 } # x\n");
        new("[job]\npe.soft = 1\npe.hard = 3\n", "job/pe", "[job]\npe = 2\n");
    }

    #[test]
    fn a_heading_goes_with_its_last_key() {
        let gone = |before, path, after| check(before, path, None, after);
        gone("[job]\n# why\npe = 1\ncpus = 1\n", "job/pe", "[job]\n# why\ncpus = 1\n");
        gone("[job]\npe = 1\n\n[group.a]\npe = 1\n", "group/a/pe", "[job]\npe = 1\n");
        gone("[group.a.pe]\nsoft = 1\n[job]\n", "group/a/pe", "[job]\n");
        gone("[group]\na = { pe = 1 }\nb.pe = 1\n", "group/a/pe", "[group]\nb.pe = 1\n");
        gone("[account.a]\npe = 1\nmembers = []\n", "account/a/pe", "[account.a]\nmembers = []\n");
        gone("[group.a]\n", "group/a/pe", "[group.a]\n");
    }
}
