//! Reviews one wait queue: how many of its jobs Slurm may see, and which lines it stands in.

use quota_policy::limit::{Limit, Scope};
use quota_protocol::token::{Token, Word};
use smallvec::SmallVec;

use crate::choice::Choice;
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::judge::{Judgement, best};
use crate::line::{Entry, Listing};
use crate::queue::{Allowance, QueueId};
use crate::spare::Entitlement;
use crate::verdict::Verdict;

/// Jobs of one shape that are unblocked beyond those that could start.
const LOOK_AHEAD: u64 = 2;

/// The most jobs of one shape that are unblocked at a time while others have to stay blocked.
const MOST_UNBLOCKED: u64 = 1024;

/// When a queue's token changes, this many of its jobs show that at once. The sweep does the rest.
const RELABELLED_AT_ONCE: usize = 32;

/// What `queued` leaves a queue.
struct Places {
    /// Open jobs, with those that idle nodes cover.
    most: u64,
    covered: u64,
    counter: Option<CounterId>,
}

impl Engine {
    pub(crate) fn review_queue(&mut self, id: QueueId) {
        let Some(first) = self.queues[id].first() else {
            self.set_places(id, 0);
            self.spare.entitle(id, None);
            return self.list(id, None);
        };
        self.open_lines_for_places(id);
        let judgements = self.judge_queue(id);
        if self.rules().use_spare_room() {
            self.spare.entitle(id, self.entitlement(id, &judgements));
            let queued = self.queued_counters_of(id).next().is_some();
            let mut fitting = judgements.iter().filter(|it| it.check.fits_hard_limits());
            if fitting.any(|it| queued || !it.check.soft.is_empty()) {
                self.agenda.spare_users.insert(id);
            } else {
                self.agenda.spare_users.swap_remove(&id);
            }
        }
        let (allowance, limited_by) = self.allowance(id, &judgements);
        let entries = self.entries(id, &judgements, limited_by);
        let listing = Listing { first, open: allowance.verdict.admits(), entries };
        self.list(id, Some(listing));
        self.set_places(id, allowance.places);

        let queue = &mut self.queues[id];
        if allowance.verdict.admits() && !queue.allowance.verdict.admits() {
            queue.opened = self.now;
        }
        queue.has_waited |= !queue.blocked.is_empty();
        if allowance.token != queue.allowance.token {
            let first_blocked = queue.blocked.iter().take(RELABELLED_AT_ONCE);
            first_blocked.for_each(|rank| self.agenda.relabels.push(rank.job));
            let is_more = queue.blocked.len() > RELABELLED_AT_ONCE;
            self.relabellings = self.relabellings.wrapping_add(is_more.into());
        }
        queue.allowance = allowance;
        if self.change_in(id).is_some() {
            self.agenda.changes.push(id);
        }
    }

    /// Moves a queue to where it now stands. Who is in line matters only where room is short.
    pub(crate) fn list(&mut self, id: QueueId, listing: Option<Listing>) {
        if self.lines.listing(id) == listing.as_ref() {
            return;
        }
        for entry in listing.iter().flat_map(|it| &it.entries) {
            let counter = &mut self.pools.counters[entry.counter];
            counter.largest_need = counter.largest_need.max(entry.need);
            if (entry.waits || counter.is_short(self.now))
                && self.lines.open(entry.counter, counter.pool)
            {
                self.agenda.counters.push(entry.counter);
            }
        }
        self.lines.list(id, listing, |counter_id, line| {
            let counter = &self.pools.counters[counter_id];
            if counter.claim().is_some() || !line.is_slack(counter.room(self.now)) {
                self.agenda.counters.push(counter_id);
            }
        });
    }

    /// Who gets the places of `queued` depends on its line, so that has to be there first.
    fn open_lines_for_places(&mut self, id: QueueId) {
        let queue = &self.queues[id];
        for need in &queue.demand {
            let counter = &self.pools.counters[need.counter];
            if counter.limit == Limit::Queued
                && counter.room(self.now) < queue.tasks.waiting().into()
                && self.lines.open(need.counter, counter.pool)
            {
                self.agenda.counters.push(need.counter);
            }
        }
    }

    fn entitlement(&self, id: QueueId, judgements: &[Judgement]) -> Option<Entitlement> {
        let queue = &self.queues[id];
        if queue.is_delayed {
            return None;
        }
        let within = (0..64).zip(judgements).filter(|(_, it)| it.verdict == Verdict::Admit);
        let slots = within.clone().map(|(_, it)| it.check.soft_slots.0).max()?;
        Some(Entitlement {
            first: queue.first()?,
            jobs: slots.min(queue.tasks.waiting()).try_into().unwrap_or(u32::MAX),
            choices: within.map(|(index, _)| 1 << index).sum(),
        })
    }

