//! How large a request can turn out in one partition.

use super::candidates::{Candidate, Candidates, fit, suits};
use super::demand::Demand;
use super::node_counts::NodeCounts;
use super::{Charge, rounding};
use crate::cluster::{Capacity, Cluster, Partition, Unit};
use crate::request::{Memory, Request};

/// A request in one partition, with Slurm's defaults and adjustments applied.
pub struct Sizing<'a> {
    pub cluster: &'a Cluster,
    pub partition: &'a Partition,
    pub request: &'a Request,
    demand: Demand<'a>,
    candidates: Candidates<'a>,
    /// No cap may be lower: the job could not run.
    pub fewest_nodes: u32,
    /// Enough, whichever of the nodes it is given.
    pub enough_nodes: u32,
    /// What Slurm can give it with no cap.
    pub most_nodes: u32,
    /// False only where Slurm is sure to find that no nodes of the partition can ever hold it.
    pub possible: bool,
}

impl<'a> Sizing<'a> {
    pub fn new(cluster: &'a Cluster, partition: &'a Partition, request: &'a Request) -> Self {
        let demand = Demand::new(cluster, partition, request);
        let candidates = Candidates::new(cluster, partition, &demand);
        let NodeCounts { fewest, enough, most, possible } =
            NodeCounts::new(cluster, partition, &demand, &candidates);
        Self {
            cluster,
            partition,
            request,
            demand,
            candidates,
            fewest_nodes: fewest,
            enough_nodes: enough,
            most_nodes: most,
            possible,
        }
    }

    /// Whether the user gave no node count, so that a cap takes nothing they asked for.
    pub fn is_open(&self) -> bool {
        self.request.max_nodes == 0 && !self.request.spread
    }

    /// Whether Slurm would start it here, given idle nodes.
    pub fn can_start(&self) -> bool {
        let (partition, request, lifts) = (self.partition, self.request, self.request.lifts);
        let minutes = Some(request.min_minutes).filter(|&it| it > 0).or(self.demand.minutes);
        let mut barred =
            request.barred_from.iter().filter_map(|it| self.cluster.partitions.get(it));
        let has_too_much_memory = matches!(
            (request.memory, partition.max_memory),
            (Some(Memory::PerNode(own)), Some(Memory::PerNode(most))) if own > most
        );
        self.possible
            && partition.starts_jobs
            && !barred.any(|it| std::ptr::eq(it, partition))
            && !has_too_much_memory
            && (lifts.min_nodes || !(1..partition.min_nodes).contains(&request.max_nodes))
            && (lifts.max_nodes || partition.max_nodes.is_none_or(|most| self.fewest_nodes <= most))
            && (lifts.max_time
                || partition.max_minutes.is_none_or(|most| minutes.is_some_and(|own| own <= most)))
    }

    /// The most nodes it can be given under a cap; 0 is no cap.
    pub fn nodes_under(&self, cap: u32) -> u32 {
        if cap == 0 { self.most_nodes } else { cap.clamp(self.fewest_nodes, self.most_nodes) }
    }

    /// The most it can be given on up to `nodes` nodes.
    pub fn charge(&self, nodes: u32) -> Charge {
        let (demand, nodes) = (&self.demand, u64::from(nodes));
        let all = |of: fn(Capacity) -> u64| {
            self.candidates.largest_sum(nodes, |candidate| of(candidate.kind.capacity))
        };
        let mut cpus = match self.possible {
            true => rounding::most_cpus(demand, &self.candidates, self.fewest_nodes.into(), nodes),
            false => demand.cpus(nodes),
        };
        if demand.has_broken_tasks() {
            let rounding_up = nodes.saturating_mul(demand.cpus_per_task - 1);
            cpus = cpus.saturating_add(rounding_up).min(all(|node| node.cpus)).max(cpus);
        }
        if let Some(spare) = self.request.spare_cores.filter(|_| self.possible) {
            let taken_back = |it: &Candidate| it.kind.system_cpus.saturating_sub(spare.into());
            cpus = cpus.saturating_add(self.candidates.largest_sum(nodes, taken_back));
        }
        let gpus = match demand.whole_nodes {
            true => demand.gpus(nodes).max(all(|node| node.gpus)),
            false => self.most_gpus(nodes, cpus),
        };
        let threads = self.candidates.iter().map(|it| it.kind.cpus_per_core).min().unwrap_or(1);
        let size = Capacity { cpus, gpus, memory: 0 };
        let mut memory = self.memory_for(size, nodes, threads, || all(|node| node.memory));
        if self.possible && self.partition.allocates_memory && demand.memory_per_gpu == 0 {
            memory = memory.min(all(|node| node.memory));
        }
        let seconds = demand.minutes.map(|minutes| u64::from(minutes) * 60);
        let size = Capacity { memory, ..size };
        Charge::of_job(self.cluster, size, nodes, self.request.tmp_disk, seconds)
    }

