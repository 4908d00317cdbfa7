//! A job as it starts: before Slurm places it, and with its real allocation.

use std::sync::Arc;

use quota_protocol::JobId;
use quota_protocol::token::Token;
use smallvec::SmallVec;

use crate::check::{Check, Terms};
use crate::choice::{self, Lesson, Part};
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Allocation, Rank, State, TimeLeft};
use crate::judge::best;
use crate::queue::{Forecast, QueueId};
use crate::size::{ENDLESS, Size};
use crate::sizing::Sizing;
use crate::verdict::Verdict;

/// How many jobs ahead in each line have their plans read before a job may pass them.
const RIVALS: usize = 4;

#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clearance {
    Go(Fit),
    /// It does not fit this partition, but does fit another of its list.
    Elsewhere,
    Block(Token),
}

/// How to narrow Slurm's choice of nodes, so that the placement fits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fit {
    pub max_nodes: Option<u32>,
    pub avoid: Vec<u32>,
}

/// One component about to start in one partition, beside the others of its job.
struct Attempt {
    queue: QueueId,
    component: usize,
    parts: SmallVec<[Part; 1]>,
    rank: Option<Rank>,
    /// What its components that have started add to the counters.
    credit: Vec<(CounterId, u128)>,
    /// It is past a soft limit even at its smallest.
    borrows: bool,
    /// It is none of the job's choices.
    is_unforeseen: bool,
}

impl Engine {
    /// Open jobs ahead of this one, whose shares it might take. Their plans should be fresh.
    pub fn rivals(&self, id: JobId) -> SmallVec<[JobId; 4]> {
        let Some(&(queue, job)) = self.pending.get(&id) else { return SmallVec::new() };
        let lines = self.lines.counters_of(queue).filter_map(|counter| self.lines.get(counter));
        let ahead = lines.flat_map(|line| line.all.range(..(job.rank, queue)).take(RIVALS));
        let open = ahead.filter(|it| it.1 != queue && !self.queues[it.1].open.is_empty());
        let mut rivals: SmallVec<_> = open.map(|(rank, _)| rank.job).collect();
        rivals.sort_unstable();
        rivals.dedup();
        rivals
    }

    /// Whether Slurm may go on to place a component of a pending job in a partition.
    pub fn clear(&mut self, id: JobId, component: usize, partition: &Arc<str>) -> Clearance {
        let Some(&(queue, _)) = self.pending.get(&id).filter(|_| self.binds(id)) else {
            return Clearance::Go(Fit::default());
        };
        // A heterogeneous job is judged whole before its first component starts.
        if !self.running.contains_key(&id) {
            self.bring_up_to_date(queue);
            let judgements = self.judge_queue(queue);
            let verdict = best(&judgements);
            if let Some(token) = self.token(&verdict).filter(|_| !verdict.admits()) {
                self.agenda.queues.push(queue);
                return Clearance::Block(token);
            }
            let mut here = (self.queues[queue].choices.iter().zip(&judgements))
                .filter(|(choice, _)| choice.parts[component].partition == *partition)
                .peekable();
            if here.peek().is_some() && !here.any(|(_, it)| it.verdict.admits()) {
                return Clearance::Elsewhere;
            }
        }
        let attempt = self.attempt(id, queue, component, partition);
        match attempt.is_unforeseen && !self.verdict_with(&attempt, attempt.own().size).admits() {
            true => Clearance::Elsewhere,
            false => Clearance::Go(self.fit(&attempt)),
        }
    }

    /// Whether every placement in every one of its partitions would fit, with nothing narrowed.
    pub fn is_sure_to_fit(&self, id: JobId) -> bool {
        let Some(&(queue, job)) = self.pending.get(&id).filter(|_| self.binds(id)) else {
            return true;
        };
        let (queue, terms) = (&self.queues[queue], self.terms(Some(job.rank)));
        queue.choices.iter().all(|choice| {
            let mut parts = choice.parts.clone();
            for (part, component) in parts.iter_mut().zip(queue.shape.iter()) {
                part.size = Sizing::new(&self.cluster, &part.partition, &component.request).most();
            }
            let (least, most) =
                (self.check_parts(&choice.parts, terms), self.check_parts(&parts, terms));
            choice.refusal().is_none()
                && most.fits_hard_limits()
                && (most.soft.is_empty() || !least.soft.is_empty())
        })
    }

