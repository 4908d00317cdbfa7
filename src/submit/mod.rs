//! `job_submit`: descriptor, job, verdict, message.

mod accept;
mod decide;

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::unistd::{Pid, gettid};
use parking_lot::MutexGuard;
use quota_policy::array;
use quota_policy::engine::{Answer, Decision, Engine, Manner};
use quota_policy::job::{Controls, Dependency, Family, Job, Pending, Phase};
use quota_policy::limit::Limit;
use quota_policy::policy::OnLimit;
use smallvec::SmallVec;

use crate::flights::{Components, NO_SERIAL, SERIAL_VARIABLE};
use crate::plugin::{DIRECTORY, STATE};
use crate::slurm::{Descriptor, Read, Refuse, Reply, Submission, Text, log};
use crate::state::State;
use crate::stats::STATS;
use crate::{guard, query};

/// Where `spank_quota.so` leaves `--on-limit`.
const ON_LIMIT_VARIABLE: &CStr = c"_SLURM_SPANK_OPTION_quota_on_limit";

/// How long a user's first request waits for the name service, under Slurm's locks.
pub const NAME_PATIENCE: Duration = Duration::from_millis(100);

/// If the governor has let this many flights pile up, the hook ends them itself.
const MOST_FLIGHTS: usize = 4096;

pub const FLIGHTS_NOTICE: &str = "other submissions under the same limit are being counted";
pub const HELD_NOTICE: &str = "the job is held, and will be released when it fits";

pub fn judge<'lock>(slurm: Read<'lock>, mut descriptor: Descriptor<'lock>, caller: u32) -> Reply {
    let start = Instant::now();
    let submission = descriptor.submission();
    let (mut state, thread) = (STATE.lock(), gettid());
    let earlier = state.flights.resume(thread, submission.component.is_some_and(|at| at > 0));
    if let Some(reply) = query::answer(&mut state, slurm, &descriptor, caller) {
        return reply;
    }
    if !descriptor.variable(SERIAL_VARIABLE).is_empty() {
        // Its record must not be taken for that of another submission.
        descriptor.add_variable(SERIAL_VARIABLE, NO_SERIAL);
    }
    if state.engine.identity(submission.uid).is_none() {
        let found =
            MutexGuard::unlocked(&mut state, || DIRECTORY.get(submission.uid, NAME_PATIENCE));
        state.engine.set_identities(found);
    }
    guard::inject_fault("hook");
    let mut hook =
        Hook { state: &mut state, slurm, descriptor: &mut descriptor, submission, thread };
    let (Ok(reply) | Err(reply)) = hook.run(earlier);
    drop(state);
    STATS.hook.record(start.elapsed());
    reply
}

pub fn ask_again(why: &str) -> Reply {
    STATS.asked_again.fetch_add(1, Relaxed);
    Reply::refuse(Refuse::ForNow).say(format!("{why}; ask again in a moment"))
}

pub fn has_limits(engine: &Engine) -> bool {
    Limit::ALL.into_iter().any(|limit| engine.rules().limits_anyone(limit))
}

struct Hook<'a, 'lock> {
    state: &'a mut State,
    slurm: Read<'lock>,
    descriptor: &'a mut Descriptor<'lock>,
    submission: Submission,
    thread: Pid,
}

