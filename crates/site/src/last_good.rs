//! The copy of the last good policy that outlives slurmctld.
//!
//! It holds the files' own text, so that messages still name the right file and line.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use quota_policy::file::Texts;
use serde::{Deserialize, Serialize};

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

    /// The old copy stays whole until the new one is on disk.
    pub fn write(&self, policy: &Texts) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().prefix(".quota").tempfile_in(folder)?;
        file.write_all(&serde_json::to_vec(&Saved { version: VERSION, policy })?)?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        fs::File::open(folder)?.sync_all()
    }
}
