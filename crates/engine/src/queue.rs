//! Pending jobs, in wait queues of one shape each. A queue is judged once for all its jobs.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use quota_policy::Map;
use quota_protocol::JobId;
use quota_protocol::token::Token;

use crate::choice::{Choices, Demand, Lessons};
use crate::job::{Component, Pending, Rank, Shape, State, Timestamp};
use crate::verdict::Verdict;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(u32);

/// When Slurm will start a queue's first job, as far as nodes go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Forecast {
    #[default]
    Unknown,
    StartAt(Timestamp),
    /// Slurm was free to plan it and did not. That is believed until this time.
    PassedOver(Timestamp),
}

/// What the last review made of a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    pub verdict: Verdict,
    /// What its blocked jobs show.
    pub token: Option<Token>,
    /// Blocked jobs are let go until this many are open.
    pub wanted: u64,
    /// Open jobs past this many are blocked.
    pub most: u64,
    /// How many of its jobs count as `queued`.
    pub places: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub shape: Shape,
    pub lessons: Lessons,
    pub choices: Choices,
    pub demand: Box<[Demand]>,
    /// Its records, in whatever state.
    pub records: u32,
    pub tasks: Tasks,
    /// The ready jobs that Slurm is free to start.
    pub open: BTreeSet<Rank>,
    pub blocked: BTreeSet<Rank>,
    pub allowance: Allowance,
    pub forecast: Forecast,
    /// The latest that a plan has said. Backfill hides it while it plans the job.
    pub preempts_until: Timestamp,
    /// Since when idle nodes have covered its first job, which Slurm plans to start later.
    pub served_since: Option<Timestamp>,
    /// Slurm has planned that with the nodes idle, so the job waits for something else.
    pub is_delayed: bool,
    /// When its first job last became free to start.
    pub opened: Timestamp,
    /// Its first job has had to wait for a limit.
    pub has_waited: bool,
    /// This job was within its soft limits when a later one borrowed past it, and still is.
    pub entitled: Option<JobId>,
}

/// Numbers of jobs, with each task of an array as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tasks {
    pub all: u64,
    pub eligible: u64,
    pub open: u64,
    pub blocked: u64,
}

impl Tasks {
    pub fn of(job: &Pending) -> Self {
        let startable = |counts: bool| if counts { job.startable.into() } else { 0 };
        Self {
            all: job.tasks.into(),
            eligible: startable(job.is_eligible()),
            open: startable(job.state == State::Ready),
            blocked: startable(matches!(job.state, State::Blocked(_))),
        }
    }

    pub fn waiting(&self) -> u64 {
        self.open + self.blocked
    }
}

impl Queue {
    pub fn first(&self) -> Option<Rank> {
        self.open.first().into_iter().chain(self.blocked.first()).min().copied()
    }

    pub fn shift(&mut self, job: &Pending, add: bool) {
        let (own, tasks) = (Tasks::of(job), &mut self.tasks);
        for (total, count) in [
            (&mut tasks.all, own.all),
            (&mut tasks.eligible, own.eligible),
            (&mut tasks.open, own.open),
            (&mut tasks.blocked, own.blocked),
        ] {
            *total = if add { *total + count } else { *total - count };
        }
        self.records = if add { self.records + 1 } else { self.records - 1 };
        let set = match job.state {
            State::Ready => &mut self.open,
            State::Blocked(_) => &mut self.blocked,
            _ => return,
        };
        if add {
            set.insert(job.rank)
        } else {
            set.remove(&job.rank)
        };
    }
}

#[derive(Clone, Debug, Default)]
pub struct Queues {
    /// An id that is not in use has an empty queue, so an id that outlives its queue does no harm.
    slots: Vec<Queue>,
    free: Vec<QueueId>,
    by_shape: Map<Shape, QueueId>,
}

impl Queues {
    pub fn find(&self, shape: &[Component]) -> Option<QueueId> {
        self.by_shape.get(shape).copied()
    }

    pub fn ids(&self) -> impl Iterator<Item = QueueId> {
        self.by_shape.values().copied()
    }

    pub fn reserve(&mut self, queues: usize) {
        self.slots.reserve(queues);
        self.by_shape.reserve(queues);
    }

    pub fn add(&mut self, shape: Shape, now: Timestamp) -> QueueId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Queue::default());
            QueueId(self.slots.len() as u32 - 1)
        });
        self.by_shape.insert(Shape::clone(&shape), id);
        (self[id].shape, self[id].opened) = (shape, now);
        id
    }

    pub fn remove(&mut self, id: QueueId) -> Queue {
        let queue = std::mem::take(&mut self[id]);
        self.by_shape.swap_remove(&queue.shape);
        self.free.push(id);
        queue
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.slots[id.0 as usize]
    }
}

impl IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.slots[id.0 as usize]
    }
}
