//! `[[rule]]` tables, and the clashes between them.

use std::ops::Range;

use super::Schema;
use crate::Map;
use crate::file::tree::{Entry, Node, Value};
use crate::policy::{Rule, Who};

/// A rule makes an entry for each of its users in each of its partitions.
const MAX_PAIRS: usize = 1_000_000;

impl Schema<'_> {
    pub(super) fn rules(&mut self, entry: &Entry) {
        let Value::List(nodes) = &entry.node.value else {
            self.fault(&entry.span, "rules are a list").help("start each with [[rule]]");
            return;
        };
        let (rules, spans): (Vec<_>, Vec<_>) = nodes.iter().filter_map(|n| self.rule(n)).unzip();
        let pairs: usize = rules.iter().map(|rule| rule.partitions.len() * rule.users.len()).sum();
        if pairs > MAX_PAIRS {
            let cause = format!("the rules name more than {MAX_PAIRS} user and partition pairs");
            self.fault(&entry.span, cause);
            return;
        }
        let mut first = Map::with_capacity_and_hasher(pairs, Default::default());
        for (rule, spans) in rules.iter().zip(&spans) {
            for partition in &rule.partitions {
                for (who, span) in rule.users.iter().zip(spans) {
                    let earlier = *first.entry((partition, who)).or_insert(rule);
                    if !std::ptr::eq(earlier, rule) {
                        self.clash(partition, who, span, earlier);
                    }
                }
            }
        }
        self.policy.rules = rules;
    }

    /// The rule, and where each of its users is written.
    fn rule(&mut self, node: &Node) -> Option<(Rule, Vec<Range<usize>>)> {
        let entries = self.table(node, "a rule");
        let limits = self.limits(entries, &["partition", "users", "note"]);
        let find = |key: &str| entries.iter().find(|entry| entry.key == key);
        let note = find("note").and_then(|note| self.text(&note.node, "note")).map(str::to_owned);

        let mut required = |key: &str, example: &str| {
            let filled =
                |entry: &&Entry| !matches!(&entry.node.value, Value::List(l) if l.is_empty());
            let entry = find(key).filter(filled);
            if entry.is_none() {
                self.fault(&node.span, format!("this rule names no {key}"))
                    .help(format!("write {key} = {example}"));
            }
            entry
        };
        let partition = required("partition", "\"NAME\"");
        let users = required("users", "[\"*\"] for everyone");
        let (users, spans) = self.people(users?).into_iter().unzip();
        let partitions = self.words(partition?);
        let partitions = partitions.iter().map(|(name, span)| self.name(name, span)).collect();
        let origin = self.source.origin(node.span.start);
        Some((Rule { partitions, users, limits, note, origin }, spans))
    }

    fn clash(&mut self, partition: &str, who: &Who, span: &Range<usize>, earlier: &Rule) {
        let place = self.source.place(span.clone());
        let found = match who {
            Who::Everyone => self
                .findings
                .fault(place, format!("partition `{partition}` has two wildcard rules")),
            Who::User(name) => self
                .findings
                .fault(place, format!("user `{name}` is in two rules of partition `{partition}`")),
            Who::Group(name) => self.findings.warn(
                place,
                format!("only the first rule for `@{name}` in partition `{partition}` applies"),
            ),
        };
        found.help(format!("the first is at {}", earlier.origin));
    }
}
