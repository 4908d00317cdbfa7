//! Carries out on Slurm's records what the engine plans. All of it needs the write lock.

use std::sync::atomic::Ordering::Relaxed;

use quota_engine::Change;
use quota_engine::job::State as Waiting;
use quota_protocol::JobId;
use quota_protocol::token::Token;

use crate::fitting::Fitting;
use crate::slurm::{self, Phase, Write};
use crate::state::{State, WORK_LEFT};
use crate::stats::STATS;
use crate::tracker::Depth;
use crate::undo::{self, Undo};

/// The reviews and changes that one hook makes. The governor does the rest.
const HOOK_STEPS: usize = 64;

/// The pending jobs that keep a fit. Each is looked at again as a backfill cycle begins.
const MOST_FITTED: usize = 256;

impl State {
    /// Brings the engine up to date with all that has happened since our last hook.
    pub fn settle(&mut self, slurm: &mut Write) {
        self.undo_and_reread(slurm);
        self.review_arrivals(slurm.read());
    }

    /// Puts right, and reads again, the records that Slurm has worked on.
    pub fn undo_and_reread(&mut self, slurm: &mut Write) {
        self.stir();
        self.engine.set_time(slurm::now());
        while let Some((id, undo)) = self.undo.pop() {
            if slurm.job(id).is_some_and(|mut it| undo.carry_out(&mut it, &mut self.engine)) {
                slurm.read().schedule();
            } else if let Undo::Fit { fitting, may_stay: true, .. } = undo {
                self.keep_fitted(slurm, id, fitting);
            }
            self.tracker.reread(id, Depth::Glance);
        }
        self.tracker.read_again(slurm.read(), &mut self.engine);
    }

    /// Backfill plans a job before it asks us. For one whose fitted start has failed, it would
    /// reserve the very nodes that the job may not have, unless the fit stays on.
    pub fn keep_fitted(&mut self, slurm: &mut Write, id: JobId, fitting: Fitting) {
        let record = slurm.job(id).filter(|it| it.view().phase() == Phase::Pending);
        if let Some(mut record) = record.filter(|_| self.tracker.fitted.len() < MOST_FITTED) {
            fitting.put_on(&mut record);
            self.tracker.fitted.insert(id, fitting);
        }
    }

    pub fn unfit(&mut self, slurm: &mut Write, id: JobId) -> Option<Fitting> {
        let fitting = self.tracker.fitted.swap_remove(&id)?;
        slurm.job(id)?.restore_nodes();
        Some(fitting)
    }

    /// Does a hook's share of the work, and leaves the rest to the governor.
    pub fn apply(&mut self, slurm: &mut Write) {
        self.apply_some(slurm, HOOK_STEPS);
    }

    pub fn apply_some(&mut self, slurm: &mut Write, steps: usize) {
        if self.take_steps(slurm, steps) || !self.undo.is_empty() {
            WORK_LEFT.notify_all();
        }
    }

    /// Returns whether work is left.
    pub fn take_steps(&mut self, slurm: &mut Write, steps: usize) -> bool {
        if !self.is_counted() || !self.knows_owners() {
            return false;
        }
        let mut freed = false;
        for _ in 0..steps {
            if let Some(id) = self.tracker.untidy.pop() {
                freed |= self.tidy(slurm, id);
            } else if !self.engine.plan() {
                match self.engine.next_change() {
                    Some(change) => freed |= self.change(slurm, change),
                    None if self.engine.has_work() => {}
                    None => break,
                }
            }
        }
        if freed {
            slurm.read().schedule();
        }
        self.engine.has_work() || !self.tracker.untidy.is_empty()
    }

    /// Returns whether the job is now free to start.
    pub fn tidy(&mut self, slurm: &mut Write, id: JobId) -> bool {
        let job = self.read(slurm.read(), id, Depth::Glance);
        let is_blocked = matches!(self.waiting(job), Some(Waiting::Blocked(_)));
        self.tracker.fitted.swap_remove(&id);
        if let Some(mut record) = slurm.job(id) {
            undo::tidy(&mut record, is_blocked);
        }
        self.read(slurm.read(), id, Depth::Glance);
        self.tracker.untidy.swap_remove(&id);
        self.waiting(job) == Some(Waiting::Ready)
    }

    pub fn waiting(&self, job: JobId) -> Option<Waiting> {
        self.engine.pending(job).map(|(_, pending)| pending.state)
    }

    /// Returns whether it unblocked the job. One that is not as the engine thought is planned for again.
    fn change(&mut self, slurm: &mut Write, change: Change) -> bool {
        let (Change::Block(job, _) | Change::Unblock(job)) = change;
        let planned_for = self.engine.pending(job).map(|(_, pending)| *pending);
        self.read(slurm.read(), job, Depth::Glance);
        if planned_for != self.engine.pending(job).map(|(_, pending)| *pending) {
            return false;
        }
        match change {
            Change::Block(_, token) => self.block(slurm, job, token),
            Change::Unblock(_) => {
                STATS.releases.fetch_add(1, Relaxed);
                self.unblock(slurm, job);
            }
        }
        matches!(change, Change::Unblock(_))
    }

    pub fn block(&mut self, slurm: &mut Write, job: JobId, token: Token) {
        if !matches!(self.waiting(job), Some(Waiting::Blocked(_))) {
            STATS.holds.fetch_add(1, Relaxed);
            self.blocked_in_cycle.extend(self.is_in_cycle.then_some(job));
        }
        for id in self.tracker.members(job) {
            slurm.job(id).into_iter().for_each(|mut record| record.block(token));
        }
        self.read(slurm.read(), job, Depth::Glance);
    }

    pub fn unblock(&mut self, slurm: &mut Write, job: JobId) {
        for id in self.tracker.members(job) {
            slurm.job(id).into_iter().for_each(|mut record| record.unblock());
        }
        self.read(slurm.read(), job, Depth::Glance);
    }
}
