//! What the hooks and the governor share, and how it is brought up to date with Slurm.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use once_cell::sync::Lazy;
use parking_lot::{Condvar, Mutex};
use quota_engine::Engine;
use quota_engine::job::{Component, Timestamp};
use quota_protocol::JobId;
use quota_protocol::token::Token;

use crate::guard;
use crate::slurm::attach::{self, Attachment};
use crate::slurm::{self, BATCH, Descriptor, Read, Refuse, Reply, Submission, log};
use crate::stats::{STATS, nanos};
use crate::tracker::{Depth, Tracker};
use crate::undo::Undo;

/// Taken after Slurm's locks, never before them.
pub static STATE: Lazy<Mutex<State>> = Lazy::new(Mutex::default);

/// Wakes the governor. It goes with [`STATE`].
pub static WORK_LEFT: Condvar = Condvar::new();

/// How long verdicts wait for the name service to say whose the existing jobs are.
const OWNERS_PATIENCE: Duration = Duration::from_secs(3);

/// So many nodes take a few microseconds to look at, and a submission always does.
const FEW_NODES: usize = 256;

/// Enough for a job's own wait queue and a few counters, and no share of a backlog.
pub const REVIEWS_PER_ARRIVAL: usize = 8;

#[derive(Default)]
pub struct State {
    pub engine: Engine,
    pub tracker: Tracker,
    pub undo: Vec<(JobId, Undo)>,
    /// Jobs that were blocked in a scheduling cycle, which may yet overwrite their reason.
    pub blocked_in_cycle: Vec<JobId>,
    /// Jobs that moved while backfill paused, after which it put their old partition back.
    pub misplaced: Vec<JobId>,
    /// A scheduler is asking about a job.
    pub is_in_cycle: bool,
    pub arrival: Arrival,
    /// Jobs that had ample room, and have been counted but not reviewed. The governor's next tick does that.
    pub arrivals: Vec<JobId>,
    /// `JobSubmitPlugins` names us. Otherwise the burst buffer hooks only pass calls on.
    pub is_listed: bool,
    /// Why there is no policy to judge by. `None` once there is one.
    pub no_policy: Option<String>,
    /// Why the file on disk is not the policy in force.
    pub policy_fault: Option<String>,
    /// The jobs that Slurm loaded as it took control, until they are counted.
    pub loaded: Option<Vec<JobId>>,
    /// The governor has had nothing to do for a while, and ticks seldom.
    pub is_dozing: bool,
    /// A hook has run since the governor last looked.
    pub is_stirred: bool,
    layout_fault: Option<String>,
    layout_checked: bool,
    count: Count,
    /// When the nodes and partitions were last read, and when the nodes' states.
    cluster_read: Timestamp,
    states_read: Timestamp,
}

/// The submission that Slurm is making a record of. It does one at a time, under the write lock.
#[derive(Default)]
pub struct Arrival {
    pub submission: Submission,
    /// What `job_submit` spent on it.
    pub time_spent: Duration,
    /// The leader and the components so far of a heterogeneous job.
    pub earlier: Option<(JobId, Vec<Component>)>,
    /// A job that Slurm may try to start at once: an `srun` or `salloc`, or any with `--immediate`.
    pub allocation: Option<JobId>,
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

impl State {
    /// Slurm's records are not the ones that were counted.
    pub fn forget_jobs(&mut self) {
        self.count = Count::Due;
        self.stir();
    }

    /// Something is happening, so the governor is to tick at its full rate.
    pub fn stir(&mut self) {
        self.is_stirred = true;
        if std::mem::take(&mut self.is_dozing) {
            WORK_LEFT.notify_all();
        }
    }

    /// Whether the burst buffer hooks have any business with Slurm's records.
    pub fn is_active(&self) -> bool {
        self.is_listed && self.layout_fault.is_none()
    }

    pub fn is_counted(&mut self) -> bool {
        if guard::take_damage() {
            self.forget_jobs();
        }
        matches!(self.count, Count::Done(_))
    }

    /// Whether the counters can be trusted to have each running job in its owner's pools.
    pub fn knows_owners(&mut self) -> bool {
        let is_early = matches!(self.count, Count::Done(at) if at.elapsed() < OWNERS_PATIENCE);
        if !is_early || self.tracker.unnamed.is_empty() || !self.engine.rules().use_identities() {
            return true;
        }
        self.tracker.unnamed.learn(&mut self.engine);
        self.tracker.unnamed.is_empty()
    }

    pub fn read(&mut self, slurm: Read, id: JobId, depth: Depth) -> JobId {
        self.tracker.read(slurm, &mut self.engine, id, depth)
    }

