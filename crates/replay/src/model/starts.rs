//! A job from its real start on: blocked, started and ended.

use std::cmp::Reverse;

use quota_engine::Verdict;
use quota_engine::ledger::{Charge, CounterId, Ruling};
use quota_policy::limit::{Scope, Unit};
use quota_protocol::JobId;

use super::backlog::{LineId, Stand, Waiter};
use super::{Event, Model, spare};

impl Model<'_, '_> {
    /// The time has come at which the job really started.
    pub(super) fn arrive(&mut self, index: u32) {
        if self.pending[index as usize].is_refused {
            return;
        }
        let charge = self.books.charge(index);
        self.stop_queuing(index, &charge);
        self.pending[index as usize].blocker = self.backlog.join(self.shape(index), index);
        if self.pending[index as usize].blocker.is_none() {
            self.offer(index, &charge);
        }
    }

    /// Each heterogeneous job is a shape of its own.
    fn shape(&self, index: u32) -> usize {
        let job = self.books.job(index);
        match job.others.is_empty() {
            true => job.first.shape as usize,
            false => self.books.history.shapes.len() + job.others.start as usize,
        }
    }

    /// Judges the blocked jobs that the last changes may have made room for, the earliest first.
    pub(super) fn offer_room(&mut self) {
        while let Some((index, line, is_there)) = self.backlog.next() {
            let offer = || self.offer(index, &self.books.charge(index));
            let blocker = is_there.then(offer).flatten();
            // A job that moves to a narrower pool's line has been paid for by its move out.
            let scope = |id| self.books.ledger.counter(id).scope;
            let is_miss = self
                .counter_of(line)
                .zip(blocker)
                .is_some_and(|(here, to)| scope(to) >= scope(here));
            if self.backlog.goes_on(line, index, is_miss) {
                self.walk_on(line, index);
            }
        }
    }

    fn counter_of(&self, line: LineId) -> Option<CounterId> {
        ((line.0 as usize) < self.watches.len()).then_some(CounterId(line.0))
    }

    fn walk_on(&mut self, line: LineId, index: u32) {
        let Some(id) = self.counter_of(line) else {
            let room = self.spare[line.0 as usize - self.watches.len()].room();
            let fits = |it: &Waiter| spare::covers(room, [it.amount, it.second]);
            if room[0] > 0 {
                self.backlog.walk_on(line, index, fits);
            }
            return;
        };
        let counter = self.books.ledger.counter(id);
        let (hard, used) =
            (u128::from(counter.bound().hard.unwrap_or(u64::MAX)), counter.used(self.now));
        let (room, soft_room) = (hard.saturating_sub(used), counter.room(self.now));
        let (drains, shares_nodes) = (counter.limit.unit() == Unit::Work, counter.shares_nodes());
        if room == 0 && !drains && !shares_nodes {
            return;
        }
        self.refresh_claim(id, index + 1);
        // Only a job that ends before the claimant starts may use what that sets aside.
        let claim =
            self.books.ledger.counter(id).claim().filter(|it| it.rank.job.0 <= index && !drains);
        let (gap, beside) = claim.map_or((u64::MAX, 0), |it| {
            (it.start.saturating_sub(self.now), hard.saturating_sub(it.taken))
        });
        let mut least = u64::MAX;
        let might_fit = |it: &Waiter| {
            let (amount, room) =
                (u128::from(it.amount), if it.could_borrow { soft_room } else { room });
            least = least.min(it.amount);
            (amount <= room || shares_nodes) && (it.second <= gap || amount <= beside)
        };
        self.backlog.walk_on(line, index, might_fit);
        self.set_alarm(id, least);
    }

    /// Has the line walked again when a counter that drains has room for this amount.
    fn set_alarm(&mut self, id: CounterId, amount: u64) {
        let counter = self.books.ledger.counter(id);
        let bounds = counter.bound().hard.into_iter().chain(counter.bound().soft);
        let levels = bounds
            .filter(|_| counter.limit.unit() == Unit::Work)
            .filter_map(|it| it.checked_sub(amount));
        let times = levels.map(|level| counter.time_of_fall_to(level.into(), self.now));
        let alarm = &mut self.watches[id.0 as usize].alarm;
        if let Some(time) =
            times.filter(|&it| it > self.now && alarm.is_none_or(|set| it < set)).min()
        {
            *alarm = Some(time);
            self.events.push(Reverse((time, Event::Drained(id))));
        }
    }

    /// Works out anew what is set aside against a job, if anything has changed.
    fn refresh_claim(&mut self, id: CounterId, against: u32) {
        let watch = &mut self.watches[id.0 as usize];
        if let Some(claimant) =
            watch.claimant.filter(|&it| it < against && watch.version != self.version)
        {
            watch.version = self.version;
            let charge = self.books.charge(claimant);
            self.books.ledger.set_aside(id, Some((JobId(claimant), &charge)));
        }
    }

