//! A job as it starts: before Slurm places it, and with its real allocation.

use std::sync::Arc;

use quota_protocol::JobId;
use quota_protocol::token::Token;
use smallvec::SmallVec;

use crate::attempt::Place;
use crate::engine::Engine;
use crate::job::{Allocation, Rank, State, TimeLeft};
use crate::judge::best;
use crate::queue::{Forecast, QueueId};
use crate::request::Time;
use crate::sharing::Footprint;
use crate::size::{ENDLESS, Size};
use crate::sizing::Sizing;
use crate::steering::{Fit, last_true};
use crate::verdict::{Refusal, Verdict};

/// How many jobs ahead in each line have their plans read before a job may pass them.
const RIVALS: usize = 4;

#[must_use]
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clearance {
    Go(Fit),
    /// It does not fit as Slurm is trying it, but does in another partition or on other features.
    Elsewhere,
    Block(Token),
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
    pub fn clear(&mut self, id: JobId, place: &Place) -> Clearance {
        let Some(&(queue, _)) = self.pending.get(&id).filter(|_| self.binds(id)) else {
            return Clearance::Go(Fit::default());
        };
        let mut is_foreseen = true;
        // A heterogeneous job is judged whole before its first component starts.
        if !self.running.contains_key(&id) {
            self.bring_up_to_date(queue);
            let judgements = self.judge_queue(queue);
            let verdict = best(&judgements);
            if let Some(token) = self.token(&verdict).filter(|_| !verdict.admits()) {
                self.agenda.queues.push(queue);
                return Clearance::Block(token);
            }
            let owner =
                place.owner.as_ref().unwrap_or(&self.queues[queue].shape[place.component].owner);
            let applicable = self.pools.applicable(owner, &place.partition);
            let mut here = (self.queues[queue].choices.iter().zip(&judgements))
                .filter(|(it, _)| Arc::ptr_eq(&it.parts[place.component].applicable, &applicable))
                .peekable();
            is_foreseen = here.peek().is_some();
            if is_foreseen && !here.any(|(_, it)| it.verdict.admits()) {
                return Clearance::Elsewhere;
            }
        }
        let attempt = self.attempt(id, queue, place);
        if !is_foreseen && !self.verdict_with(&attempt, attempt.own().size.clone()).admits() {
            return Clearance::Elsewhere;
        }
        let fit = self.fit(&attempt);
        let is_hopeless =
            place.is_preferred && fit != Fit::default() && self.lesson(&attempt).forgoes_preference;
        if is_hopeless { Clearance::Elsewhere } else { Clearance::Go(fit) }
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
                part.footprint = Footprint::Apart;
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
    /// Returns the seconds that it may run for if its time is to be cut, as `--time-min` or no `--time` allows. After an
    /// error the engine takes the job to be of this size, so the same placement is not tried again.
    pub fn admit(&mut self, id: JobId, given: &Allocation) -> Result<Option<u64>, Verdict> {
        let Some(&(queue, job)) = self.pending.get(&id) else {
            return if self.enforces() { Err(Verdict::Never(Refusal::Halted)) } else { Ok(None) };
        };
        if job.state == State::Waived {
            return Ok(None);
        }
        self.bring_up_to_date(queue);
        if self.fits_outright(queue, given) {
            debug_assert_eq!(self.judge_allocation(id, queue, given), Ok(None));
            return Ok(None);
        }
        self.judge_allocation(id, queue, given)
    }

    fn judge_allocation(
        &mut self,
        id: JobId,
        queue: QueueId,
        given: &Allocation,
    ) -> Result<Option<u64>, Verdict> {
        let (partition, owner) = (Arc::clone(&given.partition), Some(given.owner.clone()));
        let place = Place { component: given.component, partition, owner, is_preferred: false };
        let mut attempt = self.attempt(id, queue, &place);
        let wanted = std::mem::replace(
            &mut attempt.parts[given.component].footprint,
            Footprint::placed(given),
        );
        let sizing = self.sizing(&attempt);
        // Backfill starts some jobs with a shorter time limit than it then gives them.
        let mut size = Size { rounding: attempt.own().size.rounding, ..Size::of(given, self.now) };
        let longest = size.seconds.max(sizing.longest_seconds());
        size.seconds = match (sizing.request.min_minutes, sizing.request.time) {
            (minutes @ 1.., _) if self.enforces() => longest.min(u64::from(minutes) * 60),
            (_, Time::Default | Time::Unset) => longest.min(attempt.own().applicable.most_seconds),
            _ => longest,
        };
        let verdict = self.verdict_with(&attempt, size.clone());
        if !verdict.admits() {
            if self.enforces() {
                attempt.parts[given.component].footprint = wanted;
                // It would fit on other nodes, so steering it there has failed.
                let is_astray = self.verdict_with(&attempt, size.clone()).admits();
                let placed = (size.nodes as u32).min(self.most_nodes(&attempt));
                let is_of_type = attempt.own().applicable.limits_gpu_types
                    && self.sizing(&attempt).has_choice_of_type();
                self.learn(&attempt, |lesson| {
                    if is_of_type && !std::mem::replace(&mut lesson.takes_any_type, true) {
                        return;
                    }
                    lesson.measured = Some((placed, size));
                    lesson.unsteerable |= is_astray;
                });
            }
            return Err(verdict);
        }
        let fits = |seconds| self.verdict_with(&attempt, Size { seconds, ..size.clone() }).admits();
        if size.seconds == longest || !self.enforces() || fits(longest) {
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
            (queue.served_since, queue.is_delayed, queue.preempts_until) = (None, false, 0);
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
    pub fn note_unplaceable(&mut self, id: JobId, place: &Place, fit: &Fit) {
        let Some(&(queue, _)) = self.pending.get(&id) else { return };
        let attempt = self.attempt(id, queue, place);
        self.learn(&attempt, |lesson| match fit.max_nodes {
            _ if place.is_preferred => lesson.forgoes_preference = true,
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
            let claim = self.pools.counters[counter].claim().filter(|claim| claim.rank < rank);
            if let Some((passed, job)) = claim.and_then(|it| self.pending.get(&it.rank.job))
                && self.queues[*passed].allowance.verdict == Verdict::Admit
            {
                self.queues[*passed].entitled = Some(job.rank.job);
            }
        }
    }
}
