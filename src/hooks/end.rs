//! A job ends: it is credited, and what now fits is unblocked before the scheduler next runs.

use std::time::Instant;

use quota_protocol::JobId;

use crate::slurm::Write;
use crate::state::STATE;
use crate::stats::STATS;
use crate::tracker::Depth;

/// `scontrol top` passes no hook. In a queue this short, it is seen before anyone is unblocked.
const SHORT_QUEUE: usize = 256;

pub fn end(slurm: &mut Write, id: JobId) {
    let (start, mut guard) = (Instant::now(), STATE.lock());
    let state = &mut *guard;
    let array = slurm.read().job(id).filter(|_| state.is_active()).map(|it| it.view(0).array());
    let Some(array) = array else { return };
    if state.is_counted() {
        state.settle(slurm);
        if state.tracker.len() <= SHORT_QUEUE {
            state.tracker.sweep_all(slurm.read(), &mut state.engine);
        }
        state.read(slurm.read(), id, Depth::Glance);
        if state.tracker.untidy.contains(&id) {
            state.tidy(slurm, id);
        }
        state.apply(slurm);
    }
    // Slurm may yet requeue the job, and has yet to free its place under its array's throttle.
    array.into_iter().chain([id]).for_each(|id| state.tracker.reread(id, Depth::Glance));
    if state.engine.pending(id).is_some() {
        state.tracker.reread(id, Depth::Full);
    }
    STATS.end.record(start.elapsed());
}
