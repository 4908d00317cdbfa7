//! What `squota` can ask. The answers are in [`crate::answer`].

use quota_policy::file::Texts;
use quota_policy::grant::{GrantId, Holder};
use quota_policy::identity::Named;
use quota_policy::subset::Area;
use serde::{Deserialize, Serialize};

use crate::grant::GrantRequest;
use crate::job_id::JobId;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// Answered by a `Usage`.
    Usage(Selection),
    /// By an optional `Why`.
    Why(JobId),
    /// By an optional `Why` for each.
    WhyEach(Vec<Asked>),
    /// By a `PoolReport` with so many jobs. With no holder, the pool of all users together.
    Pool { holder: Option<Holder>, area: Option<Area>, jobs: usize },
    /// By a `Backlog` with so many jobs in each group.
    Blocked { user: Option<u32>, jobs: usize },
    /// By a `GrantList`.
    Grants,
    /// By a `Granted`.
    Grant(GrantRequest),
    /// By the `GrantRow` that is no longer in force.
    Revoke(GrantId),
    /// By the [`Ticket`] of a `Diff`.
    Diff(Texts),
    /// By the next [`Page`](crate::wire::Page) of a ticket's reply, or nothing while that is being
    /// worked out.
    Collect(Ticket),
    /// By a list of `RuleRow`.
    Rules { user: Option<u32>, partitions: Vec<String> },
    /// By `Metrics`.
    Metrics,
    /// By a `bool`: whether the plugin blocks or refuses jobs.
    Enforces,
    /// By a `Source`.
    Source,
    /// By [`Source::folder`](crate::answer::Source::folder) as it is now. Only for operators.
    Folder,
    /// By an `Inventory`.
    Inventory,
}

/// With no user, group or account and not `all`, the caller.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub users: Vec<u32>,
    pub groups: Vec<Named>,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub all: bool,
    /// Split the rows of groups and accounts by user.
    #[serde(default)]
    pub members: bool,
}

/// A job record, and for one task of an array, how many of the record's tasks come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked(pub JobId, pub Option<u32>);

impl Asked {
    /// In one query.
    pub const MOST: usize = 700;

    pub fn job(id: JobId) -> Self {
        Self(id, None)
    }
}

/// Names a reply that is being worked out.
pub type Ticket = u64;