    /// What it takes of each node when spread evenly over `nodes`; `None` if it cannot use this kind.
    pub fn share_of(&self, kind: u32, nodes: u32) -> Option<Capacity> {
        let (demand, nodes) = (&self.demand, u64::from(nodes));
        let kind = Some(&self.cluster.kinds[kind as usize]).filter(|kind| suits(demand, kind))?;
        let tasks = demand.cpus(nodes).div_ceil(nodes).div_ceil(demand.cpus_per_task);
        let grain = fit(self.partition, demand, kind).grain;
        let cpus = grain.round(demand, tasks.saturating_mul(demand.cpus_per_task));
        let size = Capacity { cpus, gpus: demand.gpus(nodes).div_ceil(nodes), memory: 0 };
        if demand.whole_nodes {
            let holds = cpus <= demand.cpus_of(kind) && size.gpus <= kind.capacity.gpus;
            return holds.then_some(kind.capacity);
        }
        let memory = self.memory_for(size, 1, kind.cpus_per_core, || kind.capacity.memory);
        Some(Capacity { memory: memory * u64::from(self.partition.allocates_memory), ..size })
    }

    /// GPUs per socket come with each socket that the job's cores turn out to lie on, and
    /// GPUs per task with each task that Slurm makes of CPUs that the job has for another reason.
    fn most_gpus(&self, nodes: u64, cpus: u64) -> u64 {
        let tasks = self.demand.task_cpus(nodes) / self.demand.cpus_per_task;
        let each = self.request.gpus.iter().map(|gpu| {
            let all = self.candidates.largest_sum(nodes, |it| it.kind.gpus_like(gpu));
            // On more nodes than it has GPUs, Slurm may give it the whole number on each.
            let by_nodes = if nodes > gpu.per_job { (nodes * gpu.per_job).min(all) } else { 0 };
            let by_tasks = gpu.per_task.saturating_mul(tasks).min(all);
            let on_node = |it: &Candidate| {
                let sockets = it.kind.sockets.min(cpus.div_ceil(it.grain.given));
                gpu.per_socket.saturating_mul(sockets).min(it.kind.gpus_like(gpu))
            };
            let by_sockets = self.candidates.largest_sum(nodes, on_node);
            self.demand.gpus_of(gpu, nodes).max(by_nodes).max(by_tasks).max(by_sockets)
        });
        each.fold(0, u64::saturating_add)
    }

    /// The memory that goes with these CPUs and GPUs, on cores of `threads` or more.
    fn memory_for(&self, size: Capacity, nodes: u64, threads: u64, all: impl Fn() -> u64) -> u64 {
        let (demand, partition) = (&self.demand, self.partition);
        let used = u64::from(self.request.threads_per_core);
        let skips_threads = partition.allocates_memory
            && matches!(partition.unit, Unit::Core | Unit::Socket)
            && (1..threads).contains(&used);
        match demand.memory {
            _ if demand.memory_per_gpu > 0 => {
                // Slurm counts all of a whole node's GPUs for each type that the job names.
                let times = if demand.whole_nodes { self.request.gpus.len() as u64 } else { 1 };
                size.gpus.saturating_mul(demand.memory_per_gpu).saturating_mul(times)
            }
            Memory::PerCpu(each) if skips_threads => {
                size.cpus.saturating_mul(used).div_ceil(threads).saturating_mul(each)
            }
            Memory::PerCpu(each) => size.cpus.saturating_mul(each),
            Memory::PerNode(0) if partition.allocates_memory || self.request.memory.is_some() => {
                all()
            }
            Memory::PerNode(each) => nodes.saturating_mul(each),
        }
    }
}
