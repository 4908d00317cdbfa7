//! Goes round every record, for the changes that Slurm tells no plugin of: priorities, requeues of
//! ended jobs, suspensions and resizes.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Bound::{Excluded, Unbounded};

use quota_engine::job::Timestamp;
use quota_protocol::JobId;
use smallvec::SmallVec;

use crate::slurm::{BATCH, Read, View};

/// Records to pass in one of the governor's ticks, after a change and with none.
const AFTER_CHANGE: usize = 1024;
const WHILE_QUIET: usize = 128;

type Ids = SmallVec<[JobId; BATCH]>;

#[derive(Default)]
pub struct Sweep {
    /// Every record, ended ones too: their owners can requeue them. A dormant one has its digest.
    known: BTreeMap<JobId, Option<NonZeroU32>>,
    /// Mixed into each digest, so that changing it has every record read again.
    edition: u32,
    /// The last record that this lap has passed.
    passed: Option<JobId>,
    /// How many are yet to be passed since the last change, and when that was last looked for.
    owed: usize,
    looked: Timestamp,
}

impl Sweep {
    pub fn len(&self) -> usize {
        self.known.len()
    }

    pub fn knows(&self, id: JobId) -> bool {
        self.known.contains_key(&id)
    }

    /// Takes what a record shows, or that it has gone.
    pub fn note(&mut self, id: JobId, view: Option<&View>) {
        match view {
            Some(view) => self.known.insert(id, view.digest().and_then(|it| self.seal(it))),
            None => self.known.remove(&id),
        };
    }

    fn seal(&self, digest: u32) -> Option<NonZeroU32> {
        NonZeroU32::new(digest ^ self.edition)
    }

    /// For a change that can concern a dormant record and leave its digest alone.
    pub fn distrust_digests(&mut self) {
        self.edition = self.edition.wrapping_add(2);
        self.owed = self.known.len();
    }

    /// How many to pass in this tick. Time alone changes a few things, so the sweep never quite stops.
    pub fn pace(&mut self, last_change: Timestamp, now: Timestamp) -> usize {
        // Slurm's times are in seconds, so a change in the second that we last looked may be new.
        if last_change >= std::mem::replace(&mut self.looked, now) {
            self.owed = self.known.len().max(1);
        }
        if self.is_quiet() { WHILE_QUIET } else { AFTER_CHANGE }.min(self.known.len().max(1))
    }

    pub fn is_quiet(&self) -> bool {
        self.owed == 0
    }

    pub fn start_lap(&mut self) {
        self.passed = None;
    }

    /// Passes the next few records. Returns those that have to be read, and how many it passed.
    pub fn advance(&mut self, slurm: Read) -> (Ids, usize) {
        let next = self.known.range((self.passed.map_or(Unbounded, Excluded), Unbounded));
        let (ids, seals): (Ids, SmallVec<[Option<NonZeroU32>; BATCH]>) =
            next.take(BATCH).map(|(id, seal)| (*id, *seal)).unzip();
        self.passed = ids.get(BATCH - 1).copied();
        self.owed = self.owed.saturating_sub(ids.len().max(1));
        let is_same = (seals.iter().zip(slurm.digests(&ids)))
            .map(|(&seal, digest)| seal.is_some() && seal == self.seal(digest));
        (ids.iter().zip(is_same).filter(|it| !it.1).map(|it| *it.0).collect(), ids.len())
    }

    pub fn has_completed_lap(&self) -> bool {
        self.passed.is_none()
    }
}
