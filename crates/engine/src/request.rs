//! What a job asks Slurm for. A count of 0 means that the job does not say.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::resources::Resources;

/// In MiB. `PerNode(0)` is all of each node's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Time {
    #[default]
    Default,
    /// The job is queued with no limit, so `DefaultTime` has passed it by.
    Unset,
    Minutes(u32),
    Unlimited,
}

/// One GRES, of one type or of any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GresRequest {
    pub model: Option<Arc<str>>,
    pub per_job: u64,
    pub per_node: u64,
    pub per_socket: u64,
    pub per_task: u64,
    pub cpus_each: u64,
    pub memory_each: u64,
}

pub type Partitions = SmallVec<[Arc<str>; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub partitions: Partitions,
    /// Its QOS lets it have fewer nodes than the partition's `MinNodes`.
    pub lifts_min_nodes: bool,
    pub min_nodes: u32,
    pub max_nodes: u32,
    pub tasks: u32,
    /// The user gave the number of tasks, so more nodes do not mean more tasks.
    pub fixes_tasks: bool,
    pub min_cpus: u32,
    pub min_cpus_per_node: u32,
    pub cpus_per_task: u16,
    pub tasks_per_node: u16,
    pub tasks_per_core: u16,
    pub threads_per_core: u16,
    /// Cores or threads that it leaves to the system on each node.
    pub spare_cores: u16,
    pub overcommit: bool,
    pub exclusive: bool,
    pub in_reservation: bool,
    /// It has options that can add to its size in ways that are not estimated.
    pub unusual: bool,
    pub memory: Option<Memory>,
    pub tmp_disk: u32,
    pub time: Time,
    /// `--time-min`.
    pub min_minutes: u32,
    pub gpus: Box<[GresRequest]>,
    /// By name.
    pub other_gres: Box<[(Arc<str>, GresRequest)]>,
    pub licenses: Resources,
    /// The ids of the QOS whose jobs it may preempt.
    pub preempts: Box<[u32]>,
    pub constraint: Option<Box<str>>,
    /// Node indexes, ascending.
    pub required_nodes: Box<[u32]>,
    pub excluded_nodes: Box<[u32]>,
    /// A hash of whatever else decides when Slurm can start it, such as its deadline.
    pub other_options: u64,
}
