//! The jobs that a limit blocks, and which of them is worth judging next.
//!
//! Jobs go by their index in the history, which is the order of their real starts. Those of one shape
//! stand behind each other, and only the first is judged. It waits in the line of the counter that
//! stopped it, so that an event costs the same however many jobs wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Bound::{Excluded, Unbounded};

use quota_engine::ledger::CounterId;

/// How many shapes in a row a walk down a line passes over before it ends. It is the default of
/// Slurm's `default_queue_depth`.
const DEPTH: usize = 100;

/// How many jobs a walk may judge in vain. The next start or end in the pool begins another.
const MISSES: u32 = 8;

/// A counter's line, or that for one partition's spare room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineId(pub u32);

/// Enough of a job to pass it over without judging it.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    /// Of the counter; or CPUs, in a line for spare room.
    pub amount: u64,
    /// Its time limit; or GPUs, there.
    pub second: u64,
    pub could_borrow: bool,
}

/// Where the first job of a shape stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stand {
    pub counter: CounterId,
    pub spare: Option<LineId>,
}

impl Stand {
    fn lines(self) -> impl Iterator<Item = LineId> {
        [LineId(self.counter.0)].into_iter().chain(self.spare)
    }
}

#[derive(Clone, Default)]
struct Line {
    waiters: BTreeMap<u32, Waiter>,
    /// The job that the walk has come to.
    next: Option<u32>,
    misses: u32,
}

pub struct Backlog {
    lines: Vec<Line>,
    /// For each shape with blocked jobs, where they stand and which is the last.
    shapes: Vec<Option<(Stand, u32)>>,
    /// For each job, the one behind it; 0 for none, as the first job is behind no other.
    behind: Vec<u32>,
    walks: BinaryHeap<Reverse<(u32, LineId)>>,
}

impl Backlog {
    pub fn new(lines: usize, shapes: usize, jobs: usize) -> Self {
        let (lines, shapes) = (vec![Line::default(); lines], vec![None; shapes]);
        Self { lines, shapes, behind: vec![0; jobs], walks: BinaryHeap::new() }
    }

    /// Puts a job behind the blocked ones of its shape, if there are any, and says what blocks them.
    pub fn join(&mut self, shape: usize, job: u32) -> Option<CounterId> {
        let (stand, last) = self.shapes[shape].as_mut()?;
        self.behind[std::mem::replace(last, job) as usize] = job;
        Some(stand.counter)
    }

    /// Files the first job of a shape, as a waiter for each line of its stand.
    pub fn file(&mut self, shape: usize, job: u32, stand: Stand, waiters: [Waiter; 2]) {
        let before = self.shapes[shape];
        for line in before.into_iter().flat_map(|it| it.0.lines()) {
            if stand.lines().all(|it| it != line) {
                self.lines[line.0 as usize].waiters.remove(&job);
            }
        }
        self.shapes[shape] = Some((stand, before.map_or(job, |it| it.1)));
        for (line, waiter) in stand.lines().zip(waiters) {
            self.lines[line.0 as usize].waiters.insert(job, waiter);
        }
    }

    /// Takes out the first job of a shape, if it was blocked. The one behind it takes its stand.
    pub fn leave(&mut self, shape: usize, job: u32) {
        let Some((stand, _)) = self.shapes[shape] else { return };
        let next = Some(self.behind[job as usize]).filter(|&next| next > 0);
        for line in stand.lines() {
            let waiters = &mut self.lines[line.0 as usize].waiters;
            let waiter = waiters.remove(&job);
            waiters.extend(next.zip(waiter));
        }
        if next.is_none() {
            self.shapes[shape] = None;
        }
    }

    /// Begins a walk down a line.
    pub fn wake(&mut self, id: LineId) {
        let line = &mut self.lines[id.0 as usize];
        line.misses = 0;
        if let Some((&first, _)) =
            line.waiters.first_key_value().filter(|it| Some(*it.0) != line.next)
        {
            line.next = Some(first);
            self.walks.push(Reverse((first, id)));
        }
    }

    pub fn was_cut_short(&self, id: LineId) -> bool {
        self.lines[id.0 as usize].misses >= MISSES
    }

    /// The earliest job that any walk has come to, and whether it is still in that line.
    pub fn next(&mut self) -> Option<(u32, LineId, bool)> {
        loop {
            let Reverse((job, id)) = self.walks.pop()?;
            let line = &mut self.lines[id.0 as usize];
            if line.next.take_if(|next| *next == job).is_some() {
                return Some((job, id, line.waiters.contains_key(&job)));
            }
        }
    }

    /// Takes a walk on to a job that has become first in its line, as that is always judged.
    /// Returns whether it has to search further down instead.
    pub fn goes_on(&mut self, id: LineId, job: u32, is_miss: bool) -> bool {
        let line = &mut self.lines[id.0 as usize];
        line.misses += u32::from(is_miss);
        let has_more = line.waiters.last_key_value().is_some_and(|it| *it.0 > job);
        if line.next.is_some() || line.misses >= MISSES || !has_more {
            return false;
        }
        line.next = line.waiters.first_key_value().map(|it| *it.0).filter(|&first| first > job);
        self.walks.extend(line.next.map(|next| Reverse((next, id))));
        line.next.is_none()
    }

    /// Walks on to the next job that might fit.
    pub fn walk_on(&mut self, id: LineId, job: u32, mut might_fit: impl FnMut(&Waiter) -> bool) {
        let line = &mut self.lines[id.0 as usize];
        let mut rest = line.waiters.range((Excluded(job), Unbounded)).take(DEPTH);
        line.next = rest.find(|(_, waiter)| might_fit(waiter)).map(|it| *it.0);
        self.walks.extend(line.next.map(|next| Reverse((next, id))));
    }
}
