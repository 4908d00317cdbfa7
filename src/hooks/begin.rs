//! Slurm has placed a job: its real allocation is checked, and counted. This is the guarantee.

use std::time::Instant;

use quota_engine::job::Pending;
use quota_protocol::JobId;
use quota_protocol::marker::Marker;
use quota_protocol::token::Token;

use crate::guard;
use crate::slurm::{Phase, Write, log, now};
use crate::state::{STATE, State, WORK_LEFT};
use crate::stats::STATS;
use crate::tracker::Depth;
use crate::undo::Undo;

/// Returns whether the job may start.
pub fn begin(slurm: &mut Write, id: JobId) -> bool {
    let mut guard = STATE.lock();
    let state = &mut *guard;
    let view = slurm.read().job(id).filter(|_| state.is_active()).map(|it| it.view(now()));
    // After a restart, Slurm comes here again with jobs whose nodes are still being prepared.
    let Some(view) = view.filter(|it| it.phase() == Phase::Pending) else { return true };
    guard::inject_fault("start");
    if !state.is_counted() {
        return !state.engine.enforces() || state.stop(slurm, id, Token::Checking);
    }
    // An array's task has just been given an id of its own, and the engine knows it as the array.
    let started = view.leader().unwrap_or(id);
    let job = view.array().filter(|_| state.engine.pending(started).is_none()).unwrap_or(started);
    let component = state.tracker.component_index(job, id);
    let (name, given) =
        (view.name(), state.tracker.allocation(&mut state.engine, &view, component));
    state.undo_fit_of_task(slurm, id);

    let start = Instant::now();
    let admitted = state.engine.admit(job, &given);
    STATS.start.record(start.elapsed());
    if let Err(verdict) = &admitted {
        let line = state.engine.explain(verdict).unwrap_or_default();
        if let Some(token) = state.engine.token(verdict).filter(|_| state.engine.enforces()) {
            log::info(&format!("job {name} was stopped as it started: {line}"));
            state.split_off(job, started);
            return state.stop(slurm, id, token);
        }
        log::info(&format!("audit: job {name} would have waited: {line}"));
    }
    let cut = admitted.ok().flatten();
    state.engine.start(job, started, given, cut);
    if job == started && state.tracker.members(job).len() == 1 {
        state.engine.remove_pending(job);
    }
    if let Some(mut record) = slurm.job(id) {
        record.set_marker(&Marker::default());
        cut.into_iter().for_each(|seconds| record.cut_time(seconds));
    }
    state.undo.extend(cut.map(|seconds| (id, Undo::TimeRaise(seconds))));
    state.tracker.reread(job, Depth::Glance);
    state.tracker.reread(id, Depth::Full);
    // Jobs that no longer fit are blocked at the next hook, when Slurm's record shows this one running.
    WORK_LEFT.notify_all();
    true
}

/// After a panic in [`begin`].
pub fn stop_unchecked(slurm: &mut Write, id: JobId) {
    STATE.lock().stop(slurm, id, Token::Checking);
}

impl State {
    /// Always false, for [`begin`] to return.
    fn stop(&mut self, slurm: &mut Write, id: JobId, token: Token) -> bool {
        if let Some(mut record) = slurm.job(id) {
            record.set_token(token);
            self.undo.push((id, Undo::Stop { priority: record.view().priority() }));
            WORK_LEFT.notify_all();
        }
        false
    }

    /// The last undo names the record that was fitted. An array's task has a copy of that fit.
    fn undo_fit_of_task(&mut self, slurm: &mut Write, id: JobId) {
        if let Some((_, Undo::Fit { may_stay, .. })) = self.undo.last_mut() {
            *may_stay = false;
        }
        slurm.job(id).into_iter().for_each(|mut record| record.restore_nodes());
    }

    /// A stopped task stays in its array's wait queue, which has learnt its real size.
    fn split_off(&mut self, array: JobId, task: JobId) {
        if let Some((shape, &pending)) = self.engine.pending(array).filter(|_| array != task) {
            let (shape, mut rank) = (shape.clone(), pending.rank);
            rank.job = task;
            self.engine.set_pending(&shape, Pending { rank, tasks: 1, startable: 1, ..pending });
            self.tracker.reread(array, Depth::Glance);
        }
    }
}
