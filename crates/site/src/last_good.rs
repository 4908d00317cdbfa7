//! The copy of the last good policy that outlives slurmctld.
//!
//! It holds the files' own text, so that messages still name the right file and line.

use std::path::{Path, PathBuf};
use std::{fs, io};

use quota_policy::file::Texts;
use serde::{Deserialize, Serialize};

use crate::state_file;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    policy: T,
}

pub struct LastGood {
    pub path: PathBuf,
}

impl LastGood {
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join("quota.last-good") }
    }

    pub fn read(&self) -> io::Result<Option<Texts>> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        match serde_json::from_slice::<Saved<serde_json::Value>>(&bytes)? {
            Saved { version: VERSION, policy } => Ok(Some(serde_json::from_value(policy)?)),
            Saved { version, .. } => Err(io::Error::other(format!("it is of version {version}"))),
        }
    }

    pub fn write(&self, policy: &Texts) -> io::Result<()> {
        state_file::replace(&self.path, &Saved { version: VERSION, policy })
    }
}
