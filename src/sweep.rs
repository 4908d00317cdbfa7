//! Which records the governor probes on each pass.
//!
//! Running jobs are probed whenever anything has changed, since their ending is what makes room.
//! The others take turns, and faster after Slurm has counted a job starting or ending.

use std::collections::BTreeSet;
use std::time::Instant;

use quota_policy::job::JobId;

use crate::slurm::{self, Pulse, Read};
use crate::state::State;

/// Records probed in a pass from each of the two queues, when a lap is owed and when not.
const BRISK: usize = 10_000;
const AMBLE: usize = 300;

/// Seconds between two checks that no record has escaped the search by id.
const CENSUS_PERIOD: i64 = 60;

/// A lap round a set of ids, taken in stages.
#[derive(Default)]
struct Lap {
    after: JobId,
    /// Records to probe before the lap is complete.
    owed: usize,
}

impl Lap {
    fn next(&mut self, set: &BTreeSet<JobId>, most: usize, into: &mut Vec<JobId>) {
        let count = most.min(set.len());
        let ids = set.range(self.after + 1..).chain(set).take(count);
        into.extend(ids.inspect(|&&id| self.after = id));
        self.owed = self.owed.min(set.len()).saturating_sub(count);
    }
}

#[derive(Default)]
pub struct Sweep {
    /// What is left of this pass, last first.
    due: Vec<JobId>,
    planned: bool,
    pulse: Pulse,
    /// The second in which the last pass began, and in which the nodes were last read.
    passed_at: i64,
    nodes_read_at: i64,
    census_at: i64,
    watched: Lap,
    /// The count of job events when the lap of `watched` that is owed began.
    events_owed: Option<u64>,
    /// How far the lap round all records, which counts down, has to go.
    all_left: usize,
}

impl Sweep {
    /// Whether a pass is worth Slurm's read lock. Once a second it is, for what time alone changes.
    pub fn is_due(&self, state: &mut State) -> bool {
        let pulse = slurm::pulse();
        let changed = pulse.jobs_changed.max(pulse.nodes_changed).max(pulse.settings_changed);
        changed >= self.passed_at
            || slurm::now() != self.passed_at
            || pulse.job_events != self.pulse.job_events
            || self.watched.owed > 0
            || self.planned
            || !state.is_counted()
            || state.flights.len() > 0
            || !state.updated.is_empty()
            || state.tracker.has_pins()
            || state.engine.ledger().has_arrays()
    }

    /// Probes until the deadline. Returns whether the pass is complete.
    pub fn advance(&mut self, state: &mut State, slurm: Read, deadline: Instant) -> bool {
        state.find_new_jobs(slurm, false);
        if !self.planned {
            self.plan(state, slurm);
        }
        while let Some(id) = self.due.pop() {
            if state.probe(slurm, id) && state.engine.job(id).is_none() {
                // A job that depends on it may be free to go.
                state.tracker.clocks.last_event = state.tracker.clocks.now + i64::from(id);
                self.watched.owed = state.tracker.watched.len();
            }
            if self.due.len() % 32 == 1 && Instant::now() > deadline {
                return false;
            }
        }
        if self.watched.owed == 0 {
            state.events_checked = self.events_owed;
        }
        self.planned = false;
        true
    }

    fn plan(&mut self, state: &mut State, slurm: Read) {
        let (pulse, now) = (slurm::pulse(), state.tracker.clocks.now);
        let new_second = now != self.passed_at;
        let stirred = pulse.jobs_changed.max(pulse.nodes_changed) >= self.passed_at;
        state.learn_identities();
        if pulse.nodes_changed >= self.nodes_read_at && new_second {
            self.nodes_read_at = now;
            state.read_cluster(slurm);
        } else if new_second || pulse.nodes_changed >= self.passed_at {
            state.read_usable_nodes(slurm, new_second);
        }
        if now >= self.census_at + CENSUS_PERIOD {
            self.census_at = now;
            if slurm.job_count() > state.tracker.len() {
                self.due.extend(slurm.job_ids().into_iter().filter(|&id| !state.tracker.knows(id)));
            }
        }

        let tracker = &mut state.tracker;
        self.due.extend(tracker.unpin(pulse.backfill_cycle));
        if self.events_owed != Some(pulse.job_events) {
            self.watched.owed = tracker.watched.len();
            self.events_owed = Some(pulse.job_events);
        }
        if stirred && new_second {
            tracker.clocks.last_event = now;
        }
        let pace = |brisk| if brisk { BRISK } else { AMBLE };
        if self.all_left == 0 {
            self.all_left = tracker.len();
        }
        let stage = pace(new_second).min(self.all_left);
        self.all_left -= stage;
        self.due.extend((self.all_left..self.all_left + stage).filter_map(|at| tracker.id_at(at)));
        let before = self.due.len();
        // Not every way in which a job ends is counted, so any change earns a stage once a second.
        let brisk = self.watched.owed > 0 || (stirred && new_second);
        self.watched.next(&tracker.watched, pace(brisk), &mut self.due);
        self.due[before..].reverse();
        if stirred || new_second {
            self.due.extend(&tracker.running);
        }
        // An update that Slurm refuses before our hook can change a throttle, and moves no clock.
        self.due.extend(state.engine.ledger().arrays());
        (self.pulse, self.passed_at, self.planned) = (pulse, now, true);
    }
}
