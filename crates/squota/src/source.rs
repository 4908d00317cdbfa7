//! Whether a file on this host is the policy that the controller reads.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use quota_protocol::answer::Source;
use quota_protocol::query::Query;
use quota_site::folder_stamp;

use crate::slurm;

/// Unasked, the controller looks at its folder five times a second.
const PAUSE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(3);

pub fn ask() -> Result<Source> {
    slurm::ask(&Query::Source)
}

pub fn describe(source: &Source) -> String {
    format!("the controller reads {} on {}", source.path, source.host)
}

/// A host that was cloned from the controller's image passes too.
pub fn seems_read(source: &Source, path: &Path) -> bool {
    folder_stamp(path).zip(source.folder).is_some_and(|(ours, theirs)| ours.0 == theirs.0)
}

/// Changes the folder's date, and waits for the controller to see that.
pub fn is_read(source: &Source, path: &Path) -> Result<bool> {
    if !seems_read(source, path) {
        return Ok(false);
    }
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let probe = tempfile::Builder::new().prefix(".squota").tempfile_in(real.with_file_name(""));
    drop(probe.with_context(|| format!("cannot edit {}", path.display()))?);
    let (ours, start) = (folder_stamp(path), Instant::now());
    // Other admins' edits may have moved the date on since.
    let has_seen = |theirs| (ours..=folder_stamp(path)).contains(&theirs);
    if source.operator && has_seen(slurm::ask(&Query::Folder)?) {
        return Ok(true);
    }
    while start.elapsed() < PATIENCE {
        sleep(PAUSE);
        if has_seen(ask()?.folder) {
            return Ok(true);
        }
    }
    Ok(false)
}
