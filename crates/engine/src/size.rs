//! How large a job is, and what that counts for under each limit.

use quota_policy::limit::{Limit, PE_UNIT};

use crate::cluster::{Capacity, Cluster};
use crate::job::{Allocation, TimeLeft, Timestamp};
use crate::resources::Resources;

/// The seconds, and the `cpu_seconds`, of a job that has no time limit.
pub const ENDLESS: u64 = u64::MAX;

/// Jobs that have yet to start count for the part of a node that they fill, in these.
pub const NODE_PARTS: u64 = 1 << 20;

/// Why a job is given more than its owner typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nodes,
    Sockets,
    Cores,
    MaxMemPerCpu,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub nodes: u64,
    pub total: Capacity,
    pub resources: Resources,
    /// On each node.
    pub tmp_disk: u32,
    pub seconds: u64,
    /// The job names no time limit, so a `time` limit shortens these seconds.
    pub has_default_time: bool,
    pub rounding: Option<Rounding>,
}

impl Size {
    pub fn of(given: &Allocation, now: Timestamp) -> Self {
        Self {
            nodes: given.nodes.len() as u64,
            total: given.total,
            resources: given.resources.clone(),
            has_default_time: false,
            tmp_disk: given.tmp_disk,
            seconds: match given.time_left {
                TimeLeft::Unlimited(_) => ENDLESS,
                left => left.seconds(now),
            },
            rounding: None,
        }
    }

    pub fn amount(&self, limit: Limit, cluster: &Cluster) -> u64 {
        match limit {
            Limit::Jobs | Limit::Queued | Limit::Submitted => 1,
            Limit::Cpus => self.total.cpus,
            Limit::Nodes => self.nodes,
            Limit::Gpus => self.total.gpus,
            Limit::Memory => self.total.memory,
            Limit::CpuSeconds | Limit::GpuSeconds => match self.draining(limit) {
                1.. if self.seconds == ENDLESS => ENDLESS,
                units => self.seconds.saturating_mul(units).min(ENDLESS - 1),
            },
            Limit::Time => self.seconds,
            Limit::Of(family, name) => self.resources.get(family, &name),
            Limit::Pe => self.processor_equivalents(cluster),
        }
    }

    /// The CPUs or GPUs that count under this limit for each second left.
    pub fn draining(&self, limit: Limit) -> u64 {
        match limit {
            Limit::CpuSeconds => self.total.cpus,
            Limit::GpuSeconds => self.total.gpus,
            _ => 0,
        }
    }

    /// The lesser or the greater of the two, in all that they are given.
    pub fn combine(self, other: &Self, pick: fn(u64, u64) -> u64) -> Self {
        Self {
            total: self.total.combine(other.total, pick),
            resources: self.resources.combine(&other.resources, pick),
            ..self
        }
    }

    fn processor_equivalents(&self, cluster: &Cluster) -> u64 {
        let shares = [
            (self.total.cpus, cluster.total.cpus),
            (self.total.memory, cluster.total.memory),
            (self.nodes.saturating_mul(self.tmp_disk.into()), cluster.total_tmp_disk),
        ];
        let all = u128::from(cluster.total.cpus) * u128::from(PE_UNIT);
        let each = shares
            .into_iter()
            .filter_map(|(part, whole)| all.saturating_mul(part.into()).checked_div(whole.into()));
        each.max().map_or(0, |most| most.try_into().unwrap_or(u64::MAX))
    }
}

/// A heterogeneous job counts for these limits once, however many components it has.
pub fn counts_jobs(limit: Limit) -> bool {
    matches!(limit, Limit::Jobs | Limit::Queued | Limit::Submitted)
}
