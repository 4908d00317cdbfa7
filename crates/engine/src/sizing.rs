//! The least that Slurm can give a request in one partition.
//!
//! An estimate that is too low costs one start that is stopped and measured. One that is too high
//! would block a job that fits, so every doubt goes toward less.

use std::sync::LazyLock;

use quota_policy::Map;
use quota_policy::limit::Family;
use smallvec::SmallVec;

use crate::cluster::{Capacity, Cluster, NodeKind, Partition, Unit};
use crate::constraint::Constraint;
use crate::request::{GresRequest, Memory, Request, Time};
use crate::resources::Resources;
use crate::size::{ENDLESS, Rounding, Size};

/// Stand-ins for a partition that is too new to be known, and for a request that no node suits.
static NO_PARTITION: LazyLock<Partition> = LazyLock::new(Partition::default);
static NO_KIND: LazyLock<NodeKind> = LazyLock::new(NodeKind::default);

pub struct Sizing<'a> {
    pub cluster: &'a Cluster,
    pub partition: &'a Partition,
    pub request: &'a Request,
    /// The kinds of node that it may be given, and how many of each the partition has.
    pub kinds: SmallVec<[(u32, u32); 2]>,
    pub least_nodes: u32,
    pub most_nodes: u32,
    /// On a node with several types of GPU, a request for any counts under each.
    pub takes_any_type: bool,
    /// Both after `MaxMemPerCPU`, which Slurm meets by adding CPUs.
    cpus_per_task: u64,
    memory: Memory,
}

impl<'a> Sizing<'a> {
    pub fn new(cluster: &'a Cluster, partition: &str, request: &'a Request) -> Self {
        let partition = cluster.partitions.get(partition).unwrap_or(&NO_PARTITION);
        let mut cpus_per_task = u64::from(request.cpus_per_task.max(1));
        let mut memory = request.memory.or(partition.default_memory).unwrap_or(Memory::PerNode(0));
        if let (Memory::PerCpu(asked @ 1..), Some(Memory::PerCpu(most @ 1..))) =
            (memory, partition.max_memory)
        {
            let factor = asked.div_ceil(most);
            cpus_per_task = cpus_per_task.saturating_mul(factor);
            memory = Memory::PerCpu(asked / factor);
        }
        let partition_least = if request.lifts_min_nodes { 0 } else { partition.min_nodes };
        let required = request.required_nodes.len() as u32;
        let mut sizing = Self {
            cluster,
            partition,
            request,
            kinds: SmallVec::new(),
            least_nodes: request.min_nodes.max(partition_least).max(required).max(1),
            most_nodes: 0,
            takes_any_type: false,
            cpus_per_task,
            memory,
        };
        sizing.kinds = partition.kinds.iter().copied().filter(|it| sizing.suits(it.0)).collect();
        sizing.count_nodes();
        if sizing.most_nodes <= required {
            let is_required = |kind| {
                request.required_nodes.iter().any(|&node| cluster.kind_index(node) == Some(kind))
            };
            sizing.kinds.retain(|(kind, _)| is_required(*kind));
        }
        sizing
    }

    /// Whether it could be given one type of GPU or another on the same node.
    pub fn has_choice_of_type(&self) -> bool {
        let is_mixed = |kind: &NodeKind| {
            kind.resources.iter().any(|it| it.0 == Family::Gpus && it.2 < kind.capacity.gpus)
        };
        self.request.gpus.iter().any(|gpu| gpu.model.is_none()) && self.each_kind().any(is_mixed)
    }

    /// False only where Slurm is sure to rule the kind out.
    fn suits(&self, kind: u32) -> bool {
        let (request, kind) = (self.request, self.kind(kind));
        let has = |gpu: &GresRequest| {
            let of_model = |model| kind.resources.get(Family::Gpus, model);
            gpu.model.as_deref().map_or(kind.capacity.gpus, of_model) >= gpu.per_node.max(1)
        };
        let (Memory::PerNode(memory) | Memory::PerCpu(memory)) = self.memory;
        request.gpus.iter().all(has)
            && (kind.capacity.memory >= memory || self.memory_per_gpu() > 0)
            && kind.tmp_disk >= request.tmp_disk.into()
            && Constraint::new(request.constraint.as_deref().unwrap_or("")).allows(&kind.features)
    }

