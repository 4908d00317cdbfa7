//! Asking for a grant, and the answers about grants.

use std::collections::BTreeMap;

use quota_policy::grant::Holder;
use quota_policy::limit::Limit;
use quota_policy::subset::Area;
use serde::{Deserialize, Serialize};

use crate::answer::{Diff, GrantRow, SoftHard};

#[derive(Debug, Serialize, Deserialize)]
pub struct GrantRequest {
    pub holder: Holder,
    pub name: String,
    pub area: Option<Area>,
    /// As typed: `cpus=128`. The name in a [`Limit`] is never freed, so only an operator's are parsed.
    pub settings: Vec<String>,
    /// In seconds since the epoch.
    pub until: u64,
    pub note: Option<String>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Granted {
    #[serde(flatten)]
    pub grant: GrantRow,
    /// It is on disk and in force.
    pub stored: bool,
    /// What those of its limits that had a value had before.
    pub replaces: BTreeMap<Limit, SoftHard>,
    pub warnings: Vec<String>,
    /// What a dry run would do to the queue.
    pub diff: Option<Diff>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GrantList {
    /// The oldest first.
    pub grants: Vec<GrantRow>,
    /// Why their file cannot be read or saved.
    pub fault: Option<String>,
}
