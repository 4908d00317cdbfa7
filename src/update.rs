//! `job_modify`: updates, and people's holds and releases.
//!
//! Slurm applies an update in steps after the hook, and can stop between any two. So the hook judges
//! every way that it can turn out, and the record is read again before the next verdict.

use std::sync::Arc;

use quota_policy::engine::{Amendment, Answer, Decision, Manner, Order, Verdict};
use quota_policy::job::{Controls, Job, JobId, Phase};
use quota_policy::marker::{Marker, Person};
use quota_policy::policy::OnLimit;
use quota_policy::token::Token;

use crate::orders::{self, Writer};
use crate::plugin::{self, DIRECTORY, STATE};
use crate::slurm::{Descriptor, HoldChange, RecordMut, Refuse, Reply, Text, Update, Write, log};
use crate::state::State;
use crate::submit::{NAME_PATIENCE, ask_again};

/// With more steps than this, the job is held for a moment and judged on its record instead.
const MOST_STEPS: u32 = 5;

pub fn judge(slurm: Write, mut descriptor: Descriptor, record: RecordMut, caller: u32) -> Reply {
    let mut state = STATE.lock();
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
        self.note_persons_hold()?;
        let mut marker = self.record.read().status().marker;
        if marker.held && self.descriptor.apply_nice(&mut self.record, self.operator) {
            marker.priority = None;
            self.record.set_marker(&marker);
        }
        if self.update.sets_admin_comment {
            let comment = marker.write(&self.descriptor.admin_comment());
            self.descriptor.set(Text::AdminComment, &comment);
        }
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
        }
        self.state.find_new_jobs(slurm.0, true);
        self.state.read(slurm.0, id);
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
        self.state.engine.review(id, &mut Writer::new(slurm, &mut self.state.tracker));
    }

    fn enforces(&self) -> bool {
        self.state.engine.policy().on_limit != OnLimit::Audit
    }

    fn judge_change(&mut self) -> Result<Reply, Reply> {
        let Some(before) = self.state.engine.job(self.id).cloned() else {
            return Ok(Reply::accept());
        };
        if !self.operator {
            self.state.bad_policy().map_or(Ok(()), Err)?;
            let engine = &self.state.engine;
            if self.enforces()
                && engine.rules().use_identities()
                && engine.identity(before.owner.uid).is_none()
            {
                return Err(ask_again("the name service has not said yet who you are"));
            }
        }
        let fields = self.update.fields;
        let after = match self.job_after(&before, fields) {
            Ok(after) => after,
            Err(_) if !self.enforces() => return Ok(Reply::accept()),
            Err(code) => return Err(Reply::refuse(Refuse::As(code))),
        };
        let amendment = self.amendment(&after);
        if !self.enforces() {
            if let Amendment::Breaches(decision) = &amendment
                && let Some(line) = self.state.engine.explain(&decision.verdict)
            {
                log::info(&format!("audit: update of job {}: {line}", self.id));
            }
            return Ok(Reply::accept());
        }
        match amendment {
            Amendment::Breaches(decision) => return self.breach(&before, &decision),
            _ if before.controls.held || before.pending().is_none() => {}
            Amendment::Fits
                if (before.controls.node_cap == 0 || fields & Update::NODE_FIELDS == 0)
                    && self.every_step_fits(&before) => {}
            Amendment::Fits | Amendment::NeedsNarrowing(_) => self.hold(Token::Checking),
        }
        Ok(Reply::accept())
    }

    fn breach(&mut self, before: &Job, decision: &Decision) -> Result<Reply, Reply> {
        let engine = &self.state.engine;
        let line = engine.explain(&decision.verdict).unwrap_or_default();
        let waits = matches!(decision.verdict, Verdict::Wait(_));
        if before.controls.held && (self.operator || (waits && !engine.exceeds_submitted(decision)))
        {
            return Ok(Reply::accept());
        }
        if self.operator {
            self.waive(&format!("went past a limit ({line}) with"));
            return Ok(Reply::accept());
        }
        match engine.answer(decision, Manner::default()) {
            Answer::Hold(token) if before.pending().is_some() => {
                let notices = engine.policy().notices;
                self.hold(token);
                let lines = [line, "the job is held, and will be released when it fits".to_owned()];
                Ok(lines.into_iter().filter(|_| notices).fold(Reply::accept(), Reply::say))
            }
            _ => Err(Reply::refuse(Refuse::ByPolicy)
                .say(line)
                .say(format!("job {} is not changed", self.id))),
        }
    }

    /// As for a submission, nobody loses by a job that has ended.
    fn amendment(&mut self, after: &Job) -> Amendment {
        let mut checked = Vec::new();
        loop {
            let amendment = self.state.engine.judge_update(after);
            match &amendment {
                Amendment::Breaches(Decision { verdict: Verdict::Wait(breach), .. })
                    if !checked.contains(&breach.gauge) =>
                {
                    checked.push(breach.gauge);
                    self.state.recheck_room(self.slurm.0, true);
                    let _ = self.state.recheck(self.slurm.0, breach.gauge, false);
                }
                _ => return amendment,
            }
        }
    }

    fn every_step_fits(&mut self, before: &Job) -> bool {
        let fields = self.update.fields;
        let fewer = |some: &u32| Some(some.checked_sub(1)? & fields);
        let mut partial = std::iter::successors(fewer(&fields), fewer).filter(|&some| some != 0);
        fields.count_ones() <= MOST_STEPS
            && partial.all(|some| {
                let job = self.job_after(before, some);
                job.is_ok_and(|job| matches!(self.state.engine.judge_update(&job), Amendment::Fits))
            })
    }

    fn job_after(&self, before: &Job, fields: u32) -> Result<Job, std::ffi::c_int> {
        let (record, mut after) = (self.record.read(), before.clone());
        if let Phase::Running(given) = &mut after.phase {
            let extra = self.descriptor.extra_seconds(record);
            given.seconds_left = given.seconds_left.saturating_add_signed(extra);
            return Ok(after);
        }
        let own_max_nodes = before.request.max_nodes;
        let cluster = self.state.engine.cluster();
        let (owner, request) =
            self.descriptor.request_over(record, own_max_nodes, fields, cluster)?;
        (after.owner, after.request) = (Arc::new(owner), Arc::new(request));
        if fields & Update::NODE_FIELDS != 0 && after.request.max_nodes != own_max_nodes {
            after.controls.node_cap = 0;
        }
        Ok(after)
    }

    /// While we hold a job its record has no room for another hold, so the marker keeps a person's.
    fn note_persons_hold(&mut self) -> Result<(), Reply> {
        let status = self.record.read().status();
        let Some(change) = self.update.hold.filter(|_| status.held_by_us()) else { return Ok(()) };
        let mut marker = status.marker;
        match change {
            HoldChange::Release if self.operator => {
                self.waive("released");
                return Ok(());
            }
            HoldChange::Release if marker.person == Some(Person::User) => {
                marker.person = None;
                self.descriptor.swallow_release();
                // It must not gain age for the time that its owner held it.
                let now = self.state.tracker.now();
                if status.begin < now.into() {
                    self.record.set_begin(now);
                }
            }
            HoldChange::Release => return Err(self.release_refusal()),
            HoldChange::AsCaller if self.operator => marker.person = Some(Person::Admin),
            HoldChange::AsUser if self.operator => marker.person = Some(Person::User),
            _ => marker.person = marker.person.or(Some(Person::User)),
        }
        self.record.set_marker(&marker);
        Ok(())
    }

    fn release_refusal(&mut self) -> Reply {
        let engine = &mut self.state.engine;
        let why =
            engine.judge_pending(self.id).and_then(|decision| engine.explain(&decision.verdict));
        why.into_iter().fold(Reply::refuse(Refuse::ByPolicy), Reply::say).say(format!(
            "job {} is held for a limit, and will be released when it fits; `squota why {0}` says more",
            self.id
        ))
    }

    fn hold(&mut self, token: Token) {
        self.order_unit(|job| Order::hold(job, token));
    }

    /// Leaves the job alone from now on, released and under the caps that it has.
    fn waive(&mut self, what: &str) {
        log::info(&format!(
            "uid {} {what} job {}, which is left alone until it is requeued",
            self.caller, self.id
        ));
        let status = self.record.read().status();
        if status.held_by_us() {
            self.record.set_marker(&Marker { person: None, ..status.marker });
        }
        let keeps_node_cap = self.update.fields & Update::NODE_FIELDS == 0;
        self.order_unit(|job| {
            let node_cap = if keeps_node_cap { job.controls.node_cap } else { 0 };
            let controls = Controls { held: false, waived: true, node_cap, ..job.controls };
            Order { id: job.id, controls, shown: None, partitions: None }
        });
    }

    /// The components of a heterogeneous job are held and released together.
    fn order_unit(&mut self, order: impl Fn(&Job) -> Order) {
        for job in self.state.engine.unit(self.id) {
            if let Some(mut record) = self.slurm.job(job.id) {
                orders::carry_out(&mut record, &order(&job));
                self.state.read(self.slurm.0, job.id);
            }
        }
    }
}
