//! Keeps the ledger true to what it is told of Slurm's jobs, and applies the one decision: to a
//! submission, to an update, and in the governor to jobs that are pending already.

mod agenda;
mod decide;
mod governor;
mod ledger;
mod lines;
mod message;
mod pools;
mod reserving;
mod room;
mod shares;
mod spare;
mod step;
mod submit;
mod trial;
mod update;
mod verdict;
mod yielding;

use std::sync::Arc;

use agenda::Agenda;
pub use governor::{Fresh, Records};
pub use ledger::{Class, Entry, Ledger, Notes};
pub use message::plain;
pub use pools::{
    Gauge, GaugeId, Payer, PayerId, Pool, PoolId, PoolKey, Pools, Reservation, Seat, SeatId,
    Subject,
};
pub use shares::Share;
pub use submit::{Answer, Manner};
pub use update::Amendment;
pub use verdict::{Breach, Decision, Grant, Order, Refusal, Verdict};

use crate::cluster::Cluster;
use crate::identity::Identity;
use crate::job::{Family, Job, JobId, Owner, Timestamp};
use crate::policy::Policy;
use crate::rules::Rules;
use crate::{Map, Set};

/// Payers are dropped once there are this many more than twice those that a rebuild kept.
/// Without slurmdbd each account name that anyone types makes one.
const IDLE_PAYERS: usize = 20_000;

#[derive(Clone, Debug, Default)]
pub struct Engine {
    ledger: Ledger,
    agenda: Agenda,
    /// Arrays and heterogeneous jobs whose shares no longer match their other records.
    unsettled: Set<JobId>,
    /// Arrays of which a task has started, perhaps in the place that another's record had.
    started: Set<JobId>,
    /// Jobs that were filed when the nodes or partitions were otherwise.
    outdated: Vec<JobId>,
    /// Since when idle nodes have covered each waiting job, and when that was last looked at.
    covered_since: (Map<JobId, Timestamp>, Timestamp),
    payers_kept: usize,
}

impl Engine {
    pub fn ledger(&mut self) -> &Ledger {
        self.settle();
        &self.ledger
    }

    /// For reports, which make the seats of users who have no job.
    pub fn pools_mut(&mut self) -> &mut Pools {
        self.settle();
        &mut self.ledger.pools
    }

    pub fn rules(&self) -> &Arc<Rules> {
        &self.ledger.pools.rules
    }

    pub fn policy(&self) -> &Arc<Policy> {
        self.rules().policy()
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.ledger.cluster
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.entry(id).map(|entry| &entry.job)
    }

    pub(crate) fn entry(&self, id: JobId) -> Option<&Entry> {
        self.ledger.get(id)
    }

    pub fn job_ids(&self) -> Vec<JobId> {
        self.ledger.entries.keys().copied().collect()
    }

    /// One that knows the same policy, nodes and names.
    pub(crate) fn without_jobs(&self) -> Self {
        let Ledger { pools, cluster, now, spare, .. } = &self.ledger;
        let pools = Pools::new(Arc::clone(&pools.rules), pools.names.clone());
        let ledger = Ledger::new(pools, Arc::clone(cluster), *now, spare.emptied());
        Self { ledger, ..Self::default() }
    }

    pub fn identity(&self, uid: u32) -> Option<&Arc<Identity>> {
        self.ledger.pools.names.users.get(&uid)
    }

    pub fn has_owner(&self, owner: &Owner) -> bool {
        self.ledger.pools.has_payer(owner)
    }

    /// The jobs that there are keep their charges until [`Self::think`] has got round to them.
    pub fn set_cluster(&mut self, cluster: Cluster) {
        if cluster != **self.cluster() {
            (self.ledger.cluster, self.ledger.spare.fresh) = (Arc::new(cluster), false);
            self.outdated = self.job_ids();
        }
    }

    /// Which nodes, by index, are up; and those of running reservations, ascending.
    pub fn set_usable_nodes(&mut self, usable: Vec<bool>, reserved: &[u32]) {
        let spare = &mut self.ledger.spare;
        if usable != spare.usable || *reserved != *spare.reserved {
            (spare.usable, spare.reserved, spare.fresh) = (usable, reserved.into(), false);
            self.agenda.stir();
        }
    }

    pub fn set_identities(&mut self, identities: impl IntoIterator<Item = Arc<Identity>>) {
        for payer in self.ledger.pools.learn(identities) {
            let jobs = Class::ALL.into_iter().flat_map(|class| self.ledger.shelf(payer, class));
            for id in jobs.map(|job| job.id).collect::<Vec<_>>() {
                self.reconsider(id);
            }
        }
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.ledger.now = now;
    }

    /// Takes a job's record as it is now.
    pub fn observe(&mut self, job: Job) {
        self.observe_as(job.id, job);
    }