    fn count_nodes(&mut self) {
        let request = self.request;
        let capacities = self.kinds.iter().map(|&(kind, _)| self.kind(kind).capacity);
        let largest = capacities.fold(Capacity::default(), |all, it| all.combine(it, u64::max));
        let available: u32 = self.kinds.iter().map(|(_, count)| count).sum();
        let least = u64::from(self.least_nodes);
        let most = match request.max_nodes {
            0 if request.unusual => available,
            0 => narrow(self.cpus(least).max(self.gpus(least))).min(available),
            most => most,
        };
        // With `--core-spec` a job can have more of a node than others can.
        let is_unknown = request.unusual && request.exclusive;
        let needed = if is_unknown { 0 } else { self.nodes_holding(largest) };
        self.least_nodes = needed.min(most).max(self.least_nodes);
        self.most_nodes = most.max(self.least_nodes);
    }

    /// How many nodes of this capacity the job takes, at the least.
    pub fn nodes_holding(&self, each: Capacity) -> u32 {
        let least = u64::from(self.least_nodes);
        let tasks = if self.request.overcommit { 0 } else { self.request.tasks };
        let needs = [
            (self.cpus(least), each.cpus),
            (self.gpus(least), each.gpus),
            (tasks.into(), self.request.tasks_per_node.into()),
        ];
        let counts = needs.into_iter().filter(|&(_, each)| each > 0);
        narrow(counts.map(|(all, each)| all.div_ceil(each)).fold(least, u64::max))
    }

