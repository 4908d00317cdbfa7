//! Applies the decision to jobs that are pending already: holds what no longer fits, and releases
//! what does, oldest first.
//!
//! [`Engine::think`] needs none of Slurm's locks, and only finds the jobs that want a change.
//! [`Engine::act`] runs under the write lock, and judges each of those again on its fresh record.

use smallvec::SmallVec;

use super::Engine;
use super::agenda::{Item, Stage};
use super::ledger::{Class, Notes};
use super::step::{Hold, Step};
use super::verdict::{Decision, Grant, Order, Terms, Verdict};
use crate::job::{Age, Dependency, Family, Job, JobId, Timestamp};
use crate::policy::OnLimit;
use crate::token::Token;

/// How far into a line to look past jobs that reserve nothing.
const LOOKAHEAD: u8 = 16;

/// After this many holds, an active job is let off `queued`, and an array passes no older held job.
pub(super) const FEW_HOLDS: u8 = 2;

/// A job that has given way or yielded rests for 2 s, and twice as long each time, up to this.
const LONGEST_REST: Timestamp = 256;

/// A record, against what the engine was last told of it.
pub enum Fresh {
    Same,
    Changed(Job),
    Gone,
}

/// Slurm's job records, under the write lock.
pub trait Records {
    fn refresh(&mut self, id: JobId) -> Fresh;

    /// Carries the order out, and returns the record as it then is.
    fn apply(&mut self, order: &Order) -> Fresh;
}

impl Engine {
    /// Judges up to `steps` jobs. Returns whether more are left to judge.
    pub fn think(&mut self, steps: usize) -> bool {
        self.drop_idle_payers();
        for _ in 0..steps {
            let Some(id) = self.outdated.pop().or_else(|| self.next_to_wake()) else { break };
            self.reconsider(id);
        }
        if !self.outdated.is_empty() {
            // Judging by totals that are half old and half new could hold jobs that fit both.
            return true;
        }
        self.settle();
        self.find_passed_over_jobs();
        if self.rules().use_spare_room() {
            self.survey();
        }
        for _ in 0..steps {
            let next = self.agenda.to_judge.first().map(|item| item.stage);
            if next.is_none_or(|stage| stage == Stage::Label) && !self.has_moves() {
                self.list_turns();
            }
            let Some(&item) = self.agenda.to_judge.first() else { return false };
            if item.stage == Stage::Label && self.has_moves() {
                // Its token depends on what those moves leave.
                return false;
            }
            self.agenda.to_judge.pop_first();
            let step = self.consider(item);
            if !step.orders.is_empty() {
                self.agenda.to_change.insert(Item { stage: step.stage(item.stage), ..item });
            }
            let next = self.next_in_line(item).filter(|_| step.passable && item.depth < LOOKAHEAD);
            self.agenda.to_judge.extend(next.map(|next| Item { depth: item.depth + 1, ..next }));
        }
        true
    }

    /// Whether [`Self::act`] has anything to do.
    pub fn has_changes(&self) -> bool {
        !self.agenda.to_change.is_empty()
    }

    /// Whether [`Self::think`] has.
    pub fn has_thoughts(&self) -> bool {
        self.agenda.stirred
            || !self.agenda.to_judge.is_empty()
            || self.next_to_wake().is_some()
            || !self.outdated.is_empty()
    }

    /// Makes the next change that is still wanted, if there is one.
    pub fn act(&mut self, records: &mut impl Records) {
        let Some(item) = self.agenda.to_change.pop_first() else { return };
        let (id, next) = (item.job().id, self.next_in_line(item));
        if !matches!(item.stage, Stage::Review | Stage::Label) && self.awaits_next_round(id) {
            return;
        }
        let step = self.consider_afresh(item, records);
        if step.stage(item.stage) != item.stage {
            self.agenda.to_change.insert(Item { stage: Stage::Borrow, ..item });
            return;
        }
        let releases = step.orders.iter().any(|(order, _)| order.id == id && !order.controls.held);
        self.carry_out(step, records);
        self.agenda.to_change.extend(next.filter(|_| releases));
    }

    /// Judges one active job at once, for a hook that has the write lock.
    pub fn review(&mut self, id: JobId, records: &mut impl Records) {
        if let Some(job) = self.job(id).filter(|job| !job.controls.held) {
            let step = self.consider_afresh(Item::new(Stage::Review, job.age()), records);
            self.carry_out(step, records);
        }
    }

    /// Likewise an array's tasks that have records of their own, before its throttle lets more start.
    pub fn review_tasks(&mut self, array: JobId, records: &mut impl Records) {
        let pending = self.ledger.family(array).filter(|task| task.class != Class::Running);
        let tasks: Vec<_> = pending.map(|task| task.job.id).collect();
        for task in tasks.into_iter().rev() {
            self.review(task, records);
        }
    }

