//! What the hooks and the governor share, and how it is brought up to date with Slurm.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use quota_policy::engine::{Engine, Fresh, GaugeId};
use quota_policy::job::{Family, JobId, Timestamp};
use quota_policy::limit::Limit;
use quota_policy::token::Token;

use crate::flights::{Flights, SERIAL_VARIABLE};
use crate::previews::Previews;
use crate::slurm::{self, Descriptor, Read, Refuse, Reply, log};
use crate::stats::{STATS, nanos};
use crate::tracker::Tracker;
use crate::{guard, plugin};

/// So many jobs, or nodes, take a few microseconds to check, and a hook always does.
const FEW: usize = 256;

/// Hooks spend one part in this many of the time on checking more than a few jobs...
const RECHECK_SHARE: u32 = 50;
/// ...and can save up this much of it.
const RECHECK_SAVINGS: Duration = Duration::from_millis(20);

/// How long verdicts wait for the name service to say whose the existing jobs are.
const OWNERS_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct State {
    pub engine: Engine,
    pub tracker: Tracker,
    pub flights: Flights,
    pub previews: Previews,
    /// Why there is no policy to judge by. `None` once there is one.
    pub no_policy: Option<String>,
    /// Why the file on disk is not the policy in force.
    pub policy_fault: Option<String>,
    /// Records that an update has changed since the hook saw them.
    pub updated: Vec<JobId>,
    /// Owners of existing jobs whom the name service has not described yet.
    pub unnamed: Vec<u32>,
    /// Slurm's count of job events when the governor last began a full check of the active jobs.
    pub events_checked: Option<u64>,
    layout_fault: Option<String>,
    layout_checked: bool,
    count: Count,
    /// When the partitions were last read.
    cluster_read: i64,
    recheck_debt: Option<Instant>,
}

/// Counting the existing jobs, after a start, a takeover or a panic.
#[derive(Default)]
enum Count {
    #[default]
    Due,
    UnderWay {
        left: Vec<JobId>,
        since: Instant,
    },
    Done(Instant),
}

pub enum Recheck {
    Done,
    /// Jobs may have ended, and hooks have used up their time for finding out.
    Deferred,
}

impl State {
    pub fn without_policy(why: &str) -> Self {
        Self { no_policy: Some(why.to_owned()), ..Self::default() }
    }

    /// This controller is not in control, so its records mean nothing.
    pub fn stand_down(&mut self) {
        self.count = Count::Due;
    }

    pub fn is_counted(&self) -> bool {
        matches!(self.count, Count::Done(_))
    }

    pub fn is_usable(&self) -> bool {
        self.layout_fault.is_none()
    }

    pub fn bad_policy(&self) -> Option<Reply> {
        let refusal = Reply::refuse(Refuse::ByPolicy).say(format!(
            "{}: {}",
            Token::BadPolicy,
            self.no_policy.as_ref()?
        ));
        Some(refusal.say("no job is accepted until your administrator mends the policy"))
    }

    /// What every hook starts with. The error is the reply of a plugin that cannot read this Slurm.
    pub fn enter_hook(&mut self, slurm: Read, descriptor: &Descriptor) -> Result<(), Reply> {
        self.catch_up(slurm, Some(descriptor), None);
        match &self.layout_fault {
            Some(fault) => Err(Reply::refuse(Refuse::ByPolicy).say(fault)),
            None => Ok(()),
        }
    }

    /// Deals with what must not be stale under any verdict. Counting existing jobs stops at `deadline`.
    pub fn catch_up(
        &mut self,
        slurm: Read,
        descriptor: Option<&Descriptor>,
        deadline: Option<Instant>,
    ) {
        if !self.check_layout(slurm, descriptor) {
            return;
        }
        if guard::take_damage() {
            self.count = Count::Due;
        }
        let now = slurm::now();
        let draining = self.engine.rules().limits_anyone(Limit::CpuSeconds);
        (self.tracker.clocks.now, self.tracker.clocks.draining) =
            (now, if draining { now } else { 0 });
        self.engine.set_time(now as Timestamp);
        // Slurm's times are in seconds, so a change in the second that we last looked may be unseen.
        if slurm::pulse().settings_changed >= self.cluster_read || matches!(self.count, Count::Due)
        {
            self.read_cluster(slurm);
        }
        if !self.is_counted() {
            self.count_jobs(slurm, deadline);
        }
        if !self.updated.is_empty() {
            self.find_new_jobs(slurm, descriptor.is_some());
            for id in std::mem::take(&mut self.updated) {
                self.tracker.distrust(id);
                self.probe(slurm, id);
            }
        }
    }

