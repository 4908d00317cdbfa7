//! A scheduling cycle begins. Backfill plans nodes for jobs without asking us, so those that do not
//! fit have to be blocked by now.

use crate::slurm::Write;
use crate::state::STATE;

/// With `jobs_loaded`, Slurm has just read its saved state instead, at a start or a takeover.
pub fn cycle(slurm: &mut Write, jobs_loaded: bool) {
    let mut state = STATE.lock();
    if jobs_loaded {
        state.forget_jobs();
    } else if state.is_active() && state.is_counted() {
        state.settle(slurm);
        state.apply(slurm);
    }
}
