//! The thread that watches Slurm's jobs and has the engine hold and release them.
//!
//! It works in slices, so that Slurm's locks and ours are never held for long, and it takes the
//! write lock only when it has something to change.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use quota_policy::engine::{Class, Grant};

use crate::guard;
use crate::orders::{self, Writer};
use crate::plugin::{self, Generation, STATE};
use crate::slurm::{self, Write};
use crate::state::State;
use crate::stats::STATS;
use crate::sweep::Sweep;

/// The longest that Slurm's locks are kept, give or take one job.
const SLICE: Duration = Duration::from_micros(700);

/// Between two slices, so that those who wait for the locks get them.
const BREATH: Duration = Duration::from_micros(200);

/// Between passes while we hold or cap jobs, and otherwise.
const ALERT_PAUSE: Duration = Duration::from_millis(20);
const IDLE_PAUSE: Duration = Duration::from_millis(100);

/// A pass with a long backlog stops after this, so that jobs that have ended are noticed meanwhile.
const LONGEST_PASS: Duration = Duration::from_millis(40);

/// Rounds of judging that change nothing, after which the rest can wait for the next pass.
const MOST_ROUNDS: u32 = 4;

/// Jobs judged for each turn with our mutex.
const THOUGHTS: usize = 64;

pub fn run(generation: Generation) {
    let mut sweep = Sweep::default();
    while generation.is_current() {
        let pause = guard::run("the governor", || pass(&mut sweep, generation));
        plugin::doze(pause.flatten().unwrap_or(IDLE_PAUSE));
    }
}

/// Returns the pause before the next pass; `None` where this controller is not in control.
fn pass(sweep: &mut Sweep, generation: Generation) -> Option<Duration> {
    let done = slurm::in_control()
        .then(|| look(sweep, generation))
        .flatten()
        .and_then(|()| govern(generation));
    if done.is_none() {
        STATE.lock().stand_down();
    }
    let mut state = STATE.lock();
    state.previews.drop_uncollected();
    let ledger = state.engine.ledger();
    let alert = ledger.count(Class::Held) > 0 || ledger.has_arrays();
    Some(match done? {
        false => BREATH,
        true if alert => ALERT_PAUSE,
        true => IDLE_PAUSE,
    })
}

/// Finds out what has changed.
fn look(sweep: &mut Sweep, generation: Generation) -> Option<()> {
    if !sweep.is_due(&mut STATE.lock()) {
        return Some(());
    }
    STATS.governor_passes.fetch_add(1, Relaxed);
    loop {
        let finished = slurm::with_read_lock(|slurm| {
            let (mut state, deadline) = (STATE.lock(), Instant::now() + SLICE);
            guard::inject_fault("governor");
            if !generation.is_current() {
                return true;
            }
            state.catch_up(slurm, None, Some(deadline));
            let finished = !state.is_usable()
                || (state.is_counted() && sweep.advance(&mut state, slurm, deadline));
            MutexGuard::unlock_fair(state);
            finished
        })?;
        if finished {
            return Some(());
        }
        thread::yield_now();
    }
}

/// Holds and releases. Returns whether nothing is left to do.
fn govern(generation: Generation) -> Option<bool> {
    let (start, mut rounds) = (Instant::now(), 0);
    while start.elapsed() < LONGEST_PASS {
        let mut state = STATE.lock();
        if !may_govern(&mut state, generation) {
            return Some(true);
        }
        let thinking = state.engine.think(THOUGHTS);
        let chores = !state.tracker.dependents.is_empty() || !state.tracker.leftovers.is_empty();
        let changes = state.engine.has_changes() || chores;
        let thoughts = state.engine.has_thoughts();
        MutexGuard::unlock_fair(state);
        // A backlog is worked off a slice's worth at a time, and not with a write lock for each job.
        if changes && (!thinking || start.elapsed() > SLICE) {
            let (changed, loosened) = slurm::with_write_lock(|slurm| change(slurm, generation))?;
            if changed {
                slurm::announce_changes(loosened);
            }
            thread::sleep(BREATH);
        } else if !thinking {
            rounds += 1;
            if !thoughts || rounds == MOST_ROUNDS {
                return Some(true);
            }
        }
    }
    Some(false)
}

fn may_govern(state: &mut State, generation: Generation) -> bool {
    generation.is_current()
        && state.is_usable()
        && state.is_counted()
        && state.no_policy.is_none()
        && state.knows_owners()
}

/// One slice under the write lock. Returns whether it changed a job, and whether one may now start.
fn change(slurm: Write, generation: Generation) -> (bool, bool) {
    let (mut guard, deadline) = (STATE.lock(), Instant::now() + SLICE);
    let state = &mut *guard;
    if generation.is_current() {
        state.catch_up(slurm.0, None, Some(deadline));
    }
    if !may_govern(state, generation) {
        return (false, false);
    }
    state.find_new_jobs(slurm.0, false);
    let mut writer = Writer::new(slurm, &mut state.tracker);
    // At least one step of each kind, however long catching up took.
    while state.engine.has_changes() {
        state.engine.act(&mut writer);
        if Instant::now() > deadline {
            break;
        }
    }
    let (mut changed, loosened) = (writer.changed, writer.loosened);
    loop {
        if let Some(id) = state.tracker.dependents.pop_first() {
            let held = slurm.job(id).filter(|record| {
                let status = record.read().status();
                status.held_by_us() && !status.ended
            });
            held.into_iter().for_each(|mut record| record.test_dependency());
            state.read(slurm.0, id);
        } else if let Some(id) = state.tracker.leftovers.pop_first() {
            changed |= tidy(slurm, state, id);
        } else {
            break;
        }
        if Instant::now() > deadline {
            break;
        }
    }
    MutexGuard::unlock_fair(guard);
    (changed, loosened)
}

/// Leaves an ended job so that, if it is requeued, it comes back as any other would: without our
/// hold or caps. One that is pinned comes up again when the pin goes.
fn tidy(slurm: Write, state: &mut State, id: u32) -> bool {
    let ended = slurm.job(id).filter(|record| record.read().status().ended);
    let Some(mut record) = ended.filter(|_| !state.tracker.is_pinned(id)) else {
        return false;
    };
    if record.read().status().is_resized_task {
        record.recount_array();
    }
    // Its throttle still binds tasks that have records of their own, until each has been judged.
    state.engine.review_tasks(id, &mut Writer::new(slurm, &mut state.tracker));
    orders::carry_out(&mut record, &Grant::default().order(id));
    true
}
