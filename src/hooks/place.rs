//! Slurm is about to place a job: it is blocked if it does not fit beside the running ones, and
//! otherwise fitted to the room.

use std::sync::Arc;

use quota_engine::job::{Pending, Shape, State as Waiting};
use quota_engine::{Clearance, Fit, Place};
use quota_protocol::JobId;

use super::cycle::RUNS_CYCLES;
use crate::fitting::Fitting;
use crate::slurm::{View, Write, now};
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
        if self.must_put_off(slurm, id, test_only) {
            return self.turn_away(slurm, id);
        }
        if !self.is_counted() || !self.knows_owners() {
            return Placing::Go;
        }
        let job = self.refresh(slurm, id);
        let view = slurm.read().job(id).map(|it| it.view(now()));
        let is_blocked = matches!(self.waiting(job), Some(Waiting::Blocked(_)));
        let Some(view) = view.filter(|_| !is_blocked) else { return Placing::Stop };
        let (place, priority) = (self.place_tried(job, &view), view.priority());
        // A fit is for one partition, QOS and reservation.
        let may_stay = place.owner.is_none() && view.tier().is_some() && view.leader().is_none();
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

    /// Whether the job cannot be judged yet, and has to wait for a later cycle.
    fn must_put_off(&mut self, slurm: &mut Write, id: JobId, test_only: bool) -> bool {
        if !self.is_counted() || !self.knows_owners() {
            return self.engine.enforces();
        }
        // Backfill has lowered its time limit for the moment, so it cannot be read now.
        let is_unreadable = test_only && self.engine.enforces() && self.tracker.is_stale(id);
        if is_unreadable {
            self.settle(slurm);
            self.tracker.reread(id, Depth::Full);
        }
        is_unreadable
    }

    /// Reads the record and those ahead of it, and makes the changes that follow. Returns its job.
    fn refresh(&mut self, slurm: &mut Write, id: JobId) -> JobId {
        self.settle(slurm);
        let job = self.read(slurm.read(), id, Depth::Glance);
        for rival in self.engine.rivals(job) {
            self.read(slurm.read(), rival, Depth::Glance);
        }
        self.apply(slurm);
        // Slurm is trying it, so the reason that it gave it earlier no longer holds.
        if let Some((_, &it @ Pending { state: Waiting::Stalled, .. })) = self.engine.pending(job) {
            self.engine.update_pending(Pending { state: Waiting::Ready, ..it });
        }
        job
    }

    /// Where Slurm is trying the record. A partition that the job no longer lists is put right later.
    fn place_tried(&mut self, job: JobId, view: &View) -> Place {
        let partition = Arc::from(view.partition());
        let component = self.tracker.component_index(job, view.id());
        let listed =
            |(shape, _): (&Shape, _)| shape[component].request.partitions.contains(&partition);
        if !self.engine.pending(job).is_none_or(listed) && self.engine.enforces() {
            self.misplaced.push(view.id());
        }
        let mut owner = view.tried_owner(self.engine.cluster());
        if let Some(owner) = &mut owner {
            self.tracker.unnamed.introduce(&mut self.engine, owner, view.record);
        }
        Place { component, partition, owner, is_preferred: view.tries_preferred() }
    }

    fn turn_away(&mut self, slurm: &mut Write, id: JobId) -> Placing {
        self.undo.extend(slurm.job(id).map(|it| (id, Undo::Reason(it.view().reason()))));
        Placing::Stop
    }
}
