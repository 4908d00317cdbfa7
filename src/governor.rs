//! The thread that does what the hooks leave: long runs of changes, the sweep, and what time changes.
//!
//! It works in slices, so that Slurm's locks and ours are never held for long, and it takes the
//! write lock only when it has something to change.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use crate::plugin::generation::Generation;
use crate::slurm::attach::{self, Attachment};
use crate::slurm::{self, Read};
use crate::state::{STATE, State, WORK_LEFT};
use crate::stats::STATS;
use crate::tracker::Depth;
use crate::{accounts, guard};

const TICK: Duration = Duration::from_millis(100);

/// The tick once nothing has happened for as long. A hook that has work to do ends it.
const DOZE: Duration = Duration::from_secs(1);

/// The longest that Slurm's locks are kept, give or take one batch.
const SLICE: Duration = Duration::from_micros(250);

/// Between two slices, so that those who wait for the locks get them.
const BREATH: Duration = Duration::from_micros(100);

/// Steps between two looks at the clock.
const STEPS: usize = 8;

pub fn run(generation: Generation) {
    let (mut next_tick, mut last_busy) = (Instant::now(), Instant::now());
    let mut relabellings = 0;
    while generation.is_current() {
        let is_tick = Instant::now() >= next_tick;
        if is_tick {
            next_tick = Instant::now() + TICK;
        }
        let went_through =
            guard::run("the governor", || pass(generation, is_tick, next_tick)).flatten();
        let mut state = STATE.lock();
        let latest = state.engine.relabellings();
        if std::mem::replace(&mut relabellings, latest) != latest {
            state.tracker.sweep.distrust_digests();
        }
        if went_through.is_none() || !is_tick || !is_idle(&mut state) {
            last_busy = Instant::now();
        }
        if went_through.is_none() || !has_work(&mut state) {
            state.is_dozing = last_busy.elapsed() > DOZE;
            let until = if state.is_dozing { Instant::now() + DOZE } else { next_tick };
            if !WORK_LEFT.wait_until(&mut state, until).timed_out() {
                last_busy = Instant::now();
            }
            state.is_dozing = false;
        }
    }
}

fn is_idle(state: &mut State) -> bool {
    !std::mem::take(&mut state.is_stirred)
        && state.is_counted()
        && state.tracker.sweep.is_quiet()
        && state.tracker.unnamed.is_empty()
        && !state.engine.needs_ticks()
}

fn has_work(state: &mut State) -> bool {
    let is_ready = state.is_active() && state.is_counted() && state.knows_owners();
    is_ready && (has_changes(state) || state.engine.has_work() || state.tracker.has_rereads())
}

fn has_changes(state: &State) -> bool {
    state.engine.has_changes()
        || !state.undo.is_empty()
        || !state.tracker.untidy.is_empty()
        || !state.misplaced.is_empty()
}

/// `None` where this controller is not in control.
fn pass(generation: Generation, is_tick: bool, until: Instant) -> Option<()> {
    match attach::attachment() {
        Attachment::Attached => {}
        Attachment::Detached(_) if slurm::in_control() => {
            slurm::with_write_lock(|_| attach::attach())?
        }
        // Before 23.02 a standby loads no burst buffer plugin until it takes over.
        _ => attach::attach(),
    }
    if !slurm::in_control() {
        STATE.lock().forget_jobs();
        return None;
    }
    STATS.governor_passes.fetch_add(1, Relaxed);
    if !STATE.lock().undo.is_empty() {
        change(generation)?;
    }
    let mut round = Round { is_tick, to_sweep: 0 };
    while slurm::with_read_lock(|slurm| look(slurm, generation, &mut round))? {
        thread::yield_now();
    }
    let mut state = STATE.lock();
    if is_tick && state.is_counted() {
        let State { tracker, engine, .. } = &mut *state;
        tracker.unnamed.learn(engine);
        engine.tick();
    }
    while generation.is_current() && has_work(&mut state) && Instant::now() < until {
        if state.engine.plan() {
            MutexGuard::bump(&mut state);
        } else if has_changes(&state) {
            MutexGuard::unlocked_fair(&mut state, || change(generation))?;
        } else {
            break;
        }
    }
    Some(())
}

/// What is left to look at in one pass.
struct Round {
    /// What is done once in a tick is still to do.
    is_tick: bool,
    to_sweep: usize,
}

/// One slice under the read lock. Returns whether there is more to look at.
fn look(slurm: Read, generation: Generation, round: &mut Round) -> bool {
    let (mut guard, deadline) = (STATE.lock(), Instant::now() + SLICE);
    let state = &mut *guard;
    guard::inject_fault("governor");
    if generation.is_current() {
        state.catch_up(slurm, None, Some(deadline));
    }
    if !generation.is_current() || !state.is_active() {
        return false;
    }
    if state.is_counted() {
        let State { tracker, engine, .. } = state;
        if std::mem::take(&mut round.is_tick) {
            let changed = slurm::changes();
            round.to_sweep = tracker.sweep.pace(changed.jobs.max(changed.settings), slurm::now());
            tracker.next_account = accounts::recheck(slurm, engine, tracker.next_account);
            engine.open_claimants().into_iter().for_each(|id| tracker.reread(id, Depth::Glance));
        }
        // Their reviews follow in this pass, under none of Slurm's locks.
        for id in state.arrivals.drain(..).chain(state.blocked_in_cycle.drain(..)) {
            tracker.reread(id, Depth::Glance);
        }
        tracker.read_again(slurm, engine);
    }
    while round.to_sweep > 0 && guard.is_counted() && Instant::now() < deadline {
        let State { tracker, engine, .. } = &mut *guard;
        round.to_sweep = round.to_sweep.saturating_sub(tracker.sweep(slurm, engine).max(1));
        if tracker.sweep.has_completed_lap() {
            tracker.find_unknown(slurm);
        }
        // `job_submit` shares the read lock, and need not wait for the whole slice.
        MutexGuard::bump(&mut guard);
    }
    let has_more = round.to_sweep > 0 || !guard.is_counted();
    MutexGuard::unlock_fair(guard);
    has_more
}

/// One slice under the write lock.
fn change(generation: Generation) -> Option<()> {
    slurm::with_write_lock(|slurm| {
        let (mut state, deadline) = (STATE.lock(), Instant::now() + SLICE);
        if generation.is_current() && state.is_active() {
            state.settle(slurm);
            for id in std::mem::take(&mut state.misplaced) {
                slurm.job(id).into_iter().for_each(|mut record| record.restore_partition());
                slurm.read().schedule();
            }
            while state.take_steps(slurm, STEPS) && Instant::now() < deadline {}
        }
        MutexGuard::unlock_fair(state);
    })?;
    thread::sleep(BREATH);
    Some(())
}
