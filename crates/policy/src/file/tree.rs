//! TOML and JSON as one tree that remembers where everything was written.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Findings, Source};

pub struct Node<'a> {
    pub span: Range<usize>,
    pub value: Value<'a>,
}

pub enum Value<'a> {
    Text(Cow<'a, str>),
    /// In decimal.
    Number(Cow<'a, str>),
    Flag(bool),
    List(Vec<Node<'a>>),
    /// In file order.
    Table(Vec<Entry<'a>>),
    /// Nothing that a policy has a use for.
    Other,
}

pub struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub span: Range<usize>,
    pub node: Node<'a>,
}

/// `None` where the syntax is too broken for the rest to be judged.
pub type Parser = for<'a> fn(&'a Arc<Source>, &mut Findings) -> Option<Node<'a>>;

pub fn from_toml<'a>(source: &'a Arc<Source>, findings: &mut Findings) -> Option<Node<'a>> {
    let (table, mut errors) = DeTable::parse_recoverable(source.text());
    errors.sort_by_key(|error| error.span().map(|span| span.start));
    errors.dedup_by_key(|error| error.span().map(|span| source.line_of(span.start)));
    let mut headers_hold = true;
    for error in errors {
        let span = error.span().unwrap_or_default();
        let line = source.text()[source.line_span(source.line_of(span.start))].trim_ascii();
        headers_hold &= !line.starts_with('[');
        let fault = findings.fault(source.place(span), error.message());
        let value = line.split_once('=').map_or("", |(_, value)| value.trim_start());
        if line.contains('\\') {
            fault.help("put a name with a backslash in single quotes: 'DOMAIN\\name'");
        } else if line.contains(['“', '”', '‘', '’']) {
            fault.help("use straight quotes");
        } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            fault.help("this line has a no-break or other special space; type a plain one");
        } else if value.starts_with(|c: char| c.is_ascii_digit()) {
            fault.help("write an amount as 4, \"64G\", \"500h\" or { soft = 2, hard = 4 }");
        } else if line.contains(['*', '@']) && !line.contains(['"', '\'']) {
            fault.help("put \"*\", and a name with @ in it, in quotes");
        }
    }
    let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    headers_hold.then(|| toml_node(root))
}

fn toml_node(spanned: Spanned<DeValue>) -> Node {
    let span = spanned.span();
    let value = match spanned.into_inner() {
        DeValue::String(text) => Value::Text(text),
        DeValue::Integer(number) => Value::Number(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string())
                .into(),
        ),
        DeValue::Float(number) => Value::Number(without_exponent(number.as_str()).into()),
        DeValue::Boolean(flag) => Value::Flag(flag),
        // An unquoted 12:00:00 is a time of day to TOML, and twelve hours to its author.
        DeValue::Datetime(time) => Value::Text(time.to_string().into()),
        DeValue::Array(items) => Value::List(items.into_iter().map(toml_node).collect()),
        DeValue::Table(table) => {
            let entry = |(key, value): (Spanned<_>, _)| Entry {
                span: key.span(),
                key: key.into_inner(),
                node: toml_node(value),
            };
            let mut entries: Vec<_> = table.into_iter().map(entry).collect();
            entries.sort_by_key(|entry| entry.span.start);
            Value::Table(entries)
        }
    };
    Node { span, value }
}

fn without_exponent(number: &str) -> String {
    match number.parse::<f64>() {
        Ok(parsed) if number.contains(['e', 'E', '+']) => parsed.to_string(),
        _ => number.to_owned(),
    }
}

pub fn from_json<'a>(source: &'a Arc<Source>, findings: &mut Findings) -> Option<Node<'a>> {
    if source.text().trim().is_empty() {
        return None;
    }
    match serde_json::from_str::<&RawValue>(source.text()) {
        Ok(root) => Some(json_node(source, root, 0, findings)),
        Err(error) => {
            let at = source.line_span(error.line()).start + error.column().saturating_sub(1);
            let at = source.text().floor_char_boundary(at);
            let (before, rest) = source.text().split_at(at);
            let fault = findings.fault(source.place(at..at + 1), json_cause(&error));
            if rest.starts_with(['/', '#']) {
                fault.help("JSON has no comments");
            } else if rest.starts_with(['}', ']']) && before.trim_end().ends_with(',') {
                fault.help("remove the comma after the last item");
            }
            None
        }
    }
}

fn json_cause(error: &serde_json::Error) -> String {
    let position = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().replace(&position, "")
}

/// Deeper than the schema goes.
const JSON_DEPTH: usize = 8;

fn json_node<'a>(
    source: &Arc<Source>,
    raw: &'a RawValue,
    depth: usize,
    findings: &mut Findings,
) -> Node<'a> {
    let text = raw.get();
    // A raw value borrows from the file's text, which is how serde_json gives away positions.
    let start = text.as_ptr().addr() - source.text().as_ptr().addr();
    let span = start..start + text.len();
    let mut child = |raw| json_node(source, raw, depth + 1, findings);
    let value = match text.as_bytes().first() {
        _ if depth > JSON_DEPTH => Ok(Value::Other),
        Some(b'"') => serde_json::from_str(text).map(Value::Text),
        Some(b't' | b'f') => Ok(Value::Flag(text == "true")),
        Some(b'n') => Ok(Value::Other),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(text)
            .map(|items| Value::List(items.into_iter().map(child).collect())),
        Some(b'{') => serde_json::from_str(text).map(|Pairs(pairs)| {
            let entry = |(key, value)| match child(key) {
                Node { span, value: Value::Text(key) } => {
                    Some(Entry { key, span, node: child(value) })
                }
                _ => None,
            };
            Value::Table(pairs.into_iter().filter_map(entry).collect())
        }),
        _ => Ok(Value::Number(without_exponent(text).into())),
    };
    let value = value.unwrap_or_else(|error| {
        findings.fault(source.place(span.clone()), json_cause(&error));
        Value::Other
    });
    if let Value::Table(entries) = &value {
        let mut seen = crate::Set::default();
        for twice in entries.iter().filter(|entry| !seen.insert(&entry.key)) {
            findings.fault(source.place(twice.span.clone()), "duplicate key");
        }
    }
    Node { span, value }
}

/// A JSON object with its order and its duplicates.
struct Pairs<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Pairs<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Pairs(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Pairs<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
