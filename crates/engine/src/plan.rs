//! Works off the agenda in steps, each of which costs the same however many jobs wait.

use quota_policy::limit::Unit;
use quota_protocol::JobId;
use quota_protocol::token::Token;

use crate::agenda::Scan;
use crate::change::Change;
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Pending, State};
use crate::queue::QueueId;

/// The waiters that are offered a counter's room at once. If they leave it unused, each tick offers
/// it to [`STRIDE_GROWTH`] times as many more.
const FIRST_WAITERS: usize = 8;
const STRIDE_GROWTH: usize = 4;

impl Engine {
    /// Reviews one counter or queue. Returns false if none needed it. It changes no job.
    pub fn plan(&mut self) -> bool {
        if let Some(counter) = self.agenda.counters.pop() {
            self.review_counter(counter);
        } else if let Some(queue) = self.agenda.queues.pop() {
            self.review_queue(queue);
        } else {
            return false;
        }
        true
    }

    pub fn has_changes(&self) -> bool {
        !self.agenda.changes.is_empty() || !self.agenda.relabels.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.has_changes() || !self.agenda.counters.is_empty() || !self.agenda.queues.is_empty()
    }

    /// Queues take turns, so that blocking a long one keeps no other waiting. `None` does not mean
    /// that there is no further change: see [`Self::has_changes`].
    pub fn next_change(&mut self) -> Option<Change> {
        if let Some(queue) = self.agenda.changes.pop() {
            self.bring_up_to_date(queue);
            return self.change_in(queue);
        }
        let job = self.agenda.relabels.pop()?;
        self.relabel(job)
    }

    /// Lists what the passing of time has made worth a review. Call it a few times a second.
    pub fn tick(&mut self) {
        self.drop_idle_members();
        if std::mem::replace(&mut self.agenda.last_tick, self.now) != self.now {
            self.agenda.timed.keys().for_each(|&counter| self.agenda.counters.push(counter));
        }
        if self.rules().use_spare_room() && self.spare.tick(&self.cluster, &self.queues) {
            self.agenda.queues.extend(self.agenda.spare_users.iter().copied());
        }
        for (counter, scan) in std::mem::take(&mut self.agenda.scans) {
            let next = self.offer_room(counter, scan);
            let again = scan.again.then_some(Scan { after: None, again: false, ..scan });
            self.agenda.scans.extend(next.or(again).map(|scan| (counter, scan)));
        }
    }

    /// Whether a tick has more to do than follow the clock.
    pub fn needs_ticks(&self) -> bool {
        !self.agenda.scans.is_empty()
    }

    /// Plans, and takes each change as made, until nothing is left to do. For use with no Slurm.
    pub fn settle(&mut self) {
        loop {
            self.tick();
            while self.has_work() {
                while self.plan() {}
                let (id, state) = match self.next_change() {
                    Some(Change::Block(id, token)) => (id, State::Blocked(token)),
                    Some(Change::Unblock(id)) => (id, State::Ready),
                    None => continue,
                };
                self.update_pending(Pending { state, ..self.pending[&id].1 });
            }
            if !self.needs_ticks() {
                return;
            }
        }
    }

    /// What a job that has just arrived is to show if it does not fit. The engine takes it as blocked.
    pub fn token_if_blocked(&mut self, id: JobId) -> Option<Token> {
        let (queue, job) = *self.pending.get(&id).filter(|(_, job)| job.state == State::Ready)?;
        self.bring_up_to_date(queue);
        let allowance = &self.queues[queue].allowance;
        let token = allowance.token.filter(|_| allowance.most == 0)?;
        self.update_pending(Pending { state: State::Blocked(token), ..job });
        Some(token)
    }

    /// Open jobs that have set a share aside, so that others wait on what Slurm plans for them.
    pub fn open_claimants(&self) -> Vec<JobId> {
        self.agenda.timed.values().flatten().copied().collect()
    }

    /// Reviews a queue and its counters out of turn, if they are on the agenda.
    pub(crate) fn bring_up_to_date(&mut self, queue: QueueId) {
        // A review can move the queue to other lines, whose claims then bear on it.
        for _ in 0..2 {
            for index in 0..self.queues[queue].demand.len() {
                let counter = self.queues[queue].demand[index].counter;
                if self.agenda.counters.take(counter) {
                    self.review_counter(counter);
                }
            }
            if !self.agenda.queues.take(queue) {
                return;
            }
            self.review_queue(queue);
        }
    }

    fn review_counter(&mut self, id: CounterId) {
        let counter = &self.pools.counters[id];
        if counter.is_short(self.now) {
            self.lines.open(id, counter.pool);
        }
        let Some(line) = self.lines.get(id) else { return };
        let claim = counter.binds_at_start().then(|| self.claim_on(id, line)).flatten();
        let (used, bound) = (counter.used(self.now), u128::from(counter.lowest_bound()));
        // Each queue that closes has the counter reviewed again, which must not list them all again.
        let is_same = self.agenda.reviewed.insert(id, (used, claim)) == Some((used, claim));
        if (counter.binds_at_start() || used > bound) && (!is_same || counter.shares_nodes()) {
            let room = bound.saturating_sub(claim.map_or(used, |claim| claim.taken.max(used)));
            line.open_needing_more_than(room as u64).for_each(|it| self.agenda.queues.push(it));
        }
        let open_claimant = claim.filter(|it| !it.binds_borrowers).map(|it| it.rank.job);
        if open_claimant.is_some() || (counter.limit.unit() == Unit::Work && line.has_waiters()) {
            self.agenda.timed.insert(id, open_claimant);
        } else {
            self.agenda.timed.swap_remove(&id);
        }
        self.pools.counters[id].set_claim(claim);
        let first = Scan { after: None, stride: FIRST_WAITERS, again: false };
        if let Some(rest) = self.offer_room(id, first) {
            self.agenda.scans.entry(id).and_modify(|scan| scan.again = true).or_insert(rest);
        }
    }

    /// Has the next waiters reviewed if the counter has room. Returns the rest of the scan, if any.
    fn offer_room(&mut self, id: CounterId, mut scan: Scan) -> Option<Scan> {
        let counter = &self.pools.counters[id];
        let is_full =
            counter.bound().hard.is_some_and(|hard| counter.used(self.now) >= hard.into())
                && !counter.shares_nodes();
        if is_full && counter.binds_at_start() {
            return None;
        }
        let mut waiters = self.lines.get(id)?.waiters_after(scan.after);
        for place in waiters.by_ref().take(scan.stride) {
            self.agenda.queues.push(place.1);
            scan.after = Some(place);
        }
        scan.stride = scan.stride.saturating_mul(STRIDE_GROWTH);
        waiters.next().filter(|_| !is_full).map(|_| scan)
    }
}