    /// Whether a review would hold the job or narrow it further.
    pub fn would_restrain(&mut self, id: JobId) -> bool {
        let unit = self.unit(id);
        let decision = self.judge_unit(&unit);
        !decision.verdict.admits() || !decision.is_met_by(&unit)
    }

    /// The decision on a pending job as it stands; `None` for any other.
    pub fn judge_pending(&mut self, id: JobId) -> Option<Decision> {
        let unit = self.unit(id);
        (!unit.is_empty()).then(|| self.judge_unit(&unit))
    }

    /// Tells the engine what became of a record. Returns whether it had changed.
    pub fn take(&mut self, id: JobId, fresh: Fresh) -> bool {
        match fresh {
            Fresh::Same => return false,
            Fresh::Changed(job) => self.observe(job),
            Fresh::Gone => self.forget(id),
        }
        true
    }

    pub(super) fn survey(&mut self) {
        if !self.ledger.spare.fresh {
            let exposed = self.ledger.survey();
            self.agenda
                .to_judge
                .extend(exposed.into_iter().map(|job| Item::new(Stage::Review, job)));
        }
    }

    /// The pending job, or all the pending components of its heterogeneous job.
    pub fn unit(&self, id: JobId) -> SmallVec<[Job; 1]> {
        let Some(job) = self.job(id).filter(|job| job.pending().is_some()) else {
            return SmallVec::new();
        };
        match job.leader() {
            Some(leader) => {
                let jobs = self.ledger.family(leader).map(|entry| &entry.job);
                jobs.filter(|job| job.pending().is_some()).cloned().collect()
            }
            None => SmallVec::from_buf([job.clone()]),
        }
    }

    pub(super) fn terms_for(&self, unit: &[Job]) -> Terms {
        let entries = || unit.iter().filter_map(|job| self.ledger.get(job.id));
        let ready = entries().all(|entry| entry.ready);
        let held = unit.iter().any(|job| job.controls.held);
        let is_array = unit.iter().any(|job| matches!(job.family, Family::Array { .. }));
        let age = match unit.first() {
            Some(_) if held && !ready => Age::YOUNGEST,
            Some(first) if held || is_array => first.age(),
            // An active job has its place already.
            _ => Age::OLDEST,
        };
        let rested = entries().all(|entry| entry.notes.rests_until <= self.ledger.now);
        let often_held = entries().any(|entry| entry.notes.holds >= FEW_HOLDS);
        Terms {
            age,
            arriving: false,
            may_borrow: !held || (ready && rested),
            most_slots: unit.first().filter(|_| !held && !rested).map_or(u32::MAX, Job::slots),
            waits_its_turn: held && is_array && often_held,
            let_off_queued: !held && often_held,
            entitled: !held && entries().all(|entry| !entry.notes.borrower),
        }
    }

    fn judge_unit(&mut self, unit: &[Job]) -> Decision {
        let own: SmallVec<[JobId; 1]> = unit.iter().map(|job| job.id).collect();
        self.judge(unit, &own, self.terms_for(unit))
    }

    /// Judges until every record that the step would change is known to be as it was judged.
    fn consider_afresh(&mut self, item: Item, records: &mut impl Records) -> Step {
        loop {
            let step = self.consider(item);
            let mut changed = false;
            for (order, _) in &step.orders {
                changed |= self.take(order.id, records.refresh(order.id));
            }
            if !changed {
                return step;
            }
        }
    }

    fn consider(&mut self, item: Item) -> Step {
        self.settle();
        let Some(entry) = self.ledger.get(item.job().id) else { return Step::default() };
        if self.policy().on_limit == OnLimit::Audit || entry.class == Class::Running {
            let lift = Grant::default().order(entry.job.id);
            return Step::of([(lift, Hold::Not)].into_iter(), std::slice::from_ref(&entry.job));
        }
        let unit = self.unit(entry.job.id);
        let left_alone = |job: &Job| job.controls.waived || job.is_in_flight() || job.is_pinned();
        if self.ledger.pools.payer(entry.payer).provisional || unit.iter().any(left_alone) {
            return Step::default();
        }
        let decision = self.judge_unit(&unit);
        if unit.iter().any(|job| job.controls.held) {
            self.consider_held(&unit, &decision, item.stage)
        } else {
            self.consider_active(&unit, &decision)
        }
    }