    fn drop_claim(&mut self, id: CounterId, index: u32) -> bool {
        let had_it = self.watches[id.0 as usize].claimant.take_if(|it| *it == index).is_some();
        if had_it {
            self.books.ledger.set_aside(id, None);
        }
        had_it
    }

    /// Judges the first job of its shape. Returns what blocks it, if anything does.
    fn offer(&mut self, index: u32, charge: &Charge) -> Option<CounterId> {
        charge.amounts().for_each(|(id, _)| self.refresh_claim(id, index));
        let ruling =
            self.books.ledger.judge_start(JobId(index), charge, || self.has_spare_room(index));
        if let (Verdict::Wait(_), Some(counter)) = (&ruling.verdict, ruling.verdict.counter()) {
            self.block(index, charge, counter, &ruling);
            return Some(counter);
        }
        self.backlog.leave(self.shape(index), index);
        match ruling.verdict.admits() {
            true => self.start(index, charge, ruling.verdict.counter()),
            false => self.refuse(index, charge, &ruling.verdict),
        }
        for (id, _) in charge.amounts() {
            if self.drop_claim(id, index) || self.backlog.was_cut_short(LineId(id.0)) {
                self.backlog.wake(LineId(id.0));
            }
        }
        None
    }

    fn block(&mut self, index: u32, charge: &Charge, counter: CounterId, ruling: &Ruling) {
        let (job, could_borrow) = (self.books.job(index), ruling.could_borrow);
        self.pending[index as usize].blocker.get_or_insert(counter);
        let amount = charge.amounts().find(|it| it.0 == counter).map_or(0, |it| it.1);
        let [cpus, gpus] = spare::amount(self.books.history.total(job));
        let waiters = [(amount, charge.seconds()), (cpus, gpus)].map(|(amount, second)| Waiter {
            amount,
            second,
            could_borrow,
        });
        let spare = could_borrow.then(|| self.spare_line(self.books.partition(job)));
        self.backlog.file(self.shape(index), index, Stand { counter, spare }, waiters);
        self.set_alarm(counter, amount);

        // Nobody can say when a job that alone exceeds a soft limit will start.
        let has_start = charge
            .amounts()
            .all(|(id, amount)| amount <= self.books.ledger.counter(id).lowest_bound());
        for (id, _) in charge.amounts().filter(|_| has_start) {
            let (counter, watch) =
                (self.books.ledger.counter(id), &mut self.watches[id.0 as usize]);
            if !counter.adds_up() || !counter.binds_at_start() {
                continue;
            }
            if counter.scope != Scope::User && ruling.fails_own_limit {
                if self.drop_claim(id, index) {
                    self.backlog.wake(LineId(id.0));
                }
            } else if watch.claimant.is_none_or(|it| index < it) {
                (watch.claimant, watch.version) = (Some(index), 0);
                self.books.ledger.set_aside(id, None);
            }
        }
    }

    fn start(&mut self, index: u32, charge: &Charge, borrows: Option<CounterId>) {
        let job = self.books.job(index);
        self.stop_waiting(index, charge);
        self.outcome.starts[index as usize] = Some(self.now);
        self.shift_running(index, charge, true);
        self.outcome.recorder.note_start(&self.books.ledger, charge);
        let seconds = self.books.run_seconds(job);
        self.events.push(Reverse((self.now + seconds, Event::End(index))));

        self.count(charge);
        self.outcome.cut_short += u64::from(seconds < job.end - job.start);
        borrows.into_iter().for_each(|id| self.outcome.tally(id).borrowed += 1);
        if let Some(id) = self.pending[index as usize].blocker.filter(|_| self.now > job.start) {
            let tally = self.outcome.tally(id);
            tally.delayed += 1;
            tally.added_wait = tally.added_wait.saturating_add(self.now - job.start);
        }
    }

    pub(super) fn end(&mut self, index: u32) {
        let job = self.books.job(index);
        let charge = self.books.charge(index);
        self.shift_running(index, &charge, false);
        charge.amounts().for_each(|(id, _)| self.backlog.wake(LineId(id.0)));
        self.backlog.wake(self.spare_line(self.books.partition(job)));
    }

    fn shift_running(&mut self, index: u32, charge: &Charge, add: bool) {
        let (job, start) =
            (self.books.job(index), self.outcome.starts[index as usize].unwrap_or(self.now));
        self.version += 1;
        self.outcome.recorder.record(&mut self.books.ledger, charge, self.now, |it| {
            it.shift_running(JobId(index), charge, start, add)
        });
        if let Some(spare) = self.spare.get_mut(self.books.partition(job)) {
            spare.shift_running(spare::amount(self.books.history.total(job)), add);
        }
    }
}
