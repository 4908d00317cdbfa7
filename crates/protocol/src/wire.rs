//! How a query travels in a batch script, and its reply in the message that refuses that script.

use std::hash::Hash;

use quota_policy::Set;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::query::{Asked, Query, Selection, Ticket};

/// How the script of a query starts.
pub const PREFIX: &str = "#!/bin/sh\n#squota:1 ";
const REPLY: &str = "squota:1 ";

/// A query is read under Slurm's locks.
const MOST_NAMES: usize = 256;
const MOST_KIB_FROM_USERS: usize = 16;

const MOST_JOBS_OF_POOL: usize = 1000;
const MOST_JOBS_OF_GROUP: usize = 100;

/// A reply is copied under Slurm's locks, so a long one goes in pages.
const PAGE_BYTES: usize = 1 << 20;

/// What the plugin replies in place of an answer.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unanswered {
    /// The reply is being worked out, and is to be collected.
    Later(Ticket),
    /// The caller has asked too much, and may do better after so many milliseconds.
    Busy { cause: String, millis: u64 },
    #[serde(untagged)]
    Failed(String),
}

impl From<String> for Unanswered {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

/// A piece of a [`message`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub text: String,
    pub is_last: bool,
}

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
        Query::Usage(Selection { users, groups, accounts, partitions, .. }) => {
            bound(users, "users")?;
            bound(groups, "groups")?;
            bound(accounts, "accounts")?;
            bound(partitions, "partitions")?;
        }
        Query::Rules { partitions, user: _ } => bound(partitions, "partitions")?,
        Query::WhyEach(jobs) => at_most(jobs.len(), Asked::MOST, "jobs")?,
        Query::Pool { jobs, .. } => at_most(*jobs, MOST_JOBS_OF_POOL, "jobs")?,
        Query::Blocked { jobs, .. } => at_most(*jobs, MOST_JOBS_OF_GROUP, "jobs")?,
        Query::Grant(request) => at_most(request.settings.len(), MOST_NAMES, "limits")?,
        Query::Why(_)
        | Query::Grants
        | Query::Revoke(_)
        | Query::Diff(_)
        | Query::Collect(_)
        | Query::Metrics
        | Query::Enforces
        | Query::Inventory
        | Query::Folder
        | Query::Source => {}
    }
    Ok(query)
}

fn bound<T: Hash + Eq>(names: &mut Vec<T>, what: &str) -> Result<(), String> {
    *names = names.drain(..).collect::<Set<_>>().into_iter().collect();
    at_most(names.len(), MOST_NAMES, what)
}

fn at_most(count: usize, most: usize, what: &str) -> Result<(), String> {
    (count <= most).then_some(()).ok_or_else(|| format!("name at most {most} {what} at a time"))
}

pub fn message(reply: Result<impl Serialize, Unanswered>) -> String {
    format!("{REPLY}{}", serde_json::to_string(&reply).unwrap_or_default())
}

pub fn answer(answer: impl Serialize) -> String {
    message(Ok(answer))
}

pub fn no_answer(why: impl Into<Unanswered>) -> String {
    message(Err::<(), _>(why.into()))
}

/// A message as the replies to `Collect` that carry it.
pub fn pages(mut message: &str) -> Vec<String> {
    let mut pages = Vec::new();
    while !message.is_empty() {
        let (text, rest) = message.split_at(message.floor_char_boundary(PAGE_BYTES));
        pages.push(answer(Page { text: text.to_owned(), is_last: rest.is_empty() }));
        message = rest;
    }
    pages
}

/// The reply among all that `sbatch` printed.
pub fn reply_in<T: DeserializeOwned>(printed: &str) -> Option<Result<T, Unanswered>> {
    let (_, json) = printed.lines().find_map(|line| line.split_once(REPLY))?;
    Some(serde_json::from_str(json).unwrap_or_else(|error| {
        Err(format!("the plugin's reply is not understood ({error}); is squota of its version?")
            .into())
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_add_up_to_their_message_wherever_a_character_falls() {
        let long = "\u{20ac}\"".repeat(PAGE_BYTES / 2);
        let pages = pages(&answer(&long));
        let pages: Vec<Page> = pages.iter().map(|it| reply_in(it).unwrap().unwrap()).collect();
        assert_eq!(pages.iter().map(|it| it.is_last).collect::<Vec<_>>(), [false, false, true]);
        let whole: String = pages.into_iter().map(|it| it.text).collect();
        assert_eq!(reply_in(&whole), Some(Ok(long)));
    }

    #[test]
    fn a_failure_is_plain_text_to_a_squota_of_any_version() {
        let message = no_answer("later".to_owned());
        assert_eq!(message, r#"squota:1 {"Err":"later"}"#);
        assert_eq!(reply_in::<()>(&message), Some(Err("later".to_owned().into())));
    }
}
