//! Follows the policy file, and keeps the last good policy when the file lets us down.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use quota_policy::file::{self, Faults, Loaded, Texts};
use quota_policy::policy::Policy;

use crate::last_good::LastGood;
use crate::writers::Writers;

/// How long files must stay as they are before they are read.
const SETTLE: Duration = Duration::from_millis(350);
/// A file that is empty or gone is more often about to be written than meant that way.
const SETTLE_EMPTY: Duration = Duration::from_millis(1200);
/// How long a writer may keep the file open before the log says what we are waiting for.
const SLOW_WRITER: Duration = Duration::from_secs(5);
/// How often a failed read or save is tried again.
const RETRY: Duration = Duration::from_secs(1);
const FAULTS_SHOWN: usize = 3;

#[derive(Debug)]
pub struct PolicyUpdate {
    /// The policy in force, which may be the last good one. `Err` when there is none.
    pub policy: Result<Arc<Policy>, String>,
    /// Why the file on disk is not in force.
    pub fault: Option<String>,
    /// Warnings for the log.
    pub log: Vec<String>,
}

pub struct PolicyWatch {
    conf_dir: PathBuf,
    last_good: LastGood,
    writers: Writers,
    /// The names that a policy can have, and the files that it includes.
    paths: Vec<PathBuf>,
    seen: Vec<Stamp>,
    seen_since: Instant,
    /// Whether `seen` has been read.
    settled: bool,
    /// Whether one of the files could not be read.
    unread: bool,
    started: bool,
    /// Whether this run has logged a policy's warnings.
    warned: bool,
    good: Option<(Arc<Policy>, Texts)>,
    /// Whether a policy was once in force here, even if its copy is now of no use.
    had_policy: bool,
    fault: Option<String>,
    /// When `good` last failed to be saved, and why.
    unsaved: Option<(Instant, io::ErrorKind)>,
    log: Vec<String>,
}

impl PolicyWatch {
    pub fn new(conf_dir: &Path, state_dir: &Path) -> Self {
        Self {
            conf_dir: conf_dir.to_owned(),
            last_good: LastGood::new(state_dir),
            writers: Writers::new(state_dir),
            paths: file::NAMES.map(|name| conf_dir.join(name)).into(),
            seen: Vec::new(),
            seen_since: Instant::now(),
            settled: false,
            unread: false,
            started: false,
            warned: false,
            good: None,
            had_policy: false,
            fault: None,
            unsaved: None,
            log: Vec::new(),
        }
    }

    /// What has changed. Call it a few times a second; the first call always answers.
    pub fn poll(&mut self) -> Option<PolicyUpdate> {
        let before = (self.good.as_ref().map(|good| good.0.clone()), self.fault.clone());
        let first = !std::mem::replace(&mut self.started, true);
        if first {
            self.start();
        } else {
            self.follow();
        }
        if self.unsaved.is_some_and(|(at, _)| at.elapsed() >= RETRY) {
            self.save();
        }
        let policy = self.good.as_ref().map(|good| good.0.clone());
        let same = policy.as_ref().map(Arc::as_ptr) == before.0.as_ref().map(Arc::as_ptr);
        (first || !same || self.fault != before.1 || !self.log.is_empty()).then(|| PolicyUpdate {
            policy: match (policy, &self.fault) {
                (None, Some(fault)) => Err(fault.clone()),
                (policy, _) => Ok(policy.unwrap_or_default()),
            },
            fault: self.fault.clone(),
            log: std::mem::take(&mut self.log),
        })
    }

    fn start(&mut self) {
        let found = self.read();
        let copy = self.last_good.read().and_then(|texts| {
            let Some(texts) = texts else { return Ok(None) };
            let policy = match &found {
                Ok(Some(Loaded { policy: Ok(same), texts: read, .. })) if *read == texts => {
                    same.clone()
                }
                _ => texts.load().policy.map_err(io::Error::other)?,
            };
            Ok(Some((policy, texts)))
        });
        self.had_policy = !matches!(copy, Ok(None));
        match copy {
            Ok(copy) => self.good = copy.map(|(policy, texts)| (Arc::new(policy), texts)),
            Err(error) => self.log.push(format!(
                "the last good policy {} is of no use: {error}",
                self.last_good.path.display()
            )),
        }
        let writing = self.look().is_some();
        let fresh = |path: &PathBuf| {
            let age = fs::metadata(path).and_then(|m| m.modified()).ok()?.elapsed().ok()?;
            (age < SETTLE_EMPTY).then_some(())
        };
        // A file that has only just changed may be half-written. A faulty one harms nothing.
        let sound = matches!(&found, Ok(Some(Loaded { policy: Ok(_), .. })));
        let unsettled = writing || self.paths.iter().find_map(fresh).is_some();
        if !(sound && self.good.is_some() && unsettled) {
            self.adopt(found);
        }
    }