impl Hook<'_, '_> {
    /// The error is a reply that comes before any verdict.
    fn run(&mut self, mut unit: Components) -> Result<Reply, Reply> {
        self.state.enter_hook(self.slurm, self.descriptor)?;
        self.state.bad_policy().map_or(Ok(()), Err)?;
        let auditing = self.state.engine.policy().on_limit == OnLimit::Audit;
        let job = self.check_names().and_then(|()| self.read_job(&unit, auditing));
        let job = match job {
            Err(_) if auditing => return Ok(Reply::accept()),
            job => job?,
        };
        // An audit puts nothing in flight, so it has to read the records that came before.
        if auditing || self.state.flights.len() > MOST_FLIGHTS {
            self.state.find_new_jobs(self.slurm, true);
        }
        let manner = Manner {
            choice: match &*self.descriptor.variable(ON_LIMIT_VARIABLE) {
                "hold" => Some(OnLimit::Hold),
                "reject" => Some(OnLimit::Reject),
                _ => None,
            },
            immediate: self.submission.immediate,
            recurring: self.submission.recurring,
        };
        let mut jobs: SmallVec<[Job; 1]> = unit.jobs.drain(..).collect();
        jobs.push(job);
        let decision = match self.decide(&jobs, &unit.serials, manner) {
            Err(_) if auditing => return Ok(Reply::accept()),
            decision => decision?,
        };
        STATS.count(&decision.verdict);
        let engine = &self.state.engine;
        if auditing {
            if let Some(line) = engine.explain(&decision.verdict) {
                log::info(&format!("audit: submission by uid {}: {line}", self.submission.uid));
            }
            return Ok(Reply::accept());
        }
        match engine.answer(&decision, manner) {
            Answer::Refuse => Ok(refusal(engine, &decision, manner)),
            Answer::Impossible => Ok(Reply::refuse(Refuse::Impossible)
                .say("no nodes of its partition can hold this job, so it is not kept waiting")),
            Answer::Accept => Ok(self.accept(jobs, unit, &decision, None)),
            Answer::Hold(token) => Ok(self.accept(jobs, unit, &decision, Some(token))),
        }
    }

    fn check_names(&mut self) -> Result<(), Reply> {
        let engine = &self.state.engine;
        if engine.rules().use_identities() && engine.identity(self.submission.uid).is_none() {
            return Err(ask_again("the name service has not said yet who you are"));
        }
        match self.state.knows_owners() {
            true => Ok(()),
            false => Err(ask_again("the name service has not said yet whose the other jobs are")),
        }
    }

    fn read_job(&mut self, earlier: &Components, auditing: bool) -> Result<Job, Reply> {
        let (engine, submission) = (&self.state.engine, &self.submission);
        let unreadable = |code| Reply::refuse(Refuse::As(code));
        let (mut owner, request) = self.descriptor.request(engine.cluster()).map_err(unreadable)?;
        if !submission.names_account
            && !owner.account_verified
            && let Some(identity) = engine.identity(submission.uid)
            && let Some(account) = engine.rules().default_account(identity)
        {
            owner.account = Some(account.into());
            if !auditing {
                self.descriptor.set(Text::Account, account);
            }
        }
        let id = self.state.flights.next_id();
        let array = self.descriptor.array();
        let family = if submission.component.is_some() && !submission.recurring {
            Family::Component { leader: earlier.jobs.first().map_or(id, |leader| leader.id) }
        } else if array.is_empty() {
            Family::Single
        } else {
            match array::measure(&array, self.slurm.max_array_size()) {
                Ok(size) => Family::Array { tasks: size.tasks, throttle: size.throttle },
                Err(_) if !has_limits(engine) => Family::Single,
                Err(fault) => {
                    return Err(Reply::refuse(Refuse::InvalidArray).say(fault.to_string()));
                }
            }
        };
        Ok(Job {
            id,
            submitted: self.state.tracker.now(),
            owner: Arc::new(owner),
            request: Arc::new(request),
            phase: Phase::Pending(Pending {
                begin: submission.begin,
                dependency: if submission.dependent { Dependency::Open } else { Dependency::Met },
                held_by_person: submission.held,
                stalled: false,
                pinned: false,
            }),
            family,
            controls: Controls::default(),
            shown: None,
        })
    }
}

fn refusal(engine: &Engine, decision: &Decision, manner: Manner) -> Reply {
    let reply = Reply::refuse(Refuse::ByPolicy);
    let reply = engine.explain(&decision.verdict).into_iter().fold(reply, Reply::say);
    let reply = reply.say(engine.advise(&decision.verdict));
    let holding = Manner { choice: Some(OnLimit::Hold), ..manner };
    match engine.answer(decision, holding) {
        Answer::Hold(_) => reply.say("or add --on-limit=hold, and the job waits until it fits"),
        _ => reply,
    }
}
