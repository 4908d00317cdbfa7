//! The nodes of a partition that a job may be given, and how it would sit on each.

use smallvec::SmallVec;

use super::constraint::Constraint;
use super::demand::Demand;
use crate::cluster::{Cluster, NodeKind, Partition, Unit};
use crate::request::{GpuRequest, Memory};

/// Nodes that are alike as far as this job goes.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub kind: &'a NodeKind,
    pub count: u64,
    pub required: bool,
    pub grain: Grain,
    /// The threads of each core that the job uses.
    pub cpus_per_core: u64,
    /// The CPUs that the job is sure to be able to use on an idle node.
    pub usable_cpus: u64,
    /// The partition allows a number of CPUs that is not one of whole cores.
    pub splits_a_core: bool,
}

/// The steps in which Slurm allocates CPUs to one job on one kind of node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Grain {
    /// The CPUs in each step.
    pub given: u64,
    /// How many of them the job uses before it takes another step.
    pub used: u64,
    /// What a task takes of those: more than it asks for if it shares no core.
    pub per_task: u64,
}

pub(super) struct Candidates<'a>(SmallVec<[Candidate<'a>; 2]>);

impl<'a> Candidates<'a> {
    pub fn new(cluster: &'a Cluster, partition: &Partition, demand: &Demand) -> Self {
        let request = demand.request;
        let count_of = |nodes: &[u32], kind| {
            let here = |node: &&u32| partition.nodes.binary_search(node).is_ok();
            let alike = |node: &&u32| cluster.kind_index(**node) == Some(kind);
            nodes.iter().filter(alike).filter(here).count() as u64
        };
        let mut all = Self(SmallVec::new());
        for &(index, count) in &partition.kinds {
            let kind = &cluster.kinds[index as usize];
            if !suits(demand, kind) {
                continue;
            }
            let required = count_of(&request.required_nodes, index);
            let excluded = count_of(&request.excluded_nodes, index);
            let count = u64::from(count).saturating_sub(required + excluded);
            let optional = Candidate { count, ..fit(partition, demand, kind) };
            all.add(Candidate { count: required, required: true, ..optional });
            all.add(optional);
        }
        all
    }

    /// Kinds that differ only in their features become one, which keeps the list short.
    fn add(&mut self, new: Candidate<'a>) {
        let shape = |it: &Candidate<'a>| {
            let kind = it.kind;
            let cpus = (kind.system_cpus, kind.cpus_per_core, kind.sockets);
            (it.required, kind.capacity, cpus, &kind.gpu_types, kind.ties_gpus)
        };
        match self.0.iter_mut().find(|known| shape(known) == shape(&new)) {
            Some(known) => known.count += new.count,
            None if new.count > 0 => self.0.push(new),
            None => {}
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Candidate<'a>> {
        self.0.iter()
    }

    pub fn tie_gpus(&self) -> bool {
        self.iter().any(|it| it.kind.ties_gpus)
    }

    pub fn count(&self) -> u32 {
        self.iter().map(|it| it.count).sum::<u64>().try_into().unwrap_or(u32::MAX)
    }

    pub fn largest_sum(&self, nodes: u64, value: impl Fn(&Candidate) -> u64) -> u64 {
        self.sum_of_first(nodes, &value, |it| std::cmp::Reverse(value(it)))
    }

    pub fn smallest_sum(&self, nodes: u64, value: impl Fn(&Candidate) -> u64) -> u64 {
        self.sum_of_first(nodes, &value, &value)
    }

    /// Over the required nodes, and then as many others as it takes in the order of `rank`.
    pub fn sum_of_first<Rank: Ord + Copy>(
        &self,
        mut nodes: u64,
        value: impl Fn(&Candidate) -> u64,
        rank: impl Fn(&Candidate) -> Rank,
    ) -> u64 {
        if let [only] = &self.0[..] {
            return only.count.min(nodes).saturating_mul(value(only));
        }
        let (mut sum, mut last) = (0, None);
        while nodes > 0 {
            let places = self.iter().enumerate().map(|(index, it)| (!it.required, rank(it), index));
            let Some(next) = places.filter(|place| Some(*place) > last).min() else { break };
            let candidate = &self.0[next.2];
            let taken = candidate.count.min(nodes);
            sum = taken.saturating_mul(value(candidate)).saturating_add(sum);
            (nodes, last) = (nodes - taken, Some(next));
        }
        sum
    }
}

