//! `job_submit`: accepts or refuses a descriptor, with a message, on the least that it can be given.
//!
//! Slurm drops its locks before it makes the record, so nothing is counted here.

use std::time::Instant;

use parking_lot::MutexGuard;
use quota_engine::job::Component;
use quota_engine::request::Time;
use quota_engine::{Manner, Verdict, array};
use quota_policy::limit::Limit;
use quota_policy::policy::OnLimit;

use super::refusal::{notice, refusal};
use crate::names::{self, DIRECTORY, NAME_PATIENCE};
use crate::slurm::{Descriptor, Read, Refuse, Reply, Submission};
use crate::state::{STATE, State, ask_again};
use crate::stats::STATS;
use crate::{accounts, guard, query};

pub fn submit(slurm: Read, mut descriptor: Descriptor, caller: u32) -> Reply {
    let start = Instant::now();
    let mut state = STATE.lock();
    if let Err(reply) = state.enter(slurm, Some(&descriptor)) {
        return reply;
    }
    let submission = descriptor.submission();
    // The earlier components of an allocation have records that are not complete yet.
    if submission.component.is_none_or(|offset| offset == 0) {
        let State { tracker, engine, .. } = &mut *state;
        tracker.read_again(slurm, engine);
    }
    names::learn_from(&descriptor, &mut state.engine);
    if let Some(reply) = query::answer(&mut state, slurm, &descriptor, caller) {
        return reply;
    }
    if state.engine.identity(submission.uid).is_none() {
        let found =
            MutexGuard::unlocked(&mut state, || DIRECTORY.get(submission.uid, NAME_PATIENCE));
        state.engine.set_identities(found);
    }
    guard::inject_fault("hook");
    let outcome = judge(&mut state, slurm, &mut descriptor, submission);
    match outcome {
        Ok(_) => state.arrival.time_spent = start.elapsed(),
        Err(_) => STATS.hook.record(start.elapsed()),
    }
    outcome.unwrap_or_else(|refusal| refusal)
}

fn judge(
    state: &mut State,
    slurm: Read,
    descriptor: &mut Descriptor,
    submission: Submission,
) -> Result<Reply, Reply> {
    state.check_can_enforce()?;
    // An audit judges the record, which has an id to log.
    if !state.engine.enforces() {
        return Ok(Reply::accept());
    }
    check_names(state, submission.uid)?;
    let (component, manner) = translate(state, slurm, descriptor, submission)?;
    if state.engine.has_ample_room(&component, manner.tasks) {
        STATS.count(&Verdict::Admit);
        return Ok(Reply::accept());
    }
    state.review_arrivals(slurm);
    let (engine, shape) = (&mut state.engine, [component]);
    let decision = engine.judge_submission(&shape, manner);
    STATS.count(&decision.verdict);
    if !decision.refused {
        return Ok(notice(engine, &decision));
    }
    let reply = refusal(engine, &decision.verdict);
    match engine.judge_submission(&shape, Manner { choice: Some(OnLimit::Hold), ..manner }).refused
    {
        true => Err(reply),
        false => Err(reply.say("or add --on-limit=hold, and the job waits until it fits")),
    }
}

fn check_names(state: &mut State, uid: u32) -> Result<(), Reply> {
    if state.engine.rules().use_identities() && state.engine.identity(uid).is_none() {
        return Err(ask_again("the name service has not said yet who you are"));
    }
    match state.knows_owners() {
        true => Ok(()),
        false => Err(ask_again("the name service has not said yet whose the other jobs are")),
    }
}

fn translate(
    state: &mut State,
    slurm: Read,
    descriptor: &mut Descriptor,
    Submission { uid, component: offset, names_account, mut manner, .. }: Submission,
) -> Result<(Component, Manner), Reply> {
    let engine = &mut state.engine;
    let unreadable = |code| Reply::refuse(Refuse::As(code));
    let mut component = descriptor.component(engine.cluster()).map_err(unreadable)?;
    if !names_account
        && !component.owner.account_verified
        && let Some(account) = names::default_account(engine, uid)
    {
        component.owner.account = Some(account.into());
        descriptor.set_account(account);
    }
    accounts::introduce(engine, &component.owner);
    if let Some(minutes) = engine.default_minutes(&component) {
        component.request.time = Time::Minutes(minutes);
        descriptor.set_minutes(minutes);
    }
    if offset.is_some_and(|offset| offset > 0) {
        // Alone it can only be too large. The whole job is judged as its records are made.
        (manner.eligible, manner.tasks) = (false, 0);
    } else if !descriptor.array().is_empty() && engine.rules().limits_anyone(Limit::Submitted) {
        manner.tasks = array::count_tasks(&descriptor.array(), slurm.max_array_size())
            .map_err(|fault| Reply::refuse(Refuse::InvalidArray).say(fault.to_string()))?;
    }
    Ok((component, manner))
}