    pub fn read_cluster(&mut self, slurm: Read) {
        self.cluster_read = self.tracker.clocks.now;
        let cluster = slurm.cluster();
        if cluster != *self.tracker.cluster {
            let renumbered = cluster.nodes != self.tracker.cluster.nodes
                || !cluster.partitions.keys().eq(self.tracker.cluster.partitions.keys());
            if renumbered {
                // What was read of a job names nodes by index, and only the partitions that existed.
                self.count = Count::Due;
                self.engine.forget_records();
            }
            self.engine.set_cluster(cluster);
            self.tracker.cluster = self.engine.cluster().clone();
        }
        self.read_usable_nodes(slurm, true);
    }

    pub fn read_usable_nodes(&mut self, slurm: Read, however_many: bool) {
        if however_many || slurm.node_count() <= FEW {
            self.engine.set_usable_nodes(slurm.usable_nodes(), &slurm.reserved_nodes());
        }
    }

    /// Reads the records that Slurm has made, and ends the flights that are over. It must come
    /// before any array is read again under the same lock, or tasks that have left it go uncounted.
    pub fn find_new_jobs(&mut self, slurm: Read, in_hook: bool) {
        for id in self.tracker.new_ids(slurm).into_iter().chain(self.flights.chosen_ids()) {
            self.probe(slurm, id);
        }
        for id in self.flights.retire(slurm.no_other_request(in_hook)) {
            self.engine.forget(id);
        }
    }

    /// Returns whether the record had changed.
    pub fn probe(&mut self, slurm: Read, id: JobId) -> bool {
        let fresh = self.tracker.probe(slurm, id);
        self.take(slurm, id, fresh)
    }

    pub fn read(&mut self, slurm: Read, id: JobId) {
        let fresh = self.tracker.read(slurm, id);
        self.take(slurm, id, fresh);
    }

    /// Whether the totals can be trusted to have each job in its owner's pools.
    pub fn knows_owners(&mut self) -> bool {
        let counted_lately =
            matches!(self.count, Count::Done(at) if at.elapsed() < OWNERS_PATIENCE);
        if self.unnamed.is_empty() || !counted_lately || !self.engine.rules().use_identities() {
            return true;
        }
        self.learn_identities();
        self.unnamed.is_empty()
    }

    pub fn learn_identities(&mut self) {
        let mut learnt = plugin::DIRECTORY.take_changes();
        self.unnamed.retain(|&uid| {
            let identity = plugin::DIRECTORY.get_owner(uid);
            learnt.extend(identity.clone());
            identity.is_none()
        });
        self.engine.set_identities(learnt);
    }

    /// Whether Slurm has counted no job starting or ending since the governor checked them all.
    pub fn is_quiet(&self) -> bool {
        self.events_checked == Some(slurm::pulse().job_events)
    }

    /// Makes sure that no job behind a gauge has ended, before anyone loses by it. With `only_few`,
    /// a large pool is left to the governor.
    pub fn recheck(&mut self, slurm: Read, gauge: GaugeId, only_few: bool) -> Recheck {
        let few = self.engine.jobs_behind(gauge, FEW);
        if few.is_none() && only_few {
            return Recheck::Done;
        }
        self.recheck_within_budget(slurm, few, |state| {
            state.engine.jobs_behind(gauge, usize::MAX).unwrap_or_default()
        })
    }

    /// Likewise for everything that the spare room depends on.
    pub fn recheck_room(&mut self, slurm: Read, only_few: bool) {
        let active = |state: &Self| {
            state.tracker.running.iter().chain(&state.tracker.watched).copied().collect()
        };
        let is_few = self.tracker.running.len() + self.tracker.watched.len() <= FEW;
        self.read_usable_nodes(slurm, false);
        if is_few || !only_few {
            let _ = self.recheck_within_budget(slurm, is_few.then(|| active(self)), active);
        }
    }

