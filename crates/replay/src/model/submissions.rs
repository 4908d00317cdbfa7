//! A job from its submission until its real start.

use std::cmp::Reverse;

use quota_engine::job::Timestamp;
use quota_engine::ledger::Charge;
use quota_engine::{Manner, Verdict};
use quota_policy::Map;
use quota_policy::limit::Limit;

use super::{Event, Model, spare};

/// A job that really started within this time did not wait for nodes, but only for a scheduling cycle.
const PROMPT_SECONDS: Timestamp = 60;

/// An array's tasks and a job's runs share the decision on the first of them.
pub struct Verdicts {
    is_judged: Vec<bool>,
    refused: Map<u32, Verdict>,
}

impl Verdicts {
    pub fn new(submissions: usize) -> Self {
        Self { is_judged: vec![false; submissions], refused: Map::default() }
    }
}

impl Model<'_, '_> {
    pub(super) fn submit(&mut self, index: u32) {
        let job = self.books.job(index);
        let (charge, number) = (self.books.charge(index), job.submission as usize);
        let submission = self.books.history.submissions[number];
        // Slurm may stamp the two in different seconds.
        let eligible = job.eligible <= self.now + 1;
        let mut refusal = self.submissions.refused.get(&job.submission).cloned();
        if !std::mem::replace(&mut self.submissions.is_judged[number], true) {
            let manner = Manner { tasks: submission.tasks, eligible, ..Manner::default() };
            let decision =
                self.books.ledger.judge_submission(&charge, manner, || self.is_covered(index));
            refusal = decision.refused.then_some(decision.verdict);
            if let Some(verdict) = refusal.as_ref().filter(|_| submission.runs > 1) {
                self.submissions.refused.insert(job.submission, verdict.clone());
            }
        }
        if let Some(verdict) = refusal {
            self.refuse(index, &charge, &verdict);
        } else {
            if self.books.rules.limits_anyone(Limit::Submitted) {
                self.outcome.recorder.record(&mut self.books.ledger, &charge, self.now, |it| {
                    it.shift_pending(&charge, true)
                });
                self.pending[index as usize].is_counted = true;
            }
            match eligible {
                true => self.become_eligible(index, &charge),
                false => self.events.push(Reverse((job.eligible, Event::Eligible(index)))),
            }
        }
        self.pending[index as usize].is_submitted = true;
    }

    /// Whether idle nodes cover a job that has just become eligible.
    fn is_covered(&self, index: u32) -> bool {
        self.books.job(index).start <= self.now + PROMPT_SECONDS && self.has_spare_room(index)
    }

    pub(super) fn become_eligible(&mut self, index: u32, charge: &Charge) {
        let job = self.books.job(index);
        if !self.spare.is_empty() && job.start > self.now {
            let manner = Manner { eligible: true, ..Manner::default() };
            let is_covered = self.is_covered(index);
            if self.books.ledger.judge_submission(charge, manner, || is_covered).verdict
                == Verdict::Admit
            {
                let size = spare::amount(self.books.history.total(job));
                self.spare[self.books.partition(job)].shift_entitled(size, true);
                self.pending[index as usize].is_entitled = true;
                if !is_covered {
                    self.outcome.recorder.record(&mut self.books.ledger, charge, self.now, |it| {
                        it.shift_queued(charge, true)
                    });
                    self.pending[index as usize].is_queued = true;
                }
            }
        }
        self.books.ledger.shift_eligible(charge, true);
        self.pending[index as usize].is_eligible = true;
    }

    /// Slurm has nodes for the job.
    pub(super) fn stop_queuing(&mut self, index: u32, charge: &Charge) {
        let (job, pending) = (self.books.job(index), &mut self.pending[index as usize]);
        if std::mem::take(&mut pending.is_queued) {
            self.outcome.recorder.record(&mut self.books.ledger, charge, self.now, |it| {
                it.shift_queued(charge, false)
            });
        }
        if std::mem::take(&mut pending.is_entitled) {
            let partition = self.books.partition(job);
            self.spare[partition]
                .shift_entitled(spare::amount(self.books.history.total(job)), false);
            self.backlog.wake(self.spare_line(partition));
        }
    }

    /// The job starts, or is refused.
    pub(super) fn stop_waiting(&mut self, index: u32, charge: &Charge) {
        let pending = &mut self.pending[index as usize];
        if std::mem::take(&mut pending.is_eligible) {
            self.books.ledger.shift_eligible(charge, false);
        }
        if std::mem::take(&mut pending.is_counted) {
            self.outcome.recorder.record(&mut self.books.ledger, charge, self.now, |it| {
                it.shift_pending(charge, false)
            });
        }
    }
}
