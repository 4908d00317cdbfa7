//! For each counter, the wait queues that need it: who is first, and whom a change concerns.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use quota_policy::Map;
use smallvec::SmallVec;

use crate::counter::CounterId;
use crate::job::Rank;
use crate::queue::QueueId;

/// A queue, by the rank of its first job.
pub type Place = (Rank, QueueId);

#[derive(Clone, Debug, Default)]
pub struct Line {
    pub all: BTreeSet<Place>,
    /// The queues that would get more if the counter had more room.
    waiters: BTreeSet<Place>,
    /// The queues that Slurm may start a job from, by what each job needs.
    open: BTreeSet<(u64, QueueId)>,
    /// No job in the line needs more.
    pub largest_need: u64,
}

impl Line {
    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Whether nobody waits, and any two of its jobs would fit this room.
    pub fn is_slack(&self, room: u128) -> bool {
        !self.has_waiters() && room / 2 >= self.largest_need.into()
    }

    pub fn waiters_after(&self, after: Option<Place>) -> impl Iterator<Item = Place> {
        self.waiters.range((after.map_or(Unbounded, Excluded), Unbounded)).copied()
    }

    pub fn open_needing_more_than(&self, room: u64) -> impl Iterator<Item = QueueId> {
        self.open.range((room.saturating_add(1), QueueId::default())..).map(|&(_, queue)| queue)
    }
}

/// One line that a queue stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub counter: CounterId,
    pub need: u64,
    pub waits: bool,
}

/// Every line that a queue stands in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub first: Rank,
    pub open: bool,
    pub entries: SmallVec<[Entry; 4]>,
}

#[derive(Clone, Debug, Default)]
pub struct Lines {
    lines: Map<CounterId, Line>,
    listings: Map<QueueId, Listing>,
}

impl Lines {
    pub fn get(&self, counter: CounterId) -> Option<&Line> {
        self.lines.get(&counter)
    }

    pub fn counters_of(&self, queue: QueueId) -> impl Iterator<Item = CounterId> {
        self.listings.get(&queue).into_iter().flat_map(|it| &it.entries).map(|it| it.counter)
    }

    /// Moves a queue to where it now stands, and calls `changed` for each line that this changes.
    pub fn list(
        &mut self,
        queue: QueueId,
        listing: Option<Listing>,
        mut changed: impl FnMut(CounterId, &Line),
    ) {
        if self.listings.get(&queue) == listing.as_ref() {
            return;
        }
        if let Some(Listing { first, entries, .. }) = self.listings.swap_remove(&queue) {
            for Entry { counter, need, .. } in entries {
                let line = &mut self.lines[&counter];
                line.all.remove(&(first, queue));
                line.waiters.remove(&(first, queue));
                line.open.remove(&(need, queue));
                if line.all.is_empty() {
                    line.largest_need = 0;
                }
                changed(counter, line);
            }
        }
        let Some(listing) = listing else { return };
        for &Entry { counter, need, waits } in &listing.entries {
            let line = self.lines.entry(counter).or_default();
            line.all.insert((listing.first, queue));
            line.waiters.extend(waits.then_some((listing.first, queue)));
            line.open.extend(listing.open.then_some((need, queue)));
            line.largest_need = line.largest_need.max(need);
            changed(counter, line);
        }
        self.listings.insert(queue, listing);
    }
}
