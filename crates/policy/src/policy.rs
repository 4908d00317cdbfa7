//! A policy as every file format loads it.
//!
//! Users and groups are spelt as in the file: a name, or a numeric id in decimal.
//! Accounts are in lower case, as Slurm records them.

use serde::{Deserialize, Serialize};

use crate::limit::{Limits, Origin};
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
    pub users: Table,
    pub cluster: Shared,
    pub partitions: Map<String, PartitionPolicy>,
    pub rules: Vec<Rule>,
    /// Groups that have an entry, cluster-wide or in a partition, in file order.
    pub named_groups: Set<String>,
    /// Accounts that list `members`, in file order.
    pub members: Map<String, Members>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            on_limit: OnLimit::default(),
            user_on_limit: false,
            notices: true,
            users: Table::default(),
            cluster: Shared::default(),
            partitions: Map::default(),
            rules: Vec::new(),
            named_groups: Set::default(),
            members: Map::default(),
        }
    }
}

/// The `"*"` entry of a scope, and the named entries that override it one limit at a time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub wildcard: Limits,
    pub named: Map<String, Limits>,
}

/// The scopes that the cluster and each partition have alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shared {
    pub groups: Table,
    pub accounts: Table,
    pub total: Limits,
    pub job: Limits,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartitionPolicy {
    pub exempt: bool,
    pub shared: Shared,
}

/// An item of `users` or `members`.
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