    /// The guarantee: checks a real allocation, which is not counted until [`Self::start`].
    /// `id` is the pending job's, so for an array's task that of the array.
    ///
    /// Returns the seconds that it may run for if `--time-min` lets its time be cut to fit. After an
    /// error the engine takes the job to be of this size, so the same placement is not tried again.
    pub fn admit(&mut self, id: JobId, given: &Allocation) -> Result<Option<u64>, Verdict> {
        let Some(&(queue, job)) = self.pending.get(&id) else { return Ok(None) };
        if job.state == State::Waived {
            return Ok(None);
        }
        self.bring_up_to_date(queue);
        let attempt = self.attempt(id, queue, given.component, &given.partition);
        let sizing = self.sizing(&attempt);
        // Backfill starts some jobs with a shorter time limit than it then gives them.
        let mut size = Size { rounding: attempt.own().size.rounding, ..Size::of(given, self.now) };
        let longest = size.seconds.max(sizing.longest_seconds());
        size.seconds = match sizing.request.min_minutes {
            minutes @ 1.. if self.enforces() => longest.min(u64::from(minutes) * 60),
            _ => longest,
        };
        let verdict = self.verdict_with(&attempt, size);
        if !verdict.admits() {
            if self.enforces() {
                let placed = (size.nodes as u32).min(self.most_nodes(&attempt));
                self.learn(&attempt, |lesson| lesson.measured = Some((placed, size)));
            }
            return Err(verdict);
        }
        let fits = |seconds| self.verdict_with(&attempt, Size { seconds, ..size }).admits();
        if size.seconds == longest || fits(longest) {
            return Ok(None);
        }
        let minutes = |seconds: u64| (seconds / 60).try_into().unwrap_or(u32::MAX);
        let cut = last_true(minutes(size.seconds), minutes(longest), |it| fits(u64::from(it) * 60));
        Ok(Some(u64::from(cut) * 60))
    }

    /// Counts a component as running under the id `started`, which differs from `id` for an array's task.
    /// The caller says what is left of the pending job.
    pub fn start(&mut self, id: JobId, started: JobId, mut given: Allocation, cut: Option<u64>) {
        if let Some(&(queue, job)) = self.pending.get(&id) {
            self.entitle_those_passed(queue, job.rank);
            let queue = &mut self.queues[queue];
            (queue.forecast, queue.opened) = (Forecast::Unknown, self.now);
            queue.has_waited = !queue.blocked.is_empty();
            let request = &queue.shape[given.component].request;
            let longest = Sizing::new(&self.cluster, &given.partition, request).longest_seconds();
            let seconds = cut.unwrap_or(longest);
            if seconds != ENDLESS && (cut.is_some() || seconds > given.time_left.seconds(self.now))
            {
                given.time_left = TimeLeft::Until(self.now + seconds);
            }
        }
        let earlier = self.allocations(started).iter().filter(|it| it.component != given.component);
        let allocations = earlier.cloned().chain([given.clone()]).collect();
        self.set_running(started, allocations);
    }

    /// Slurm has found the job impossible under a [`Fit`], so that one is not used again.
    pub fn note_unplaceable(
        &mut self,
        id: JobId,
        component: usize,
        partition: &Arc<str>,
        fit: &Fit,
    ) {
        let Some(&(queue, _)) = self.pending.get(&id) else { return };
        let attempt = self.attempt(id, queue, component, partition);
        self.learn(&attempt, |lesson| match fit.max_nodes {
            Some(nodes) if fit.avoid.is_empty() => lesson.least_nodes = nodes + 1,
            _ => lesson.unsteerable = true,
        });
    }

    fn binds(&self, id: JobId) -> bool {
        self.enforces() && self.pending[&id].1.state != State::Waived
    }

    /// A job that borrows may take a soft limit from an open job ahead of it, which keeps its right.
    fn entitle_those_passed(&mut self, queue: QueueId, rank: Rank) {
        if !matches!(self.queues[queue].allowance.verdict, Verdict::Borrow(_)) {
            return;
        }
        for counter in self.lines.counters_of(queue) {
            let claim = self.pools.counters[counter].claim.filter(|claim| claim.rank < rank);
            if let Some((passed, job)) = claim.and_then(|it| self.pending.get(&it.rank.job))
                && self.queues[*passed].allowance.verdict == Verdict::Admit
            {
                self.queues[*passed].entitled = Some(job.rank.job);
            }
        }
    }

