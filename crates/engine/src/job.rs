//! What the engine is told of a job.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use quota_protocol::JobId;
use quota_protocol::token::Token;
use smallvec::{SmallVec, smallvec};

use crate::cluster::Capacity;
use crate::request::Request;
use crate::resources::Resources;

/// A job that lists more is judged in the others only as Slurm tries them.
const MOST_ALTERNATIVES: usize = 16;

/// Seconds since the epoch.
pub type Timestamp = u64;

/// Whose a job is, and all else but its partition that decides which pools it draws on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub account: Option<Arc<str>>,
    /// slurmdbd has an association for this user and account.
    pub account_verified: bool,
    /// A pending job can list several of these two, with commas between.
    pub qos: Option<Arc<str>>,
    pub reservation: Option<Arc<str>>,
    /// It is no batch job.
    pub interactive: bool,
}

impl Owner {
    /// One for each QOS and reservation that it lists.
    pub fn alternatives(&self) -> SmallVec<[Cow<'_, Self>; 1]> {
        if [&self.qos, &self.reservation].into_iter().flatten().all(|list| !list.contains(',')) {
            return smallvec![Cow::Borrowed(self)];
        }
        let each = |list: &Option<Arc<str>>| match list {
            Some(list) => list.split(',').map(|name| Some(name.into())).collect(),
            None => vec![None],
        };
        let pairs = each(&self.qos).into_iter().flat_map(|qos| {
            each(&self.reservation).into_iter().map(move |reservation| (qos.clone(), reservation))
        });
        let owner = |(qos, reservation)| Cow::Owned(Self { qos, reservation, ..self.clone() });
        pairs.take(MOST_ALTERNATIVES).map(owner).collect()
    }
}

/// A job, or one component of a heterogeneous job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Component {
    pub owner: Owner,
    pub request: Request,
}

/// Everything that a job asks for. Slurm and the limits treat jobs of one shape alike.
pub type Shape = Arc<[Component]>;

/// A job's place in Slurm's order. The smaller comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    tier: Reverse<u16>,
    priority: Reverse<u32>,
    /// A task keeps its array's place, although its own id is later.
    array_or_job: JobId,
    pub job: JobId,
}

impl Rank {
    pub fn new(tier: u16, priority: u32, array: Option<JobId>, job: JobId) -> Self {
        let array_or_job = array.unwrap_or(job);
        Self { tier: Reverse(tier), priority: Reverse(priority), array_or_job, job }
    }
}

/// What a pending job waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// A release by its owner or an admin.
    Held,
    /// A dependency, a begin time, a reservation, its partition or its array's throttle.
    Deferred,
    /// Something else that idle nodes would not cure, such as a limit of Slurm's own.
    Stalled,
    /// Only resources, as an operator has let it past the limits.
    Waived,
    /// Only resources.
    Ready,
    /// Us.
    Blocked(Token),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub rank: Rank,
    pub state: State,
    /// How many jobs the record stands for: more than one for an array.
    pub tasks: u32,
    /// How many of those the array's own throttle lets start.
    pub startable: u32,
}

impl Pending {
    /// Whether it counts against a submission under `reject`.
    pub fn is_eligible(&self) -> bool {
        !matches!(self.state, State::Held | State::Deferred)
    }
}

/// What Slurm's backfill scheduler has in mind for a pending job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub start: Option<Timestamp>,
    /// When the last cycle that could have planned it began; 0 while one is under way.
    pub cycle: Timestamp,
    /// It has preempted others, and until then Slurm waits for them to go; 0 if it has not.
    pub preempts_until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeLeft {
    Until(Timestamp),
    /// The job has no time limit. Slurm plans for it to end at this time, a year from its start.
    Unlimited(Timestamp),
    /// In seconds, which do not run down.
    Suspended(u64),
}

impl TimeLeft {
    pub fn seconds(self, now: Timestamp) -> u64 {
        match self {
            Self::Until(end) | Self::Unlimited(end) => end.saturating_sub(now),
            Self::Suspended(seconds) => seconds,
        }
    }
}

/// Who can preempt a running job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preemptible {
    /// Jobs in a partition of a higher tier than this.
    AboveTier(u16),
    /// Jobs whose QOS lists the one with this id.
    AsQos(u32),
}

/// What Slurm has given one component.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its index in the job's [`Shape`].
    pub component: usize,
    pub owner: Owner,
    pub partition: Arc<str>,
    pub total: Capacity,
    pub nodes: Box<[(u32, Capacity)]>,
    pub resources: Resources,
    pub preemptible: Option<Preemptible>,
    /// On each node.
    pub tmp_disk: u32,
    pub time_left: TimeLeft,
    /// The array that it is a task of.
    pub array: Option<JobId>,
}
