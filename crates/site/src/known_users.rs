//! The users that the name service has described, kept for a restart during which it is down.
//!
//! It is only a cache: without it, those users have no name and no groups until the service is back.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use quota_policy::identity::Identity;

use crate::Directory;
use crate::state_file;

/// Between two saves, as thousands of users can be new at once.
const PAUSE: Duration = Duration::from_secs(2);

pub struct KnownUsers {
    path: PathBuf,
    /// Of the file as it was last read or written.
    modified: Option<SystemTime>,
    unsaved: bool,
    next_save: Instant,
}

impl KnownUsers {
    pub fn new(state_dir: &Path) -> Self {
        let path = state_dir.join("quota.users");
        Self { path, modified: None, unsaved: false, next_save: Instant::now() }
    }

    /// Reads what another slurmctld has saved, and saves what this one has learnt if it is in charge.
    pub fn exchange_with(&mut self, directory: &Directory, in_charge: bool) {
        let modified = self.modified_on_disk();
        if std::mem::replace(&mut self.modified, modified) != modified {
            directory.remember(self.read().unwrap_or_default());
        }
        self.unsaved |= directory.has_learnt();
        if in_charge && self.unsaved && Instant::now() >= self.next_save {
            self.unsaved = state_file::replace(&self.path, &directory.remembered()).is_err();
            (self.modified, self.next_save) = (self.modified_on_disk(), Instant::now() + PAUSE);
        }
    }

    fn read(&self) -> io::Result<Vec<Arc<Identity>>> {
        Ok(serde_json::from_slice(&fs::read(&self.path)?)?)
    }

    fn modified_on_disk(&self) -> Option<SystemTime> {
        fs::metadata(&self.path).and_then(|it| it.modified()).ok()
    }
}