    fn attempt(
        &mut self,
        id: JobId,
        queue: QueueId,
        component: usize,
        partition: &Arc<str>,
    ) -> Attempt {
        let (choices, first) = (&self.queues[queue].choices, self.queues[queue].first());
        let here = choices.iter().filter(|choice| choice.parts[component].partition == *partition);
        let chosen = match choices.len() {
            1 => choices.first(),
            _ => (here
                .min_by_key(|it| self.judge(it, self.terms(first), || true).verdict.severity()))
            .or(choices.first()),
        };
        let mut parts = chosen.map(|choice| choice.parts.clone()).unwrap_or_default();
        let shape = Arc::clone(&self.queues[queue].shape);
        let is_unforeseen = parts.get(component).is_none_or(|part| part.partition != *partition);
        if is_unforeseen {
            // Slurm can start a job in a partition that it has left while backfill paused.
            let sizing = Sizing::new(&self.cluster, partition, &shape[component].request);
            let part = Part {
                partition: Arc::clone(partition),
                applicable: self.pools.applicable(&shape[component].owner, partition),
                size: sizing.least(sizing.least_nodes),
            };
            parts.resize(shape.len(), part.clone());
            parts[component] = part;
        }
        let mut credit = Vec::new();
        if let Some(running) = self.running.get(&id) {
            credit
                .extend(running.loads.iter().map(|(counter, load)| (*counter, load.at(self.now))));
            for given in running.allocations.iter().filter(|it| it.component < shape.len()) {
                let applicable = self.pools.applicable(&given.owner, &given.partition);
                let (partition, size) = (Arc::clone(&given.partition), Size::of(given, self.now));
                if given.component != component {
                    parts[given.component] = Part { partition, applicable, size };
                }
            }
        }
        let rank = first.filter(|_| credit.is_empty());
        let terms = Terms { credit: &credit, ..self.terms(rank) };
        let borrows =
            self.rules().use_spare_room() && !self.check_parts(&parts, terms).soft.is_empty();
        Attempt { queue, component, parts, rank, credit, borrows, is_unforeseen }
    }

    fn sizing(&self, attempt: &Attempt) -> Sizing<'_> {
        let request = &self.queues[attempt.queue].shape[attempt.component].request;
        Sizing::new(&self.cluster, &attempt.own().partition, request)
    }

    fn lesson(&self, attempt: &Attempt) -> Lesson {
        self.queues[attempt.queue].lessons.get(attempt.component, &attempt.own().partition)
    }

    fn learn(&mut self, attempt: &Attempt, change: impl FnOnce(&mut Lesson)) {
        let (mut lesson, partition) = (self.lesson(attempt), &attempt.own().partition);
        change(&mut lesson);
        self.change_lessons(attempt.queue, |all| all.set(attempt.component, partition, lesson));
    }

    fn check_parts(&self, parts: &[Part], terms: Terms) -> Check {
        self.check_start(&choice::needs(parts, &self.pools.counters, &self.cluster), terms)
    }

    fn verdict_with(&self, attempt: &Attempt, size: Size) -> Verdict {
        let mut parts = attempt.parts.clone();
        parts[attempt.component].size = size;
        let needs = choice::needs(&parts, &self.pools.counters, &self.cluster);
        let choice = choice::Choice { parts, needs };
        let terms = Terms { credit: &attempt.credit, ..self.terms(attempt.rank) };
        // When enforcing, `clear` has just found the spare room. An audit has yet to look.
        let shape = &self.queues[attempt.queue].shape;
        let has_spare_room = || match self.enforces() {
            true => attempt.borrows,
            false => self.covered(Some(attempt.queue), shape, &choice, 1) > 0,
        };
        self.judge(&choice, terms, has_spare_room).verdict
    }

    /// The most nodes on which the job fits.
    fn most_nodes(&self, attempt: &Attempt) -> u32 {
        let (sizing, lesson) = (self.sizing(attempt), self.lesson(attempt));
        let fits = |nodes| self.verdict_with(attempt, lesson.size_on(&sizing, nodes)).admits();
        match (lesson.least_nodes(&sizing), sizing.most_nodes) {
            (least, most) if least == most || fits(most) => most,
            (least, most) => last_true(least, most, fits),
        }
    }

    fn fit(&self, attempt: &Attempt) -> Fit {
        let (sizing, nodes) = (self.sizing(attempt), self.most_nodes(attempt));
        let mut fit =
            Fit { max_nodes: (nodes < sizing.most_nodes).then_some(nodes), avoid: Vec::new() };
        if self.lesson(attempt).unsteerable {
            return fit;
        }
        if sizing.kinds.len() > 1 {
            self.steer_by_kind(attempt, &sizing, nodes, &mut fit);
        }
        if attempt.borrows && self.queues[attempt.queue].entitled.is_none() {
            fit.avoid.extend(self.survey().room.contested_by(&sizing));
        }
        fit.avoid.retain(|node| sizing.request.required_nodes.binary_search(node).is_err());
        fit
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

impl Attempt {
    fn own(&self) -> &Part {
        &self.parts[self.component]
    }
}

/// The last count in `least..=most` for which `test` holds, given that it does for `least` and not
/// again once it has failed.
fn last_true(mut least: u32, mut most: u32, mut test: impl FnMut(u32) -> bool) -> u32 {
    while least < most {
        let middle = least + (most - least).div_ceil(2);
        if test(middle) { least = middle } else { most = middle - 1 }
    }
    least
}
