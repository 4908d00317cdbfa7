//! For each counter that has run short, the wait queues that need it: who is first, and whom a change
//! concerns. Most counters never do, and have no line.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use quota_policy::Map;
use smallvec::SmallVec;

use crate::counter::{CounterId, PoolId};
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
    fn enter(&mut self, queue: QueueId, listing: &Listing, &Entry { need, waits, .. }: &Entry) {
        self.all.insert((listing.first, queue));
        self.waiters.extend(waits.then_some((listing.first, queue)));
        self.open.extend(listing.open.then_some((need, queue)));
        self.largest_need = self.largest_need.max(need);
    }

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

/// One line that a queue stands in, or would if the counter had one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub counter: CounterId,
    pub need: u64,
    pub waits: bool,
}

/// Every such line of one queue.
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
    /// Where a new line finds its queues.
    by_pool: BTreeSet<(PoolId, QueueId)>,
}

impl Lines {
    pub fn get(&self, counter: CounterId) -> Option<&Line> {
        self.lines.get(&counter)
    }

    /// Those in whose line some queue stands.
    pub fn counters(&self) -> impl Iterator<Item = CounterId> {
        self.lines.iter().filter(|(_, line)| !line.all.is_empty()).map(|(counter, _)| *counter)
    }

    /// The counters in whose lines a queue stands.
    pub fn counters_of(&self, queue: QueueId) -> impl Iterator<Item = CounterId> {
        let entries = self.listing(queue).into_iter().flat_map(|it| &it.entries);
        entries.map(|it| it.counter).filter(|counter| self.lines.contains_key(counter))
    }

    pub fn listing(&self, queue: QueueId) -> Option<&Listing> {
        self.listings.get(&queue)
    }

    pub fn shift_member(&mut self, pool: PoolId, queue: QueueId, add: bool) {
        match add {
            true => self.by_pool.insert((pool, queue)),
            false => self.by_pool.remove(&(pool, queue)),
        };
    }

    /// Every queue that draws on a pool, whether or not it stands in a line.
    pub fn members(&self, pool: PoolId) -> impl Iterator<Item = QueueId> {
        let from_first = self.by_pool.range((pool, QueueId::default())..);
        from_first.take_while(move |it| it.0 == pool).map(|it| it.1)
    }

    /// Gives a counter its line, which it then keeps. Returns false if it had one.
    pub fn open(&mut self, counter: CounterId, pool: PoolId) -> bool {
        if self.lines.contains_key(&counter) {
            return false;
        }
        let mut line = Line::default();
        for queue in self.members(pool) {
            if let Some(listing) = self.listing(queue)
                && let Some(entry) = listing.entries.iter().find(|it| it.counter == counter)
            {
                line.enter(queue, listing, entry);
            }
        }
        self.lines.insert(counter, line);
        true
    }

    /// Moves a queue to where it now stands, and calls `changed` for each line that this changes.
    pub fn list(
        &mut self,
        queue: QueueId,
        listing: Option<Listing>,
        mut changed: impl FnMut(CounterId, &Line),
    ) {
        if let Some(Listing { first, entries, .. }) = self.listings.swap_remove(&queue) {
            for Entry { counter, need, .. } in entries {
                let Some(line) = self.lines.get_mut(&counter) else { continue };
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
        for entry in &listing.entries {
            if let Some(line) = self.lines.get_mut(&entry.counter) {
                line.enter(queue, &listing, entry);
                changed(entry.counter, line);
            }
        }
        self.listings.insert(queue, listing);
    }
}
