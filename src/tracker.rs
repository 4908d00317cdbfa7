//! Which of Slurm's records we have read, and whether each has changed since.
//!
//! Slurm tells a plugin nothing of jobs starting, ending or being requeued, so records are probed:
//! a hash look-up and a fingerprint, and a full read only where that differs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quota_policy::Map;
use quota_policy::cluster::Cluster;
use quota_policy::engine::Fresh;
use quota_policy::job::{Dependency, JobId, Timestamp};

use crate::slurm::{self, Clocks, Read, Record};

/// Beyond this many new ids, listing the jobs is quicker than probing each id.
const LONGEST_ID_RUN: usize = 1_000_000;

/// Too short for Slurm to use up an id, make a record and purge another, which each take its lock.
const AN_INSTANT: Duration = Duration::from_micros(250);

#[derive(Default)]
pub struct Tracker {
    pub cluster: Arc<Cluster>,
    pub clocks: Clocks,
    /// The fingerprint of every record, ended ones too: their owners can requeue them.
    known: Map<JobId, u32>,
    /// Slurm has handed out no id from here on that we have not probed. 0 if it had none left.
    next_id: JobId,
    /// When Slurm was last asked for that, and how many records it had.
    asked: Option<(Instant, usize)>,
    pub running: BTreeSet<JobId>,
    /// Pending jobs that are active, or held with a dependency: those that change by themselves.
    pub watched: BTreeSet<JobId>,
    /// The earliest held job of each owner and name that has a singleton dependency.
    first_namesakes: Map<u64, JobId>,
    /// Held jobs whose dependencies may have been met.
    pub dependents: BTreeSet<JobId>,
    /// Ended jobs that still have a marker, or that Slurm may still count against a throttle.
    pub leftovers: BTreeSet<JobId>,
    /// Jobs that have changed during a backfill cycle and stay held until it ends, and that cycle.
    pinned: Map<JobId, i64>,
}

impl Tracker {
    pub fn now(&self) -> Timestamp {
        self.clocks.now as Timestamp
    }

    pub fn len(&self) -> usize {
        self.known.len()
    }

    pub fn knows(&self, id: JobId) -> bool {
        self.known.contains_key(&id)
    }

    /// Removing a record moves the last one into its place, so a sweep counts down.
    pub fn id_at(&self, index: usize) -> Option<JobId> {
        self.known.get_index(index).map(|(&id, _)| id)
    }

    /// Makes the next probe a full read.
    pub fn distrust(&mut self, id: JobId) {
        self.known.entry(id).and_modify(|fingerprint| *fingerprint = 0);
    }

    /// Keeps our hold on the job until the backfill cycle that is under way has ended.
    pub fn pin(&mut self, id: JobId) {
        self.pinned.insert(id, slurm::pulse().backfill_cycle);
        self.distrust(id);
    }

    pub fn is_pinned(&self, id: JobId) -> bool {
        self.pinned.contains_key(&id)
    }

    pub fn has_pins(&self) -> bool {
        !self.pinned.is_empty()
    }

    /// Returns the jobs that were pinned in another cycle than this, which want probing.
    pub fn unpin(&mut self, cycle: i64) -> Vec<JobId> {
        let over = self.pinned.extract_if(.., |_, during| *during != cycle || cycle == 0);
        let ids: Vec<_> = over.map(|(id, _)| id).collect();
        ids.iter().for_each(|&id| self.distrust(id));
        ids
    }

    /// Starts again from the job list, and returns its ids, last first.
    pub fn restart(&mut self, slurm: Read) -> Vec<JobId> {
        let Self { cluster, clocks, pinned, .. } = std::mem::take(self);
        *self = Self { cluster, clocks, pinned, ..Self::default() };
        self.next_id = slurm.id_sequence().next;
        let mut ids = slurm.job_ids();
        self.known.reserve(ids.len());
        ids.reverse();
        ids
    }

