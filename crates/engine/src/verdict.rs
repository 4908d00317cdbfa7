//! What the check can come to.

use std::sync::Arc;

use quota_protocol::JobId;

use crate::counter::CounterId;
use crate::size::Rounding;

/// A limit that a job does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breach {
    pub(crate) counter: CounterId,
    /// By other jobs.
    pub(crate) used: u128,
    /// `used` includes jobs that have not started.
    pub(crate) counts_pending: bool,
    pub(crate) asked: u64,
    pub(crate) soft: bool,
    /// It would fit, but for the share that this job has set aside.
    pub(crate) behind: Option<JobId>,
    pub(crate) rounding: Option<Rounding>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    NoRule {
        user: Arc<str>,
        partition: Arc<str>,
    },
    NoAccount {
        user: Arc<str>,
        account: Arc<str>,
    },
    TooLarge(Breach),
    NoPolicy,
    /// Starts cannot be checked.
    Halted,
    /// The policy needs the owner's name and groups, and the name service has not answered.
    UnknownOwner,
}

#[must_use]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    #[default]
    Admit,
    /// Past a soft limit, on spare room.
    Borrow(Breach),
    /// It would fit if other jobs ended, or if there were spare room.
    Wait(Breach),
    Never(Refusal),
}

impl Verdict {
    /// The lower, the better for the job.
    pub fn severity(&self) -> u8 {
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
