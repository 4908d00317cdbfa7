//! What the decision can come to.

use std::sync::Arc;

use smallvec::SmallVec;

use super::pools::{Gauge, GaugeId, PayerId};
use crate::job::{Age, Controls, Job, JobId};
use crate::request::{Partitions, Request};
use crate::token::Token;

/// A limit that a job does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breach {
    pub gauge: GaugeId,
    /// By other jobs.
    pub used: u128,
    pub asked: u64,
    pub soft: bool,
    /// An older held job that has reserved the limit.
    pub behind: Option<JobId>,
}

impl Breach {
    /// The side of its gauge's bound that the job fails.
    pub fn bound(&self, gauge: &Gauge) -> Option<u64> {
        if self.soft { gauge.bound.soft } else { gauge.bound.hard }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    NoRule(PayerId, Arc<str>),
    NoAccount(PayerId),
    TooLarge(Breach),
}

#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admit,
    /// Past a soft limit, on spare room.
    Borrow(Breach),
    /// It would fit if other jobs ended, or if there were spare room.
    Wait(Breach),
    Never(Refusal),
}

impl Verdict {
    /// The lower, the better for the job.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Admit => 0,
            Self::Borrow(_) => 1,
            Self::Wait(_) => 2,
            Self::Never(_) => 3,
        }
    }

    pub fn admits(&self) -> bool {
        matches!(self, Self::Admit | Self::Borrow(_))
    }
}

/// How a request is narrowed so that it fits. A cap of 0 is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grant {
    /// `None` keeps them all.
    pub partitions: Option<Partitions>,
    pub node_cap: u32,
    pub throttle_cap: u32,
}

impl Grant {
    /// Whether the job, under the caps that it has now, stays within this grant.
    pub fn is_met_by(&self, job: &Job) -> bool {
        let within = |own: u32, granted: u32| granted == 0 || (1..=granted).contains(&own);
        self.partitions.is_none()
            && within(job.controls.node_cap, self.node_cap)
            && within(job.controls.throttle_cap, self.throttle_cap)
    }

    /// The order that admits a job on these terms.
    pub fn order(&self, id: JobId) -> Order {
        let Self { node_cap, throttle_cap, .. } = *self;
        let controls = Controls { node_cap, throttle_cap, ..Controls::default() };
        Order { id, controls, shown: None, partitions: self.partitions.clone() }
    }
}

#[must_use]
#[derive(Clone, Debug)]
pub struct Decision {
    pub verdict: Verdict,
    /// One for each component.
    pub grants: SmallVec<[Grant; 1]>,
    /// Every limit that a Wait fails.
    pub obstacles: SmallVec<[Breach; 2]>,
    /// A limit for whose sake an admitted job got less than it would have alone.
    pub narrowed_by: Option<GaugeId>,
    /// It alone exceeds a soft limit.
    pub oversize: bool,
    /// It waits for nothing but resources and us.
    pub ready: bool,
    /// False where Slurm has no nodes that could ever hold it.
    pub possible: bool,
    /// Some limit applies to it.
    pub limited: bool,
}

impl Decision {
    /// Whether each component, under the caps that it has now, stays within its grant.
    pub(super) fn is_met_by(&self, unit: &[Job]) -> bool {
        self.grants.iter().zip(unit).all(|(grant, job)| grant.is_met_by(job))
    }

    /// A verdict with nothing narrowed.
    pub(super) fn plain(verdict: Verdict) -> Self {
        Self {
            verdict,
            grants: SmallVec::new(),
            obstacles: SmallVec::new(),
            narrowed_by: None,
            oversize: false,
            ready: false,
            possible: true,
            limited: false,
        }
    }
}

/// The circumstances in which a job is judged.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    /// Reservations by older jobs bind it.
    pub age: Age,
    /// `submitted` is checked only when a job arrives.
    pub arriving: bool,
    pub may_borrow: bool,
    /// For an array that may not grow just now.
    pub most_slots: u32,
    /// It gets nothing of a limit that an older job has reserved, even what that leaves.
    pub waits_its_turn: bool,
    /// It is active within its soft limits, and later borrowers do not take that from it.
    pub entitled: bool,
    /// It is active, and has been held so often that `queued` no longer takes its place away.
    pub let_off_queued: bool,
}

impl Terms {
    pub(super) const ARRIVING: Self = Self {
        age: Age::YOUNGEST,
        arriving: true,
        may_borrow: true,
        most_slots: u32::MAX,
        waits_its_turn: false,
        entitled: false,
        let_off_queued: false,
    };
}

/// The state to put a job's record in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub id: JobId,
    pub controls: Controls,
    pub shown: Option<Token>,
    /// `None` keeps them all.
    pub partitions: Option<Partitions>,
}

impl Order {
    /// A held job gets its own node count back, but keeps its throttle, which binds its other tasks too.
    pub fn hold(job: &Job, shown: Token) -> Self {
        let throttle_cap = job.controls.throttle_cap;
        let controls = Controls { held: true, throttle_cap, ..Controls::default() };
        Self { id: job.id, controls, shown: Some(shown), partitions: None }
    }

    pub fn changes(&self, job: &Job) -> bool {
        self.controls != job.controls || self.shown != job.shown || self.partitions.is_some()
    }

    /// The job as it is once the order is carried out.
    pub fn applied_to(&self, mut job: Job) -> Job {
        if let Some(partitions) = self.partitions.clone() {
            job.request = Arc::new(Request { partitions, ..(*job.request).clone() });
        }
        Job { controls: self.controls, shown: self.shown, ..job }
    }
}