    /// The ids of the records that Slurm has made since this was last asked, oldest first.
    pub fn new_ids(&mut self, slurm: Read) -> Vec<JobId> {
        // Slurm looks at its disk to answer, and an update of an array comes here for each task.
        let count = slurm.job_count();
        if self.asked.is_some_and(|(at, then)| then == count && at.elapsed() < AN_INSTANT)
            && slurm.job(self.next_id).is_none()
        {
            return Vec::new();
        }
        self.asked = Some((Instant::now(), count));
        let (from, sequence) = (self.next_id, slurm.id_sequence());
        let (before_wrap, after_wrap) = match sequence.next {
            next if next >= from => (from..next, 0..0),
            next => (from..sequence.end, sequence.first..next),
        };
        self.next_id = sequence.next;
        if from == 0 || sequence.next == 0 || before_wrap.len() + after_wrap.len() > LONGEST_ID_RUN
        {
            return slurm.job_ids();
        }
        let ids: Vec<_> = before_wrap.chain(after_wrap).collect();
        // Slurm's next id skips those in use, and one of them may yet be freed and handed out.
        let is_old = |id: &&JobId| self.knows(**id) && slurm.job(**id).is_some();
        self.next_id = *ids.iter().rev().take_while(is_old).last().unwrap_or(&sequence.next);
        ids
    }

    pub fn probe(&mut self, slurm: Read, id: JobId) -> Fresh {
        let record = slurm.job(id);
        let unchanged = match (record, self.known.get(&id)) {
            (Some(record), Some(&known)) => record.fingerprint(self.clocks) == known,
            (record, known) => record.is_none() && known.is_none(),
        };
        if unchanged {
            return Fresh::Same;
        }
        let fresh = self.read(slurm, id);
        if let Fresh::Changed(job) = &fresh
            && job.controls.held
            && job.pending().is_some_and(|pending| pending.dependency == Dependency::Open)
            && !self.waits_behind_a_namesake(slurm, id)
        {
            self.dependents.insert(id);
        }
        fresh
    }

    /// Slurm tests a singleton dependency by walking its job list, so only the first of a chain is tested.
    fn waits_behind_a_namesake(&mut self, slurm: Read, id: JobId) -> bool {
        let Some(key) = slurm.job(id).filter(|it| it.awaits_namesakes()).map(Record::name_key)
        else {
            return false;
        };
        let is_unfinished = |first: JobId, key: u64| {
            slurm.job(first).is_some_and(|it| it.name_key() == key && !it.status().ended)
        };
        if self
            .first_namesakes
            .get(&key)
            .is_some_and(|&first| first < id && is_unfinished(first, key))
        {
            return true;
        }
        if self.first_namesakes.len() > 2 * self.watched.len() {
            self.first_namesakes.retain(|&key, &mut first| is_unfinished(first, key));
        }
        self.first_namesakes.insert(key, id);
        false
    }

    pub fn read(&mut self, slurm: Read, id: JobId) -> Fresh {
        let record = slurm.job(id);
        if self.has_pins()
            && !self.knows(id)
            && let Some(&cycle) = record.and_then(|task| self.pinned.get(&task.array_id()))
        {
            // A task that is split off takes the very record that backfill has queued.
            self.pinned.insert(id, cycle);
        }
        let pinned = self.is_pinned(id);
        let job = record.and_then(|record| record.job(&self.cluster, self.now(), pinned));
        let pending = job.as_ref().and_then(|job| Some((job.controls.held, job.pending()?)));
        let is_watched =
            pending.is_some_and(|(held, it)| !held || it.dependency == Dependency::Open);
        for (set, belongs) in [
            (&mut self.running, job.is_some() && pending.is_none()),
            (&mut self.watched, is_watched),
        ] {
            if belongs {
                set.insert(id);
            } else {
                set.remove(&id);
            }
        }
        match record {
            Some(record) => self.known.insert(id, record.fingerprint(self.clocks)),
            None => self.known.swap_remove(&id),
        };
        if let (Some(record), None) = (record, &job) {
            let status = record.status();
            if status.ended {
                record.delay_requeue();
            }
            if !status.marker.is_empty() || status.is_resized_task {
                self.leftovers.insert(id);
            }
        }
        job.map_or(Fresh::Gone, Fresh::Changed)
    }
}
