//! Changes the names in a TOML list, and keeps the quotes, lines and comments of those that stay.

use quota_policy::Map;
use toml_edit::{Array, RawString, Value};

fn name(value: &Value) -> String {
    value
        .as_str()
        .map(str::to_owned)
        .or(value.as_integer().map(|it| it.to_string()))
        .unwrap_or_default()
}

fn text(raw: Option<&RawString>) -> String {
    raw.and_then(RawString::as_str).unwrap_or_default().to_owned()
}

/// New names go at the end.
pub fn amend(written: &Array, wanted: &Array) -> Array {
    let mut missing: Map<_, _> = wanted.iter().map(|value| (name(value), value)).collect();
    // The gap before each value, and then before the bracket. It starts with the comment on the
    // value before it.
    let mut gaps: Vec<_> = written.iter().map(|value| text(value.decor().prefix())).collect();
    let after_last = text(written.iter().last().and_then(|value| value.decor().suffix()));
    let indent = gaps.last().and_then(|gap| Some(gap[gap.rfind('\n')?..].to_owned()));
    gaps.push(after_last + &text(Some(written.trailing())));

    let (mut list, mut gap) = (Array::new(), gaps[0].clone());
    for (value, next) in written.iter().zip(&gaps[1..]) {
        gap = match (missing.shift_remove(&name(value)), gap.rfind('\n'), next.find('\n')) {
            (Some(_), ..) => {
                list.push_formatted(value.clone().decorated(gap, ""));
                next.clone()
            }
            // It had a line to itself.
            (None, Some(start), Some(end)) => format!("{}{}", &gap[..start], &next[end..]),
            (None, Some(_), None) => gap,
            (None, None, None) if list.is_empty() => gap,
            (None, None, _) => next.clone(),
        };
    }
    for &value in missing.values() {
        let before = match (&indent, gap.find('\n')) {
            (Some(indent), end) => gap.drain(..end.unwrap_or(0)).collect::<String>() + indent,
            (None, _) => if list.is_empty() { "" } else { " " }.to_owned(),
        };
        list.push_formatted(value.clone().decorated(before, ""));
    }
    list.set_trailing(gap);
    list.set_trailing_comma(written.trailing_comma());
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_come_or_go_change_the_text() {
        let tall = "[\n  'a', # one\n  # two\n  7,\n  'c', # three\n]";
        for (written, wanted, expected) in [
            ("['a', 'b', 'c']", "['b']", "['b']"),
            ("['a', 'b']", "['a', 'x']", "['a', 'x']"),
            ("['a']", "['x', 'y']", "['x', 'y']"),
            (tall, "['7', 'c']", "[\n  # two\n  7,\n  'c', # three\n]"),
            (tall, "['a', '7']", "[\n  'a', # one\n  # two\n  7,\n]"),
            (tall, "['a', '7', 'c', 'x']", &tall.replace("\n]", "\n  'x',\n]")),
            ("[\n 'a' # one\n]", "['a', 'x']", "[\n 'a', # one\n 'x'\n]"),
            ("['a', # one\n 'b']", "['a']", "['a' # one\n ]"),
        ] {
            let [written, wanted] = [written, wanted].map(|it| it.parse::<Value>().unwrap());
            let amended = amend(written.as_array().unwrap(), wanted.as_array().unwrap());
            assert_eq!(amended.to_string(), expected);
        }
    }
}
