//! Which files a process on this host has changed and not yet closed.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::libc::IN_EXCL_UNLINK;
use nix::sys::inotify::{AddWatchFlags as Event, InitFlags, Inotify, WatchDescriptor};

/// Knows of no writer where inotify is used up, or silent, as it is about other hosts on NFS.
pub struct Writers {
    inotify: Option<Inotify>,
    folders: HashMap<WatchDescriptor, PathBuf>,
    open: HashSet<(WatchDescriptor, OsString)>,
    /// A file that tells the next slurmctld of a writer, since inotify has no memory.
    note: PathBuf,
    noted: Option<String>,
    /// The note from before a restart, until that file is closed.
    inherited: Option<String>,
}

impl Writers {
    pub fn new(state_dir: &Path) -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
        let note = state_dir.join("quota.being-written");
        let noted = fs::read_to_string(&note).ok();
        let (folders, open) = Default::default();
        Self { inotify, folders, open, note, inherited: noted.clone(), noted }
    }

    /// The first of `paths` that is being written. They are watched from this call on.
    pub fn busy<'p>(&mut self, paths: &'p [PathBuf], may_save: bool) -> Option<&'p PathBuf> {
        let keys: Vec<_> = paths.iter().map(|path| self.watch(path)).collect();
        self.catch_up();
        let is_open = |key: &Option<_>| key.as_ref().is_some_and(|key| self.open.contains(key));
        let is_stalled =
            |path: &&PathBuf| self.inherited.is_some() && describe(path) == self.inherited;
        let busy = keys.iter().position(is_open).map(|at| &paths[at]);
        let busy = busy.or_else(|| paths.iter().find(is_stalled));
        if may_save {
            self.take_note(busy.and_then(|path| describe(path)));
        }
        busy
    }

    /// Without the note, a restart still waits for the file to stop changing.
    fn take_note(&mut self, note: Option<String>) {
        if note != self.noted {
            _ = match &note {
                Some(text) => fs::write(&self.note, text),
                None => fs::remove_file(&self.note),
            };
            self.noted = note;
        }
    }

    /// Watches the folder, not the file, which editors replace. Watching twice changes nothing.
    fn watch(&mut self, path: &Path) -> Option<(WatchDescriptor, OsString)> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let events = Event::IN_CREATE
            | Event::IN_MODIFY
            | Event::IN_CLOSE_WRITE
            | Event::IN_MOVE
            | Event::IN_DELETE
            | Event::from_bits_retain(IN_EXCL_UNLINK);
        let watch = self.inotify.as_ref()?.add_watch(path.parent()?, events).ok()?;
        self.folders.insert(watch, path.parent()?.to_owned());
        Some((watch, path.file_name()?.to_owned()))
    }

    fn catch_up(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        // Bounded, in case the folder also holds a busy log.
        for event in (0..4096).map_while(|_| inotify.read_events().ok()).flatten() {
            if event.mask.contains(Event::IN_Q_OVERFLOW) {
                self.open.clear();
            }
            let (Some(name), Some(folder)) = (event.name, self.folders.get(&event.wd)) else {
                continue;
            };
            // A new link is created too, and never closed; but it is not an empty file.
            let awaits_text = event.mask.contains(Event::IN_CREATE)
                && folder.join(&name).symlink_metadata().is_ok_and(|m| m.is_file() && m.len() == 0);
            if awaits_text || event.mask.contains(Event::IN_MODIFY) {
                self.open.insert((event.wd, name));
            } else {
                self.inherited.take_if(|note| describe(&folder.join(&name)).as_ref() == Some(note));
                self.open.remove(&(event.wd, name));
            }
        }
    }
}

/// Differs once the file has been written to or replaced.
fn describe(path: &Path) -> Option<String> {
    let (path, m) = (path.canonicalize().ok()?, fs::metadata(path).ok()?);
    Some(format!("{} {} {}.{:09}\n", path.display(), m.len(), m.ctime(), m.ctime_nsec()))
}
