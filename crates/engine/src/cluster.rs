//! The nodes and partitions that Slurm has, as far as a job's size depends on them.

use std::sync::Arc;

use quota_policy::{Map, Set};

use crate::request::Memory;
use crate::resources::Resources;

/// CPUs, MiB and GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Capacity {
    pub cpus: u64,
    pub memory: u64,
    pub gpus: u64,
}

impl Capacity {
    pub fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpus: operation(self.cpus, other.cpus),
            memory: operation(self.memory, other.memory),
            gpus: operation(self.gpus, other.gpus),
        }
    }
}

/// Nodes that are alike in everything a job can ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeKind {
    /// What jobs can have: specialised cores and memory are left out.
    pub capacity: Capacity,
    pub cpus_per_core: u64,
    pub sockets: u64,
    pub tmp_disk: u64,
    /// Its GPUs are `no_consume`, so they count for nothing.
    pub shares_gpus: bool,
    /// Its GPUs by type, and its other GRES.
    pub resources: Resources,
    pub features: Vec<String>,
}

/// The smallest thing that Slurm allocates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Cpu,
    Core,
    Socket,
    Node,
}

/// A partition, with the cluster's defaults filled in where it has none of its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    /// Indexes into [`Cluster::nodes`], ascending.
    pub nodes: Vec<u32>,
    /// Index into [`Cluster::kinds`], and how many such nodes the partition has.
    pub kinds: Vec<(u32, u32)>,
    pub tier: u16,
    /// With `OverSubscribe=FORCE`, how many jobs a CPU takes beyond the first.
    pub oversubscription: u16,
    pub takes_jobs: bool,
    pub starts_jobs: bool,
    pub unit: Unit,
    pub allocates_memory: bool,
    /// A job that has a whole node has its GPUs and other GRES too.
    pub gives_all_gres: bool,
    pub one_task_per_core: bool,
    pub default_minutes: Option<u32>,
    pub max_minutes: Option<u32>,
    pub min_nodes: u32,
    pub max_cpus_per_node: Option<u64>,
    pub default_memory: Option<Memory>,
    pub max_memory: Option<Memory>,
    pub default_cpus_per_gpu: u64,
    pub default_memory_per_gpu: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub kinds: Set<NodeKind>,
    /// The kind of each node, by Slurm's index, which has gaps.
    pub nodes: Vec<Option<u32>>,
    pub partitions: Map<Arc<str>, Partition>,
    pub total: Capacity,
    pub total_tmp_disk: u64,
}

/// The nodes that jobs cannot simply have just now, by index, ascending.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unavailable {
    /// Down or drained.
    pub down: Vec<u32>,
    /// Wholly in a running reservation.
    pub reserved: Arc<[u32]>,
}

impl Cluster {
    /// Adds the node with the next index; `None` is a gap.
    pub fn add_node(&mut self, node: Option<&NodeKind>) {
        let index = node.map(|kind| {
            self.total = self.total.combine(kind.capacity, u64::saturating_add);
            self.total_tmp_disk += kind.tmp_disk;
            match self.kinds.last() {
                Some(last) if last == kind => self.kinds.len() - 1,
                _ => self
                    .kinds
                    .get_index_of(kind)
                    .unwrap_or_else(|| self.kinds.insert_full(kind.clone()).0),
            }
        });
        self.nodes.push(index.map(|index| index as u32));
    }

    /// Adds a partition, deriving its `kinds` from its `nodes`.
    pub fn add_partition(&mut self, name: &str, mut partition: Partition) {
        let mut counts = Map::<u32, u32>::default();
        for kind in partition.nodes.iter().filter_map(|&node| self.kind_index(node)) {
            *counts.entry(kind).or_default() += 1;
        }
        partition.kinds = counts.into_iter().collect();
        self.partitions.insert(name.into(), partition);
    }

    /// Whether the two differ at most in which partitions are up.
    pub fn sizes_jobs_as(&self, other: &Self) -> bool {
        let is_alike = |(name, own): (&Arc<str>, &Partition)| {
            other.partitions.get(name).is_some_and(|it| {
                let Partition { takes_jobs, starts_jobs, .. } = *it;
                Partition { takes_jobs, starts_jobs, ..own.clone() } == *it
            })
        };
        self.kinds.iter().eq(&other.kinds)
            && (&self.nodes, self.partitions.len()) == (&other.nodes, other.partitions.len())
            && self.partitions.iter().all(is_alike)
    }

    pub fn kind_index(&self, node: u32) -> Option<u32> {
        *self.nodes.get(node as usize)?
    }
}
