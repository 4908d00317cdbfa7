//! How few nodes can hold a job, and how many Slurm can give it.

use std::cmp::Reverse;

use super::candidates::{Candidate, Candidates};
use super::constraint::Constraint;
use super::demand::Demand;
use crate::cluster::{Cluster, Partition, Unit};
use crate::request::{GpuRequest, Memory};

/// See the fields of [`super::Sizing`].
pub(super) struct NodeCounts {
    pub fewest: u32,
    pub enough: u32,
    pub most: u32,
    pub possible: bool,
}

#[derive(Clone, Copy)]
enum Luck {
    Best,
    Worst,
}

impl NodeCounts {
    pub fn new(
        cluster: &Cluster,
        partition: &Partition,
        demand: &Demand,
        candidates: &Candidates,
    ) -> Self {
        let request = demand.request;
        let constraint = Constraint::of(request);
        let counted = constraint.counted_nodes();
        let least = demand.least_nodes.max(counted);
        let allowed = partition.max_nodes.unwrap_or(u32::MAX);
        // Slurm prefers the cores next to a job's GPUs, even to keeping the job on one node.
        let is_tied = !request.gpus.is_empty() && candidates.tie_gpus();
        let tasks = || demand.task_cpus(1).div_ceil(demand.cpus_per_task);
        let for_near_cores = if is_tied { tasks().try_into().unwrap_or(u32::MAX) } else { 0 };
        let most = match request.max_nodes {
            0 => most_when_open(demand).max(for_near_cores).saturating_add(counted).min(allowed),
            most => most,
        };
        let most = match demand.spreads_loosely() {
            true => most_when_loose(demand, candidates, most).min(allowed).max(most),
            false => most,
        };
        let most = most.min(candidates.count()).max(least);
        let possible = is_possible(demand, candidates, least.into(), most.into());
        if least == most || takes_no_cap(partition, demand) || is_tied && request.binds_gpus {
            return Self { fewest: most, enough: most, most, possible };
        }

        let first = |luck| {
            let fails = |nodes: u32| !holds(demand, candidates, nodes.into(), luck);
            if fails(least) { super::last_true(least, most - 1, fails) + 1 } else { least }
        };
        // Slurm lowers a cap to the job's GPUs, which could leave it too few nodes.
        let for_gpus = request.gpus.iter().map(|gpu| gpu.per_job).filter(|&gpus| gpus > 0).min();
        let cappable = |nodes: u32| for_gpus.is_none_or(|gpus| gpus >= nodes.into());
        let safe = |nodes: u32| if cappable(nodes) { nodes } else { most };
        let enough = safe(first(Luck::Worst).max(request.other_gres_nodes).min(most));
        // Slurm goes by switch or by weight first. If that fails, it tries again only without the
        // nodes that have the fewest CPUs, which may be those with the GPUs.
        let is_steered = cluster.has_topology || cluster.ranks_nodes && !request.gpus.is_empty();
        let has_its_pick = !is_steered
            && !request.in_reservation
            && !request.other_gres
            && !request.picky
            && constraint.is_plain();
        let fewest = if has_its_pick { safe(first(Luck::Best)).min(enough) } else { enough };
        // Slurm never starts a job whose maximum is above the partition's.
        Self { fewest, enough: enough.min(allowed).max(fewest), most, possible }
    }
}

/// Under a cap Slurm might never start the job, or might not keep to the cap.
fn takes_no_cap(partition: &Partition, demand: &Demand) -> bool {
    let request = demand.request;
    // On one node, Slurm holds a job to `--ntasks-per-gpu`, and finds cores beside its GRES for
    // all of its tasks at once.
    let tasks_for_gpus = demand.gpus(1).saturating_mul(request.tasks_per_gpu.into());
    let has_spare_tasks = (1..demand.task_cpus(1) / demand.cpus_per_task).contains(&tasks_for_gpus);
    let picks_threads = request.tasks_per_core > 0 || request.threads_per_core > 0;
    let odd_cores = request.overcommit || partition.unit == Unit::Socket && picks_threads;
    request.takes_no_cap
        || has_spare_tasks
        || odd_cores && request.has_gres()
        || demand.spreads_loosely()
}

/// With no maximum, Slurm adds nodes until the job has its CPUs and its GPUs.
fn most_when_open(demand: &Demand) -> u32 {
    let request = demand.request;
    // With no task count to stop it, Slurm spreads a job beyond the nodes that it names.
    if request.spread && request.tasks == 0 && !request.required_nodes.is_empty() {
        return u32::MAX;
    }
    let cpus = demand.task_cpus(1);
    let mut for_cpus = cpus.div_ceil(demand.min_cpus_per_node);
    if request.spread || request.tasks_per_node == 0 && demand.min_cpus_per_node < cpus {
        for_cpus = for_cpus.max(request.tasks.into()).max(cpus.div_ceil(demand.cpus_per_task));
    } else if request.tasks_per_node > 0 {
        for_cpus = for_cpus.max(request.tasks.div_ceil(request.tasks_per_node.into()).into());
    }
    if cpus > demand.cpus_per_task && may_get_less_than_its_floor(demand) {
        let wanted = if demand.has_broken_tasks() { cpus } else { demand.min_cpus };
        let nodes = wanted.div_ceil(demand.task_cpus_per_node());
        for_cpus =
            for_cpus.max(if request.tasks > 0 { nodes.min(request.tasks.into()) } else { nodes });
    }
    let for_gpus = request.gpus.iter().map(|gpu| gpu.per_job.div_ceil(gpu.per_task.max(1)));
    let most = for_gpus.fold(for_cpus, u64::max).try_into().unwrap_or(u32::MAX);
    most.max(request.other_gres_nodes)
}

