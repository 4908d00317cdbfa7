//! Spare room: what stays idle, node by node, once every waiting job within its soft limits is served.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use quota_policy::Map;

use crate::choice::Choice;
use crate::cluster::{Capacity, Cluster, Unavailable};
use crate::job::{Allocation, Component, Preemptible, Rank};
use crate::queue::{QueueId, Queues};
use crate::room::Room;
use crate::sizing::Sizing;

/// Up to this many nodes times queues, the survey is made again after each change. Beyond it, the
/// last one serves until the next tick.
const CHEAP_SURVEY: usize = 8192;

/// A queue costs a survey as much as this many nodes do.
const LEAST_NODES: usize = 256;

/// A survey stops after this many queues that the idle nodes do not cover.
const MOST_MISSES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    pub room: Room,
    /// How many jobs of each queue the idle nodes cover.
    pub served: Map<QueueId, u32>,
}

/// The jobs of a queue that fit their soft limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entitlement {
    pub first: Rank,
    pub jobs: u32,
    /// A bit for each of the queue's choices in which they do.
    pub choices: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Spare {
    pub unavailable: Unavailable,
    busy: Vec<Capacity>,
    /// The part of that which can be preempted, by node.
    preemptible: Map<Preemptible, Map<u32, Capacity>>,
    /// They go with the survey, each for the borrowers that would preempt the same jobs.
    pub rooms_by_preemption: RefCell<Map<Vec<Preemptible>, Arc<Room>>>,
    entitled: Map<QueueId, Entitlement>,
    survey: OnceCell<Arc<Survey>>,
    changed: bool,
    /// The survey as of the last tick.
    announced: Arc<Survey>,
}

impl Spare {
    pub fn shift_allocation(&mut self, given: &Allocation, add: bool) {
        for &(node, share) in &given.nodes {
            if self.busy.len() <= node as usize {
                self.busy.resize(node as usize + 1, Capacity::default());
            }
            let yielding = given.preemptible.map(|it| self.preemptible.entry(it).or_default());
            let yielding = yielding.map(|nodes| nodes.entry(node).or_default());
            for busy in yielding.into_iter().chain([&mut self.busy[node as usize]]) {
                *busy =
                    busy.combine(share, if add { u64::wrapping_add } else { u64::wrapping_sub });
            }
        }
        self.outdate();
    }

    pub fn busy(&self, node: u32) -> Capacity {
        self.busy.get(node as usize).copied().unwrap_or_default()
    }

    pub fn preemptible_kinds(&self) -> impl Iterator<Item = Preemptible> {
        self.preemptible.keys().copied()
    }

    /// On the nodes that are up. What a suspended job has lent to another is not to be had twice.
    pub fn preemptible_shares(
        &self,
        kind: Preemptible,
        cluster: &Cluster,
    ) -> impl Iterator<Item = (u32, Capacity)> {
        self.preemptible[&kind].iter().filter_map(|(&node, share)| {
            let all = cluster.kinds[cluster.kind_index(node)? as usize].capacity;
            let lent = self.busy(node).combine(all, u64::saturating_sub);
            let is_up = self.unavailable.down.binary_search(&node).is_err();
            is_up.then(|| (node, share.combine(lent, u64::saturating_sub)))
        })
    }

    pub fn entitled_in_order(&self) -> Vec<(QueueId, Entitlement)> {
        let mut in_order: Vec<_> = self.entitled.iter().map(|(id, it)| (*id, *it)).collect();
        in_order.sort_unstable_by_key(|(_, entitlement)| entitlement.first);
        in_order
    }

    pub fn entitle(&mut self, queue: QueueId, entitlement: Option<Entitlement>) {
        let before = match entitlement {
            Some(entitlement) => self.entitled.insert(queue, entitlement),
            None => self.entitled.swap_remove(&queue),
        };
        if before != entitlement {
            self.outdate();
        }
    }

    pub fn outdate(&mut self) {
        self.changed = true;
        if (self.entitled.len() + 1) * self.busy.len().max(LEAST_NODES) <= CHEAP_SURVEY {
            self.discard_survey();
        }
    }

    /// For a change that no earlier survey survives, such as other nodes.
    pub fn discard_survey(&mut self) {
        self.changed = true;
        self.survey.take();
        self.rooms_by_preemption.get_mut().clear();
    }

    /// Returns whether the spare room may differ from what it was at the last tick.
    pub fn tick(&mut self, cluster: &Cluster, queues: &Queues) -> bool {
        if !self.changed {
            return false;
        }
        self.discard_survey();
        self.changed = false;
        let survey = Arc::clone(self.survey(cluster, queues));
        *std::mem::replace(&mut self.announced, Arc::clone(&survey)) != *survey
            || !self.preemptible.is_empty()
    }

    pub fn survey(&self, cluster: &Cluster, queues: &Queues) -> &Arc<Survey> {
        self.survey.get_or_init(|| {
            let (mut room, mut served) = (self.idle_room(cluster), Map::default());
            let in_order = if room.is_empty() { Vec::new() } else { self.entitled_in_order() };
            for (seen, (id, entitlement)) in in_order.into_iter().enumerate() {
                if room.is_empty() || seen - served.len() == MOST_MISSES {
                    break;
                }
                let (queue, mut jobs) = (&queues[id], 0);
                for (index, choice) in queue.choices.iter().enumerate().take(64) {
                    if entitlement.choices >> index & 1 == 1 {
                        let wanted = entitlement.jobs - jobs;
                        jobs += serve(&mut room, cluster, &queue.shape, choice, wanted);
                    }
                }
                served.extend((jobs > 0).then_some((id, jobs)));
            }
            Arc::new(Survey { room, served })
        })
    }

    fn idle_room(&self, cluster: &Cluster) -> Room {
        let idle = |(node, kind): (usize, &Option<u32>)| {
            let all = kind.map(|kind| cluster.kinds[kind as usize].capacity).unwrap_or_default();
            all.combine(self.busy(node as u32), u64::saturating_sub)
        };
        let mut idle: Vec<_> = cluster.nodes.iter().enumerate().map(idle).collect();
        for &node in &self.unavailable.down {
            if let Some(idle) = idle.get_mut(node as usize) {
                *idle = Capacity::default();
            }
        }
        Room::new(idle, Arc::clone(&self.unavailable.reserved))
    }
}

/// How many jobs, up to `wanted`, the room covers in the partitions of one choice.
pub fn covers(
    room: &Room,
    cluster: &Cluster,
    shape: &[Component],
    choice: &Choice,
    wanted: u32,
) -> u32 {
    match (shape, &choice.parts[..]) {
        _ if room.is_empty() => 0,
        ([only], [part]) => {
            room.covers(&Sizing::new(cluster, &part.partition, &only.request), wanted)
        }
        _ => serve(&mut room.clone(), cluster, shape, choice, wanted),
    }
}

pub fn serve(
    room: &mut Room,
    cluster: &Cluster,
    shape: &[Component],
    choice: &Choice,
    wanted: u32,
) -> u32 {
    let mut sizings = (shape.iter().zip(&choice.parts))
        .map(|(component, part)| Sizing::new(cluster, &part.partition, &component.request));
    if shape.len() == 1 {
        return sizings.map(|sizing| room.serve(&sizing, wanted)).sum();
    }
    // A heterogeneous job starts whole or not at all.
    let mut rest = room.clone();
    let fits = wanted > 0 && sizings.all(|sizing| rest.serve(&sizing, 1) == 1);
    if fits {
        *room = rest;
    }
    fits.into()
}