    fn recheck_within_budget(
        &mut self,
        slurm: Read,
        few: Option<Vec<JobId>>,
        many: impl FnOnce(&Self) -> Vec<JobId>,
    ) -> Recheck {
        let (start, is_few) = (Instant::now(), few.is_some());
        let paid_off = self.recheck_debt.map_or(start, |at| at.max(start));
        if !is_few && paid_off > start + RECHECK_SAVINGS * RECHECK_SHARE {
            return if self.is_quiet() { Recheck::Done } else { Recheck::Deferred };
        }
        for id in few.unwrap_or_else(|| many(self)) {
            if self.tracker.knows(id) {
                self.probe(slurm, id);
            }
        }
        if !is_few {
            self.recheck_debt = Some(paid_off + start.elapsed() * RECHECK_SHARE);
        }
        Recheck::Done
    }

    fn take(&mut self, slurm: Read, id: JobId, fresh: Fresh) -> bool {
        if matches!(fresh, Fresh::Same) {
            return false;
        }
        let is_new = self.engine.job(id).is_none() && self.flights.len() > 0;
        let serial =
            slurm.job(id).filter(|_| is_new).and_then(|it| it.number_variable(SERIAL_VARIABLE));
        let former = serial.and_then(|serial| self.flights.land(serial, id)).unwrap_or(id);
        match fresh {
            Fresh::Changed(job) => {
                let uid = job.owner.uid;
                if self.engine.identity(uid).is_none() && !self.engine.has_owner(&job.owner) {
                    match plugin::DIRECTORY.get_owner(uid) {
                        Some(identity) => self.engine.set_identities([identity]),
                        None => self.unnamed.push(uid),
                    }
                }
                let cap = self.engine.job(former).map_or(0, |was| was.controls.throttle_cap);
                if matches!(job.family, Family::Array { .. })
                    && (1..job.controls.throttle_cap).contains(&cap)
                {
                    log::error(&format!(
                        "the throttle of array {id} of uid {uid} was raised by an update that Slurm refused"
                    ));
                }
                self.engine.observe_as(former, job);
            }
            _ => self.engine.forget(former),
        }
        true
    }

    fn count_jobs(&mut self, slurm: Read, deadline: Option<Instant>) {
        let (mut left, since) = match std::mem::take(&mut self.count) {
            Count::UnderWay { left, since } => (left, since),
            _ => {
                let since = Instant::now();
                self.engine.forget_records();
                self.engine.expect_jobs(slurm.job_count());
                (self.tracker.restart(slurm), since)
            }
        };
        while let Some(id) = left.pop() {
            self.probe(slurm, id);
            if left.len() % 1024 == 0 && !self.unnamed.is_empty() {
                // Each job that is filed before its owner is known has to be filed again.
                self.learn_identities();
            }
            if left.len() % 64 == 1 && deadline.is_some_and(|deadline| Instant::now() > deadline) {
                self.count = Count::UnderWay { left, since };
                return;
            }
        }
        self.find_new_jobs(slurm, deadline.is_none());
        self.learn_identities();
        self.count = Count::Done(Instant::now());
        STATS.ready_nanos.store(nanos(since.elapsed()), Relaxed);
        log::info(&format!("counted {} job records", self.tracker.len()));
    }

    /// Until it has seen a descriptor and a job record, it checks whatever there is.
    fn check_layout(&mut self, slurm: Read, descriptor: Option<&Descriptor>) -> bool {
        if !self.layout_checked && self.layout_fault.is_none() {
            self.layout_fault = slurm.layout_fault(descriptor).map(|name| {
                let fault = format!(
                    "the plugin was built from headers that do not match this Slurm ({name} differs); \
                     it changes no job and accepts none until it is built again from the right source"
                );
                log::error(&fault);
                fault
            });
            self.layout_checked = descriptor.is_some() && self.is_usable() && slurm.job_count() > 0;
        }
        self.is_usable()
    }
}
