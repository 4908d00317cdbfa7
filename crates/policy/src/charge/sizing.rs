//! How large a request can turn out in one partition.

use smallvec::SmallVec;

use super::Charge;
use super::constraint::Constraint;
use crate::cluster::{Capacity, Cluster, NodeKind, Partition, Unit};
use crate::request::{Memory, Request, Time};

/// Nodes of one kind that the job may be given.
#[derive(Clone, Copy)]
struct Choice<'a> {
    kind: &'a NodeKind,
    count: u64,
    required: bool,
}

type Sum<'a> = fn(&Sizing<'a>, u64, &dyn Fn(&NodeKind) -> u64) -> u64;

/// A request in one partition, with Slurm's defaults and adjustments applied.
pub struct Sizing<'a> {
    pub cluster: &'a Cluster,
    pub partition: &'a Partition,
    pub request: &'a Request,
    choices: SmallVec<[Choice<'a>; 4]>,
    whole_nodes: bool,
    cpus_per_task: u64,
    min_cpus_per_node: u64,
    memory: Memory,
    minutes: Option<u32>,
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
        let cpus_per_task = u64::from(request.cpus_per_task.max(1));
        let mut sizing = Self {
            cluster,
            partition,
            request,
            choices: SmallVec::new(),
            whole_nodes: request.exclusive || partition.unit == Unit::Node,
            cpus_per_task,
            min_cpus_per_node: cpus_per_task.max(request.min_cpus_per_node.into()),
            memory: request.memory.or(partition.default_memory).unwrap_or(Memory::PerNode(0)),
            minutes: minutes(cluster, partition, request),
            fewest_nodes: 1,
            enough_nodes: 1,
            most_nodes: 1,
            possible: true,
        };
        sizing.trade_memory_for_cpus();
        sizing.choose_nodes();
        sizing.count_nodes();
        sizing
    }

    /// Whether the user gave no node count, so that a cap takes nothing they asked for.
    pub fn is_open(&self) -> bool {
        self.request.max_nodes == 0 && !self.request.spread
    }

    /// Whether Slurm would start it here, given idle nodes.
    pub fn can_start(&self) -> bool {
        let partition = self.partition;
        self.possible
            && partition.starts_jobs
            && partition.max_nodes.is_none_or(|most| self.fewest_nodes <= most)
            && partition.max_minutes.is_none_or(|most| self.minutes.is_some_and(|own| own <= most))
    }

    /// The most nodes it can be given under a cap; 0 is no cap.
    pub fn nodes_under(&self, cap: u32) -> u32 {
        if cap == 0 { self.most_nodes } else { cap.clamp(self.fewest_nodes, self.most_nodes) }
    }

    /// The most it can be given on up to `nodes` nodes.
    pub fn charge(&self, nodes: u32) -> Charge {
        let nodes = u64::from(nodes);
        let cpus = self.most_cpus(nodes);
        let gpus = match self.whole_nodes {
            true => self.largest_sum(nodes, |kind| kind.capacity.gpus).max(self.gpus(nodes)),
            false => self.gpus(nodes),
        };
        let memory = self
            .memory_for(cpus, gpus, nodes, || self.largest_sum(nodes, |kind| kind.capacity.memory));
        let size = Capacity { cpus, memory, gpus };
        let seconds = self.minutes.map(|minutes| u64::from(minutes) * 60);
        Charge::of_job(self.cluster, size, nodes, self.request.tmp_disk, seconds)
    }

    /// What it takes of each node when spread evenly over `nodes`; `None` if it cannot use this kind.
    pub fn share_of(&self, kind: u32, nodes: u32) -> Option<Capacity> {
        let kind = &self.cluster.kinds[kind as usize];
        self.choices.iter().find(|choice| std::ptr::eq(choice.kind, kind))?;
        let nodes = u64::from(nodes);
        let needed = self.cpus(nodes).div_ceil(nodes).next_multiple_of(self.cpus_per_task);
        let (given, used) = self.unit_of(kind);
        let cpus = needed.div_ceil(used).saturating_mul(given);
        let gpus = self.gpus(nodes).div_ceil(nodes);
        if self.whole_nodes {
            return (cpus <= kind.capacity.cpus && gpus <= kind.capacity.gpus)
                .then_some(kind.capacity);
        }
        let memory = self.memory_for(cpus, gpus, 1, || kind.capacity.memory);
        Some(Capacity { cpus, memory: memory * u64::from(self.partition.allocates_memory), gpus })
    }

    /// Slurm meets `MaxMemPerCPU` by adding CPUs.
    fn trade_memory_for_cpus(&mut self) {
        let Some(Memory::PerCpu(most @ 1..)) = self.partition.max_memory else { return };
        match self.memory {
            Memory::PerCpu(asked) if asked > most => {
                let factor = asked.div_ceil(most);
                self.cpus_per_task = self.cpus_per_task.saturating_mul(factor);
                self.min_cpus_per_node = self.min_cpus_per_node.max(self.cpus_per_task);
                self.memory = Memory::PerCpu(asked.div_ceil(factor));
            }
            Memory::PerCpu(_) => {}
            Memory::PerNode(asked) => {
                let kinds = self.partition.kinds.iter();
                let sizes =
                    kinds.map(|&(kind, _)| self.cluster.kinds[kind as usize].capacity.memory);
                let asked = if asked == 0 { sizes.max().unwrap_or(0) } else { asked };
                self.min_cpus_per_node = self.min_cpus_per_node.max(asked.div_ceil(most));
            }
        }
    }

    fn choose_nodes(&mut self) {
        let (cluster, partition, request) = (self.cluster, self.partition, self.request);
        let count_of = |nodes: &[u32], kind| {
            let here = |node: &&u32| partition.nodes.binary_search(node).is_ok();
            let alike = |node: &&u32| cluster.kind_index(**node) == Some(kind);
            nodes.iter().filter(alike).filter(here).count() as u64
        };
        for &(index, count) in &partition.kinds {
            let kind = &cluster.kinds[index as usize];
            if !self.suits(kind) {
                continue;
            }
            let required = count_of(&request.required_nodes, index);
            let excluded = count_of(&request.excluded_nodes, index);
            let optional = u64::from(count).saturating_sub(required + excluded);
            for (count, required) in [(required, true), (optional, false)] {
                if count > 0 {
                    self.choices.push(Choice { kind, count, required });
                }
            }
        }
    }

    fn suits(&self, kind: &NodeKind) -> bool {
        let request = self.request;
        let gpus_of = |model: Option<&str>| match model {
            Some(model) => {
                kind.gpu_types.iter().filter(|(name, _)| name == model).map(|(_, n)| n).sum()
            }
            None => kind.capacity.gpus,
        };
        let has_gpus = request.gpus.iter().all(|gpu| {
            let least = gpu.per_node.max(gpu.per_socket).max(gpu.per_task).max(gpu.per_job.min(1));
            gpus_of(gpu.model.as_deref()) >= least
        });
        let memory = match self.memory {
            _ if self.memory_per_gpu() > 0 => 0,
            Memory::PerNode(memory) | Memory::PerCpu(memory) => memory,
        };
        has_gpus
            && kind.capacity.cpus >= self.min_cpus_per_node
            && kind.capacity.memory >= memory
            && kind.tmp_disk >= request.tmp_disk.into()
            && self.constraint().allows(&kind.features)
    }

    fn count_nodes(&mut self) {
        let (request, partition) = (self.request, self.partition);
        let counted = self.constraint().counted_nodes();
        let required = request.required_nodes.len() as u32;
        let least = request.min_nodes.max(partition.min_nodes).max(required).max(counted).max(1);
        let available: u64 = self.choices.iter().map(|choice| choice.count).sum();
        let available = available.try_into().unwrap_or(u32::MAX);

        let pieces = match request.tasks {
            0 => {
                let by_cpus = u64::from(request.min_cpus).div_ceil(self.cpus_per_task);
                request.gpus.iter().map(|gpu| gpu.per_job).fold(by_cpus, u64::saturating_add)
            }
            tasks => tasks.into(),
        };
        let by_gpus = self.gpus(least.into()).max(1);
        let pieces =
            if request.tasks == 0 && request.min_cpus <= 1 { pieces.min(by_gpus) } else { pieces };
        let most = match request.max_nodes {
            0 if request.other_gres && request.tasks == 0 => u32::MAX,
            0 => u32::try_from(pieces).unwrap_or(u32::MAX).saturating_add(counted),
            most => most,
        };
        let most = most.min(available).max(least);

        let holds = |nodes: u32, sum: Sum<'a>| {
            let nodes = u64::from(nodes);
            sum(self, nodes, &|kind| self.usable_cpus(kind)) >= self.cpus(nodes)
                && sum(self, nodes, &|kind| kind.capacity.gpus) >= self.gpus(nodes)
        };
        let first = |sum| first_true(least, most, |nodes| holds(nodes, sum));
        let fewest = first(|sizing, nodes, value| sizing.largest_sum(nodes, value));
        let enough = first(|sizing, nodes, value| sizing.smallest_sum(nodes, value));
        let certain =
            !request.in_reservation && !request.other_gres && self.constraint().is_plain();

        let cpus = self.largest_sum(most.into(), |kind| kind.capacity.cpus);
        let gpus = self.largest_sum(most.into(), |kind| kind.capacity.gpus);
        self.possible = available >= least
            && cpus >= self.cpus(least.into())
            && gpus >= self.gpus(least.into());
        self.most_nodes = most;
        self.enough_nodes = enough.unwrap_or(most);
        self.fewest_nodes = if certain { fewest.unwrap_or(most) } else { self.enough_nodes };
        // Slurm never starts a job whose maximum is above the partition's.
        let allowed = partition.max_nodes.unwrap_or(most).max(self.fewest_nodes);
        self.enough_nodes = self.enough_nodes.min(allowed);
    }

    fn constraint(&self) -> Constraint<'a> {
        Constraint::new(self.request.constraint.as_deref().unwrap_or(""))
    }

    fn tasks(&self, nodes: u64) -> u64 {
        match self.request.tasks {
            0 => nodes * u64::from(self.request.tasks_per_node.max(1)),
            tasks => nodes.max(tasks.into()),
        }
    }

    fn gpus(&self, nodes: u64) -> u64 {
        let sockets = u64::from(self.request.sockets_per_node.max(1));
        let each = self.request.gpus.iter().map(|gpu| {
            let per_node = gpu.per_node.max(gpu.per_socket.saturating_mul(sockets));
            let by_tasks = gpu.per_task.saturating_mul(self.tasks(nodes));
            gpu.per_job.max(per_node.saturating_mul(nodes)).max(by_tasks)
        });
        each.fold(0, u64::saturating_add)
    }

    /// The CPUs that it needs, before Slurm rounds them up to what it allocates.
    fn cpus(&self, nodes: u64) -> u64 {
        let request = self.request;
        let default =
            if request.cpus_per_task == 0 { self.partition.default_cpus_per_gpu } else { 0 };
        let per_gpu = request.gpus.iter().map(|gpu| gpu.cpus_each).max().filter(|&cpus| cpus > 0);
        let for_gpus = self.gpus(nodes).saturating_mul(per_gpu.unwrap_or(default));
        let tasks = match request.overcommit {
            true => nodes,
            false => self.tasks(nodes).max(nodes * u64::from(request.tasks_per_node)),
        };
        (tasks.saturating_mul(self.cpus_per_task))
            .max(request.min_cpus.into())
            .max(nodes.saturating_mul(self.min_cpus_per_node))
            .max(for_gpus)
    }

    fn most_cpus(&self, nodes: u64) -> u64 {
        let needed = self.cpus(nodes);
        let all = self.largest_sum(nodes, |kind| kind.capacity.cpus);
        if !self.possible {
            return needed;
        }
        if self.whole_nodes {
            return all;
        }
        let even = self.tasks(nodes) == nodes * u64::from(self.request.tasks_per_node.max(1));
        let rounded = self.choices.iter().map(|choice| {
            let (given, used) = self.unit_of(choice.kind);
            let units = match even || nodes == 1 {
                true => needed.div_ceil(nodes).div_ceil(used).saturating_mul(nodes),
                false => {
                    let padding = (nodes - 1) * (self.min_cpus_per_node - self.cpus_per_task);
                    let waste = if self.cpus_per_task.is_multiple_of(used) { 0 } else { used - 1 };
                    needed.saturating_add(padding).saturating_add(nodes * waste) / used
                }
            };
            units.saturating_mul(given)
        });
        rounded.max().unwrap_or(needed).min(all)
    }

    /// The CPUs in each unit that Slurm allocates, and how many of them the job will use.
    fn unit_of(&self, kind: &NodeKind) -> (u64, u64) {
        let request = self.request;
        let threads = kind.cpus_per_core.max(1);
        let tasks_per_core = match request.tasks_per_core {
            0 => u64::from(self.partition.one_task_per_core),
            tasks => tasks.into(),
        };
        let limits =
            [request.threads_per_core.into(), tasks_per_core.saturating_mul(self.cpus_per_task)];
        let used = limits.into_iter().filter(|&limit| limit > 0).fold(threads, u64::min);
        match self.partition.unit {
            Unit::Cpu if used == threads => (1, 1),
            Unit::Socket => {
                let cores = (kind.capacity.cpus / threads / kind.sockets.max(1)).max(1);
                (cores * threads, cores * used)
            }
            _ => (threads, used),
        }
    }

    /// The CPUs that whole tasks of this job can use on one node.
    fn usable_cpus(&self, kind: &NodeKind) -> u64 {
        let (given, used) = self.unit_of(kind);
        let mut cpus = kind.capacity.cpus.min(self.partition.max_cpus_per_node.unwrap_or(u64::MAX));
        if let Memory::PerCpu(each @ 1..) = self.memory
            && self.memory_per_gpu() == 0
        {
            cpus = cpus.min(kind.capacity.memory / each);
        }
        let mut tasks = cpus / given * used / self.cpus_per_task;
        let per_task: u64 =
            self.request.gpus.iter().map(|gpu| gpu.per_task).fold(0, u64::saturating_add);
        tasks = tasks.min(kind.capacity.gpus.checked_div(per_task).unwrap_or(u64::MAX));
        let per_socket = u64::from(self.request.tasks_per_socket) * kind.sockets;
        let limits = [per_socket, self.request.tasks_per_node.into()];
        let tasks = limits.into_iter().filter(|&limit| limit > 0).fold(tasks, u64::min);
        (tasks * self.cpus_per_task).max(self.min_cpus_per_node)
    }

    fn memory_per_gpu(&self) -> u64 {
        let own = self.request.gpus.iter().map(|gpu| gpu.memory_each).max();
        match own {
            _ if self.request.memory.is_some() => 0,
            Some(0) => self.partition.default_memory_per_gpu,
            own => own.unwrap_or(0),
        }
    }

    fn memory_for(&self, cpus: u64, gpus: u64, nodes: u64, all: impl Fn() -> u64) -> u64 {
        match self.memory {
            _ if self.memory_per_gpu() > 0 => gpus.saturating_mul(self.memory_per_gpu()),
            Memory::PerCpu(each) => cpus.saturating_mul(each),
            Memory::PerNode(0)
                if self.partition.allocates_memory || self.request.memory.is_some() =>
            {
                all()
            }
            Memory::PerNode(each) => nodes.saturating_mul(each),
        }
    }

    fn largest_sum(&self, nodes: u64, value: impl Fn(&NodeKind) -> u64) -> u64 {
        self.sum_of_first(nodes, &value, |kind| u64::MAX - value(kind))
    }

    fn smallest_sum(&self, nodes: u64, value: impl Fn(&NodeKind) -> u64) -> u64 {
        self.sum_of_first(nodes, &value, &value)
    }

    /// Over the required nodes, and then as many others as it takes in the order of `rank`.
    fn sum_of_first(
        &self,
        mut nodes: u64,
        value: impl Fn(&NodeKind) -> u64,
        rank: impl Fn(&NodeKind) -> u64,
    ) -> u64 {
        let mut choices = self.choices.clone();
        choices.sort_unstable_by_key(|choice| (!choice.required, rank(choice.kind)));
        let sums = choices.iter().map(|choice| {
            let taken = choice.count.min(nodes);
            nodes -= taken;
            taken.saturating_mul(value(choice.kind))
        });
        sums.fold(0, u64::saturating_add)
    }
}

/// Slurm takes the default time of one listed partition, wherever the job then runs.
fn minutes(cluster: &Cluster, partition: &Partition, request: &Request) -> Option<u32> {
    match request.time {
        Time::Minutes(minutes) => Some(minutes),
        Time::Unlimited => None,
        Time::Default => {
            let listed = request.partitions.iter().filter_map(|name| cluster.partitions.get(name));
            let mut defaults =
                listed.map(|listed| listed.default_minutes.or(partition.max_minutes));
            defaults.try_fold(0, |longest, minutes| Some(minutes?.max(longest)))
        }
    }
}

/// The first count in `least..=most` for which `test` holds, given that it then holds for the rest.
fn first_true(least: u32, most: u32, test: impl Fn(u32) -> bool) -> Option<u32> {
    if test(least) {
        return Some(least);
    }
    let last_false = super::last_true(least, most, |nodes| !test(nodes));
    (last_false < most).then(|| last_false + 1)
}
