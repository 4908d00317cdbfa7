//! The nodes and partitions that Slurm has, as far as a charge depends on them.

use std::sync::Arc;

use crate::request::Memory;
use crate::{Map, Set};

/// CPUs, MiB and GPUs on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Capacity {
    pub cpus: u64,
    pub memory: u64,
    pub gpus: u64,
}

/// Nodes that are alike in everything a job can ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeKind {
    /// What jobs can have: specialised cores and memory are left out.
    pub capacity: Capacity,
    /// The specialised CPUs, which a job with a `--core-spec` of its own may be given too.
    pub system_cpus: u64,
    pub cpus_per_core: u64,
    pub sockets: u64,
    pub tmp_disk: u64,
    /// Some GPU is next to only some of the cores.
    pub ties_gpus: bool,
    pub gpu_types: Vec<(String, u64)>,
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
    pub takes_jobs: bool,
    pub starts_jobs: bool,
    pub unit: Unit,
    pub allocates_memory: bool,
    pub one_task_per_core: bool,
    pub default_minutes: Option<u32>,
    pub max_minutes: Option<u32>,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    pub max_cpus_per_node: Option<u64>,
    pub max_cpus_per_socket: Option<u64>,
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
    /// A topology plugin has a say in which nodes a job gets.
    pub has_topology: bool,
    /// Slurm takes some nodes before others, for their weight or because they are awake.
    pub ranks_nodes: bool,
    /// Slurm's own version, as `(major, minor)`: what it allocates has changed over time.
    pub release: (u32, u32),
}

impl Cluster {
    /// Adds the node with the next index; `None` is a gap.
    pub fn add_node(&mut self, node: Option<&NodeKind>) {
        let index = node.map(|kind| {
            self.total.cpus += kind.capacity.cpus;
            self.total.memory += kind.capacity.memory;
            self.total.gpus += kind.capacity.gpus;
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

    pub fn kind_index(&self, node: u32) -> Option<u32> {
        *self.nodes.get(node as usize)?
    }
}
