//! The decision on a submission, and on an update of a job that exists.

use quota_policy::limit::Limit;
use quota_policy::policy::OnLimit;
use quota_protocol::JobId;

use crate::check::{Need, Needs, Terms, check};
use crate::choice::{self, Choice, Choices, Demand, Lessons, Part};
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Allocation, Component, Owner};
use crate::queue::Tasks;
use crate::request::Time;
use crate::sizing::Sizing;
use crate::verdict::Verdict;

/// What a submission says besides its shape.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    pub tasks: u32,
    /// It awaits no dependency, begin time or release.
    pub eligible: bool,
    /// `--on-limit`.
    pub choice: Option<OnLimit>,
    pub immediate: bool,
}

#[must_use]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub verdict: Verdict,
    /// Under `audit`, whether `reject` would refuse it.
    pub refused: bool,
}

impl Engine {
    pub fn judge_submission(&mut self, shape: &[Component], manner: Manner) -> Decision {
        match self.queues.find(shape) {
            Some(queue) => self.decide(shape, &self.queues[queue].choices, manner, &[]),
            None => {
                let choices = self.choices(shape);
                self.decide(shape, &choices, manner, &[])
            }
        }
    }

    /// The minutes that a job with no `--time` is to get, if a `time` limit is below its default in
    /// each of its partitions. Of several it gets the longest, and runs where that is allowed.
    pub fn default_minutes(&mut self, Component { owner, request }: &Component) -> Option<u32> {
        if request.time != Time::Default || !self.rules().limits_anyone(Limit::Time) {
            return None;
        }
        let mut longest = 0;
        for partition in &request.partitions {
            let default = Sizing::new(&self.cluster, partition, request).longest_seconds();
            for owner in owner.alternatives() {
                let applicable = self.pools.applicable(&owner, partition);
                match applicable.most_seconds {
                    _ if applicable.refusal.is_some() => {}
                    most if most >= default => return None,
                    most => longest = longest.max(most / 60),
                }
            }
        }
        longest.try_into().ok().filter(|&minutes| minutes >= request.min_minutes.max(1))
    }

    /// Judges a pending job as an update would leave it. One that raises no need is never refused.
    pub fn judge_update(&mut self, id: JobId, shape: &[Component]) -> Decision {
        let Some(&(queue, job)) = self.pending.get(&id) else { return Decision::default() };
        if matches!(shape, [only] if self.has_ample_room(only, job.tasks)) {
            return Decision::default();
        }
        let choices = self.choices(shape);
        let (before, tasks) = (&self.queues[queue], Tasks::of(&job));
        let had = |need: &Demand| {
            before.demand.iter().any(|it| it.counter == need.counter && it.amount >= need.amount)
        };
        let is_open = |choices: &[Choice]| choices.iter().any(|it| it.refusal().is_none());
        if choice::demand(&choices).iter().all(had)
            && (is_open(&choices) || !is_open(&before.choices))
        {
            return Decision::default();
        }
        let own = |need: &Demand| {
            let jobs = match self.pools.counters[need.counter].limit {
                Limit::Submitted => tasks.all,
                Limit::Queued => tasks.open,
                _ => tasks.eligible,
            };
            (need.counter, u128::from(need.weight) * u128::from(jobs))
        };
        let credit: Vec<_> = before.demand.iter().map(own).collect();
        let manner = Manner { tasks: job.tasks, eligible: tasks.open > 0, ..Manner::default() };
        self.decide(shape, &choices, manner, &credit)
    }

    /// Whether a running component would count under other limits with this owner.
    pub fn changes_pools(&mut self, given: &Allocation, owner: &Owner) -> bool {
        let [now, then] =
            [&given.owner, owner].map(|it| self.pools.applicable(it, &given.partition));
        now.counters != then.counters
    }

