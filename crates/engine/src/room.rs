//! Fitting jobs into idle resources, node by node.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::cluster::Capacity;
use crate::sizing::Sizing;

/// Idle resources by node index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Room {
    idle: Vec<Capacity>,
    nodes_with_cpus: usize,
    reserved: Arc<[u32]>,
    /// Nodes on which a job has been served.
    promised: Vec<u32>,
}

#[derive(Default)]
struct Placement {
    jobs: u32,
    taken: SmallVec<[(u32, Capacity, u64); 4]>,
}

impl Room {
    /// `reserved` is the nodes of running reservations, ascending.
    pub fn new(idle: Vec<Capacity>, reserved: Arc<[u32]>) -> Self {
        let nodes_with_cpus = idle.iter().filter(|node| node.cpus > 0).count();
        Self { idle, nodes_with_cpus, reserved, promised: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes_with_cpus == 0
    }

    pub fn add(&mut self, node: u32, share: Capacity) {
        if let Some(idle) = self.idle.get_mut(node as usize) {
            self.nodes_with_cpus += usize::from(idle.cpus == 0 && share.cpus > 0);
            *idle = idle.combine(share, u64::saturating_add);
        }
    }

    /// How many jobs of this size fit, up to `wanted`.
    pub fn covers(&self, sizing: &Sizing, wanted: u32) -> u32 {
        self.place(sizing, wanted).jobs
    }

    /// Takes the room for up to `wanted` jobs of this size, and says how many fit.
    pub fn serve(&mut self, sizing: &Sizing, wanted: u32) -> u32 {
        let Placement { jobs, taken } = self.place(sizing, wanted);
        for (node, share, times) in taken {
            let idle = &mut self.idle[node as usize];
            *idle = idle.combine(share, |idle, share| idle - share * times);
            self.nodes_with_cpus -= usize::from(idle.cpus == 0);
            self.promised.push(node);
        }
        jobs
    }

    /// The nodes on which a job of this size would take what others have been served.
    pub fn contested_by(&self, sizing: &Sizing) -> impl Iterator<Item = u32> {
        self.promised.iter().copied().filter(|&node| {
            let kind = sizing.cluster.kind_index(node);
            let share = kind.and_then(|kind| sizing.share_of(kind, sizing.most_nodes));
            share.is_some_and(|share| times_held(self.idle[node as usize], share) == 0)
        })
    }

    fn place(&self, sizing: &Sizing, wanted: u32) -> Placement {
        if self.is_empty() || wanted == 0 || !sizing.partition.starts_jobs {
            return Placement::default();
        }
        let most = sizing.most_nodes.min(self.nodes_with_cpus as u32).max(sizing.least_nodes);
        let doubled = |&nodes: &u32| (nodes < most).then(|| nodes.saturating_mul(2).min(most));
        let mut counts: SmallVec<[u32; 4]> =
            std::iter::successors(Some(sizing.least_nodes), doubled).collect();
        if sizing.request.max_nodes > 0 {
            // Slurm gives a range as many nodes as it can.
            counts.reverse();
        }
        let mut tries = counts.into_iter().map(|nodes| self.place_on(sizing, nodes, wanted));
        tries.find(|placement| placement.jobs > 0).unwrap_or_default()
    }

    /// First fit, with each job spread evenly over `nodes` nodes.
    fn place_on(&self, sizing: &Sizing, nodes: u32, wanted: u32) -> Placement {
        let request = sizing.request;
        let mut shares = SmallVec::<[(u32, Option<Capacity>); 4]>::new();
        let mut fit = |node: u32| {
            let idle = *self.idle.get(node as usize).filter(|idle| idle.cpus > 0)?;
            if !self.reserved.is_empty()
                && self.reserved.binary_search(&node).is_ok() != request.in_reservation
            {
                return None;
            }
            let kind = sizing.cluster.kind_index(node)?;
            let known = shares.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
                shares.push((kind, sizing.share_of(kind, nodes)));
                shares.len() - 1
            });
            let share = shares[known].1?;
            Some((node, share, times_held(idle, share))).filter(|&(_, _, times)| times > 0)
        };
        let required = &request.required_nodes;
        // The nodes in use, each with the jobs that it has room for and the jobs placed before it joined.
        let chosen: Option<SmallVec<[_; 4]>> =
            required.iter().map(|&node| Some((fit(node)?, 0))).collect();
        let Some(mut chosen) = chosen else { return Placement::default() };
        let free_choice = |node: &u32| {
            required.binary_search(node).is_err()
                && request.excluded_nodes.binary_search(node).is_err()
        };
        let mut others = sizing.partition.nodes.iter().copied().filter(free_choice).filter_map(fit);
        let (mut placed, mut taken) = (0, SmallVec::new());
        while placed < u64::from(wanted) {
            let missing = (nodes as usize).saturating_sub(chosen.len());
            chosen.extend(others.by_ref().take(missing).map(|node| (node, placed)));
            let next_full = chosen.iter().map(|&((_, _, room), since)| since + room).min();
            let Some(next_full) = next_full.filter(|_| chosen.len() >= nodes as usize) else {
                break;
            };
            placed = next_full.min(wanted.into());
            let is_full =
                |&((_, _, room), since): &((u32, Capacity, u64), u64)| since + room == placed;
            if chosen.iter().take(required.len()).any(is_full) {
                break;
            }
            taken.extend(chosen.iter().filter(|it| is_full(it)).map(|&(node, _)| node));
            chosen.retain(|node| !is_full(node));
        }
        let used = chosen.into_iter().filter(|&(_, since)| since < placed);
        taken.extend(used.map(|((node, share, _), since)| (node, share, placed - since)));
        Placement { jobs: placed as u32, taken }
    }
}

/// How many times `share`, which has a CPU, fits.
fn times_held(idle: Capacity, share: Capacity) -> u64 {
    let times = idle.combine(share, |idle, share| idle.checked_div(share).unwrap_or(u64::MAX));
    times.cpus.min(times.memory).min(times.gpus)
}
