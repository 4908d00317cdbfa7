//! An unfinished job: one of Slurm's records, or a submission on its way to become one.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::cluster::Capacity;
use crate::request::Request;
use crate::token::Token;

pub type JobId = u32;

/// Seconds since the epoch.
pub type Timestamp = u32;

/// Ids for accepted submissions that have no record yet. Slurm's own ids end below them.
pub const IN_FLIGHT_IDS: RangeInclusive<JobId> = 0xffff_0000..=0xffff_ff00;

/// A job's place in the order of arrival: the smaller, the older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Age {
    pub submitted: Timestamp,
    pub id: JobId,
}

impl Age {
    pub const OLDEST: Self = Self { submitted: 0, id: 0 };
    pub const YOUNGEST: Self = Self { submitted: Timestamp::MAX, id: JobId::MAX };
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub account: Option<Arc<str>>,
    /// slurmdbd has an association for this user and account.
    pub account_verified: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dependency {
    #[default]
    Met,
    Open,
    Failed,
}

/// What a pending job waits for, besides resources and us.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pending {
    pub begin: Timestamp,
    pub dependency: Dependency,
    pub held_by_person: bool,
    /// Slurm gives a reason that idle nodes would not cure, such as a limit of its own.
    pub stalled: bool,
    /// Our hold has to stay for now, or Slurm could start the job as it was before a change.
    pub pinned: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    pub total: Capacity,
    pub nodes: Box<[(u32, Capacity)]>,
    pub seconds_left: u64,
    /// It has no time limit, and `seconds_left` is what is left of the year that Slurm then plans for.
    pub open_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending(Pending),
    /// Suspended jobs too.
    Running(Box<Allocation>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    #[default]
    Single,
    /// The one record that stands for the tasks of an array that have no record yet.
    Array {
        tasks: u32,
        /// The user's own `%` throttle; 0 is none.
        throttle: u32,
    },
    Task {
        array: JobId,
    },
    Component {
        leader: JobId,
    },
}

/// What we have done to a job. A cap of 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    pub held: bool,
    /// An operator let it past the limits.
    pub waived: bool,
    pub node_cap: u32,
    pub throttle_cap: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    pub submitted: Timestamp,
    pub owner: Arc<Owner>,
    /// A running job's names only the partition that it runs in.
    pub request: Arc<Request>,
    pub phase: Phase,
    pub family: Family,
    pub controls: Controls,
    /// The token that `squeue` shows as its reason.
    pub shown: Option<Token>,
}

impl Job {
    pub fn age(&self) -> Age {
        Age { submitted: self.submitted, id: self.id }
    }

    pub fn pending(&self) -> Option<&Pending> {
        match &self.phase {
            Phase::Pending(pending) => Some(pending),
            Phase::Running(_) => None,
        }
    }

    pub fn is_pinned(&self) -> bool {
        self.pending().is_some_and(|pending| pending.pinned)
    }

    pub fn is_in_flight(&self) -> bool {
        IN_FLIGHT_IDS.contains(&self.id)
    }

    /// How many jobs this record stands for.
    pub fn tasks(&self) -> u32 {
        match self.family {
            Family::Array { tasks, .. } => tasks,
            _ => 1,
        }
    }

    /// How many tasks of its array Slurm lets run at once; `u32::MAX` where nothing throttles them.
    pub fn slots(&self) -> u32 {
        match (self.controls.throttle_cap, self.family) {
            (0, Family::Array { throttle: own @ 1.., .. }) => own,
            (0, _) => u32::MAX,
            (cap, _) => cap,
        }
    }

    /// The id of the heterogeneous job that it is a component of.
    pub fn leader(&self) -> Option<JobId> {
        match self.family {
            Family::Component { leader } => Some(leader),
            _ => None,
        }
    }
}
