//! What a request comes to in one partition, once Slurm has applied its defaults and limits.

use crate::cluster::{Cluster, NodeKind, Partition, Unit};
use crate::request::{GpuRequest, Memory, Request, Time};

pub(super) struct Demand<'a> {
    pub request: &'a Request,
    pub release: (u32, u32),
    pub whole_nodes: bool,
    pub one_task_per_core: bool,
    pub least_nodes: u32,
    pub cpus_per_task: u64,
    pub min_cpus: u64,
    pub min_cpus_per_node: u64,
    pub cpus_per_gpu: u64,
    pub allocates_memory: bool,
    pub memory: Memory,
    /// Takes the place of `memory` unless it is 0.
    pub memory_per_gpu: u64,
    pub minutes: Option<u32>,
}

impl<'a> Demand<'a> {
    pub fn new(cluster: &Cluster, partition: &Partition, request: &'a Request) -> Self {
        let of_gpus = |each: fn(&GpuRequest) -> u64, default: u64| {
            let each = request.gpus.iter().map(each);
            each.map(|own| if own > 0 { own } else { default }).max().unwrap_or(0)
        };
        // A job that Slurm has once tried in an exclusive partition stays exclusive in the others.
        let listed_exclusive = request.partitions.len() > 1
            && listed(cluster, request).any(|it| it.unit == Unit::Node);
        let required = request.required_nodes.len() as u32;
        let partition_least = if request.lifts.min_nodes { 0 } else { partition.min_nodes };
        let mut demand = Self {
            request,
            release: cluster.release,
            one_task_per_core: partition.one_task_per_core,
            whole_nodes: request.exclusive || partition.unit == Unit::Node || listed_exclusive,
            least_nodes: request.min_nodes.max(partition_least).max(required).max(1),
            cpus_per_task: request.cpus_per_task.max(1).into(),
            min_cpus: request.min_cpus.into(),
            min_cpus_per_node: request.min_cpus_per_node.into(),
            cpus_per_gpu: 0,
            allocates_memory: partition.allocates_memory,
            memory: request.memory.or(partition.default_memory).unwrap_or(Memory::PerNode(0)),
            memory_per_gpu: match request.memory {
                Some(_) => 0,
                None => of_gpus(|gpu| gpu.memory_each, partition.default_memory_per_gpu),
            },
            minutes: minutes(cluster, partition, request),
        };
        demand.cover_tasks_per_node();
        demand.trade_memory_for_cpus(cluster, partition);
        let default = if request.cpus_per_task > 0 { 0 } else { partition.default_cpus_per_gpu };
        demand.cpus_per_gpu = of_gpus(|gpu| gpu.cpus_each, default);
        let for_gpus = demand.gpus_per_task().saturating_mul(default);
        demand.cpus_per_task = demand.cpus_per_task.max(for_gpus).min(u32::MAX.into());
        demand.cover_tasks_per_node();
        demand
    }

    fn cover_tasks_per_node(&mut self) {
        self.min_cpus_per_node = self.min_cpus_per_node.max(self.task_cpus_per_node());
    }

    /// The CPUs for the tasks that every node must hold.
    pub fn task_cpus_per_node(&self) -> u64 {
        let one_task = self.request.overcommit || self.request.tasks == 1;
        let tasks = if one_task { 1 } else { self.request.tasks_per_node.max(1) };
        self.cpus_per_task * u64::from(tasks)
    }

    /// Slurm meets `MaxMemPerCPU` by adding CPUs.
    fn trade_memory_for_cpus(&mut self, cluster: &Cluster, partition: &Partition) {
        let Some(Memory::PerCpu(most @ 1..)) = partition.max_memory else { return };
        let tasks = u64::from(self.request.tasks);
        let per_node = match self.memory {
            Memory::PerCpu(asked) if asked > most => {
                let factor = asked.div_ceil(most);
                self.cpus_per_task = self.cpus_per_task.saturating_mul(factor);
                self.memory = Memory::PerCpu(asked.div_ceil(factor));
                if tasks > 0 {
                    self.min_cpus = tasks.saturating_mul(self.cpus_per_task);
                } else {
                    self.min_cpus_per_node = self.cpus_per_task;
                }
                return;
            }
            Memory::PerCpu(_) => return,
            // All of a node's memory, as judged by the partition's first node.
            Memory::PerNode(0) => (partition.nodes.first())
                .and_then(|&node| cluster.kind_index(node))
                .map_or(0, |kind| cluster.kinds[kind as usize].capacity.memory),
            Memory::PerNode(asked) => asked,
        };
        let cpus = per_node.div_ceil(most).min(u32::MAX.into());
        if cpus <= self.min_cpus_per_node {
            return;
        }
        self.min_cpus_per_node = cpus;
        let nodes = u64::from(self.least_nodes);
        match (self.request.tasks_per_node, cluster.release >= (24, 11)) {
            (per_node @ 1.., _) => self.cpus_per_task = cpus.div_ceil(per_node.into()),
            (0, true) if tasks > 0 => {
                self.cpus_per_task = (cpus * nodes).div_ceil(tasks);
                self.min_cpus_per_node = self.cpus_per_task.saturating_mul(tasks) / nodes;
            }
            (0, true) => self.cpus_per_task = cpus,
            (0, false) => {}
        }
    }