    fn follow(&mut self) {
        let writing = self.look();
        let still = self.seen_since.elapsed();
        // An I/O error can pass without any change to the file.
        if self.settled && !(self.unread && still >= RETRY) {
            return;
        }
        if let Some(path) = writing {
            if still >= SLOW_WRITER {
                let path = path.display();
                self.fault = Some(format!("{path}: still open for writing; if not, save it again"));
            }
            return;
        }
        let sizes = || self.seen.iter().filter_map(|stamp| Some(stamp.as_ref().ok()?.size));
        if still < if sizes().min().unwrap_or(0) == 0 { SETTLE_EMPTY } else { SETTLE } {
            return;
        }
        let since = self.seen_since;
        let found = self.read();
        // What changed while it was read, or is newly included, has to settle first.
        if self.look().is_none() && self.seen_since == since {
            self.adopt(found);
            (self.settled, self.seen_since) = (true, Instant::now());
        }
    }

    /// Notes any change to the files, and returns one that is being written.
    fn look(&mut self) -> Option<PathBuf> {
        let stamps: Vec<_> = self.paths.iter().map(|path| stamp(path)).collect();
        if stamps != self.seen {
            (self.seen, self.seen_since, self.settled) = (stamps, Instant::now(), false);
        }
        self.writers.busy(&self.paths).cloned()
    }

    fn read(&mut self) -> Result<Option<Loaded>, Faults> {
        let loaded = file::find(&self.conf_dir)?.map(|path| file::load(&path));
        self.paths.truncate(file::NAMES.len());
        self.paths.extend(loaded.iter().flat_map(|loaded| &loaded.paths).skip(1).cloned());
        self.unread = loaded.as_ref().is_some_and(|l| l.texts.files.len() < l.paths.len());
        Ok(loaded)
    }

    fn adopt(&mut self, found: Result<Option<Loaded>, Faults>) {
        self.fault = match found {
            Ok(None) => self.had_policy.then(|| {
                format!(
                    "the policy file has gone from {}; to lift every limit, leave an empty quota.toml",
                    self.conf_dir.display()
                )
            }),
            Err(faults) | Ok(Some(Loaded { policy: Err(faults), .. })) => Some(summary(&faults)),
            Ok(Some(Loaded { policy: Ok(policy), warnings, texts, .. })) => {
                let changed = self.good.as_ref().is_none_or(|good| good.1 != texts);
                if !std::mem::replace(&mut self.warned, true) || changed {
                    self.log.extend(warnings.iter().map(ToString::to_string));
                }
                if changed {
                    (self.good, self.had_policy) = (Some((Arc::new(policy), texts)), true);
                    self.save();
                }
                None
            }
        };
    }

    fn save(&mut self) {
        let Some((_, texts)) = &self.good else { return };
        let path = self.last_good.path.display();
        match (self.last_good.write(texts), self.unsaved.take()) {
            (Ok(()), None) => {}
            (Ok(()), Some(_)) => {
                self.log.push(format!("the last good policy is now saved in {path}"))
            }
            (Err(error), earlier) => {
                if earlier.is_none_or(|(_, kind)| kind != error.kind()) {
                    self.log.push(format!("cannot save the last good policy in {path}: {error}"));
                }
                self.unsaved = Some((Instant::now(), error.kind()));
            }
        }
    }
}

/// One line, short enough for every user's refusal.
fn summary(Faults(faults): &Faults) -> String {
    let mut shown: Vec<_> = faults.iter().take(FAULTS_SHOWN).map(ToString::to_string).collect();
    if faults.len() > FAULTS_SHOWN {
        shown.push(format!("and {} more that `squota check` lists", faults.len() - FAULTS_SHOWN));
    }
    shown.join(" | ")
}

type Stamp = Result<Version, io::ErrorKind>;

#[derive(PartialEq)]
struct Version {
    inode: (u64, u64),
    size: u64,
    times: [i64; 4],
}

fn stamp(path: &Path) -> Stamp {
    let mut metadata = fs::metadata(path).or_else(|_| path.symlink_metadata());
    if metadata.as_ref().is_ok_and(fs::Metadata::is_file) {
        // NFS answers stat from a cache for up to a minute, but asks the server on every open.
        metadata = File::open(path).and_then(|file| file.metadata());
    }
    let m = metadata.map_err(|error| error.kind())?;
    let times = [m.mtime(), m.mtime_nsec(), m.ctime(), m.ctime_nsec()];
    Ok(Version { inode: (m.dev(), m.ino()), size: m.len(), times })
}
