//! The grants, as they are kept under `StateSaveLocation`. The controller in charge writes the file,
//! and a standby follows it. A grant may lower a limit, so a second copy guards against damage.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use quota_policy::grant::{Grant, GrantId, Grants};
use serde::{Deserialize, Serialize};

use crate::stamp::Stamp;
use crate::state_file;

const VERSION: u32 = 1;
const MOST_GRANTS: usize = 10_000;
/// More than that many grants can take.
const MOST_BYTES: u64 = 256 << 20;
/// How often a failed read or save is tried again.
const RETRY: Duration = Duration::from_secs(1);

#[derive(PartialEq, Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    /// No id is given twice.
    last_id: GrantId,
    grants: T,
}

/// For the log.
#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Ended(Grant),
    Fault(String),
    Mended,
}

pub struct GrantFile {
    path: PathBuf,
    /// For a controller that starts without a sound file.
    copy: PathBuf,
    /// As it was last read or written.
    known: Option<Stamp>,
    grants: Arc<Grants>,
    last_id: GrantId,
    /// Ended, which the controller in charge has yet to log.
    ended: Vec<Grant>,
    /// Why the file cannot be read. It is not written over meanwhile.
    damage: Option<String>,
    /// The file or its copy lacks something that is in force, or has something that is not.
    is_behind: bool,
    failed_save: Option<String>,
    next_try: Instant,
    reported: Option<String>,
}

impl GrantFile {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            path: state_dir.join("quota.grants"),
            copy: state_dir.join("quota.grants.copy"),
            known: None,
            grants: Arc::default(),
            last_id: 0,
            ended: Vec::new(),
            damage: None,
            is_behind: false,
            failed_save: None,
            next_try: Instant::now(),
            reported: None,
        }
    }

    pub fn is_in(&self, state_dir: &Path) -> bool {
        self.path.parent() == Some(state_dir)
    }

    pub fn in_force(&self) -> &Arc<Grants> {
        &self.grants
    }

    pub fn fault(&self) -> Option<&String> {
        self.damage.as_ref().or(self.failed_save.as_ref())
    }

    /// Follows the file and the clock. Call it a few times a second.
    pub fn poll(&mut self, now: u64, in_charge: bool) -> Vec<Event> {
        let is_due = Instant::now() >= self.next_try;
        if is_due {
            self.next_try = Instant::now() + RETRY;
        }
        self.follow(now, is_due);
        if !in_charge {
            return Vec::new();
        }
        if self.is_behind && self.damage.is_none() && (is_due || self.failed_save.is_none()) {
            self.failed_save = self.save(self.grants.all().to_vec(), self.last_id).err();
        }
        let mut events: Vec<_> = self.ended.drain(..).map(Event::Ended).collect();
        if self.reported.as_ref() != self.fault() {
            self.reported = self.fault().cloned();
            events.push(self.reported.clone().map_or(Event::Mended, Event::Fault));
        }
        events
    }

    /// Gives it an id. It is on disk when this returns, or else nothing has changed.
    pub fn add(&mut self, mut grant: Grant, now: u64) -> Result<Grant, String> {
        let mut grants = self.for_editing(now)?;
        if grants.len() >= MOST_GRANTS {
            return Err(format!("there are {MOST_GRANTS} grants already; revoke some"));
        }
        grant.id = self.last_id.checked_add(1).ok_or("there is no id left for a grant")?;
        grants.push(grant.clone());
        self.save(grants, grant.id)?;
        Ok(grant)
    }

    pub fn revoke(&mut self, id: GrantId, now: u64) -> Result<Grant, String> {
        let mut grants = self.for_editing(now)?;
        let index = grants.iter().position(|grant| grant.id == id);
        let grant = grants.remove(index.ok_or(format!("there is no grant {id} in force"))?);
        self.save(grants, self.last_id)?;
        Ok(grant)
    }

    fn for_editing(&mut self, now: u64) -> Result<Vec<Grant>, String> {
        self.follow(now, true);
        self.damage.clone().map_or_else(|| Ok(self.grants.all().to_vec()), Err)
    }

    /// A file that is damaged or gone leaves the grants as they were.
    fn follow(&mut self, now: u64, retries: bool) {
        let stamp = Stamp::of(&self.path);
        if self.known.replace(stamp) != Some(stamp) || (retries && self.damage.is_some()) {
            let outcome = read(&self.path);
            if outcome.is_err()
                && self.last_id == 0
                && let Ok(Saved { last_id, grants, .. }) = read(&self.copy)
            {
                self.adopt(grants, last_id);
            }
            match outcome {
                _ if stamp.is_missing() => {
                    self.is_behind = self.damage.take().is_some() || self.last_id > 0;
                }
                Ok(saved) => {
                    let is_copied = read(&self.copy).is_ok_and(|copy| copy == saved);
                    self.ended.clear();
                    self.adopt(saved.grants, saved.last_id.max(self.last_id));
                    self.is_behind = !is_copied;
                }
                Err(cause) => {
                    self.damage = Some(format!(
                        "the grants in {} cannot be read: {cause}; mend that file or move it away",
                        self.path.display()
                    ));
                }
            }
        }
        if self.grants.all().iter().any(|grant| grant.until <= now) {
            let (ended, left): (Vec<_>, Vec<_>) =
                self.grants.all().iter().cloned().partition(|grant| grant.until <= now);
            self.ended.extend(ended);
            (self.grants, self.is_behind) = (Arc::new(left.into_iter().collect()), true);
        }
    }

    fn save(&mut self, grants: Vec<Grant>, last_id: GrantId) -> Result<(), String> {
        let saved = Saved { version: VERSION, last_id, grants: &grants };
        let copy_before = Stamp::of(&self.copy);
        let outcome =
            [&self.copy, &self.path].into_iter().try_for_each(|it| state_file::replace(it, &saved));
        // A save can fail after it has replaced a file, which must then be put back.
        self.known = Some(Stamp::of(&self.path));
        self.is_behind |= Stamp::of(&self.copy) != copy_before;
        outcome.map_err(|it| format!("cannot save the grants in {}: {it}", self.path.display()))?;
        self.adopt(grants, last_id);
        Ok(())
    }

    fn adopt(&mut self, grants: Vec<Grant>, last_id: GrantId) {
        (self.grants, self.last_id) = (Arc::new(grants.into_iter().collect()), last_id);
        (self.damage, self.failed_save, self.is_behind) = (None, None, false);
    }
}

/// The grants in the text of such a file.
pub fn parse_grants(text: impl Read) -> io::Result<Vec<Grant>> {
    parse(text).map(|saved| saved.grants)
}

fn read(path: &Path) -> io::Result<Saved<Vec<Grant>>> {
    parse(BufReader::new(File::open(path)?))
}

fn parse(text: impl Read) -> io::Result<Saved<Vec<Grant>>> {
    let saved: serde_json::Value = serde_json::from_reader(text.take(MOST_BYTES))?;
    if let Some(other) = saved["version"].as_u64().filter(|&it| it != u64::from(VERSION)) {
        return Err(io::Error::other(format!("it is of version {other}, not {VERSION}")));
    }
    let saved: Saved<Vec<Grant>> = serde_json::from_value(saved)?;
    let mut before = 0;
    for grant in &saved.grants {
        let is_in_order = std::mem::replace(&mut before, grant.id) < grant.id;
        let checked = match is_in_order && grant.id <= saved.last_id {
            true => grant.check(),
            false => Err("its id is out of order".to_owned()),
        };
        checked.map_err(|cause| io::Error::other(format!("grant {}: {cause}", grant.id)))?;
    }
    Ok(saved)
}
