//! A policy as every file format loads it.
//!
//! Users and groups are spelt as in the file: a name, or a numeric id in decimal.
//! Accounts and QOS are in lower case, as Slurm records them.

use serde::{Deserialize, Serialize};

use crate::limit::{Bound, Limit, Limits, Origin};
use crate::subset::{Area, Filter};
use crate::{Map, Set};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnLimit {
    #[default]
    Reject,
    Hold,
    Audit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub on_limit: OnLimit,
    pub user_on_limit: bool,
    pub notices: bool,
    pub cluster: Scopes,
    pub subsets: Map<Area, Subset>,
    pub rules: Vec<Rule>,
    /// Groups that have an entry, cluster-wide or in a subset, in file order.
    pub named_groups: Set<String>,
    /// Accounts that list `members`, in file order.
    pub members: Map<String, Members>,
    /// Accounts that list `default_for`: whose jobs they get if those name no account.
    pub default_accounts: Map<String, Members>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            on_limit: OnLimit::default(),
            user_on_limit: false,
            notices: true,
            cluster: Scopes::default(),
            subsets: Map::default(),
            rules: Vec::new(),
            named_groups: Set::default(),
            members: Map::default(),
            default_accounts: Map::default(),
        }
    }
}

impl Policy {
    /// Each subset's scopes, then the cluster's.
    pub fn areas(&self) -> impl Iterator<Item = &Scopes> {
        self.subsets.values().map(|subset| &subset.scopes).chain([&self.cluster])
    }

    /// Adds it if it is new.
    pub fn subset(&mut self, area: Area) -> &mut Subset {
        let new = |area: &Area| Subset { filter: area.filter(), ..Subset::default() };
        self.subsets.entry(area).or_insert_with_key(new)
    }

    /// Every limit of every entry and rule.
    pub fn limits(&self) -> impl Iterator<Item = (Limit, &Bound)> {
        self.areas()
            .flat_map(|scopes| [&scopes.users, &scopes.groups, &scopes.accounts])
            .flat_map(|table| table.named.values().chain([&table.wildcard]))
            .chain(self.areas().flat_map(|scopes| [&scopes.total, &scopes.job]))
            .chain(self.rules.iter().map(|rule| &rule.limits))
            .flat_map(Limits::iter)
    }

    /// The users and groups that it names, each with a line near the name.
    pub fn people(&self) -> Map<Who, Option<&Origin>> {
        let accounts = self.members.values().chain(self.default_accounts.values());
        let lists = self.rules.iter().map(|rule| (&rule.users, &rule.origin));
        let lists = lists.chain(accounts.map(|list| (&list.who, &list.origin)));
        let listed = lists.flat_map(|(list, at)| list.iter().map(move |it| (it.clone(), Some(at))));
        let users = self.areas().flat_map(|scopes| &scopes.users.named);
        let users = users.map(|(name, it)| (Who::from(name.as_str()), it));
        let groups = self.areas().flat_map(|scopes| &scopes.groups.named);
        let entries = users.chain(groups.map(|(name, it)| (Who::Group(name.clone()), it)));
        let entries = entries.map(|(who, it)| (who, it.iter().next().map(|(_, it)| &it.origin)));
        let mut people = Map::default();
        for (who, origin) in listed.chain(entries).filter(|(who, _)| *who != Who::Everyone) {
            people.entry(who).or_insert(origin);
        }
        people
    }
}

/// The `"*"` entry of a scope, and the named entries that override it one limit at a time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub wildcard: Limits,
    pub named: Map<String, Limits>,
}

/// What the cluster and each subset have alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scopes {
    /// `@name` is each member of a group. A partition has rules instead.
    pub users: Table,
    pub groups: Table,
    pub accounts: Table,
    pub total: Limits,
    pub job: Limits,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subset {
    pub filter: Filter,
    /// Its jobs neither count toward nor obey the cluster-wide limits.
    pub exempt: bool,
    pub scopes: Scopes,
}

/// An item of `users`, `members` or `default_for`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Who {
    Everyone,
    User(String),
    /// Written `@name`; held without the `@`.
    Group(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub partitions: Vec<String>,
    pub users: Vec<Who>,
    pub limits: Limits,
    pub note: Option<String>,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Members {
    pub who: Vec<Who>,
    pub origin: Origin,
}
