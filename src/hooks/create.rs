//! The record is made: the job is judged again on Slurm's own numbers, and counted, in one hold of
//! the write lock. That settles races between submissions.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use quota_engine::job::{Component, Pending, State as Waiting};
use quota_engine::request::Time;
use quota_engine::{Manner, Verdict};
use quota_protocol::JobId;

use super::refusal::refusal;
use crate::slurm::{Descriptor, Read, Reply, View, Write, log, now};
use crate::state::{REVIEWS_PER_ARRIVAL, STATE, State};
use crate::stats::STATS;
use crate::tracker::{self, Depth};

/// Slurm shows the descriptor just before the record, which does not yet say that it is an array.
pub fn announce(descriptor: &Descriptor) {
    let mut state = STATE.lock();
    if state.is_active() {
        state.arrival.submission = descriptor.submission();
    }
}

pub fn create(slurm: &mut Write, id: JobId) -> Reply {
    let (start, mut state) = (Instant::now(), STATE.lock());
    if !state.is_active() {
        return Reply::accept();
    }
    // Slurm also comes here with a task that it has split off, perhaps in a walk of its job list.
    if state.is_split(slurm.read(), id) {
        return Reply::accept();
    }
    if let Err(reply) = state.enter(slurm.read(), None) {
        return reply;
    }
    let offset = state.arrival.submission.component;
    if offset.is_none_or(|offset| offset == 0) {
        state.arrival.earlier = None;
        state.undo_and_reread(slurm);
    }
    let is_simple = offset.is_none() && state.count_if_ample(slurm.read(), id);
    let reply = if is_simple { None } else { state.judge_and_count(slurm, id).err() };
    STATS.hook.record(std::mem::take(&mut state.arrival.time_spent) + start.elapsed());
    reply.unwrap_or_else(Reply::accept)
}

impl State {
    fn is_split(&mut self, slurm: Read, id: JobId) -> bool {
        let array = slurm.job(id).and_then(|it| it.view(0).array());
        for id in array.into_iter().flat_map(|array| [array, id]) {
            self.tracker.reread(id, Depth::Glance);
        }
        array.is_some()
    }

    /// Counts a ready job that has ample room, and leaves its review for later. Returns false for any other.
    fn count_if_ample(&mut self, slurm: Read, id: JobId) -> bool {
        let view = slurm.job(id).map(|record| record.view(now()));
        let Some(view) = view.filter(|it| it.state() == Waiting::Ready && self.engine.enforces())
        else {
            return false;
        };
        let shape = [self.tracker.component(&mut self.engine, &view)];
        let pending = self.arriving(id, &shape, &view);
        let is_ample = self.engine.add_if_ample(&shape, pending);
        self.arrivals.extend(is_ample.then_some(id));
        is_ample
    }

    fn arriving(&mut self, job: JobId, shape: &[Component], view: &View) -> Pending {
        let Manner { tasks, immediate, .. } = self.arrival.submission.manner;
        self.arrival.allocation = (!view.is_batch() || immediate).then_some(view.id());
        let pending = tracker::pending(&self.engine, job, shape, view, view.state());
        Pending { tasks, startable: tasks, ..pending }
    }

    fn judge_and_count(&mut self, slurm: &mut Write, id: JobId) -> Result<(), Reply> {
        let offset = self.arrival.submission.component;
        if offset.is_none_or(|offset| offset == 0) {
            self.review_arrivals(slurm.read());
            self.apply_some(slurm, REVIEWS_PER_ARRIVAL);
        }
        // Slurm has yet to give the job its priority, and may still drop it with no word to us.
        self.tracker.reread(id, Depth::Glance);
        self.judge_record(slurm.read(), id)?;
        if offset.is_none() {
            self.block_if_planned(slurm, id);
        }
        Ok(())
    }

    fn judge_record(&mut self, slurm: Read, id: JobId) -> Result<(), Reply> {
        let Some(view) = slurm.job(id).map(|record| record.view(now())) else { return Ok(()) };
        let submission = self.arrival.submission;
        let (job, mut shape) = self.arrival.earlier.take().unwrap_or((id, Vec::new()));
        shape.push(self.tracker.component(&mut self.engine, &view));
        if let Some(last) =
            shape.last_mut().filter(|_| !submission.names_time && !self.engine.enforces())
        {
            // If enforced, a `time` limit would have taken the place of the default.
            last.request.time = Time::Default;
        }
        // It is there if these are not its first component, or if every record has just been counted.
        self.engine.remove_pending(job);

        let mut pending = self.arriving(job, &shape, &view);
        let manner = Manner { eligible: pending.is_eligible(), ..submission.manner };
        let decision = self.engine.judge_submission(&shape, manner);
        if !self.engine.enforces() {
            STATS.count(&decision.verdict);
            self.audit(job, &decision.verdict);
        } else if decision.refused {
            STATS.count(&decision.verdict);
            return Err(refusal(&self.engine, &decision.verdict));
        }
        if submission.component.is_some() && pending.is_eligible() {
            // It counts from now on, and is blocked or not once all its records are there.
            pending.state = Waiting::Stalled;
        }
        self.engine.set_pending(&shape, pending);
        self.arrival.earlier = submission.component.map(|_| (job, shape));
        Ok(())
    }

    /// Blocked at once, the job spares Slurm a search of the queue for jobs of a higher priority.
    fn block_if_planned(&mut self, slurm: &mut Write, id: JobId) {
        if let Some(token) = self.engine.token_if_blocked(id) {
            STATS.holds.fetch_add(1, Relaxed);
            slurm.job(id).into_iter().for_each(|mut record| record.block(token));
        }
    }

    fn audit(&self, job: JobId, verdict: &Verdict) {
        if let Some(line) = self.engine.explain(verdict) {
            let fate = if verdict.admits() { "borrowed" } else { "been refused" };
            log::info(&format!("audit: job {job} would have {fate}: {line}"));
        }
    }
}
