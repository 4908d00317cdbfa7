//! `nodes` counts distinct nodes, so a job adds nothing for those that its pool has already.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::cluster::{Capacity, Cluster};
use crate::counter::Counter;
use crate::job::Allocation;
use crate::size::{NODE_PARTS, Size};
use crate::sizing::Sizing;
use crate::spare::Spare;

/// The nodes that one component has, or could have.
#[derive(Clone, Debug, Default)]
pub enum Footprint {
    /// It is taken to share none.
    #[default]
    Apart,
    Placed(Arc<[u32]>),
    Wanted(Arc<Wanted>),
}

#[derive(Debug)]
pub struct Wanted {
    partition: Arc<str>,
    /// The least that it takes of a node of each kind.
    shares: SmallVec<[(u32, Capacity); 2]>,
    largest: Capacity,
    most_nodes: u32,
    required: Box<[u32]>,
    excluded: Box<[u32]>,
}

/// A pool's nodes, as one component finds them.
pub struct Sharing<'a> {
    pub counter: &'a Counter,
    pub cluster: &'a Cluster,
    pub spare: &'a Spare,
}

impl Footprint {
    pub fn placed(given: &Allocation) -> Self {
        Self::Placed(given.nodes.iter().map(|(node, _)| *node).collect())
    }

    pub fn wanted(sizing: &Sizing, partition: &Arc<str>) -> Self {
        let kinds = sizing.kinds.iter().map(|&(kind, _)| kind);
        let capacities = kinds.clone().map(|kind| sizing.kind(kind).capacity);
        Self::Wanted(Arc::new(Wanted {
            partition: Arc::clone(partition),
            shares: kinds.filter_map(|kind| Some((kind, sizing.least_share_of(kind)?))).collect(),
            largest: capacities.fold(Capacity::default(), |all, it| all.combine(it, u64::max)),
            most_nodes: sizing.most_nodes,
            required: sizing.request.required_nodes.clone(),
            excluded: sizing.request.excluded_nodes.clone(),
        }))
    }

    /// How much of its nodes it fills, in [`NODE_PARTS`].
    pub fn parts_filled(&self, size: &Size) -> u64 {
        let whole = size.nodes.saturating_mul(NODE_PARTS);
        match self {
            Self::Wanted(wanted) => parts(size.total, wanted.largest).max().unwrap_or(0).min(whole),
            _ => whole,
        }
    }
}

fn parts(some: Capacity, node: Capacity) -> impl Iterator<Item = u64> {
    [(some.cpus, node.cpus), (some.gpus, node.gpus)]
        .into_iter()
        .filter_map(|(some, all)| some.saturating_mul(NODE_PARTS).checked_div(all))
}

impl Sharing<'_> {
    /// How many of the component's nodes need not be new to the pool.
    pub fn shared_nodes(&self, footprint: &Footprint, size: &Size) -> u64 {
        let wanted = match footprint {
            Footprint::Apart => return 0,
            Footprint::Placed(nodes) => {
                return nodes.iter().filter(|&&node| self.counter.has_node(node)).count() as u64;
            }
            Footprint::Wanted(wanted) => wanted,
        };
        let mut idle: Vec<_> =
            self.counter.nodes().filter_map(|it| self.room(wanted, it)).collect();
        idle.sort_unstable_by_key(|room| std::cmp::Reverse((room.cpus, room.gpus)));
        let most = u64::from(wanted.most_nodes).max(size.nodes);
        let holds_it = |&new: &u64| {
            let old = &idle[..idle.len().min((most - new) as usize)];
            let all = wanted.largest.combine(wanted.largest, |each, _| each.saturating_mul(new));
            let all = old.iter().fold(all, |all, room| all.combine(*room, u64::saturating_add));
            all.cpus >= size.total.cpus && all.gpus >= size.total.gpus
        };
        let named = wanted.required.iter().filter(|&&node| !self.counter.has_node(node)).count();
        let least = size.nodes.saturating_sub(idle.len() as u64).max(named as u64);
        (least..size.nodes).find(holds_it).map_or(0, |new| size.nodes - new)
    }

    /// What is idle on those of the pool's nodes that the component could use, in [`NODE_PARTS`].
    pub fn parts_idle(&self, footprint: &Footprint) -> u64 {
        let Footprint::Wanted(wanted) = footprint else { return 0 };
        let rooms = self.counter.nodes().filter_map(|node| self.room(wanted, node));
        rooms.filter_map(|room| parts(room, wanted.largest).next()).sum()
    }

    /// The nodes to keep the component off, so that at most `allowed` of its nodes are new.
    pub fn nodes_to_avoid(&self, footprint: &Footprint, allowed: usize) -> Vec<u32> {
        let Footprint::Wanted(wanted) = footprint else { return Vec::new() };
        let partition = self.cluster.partitions.get(&wanted.partition);
        let nodes = partition.into_iter().flat_map(|it| it.nodes.iter().copied());
        let mut others: Vec<_> = nodes.filter(|&node| !self.counter.has_node(node)).collect();
        let merit = |node: &u32| {
            let is_usable = self.share(wanted, *node).is_some();
            let room = self.room(wanted, *node).map(|room| room.cpus);
            std::cmp::Reverse((wanted.required.binary_search(node).is_ok(), room, is_usable))
        };
        others.sort_by_cached_key(merit);
        others.split_off(allowed.min(others.len()))
    }

    /// `None` for a node that the component cannot have.
    fn share(&self, wanted: &Wanted, node: u32) -> Option<Capacity> {
        let kind = self.cluster.kind_index(node)?;
        let is_in = |nodes: &[u32]| nodes.binary_search(&node).is_ok();
        let has_choice = wanted.required.len() < wanted.most_nodes as usize;
        let is_usable = is_in(&self.cluster.partitions.get(&wanted.partition)?.nodes)
            && (has_choice || is_in(&wanted.required))
            && !is_in(&wanted.excluded)
            && !is_in(&self.spare.unavailable.down);
        wanted.shares.iter().find(|it| is_usable && it.0 == kind).map(|it| it.1)
    }

    /// What is idle on a node, if that is enough for the component.
    fn room(&self, wanted: &Wanted, node: u32) -> Option<Capacity> {
        let share = self.share(wanted, node)?;
        let mut all = self.cluster.kinds[self.cluster.kind_index(node)? as usize].capacity;
        let cpus = all.cpus;
        all.cpus *= 1 + u64::from(self.cluster.partitions[&wanted.partition].oversubscription);
        let mut idle = all.combine(self.spare.busy(node), u64::saturating_sub);
        idle.cpus = idle.cpus.min(cpus);
        (idle.combine(share, u64::min) == share).then_some(idle)
    }
}
