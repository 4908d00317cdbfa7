//! What `squota` can ask. The answers are in [`crate::answer`].

use quota_policy::file::Texts;
use quota_policy::identity::Named;
use serde::{Deserialize, Serialize};

use crate::job_id::JobId;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    /// Answered by a `Usage`.
    Usage(Selection),
    /// By an optional `Why`.
    Why(JobId),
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
}

/// Names a reply that is being worked out.
pub type Ticket = u64;
