//! The verdict on a wait queue, in each partition that its jobs could run in.

use quota_policy::limit::{Limit, Scope};
use smallvec::SmallVec;

use crate::check::{Check, Need, Terms, check};
use crate::choice::{Choice, Part};
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Component, Rank};
use crate::queue::QueueId;
use crate::sharing::Sharing;
use crate::spare::{self, Survey};
use crate::verdict::{Breach, Refusal, Verdict};

/// The outcome for one choice.
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub check: Check,
}

pub(crate) type Judgements = SmallVec<[Judgement; 1]>;

/// A job with no partition is Slurm's to refuse.
pub(crate) fn best(judgements: &[Judgement]) -> Verdict {
    let verdicts = judgements.iter().map(|it| &it.verdict);
    verdicts.min_by_key(|verdict| verdict.severity()).cloned().unwrap_or_default()
}

impl Engine {
    pub(crate) fn terms(&self, rank: Option<Rank>) -> Terms<'static> {
        Terms { now: self.now, rank, ..Terms::default() }
    }

    pub(crate) fn survey(&self) -> &Survey {
        self.spare.survey(&self.cluster, &self.queues)
    }

    /// Checks the needs that bind as a job starts. One with ample room could change no outcome.
    pub(crate) fn check_start(&self, parts: &[Part], needs: &[Need], terms: Terms) -> Check {
        let counters = &self.pools.counters;
        let binding = needs.iter().filter(|need| {
            let counter = &counters[need.counter];
            counter.binds_at_start()
                && (counter.claim().is_some() || !counter.is_ample(need.amount, 1, terms.now))
        });
        check(counters, binding.map(|need| self.with_sharing(parts, *need)), terms)
    }

    pub(crate) fn sharing(&self, counter: CounterId) -> Sharing<'_> {
        Sharing {
            counter: &self.pools.counters[counter],
            cluster: &self.cluster,
            spare: &self.spare,
        }
    }

    fn with_sharing(&self, parts: &[Part], mut need: Need) -> Need {
        let sharing = self.sharing(need.counter);
        if sharing.counter.shares_nodes() {
            for part in parts.iter().filter(|it| it.applicable.counters.contains(&need.counter)) {
                need.shared += sharing.shared_nodes(&part.footprint, &part.size);
                need.idle_parts = need.idle_parts.max(sharing.parts_idle(&part.footprint));
            }
        }
        need
    }

    pub(crate) fn judge(
        &self,
        choice: &Choice,
        terms: Terms,
        has_spare_room: impl FnOnce() -> bool,
    ) -> Judgement {
        let check = self.check_start(&choice.parts, &choice.needs, terms);
        let verdict = match choice.refusal() {
            _ if !self.has_policy => Verdict::Never(Refusal::NoPolicy),
            _ if self.is_halted => Verdict::Never(Refusal::Halted),
            Some(refusal) => Verdict::Never(refusal.clone()),
            None => check.verdict(has_spare_room),
        };
        Judgement { verdict, check }
    }

    /// One for each of the queue's choices, for its first job.
    pub(crate) fn judge_queue(&self, id: QueueId) -> Judgements {
        let queue = &self.queues[id];
        let first = queue.first();
        let is_entitled = queue.entitled.is_some() && queue.entitled == first.map(|it| it.job);
        let judge = |choice| {
            let is_covered = || is_entitled || self.covered(Some(id), &queue.shape, choice, 1) > 0;
            self.judge(choice, self.terms(first), is_covered)
        };
        queue.choices.iter().map(judge).collect()
    }

    /// How many jobs of a shape, up to `wanted`, idle nodes cover without delaying any other.
    pub(crate) fn covered(
        &self,
        queue: Option<QueueId>,
        shape: &[Component],
        choice: &Choice,
        wanted: u64,
    ) -> u64 {
        let survey = self.survey();
        let served = queue.and_then(|id| survey.served.get(&id)).map_or(0, |&jobs| jobs.into());
        let more = wanted.saturating_sub(served).try_into().unwrap_or(u32::MAX);
        let room = self.room_by_preemption(shape, choice);
        let room = room.as_deref().unwrap_or(&survey.room);
        let covered = spare::covers(room, &self.cluster, shape, choice, more);
        wanted.min(served + u64::from(covered))
    }

    pub(crate) fn queued_counters(&self, choice: &Choice) -> impl Iterator<Item = CounterId> {
        let is_queued = |id: &CounterId| self.pools.counters[*id].limit == Limit::Queued;
        choice.needs.iter().map(|need| need.counter).filter(is_queued)
    }

    /// In any of a wait queue's choices.
    pub(crate) fn queued_counters_of(&self, id: QueueId) -> impl Iterator<Item = CounterId> {
        let is_queued = |id: &CounterId| self.pools.counters[*id].limit == Limit::Queued;
        self.queues[id].demand.iter().map(|need| need.counter).filter(is_queued)
    }

    pub(crate) fn queued_breach(&self, id: CounterId) -> Breach {
        let counter = &self.pools.counters[id];
        Breach {
            counter: id,
            used: counter.pending,
            counts_pending: true,
            asked: 1,
            soft: Some(counter.lowest_bound()) != counter.bound().hard,
            behind: None,
            rounding: None,
        }
    }

    /// Whether a job fails a limit of its owner's own, so that it has no claim on a shared pool.
    pub(crate) fn fails_own_limit(&self, judgement: &Judgement) -> bool {
        let is_own = |it: &Breach| self.pools.counters[it.counter].scope <= Scope::User;
        match judgement.verdict {
            Verdict::Admit | Verdict::Borrow(_) => false,
            Verdict::Wait(_) if judgement.check.stops.is_empty() => {
                judgement.check.soft.iter().any(is_own)
            }
            Verdict::Wait(_) => judgement.check.stops.iter().any(is_own),
            Verdict::Never(_) => true,
        }
    }
}
