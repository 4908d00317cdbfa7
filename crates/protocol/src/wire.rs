//! How a query travels in a batch script, and its reply in the message that refuses that script.

use std::hash::Hash;

use quota_policy::Set;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::query::{Query, Selection};

/// How the script of a query starts.
pub const PREFIX: &str = "#!/bin/sh\n#squota:1 ";
const REPLY: &str = "squota:1 ";

/// A query is read and answered under Slurm's locks, at a cost of one list's length times another's.
const MOST_NAMES: usize = 256;
const MOST_KIB_FROM_USERS: usize = 16;

pub fn script(query: &Query) -> serde_json::Result<String> {
    Ok(format!("{PREFIX}{}\n", serde_json::to_string(query)?))
}

/// Reads what follows [`PREFIX`]. A plugin before ours may have added lines to the script.
pub fn query(rest: &str, from_operator: bool) -> Result<Query, String> {
    let line = rest.lines().next().unwrap_or_default();
    if line.len() > MOST_KIB_FROM_USERS << 10 && !from_operator {
        return Err(format!(
            "only root, SlurmUser or an operator may send more than {MOST_KIB_FROM_USERS} KiB"
        ));
    }
    let mut query = serde_json::from_str(line)
        .map_err(|_| "the plugin does not know this query; is squota of its version?".to_owned())?;
    match &mut query {
        Query::Usage(Selection { users, groups, accounts, partitions, all: _ }) => {
            bound(users, "users")?;
            bound(groups, "groups")?;
            bound(accounts, "accounts")?;
            bound(partitions, "partitions")?;
        }
        Query::Rules { partitions, user: _ } => bound(partitions, "partitions")?,
        Query::Why(_)
        | Query::Diff(_)
        | Query::Collect(_)
        | Query::Metrics
        | Query::Enforces
        | Query::Inventory
        | Query::Source => {}
    }
    Ok(query)
}

fn bound<T: Hash + Eq>(names: &mut Vec<T>, what: &str) -> Result<(), String> {
    *names = names.drain(..).collect::<Set<_>>().into_iter().collect();
    match names.len() {
        ..=MOST_NAMES => Ok(()),
        _ => Err(format!("name at most {MOST_NAMES} {what} at a time")),
    }
}

pub fn message(reply: Result<impl Serialize, String>) -> String {
    format!("{REPLY}{}", serde_json::to_string(&reply).unwrap_or_default())
}

/// The reply among all that `sbatch` printed.
pub fn reply_in<T: DeserializeOwned>(printed: &str) -> Option<Result<T, String>> {
    let (_, json) = printed.lines().find_map(|line| line.split_once(REPLY))?;
    Some(serde_json::from_str(json).unwrap_or_else(|error| {
        Err(format!("the plugin's reply is not understood ({error}); is squota of its version?"))
    }))
}
