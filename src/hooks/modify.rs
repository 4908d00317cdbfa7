//! `job_modify`: refuses an update that can never run, and lets an operator pass a job.
//!
//! Whatever an update makes of a pending job is checked as it starts, so nothing here has to be exact.

use quota_engine::job::{Allocation, Component, State as Waiting, TimeLeft};
use quota_engine::{Decision, Verdict};
use quota_protocol::JobId;
use quota_protocol::marker::Marker;

use super::refusal::notice;
use crate::guard;
use crate::slurm::{Descriptor, Phase, Read, Refuse, Reply, Write, log, now};
use crate::state::{STATE, State, WORK_LEFT};
use crate::tracker::Depth;

pub fn modify(slurm: &mut Write, update: &Descriptor, id: JobId, caller: u32) -> Reply {
    let mut state = STATE.lock();
    guard::inject_fault("update");
    let is_operator = slurm.read().is_operator(caller);
    if let Err(reply) = state.enter(slurm.read(), Some(update)) {
        // An administrator must still be able to manage jobs.
        return if is_operator { Reply::accept() } else { reply };
    }
    if !slurm.read().job(id).is_some_and(|record| record.may_be_updated_by(caller)) {
        // Slurm refuses it next, and a stranger must leave no trace on the job.
        return Reply::accept();
    }
    state.settle(slurm);
    state.unfit(slurm, id);
    let job = state.read(slurm.read(), id, Depth::Glance);
    if state.tracker.untidy.contains(&id) {
        state.tidy(slurm, id);
    }
    if update.releases() && is_operator {
        state.apply(slurm);
    }
    let was_blocked = matches!(state.waiting(job), Some(Waiting::Blocked(_)));
    let reply = match update.resizes() {
        true => state.resize(slurm, update, id, job, is_operator.then_some(caller)),
        false => Ok(Reply::accept()),
    };
    if was_blocked && update.releases() && is_operator {
        state.waive(slurm, job, caller, "");
    }
    if was_blocked && reply.is_ok() {
        // Slurm replaces the reason and would leave our text. The job is blocked again if it must be.
        state.unblock(slurm, job);
    }
    state.tracker.reread(id, Depth::Full);
    WORK_LEFT.notify_all();
    reply.unwrap_or_else(|refusal| refusal)
}

impl State {
    fn resize(
        &mut self,
        slurm: &mut Write,
        update: &Descriptor,
        id: JobId,
        job: JobId,
        operator: Option<u32>,
    ) -> Result<Reply, Reply> {
        if operator.is_none() {
            self.check_can_enforce()?;
        }
        let decision = match self.judge_update(slurm.read(), update, id, job, operator.is_some()) {
            Err(_) if !self.engine.enforces() => Decision::default(),
            decision => decision?,
        };
        let line = self.engine.explain(&decision.verdict).unwrap_or_default();
        match (decision.refused, operator) {
            (true, _) if !self.engine.enforces() => {
                log::info(&format!("audit: an update of job {id} would have been refused: {line}"));
            }
            _ if !self.engine.enforces() => {}
            (true, Some(_)) if matches!(self.waiting(job), Some(Waiting::Blocked(_))) => {}
            (true, Some(operator)) => self.waive(slurm, job, operator, &format!(": {line}")),
            (true, None) => {
                let unchanged = format!("job {id} is not changed");
                return Err(Reply::refuse(Refuse::ByPolicy).say(line).say(unchanged));
            }
            (false, Some(_)) => {}
            (false, None) => {
                // An operator's pass covers the job only as they left it.
                self.set_waiver(slurm, job, false);
                return Ok(notice(&self.engine, &decision));
            }
        }
        Ok(Reply::accept())
    }

    fn judge_update(
        &mut self,
        slurm: Read,
        update: &Descriptor,
        id: JobId,
        job: JobId,
        is_operator: bool,
    ) -> Result<Decision, Reply> {
        let Some(view) = slurm.job(id).map(|it| it.view(now())) else {
            return Ok(Decision::default());
        };
        let component = self.tracker.component_index(job, id);
        if let (Phase::Pending, Some((shape, _))) = (view.phase(), self.engine.pending(job)) {
            let mut shape = shape.to_vec();
            shape[component] = (update.component_over(view.record, self.engine.cluster()))
                .map_err(|code| Reply::refuse(Refuse::As(code)))?;
            self.tracker.unnamed.introduce(
                &mut self.engine,
                &mut shape[component].owner,
                view.record,
            );
            return Ok(self.engine.judge_update(job, &shape));
        }
        let mut grown = self.engine.allocations(job).to_vec();
        if let Some(given) = grown.get(component).filter(|_| !is_operator && update.moves())
            && let Ok(Component { mut owner, .. }) =
                update.component_over(view.record, self.engine.cluster())
        {
            self.tracker.unnamed.introduce(&mut self.engine, &mut owner, view.record);
            if self.engine.changes_pools(given, &owner) {
                let cause = format!("job {id} is running, so it cannot move to other limits");
                return Err(Reply::refuse(Refuse::ByPolicy).say(cause));
            }
        }
        let verdict = match (update.merges_into(view.record), grown.get_mut(component)) {
            // The job that grows passes no hook, and may have another account or longer to run.
            (Some(target), Some(donor)) => {
                self.tracker.reread(target, Depth::Full);
                let merged: Vec<_> =
                    self.engine.allocations(target).iter().map(|it| merge(it, donor)).collect();
                self.engine.judge_growth(target, &merged, Some(job))
            }
            (None, Some(given)) => {
                let seconds = given.time_left.seconds(now());
                let seconds = seconds.saturating_add_signed(update.extra_seconds(view.record));
                given.time_left = TimeLeft::Until(now() + seconds);
                self.engine.judge_growth(job, &grown, None)
            }
            (_, None) => Verdict::Admit,
        };
        Ok(Decision { refused: !verdict.admits(), verdict })
    }

    fn waive(&mut self, slurm: &mut Write, job: JobId, operator: u32, detail: &str) {
        log::info(&format!("uid {operator} lets job {job} pass its limits{detail}"));
        self.set_waiver(slurm, job, true);
        slurm.read().schedule();
    }

    fn set_waiver(&mut self, slurm: &mut Write, job: JobId, waived: bool) {
        for id in self.tracker.members(job) {
            if let Some(mut record) = slurm.job(id).filter(|it| it.view().phase() == Phase::Pending)
            {
                let waived = waived.then_some(record.view().restarts());
                record.set_marker(&Marker { waived, ..Marker::default() });
            }
        }
    }
}

fn merge(own: &Allocation, added: &Allocation) -> Allocation {
    let is_new = |(node, _): &&(u32, _)| own.nodes.iter().all(|(had, _)| had != node);
    Allocation {
        total: own.total.combine(added.total, u64::saturating_add),
        resources: own.resources.combine(&added.resources, u64::saturating_add),
        nodes: own.nodes.iter().chain(added.nodes.iter().filter(is_new)).copied().collect(),
        ..own.clone()
    }
}