    /// A job's own `--core-spec` comes out of all of a node's CPUs.
    pub fn cpus_of(&self, kind: &NodeKind) -> u64 {
        kind.capacity.cpus + self.request.spare_cores.map_or(0, |_| kind.system_cpus)
    }

    /// Slurm does not hold such a job to its maximum of nodes.
    pub fn spreads_loosely(&self) -> bool {
        self.request.spread && !self.request.gpus.is_empty() && self.release >= (25, 5)
    }

    /// CPUs per GPU take every thread of a core in spite of `CR_ONE_TASK_PER_CORE`. From 24.05 that
    /// holds only for one task on one node, whose GPUs do not go by the socket.
    pub fn gpus_fill_cores(&self) -> bool {
        let request = self.request;
        let is_plain = || {
            request.tasks.max(request.max_nodes).max(self.least_nodes) <= 1
                && request.tasks_per_node.max(request.tasks_per_socket) <= 1
                && request.gpus.iter().all(|gpu| gpu.per_socket == 0 && gpu.per_job <= 1)
        };
        self.one_task_per_core && self.cpus_per_gpu > 0 && (self.release < (24, 5) || is_plain())
    }

    pub fn gpus_per_task(&self) -> u64 {
        self.request.gpus.iter().map(|gpu| gpu.per_task).fold(0, u64::saturating_add)
    }

    /// The GPUs that it needs on each node, whatever the others have.
    pub fn gpus_per_node(&self, gpu: &GpuRequest) -> u64 {
        let sockets = self.request.sockets_per_node.max(1);
        let tasks = self.request.tasks_per_node.max(1);
        (gpu.per_node.max(gpu.per_job.min(1)))
            .max(gpu.per_socket.saturating_mul(sockets.into()))
            .max(gpu.per_task.saturating_mul(tasks.into()))
    }

    pub fn gpus_of(&self, gpu: &GpuRequest, nodes: u64) -> u64 {
        (gpu.per_job.max(self.gpus_per_node(gpu).saturating_mul(nodes)))
            .max(gpu.per_task.saturating_mul(self.request.tasks.into()))
    }

    pub fn gpus(&self, nodes: u64) -> u64 {
        self.request.gpus.iter().map(|gpu| self.gpus_of(gpu, nodes)).fold(0, u64::saturating_add)
    }

    /// The CPUs that it needs for its tasks, before Slurm rounds them up to what it allocates.
    pub fn task_cpus(&self, nodes: u64) -> u64 {
        let request = self.request;
        let (tasks, min_cpus) = match request.overcommit {
            true => {
                let shape =
                    [request.sockets_per_node, request.cores_per_socket, request.threads_per_core];
                let per_node: u64 = shape.into_iter().map(|it| u64::from(it.max(1))).product();
                (0, self.min_cpus.max(per_node.saturating_mul(self.least_nodes.into())))
            }
            false => {
                let for_gpus = self.gpus(nodes).saturating_mul(request.tasks_per_gpu.into());
                (for_gpus.max(request.tasks.into()), self.min_cpus)
            }
        };
        (tasks.saturating_mul(self.cpus_per_task))
            .max(min_cpus)
            .max(nodes.saturating_mul(self.min_cpus_per_node))
    }

    /// An update has left CPU counts that are no whole number of tasks. Slurm then rounds down
    /// what a node gives and takes another node, or rounds up.
    pub fn has_broken_tasks(&self) -> bool {
        let broken = |cpus: u64| !cpus.is_multiple_of(self.cpus_per_task);
        self.cpus_per_task > 1
            && !self.request.overcommit
            && broken(self.min_cpus)
            && broken(self.task_cpus(self.least_nodes.into()))
    }

    pub fn gpu_cpus(&self, nodes: u64) -> u64 {
        self.gpus(nodes).saturating_mul(self.cpus_per_gpu)
    }

    pub fn cpus(&self, nodes: u64) -> u64 {
        self.task_cpus(nodes).max(self.gpu_cpus(nodes))
    }

    pub fn gpu_cpus_per_node(&self) -> u64 {
        let gpus = self.request.gpus.iter().map(|gpu| self.gpus_per_node(gpu));
        gpus.fold(0, u64::saturating_add).saturating_mul(self.cpus_per_gpu)
    }

    /// The CPUs that it needs on each node, whatever the others have.
    pub fn cpus_per_node(&self) -> u64 {
        self.min_cpus_per_node.max(self.gpu_cpus_per_node())
    }
}

fn listed<'a>(cluster: &'a Cluster, request: &'a Request) -> impl Iterator<Item = &'a Partition> {
    request.partitions.iter().filter_map(|name| cluster.partitions.get(name))
}

/// Slurm takes the default time of one listed partition, wherever the job then runs.
fn minutes(cluster: &Cluster, partition: &Partition, request: &Request) -> Option<u32> {
    match request.time {
        Time::Minutes(minutes) => Some(minutes),
        Time::Unlimited => None,
        // The backfill scheduler gives it `MaxTime`, even where there is a default.
        Time::Unset => partition.max_minutes,
        Time::Default => listed(cluster, request)
            .map(|listed| listed.default_minutes.or(partition.max_minutes))
            .try_fold(0, |longest, minutes| Some(minutes?.max(longest))),
    }
}
