//! The limits that are no rule: those under `[user.X]`, `[total]` and the like, in any area.

use anyhow::{Result, ensure};
use quota_policy::file::bound_to_toml;
use quota_policy::limit::{Limits, Scope};
use quota_policy::policy::{Policy, Who};
use quota_policy::subset::Area;

use super::edit::Settings;
use super::keys;

/// A heading that has limits under it.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// `None` is cluster-wide.
    pub area: Option<Area>,
    pub scope: Scope,
    /// `None` for `total` and `job`.
    pub name: Option<String>,
}

impl Entry {
    /// Each entry that sets a limit: cluster-wide, and then in each area.
    pub fn all(policy: &Policy) -> Vec<(Self, &Limits)> {
        let subsets = policy.subsets.iter().map(|(area, subset)| (Some(area), &subset.scopes));
        let mut found = Vec::new();
        for (area, scopes) in [(None, &policy.cluster)].into_iter().chain(subsets) {
            let entry = |scope, name: Option<&str>| Self {
                area: area.cloned(),
                scope,
                name: name.map(str::to_owned),
            };
            let named = [Scope::User, Scope::Group, Scope::Account].into_iter();
            for (scope, table) in named.zip([&scopes.users, &scopes.groups, &scopes.accounts]) {
                found.push((entry(scope, Some("*")), &table.wildcard));
                found.extend(table.named.iter().map(|(name, it)| (entry(scope, Some(name)), it)));
            }
            found.push((entry(Scope::Total, None), &scopes.total));
            found.push((entry(Scope::Job, None), &scopes.job));
        }
        found.retain(|(_, limits)| !limits.is_empty());
        found
    }

    /// The user or group that it names.
    pub fn who(&self) -> Option<Who> {
        match (self.scope, Who::from(self.name.as_deref()?)) {
            (Scope::User, who) => Some(who),
            (Scope::Group, Who::User(name) | Who::Group(name)) => Some(Who::Group(name)),
            _ => None,
        }
    }

    pub fn apply(&self, mut text: String, settings: &Settings) -> Result<String> {
        ensure!(settings.note.is_none(), "only a rule has a note");
        let area = self.area.iter().flat_map(|area| [area.kind.key(), &area.name]);
        let heading: Vec<_> = area.chain([self.scope.key()]).chain(self.name.as_deref()).collect();
        // Removals come last, so that a heading is not emptied and then made again elsewhere.
        let set = settings.limits.iter().map(|(it, bound)| (it, Some(bound_to_toml(it, bound))));
        for (limit, value) in set.chain(settings.removed.iter().map(|it| (*it, None))) {
            text = keys::set(&text, &[&heading[..], &[&limit.key()]].concat(), value.as_deref())?;
        }
        Ok(text)
    }
}
