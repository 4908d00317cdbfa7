//! Tells that a file has changed, without reading it.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The inode and date of the folder that holds this file, with links followed. Every host that
/// shares the folder sees the same.
pub fn folder_stamp(file: &Path) -> Option<(u64, SystemTime)> {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let folder = file.parent()?;
    let metadata = File::open(folder).and_then(|it| it.metadata()).or_else(|_| folder.metadata());
    metadata.and_then(|it| Ok((it.ino(), it.modified()?))).ok()
}

#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    /// Also of a file that cannot be opened, so that touching it is a change.
    version: Option<Version>,
    error: Option<ErrorKind>,
}

#[derive(Clone, Copy, PartialEq)]
struct Version {
    inode: (u64, u64),
    size: u64,
    modified: SystemTime,
    changed: SystemTime,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let mut metadata = fs::metadata(path).or_else(|_| path.symlink_metadata());
        let mut error = metadata.as_ref().err().map(|error| error.kind());
        if metadata.as_ref().is_ok_and(fs::Metadata::is_file) {
            // NFS answers stat from a cache for up to a minute, but asks the server on every open.
            match File::open(path).and_then(|file| file.metadata()) {
                Ok(fresh) => metadata = Ok(fresh),
                Err(cause) => error = Some(cause.kind()),
            }
        }
        let time = |seconds: i64, nanos: i64| {
            SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32)
        };
        let version = metadata.ok().map(|m| Version {
            inode: (m.dev(), m.ino()),
            size: m.len(),
            modified: time(m.mtime(), m.mtime_nsec()),
            changed: time(m.ctime(), m.ctime_nsec()),
        });
        Self { version, error }
    }

    pub fn is_missing(&self) -> bool {
        self.error == Some(ErrorKind::NotFound)
    }

    pub fn size(&self) -> Option<u64> {
        self.version.map(|version| version.size)
    }

    /// The date that `ls` shows, which `mv` and `cp -p` keep.
    pub fn modified(&self) -> SystemTime {
        self.version.map_or(SystemTime::UNIX_EPOCH, |version| version.modified)
    }

    /// When it was last written, moved into place or given another mode.
    pub fn changed(&self) -> SystemTime {
        self.version.map_or(SystemTime::UNIX_EPOCH, |version| version.changed)
    }
}
