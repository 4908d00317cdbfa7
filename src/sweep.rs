//! Goes round every record, for the changes that Slurm tells no plugin of: priorities, requeues of
//! ended jobs, suspensions and resizes.

use std::ops::Range;

use quota_engine::job::Timestamp;

/// Records to glance at in one of the governor's ticks, after a change and with none.
const AFTER_CHANGE: usize = 1024;
const WHILE_QUIET: usize = 32;

#[derive(Default)]
pub struct Sweep {
    /// It counts down, as a removal moves the last record.
    left: usize,
    /// When this lap began, and when the last complete one did.
    began: Timestamp,
    last_began: Timestamp,
}

impl Sweep {
    /// Time alone changes a few things, so the sweep never quite stops.
    pub fn pace(&self, last_change: Timestamp) -> usize {
        if last_change >= self.last_began { AFTER_CHANGE } else { WHILE_QUIET }
    }

    /// The next indexes, among `all` records. They start at 0 if they complete the lap.
    pub fn advance(&mut self, records: usize, all: usize, now: Timestamp) -> Range<usize> {
        if self.left == 0 {
            (self.left, self.began) = (all, now);
        }
        let next = self.left.saturating_sub(records)..self.left;
        self.left = next.start;
        if self.left == 0 {
            self.last_began = self.began;
        }
        next
    }
}
