//! The copy of the last good policy, which outlives slurmctld and passes between controllers.
//!
//! It holds the files' own text, so that messages still name the right file and line.

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use quota_policy::file::Texts;
use serde::{Deserialize, Serialize};

use crate::stamp::Stamp;
use crate::state_file;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    policy: T,
    /// When the admin wrote the policy. A copy without it may be a standby's, so any file beats it.
    written: Option<SystemTime>,
}

pub struct LastGood {
    pub path: PathBuf,
    /// As it was last read or written.
    known: Option<Stamp>,
}

impl LastGood {
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join("quota.last-good"), known: None }
    }

    /// Whether another controller has saved one since.
    pub fn is_new(&self) -> bool {
        let stamp = Stamp::of(&self.path);
        !stamp.is_missing() && self.known != Some(stamp)
    }

    /// The policy, and when it was written.
    pub fn read(&mut self) -> io::Result<Option<(Texts, SystemTime)>> {
        if self.known.insert(Stamp::of(&self.path)).is_missing() {
            return Ok(None);
        }
        match serde_json::from_slice::<Saved<serde_json::Value>>(&fs::read(&self.path)?)? {
            Saved { version: VERSION, policy, written } => {
                Ok(Some((serde_json::from_value(policy)?, written.unwrap_or(UNIX_EPOCH))))
            }
            Saved { version, .. } => Err(io::Error::other(format!("it is of version {version}"))),
        }
    }

    pub fn write(&mut self, policy: &Texts, written: SystemTime) -> io::Result<()> {
        let saved = Saved { version: VERSION, policy, written: Some(written) };
        state_file::replace(&self.path, &saved)?;
        self.known = Some(Stamp::of(&self.path));
        Ok(())
    }
}
