//! Why a job waits.

use quota_policy::Set;
use quota_protocol::JobId;
use quota_protocol::answer::{InTheWay, Obstacle, Why, number};

use super::reporter::Reporter;
use crate::counter::Load;
use crate::job::{State, TimeLeft};
use crate::judge::best;
use crate::verdict::{Breach, Verdict};

const OBSTACLES_LISTED: usize = 20;
const JOBS_LISTED: usize = 10;
/// Under `PrivateData` most jobs are hidden, and the search for the viewer's own stops here.
/// The obstacles share it.
const JOBS_SEARCHED: usize = 2000;

impl Reporter<'_> {
    /// `None` for a job that is not pending, or that is hidden.
    pub fn why(&mut self, id: JobId) -> Option<Why> {
        let &(queue, job) = self.engine.pending.get(&id)?;
        let owner = self.engine.queues[queue].shape.first()?.owner.uid;
        if !self.viewer.sees_jobs_of(owner) {
            return None;
        }
        self.engine.bring_up_to_date(queue);
        let (engine, judgements) = (&*self.engine, self.engine.judge_queue(queue));
        let mut breaches: Vec<_> = (judgements.iter())
            .filter(|it| matches!(it.verdict, Verdict::Wait(_)))
            .flat_map(|it| it.check.breaches().copied())
            .collect();
        let verdict = match (best(&judgements), engine.queues[queue].allowance.token) {
            (verdict, Some(token)) if verdict.admits() && job.state == State::Blocked(token) => {
                // It fits beside the running jobs, so what is left is `queued`, or its turn.
                let mut queued = engine
                    .queued_counters(&engine.queues[queue].demand)
                    .map(|id| engine.queued_breach(id))
                    .filter(|&it| engine.token(&Verdict::Wait(it)) == Some(token));
                breaches = queued.next().into_iter().collect();
                breaches.first().map_or(verdict, |&breach| Verdict::Wait(breach))
            }
            (verdict, _) => verdict,
        };
        let mut why = Why {
            held: matches!(job.state, State::Blocked(_)),
            held_by_person: job.state == State::Held,
            waived: job.state == State::Waived,
            never: matches!(verdict, Verdict::Never(_)),
            ..Why::default()
        };
        if self.may_see_user(owner).is_err() {
            why.verdict = engine.token(&verdict).map(|token| token.to_string());
            return Some(why);
        }
        why.verdict = engine.explain(&verdict);
        let mut seen = Set::default();
        breaches.retain(|breach| !verdict.admits() && seen.insert(breach.counter));
        breaches.truncate(OBSTACLES_LISTED);
        let obstacle = |breach| self.obstacle(breach, JOBS_SEARCHED / breaches.len());
        why.obstacles = breaches.iter().map(obstacle).collect();
        Some(why)
    }

    fn obstacle(&self, breach: &Breach, searched: usize) -> Obstacle {
        let engine = &*self.engine;
        let counter = &engine.pools.counters[breach.counter];
        let hard = counter.bound.hard.filter(|_| !breach.soft);
        let bound = hard.unwrap_or(counter.lowest_bound());
        let excess = (breach.used + u128::from(breach.asked)).saturating_sub(bound.into());
        let in_the_way = |(job, load): (JobId, &Load)| {
            let given = engine.allocations(job).first()?;
            self.viewer.sees_jobs_of(given.owner.uid).then(|| InTheWay {
                job,
                array: given.array,
                user: engine.pools.user_name(given.owner.uid),
                running: !matches!(given.time_left, TimeLeft::Suspended(_)),
                uses: number(counter.limit, load.at(engine.now)),
                seconds_left: match given.time_left {
                    TimeLeft::Unlimited(_) => None,
                    left => Some(left.seconds(engine.now)),
                },
            })
        };
        let jobs: Vec<_> =
            counter.loads().take(searched).filter_map(in_the_way).take(JOBS_LISTED).collect();
        let is_visible = |id: &JobId| {
            engine
                .pending(*id)
                .is_some_and(|(shape, _)| self.viewer.sees_jobs_of(shape[0].owner.uid))
        };
        Obstacle {
            row: engine.row(breach.counter),
            asks: number(counter.limit, breach.asked.into()),
            could_borrow: breach.soft,
            excess: (breach.asked <= bound).then(|| number(counter.limit, excess)),
            reserved: breach.behind.is_some(),
            reserved_by: breach.behind.filter(is_visible),
            more_jobs: counter.loads().nth(jobs.len()).is_some(),
            jobs,
        }
    }
}
