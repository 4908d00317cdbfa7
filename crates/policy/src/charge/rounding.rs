//! The most CPUs that a job's tasks can come to, once Slurm has rounded up on each node.

use super::candidates::{Candidate, Candidates, Grain};
use super::demand::Demand;

impl Grain {
    /// What Slurm allocates on one node to a job that needs `cpus` there.
    pub(super) fn round(self, demand: &Demand, cpus: u64) -> u64 {
        self.taken(demand, cpus).div_ceil(self.used).saturating_mul(self.given)
    }

    /// `cpus`, and those that its tasks leave idle in their own cores.
    fn taken(self, demand: &Demand, cpus: u64) -> u64 {
        let tasks = cpus.div_ceil(demand.cpus_per_task);
        tasks.saturating_mul(self.per_task - demand.cpus_per_task).saturating_add(cpus)
    }
}

/// On `fewest` to `nodes` of the candidates, of which there are that many.
pub(super) fn most_cpus(demand: &Demand, candidates: &Candidates, fewest: u64, nodes: u64) -> u64 {
    // Fewer nodes can cost more, up to the last count at which the tasks may be shared unevenly.
    let uneven = (demand.cpus(fewest) - 1) / demand.cpus_per_node();
    let on_fewer = (fewest..nodes).contains(&uneven).then(|| cpus_on(demand, candidates, uneven));
    cpus_on(demand, candidates, nodes).max(on_fewer.unwrap_or(0))
}

fn cpus_on(demand: &Demand, candidates: &Candidates, nodes: u64) -> u64 {
    let request = demand.request;
    // With tasks by the GPU, the cores that Slurm binds follow the GPUs that a node has free.
    if demand.whole_nodes || request.binds_gpus && request.tasks_per_gpu > 0 {
        return candidates.largest_sum(nodes, |it| it.kind.capacity.cpus);
    }
    let for_gpus = |it: &Candidate| cpus_beside_gpus(demand, it, nodes);
    let on_each = |cpus: u64| {
        let most = |it: &Candidate| it.grain.round(demand, cpus.max(for_gpus(it)));
        candidates.largest_sum(nodes, |it| most(it).min(it.kind.capacity.cpus))
    };
    let (needed, floor) = (demand.cpus(nodes), demand.cpus_per_node());
    if nodes == 1 {
        // Slurm makes as many whole tasks of the CPUs as there is room for.
        let counts_tasks = request.gpus.is_empty() && request.tasks_per_node == 0;
        let spare = if counts_tasks { needed % demand.cpus_per_task } else { 0 };
        return on_each(needed - spare);
    }
    // Slurm deals tasks out in turn, which comes out even unless a turn is many of them.
    let turns_are_short = !request.picky && candidates.iter().all(|it| it.kind.cpus_per_core <= 2);
    let is_even = request.tasks_per_node > 0 || floor == demand.cpus_per_task || turns_are_short;
    if is_even && needed <= floor.saturating_mul(nodes) {
        return on_each(floor.div_ceil(demand.cpus_per_task).saturating_mul(demand.cpus_per_task));
    }
    // A node with few tasks is still given the floor.
    let floor = candidates.iter().map(for_gpus).fold(floor, u64::max);
    let padding = (nodes - 1).saturating_mul(floor - demand.cpus_per_task);
    let padded = needed.saturating_add(padding).max(floor.saturating_mul(nodes));
    unevenly(demand, candidates, nodes, padded).min(on_each(padded))
}