    /// Also returns the counter that keeps some of the queue's jobs blocked although its first fits.
    fn allowance(&self, id: QueueId, judgements: &[Judgement]) -> (Allowance, Option<CounterId>) {
        let queue = &self.queues[id];
        let (mut verdict, waiting) = (best(judgements), queue.tasks.waiting());
        let fitting = queue.choices.iter().zip(judgements).filter(|(_, it)| it.verdict.admits());
        let slots = fitting.clone().map(|(_, it)| it.check.slots).max().unwrap_or((0, None));
        let places = fitting.map(|(choice, _)| self.places(id, choice)).max_by_key(|it| it.most);
        let Places { most, covered, counter } =
            places.unwrap_or(Places { most: 0, covered: 0, counter: None });
        let places = most.min(waiting).saturating_sub(covered);
        if !self.enforces() || judgements.is_empty() {
            let (wanted, most) = (u64::MAX, u64::MAX);
            return (
                Allowance { verdict: Verdict::Admit, token: None, wanted, most, places },
                None,
            );
        }
        if let (0, Some(counter)) = (most, counter) {
            verdict = Verdict::Wait(self.queued_breach(counter));
        }
        let look_ahead = if self.no_look_ahead { 0 } else { LOOK_AHEAD };
        let by_slots =
            if slots.0 >= waiting { u64::MAX } else { slots.0.min(MOST_UNBLOCKED) + look_ahead };
        let (wanted, limited_by) =
            if most < by_slots { (most, counter) } else { (by_slots, slots.1) };
        let limited_by = limited_by.filter(|_| wanted < waiting);
        let token = match limited_by.map(|id| &self.pools.counters[id]) {
            _ if !verdict.admits() => self.token(&verdict),
            Some(it) => {
                let soft = !it.binds_at_start() && Some(it.lowest_bound()) != it.bound().hard;
                Some(Token::Limit {
                    scope: it.scope,
                    limit: Word::of(it.limit),
                    soft,
                    too_large: false,
                })
            }
            None => None,
        };
        (Allowance { verdict, token, wanted, most, places }, limited_by.or(counter))
    }

    /// `queued` goes to the first jobs in line. A job that idle nodes cover takes no place.
    fn places(&self, id: QueueId, choice: &Choice) -> Places {
        let queue = &self.queues[id];
        let (first, waiting) = (queue.first(), queue.tasks.waiting());
        let free = |counter_id: CounterId| {
            let counter = &self.pools.counters[counter_id];
            let bound = counter.lowest_bound();
            let others = counter.pending.saturating_sub(queue.allowance.places.into());
            if others + u128::from(waiting) <= bound.into() {
                return u64::MAX;
            }
            let line = self.lines.get(counter_id).into_iter().flat_map(|line| &line.all);
            let mut ahead = line.take_while(|it| Some(it.0) < first).filter(|it| it.1 != id);
            let take = |left: u64, &(_, other): &(_, QueueId)| {
                left.checked_sub(self.queues[other].allowance.places).filter(|&left| left > 0)
            };
            ahead.try_fold(bound, take).unwrap_or(0)
        };
        let fewest = self.queued_counters(choice).map(|id| (free(id), id)).min();
        let Some((free, counter)) = fewest else {
            return Places { most: u64::MAX, covered: 0, counter: None };
        };
        let covered = self.covered(Some(id), &queue.shape, choice, waiting);
        let most = free.saturating_add(covered);
        Places { most, covered, counter: (most < waiting).then_some(counter) }
    }

    /// A queue that fails its owner's limits stands in no shared line.
    fn entries(
        &self,
        id: QueueId,
        judgements: &[Judgement],
        limited_by: Option<CounterId>,
    ) -> SmallVec<[Entry; 4]> {
        let mut entries = SmallVec::<[Entry; 4]>::with_capacity(self.queues[id].demand.len());
        for (choice, judgement) in self.queues[id].choices.iter().zip(judgements) {
            let earlier = entries.len();
            if matches!(judgement.verdict, Verdict::Never(_)) {
                continue;
            }
            let widest = if self.fails_own_limit(judgement) { Scope::User } else { Scope::Total };
            for need in &choice.needs {
                let counter = &self.pools.counters[need.counter];
                let is_submitted = counter.limit == Limit::Submitted;
                if is_submitted
                    || !counter.adds_up()
                    || !(Scope::User..=widest).contains(&counter.scope)
                {
                    continue;
                }
                let waits = limited_by == Some(need.counter)
                    || judgement.check.breaches().any(|it| it.counter == need.counter);
                match entries[..earlier].iter_mut().find(|entry| entry.counter == need.counter) {
                    Some(it) => (it.need, it.waits) = (it.need.max(need.amount), it.waits || waits),
                    None => entries.push(Entry { counter: need.counter, need: need.amount, waits }),
                }
            }
        }
        entries
    }
}
