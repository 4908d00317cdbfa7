//! `job_modify`: updates, and people's holds and releases.
//!
//! Slurm applies an update in steps after the hook, and can stop between any two. So the hook judges
//! every way that it can turn out, and the record is read again before the next verdict.

mod change;
mod holds;

use nix::unistd::gettid;
use quota_policy::engine::Order;
use quota_policy::job::{Controls, Family, Job, JobId};
use quota_policy::marker::Marker;
use quota_policy::policy::OnLimit;
use quota_policy::token::Token;

use crate::orders::{self, Writer};
use crate::plugin::{self, DIRECTORY, STATE};
use crate::slurm::{Descriptor, RecordMut, Reply, Update, Write, log};
use crate::state::State;
use crate::submit::{NAME_PATIENCE, has_limits};

pub fn judge(slurm: Write, mut descriptor: Descriptor, record: RecordMut, caller: u32) -> Reply {
    let mut state = STATE.lock();
    // Whatever this thread submitted before is settled.
    state.flights.resume(gettid(), false);
    if let Err(reply) = state.enter_hook(slurm.0, &descriptor) {
        // An administrator must still be able to manage jobs.
        return if slurm.0.is_operator(caller) { Reply::accept() } else { reply };
    }
    let (id, update) = (record.read().id(), descriptor.update());
    let operator = slurm.0.is_operator(caller);
    let mut hook =
        Hook { state: &mut state, slurm, descriptor, record, id, update, caller, operator };
    let (Ok(reply) | Err(reply)) = hook.run();
    state.updated.push(id);
    drop(state);
    plugin::wake_governor();
    reply
}

struct Hook<'a, 'lock> {
    state: &'a mut State,
    slurm: Write<'lock>,
    descriptor: Descriptor<'lock>,
    record: RecordMut<'lock>,
    id: JobId,
    update: Update,
    caller: u32,
    operator: bool,
}

impl Hook<'_, '_> {
    fn run(&mut self) -> Result<Reply, Reply> {
        let owner = self.record.read().status().uid;
        if self.state.engine.identity(owner).is_none() {
            self.state.engine.set_identities(DIRECTORY.get(owner, NAME_PATIENCE));
        }
        self.review_record();
        if !self.record.read().may_be_updated_by(self.caller) {
            // Slurm refuses it next, and a stranger must leave no trace on the job.
            return Ok(Reply::accept());
        }
        let reply = if self.update.fields == 0 { Reply::accept() } else { self.judge_change()? };
        let undoable = self.record.read().backfill_may_undo_update(self.update.fields);
        if undoable {
            self.state.tracker.pin(self.id);
        }
        if undoable || self.update.unforeseeable {
            self.hold_for_checking(self.id);
        }
        self.guard_throttle_against_resize();
        self.note_persons_hold()?;
        self.keep_hold_and_marker();
        Ok(reply)
    }

    /// Judges the job as it is, in case it came by a path with no hook. Slurm has already
    /// written a new array throttle, and refusing the update would not undo that.
    fn review_record(&mut self) {
        let (slurm, id) = (self.slurm, self.id);
        let status = self.record.read().status();
        let new_throttle = status.throttle.filter(|_| self.update.sets_throttle);
        let slots_were = self.state.engine.job(id).map_or(0, Job::slots);
        let raised = new_throttle.is_some_and(|new| new == 0 || new > slots_were);
        if new_throttle.is_some() {
            // An operator's word covers the array only as they left it.
            let waived = status.marker.waived.filter(|_| !raised);
            self.record.set_marker(&Marker { throttle: None, waived, ..status.marker });
            self.state.tracker.distrust(id);
        }
        self.state.find_new_jobs(slurm.0, true);
        self.state.probe(slurm.0, id);
        if self.state.no_policy.is_some() {
            return;
        }
        if raised
            && self.operator
            && !status.held_by_us()
            && self.enforces()
            && self.state.engine.would_restrain(id)
        {
            self.waive("raised the throttle of");
        }
        if (raised || self.update.sets_begin) && !self.knows_pools(status.uid) {
            self.hold_for_checking(id);
        }
        let mut writer = Writer::new(slurm, &mut self.state.tracker);
        if raised {
            self.state.engine.review_tasks(id, &mut writer);
        }
        self.state.engine.review(id, &mut writer);
    }

    /// Slurm takes a running task that is resized to have ended, and starts another in its place.
    fn guard_throttle_against_resize(&mut self) {
        let engine = &self.state.engine;
        if self.update.fields & Update::NODE_FIELDS != 0
            && let Some(task) = engine.job(self.id).filter(|task| task.pending().is_none())
            && let Family::Task { array } = task.family
        {
            if engine.job(array).is_some_and(|array| array.slots() < u32::MAX) {
                self.hold_for_checking(array);
            }
            let mut writer = Writer::new(self.slurm, &mut self.state.tracker);
            self.state.engine.review_tasks(array, &mut writer);
        }
    }

    /// Whether the name service has said enough to put this owner's jobs, and others', in their pools.
    fn knows_pools(&mut self, owner: u32) -> bool {
        let engine = &self.state.engine;
        (!engine.rules().use_identities() || engine.identity(owner).is_some())
            && self.state.knows_owners()
    }

    fn enforces(&self) -> bool {
        self.state.engine.policy().on_limit != OnLimit::Audit
    }

    fn hold(&mut self, id: JobId, token: Token) {
        self.order_unit(id, |job| Order::hold(job, token));
    }

    /// Keeps a pending job from starting until the governor has judged what the update made of it.
    fn hold_for_checking(&mut self, id: JobId) {
        let engine = &self.state.engine;
        let is_free = |job: &Job| !(job.controls.held || (job.controls.waived && self.operator));
        if self.enforces() && has_limits(engine) && engine.job(id).is_some_and(is_free) {
            self.hold(id, Token::Checking);
        }
    }

    /// Leaves the job alone from now on, released and under the caps that it has.
    fn waive(&mut self, what: &str) {
        log::info(&format!(
            "uid {} {what} job {}, which is left alone until it is requeued",
            self.caller, self.id
        ));
        let status = self.record.read().status();
        if status.held_by_us() {
            self.record.set_marker(&Marker { person: None, reserved: false, ..status.marker });
        }
        let keeps_node_cap = self.update.fields & Update::NODE_FIELDS == 0;
        self.order_unit(self.id, |job| {
            let node_cap = if keeps_node_cap { job.controls.node_cap } else { 0 };
            let controls = Controls { held: false, waived: true, node_cap, ..job.controls };
            Order { id: job.id, controls, shown: None, partitions: None }
        });
    }

    /// The components of a heterogeneous job are held and released together.
    fn order_unit(&mut self, id: JobId, order: impl Fn(&Job) -> Order) {
        for job in self.state.engine.unit(id) {
            if let Some(mut record) = self.slurm.job(job.id) {
                orders::carry_out(&mut record, &order(&job));
                self.state.read(self.slurm.0, job.id);
            }
        }
    }
}