/// For a job whose CPUs go with its GPUs, Slurm sets aside whole cores on each node for the most
/// GPUs and tasks that the job might put there, whether it then does or not.
fn cpus_beside_gpus(demand: &Demand, candidate: &Candidate, nodes: u64) -> u64 {
    let (request, kind) = (demand.request, candidate.kind);
    let follows_gpus = demand.cpus_per_gpu > 0 && demand.release >= (24, 5);
    if request.gpus.is_empty() || !(follows_gpus || request.binds_gpus) {
        return 0;
    }
    let gpus = request.gpus.iter().map(|gpu| {
        let most = match (gpu.per_node, gpu.per_socket) {
            (0, 0) => {
                let others = u64::from(demand.least_nodes) - 1;
                let elsewhere = others.saturating_mul(gpu.per_task.max(1));
                demand.gpus_of(gpu, 1).saturating_sub(elsewhere)
            }
            (0, _) => u64::MAX,
            (per_node, _) => per_node,
        };
        most.max(1).min(kind.gpus_like(gpu))
    });
    let gpus: u64 = gpus.sum();
    let tasks = match (request.tasks_per_node, request.tasks) {
        (per_node @ 1.., _) => per_node.into(),
        _ if request.tasks_per_socket > 0 => u64::from(request.tasks_per_socket) * kind.sockets,
        _ if request.tasks_per_core > 0 || demand.one_task_per_core => u64::MAX,
        (_, tasks @ 1..) if tasks == 1 || nodes == 1 => tasks.into(),
        _ => u64::MAX,
    };
    let by_gpus = gpus.checked_div(demand.gpus_per_task());
    let tasks = by_gpus.map_or(tasks, |most| most.min(tasks));
    let least_tasks = match request.tasks_per_node {
        0 if nodes == 1 && request.tasks > 0 && !request.overcommit => request.tasks.into(),
        0 => u64::from(request.tasks_per_socket.max(request.tasks_per_core).max(1))
            .max(gpus.saturating_mul(request.tasks_per_gpu.into())),
        per_node => per_node.into(),
    };
    let cpus = match demand.cpus_per_gpu {
        0 => tasks.saturating_mul(demand.cpus_per_task),
        each => gpus.saturating_mul(each).max(least_tasks.saturating_mul(demand.cpus_per_task)),
    };
    // Bound GPUs may sit on different sockets, and each of those gives a core.
    let sockets = if request.binds_gpus { kind.sockets } else { 0 };
    let cores = cpus.min(kind.capacity.cpus).div_ceil(candidate.cpus_per_core).max(sockets);
    cores * candidate.cpus_per_core
}

/// When the nodes that happen to be free decide how the tasks are shared out.
fn unevenly(demand: &Demand, candidates: &Candidates, nodes: u64, cpus: u64) -> u64 {
    let grains = || candidates.iter().map(|it| it.grain);
    let most = |of: &dyn Fn(Grain) -> u64| grains().map(of).max().unwrap_or(0);
    let whole_tasks = cpus.is_multiple_of(demand.cpus_per_task) && demand.cpus_per_gpu == 0;
    // The most of its last step that the job can leave unused on one node.
    let waste = |grain: Grain| {
        grain.used - if whole_tasks { common_divisor(grain.used, grain.per_task) } else { 1 }
    };
    let task_by_task = cpus
        .div_ceil(demand.cpus_per_task)
        .saturating_mul(most(&|grain| grain.round(demand, demand.cpus_per_task)));
    let first = grains().next();
    let by_steps = match first.filter(|first| grains().all(|grain| grain == *first)) {
        Some(grain) if fills_its_cores(demand, candidates, grain, nodes) => {
            grain.round(demand, cpus).max(nodes * grain.given)
        }
        Some(grain) => {
            let steps = grain.taken(demand, cpus).saturating_add(nodes * waste(grain)) / grain.used;
            steps.saturating_mul(grain.given)
        }
        None => {
            let scaled =
                |grain: Grain, cpus: u64| cpus.saturating_mul(grain.given).div_ceil(grain.used);
            most(&|grain| scaled(grain, grain.taken(demand, cpus)))
                .saturating_add(most(&|grain| scaled(grain, nodes * waste(grain))))
        }
    };
    by_steps.min(task_by_task)
}

/// Whether Slurm hands out whole cores node by node, so that only the last can have one half used.
fn fills_its_cores(demand: &Demand, candidates: &Candidates, grain: Grain, nodes: u64) -> bool {
    let request = demand.request;
    let aims_higher = request.spread || request.max_nodes > 0 && nodes > demand.least_nodes.into();
    grain.used.is_multiple_of(grain.per_task)
        && demand.min_cpus_per_node == demand.cpus_per_task
        && !request.has_gres()
        && request.tasks_per_socket == 0
        && !(aims_higher || request.picky || request.overcommit)
        && candidates.iter().all(|it| grain.given == it.kind.cpus_per_core && !it.splits_a_core)
}

fn common_divisor(first: u64, second: u64) -> u64 {
    if second == 0 { first } else { common_divisor(second, first % second) }
}
