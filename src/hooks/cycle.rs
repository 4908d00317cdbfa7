//! A scheduling cycle begins. Backfill plans nodes for jobs without asking us, so those that do not
//! fit have to be blocked by now.

use std::cell::Cell;

use quota_engine::{Clearance, Fit};

use crate::fitting::Fitting;
use crate::slurm::Write;
use crate::state::{STATE, State};
use crate::tracker::Depth;

thread_local! {
    /// Tells backfill from the requests that Slurm serves while backfill pauses.
    pub static RUNS_CYCLES: Cell<bool> = const { Cell::new(false) };
}

/// With `jobs_loaded`, Slurm has just read its saved state instead, at a start or a takeover.
pub fn cycle(slurm: &mut Write, jobs_loaded: bool) {
    RUNS_CYCLES.set(true);
    let mut state = STATE.lock();
    if jobs_loaded {
        state.forget_jobs();
        // Listing them cannot be done in slices, and for now no request is waiting for the locks.
        state.loaded = state.is_active().then(|| slurm.read().job_ids());
    } else if state.is_active() && state.is_counted() {
        // Before backfill hides whether they have preempted.
        for id in state.engine.open_claimants() {
            state.tracker.reread(id, Depth::Glance);
        }
        state.settle(slurm);
        state.apply(slurm);
        state.fit_again(slurm);
    }
}

impl State {
    fn fit_again(&mut self, slurm: &mut Write) {
        for id in self.tracker.fitted.keys().copied().collect::<Vec<_>>() {
            if let Some(fitting) = self.unfit(slurm, id)
                && let Clearance::Go(fit) = self.engine.clear(fitting.job, &fitting.place)
                && fit != Fit::default()
            {
                self.keep_fitted(slurm, id, Fitting { fit, ..fitting });
            }
        }
    }
}
