//! What the tables of `quota.toml` and `quota.json` mean.

mod rules;
mod subsets;
mod values;

use std::ops::Range;
use std::sync::Arc;

use super::tree::{Entry, Node, Parser};
use super::{Fault, Findings, Source};
use crate::limit::{Limit, Limits, Scope};
use crate::policy::{Members, Policy, Scopes, Table, Who};
use crate::subset::Kind;
use crate::{Map, Set};

pub(super) use values::{LONGEST_NAME, name_fault, on_limit};

pub(super) const TOP_KEYS: &[&str] = &[
    "on_limit",
    "user_on_limit",
    "notices",
    "user",
    "group",
    "account",
    "total",
    "job",
    "partition",
    "qos",
    "subset",
    "rule",
];
const ACCOUNT_KEYS: &[&str] = &["members", "default_for"];

pub(super) fn read(source: &Arc<Source>, parse: Parser, findings: &mut Findings) -> Policy {
    let Some(root) = parse(source, findings) else { return Policy::default() };
    let mut schema = Schema {
        source,
        findings: Findings::default(),
        policy: Policy::default(),
        groups: Vec::new(),
        defaults: Map::default(),
    };
    schema.top(&root);
    let Schema { mut policy, mut groups, findings: found, .. } = schema;
    groups.sort();
    policy.named_groups = groups.into_iter().map(|(_, name)| name).collect();

    // What the parser salvaged from a line that it faulted is not what the author wrote.
    let garbled: Set<_> = findings.faults.iter().map(|fault| fault.place.line()).collect();
    findings.faults.extend(found.faults.into_iter().filter(|f| !garbled.contains(&f.place.line())));
    findings.warnings.extend(found.warnings);
    policy
}

struct Schema<'a> {
    source: &'a Arc<Source>,
    findings: Findings,
    policy: Policy,
    /// Each group that has an entry, after its offset in the file.
    groups: Vec<(usize, String)>,
    /// Everyone in a `default_for` so far, and its account.
    defaults: Map<Who, String>,
}

impl Schema<'_> {
    fn fault(&mut self, span: &Range<usize>, cause: impl Into<String>) -> &mut Fault {
        self.findings.fault(self.source.place(span.clone()), cause)
    }

    fn unknown(&mut self, entry: &Entry) -> &mut Fault {
        self.fault(&entry.span, format!("unknown key `{}`", entry.key))
    }

    fn top(&mut self, root: &Node) {
        let mut cluster = Scopes::default();
        for entry in self.table(root, "a policy") {
            match &*entry.key {
                "on_limit" => self.policy.on_limit = self.on_limit(entry),
                "user_on_limit" => self.policy.user_on_limit = self.flag(entry),
                "notices" => self.policy.notices = self.flag(entry),
                "user" | "group" | "account" | "total" | "job" => {
                    self.scope(&mut cluster, entry, true);
                }
                "partition" => self.subsets(Kind::Partition, entry),
                "qos" => self.subsets(Kind::Qos, entry),
                "subset" => self.subsets(Kind::Subset, entry),
                "rule" => self.rules(entry),
                key if Limit::from_key(key).is_some() => {
                    self.unknown(entry).help("a limit belongs under a heading such as [user.\"*\"]")
                }
                key => self.unknown(entry).suggest(key, TOP_KEYS),
            }
        }
        self.policy.cluster = cluster;
    }

    fn scope(&mut self, scopes: &mut Scopes, entry: &Entry, cluster_wide: bool) {
        match &*entry.key {
            "user" => scopes.users = self.named(Scope::User, entry, cluster_wide),
            "group" => scopes.groups = self.named(Scope::Group, entry, cluster_wide),
            "account" => scopes.accounts = self.named(Scope::Account, entry, cluster_wide),
            key => {
                let entries = self.table(&entry.node, key);
                let limits = self.limits(entries, &[]);
                *(if key == "total" { &mut scopes.total } else { &mut scopes.job }) = limits;
            }
        }
    }

    /// The entries of `user`, `group` or `account`.
    fn named(&mut self, scope: Scope, entry: &Entry, cluster_wide: bool) -> Table {
        let mut table = Table::default();
        let kind = scope.key();
        for named in self.table(&entry.node, kind) {
            if values::is_limit_entry(named) {
                self.fault(&named.span, format!("`{}` of which {kind}?", named.key))
                    .help(format!("write {kind}.\"*\" for each {kind}, or {kind}.NAME for one"));
                continue;
            }
            let entries = self.table(&named.node, &named.key);
            if named.key == "*" {
                table.wildcard = self.limits(entries, &[]);
                continue;
            }
            let name = self.entry_name(scope, named);
            let limits = if scope == Scope::Account && cluster_wide {
                self.account(&name, entries)
            } else {
                self.limits(entries, &[])
            };
            if scope == Scope::Group {
                self.groups.push((named.span.start, name.clone()));
            }
            if table.named.insert(name.clone(), limits).is_some() {
                self.fault(&named.span, format!("{kind} `{name}` has two entries"));
            }
        }
        table
    }

    fn entry_name(&mut self, scope: Scope, named: &Entry) -> String {
        match (scope, named.key.strip_prefix('@')) {
            (Scope::Group, Some(name)) => self.name(name, &named.span),
            (Scope::User, Some(name)) => format!("@{}", self.name(name, &named.span)),
            (Scope::Account, _) => self.name(&named.key, &named.span).to_lowercase(),
            _ => self.name(&named.key, &named.span),
        }
    }

    fn account(&mut self, name: &str, entries: &[Entry]) -> Limits {
        for entry in entries.iter().filter(|entry| ACCOUNT_KEYS.contains(&&*entry.key)) {
            let people = self.people(entry);
            let lists = if entry.key == "members" {
                &mut self.policy.members
            } else {
                for (who, span) in &people {
                    if let Some(other) = self.defaults.insert(who.clone(), name.to_owned()) {
                        self.fault(
                            span,
                            format!("`{who}` already has the default account {other}"),
                        );
                    }
                }
                &mut self.policy.default_accounts
            };
            let who = people.into_iter().map(|(who, _)| who).collect();
            let origin = self.source.origin(entry.span.start);
            lists.insert(name.to_owned(), Members { who, origin });
        }
        self.limits(entries, ACCOUNT_KEYS)
    }
}
