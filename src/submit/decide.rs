//! The engine's decision, checked against Slurm's records wherever it would cost the user anything.

use quota_policy::engine::{Answer, Decision, GaugeId, Manner, Verdict};
use quota_policy::job::{Job, JobId};
use quota_policy::limit::Limit;
use smallvec::SmallVec;

use super::{FLIGHTS_NOTICE, Hook, ask_again};
use crate::slurm::Reply;
use crate::state::{Recheck, State};

impl Hook<'_, '_> {
    /// The totals err high, so a verdict that costs the user anything stands only once the jobs
    /// behind it have been seen to be still there.
    pub(super) fn decide(
        &mut self,
        jobs: &[Job],
        serials: &[u64],
        manner: Manner,
    ) -> Result<Decision, Reply> {
        let (state, slurm) = (&mut *self.state, self.slurm);
        let own = |state: &State| -> SmallVec<[JobId; 2]> {
            serials.iter().filter_map(|&serial| state.flights.id_of(serial)).collect()
        };
        let mut checked = SmallVec::<[GaugeId; 4]>::new();
        let mut unsure = false;
        let decision = loop {
            let own = own(state);
            let decision = state.engine.judge_submission(jobs, &own);
            let refused = state.engine.answer(&decision, manner) == Answer::Refuse;
            let (gauge, needs_room) = match decision.verdict {
                // It will be held behind that job whatever else has ended.
                Verdict::Wait(breach) if breach.behind.is_some() && !refused => break decision,
                // It is accepted either way, and nothing has started or ended since the governor looked.
                Verdict::Borrow(_) if decision.narrowed_by.is_none() && state.is_quiet() => {
                    break decision;
                }
                Verdict::Wait(breach) | Verdict::Borrow(breach) => {
                    let limit = state.engine.ledger().pools.gauges[breach.gauge].limit;
                    (breach.gauge, breach.soft || limit == Limit::Queued)
                }
                Verdict::Admit => match decision.narrowed_by {
                    Some(gauge) => (gauge, false),
                    None => break decision,
                },
                Verdict::Never(_) => break decision,
            };
            if checked.contains(&gauge) {
                break decision;
            }
            if checked.is_empty() {
                state.find_new_jobs(slurm, true);
            }
            checked.push(gauge);
            if needs_room {
                state.recheck_room(slurm, !refused);
            }
            unsure |= matches!(state.recheck(slurm, gauge, !refused), Recheck::Deferred);
        };
        if !matches!(decision.verdict, Verdict::Wait(_))
            || state.engine.answer(&decision, manner) != Answer::Refuse
        {
            return Ok(decision);
        }
        if unsure {
            return Err(ask_again("jobs that have just ended are being counted"));
        }
        let mut uncertain = own(state);
        let others: Vec<_> =
            state.flights.airborne().filter(|id| !uncertain.contains(id)).collect();
        uncertain.extend(others.iter().copied());
        if !others.is_empty() && state.engine.judge_submission(jobs, &uncertain).verdict.admits() {
            return Err(ask_again(FLIGHTS_NOTICE));
        }
        Ok(decision)
    }
}
