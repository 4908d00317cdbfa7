//! One component about to start in one place, beside the others of its job.

use std::sync::Arc;

use quota_protocol::JobId;
use smallvec::SmallVec;

use crate::check::{Check, Terms};
use crate::choice::{self, Choice, Lesson, Part};
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Owner, Rank};
use crate::queue::QueueId;
use crate::size::Size;
use crate::sizing::Sizing;
use crate::verdict::Verdict;

/// Where Slurm is trying a component.
#[derive(Clone, Debug)]
pub struct Place {
    /// Its index in the job's shape.
    pub component: usize,
    pub partition: Arc<str>,
    /// With the QOS and reservation that Slurm has picked, if it had a choice.
    pub owner: Option<Owner>,
    /// On its `--prefer` features. Slurm then tries it again without them.
    pub is_preferred: bool,
}

pub(crate) struct Attempt {
    pub queue: QueueId,
    pub component: usize,
    pub parts: SmallVec<[Part; 1]>,
    rank: Option<Rank>,
    /// What its components that have started add to the counters.
    credit: Vec<(CounterId, u128)>,
    /// It is past a soft limit even at its smallest.
    pub borrows: bool,
}

impl Attempt {
    pub fn own(&self) -> &Part {
        &self.parts[self.component]
    }
}

impl Engine {
    pub(crate) fn attempt(&mut self, id: JobId, queue: QueueId, place: &Place) -> Attempt {
        let (shape, component) = (Arc::clone(&self.queues[queue].shape), place.component);
        let owner = place.owner.as_ref().unwrap_or(&shape[component].owner);
        let applicable = self.pools.applicable(owner, &place.partition);
        let (choices, first) = (&self.queues[queue].choices, self.queues[queue].first());
        let is_here = |it: &&Choice| Arc::ptr_eq(&it.parts[component].applicable, &applicable);
        let severity = |it: &&Choice| self.judge(it, self.terms(first), || true).verdict.severity();
        let chosen = match choices.len() {
            1 => choices.first(),
            _ => choices.iter().filter(is_here).min_by_key(severity).or(choices.first()),
        };
        let mut parts = chosen.map(|choice| choice.parts.clone()).unwrap_or_default();
        if !chosen.is_some_and(|it| is_here(&it)) {
            // A magnetic reservation, or a partition that the job has left while backfill paused.
            let sizing = Sizing::new(&self.cluster, &place.partition, &shape[component].request);
            let lesson = self.queues[queue].lessons.get(component, &place.partition);
            let part = Part::least(&sizing, &lesson, &place.partition, applicable);
            parts.resize(shape.len(), part.clone());
            parts[component] = part;
        }
        let mut credit = Vec::new();
        if let Some(running) = self.running.get(&id) {
            credit
                .extend(running.loads.iter().map(|(counter, load)| (*counter, load.at(self.now))));
            for given in running.allocations.iter().filter(|it| it.component != component) {
                if let Some(part) = parts.get_mut(given.component) {
                    *part = Part::of(given, &mut self.pools, self.now);
                }
            }
        }
        let rank = first.filter(|_| !self.running.contains_key(&id));
        let terms = Terms { credit: &credit, ..self.terms(rank) };
        let borrows =
            self.rules().use_spare_room() && !self.check_parts(&parts, terms).soft.is_empty();
        Attempt { queue, component, parts, rank, credit, borrows }
    }

    pub(crate) fn sizing(&self, attempt: &Attempt) -> Sizing<'_> {
        let request = &self.queues[attempt.queue].shape[attempt.component].request;
        self.lesson(attempt).sizing(&self.cluster, &attempt.own().partition, request)
    }

    pub(crate) fn lesson(&self, attempt: &Attempt) -> Lesson {
        self.queues[attempt.queue].lessons.get(attempt.component, &attempt.own().partition)
    }

    pub(crate) fn learn(&mut self, attempt: &Attempt, change: impl FnOnce(&mut Lesson)) {
        let (mut lesson, partition) = (self.lesson(attempt), &attempt.own().partition);
        change(&mut lesson);
        self.change_lessons(attempt.queue, |all| all.set(attempt.component, partition, lesson));
    }

    pub(crate) fn check_parts(&self, parts: &[Part], terms: Terms) -> Check {
        self.check_start(parts, &choice::needs(parts, &self.pools.counters, &self.cluster), terms)
    }

    pub(crate) fn verdict_with(&self, attempt: &Attempt, size: Size) -> Verdict {
        let mut parts = attempt.parts.clone();
        parts[attempt.component].size = size;
        let needs = choice::needs(&parts, &self.pools.counters, &self.cluster);
        let choice = Choice { parts, needs };
        let terms = Terms { credit: &attempt.credit, ..self.terms(attempt.rank) };
        // When enforcing, `clear` has just found the spare room. An audit has yet to look.
        let shape = &self.queues[attempt.queue].shape;
        let has_spare_room = || match self.enforces() {
            true => attempt.borrows,
            false => self.covered(Some(attempt.queue), shape, &choice, 1) > 0,
        };
        self.judge(&choice, terms, has_spare_room).verdict
    }
}
