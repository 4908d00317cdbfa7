//! Slurm is about to place a job: it is blocked if it does not fit beside the running ones, and
//! otherwise fitted to the room.

use std::sync::Arc;

use quota_engine::job::{Pending, Shape, State as Waiting};
use quota_engine::{Clearance, Fit, Place};
use quota_protocol::JobId;

use super::cycle::RUNS_CYCLES;
use crate::fitting::Fitting;
use crate::slurm::{Write, now};
use crate::state::{STATE, State, WORK_LEFT};
use crate::tracker::Depth;
use crate::undo::Undo;

pub enum Placing {
    Go,
    /// Not in the request that submitted it.
    NextCycle,
    Stop,
}

pub fn place(slurm: &mut Write, id: JobId, test_only: bool) -> Placing {
    // Outside a cycle Slurm asks whether a job could ever run, or ranks a new job against all others.
    if test_only && !RUNS_CYCLES.get() {
        return Placing::Go;
    }
    let mut state = STATE.lock();
    let is_arriving = state.arrival.allocation.take_if(|it| *it == id).is_some();
    // Slurm asks again in each of the job's partitions. A no here would grant it no nodes.
    let is_asked_again = is_arriving && state.arrival.submission.manner.immediate;
    if !state.is_active() || is_asked_again {
        return Placing::Go;
    }
    state.is_in_cycle = true;
    let placing = state.place(slurm, id, test_only, is_arriving);
    state.is_in_cycle = false;
    if !state.undo.is_empty() || !state.misplaced.is_empty() {
        WORK_LEFT.notify_all();
    }
    placing
}

impl State {
    fn place(
        &mut self,
        slurm: &mut Write,
        id: JobId,
        test_only: bool,
        is_arriving: bool,
    ) -> Placing {
        if !self.is_counted() || !self.knows_owners() {
            return if self.engine.enforces() { self.turn_away(slurm, id) } else { Placing::Go };
        }
        if test_only && self.engine.enforces() && self.tracker.is_stale(id) {
            // Backfill has lowered its time limit for the moment, so it cannot be read now.
            self.settle(slurm);
            self.tracker.reread(id, Depth::Full);
            return self.turn_away(slurm, id);
        }
        self.settle(slurm);
        let job = self.read(slurm.read(), id, Depth::Glance);
        for rival in self.engine.rivals(job) {
            self.read(slurm.read(), rival, Depth::Glance);
        }
        self.apply(slurm);
        match self.engine.pending(job).map(|(_, pending)| *pending) {
            Some(Pending { state: Waiting::Blocked(_), .. }) => return Placing::Stop,
            // The reason that Slurm gave it earlier no longer holds.
            Some(it @ Pending { state: Waiting::Stalled, .. }) => {
                self.engine.update_pending(Pending { state: Waiting::Ready, ..it });
            }
            _ => {}
        }
        let Some(view) = slurm.read().job(id).map(|it| it.view(now())) else {
            return Placing::Stop;
        };
        let (partition, priority) = (Arc::from(view.partition()), view.priority());
        let component = self.tracker.component_index(job, id);
        let listed =
            |(shape, _): (&Shape, _)| shape[component].request.partitions.contains(&partition);
        if !self.engine.pending(job).is_none_or(listed) && self.engine.enforces() {
            self.misplaced.push(id);
        }
        let mut owner = view.tried_owner(self.engine.cluster());
        if let Some(owner) = &mut owner {
            self.tracker.unnamed.introduce(&mut self.engine, owner, view.record);
        }
        // A fit is for one partition, QOS and reservation.
        let may_stay = owner.is_none() && view.tier().is_some() && view.leader().is_none();
        let place = Place { component, partition, owner };
        let clearance = self.engine.clear(job, &place);
        let is_outdated =
            |it: &Fitting| !matches!(&clearance, Clearance::Go(fit) if *fit == it.fit);
        if self.tracker.fitted.get(&id).is_some_and(is_outdated) {
            self.unfit(slurm, id);
        }
        match clearance {
            Clearance::Block(token) if self.waiting(job) == Some(Waiting::Ready) => {
                self.block(slurm, job, token);
                Placing::Stop
            }
            Clearance::Block(_) | Clearance::Elsewhere => self.turn_away(slurm, id),
            // Slurm would drop a job whose start failed in the request that submitted it.
            Clearance::Go(_) if is_arriving && !self.engine.is_sure_to_fit(job) => {
                slurm.read().schedule();
                Placing::NextCycle
            }
            Clearance::Go(fit) if test_only || fit == Fit::default() => Placing::Go,
            Clearance::Go(fit) => {
                let fitting = Fitting { job, place, fit };
                slurm.job(id).into_iter().for_each(|mut record| fitting.put_on(&mut record));
                self.tracker.fitted.swap_remove(&id);
                self.undo.push((id, Undo::Fit { fitting, priority, may_stay }));
                Placing::Go
            }
        }
    }

    fn turn_away(&mut self, slurm: &mut Write, id: JobId) -> Placing {
        self.undo.extend(slurm.job(id).map(|it| (id, Undo::Reason(it.view().reason()))));
        Placing::Stop
    }
}
