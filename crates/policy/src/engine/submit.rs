//! The decision on a job that is being submitted.

use super::Engine;
use super::ledger::{Class, Notes};
use super::pools::GaugeId;
use super::verdict::{Decision, Order, Terms, Verdict};
use crate::job::{Job, JobId};
use crate::limit::Limit;
use crate::policy::OnLimit;
use crate::token::Token;

/// A hook works the spare room out itself only up to this cost; beyond it the governor's last view serves.
const HOOK_SURVEY_COST: usize = 100_000;

/// What the user said about waiting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    /// `--on-limit`.
    pub choice: Option<OnLimit>,
    pub immediate: bool,
    /// From `scrontab`: it is for later, and the entry that it replaces still counts.
    pub recurring: bool,
}

#[must_use]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Accept,
    Hold(Token),
    Refuse,
    /// It would be held, and Slurm checks a held job's size only on release.
    Impossible,
}

impl Engine {
    /// `jobs` is the submission, or its components so far; `own` are the ids that the ledger
    /// already has for those.
    pub fn judge_submission(&mut self, jobs: &[Job], own: &[JobId]) -> Decision {
        self.judge(jobs, own, Terms::ARRIVING)
    }

    /// What the site's and the user's `on_limit` make of a decision. Under `audit`, what `reject` would.
    pub fn answer(&self, decision: &Decision, manner: Manner) -> Answer {
        let site = self.policy().on_limit;
        let chosen = manner.choice.filter(|_| self.policy().user_on_limit).unwrap_or(site);
        let always_rejects = |gauge: GaugeId| match self.ledger.pools.gauges[gauge].limit {
            Limit::Submitted => true,
            Limit::Queued => site != OnLimit::Hold,
            _ => false,
        };
        match &decision.verdict {
            Verdict::Admit | Verdict::Borrow(_) => Answer::Accept,
            Verdict::Wait(_)
                if (chosen == OnLimit::Hold || manner.recurring)
                    && !manner.immediate
                    && !decision.obstacles.iter().any(|breach| always_rejects(breach.gauge)) =>
            {
                match self.token(&decision.verdict) {
                    Some(token) if decision.possible => Answer::Hold(token),
                    _ => Answer::Impossible,
                }
            }
            Verdict::Wait(_) | Verdict::Never(_) => Answer::Refuse,
        }
    }

    /// Holding a job is no answer to `submitted`, which counts held jobs too.
    pub fn exceeds_submitted(&self, decision: &Decision) -> bool {
        let gauges = &self.ledger.pools.gauges;
        decision.obstacles.iter().any(|breach| gauges[breach.gauge].limit == Limit::Submitted)
    }

    /// Counts an accepted submission until [`Self::observe_as`] or [`Self::forget`] ends its flight.
    pub fn take_off(&mut self, job: Job, order: &Order, verdict: &Verdict) {
        let borrower = matches!(verdict, Verdict::Borrow(_));
        self.enter(
            order.applied_to(job),
            Notes { cause: order.shown, borrower, ..Notes::default() },
        );
    }

    /// The records behind a gauge's total, unless there are more than `most`.
    pub fn jobs_behind(&self, gauge: GaugeId, most: usize) -> Option<Vec<JobId>> {
        let gauge = &self.ledger.pools.gauges[gauge];
        let classes: &[Class] =
            if gauge.limit == Limit::Submitted { &Class::ALL } else { &Class::ACTIVE };
        let payers = &self.ledger.pools.pool(gauge.pool).payers;
        let mut ids: Vec<_> = gauge.reservation.iter().map(|made| made.job.id).collect();
        if payers.len() > most {
            return None;
        }
        for shelf in payers.iter().flat_map(|&it| classes.iter().map(move |&class| (it, class))) {
            let shelf = self.ledger.shelf(shelf.0, shelf.1);
            if ids.len() + shelf.len() > most {
                return None;
            }
            ids.extend(shelf.iter().map(|job| job.id));
        }
        Some(ids)
    }

    /// Judges `jobs` as if the ledger did not have `own`.
    pub(super) fn judge(&mut self, jobs: &[Job], own: &[JobId], terms: Terms) -> Decision {
        self.settle();
        if self.rules().use_spare_room() && self.ledger.spare.survey_cost() <= HOOK_SURVEY_COST {
            self.survey();
        }
        let mut decision = self.ledger.without(own, |ledger| ledger.decide(jobs, terms));
        // The message must name the limit that refuses the job, and not one that would hold it.
        let gauges = &self.ledger.pools.gauges;
        let submitted =
            decision.obstacles.iter().find(|it| gauges[it.gauge].limit == Limit::Submitted);
        if let (Verdict::Wait(breach), Some(submitted)) = (&mut decision.verdict, submitted) {
            *breach = *submitted;
        }
        decision
    }
}