impl NodeKind {
    pub(super) fn gpus_like(&self, gpu: &GpuRequest) -> u64 {
        let Some(model) = gpu.model.as_deref() else { return self.capacity.gpus };
        self.gpu_types.iter().filter(|(name, _)| name == model).map(|(_, count)| count).sum()
    }
}

/// False only where Slurm is sure to rule the kind out.
pub(super) fn suits(demand: &Demand, kind: &NodeKind) -> bool {
    let request = demand.request;
    let has_gpus = request.gpus.iter().all(|gpu| {
        let least = gpu.per_node.max(gpu.per_socket).max(gpu.per_task).max(gpu.per_job.min(1));
        kind.gpus_like(gpu) >= least
    });
    let memory = match demand.memory {
        _ if demand.memory_per_gpu > 0 => 0,
        Memory::PerNode(memory) | Memory::PerCpu(memory) => memory,
    };
    has_gpus
        && demand.cpus_of(kind) >= demand.min_cpus_per_node
        && kind.capacity.memory >= memory
        && kind.tmp_disk >= request.tmp_disk.into()
        && kind.sockets >= request.sockets_per_node.into()
        && Constraint::of(request).allows(&kind.features)
}

/// The job on one node of this kind.
pub(super) fn fit<'a>(partition: &Partition, demand: &Demand, kind: &'a NodeKind) -> Candidate<'a> {
    let request = demand.request;
    let threads = kind.cpus_per_core.max(1);
    let tasks_per_core = match request.tasks_per_core {
        0 => u64::from(partition.one_task_per_core),
        tasks => tasks.into(),
    };
    let limits = [request.threads_per_core.into(), tasks_per_core * demand.cpus_per_task];
    let sure_to_use = limits.into_iter().filter(|&limit| limit > 0).fold(threads, u64::min);
    let used = if demand.gpus_fill_cores() { threads } else { sure_to_use };
    let per_task = match tasks_per_core {
        1 if demand.cpus_per_task > used => demand.cpus_per_task.next_multiple_of(used),
        _ => demand.cpus_per_task,
    };
    let cores_per_socket = (kind.capacity.cpus / threads / kind.sockets.max(1)).max(1);
    let grain = match partition.unit {
        Unit::Cpu => Grain { given: 1, used: 1, per_task: demand.cpus_per_task },
        Unit::Core | Unit::Node => Grain { given: threads, used, per_task },
        Unit::Socket => {
            // Slurm fills a socket with tasks of several CPUs, but deals others out a core at a time.
            // For a job with GRES it first picks the cores from all sockets in turn.
            let whole_tasks = cores_per_socket * used / per_task * per_task;
            let fills =
                demand.cpus_per_task > 1 && request.tasks_per_socket == 0 && !request.has_gres();
            let used = if fills { whole_tasks.max(used) } else { used };
            Grain { given: cores_per_socket * threads, used, per_task }
        }
    };

    let per_socket = partition.max_cpus_per_socket.map(|cpus| (cpus, kind.sockets));
    let allowed =
        || partition.max_cpus_per_node.map(|cpus| (cpus, 1)).into_iter().chain(per_socket);
    let splits_a_core = allowed().any(|(cpus, _)| !cpus.is_multiple_of(threads));
    let in_cores = allowed().map(|(cpus, times)| cpus / threads * threads * times);
    let mut cpus = in_cores.fold(demand.cpus_of(kind), u64::min);
    if let Memory::PerCpu(each @ 1..) = demand.memory {
        // Given a most that it may have of nodes, Slurm holds a job's tasks to `MaxMemPerNode`.
        let memory = match partition.max_memory {
            Some(Memory::PerNode(most)) => most.min(kind.capacity.memory),
            _ => kind.capacity.memory,
        };
        cpus = cpus.min(memory / each);
    }
    let cores = match partition.unit {
        Unit::Socket => cpus / grain.given * cores_per_socket,
        _ => cpus / threads,
    };
    let tasks =
        cores.saturating_sub(request.spare_cores.unwrap_or(0).into()) * sure_to_use / per_task;
    let by_gpus = request.gpus.iter().map(|gpu| kind.gpus_like(gpu).checked_div(gpu.per_task));
    let by_options = [u64::from(request.tasks_per_socket) * kind.sockets];
    let limits = by_gpus.flatten().chain(by_options.into_iter().filter(|&limit| limit > 0));
    let usable_cpus = limits.fold(tasks, u64::min) * demand.cpus_per_task;
    Candidate {
        kind,
        count: 1,
        required: false,
        grain,
        cpus_per_core: used,
        usable_cpus,
        splits_a_core,
    }
}