    fn consider_active(&mut self, unit: &[Job], decision: &Decision) -> Step {
        let hold = match decision.verdict {
            Verdict::Wait(breach) if breach.soft && breach.behind.is_none() => Hold::GivesWay,
            _ => Hold::OverLimit,
        };
        match &decision.verdict {
            Verdict::Admit | Verdict::Borrow(_) => {
                let step = Step::admitting(unit, decision);
                // Otherwise the verdict is on what it would become, and not on what it is.
                if step.orders.is_empty() {
                    self.amend_notes(unit, |notes| notes.borrower = step.borrows);
                }
                step
            }
            verdict => Step::holding(unit, self.token(verdict), hold),
        }
    }

    fn consider_held(&mut self, unit: &[Job], decision: &Decision, stage: Stage) -> Step {
        let its_turn = !matches!(stage, Stage::Review | Stage::Label);
        if its_turn && decision.verdict.admits() {
            // One component can stand in line while another, which Slurm passed over, still rests.
            let rests = |job: &Job| {
                let entry = self.ledger.get(job.id);
                entry.is_some_and(|it| !it.ready && it.notes.rests_until > self.ledger.now)
            };
            return match unit.iter().any(rests) {
                true => Step { passable: true, ..Step::default() },
                false => Step::admitting(unit, decision),
            };
        }
        let never = matches!(decision.verdict, Verdict::Never(_));
        let doomed = unit[0].pending().is_some_and(|it| it.dependency == Dependency::Failed);
        let known = self.notes(unit[0].id).cause.or(unit[0].shown);
        let cause = match self.token(&decision.verdict) {
            _ if doomed => Some(Token::DependencyNeverSatisfied),
            None => known.filter(|token| matches!(token, Token::Limit { too_large: false, .. })),
            token => token,
        };
        self.amend_notes(unit, |notes| {
            (notes.cause, notes.never, notes.oversize) = (cause, never, decision.oversize);
        });
        let mut step = Step::holding(unit, cause, Hold::OverLimit);
        step.passable = its_turn && never;
        if let (true, Verdict::Wait(breach)) = (its_turn, &decision.verdict) {
            let ready = self.terms_for(unit).age != Age::YOUNGEST;
            if ready && let Some(way) = self.make_way(unit, decision) {
                return way;
            }
            step.passable = !(ready && self.reserve(unit, decision));
            let ledger = &mut self.ledger;
            if let Some(line) = ledger.get(unit[0].id).and_then(|entry| entry.line()) {
                let obstacle = (breach, &ledger.pools.gauges[breach.gauge]);
                ledger.lines.note_obstacle(&line, &unit[0], obstacle, ledger.spare.view);
            }
        }
        step
    }

    fn carry_out(&mut self, step: Step, records: &mut impl Records) {
        let now = self.ledger.now;
        for (order, hold) in step.orders {
            let Some(entry) = self.ledger.get(order.id) else { continue };
            let (was_held, mut notes) = (entry.job.controls.held, entry.notes);
            if order.controls.held && !was_held {
                notes.holds = notes.holds.saturating_add(1);
                notes.swapped |= hold == Hold::Swaps;
                notes.rests_stalled = entry.job.pending().is_some_and(|pending| pending.stalled);
                if matches!(hold, Hold::GivesWay | Hold::Yields) {
                    notes.rests = (notes.rests + 1).min(LONGEST_REST.ilog2() as u8);
                    notes.rests_until = now + (1 << notes.rests);
                }
                if std::mem::take(&mut notes.passed_over) {
                    (notes.rests_stalled, notes.rests_until) = (true, now + LONGEST_REST);
                }
            }
            let shrinks = (1..entry.job.slots()).contains(&order.controls.throttle_cap);
            if shrinks && entry.open_slots() > 0 {
                // What it gives up can change what others wait for, and so come straight back to it.
                notes.rests_until = notes.rests_until.max(now + 1);
            }
            notes.cause = order.shown;
            notes.borrower = !order.controls.held && (step.borrows || notes.borrower);
            self.ledger.refile(order.id, |old| *old = notes);
            self.take(order.id, records.apply(&order));
        }
    }

    fn notes(&self, id: JobId) -> Notes {
        self.ledger.get(id).map(|entry| entry.notes).unwrap_or_default()
    }

    fn amend_notes(&mut self, unit: &[Job], change: impl Fn(&mut Notes)) {
        for job in unit {
            let before = self.notes(job.id);
            let mut notes = before;
            change(&mut notes);
            if notes != before {
                if let Some(entry) = self.ledger.get(job.id).filter(|_| notes.never).cloned() {
                    self.unreserve(&entry);
                }
                self.ledger.refile(job.id, |old| *old = notes);
                self.agenda.stir();
            }
        }
    }
}
