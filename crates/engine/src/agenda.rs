//! What the planner has yet to look at.

use std::collections::VecDeque;
use std::hash::Hash;

use quota_policy::{Map, Set};
use quota_protocol::JobId;

use crate::counter::{Claim, CounterId};
use crate::job::Timestamp;
use crate::line::Place;
use crate::queue::QueueId;

/// First in, first out, with each item in it once.
#[derive(Clone, Debug)]
pub struct Worklist<T> {
    order: VecDeque<T>,
    listed: Set<T>,
}

impl<T> Default for Worklist<T> {
    fn default() -> Self {
        Self { order: VecDeque::new(), listed: Set::default() }
    }
}

impl<T: Copy + Eq + Hash> Worklist<T> {
    pub fn push(&mut self, item: T) {
        if self.listed.insert(item) {
            self.order.push_back(item);
        }
    }

    pub fn extend(&mut self, items: impl Iterator<Item = T>) {
        items.for_each(|item| self.push(item));
    }

    pub fn pop(&mut self) -> Option<T> {
        loop {
            let item = self.order.pop_front()?;
            if self.take(item) {
                return Some(item);
            }
        }
    }

    /// Takes an item out of turn. Returns whether it was listed.
    pub fn take(&mut self, item: T) -> bool {
        self.listed.swap_remove(&item)
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }
}

/// A walk down a counter's waiters, for room that the first of them have left unused.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    pub after: Option<Place>,
    pub stride: usize,
    /// More room has appeared since the walk began, so another has to follow it.
    pub again: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Agenda {
    /// Counters whose usage or line has changed.
    pub counters: Worklist<CounterId>,
    /// Queues whose allowance may be out of date.
    pub queues: Worklist<QueueId>,
    /// Queues with jobs to block or unblock.
    pub changes: Worklist<QueueId>,
    /// Blocked jobs that may show an outdated token.
    pub relabels: Worklist<JobId>,
    /// The usage and the claim with which each counter last had its open queues reviewed.
    pub reviewed: Map<CounterId, (u128, Option<Claim>)>,
    pub scans: Map<CounterId, Scan>,
    /// Counters that time alone changes, each with the open job, if any, that has a claim on it.
    pub timed: Map<CounterId, Option<JobId>>,
    /// Queues whose allowance depends on the spare room.
    pub spare_users: Set<QueueId>,
    pub last_tick: Timestamp,
}