    pub fn kind(&self, index: u32) -> &'a NodeKind {
        &self.cluster.kinds[index as usize]
    }

    fn each_kind(&self) -> impl Iterator<Item = &NodeKind> {
        let kinds = self.kinds.iter().map(|&(kind, _)| self.kind(kind));
        kinds.chain(self.kinds.is_empty().then_some(&*NO_KIND))
    }

    /// The least that it can be given on this many nodes, whichever they are.
    pub fn least(&self, nodes: u32) -> Size {
        let sizes = self.each_kind().map(|kind| self.on(kind, nodes));
        sizes.reduce(|a, b| a.combine(&b, u64::min)).unwrap_or_default()
    }

    /// The least for each set of GPU types that its nodes have, if it would run on one such alone.
    pub fn least_by_gpu_type(&self) -> Vec<Size> {
        let spreads =
            |gpu: &GresRequest| gpu.per_job > 1 || (gpu.per_task > 0 && self.tasks(1) > 1);
        if self.least_nodes > 1 || self.request.gpus.iter().any(spreads) {
            return Vec::new();
        }
        let types = |size: &Size| {
            let gpus = size.resources.iter().filter(|it| it.0 == Family::Gpus);
            gpus.map(|it| it.1.clone()).collect::<Vec<_>>()
        };
        let mut sizes = Map::<_, Size>::default();
        for size in self.each_kind().map(|kind| self.on(kind, 1)) {
            let least = sizes.entry(types(&size)).or_insert_with(|| size.clone());
            *least = size.combine(least, u64::min);
        }
        sizes.into_values().collect()
    }

    /// A size that no placement exceeds.
    pub fn most(&self) -> Size {
        let (request, nodes) = (self.request, u64::from(self.most_nodes));
        let counts_by_node = |gpu: &GresRequest| gpu.per_socket + gpu.per_task + gpu.per_job == 0;
        let is_plain = !request.unusual
            && !request.overcommit
            && self.partition.unit != Unit::Socket
            && self.partition.max_memory.is_none()
            && self.cpus_per_gpu() == 0
            && request.gpus.iter().all(counts_by_node);
        let most = |kind: &NodeKind| {
            let whole = kind.capacity.combine(kind.capacity, |each, _| each.saturating_mul(nodes));
            let estimate = self.on(kind, self.most_nodes).total;
            if !is_plain || self.takes_whole_nodes() {
                return whole.combine(estimate, u64::max);
            }
            let per_node = self.cpus_per_task.saturating_mul(request.tasks_per_node.into());
            let floor = per_node.max(request.min_cpus_per_node.into()).saturating_mul(nodes);
            // At worst, each CPU that it uses takes a whole core.
            let cpus = self.cpus(nodes).max(floor).saturating_mul(kind.cpus_per_core.max(1));
            let memory = self.memory(kind, nodes, cpus, estimate.gpus);
            Capacity { cpus, memory, ..estimate }
        };
        let total = self.each_kind().map(most).reduce(|a, b| a.combine(b, u64::max));
        let size = self.on(&NO_KIND, self.most_nodes);
        let all = |kind| size.resources.combine(&self.all_of(kind, nodes), u64::max);
        let resources = self.each_kind().map(all).reduce(|a, b| a.combine(&b, u64::max));
        let has_gres = !request.gpus.is_empty() || !request.other_gres.is_empty();
        Size {
            total: total.unwrap_or_default(),
            resources: (resources.filter(|_| has_gres || self.takes_whole_nodes()))
                .unwrap_or_else(|| size.resources.clone()),
            seconds: self.longest_seconds(),
            ..size
        }
    }

    /// The least that it can be given on nodes of one kind.
    pub fn on(&self, kind: &NodeKind, nodes: u32) -> Size {
        let (request, nodes) = (self.request, u64::from(nodes));
        let (asked, threads) = (self.cpus(nodes), kind.cpus_per_core.max(1));
        let (mut cpus, mut gpus) = (asked, self.gpus(nodes));
        let (mut with_memory, mut rounding) = (asked, None);
        if self.takes_whole_nodes() {
            let usable =
                kind.capacity.cpus.min(self.partition.max_cpus_per_node.unwrap_or(ENDLESS));
            let each = usable.saturating_sub(u64::from(request.spare_cores) * threads);
            cpus = asked.max(each.saturating_mul(nodes));
            if self.partition.gives_all_gres {
                gpus = gpus.max(kind.capacity.gpus.saturating_mul(nodes));
            }
            rounding = Some(Rounding::Nodes);
            with_memory = cpus;
        } else if self.partition.unit != Unit::Cpu {
            let cores = asked.div_ceil(self.threads_used(threads)).max(nodes);
            cpus = cores.saturating_mul(threads);
            rounding = (cpus > asked).then_some(Rounding::Cores);
            with_memory = cpus;
            let socket = (kind.capacity.cpus / threads / kind.sockets.max(1)).max(1) * threads;
            let in_sockets = cpus.div_ceil(socket).max(nodes).saturating_mul(socket);
            if self.partition.unit == Unit::Socket && in_sockets > cpus {
                (cpus, rounding) = (in_sockets, Some(Rounding::Sockets));
            }
        }
        if (1..threads).contains(&request.threads_per_core.into()) {
            with_memory = (with_memory / threads).saturating_mul(request.threads_per_core.into());
        }
        let memory = self.memory(kind, nodes, with_memory, gpus);
        let adds_cpus = self.cpus_per_task > request.cpus_per_task.max(1).into()
            || self.cpus_for_memory().saturating_mul(nodes) > self.task_cpus(nodes);
        Size {
            nodes,
            total: Capacity { cpus, memory, gpus: if kind.shares_gpus { 0 } else { gpus } },
            resources: self.resources(kind, nodes),
            tmp_disk: request.tmp_disk,
            has_default_time: matches!(request.time, Time::Default | Time::Unset),
            seconds: match request.min_minutes {
                0 => self.longest_seconds(),
                minutes => self.longest_seconds().min(u64::from(minutes) * 60),
            },
            rounding: rounding.or(adds_cpus.then_some(Rounding::MaxMemPerCpu)),
        }
    }

    /// What it takes of each node when spread evenly; `None` if it cannot use this kind.
    pub fn share_of(&self, kind: u32, nodes: u32) -> Option<Capacity> {
        let kind = self.kinds.iter().any(|it| it.0 == kind).then(|| self.kind(kind))?;
        let all = self.on(kind, nodes).total;
        let mut share = all.combine(all, |all, _| all.div_ceil(nodes.into()));
        share.memory *= u64::from(self.partition.allocates_memory);
        Some(share)
    }

    /// The least that it can be given of any one of its nodes; `None` if it cannot use this kind.
    pub fn least_share_of(&self, kind: u32) -> Option<Capacity> {
        let even = self.share_of(kind, self.most_nodes)?;
        if self.most_nodes == 1 || self.takes_whole_nodes() || self.request.tasks_per_node > 0 {
            return Some(even);
        }
        Some(Capacity {
            cpus: even.cpus.min(self.cpus_per_task),
            memory: if matches!(self.memory, Memory::PerNode(_)) { even.memory } else { 0 },
            gpus: even.gpus.min(self.request.gpus.iter().map(|gpu| gpu.per_node).sum()),
        })
    }

    fn resources(&self, kind: &NodeKind, nodes: u64) -> Resources {
        let mut resources = self.request.licenses.clone();
        for (name, gres) in &self.request.other_gres {
            // No node lists a GRES that is not consumed.
            if self.cluster.kinds.iter().any(|it| it.resources.get(Family::Gres, name) > 0) {
                resources.add(Family::Gres, name, self.count(gres, nodes));
            }
        }
        if kind.shares_gpus {
            return resources;
        }
        for gpu in &self.request.gpus {
            let types = kind.resources.iter().filter(|it| it.0 == Family::Gpus);
            let given = types.filter(|it| self.takes_any_type || it.2 == kind.capacity.gpus);
            let mut add = |name: &_| resources.add(Family::Gpus, name, self.count(gpu, nodes));
            match &gpu.model {
                Some(model) => add(model),
                None => given.for_each(|(_, name, _)| add(name)),
            }
        }
        if self.takes_whole_nodes() && self.partition.gives_all_gres {
            // Of the other GRES, Slurm keeps back shards and any that are marked `explicit`.
            let mut gpus = Resources::default();
            let all = self.all_of(kind, nodes);
            all.iter().filter(|it| it.0 == Family::Gpus).for_each(|it| gpus.add(it.0, it.1, it.2));
            resources = resources.combine(&gpus, u64::max);
        }
        resources
    }

    fn all_of(&self, kind: &NodeKind, nodes: u64) -> Resources {
        kind.resources.combine(&kind.resources, |each, _| each.saturating_mul(nodes))
    }

    /// Its time limit, before any cut that `--time-min` allows.
    pub fn longest_seconds(&self) -> u64 {
        let seconds = |minutes: Option<u32>| minutes.map_or(ENDLESS, |it| u64::from(it) * 60);
        match self.request.time {
            Time::Minutes(minutes) => seconds(Some(minutes)),
            Time::Unlimited => ENDLESS,
            // The backfill scheduler gives it `MaxTime`, even where there is a default.
            Time::Unset => seconds(self.partition.max_minutes),
            // Slurm takes the default of one listed partition, wherever the job then runs.
            Time::Default => (self.request.partitions.iter())
                .filter_map(|name| self.cluster.partitions.get(name))
                .map(|listed| seconds(listed.default_minutes.or(self.partition.max_minutes)))
                .fold(ENDLESS, u64::min),
        }
    }

    fn takes_whole_nodes(&self) -> bool {
        self.request.exclusive || self.partition.unit == Unit::Node
    }

    fn tasks(&self, nodes: u64) -> u64 {
        let request = self.request;
        match request.tasks {
            tasks @ 1.. if request.fixes_tasks => tasks.into(),
            tasks => (nodes * u64::from(request.tasks_per_node.max(1))).max(tasks.into()),
        }
    }

    fn task_cpus(&self, nodes: u64) -> u64 {
        self.tasks(nodes).saturating_mul(self.cpus_per_task)
    }

    /// The CPUs that it uses, before Slurm rounds them up to what it allocates.
    fn cpus(&self, nodes: u64) -> u64 {
        let request = self.request;
        if request.overcommit {
            return nodes;
        }
        // Slurm gives only as many of these CPUs as make whole tasks.
        let whole_tasks = |cpus: u64| cpus / self.cpus_per_task * self.cpus_per_task;
        let floor = match (request.tasks_per_node, &*request.gpus) {
            (0, []) => whole_tasks(self.cpus_for_memory().max(request.min_cpus_per_node.into())),
            _ => 0,
        };
        (self.task_cpus(nodes).max(whole_tasks(request.min_cpus.into())))
            .max(floor.max(1).saturating_mul(nodes))
            .max(self.gpus(nodes).saturating_mul(self.cpus_per_gpu()))
    }

    /// The CPUs on each node that `MaxMemPerCPU` asks in return for `--mem`.
    fn cpus_for_memory(&self) -> u64 {
        match (self.memory, self.partition.max_memory) {
            (Memory::PerNode(asked), Some(Memory::PerCpu(most @ 1..))) => asked.div_ceil(most),
            _ => 0,
        }
    }

    /// How many of a core's threads it can use.
    fn threads_used(&self, threads: u64) -> u64 {
        let tasks = match self.request.tasks_per_core {
            _ if self.cpus_per_gpu() > 0 => 0,
            0 => self.partition.one_task_per_core.into(),
            tasks => u64::from(tasks),
        };
        let limits =
            [self.request.threads_per_core.into(), tasks.saturating_mul(self.cpus_per_task)];
        limits.into_iter().filter(|&limit| limit > 0).fold(threads, u64::min)
    }

    fn count(&self, gres: &GresRequest, nodes: u64) -> u64 {
        let on_nodes = gres.per_node.max(gres.per_socket).saturating_mul(nodes);
        on_nodes.max(gres.per_job).max(gres.per_task.saturating_mul(self.tasks(nodes)))
    }

    fn gpus(&self, nodes: u64) -> u64 {
        self.request.gpus.iter().map(|gpu| self.count(gpu, nodes)).fold(0, u64::saturating_add)
    }

    fn per_gpu(&self, own: fn(&GresRequest) -> u64, default: u64) -> u64 {
        let each = self.request.gpus.iter().map(own);
        each.map(|own| if own > 0 { own } else { default }).min().unwrap_or(0)
    }

    fn cpus_per_gpu(&self) -> u64 {
        let has_own = self.request.cpus_per_task > 0;
        self.per_gpu(|gpu| gpu.cpus_each, self.partition.default_cpus_per_gpu * u64::from(!has_own))
    }

    fn memory_per_gpu(&self) -> u64 {
        let default = self.partition.default_memory_per_gpu;
        self.request.memory.map_or_else(|| self.per_gpu(|gpu| gpu.memory_each, default), |_| 0)
    }

    fn memory(&self, kind: &NodeKind, nodes: u64, cpus: u64, gpus: u64) -> u64 {
        let all = kind.capacity.memory.saturating_mul(nodes);
        let allocated = self.partition.allocates_memory;
        match self.memory {
            _ if self.memory_per_gpu() > 0 => gpus.saturating_mul(self.memory_per_gpu()),
            Memory::PerCpu(each) if allocated && self.takes_whole_nodes() => {
                cpus.saturating_mul(each).min(all)
            }
            Memory::PerCpu(each) => cpus.saturating_mul(each),
            Memory::PerNode(0) if allocated || self.request.memory.is_some() => all,
            Memory::PerNode(each) => nodes.saturating_mul(each),
        }
    }

    /// Whether enough of the nodes that it can use are up. `down` is ascending.
    pub fn has_nodes(&self, down: &[u32]) -> bool {
        let (request, partition) = (self.request, self.partition);
        let is_candidate = |node: &&u32| {
            partition.nodes.binary_search(node).is_ok()
                && self.kinds.iter().any(|it| Some(it.0) == self.cluster.kind_index(**node))
        };
        let is_up = |node: &&u32| down.binary_search(node).is_err();
        let lost = down.iter().chain(request.excluded_nodes.iter().filter(is_up));
        let all: u32 = self.kinds.iter().map(|(_, count)| count).sum();
        partition.starts_jobs
            && request.required_nodes.iter().all(|node| is_up(&node))
            && all as usize >= lost.filter(is_candidate).count() + self.least_nodes as usize
    }
}

fn narrow(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}
