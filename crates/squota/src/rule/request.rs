//! What an admin asks for, and what that makes of a policy's text. It needs no file and no cluster.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use quota_policy::file::Texts;
use quota_policy::policy::{Policy, Who};

use super::edit::{self, Change, Settings};
use super::entry::Entry;

pub enum Edit {
    Rules { partitions: Vec<String>, users: Vec<Who>, change: Change },
    Limits(Entry, Settings),
}

pub fn parse(path: &Path, text: &str) -> Result<Arc<Policy>> {
    Ok(Arc::new(Texts::single(path, text).load().policy?))
}

impl Edit {
    /// `old` is what `text` says.
    pub fn apply(&self, path: &Path, old: &Arc<Policy>, text: String) -> Result<String> {
        match self {
            Self::Rules { partitions, users, change } => {
                partitions.iter().enumerate().try_fold(text, |text, (index, partition)| {
                    let policy = if index == 0 { Arc::clone(old) } else { parse(path, &text)? };
                    edit::apply(&policy, &text, partition, users, change)
                })
            }
            Self::Limits(entry, settings) => entry.apply(text, settings),
        }
    }
}
