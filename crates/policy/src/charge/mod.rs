//! The most that Slurm can give a pending job, and what a job counts for under each limit.

mod candidates;
pub mod constraint;
mod demand;
mod node_counts;
mod rounding;
mod sizing;

use std::ops::{Index, IndexMut};

pub use sizing::Sizing;

use crate::cluster::{Capacity, Cluster};
use crate::limit::{Limit, PE_UNIT};

/// The `cpu_seconds` of a job that has no time limit.
pub const ENDLESS: u64 = u64::MAX;

/// An amount of each limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Charge([u64; Limit::ALL.len()]);

impl Charge {
    /// One job of this size. `seconds` is `None` for a job with no time limit.
    pub fn of_job(
        cluster: &Cluster,
        size: Capacity,
        nodes: u64,
        tmp_disk_per_node: u32,
        seconds: Option<u64>,
    ) -> Self {
        let tmp_disk = nodes.saturating_mul(tmp_disk_per_node.into());
        let shares = [
            (size.cpus, cluster.total.cpus),
            (size.memory, cluster.total.memory),
            (tmp_disk, cluster.total_tmp_disk),
        ];
        let all_pe = u128::from(cluster.total.cpus) * u128::from(PE_UNIT);
        let pe = shares.into_iter().filter_map(|(part, whole)| {
            all_pe.saturating_mul(part.into()).checked_div(whole.into())
        });
        let mut charge = Self::default();
        charge[Limit::Jobs] = 1;
        charge[Limit::Cpus] = size.cpus;
        charge[Limit::Nodes] = nodes;
        charge[Limit::CpuSeconds] =
            seconds.map_or(ENDLESS, |seconds| seconds.saturating_mul(size.cpus).min(ENDLESS - 1));
        charge[Limit::Pe] = pe.max().map_or(0, |pe| pe.try_into().unwrap_or(u64::MAX));
        charge[Limit::Gpus] = size.gpus;
        charge[Limit::Memory] = size.memory;
        charge[Limit::Submitted] = 1;
        charge
    }

    pub fn from_fn(amount: impl FnMut(Limit) -> u64) -> Self {
        Self(Limit::ALL.map(amount))
    }

    /// The larger amount of each limit.
    pub fn or(&self, other: &Self) -> Self {
        Self::from_fn(|limit| self[limit].max(other[limit]))
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.or(other) == *self
    }
}

impl Index<Limit> for Charge {
    type Output = u64;

    fn index(&self, limit: Limit) -> &u64 {
        &self.0[limit as usize]
    }
}

impl IndexMut<Limit> for Charge {
    fn index_mut(&mut self, limit: Limit) -> &mut u64 {
        &mut self.0[limit as usize]
    }
}

/// The last count in `least..=most` for which `test` holds, given that it does for `least`
/// and not again once it has failed.
pub(crate) fn last_true(mut least: u32, mut most: u32, mut test: impl FnMut(u32) -> bool) -> u32 {
    while least < most {
        let middle = least + (most - least).div_ceil(2);
        if test(middle) { least = middle } else { most = middle - 1 }
    }
    least
}
