//! Narrows Slurm's choice of nodes, so that the placement fits.

use crate::attempt::Attempt;
use crate::engine::Engine;
use crate::sizing::Sizing;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fit {
    pub max_nodes: Option<u32>,
    pub avoid: Vec<u32>,
}

impl Engine {
    /// The most nodes on which the job fits.
    pub(crate) fn most_nodes(&self, attempt: &Attempt) -> u32 {
        let (sizing, lesson) = (self.sizing(attempt), self.lesson(attempt));
        let fits = |nodes| self.verdict_with(attempt, lesson.size_on(&sizing, nodes)).admits();
        match (lesson.least_nodes(&sizing), sizing.most_nodes) {
            (least, most) if least == most || fits(most) => most,
            (least, most) => last_true(least, most, fits),
        }
    }

    pub(crate) fn fit(&self, attempt: &Attempt) -> Fit {
        let (sizing, nodes) = (self.sizing(attempt), self.most_nodes(attempt));
        let mut fit =
            Fit { max_nodes: (nodes < sizing.most_nodes).then_some(nodes), avoid: Vec::new() };
        if self.lesson(attempt).unsteerable {
            return fit;
        }
        if sizing.kinds.len() > 1 {
            self.steer_by_kind(attempt, &sizing, nodes, &mut fit);
        }
        self.steer_to_shared_nodes(attempt, fit.max_nodes.unwrap_or(nodes), &mut fit);
        if attempt.borrows && self.queues[attempt.queue].entitled.is_none() {
            fit.avoid.extend(self.survey().room.contested_by(&sizing));
        }
        fit.avoid.retain(|node| sizing.request.required_nodes.binary_search(node).is_err());
        fit
    }

    /// Keeps the job to its pools' nodes, and to as many more as they have room for.
    fn steer_to_shared_nodes(&self, attempt: &Attempt, most: u32, fit: &mut Fit) {
        let own = attempt.own();
        for sharing in own.applicable.counters.iter().map(|&id| self.sharing(id)) {
            let (counter, hard) =
                (sharing.counter, sharing.counter.bound().hard.unwrap_or(u64::MAX));
            let bound = if attempt.borrows { hard } else { counter.lowest_bound() };
            let room = u128::from(bound).saturating_sub(counter.used(self.now));
            if counter.shares_nodes() && room < most.into() {
                fit.avoid.extend(sharing.nodes_to_avoid(&own.footprint, room as usize));
            }
        }
    }

    /// Keeps the job to the kinds of node, and to a number of them, on which it is sure to fit.
    fn steer_by_kind(&self, attempt: &Attempt, sizing: &Sizing, most: u32, fit: &mut Fit) {
        let (mut safe, mut safe_nodes, mut needed, mut cap) = (Vec::new(), 0, 0, most);
        for &(index, count) in &sizing.kinds {
            let kind = sizing.kind(index);
            let fits = |nodes| self.verdict_with(attempt, sizing.on(kind, nodes)).admits();
            let least = sizing.nodes_holding(kind.capacity).min(most);
            if fits(least) {
                safe.push(index);
                safe_nodes += count;
                needed = needed.max(least);
                cap = cap.min(last_true(least, most, fits));
            }
        }
        // Where only a mix of kinds could fit, the real allocation decides.
        if safe.is_empty() || safe_nodes < needed {
            return;
        }
        let nodes = cap.max(needed).max(self.lesson(attempt).least_nodes(sizing));
        fit.max_nodes = (nodes < sizing.most_nodes).then_some(nodes);
        if safe.len() < sizing.kinds.len() {
            let is_unsafe =
                |node: &&u32| self.cluster.kind_index(**node).is_some_and(|it| !safe.contains(&it));
            fit.avoid.extend(sizing.partition.nodes.iter().filter(is_unsafe));
        }
    }
}

/// The last count in `least..=most` for which `test` holds, given that it does for `least` and not
/// again once it has failed.
pub fn last_true(mut least: u32, mut most: u32, mut test: impl FnMut(u32) -> bool) -> u32 {
    while least < most {
        let middle = least + (most - least).div_ceil(2);
        if test(middle) { least = middle } else { most = middle - 1 }
    }
    least
}