    /// Takes the first record of a submission that has been in the ledger under another id.
    pub fn observe_as(&mut self, former: JobId, job: Job) {
        let mut notes = Notes::default();
        if former != job.id {
            self.forget(job.id);
        }
        let before = self.ledger.unfile(former);
        if let (Family::Task { array }, None) = (job.family, job.pending())
            && before.as_ref().is_none_or(|entry| entry.class != Class::Running)
        {
            self.started.insert(array);
        }
        if let Some(before) = before {
            let was = &before.job;
            notes = before.notes;
            let as_before = (was.age(), &was.owner, &was.request, &was.phase, was.controls.held)
                == (job.age(), &job.owner, &job.request, &job.phase, job.controls.held);
            if !as_before {
                (notes.never, notes.oversize, notes.passed_over) = (false, false, false);
                self.unreserve(&before);
            }
            if was.tasks() != job.tasks() {
                // Its tasks do start.
                notes.passed_over = false;
                self.covered_since.0.swap_remove(&job.id);
            }
            self.note_family(was);
        }
        self.enter(job, notes);
    }

    /// The job has ended, or the submission came to nothing.
    pub fn forget(&mut self, id: JobId) {
        if let Some(entry) = self.ledger.unfile(id) {
            self.unreserve(&entry);
            self.note_family(&entry.job);
            self.agenda.stir();
        }
    }

    /// Forgets every record, but not the submissions in flight, and starts the totals from zero.
    pub fn forget_records(&mut self) {
        self.ledger.entries.retain(|_, entry| entry.job.is_in_flight());
        self.set_rules(Arc::clone(self.rules()));
    }

    pub fn expect_jobs(&mut self, count: usize) {
        self.ledger.entries.reserve(count);
    }

    fn enter(&mut self, job: Job, notes: Notes) {
        self.note_family(&job);
        self.agenda.note(&job);
        self.ledger.file(job, notes);
    }

    /// Without what other limits or nodes had made of it.
    pub(crate) fn enter_afresh(&mut self, job: Job, notes: Notes) {
        self.enter(job, Notes { never: false, oversize: false, ..notes });
    }

    /// Files a job afresh and has the governor look at it.
    fn reconsider(&mut self, id: JobId) {
        if let Some(entry) = self.ledger.unfile(id) {
            self.unreserve(&entry);
            self.enter_afresh(entry.job, entry.notes);
        }
    }

    fn note_family(&mut self, job: &Job) {
        if let Family::Task { array: id } | Family::Component { leader: id } = job.family {
            self.unsettled.insert(id);
        }
    }

    /// A job whose begin time has come, or whose rest is over.
    fn next_to_wake(&self) -> Option<JobId> {
        self.ledger.timers.first().filter(|(time, _)| *time <= self.ledger.now).map(|&(_, id)| id)
    }

    /// Brings the totals up to date with each family's records. Doing this once
    /// before a question, and not for each record, keeps a large array linear.
    fn settle(&mut self) {
        while let Some(family) = self.unsettled.pop() {
            let members: Vec<_> = match self.job(family).map(|job| job.family) {
                Some(Family::Array { .. }) => vec![family],
                _ => {
                    let components = self.ledger.family(family).map(|entry| &entry.job);
                    let components = components.take_while(|job| job.leader().is_some());
                    components.map(|job| job.id).collect()
                }
            };
            for id in members {
                self.ledger.refile(id, |_| ());
            }
        }
        while let Some(array) = self.started.pop() {
            self.review_overtaken_tasks(array);
        }
    }

    /// A pending task with a record of its own stands in a place under its array's throttle, which
    /// Slurm may give to another. Then only the throttle holds it back, and that can be lifted.
    fn review_overtaken_tasks(&mut self, array: JobId) {
        let pools = &self.ledger.pools;
        let loads = self.ledger.task_loads(array);
        let mut gauges = loads.flat_map(|(shares, _)| pools.gauges_of(shares));
        if gauges.any(|id| pools.gauges[id].is_exceeded()) {
            let waits = |task: &&Entry| matches!(task.class, Class::Waiting | Class::Dormant);
            self.ledger.family(array).filter(waits).for_each(|task| self.agenda.note(&task.job));
        }
    }

    /// Counts every job again.
    pub fn set_rules(&mut self, rules: Arc<Rules>) {
        self.outdated.clear();
        let mut old = std::mem::take(&mut self.ledger);
        let spare = old.spare.emptied();
        self.ledger = Ledger::new(Pools::new(rules, old.pools.names), old.cluster, old.now, spare);
        self.expect_jobs(old.entries.len());
        self.agenda = Agenda::default();
        // In order, the sets that they go into grow at their ends.
        old.entries.sort_by_cached_key(|&id, _| id);
        for entry in old.entries.into_values() {
            self.enter_afresh(entry.job, entry.notes);
        }
        self.payers_kept = self.ledger.pools.payers_made();
    }

    fn drop_idle_payers(&mut self) {
        if self.ledger.pools.payers_made() > 2 * self.payers_kept + IDLE_PAYERS {
            self.set_rules(Arc::clone(self.rules()));
        }
    }
}
