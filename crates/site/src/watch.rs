//! Follows the policy file, and keeps the last good policy when the file is faulty, gone or older.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use quota_policy::file::{self, Fault, Faults, Loaded, Texts};
use quota_policy::policy::Policy;

use crate::last_good::LastGood;
use crate::stamp::Stamp;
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
    /// Whether `seen` has changed since it was last read.
    touched: bool,
    /// Whether one of the files could not be read.
    unread: bool,
    started: bool,
    /// Whether this run has logged a policy's warnings.
    warned: bool,
    /// Only the controller in charge writes under `StateSaveLocation`.
    in_charge: bool,
    good: Option<Good>,
    /// Whether a policy was once in force here, even if its copy is now of no use.
    had_policy: bool,
    fault: Option<String>,
    /// Whether `fault` is to be told again, because somebody has retried or we have taken charge.
    repeat: bool,
    /// When `good` last failed to be saved, and why.
    failed_save: Option<(Instant, io::ErrorKind)>,
    log: Vec<String>,
}

/// The policy in force.
struct Good {
    policy: Arc<Policy>,
    texts: Texts,
    written: SystemTime,
    saved: bool,
    /// Our own file has had this policy while we were in charge. So whatever replaces that file is
    /// newer, even an old one that is moved back.
    is_own: bool,
}