    /// Reads and reviews the jobs that had ample room, before a decision that they could bear on.
    pub fn review_arrivals(&mut self, slurm: Read) {
        let steps = self.arrivals.len() * REVIEWS_PER_ARRIVAL;
        while let Some(id) = self.arrivals.pop() {
            self.read(slurm, id, Depth::Glance);
        }
        _ = (0..steps).all(|_| self.engine.plan());
    }

    /// What a hook starts with if it may walk Slurm's lists. The error is the reply of a plugin that
    /// cannot read this Slurm.
    pub fn enter(&mut self, slurm: Read, descriptor: Option<&Descriptor>) -> Result<(), Reply> {
        self.stir();
        self.catch_up(slurm, descriptor, None);
        match &self.layout_fault {
            Some(fault) => Err(Reply::refuse(Refuse::ByPolicy).say(fault)),
            None => Ok(()),
        }
    }

    /// The refusal of every submission while no job could be checked as it starts.
    pub fn check_can_enforce(&self) -> Result<(), Reply> {
        let refuse =
            |cause: String, remedy| Err(Reply::refuse(Refuse::ByPolicy).say(cause).say(remedy));
        match (attach::attachment(), &self.no_policy) {
            (_, Some(cause)) => refuse(
                format!("{}: {cause}", Token::BadPolicy),
                "no job is accepted until your administrator mends the policy",
            ),
            (Attachment::Attached, _) => Ok(()),
            (Attachment::Redirected, _) => Err(ask_again("the controller is reconfiguring")),
            (Attachment::Detached(cause), _) => {
                refuse(cause, "no job is accepted until your administrator mends that")
            }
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
        let (now, changed) = (slurm::now(), slurm::changes());
        self.engine.set_time(now);
        self.engine
            .set_halted(matches!(attach::attachment(), Attachment::Detached(it) if !it.is_empty()));
        let is_due = !self.is_counted() && matches!(self.count, Count::Due);
        // Slurm's times are in seconds, so a change in the second that we last looked may be unseen.
        let is_governors_turn = deadline.is_some() && now > self.cluster_read;
        if is_due
            || changed.settings >= self.cluster_read
            || (is_governors_turn && changed.nodes >= self.cluster_read)
        {
            self.read_cluster(slurm, now);
        }
        let is_cheap = deadline.is_some() || slurm.node_count() <= FEW_NODES;
        if is_due || is_cheap && (changed.nodes >= self.states_read || now > self.states_read) {
            self.states_read = now;
            self.engine.set_unavailable(slurm.unavailable_nodes());
        }
        if !self.is_counted() {
            self.count_jobs(slurm, deadline);
        }
    }

    fn read_cluster(&mut self, slurm: Read, now: Timestamp) {
        self.cluster_read = now;
        let cluster = slurm.cluster();
        // What was read of a job names nodes by index, which a new node can take over.
        let mut before = self.engine.cluster().nodes.iter().zip(0..);
        if before.any(|(kind, node)| kind.is_some() && cluster.kind_index(node).is_none()) {
            self.forget_jobs();
        }
        if cluster != **self.engine.cluster() {
            self.tracker.sweep.distrust_digests();
            self.engine.set_cluster(cluster);
        }
    }

    fn count_jobs(&mut self, slurm: Read, deadline: Option<Instant>) {
        let (mut left, since) = match std::mem::take(&mut self.count) {
            Count::UnderWay { left, since } => (left, since),
            _ => {
                let since = Instant::now();
                let mut ids = self.loaded.take().unwrap_or_else(|| slurm.job_ids());
                ids.reverse();
                (self.engine, self.tracker) = (self.engine.without_jobs(), Tracker::default());
                (ids, since)
            }
        };
        while !left.is_empty() {
            let rest = left.len().saturating_sub(BATCH);
            slurm.prefetch(&left[rest..]);
            left.drain(rest..).rev().for_each(|id| _ = self.read(slurm, id, Depth::Full));
            if rest > 0 && deadline.is_some_and(|deadline| Instant::now() > deadline) {
                self.count = Count::UnderWay { left, since };
                return;
            }
        }
        self.tracker.unnamed.learn(&mut self.engine);
        self.count = Count::Done(Instant::now());
        STATS.ready_nanos.store(nanos(since.elapsed()), Relaxed);
        log::info(&format!("counted {} job records", self.tracker.len()));
        // Starts were put off meanwhile.
        slurm.schedule();
        WORK_LEFT.notify_all();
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
            self.layout_checked =
                descriptor.is_some() && self.layout_fault.is_none() && slurm.job_count() > 0;
        }
        self.layout_fault.is_none()
    }
}

/// `sbatch`, `srun` and `salloc` try again by themselves.
pub fn ask_again(why: &str) -> Reply {
    STATS.asked_again.fetch_add(1, Relaxed);
    Reply::refuse(Refuse::ForNow).say(format!("{why}; ask again in a moment"))
}