    /// Judges a running job with more time or nodes, which it would take over from `donor`.
    pub fn judge_growth(
        &mut self,
        id: JobId,
        grown: &[Allocation],
        donor: Option<JobId>,
    ) -> Verdict {
        let mut part = |given: &Allocation| {
            let mut part = Part::of(given, &mut self.pools, self.now);
            part.size.seconds = given.time_left.seconds(self.now);
            part
        };
        let parts: Vec<_> = grown.iter().map(&mut part).collect();
        let given = self.running.get(&id).into_iter().flat_map(|job| &job.allocations);
        let before: Vec<_> = given.map(part).collect();
        let before = choice::needs(&before, &self.pools.counters, &self.cluster);
        let loads = |id| self.running.get(&id).into_iter().flat_map(|job| &job.loads);
        let credit: Vec<_> = (loads(id).chain(donor.into_iter().flat_map(loads)))
            .map(|(counter, load)| (*counter, load.at(self.now)))
            .collect();
        let mut needs = choice::needs(&parts, &self.pools.counters, &self.cluster);
        needs.retain(|need| {
            before.iter().all(|it| it.counter != need.counter || it.amount < need.amount)
        });
        self.check_start(&parts, &needs, Terms { credit: &credit, ..self.terms(None) })
            .verdict(|| true)
    }

    fn choices(&mut self, shape: &[Component]) -> Choices {
        choice::choices(shape, &Lessons::default(), &mut self.pools, &self.cluster)
    }

    fn decide(
        &self,
        shape: &[Component],
        choices: &[Choice],
        manner: Manner,
        credit: &[(CounterId, u128)],
    ) -> Decision {
        // The job comes after those of its shape that wait already.
        let queue = || self.queues.find(shape).filter(|_| credit.is_empty());
        self.decide_with(choices, manner, credit, |choice| {
            let wanted = queue().map_or(0, |id| self.queues[id].tasks.waiting()) + 1;
            self.covered(queue(), shape, choice, wanted) == wanted
        })
    }

    /// `is_covered` says whether idle nodes cover the job.
    pub(crate) fn decide_with(
        &self,
        choices: &[Choice],
        manner: Manner,
        credit: &[(CounterId, u128)],
        is_covered: impl Fn(&Choice) -> bool + Copy,
    ) -> Decision {
        let policy = self.policy();
        let mode = manner.choice.filter(|_| policy.user_on_limit).unwrap_or(policy.on_limit);
        let with_eligible = !(manner.immediate && mode == OnLimit::Hold);
        let terms = Terms { with_eligible, credit, ..self.terms(None) };
        let judge = |choice| {
            let verdict = self.judge(choice, terms, || is_covered(choice)).verdict;
            let is_full = |id: &CounterId| {
                let (counter, own) =
                    (&self.pools.counters[*id], credit.iter().find(|it| it.0 == *id));
                counter.pending.saturating_sub(own.map_or(0, |it| it.1))
                    >= counter.lowest_bound().into()
            };
            match self.queued_counters(choice).find(is_full) {
                _ if matches!(verdict, Verdict::Never(_)) => verdict,
                _ if !manner.eligible => Verdict::Admit,
                Some(full) if verdict.admits() && !is_covered(choice) => {
                    Verdict::Wait(self.queued_breach(full))
                }
                _ => verdict,
            }
        };
        let verdict = choices.iter().map(judge).min_by_key(Verdict::severity).unwrap_or_default();
        let submitted =
            self.judge_submitted(choices, manner, terms, || choices.iter().any(is_covered));
        let refused = match verdict {
            Verdict::Never(_) => true,
            _ if !submitted.admits() => return Decision { verdict: submitted, refused: true },
            Verdict::Wait(breach) if !self.pools.counters[breach.counter].binds_at_start() => {
                manner.immediate || mode != OnLimit::Hold || policy.on_limit != OnLimit::Hold
            }
            Verdict::Wait(_) => manner.immediate || mode != OnLimit::Hold,
            _ => false,
        };
        Decision { verdict, refused }
    }

    /// A job counts as submitted in every partition of its list.
    fn judge_submitted(
        &self,
        choices: &[Choice],
        manner: Manner,
        terms: Terms,
        has_spare_room: impl FnOnce() -> bool,
    ) -> Verdict {
        let counters = &self.pools.counters;
        let is_new = |need: &&Need| {
            counters[need.counter].limit == Limit::Submitted
                && terms.credit.iter().all(|it| it.0 != need.counter)
        };
        let open = choices.iter().filter(|it| it.refusal().is_none());
        let needs: Needs = (open.flat_map(|it| &it.needs).filter(is_new))
            .map(|need| Need { amount: manner.tasks.into(), rounding: None, ..*need })
            .collect();
        check(counters, needs, terms).verdict(has_spare_room)
    }
}