impl Good {
    /// Each controller may keep its files in another folder.
    fn is_from(&self, texts: &Texts) -> bool {
        self.texts.root.file_name() == texts.root.file_name()
            && self.texts.files.values().eq(texts.files.values())
    }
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
            touched: false,
            unread: false,
            started: false,
            warned: false,
            in_charge: false,
            good: None,
            had_policy: false,
            fault: None,
            repeat: false,
            failed_save: None,
            log: Vec::new(),
        }
    }

    /// What has changed. Call it a few times a second; the first call always answers.
    pub fn poll(&mut self, in_charge: bool) -> Option<PolicyUpdate> {
        let before = (self.policy(), self.fault.clone());
        let first = !std::mem::replace(&mut self.started, true);
        let was_in_charge = std::mem::replace(&mut self.in_charge, in_charge);
        if in_charge != was_in_charge {
            (self.settled, self.repeat) = (false, in_charge);
            self.good.iter_mut().for_each(|good| good.is_own = false);
        }
        if first || ((!in_charge || !was_in_charge) && self.last_good.is_new()) {
            self.start();
        } else {
            self.follow();
        }
        self.save();
        let policy = self.policy();
        let same = policy.as_ref().map(Arc::as_ptr) == before.0.as_ref().map(Arc::as_ptr);
        let repeat = std::mem::take(&mut self.repeat) && self.fault.is_some();
        let news = first || !same || self.fault != before.1 || repeat || !self.log.is_empty();
        news.then(|| PolicyUpdate {
            policy: match (policy, &self.fault) {
                (None, Some(fault)) => Err(fault.clone()),
                (policy, _) => Ok(policy.unwrap_or_default()),
            },
            fault: self.fault.clone(),
            log: std::mem::take(&mut self.log),
        })
    }

    /// The file that is read, or that would be if there were one.
    pub fn path(&self) -> &Path {
        let present = self.paths.iter().zip(&self.seen).find(|(_, stamp)| !stamp.is_missing());
        present.map_or(&self.paths[0], |(path, _)| path)
    }

    fn policy(&self) -> Option<Arc<Policy>> {
        self.good.as_ref().map(|good| good.policy.clone())
    }

    /// Takes the saved policy, and then our own file if that is newer.
    fn start(&mut self) {
        let found = self.read();
        let copy = self.last_good.read().and_then(|copy| {
            let Some((texts, written)) = copy else { return Ok(None) };
            let policy = match (self.good.as_ref().filter(|good| good.is_from(&texts)), &found) {
                (Some(good), _) => good.policy.clone(),
                (_, Ok(Some(Loaded { policy: Ok(same), texts: read, .. }))) if *read == texts => {
                    same.clone().into()
                }
                _ => texts.load().policy.map_err(io::Error::other)?.into(),
            };
            Ok(Some(Good { policy, texts, written, saved: true, is_own: false }))
        });
        self.had_policy |= !matches!(copy, Ok(None));
        match copy {
            Ok(copy) => self.good = copy.or(self.good.take()),
            Err(error) => self.log.push(format!(
                "the last good policy {} is of no use: {error}",
                self.last_good.path.display()
            )),
        }
        let writing = self.look().is_some();
        let fresh = |stamp: &Stamp| stamp.modified().elapsed().is_ok_and(|age| age < SETTLE_EMPTY);
        // A file that has only just changed may be half-written. A faulty one harms nothing.
        let sound = matches!(&found, Ok(Some(Loaded { policy: Ok(_), .. })));
        let unsettled = writing || self.seen.iter().any(fresh);
        if !(sound && self.good.is_some() && unsettled) {
            self.adopt(found);
        }
        self.settled = false;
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
        let sizes = || self.seen.iter().filter_map(Stamp::size);
        if still < if sizes().min().unwrap_or(0) == 0 { SETTLE_EMPTY } else { SETTLE } {
            return;
        }
        let since = self.seen_since;
        let found = self.read();
        // What changed while it was read, or is newly included, has to settle first.
        if self.look().is_none() && self.seen_since == since {
            self.adopt(found);
            self.repeat |= std::mem::take(&mut self.touched);
            (self.settled, self.seen_since) = (true, Instant::now());
        }
    }

    /// Notes any change to the files, and returns one that is being written.
    fn look(&mut self) -> Option<PathBuf> {
        let stamps: Vec<_> = self.paths.iter().map(|path| Stamp::of(path)).collect();
        if stamps != self.seen {
            self.touched = !self.seen.is_empty();
            (self.seen, self.seen_since, self.settled) = (stamps, Instant::now(), false);
        }
        self.writers.busy(&self.paths, self.in_charge).cloned()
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
                self.adopt_sound(policy, texts, &warnings).err()
            }
        };
    }

    /// An error if the file is older than the policy in force.
    fn adopt_sound(
        &mut self,
        policy: Policy,
        texts: Texts,
        warnings: &[Fault],
    ) -> Result<(), String> {
        let same = self.good.as_ref().is_some_and(|good| good.is_from(&texts));
        let replaced = !same && self.good.as_ref().is_some_and(|good| good.is_own);
        let dates = self.seen.iter().map(if replaced { Stamp::changed } else { Stamp::modified });
        // No later edit could beat a date in the future.
        let written = dates.fold(SystemTime::UNIX_EPOCH, Ord::max).min(SystemTime::now());
        let is_own = self.in_charge;
        match &mut self.good {
            Some(good) if same => {
                good.saved &= written <= good.written;
                (good.written, good.is_own) = (written.max(good.written), is_own);
            }
            Some(good) if !replaced && written < good.written => {
                return Err(format!(
                    "{} is older than the last good policy; copy the newer file here, or touch this one",
                    texts.root.display()
                ));
            }
            good => {
                *good = Some(Good { policy: policy.into(), texts, written, saved: false, is_own })
            }
        }
        self.had_policy = true;
        if !std::mem::replace(&mut self.warned, true) || !same {
            self.log.extend(warnings.iter().map(ToString::to_string));
        }
        Ok(())
    }

    fn save(&mut self) {
        let is_due = self.in_charge && self.failed_save.is_none_or(|(at, _)| at.elapsed() >= RETRY);
        let Some(good) = self.good.as_mut().filter(|good| is_due && !good.saved) else { return };
        let outcome = self.last_good.write(&good.texts, good.written);
        good.saved = outcome.is_ok();
        let path = self.last_good.path.display();
        match (outcome, self.failed_save.take()) {
            (Ok(()), None) => {}
            (Ok(()), Some(_)) => {
                self.log.push(format!("the last good policy is now saved in {path}"))
            }
            (Err(error), earlier) => {
                if earlier.is_none_or(|(_, kind)| kind != error.kind()) {
                    self.log.push(format!("cannot save the last good policy in {path}: {error}"));
                }
                self.failed_save = Some((Instant::now(), error.kind()));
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
