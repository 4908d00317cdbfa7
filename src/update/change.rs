//! The verdict on an update that changes a job's size or place.

use std::ffi::c_int;
use std::sync::Arc;

use quota_policy::engine::{Amendment, Answer, Decision, Manner, Verdict};
use quota_policy::job::{Job, JobId, Phase};
use quota_policy::token::Token;

use super::Hook;
use crate::slurm::{Refuse, Reply, Update, log};
use crate::submit::{FLIGHTS_NOTICE, HELD_NOTICE, ask_again};

/// With more steps than this, the job is held for a moment and judged on its record instead.
const MOST_STEPS: u32 = 5;

impl Hook<'_, '_> {
    pub(super) fn judge_change(&mut self) -> Result<Reply, Reply> {
        let Some(before) = self.state.engine.job(self.id).cloned() else {
            return Ok(Reply::accept());
        };
        if !self.operator {
            self.state.bad_policy().map_or(Ok(()), Err)?;
            if self.enforces() && !self.knows_pools(before.owner.uid) {
                return Err(ask_again("the name service has not said yet who you are"));
            }
        }
        let fields = self.update.fields;
        let after = match self.job_after(&before, fields) {
            Ok(after) => after,
            Err(_) if !self.enforces() => return Ok(Reply::accept()),
            Err(code) => return Err(Reply::refuse(Refuse::As(code))),
        };
        let amendment = match self.descriptor.merges_into(self.record.read()) {
            Some(target) => self.merger(&before, target),
            None => self.amendment(&after),
        };
        if !self.enforces() {
            if let Amendment::Breaches(decision) = &amendment
                && let Some(line) = self.state.engine.explain(&decision.verdict)
            {
                log::info(&format!("audit: update of job {}: {line}", self.id));
            }
            return Ok(Reply::accept());
        }
        match amendment {
            Amendment::Breaches(decision) => {
                let outcome = self.breach(&before, &decision);
                return outcome.map_err(|refusal| self.blame_flights(&after).unwrap_or(refusal));
            }
            _ if before.controls.held || before.pending().is_none() => {}
            Amendment::Fits
                if (before.controls.node_cap == 0 || fields & Update::NODE_FIELDS == 0)
                    && self.every_step_fits(&before) => {}
            Amendment::Fits | Amendment::NeedsNarrowing(_) => self.hold(self.id, Token::Checking),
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
                self.hold(self.id, token);
                let lines = [line, HELD_NOTICE.to_owned()];
                Ok(lines.into_iter().filter(|_| notices).fold(Reply::accept(), Reply::say))
            }
            _ => Err(Reply::refuse(Refuse::ByPolicy)
                .say(line)
                .say(format!("job {} is not changed", self.id))),
        }
    }

    /// No refusal is final that rests on submissions which may come to nothing.
    fn blame_flights(&mut self, after: &Job) -> Option<Reply> {
        let airborne: Vec<_> = self.state.flights.airborne().collect();
        let rests_on_them = !airborne.is_empty()
            && after.pending().is_some()
            && !matches!(self.state.engine.judge_update(after, &airborne), Amendment::Breaches(_));
        rests_on_them.then(|| ask_again(FLIGHTS_NOTICE))
    }

    /// As for a submission, nobody loses by a job that has ended.
    fn amendment(&mut self, after: &Job) -> Amendment {
        let mut checked = Vec::new();
        loop {
            let amendment = self.state.engine.judge_update(after, &[]);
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

    /// The job that grows passes no hook, and may have another account or longer to run.
    fn merger(&mut self, donor: &Job, target: JobId) -> Amendment {
        self.state.read(self.slurm.0, target);
        self.state.updated.push(target);
        let Some(mut grown) = self.state.engine.job(target).cloned() else {
            return Amendment::Fits;
        };
        if let (Phase::Running(own), Phase::Running(added)) = (&mut grown.phase, &donor.phase) {
            own.total.cpus += added.total.cpus;
            own.total.memory += added.total.memory;
            own.total.gpus += added.total.gpus;
            let is_new = |(node, _): &&(u32, _)| own.nodes.iter().all(|(had, _)| had != node);
            own.nodes =
                own.nodes.iter().chain(added.nodes.iter().filter(is_new)).copied().collect();
        }
        self.state.engine.forget(donor.id);
        let amendment = self.state.engine.judge_update(&grown, &[]);
        self.state.read(self.slurm.0, donor.id);
        amendment
    }

    fn every_step_fits(&mut self, before: &Job) -> bool {
        let fields = self.update.fields;
        let fewer = |some: &u32| Some(some.checked_sub(1)? & fields);
        let mut partial = std::iter::successors(fewer(&fields), fewer).filter(|&some| some != 0);
        fields.count_ones() <= MOST_STEPS
            && partial.all(|some| {
                let job = self.job_after(before, some);
                job.is_ok_and(|job| {
                    matches!(self.state.engine.judge_update(&job, &[]), Amendment::Fits)
                })
            })
    }

    fn job_after(&self, before: &Job, fields: u32) -> Result<Job, c_int> {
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
}
