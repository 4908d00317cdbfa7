//! Which rules to change, split or add so that only the named users in one partition are affected.

use std::sync::Arc;

use anyhow::{Result, bail};
use quota_policy::identity::Identity;
use quota_policy::limit::{Limit, Limits, Origin};
use quota_policy::policy::{Policy, Rule, Who};
use quota_policy::rules::{Access, Rules};
use quota_policy::{Map, Set};

use super::text;
use crate::names;

#[derive(Default)]
pub struct Settings {
    pub limits: Limits,
    pub removed: Vec<Limit>,
    /// Empty removes the note.
    pub note: Option<String>,
}

pub enum Change {
    Set(Settings),
    /// Changes rules that are there already. With users, those replace the ones that were named.
    Amend(Settings, Option<Vec<Who>>),
    Delete,
}

impl Settings {
    fn over(&self, base: Rule) -> Rule {
        let note = self.note.clone().or(base.note).filter(|note| !note.is_empty());
        let mut kept = Limits::default();
        for (limit, bound) in base.limits.iter().filter(|(it, _)| !self.removed.contains(it)) {
            kept.set(limit, bound.clone());
        }
        Rule { limits: self.limits.over(&kept), note, ..base }
    }
}

/// `policy` is what `text` says.
pub fn apply(
    policy: &Arc<Policy>,
    text: &str,
    partition: &str,
    users: &[Who],
    change: &Change,
) -> Result<String> {
    let here = |rule: &&Rule| rule.partitions.iter().any(|name| name == partition);
    let named: Set<_> = policy.rules.iter().filter(here).flat_map(|rule| &rule.users).collect();
    let listed = |who: &Who| named.contains(who);
    let users: Vec<_> = users.iter().map(|who| as_listed(who, listed)).collect();
    let unlisted: Vec<_> = users.iter().filter(|who| !listed(who)).collect();

    let added = match (change, unlisted.first()) {
        (Change::Set(settings), Some(_)) => {
            let inherited = inherited(&Rules::new(policy.clone()), partition, &unlisted);
            inherited.into_iter().map(|rule| settings.over(rule)).collect()
        }
        (_, Some(who)) => bail!("no rule of partition {partition} names {who}"),
        (_, None) => Vec::new(),
    };
    let touched = |rule: &&Rule| here(rule) && rule.users.iter().any(|who| users.contains(who));
    let rewrites = policy.rules.iter().enumerate().filter(|(_, rule)| touched(rule));
    let rewrites = rewrites.map(|(at, rule)| (at, pieces(rule, partition, &users, change)));
    text::rewrite(text, &policy.rules, rewrites, &added)
}

/// A user may be in the file by id and on the command line by name, or the other way round.
fn as_listed(who: &Who, listed: impl Fn(&Who) -> bool) -> Who {
    let spellings = match who {
        _ if listed(who) => None,
        Who::User(name) => names::identity(name).map(|it| it.user.spellings().map(Who::User)),
        Who::Group(name) => names::group(name).ok().map(|it| it.spellings().map(Who::Group)),
        Who::Everyone => None,
    };
    spellings.into_iter().flatten().find(listed).unwrap_or(who.clone())
}

/// What a rule becomes. The pieces stay together, because the order of group rules matters.
fn pieces(rule: &Rule, partition: &str, users: &[Who], change: &Change) -> Vec<Rule> {
    let (chosen, others) = rule.users.iter().cloned().partition(|who| users.contains(who));
    let elsewhere = rule.partitions.iter().filter(|name| *name != partition).cloned().collect();
    let here = |users| Rule { partitions: vec![partition.to_owned()], users, ..rule.clone() };
    let changed = match change {
        Change::Set(settings) | Change::Amend(settings, None) => {
            let changed = settings.over(here(chosen));
            if text::same_terms(&changed, rule) {
                return vec![rule.clone()];
            }
            Some(changed)
        }
        Change::Amend(settings, Some(users)) => Some(settings.over(here(users.clone()))),
        Change::Delete => None,
    };
    let kept = [Rule { partitions: elsewhere, ..rule.clone() }, here(others)].into_iter();
    kept.chain(changed)
        .filter(|rule| !rule.partitions.is_empty() && !rule.users.is_empty())
        .collect()
}

/// New rules that give each of `users` what they have now: one for each rule that they fall under.
fn inherited(rules: &Rules, partition: &str, users: &[&Who]) -> Vec<Rule> {
    let mut made = Map::<_, Rule>::default();
    for &who in users {
        let identity = if let Who::User(name) = who { names::identity(name) } else { None };
        let base = match rules.access(partition, &identity.unwrap_or(Identity::unknown(u32::MAX))) {
            Access::Rule(rule) => Some(rule),
            Access::Automatic | Access::Denied => None,
        };
        let rule =
            made.entry((base.map(std::ptr::from_ref), *who == Who::Everyone)).or_insert(Rule {
                partitions: vec![partition.to_owned()],
                users: Vec::new(),
                limits: base.map(|base| base.limits.clone()).unwrap_or_default(),
                note: base.and_then(|base| base.note.clone()),
                origin: Origin::default(),
            });
        rule.users.push(who.clone());
    }
    made.into_values().collect()
}