/// Slurm groups nodes by their free GPUs, and takes one of every group even past the job's maximum.
/// Once past it, it goes on until the job has all that it needs.
fn most_when_loose(demand: &Demand, candidates: &Candidates, most: u32) -> u32 {
    let groups = candidates.iter().map(|it| it.kind.capacity.gpus).max().unwrap_or(0);
    let further = groups.saturating_sub(1).try_into().unwrap_or(u32::MAX);
    most.max(most_when_open(demand)).saturating_add(further)
}

/// Slurm takes a node that has the job's least CPUs per node free, but counts only those that its
/// tasks can use there, and looks for the rest on further nodes.
fn may_get_less_than_its_floor(demand: &Demand) -> bool {
    let request = demand.request;
    matches!(demand.memory, Memory::PerCpu(_))
        || demand.gpus_per_task() > 0
        || demand.cpus_per_gpu > 0
        || request.other_gres
        || request.tasks_per_socket > 0
        || demand.min_cpus > demand.cpus_per_task * u64::from(request.tasks.max(1))
        || demand.has_broken_tasks()
}

fn is_possible(demand: &Demand, candidates: &Candidates, least: u64, most: u64) -> bool {
    let all = |value: &dyn Fn(&Candidate) -> u64| candidates.largest_sum(most, value);
    let request = demand.request;
    let cpus = if request.overcommit { least } else { demand.min_cpus.max(least) };
    let memory = match demand.memory {
        Memory::PerCpu(each) if demand.memory_per_gpu == 0 => each.saturating_mul(cpus),
        _ => 0,
    };
    let required: u64 = candidates.iter().filter(|it| it.required).map(|it| it.count).sum();
    u64::from(candidates.count()) >= least
        && required == request.required_nodes.len() as u64
        && all(&|it| demand.cpus_of(it.kind)) >= cpus
        && (!demand.allocates_memory || all(&|it| it.kind.capacity.memory) >= memory)
        && request.gpus.iter().all(|gpu| all(&|it| it.kind.gpus_like(gpu)) >= gpu.per_job)
}

/// Whether this many idle nodes are sure to hold the job.
fn holds(demand: &Demand, candidates: &Candidates, nodes: u64, luck: Luck) -> bool {
    let request = demand.request;
    // Each node that Slurm takes has what the job needs of every node.
    let floor = match may_get_less_than_its_floor(demand) {
        true => demand.task_cpus_per_node().max(demand.gpu_cpus_per_node()),
        false => demand.cpus_per_node(),
    };
    let cpus = |it: &Candidate| it.usable_cpus.max(floor);
    let gpus = |it: &Candidate, gpu: &GpuRequest| {
        let by_cpus = it.usable_cpus.checked_div(demand.cpus_per_gpu);
        let by_memory = it.kind.capacity.memory.checked_div(demand.memory_per_gpu);
        let by_tasks = (it.usable_cpus / demand.cpus_per_task).saturating_mul(gpu.per_task);
        let limits = [by_cpus, by_memory, (gpu.per_task > 0).then_some(by_tasks)];
        let usable = limits.into_iter().flatten().fold(it.kind.gpus_like(gpu), u64::min);
        (usable / gpu.per_task.max(1) * gpu.per_task.max(1)).max(demand.gpus_per_node(gpu))
    };
    // The best nodes are the same ones for every resource.
    let scarce = request.gpus.iter().find(|gpu| gpu.per_job > 0);
    let merit = |it: &Candidate| Reverse((scarce.map(|gpu| gpus(it, gpu)), it.usable_cpus));
    let sum = |value: &dyn Fn(&Candidate) -> u64| match luck {
        Luck::Best => candidates.sum_of_first(nodes, value, merit),
        Luck::Worst => candidates.smallest_sum(nodes, value),
    };
    let per_node = u64::from(request.tasks_per_node);
    // Unless it is held to one node, Slurm may give it no more tasks on each than CPUs for its GPUs.
    let goes_by_gpus = demand.cpus_per_gpu > 0 && nodes > 1;
    (!goes_by_gpus || demand.gpu_cpus(nodes) >= request.tasks.into())
        && (per_node == 0 || nodes * per_node >= request.tasks.into())
        && sum(&cpus) >= demand.cpus(nodes)
        && request.gpus.iter().all(|gpu| sum(&|it| gpus(it, gpu)) >= demand.gpus_of(gpu, nodes))
}
