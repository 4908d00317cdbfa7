//! A policy as the TOML that an admin would have written.

use toml_writer::{ToTomlKey, ToTomlValue};

use crate::limit::{Bound, Limit, Limits, Unit};
use crate::policy::{OnLimit, Policy, Rule, Scopes, Who};
use crate::subset::{Filter, Kind, Names};

pub fn to_toml(policy: &Policy) -> String {
    let mut out = Document::default();
    out.pair("on_limit", &policy.on_limit.to_string().to_toml_value());
    if policy.user_on_limit {
        out.pair("user_on_limit", "true");
    }
    if !policy.notices {
        out.pair("notices", "false");
    }
    let subsets = policy.subsets.iter();
    let subsets = subsets.map(|(area, it)| (vec![area.kind.key(), &*area.name], &it.scopes));
    let areas: Vec<_> = [(Vec::new(), &policy.cluster)].into_iter().chain(subsets).collect();
    out.scopes(&[], &policy.cluster, policy);
    for ((path, _), (area, subset)) in areas[1..].iter().zip(&policy.subsets) {
        if area.kind == Kind::Subset || subset.exempt || subset.scopes == Scopes::default() {
            out.table(path, &Limits::default());
            out.pair("exempt", &subset.exempt.to_toml_value());
        }
        if area.kind == Kind::Subset {
            out.filter(&subset.filter);
        }
        out.scopes(path, &subset.scopes, policy);
    }
    // The order of the named groups decides which one a job counts against.
    for name in &policy.named_groups {
        for (area, scopes) in &areas {
            if let Some(limits) = scopes.groups.named.get(name) {
                out.table(&[area, &["group", name][..]].concat(), limits);
            }
        }
    }

    policy.rules.iter().fold(out.0, |text, rule| text + "\n" + &rule_to_toml(rule))
}

pub fn rule_to_toml(rule: &Rule) -> String {
    let mut out = Document("[[rule]]\n".to_owned());
    match rule.partitions.as_slice() {
        [one] => out.pair("partition", &one.to_toml_value()),
        several => out.pair("partition", &several.to_toml_value()),
    }
    out.people("users", &rule.users);
    out.limits(&rule.limits);
    if let Some(note) = &rule.note {
        out.pair("note", &note.to_toml_value());
    }
    out.0
}

/// The value of a limit's key.
pub fn bound_to_toml(limit: Limit, bound: &Bound) -> String {
    let amount = |amount: u64| match limit.unit() {
        Unit::Mebibytes | Unit::Duration => limit.show(amount).to_toml_value(),
        Unit::Work if amount > 0 && amount.is_multiple_of(3600) => {
            format!("\"{}h\"", amount / 3600)
        }
        _ => limit.show(amount),
    };
    match (bound.soft.map(amount), bound.hard.map(amount)) {
        (None, None) => "\"unlimited\"".to_owned(),
        (None, Some(hard)) => hard,
        (Some(soft), None) => format!("{{ soft = {soft} }}"),
        (Some(soft), Some(hard)) => format!("{{ soft = {soft}, hard = {hard} }}"),
    }
}

#[derive(Default)]
struct Document(String);

impl Document {
    fn pair(&mut self, key: &str, value: &str) {
        self.0.extend([key, " = ", value, "\n"]);
    }

    fn people(&mut self, key: &str, people: &[Who]) {
        self.pair(key, &people.iter().map(Who::to_string).collect::<Vec<_>>().to_toml_value());
    }

    fn limits(&mut self, limits: &Limits) {
        for (limit, bound) in limits.iter() {
            self.pair(&limit.key().to_toml_key(), &bound_to_toml(limit, bound));
        }
    }

    fn table(&mut self, path: &[&str], limits: &Limits) {
        let path: Vec<_> = path.iter().map(ToTomlKey::to_toml_key).collect();
        self.0.extend(["\n[", &path.join("."), "]\n"]);
        self.limits(limits);
    }

    fn table_if_any(&mut self, path: &[&str], limits: &Limits) {
        if !limits.is_empty() {
            self.table(path, limits);
        }
    }

    fn filter(&mut self, filter: &Filter) {
        for (field, names) in &filter.fields {
            let names = match names {
                Names::Any => "*".to_toml_value(),
                Names::Listed(names) => Vec::from_iter(names).to_toml_value(),
            };
            self.pair(&format!("where.{}", field.key()), &names);
        }
        if let Some(interactive) = filter.interactive {
            self.pair("where.interactive", &interactive.to_toml_value());
        }
    }

    /// All but the named groups.
    fn scopes(&mut self, area: &[&str], scopes: &Scopes, policy: &Policy) {
        self.table_if_any(&[area, &["user", "*"]].concat(), &scopes.users.wildcard);
        for (name, limits) in &scopes.users.named {
            self.table(&[area, &["user", name]].concat(), limits);
        }
        self.table_if_any(&[area, &["total"]].concat(), &scopes.total);
        self.table_if_any(&[area, &["job"]].concat(), &scopes.job);
        self.table_if_any(&[area, &["account", "*"]].concat(), &scopes.accounts.wildcard);
        for (name, limits) in &scopes.accounts.named {
            self.table(&[area, &["account", name]].concat(), limits);
            let lists = [("members", &policy.members), ("default_for", &policy.default_accounts)];
            for (key, lists) in lists {
                if let Some(list) = lists.get(name).filter(|_| area.is_empty()) {
                    self.people(key, &list.who);
                }
            }
        }
        self.table_if_any(&[area, &["group", "*"]].concat(), &scopes.groups.wildcard);
    }
}

/// As it is written in `users` and `members`.
impl std::fmt::Display for Who {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Everyone => f.write_str("*"),
            Self::User(name) => f.write_str(name),
            Self::Group(name) => write!(f, "@{name}"),
        }
    }
}

impl std::fmt::Display for OnLimit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Reject => "reject",
            Self::Hold => "hold",
            Self::Audit => "audit",
        })
    }
}

impl From<&str> for Who {
    fn from(word: &str) -> Self {
        match word.strip_prefix('@') {
            _ if word == "*" => Self::Everyone,
            Some(group) => Self::Group(group.to_owned()),
            None => Self::User(word.to_owned()),
        }
    }
}
