//! What a job asks Slurm for. A count of 0 means that the job does not say.

use std::sync::Arc;

use smallvec::SmallVec;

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

/// The GPUs of one type, or of any type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GpuRequest {
    pub model: Option<Box<str>>,
    pub per_job: u64,
    pub per_node: u64,
    pub per_socket: u64,
    pub per_task: u64,
    pub cpus_each: u64,
    pub memory_each: u64,
}

/// The limits of a partition that a job's QOS lets it pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lifts {
    pub min_nodes: bool,
    pub max_nodes: bool,
    pub max_time: bool,
}

pub type Partitions = SmallVec<[Arc<str>; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub partitions: Partitions,
    /// Those of its list that Slurm would not let it into. It counts in them all the same.
    pub barred_from: Box<[Arc<str>]>,
    pub lifts: Lifts,
    pub min_nodes: u32,
    /// The user's own maximum, never our cap.
    pub max_nodes: u32,
    pub tasks: u32,
    pub min_cpus: u32,
    pub min_cpus_per_node: u32,
    pub cpus_per_task: u16,
    pub tasks_per_node: u16,
    pub tasks_per_socket: u16,
    pub tasks_per_core: u16,
    pub tasks_per_gpu: u16,
    pub sockets_per_node: u16,
    pub cores_per_socket: u16,
    pub threads_per_core: u16,
    /// Cores or threads that it leaves to the system on each node, in place of the node's own.
    pub spare_cores: Option<u16>,
    pub overcommit: bool,
    pub exclusive: bool,
    pub spread: bool,
    pub in_reservation: bool,
    /// It asks for generic resources other than GPUs, which can rule nodes out or need more of them.
    pub other_gres: bool,
    /// The most nodes that it may take to find those that it counts by the job or by the task.
    pub other_gres_nodes: u32,
    /// A cap would spoil it: it lists the sizes that it can use, or is to run on reserved cores.
    pub takes_no_cap: bool,
    /// Its nodes or tasks have to be arranged in some way, so the largest nodes may not do.
    pub picky: bool,
    /// Its CPUs have to be next to its GPUs.
    pub binds_gpus: bool,
    pub memory: Option<Memory>,
    pub tmp_disk: u32,
    pub time: Time,
    /// `--time-min`.
    pub min_minutes: u32,
    pub gpus: Box<[GpuRequest]>,
    pub constraint: Option<Box<str>>,
    /// Node indexes, ascending.
    pub required_nodes: Box<[u32]>,
    pub excluded_nodes: Box<[u32]>,
}

impl Request {
    pub(crate) fn has_gres(&self) -> bool {
        self.other_gres || !self.gpus.is_empty()
    }
}
