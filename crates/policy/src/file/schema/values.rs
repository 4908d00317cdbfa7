//! The values of a policy's keys: flags, names and limits.

use std::ops::Range;

use super::{ACCOUNT_KEYS, Schema, TOP_KEYS};
use crate::Map;
use crate::file::amount;
use crate::file::tree::{Entry, Node, Value};
use crate::limit::{Bound, Family, Limit, Limits};
use crate::policy::{OnLimit, Who};

fn has_soft_or_hard(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.key == "soft" || entry.key == "hard")
}

/// Tells `jobs = 4` from the entry of a user called `jobs`.
pub(super) fn is_limit_entry(entry: &Entry) -> bool {
    let holds_limits =
        matches!(&entry.node.value, Value::Table(entries) if !has_soft_or_hard(entries));
    Limit::from_key(&entry.key).is_some() && !holds_limits
}

pub fn on_limit(word: &str) -> Option<OnLimit> {
    match word.to_ascii_lowercase().as_str() {
        "reject" => Some(OnLimit::Reject),
        "hold" => Some(OnLimit::Hold),
        "audit" => Some(OnLimit::Audit),
        _ => None,
    }
}

pub const LONGEST_NAME: usize = 255;

/// Why this can be nobody's name. A limit on such a name would bind no one, in silence.
pub fn name_fault(name: &str) -> Option<String> {
    if name.len() > LONGEST_NAME {
        return Some(format!("the name \"{name:.20}...\" is longer than {LONGEST_NAME} bytes"));
    }
    let why = if name.is_empty() {
        "is empty"
    } else if name.contains(char::is_control) {
        "holds a control character; put a name with a backslash in single quotes"
    } else if name.contains('\u{fffd}') {
        "is not UTF-8; save the file as UTF-8"
    } else if name.trim() != name {
        "starts or ends with a space"
    } else if name.contains(',') {
        "holds a comma; write each name by itself"
    } else if name.contains('*') {
        "is a pattern; only names are matched here"
    } else {
        return None;
    };
    Some(format!("the name {name:?} {why}"))
}

impl Schema<'_> {
    pub(super) fn table<'n>(&mut self, node: &'n Node<'n>, what: &str) -> &'n [Entry<'n>] {
        if let Value::Table(entries) = &node.value {
            return entries;
        }
        self.fault(&node.span, format!("expected a table of keys for {what}"));
        &[]
    }

    pub(super) fn flag(&mut self, entry: &Entry) -> bool {
        if let Value::Flag(flag) = entry.node.value {
            return flag;
        }
        self.fault(&entry.node.span, format!("{} is true or false, without quotes", entry.key));
        false
    }

    pub(super) fn text<'n>(&mut self, node: &'n Node, key: &str) -> Option<&'n str> {
        if let Value::Text(text) | Value::Number(text) = &node.value {
            return Some(text);
        }
        self.fault(&node.span, format!("{key} takes a string or a number"));
        None
    }

    pub(super) fn on_limit(&mut self, entry: &Entry) -> OnLimit {
        let Some(word) = self.text(&entry.node, &entry.key) else { return OnLimit::default() };
        on_limit(word).unwrap_or_else(|| {
            self.fault(&entry.node.span, format!("on_limit cannot be `{word}`"))
                .suggest(word, &["reject", "hold", "audit"]);
            OnLimit::default()
        })
    }

    pub(super) fn name(&mut self, name: &str, span: &Range<usize>) -> String {
        if let Some(cause) = name_fault(name) {
            self.fault(span, cause);
        }
        name.to_owned()
    }

    /// One word or a list of them, each once.
    pub(super) fn words<'n>(&mut self, entry: &'n Entry) -> Map<&'n str, Range<usize>> {
        let items = match &entry.node.value {
            Value::List(items) => items.as_slice(),
            _ => std::slice::from_ref(&entry.node),
        };
        let word = |item: &'n Node| Some((self.text(item, &entry.key)?, item.span.clone()));
        items.iter().filter_map(word).collect()
    }

    pub(super) fn people(&mut self, entry: &Entry) -> Vec<(Who, Range<usize>)> {
        let words = self.words(entry).into_iter();
        let person = |(word, span)| {
            let who = Who::from(word);
            if let Who::User(name) | Who::Group(name) = &who {
                self.name(name, &span);
            }
            (who, span)
        };
        words.map(person).collect()
    }

    /// The limits among `entries`, where only the `others` keys may stand beside them.
    pub(super) fn limits(&mut self, entries: &[Entry], others: &[&str]) -> Limits {
        let mut limits = Limits::default();
        for entry in entries.iter().filter(|entry| !others.contains(&&*entry.key)) {
            let Some(limit) = Limit::from_key(&entry.key) else {
                self.not_a_limit(entry, others);
                continue;
            };
            if limits.get(limit).is_some() {
                self.fault(&entry.span, format!("`{}` sets `{}` again", entry.key, limit.key()));
            }
            if let Some(bound) = self.bound(limit, entry) {
                limits.set(limit, bound);
            }
        }
        limits
    }

    fn not_a_limit(&mut self, entry: &Entry, others: &[&str]) {
        let fault = self.unknown(entry);
        match (&*entry.key, &entry.node.value) {
            (key, _) if TOP_KEYS[..3].contains(&key) => {
                fault.help("move it to the top of the file, above every [heading]");
            }
            (key, _) if ACCOUNT_KEYS.contains(&key) => {
                fault.help("it belongs under [account.NAME]")
            }
            ("mem", _) => fault.suggest("memory", &["memory"]),
            ("walltime" | "wall" | "time_limit", _) => fault.suggest("time", &["time"]),
            (key, _) if Family::ALL.iter().any(|it| key.split(':').next() == Some(it.key())) => {
                fault
                    .help("write \"gpus:TYPE\", \"gres:NAME\" or \"licenses:NAME\", with one name");
            }
            (key, _) if key.contains(':') => {
                let name = key.split_once(':').unwrap_or_default().1;
                let keys = Family::ALL.map(|it| format!("{}:{name}", it.key()));
                fault.suggest(key, &keys.each_ref().map(String::as_str));
            }
            (key, Value::Table(inner)) if !has_soft_or_hard(inner) => {
                fault.help(format!("put a name with a dot in quotes: \"first.{key}\""));
            }
            (key, _) => {
                let keys = Limit::keys();
                let keys = keys.iter().map(String::as_str).chain(others.iter().copied());
                fault.suggest(key, &keys.collect::<Vec<_>>());
            }
        }
    }

    fn bound(&mut self, limit: Limit, entry: &Entry) -> Option<Bound> {
        let (mut soft, mut hard) = (None, None);
        match &entry.node.value {
            Value::Table(parts) if !parts.is_empty() => {
                for part in parts {
                    match &*part.key {
                        "soft" => soft = self.amount(limit, &part.node),
                        "hard" => hard = self.amount(limit, &part.node),
                        key => self.unknown(part).suggest(key, &["soft", "hard"]),
                    }
                }
            }
            _ => hard = self.amount(limit, &entry.node),
        }
        amount::bound(limit, soft, hard, self.source.origin(entry.span.start))
            .map_err(|cause| self.fault(&entry.node.span, cause))
            .ok()
    }

    fn amount(&mut self, limit: Limit, node: &Node) -> Option<u64> {
        let (Value::Text(text) | Value::Number(text)) = &node.value else {
            self.fault(&node.span, format!("{} takes an amount", limit.key()))
                .help("write 4, { soft = 2, hard = 4 } or \"unlimited\"");
            return None;
        };
        amount::parse(limit, text).map_err(|cause| self.fault(&node.span, cause)).ok()?
    }
}
