//! Why a job waits.

use quota_policy::Set;
use quota_policy::grant::{Amounts, Grant, Holder};
use quota_policy::limit::Limit;
use quota_protocol::JobId;
use quota_protocol::answer::{InTheWay, Obstacle, Unforeseeable, Why, number};
use quota_protocol::query::Asked;
use quota_protocol::token::{Token, Word};

use super::contest::Entrant;
use super::cost::Cost;
use super::job_list::seconds_left;
use super::reporter::Reporter;
use super::tally::{Tally, Task};
use super::tasks::GLANCES;
use crate::counter::Load;
use crate::job::{State, TimeLeft, Timestamp};
use crate::judge::best;
use crate::pools::PoolKey;
use crate::queue::Queue;
use crate::verdict::{Breach, Verdict};

const OBSTACLES_LISTED: usize = 20;
const JOBS_LISTED: usize = 10;
/// Under `PrivateData` most jobs are hidden, and the search for the viewer's own stops here.
/// The obstacles share it.
const JOBS_SEARCHED: usize = 2000;
/// Only so many of the jobs in one query are told which jobs are in their way, and which ahead.
const WITH_LISTS: usize = 20;

impl Reporter<'_> {
    /// All at once, for a caller who shares the engine with nobody.
    pub fn why(&mut self, id: JobId) -> Option<Why> {
        self.finish(self.start_why(vec![Asked::job(id)])).ok()?.into_whys().pop()?
    }

    pub fn start_why(&self, jobs: Vec<Asked>) -> Tally {
        Tally::new(self, jobs.into_iter().map(Task::Why).chain([Task::Contest]).collect())
    }

    pub(super) fn add_why(&mut self, tally: &mut Tally, Asked(id, task): Asked) {
        let index = tally.found.whys.len();
        let lists_jobs = index < WITH_LISTS;
        let mut why = self.verdict_on(id, if lists_jobs { JOBS_SEARCHED } else { 0 });
        let engine = &*self.engine;
        if let Some((why, &(queue, job))) = why.as_mut().zip(engine.pending.get(&id)) {
            let queue = &engine.queues[queue];
            let owner = &queue.shape[0].owner;
            tally.cost.steps += queue.choices.len();
            tally.cost.add_row(&why.verdict);
            for obstacle in &why.obstacles {
                tally.cost.add_limit(&obstacle.row);
                tally.cost.steps +=
                    if lists_jobs { JOBS_SEARCHED / GLANCES / OBSTACLES_LISTED } else { 0 };
            }
            let is_waiting = matches!(job.state, State::Ready | State::Blocked(_)) && !why.never;
            if is_waiting && engine.enforces() && self.viewer.sees_usage_of(owner) {
                why.no_latest_start = self.unforeseeable(queue, job.state);
                let last = job.tasks.saturating_sub(1);
                let tasks = task.map_or((0, last), |task| (task.min(last), task.min(last)));
                let (rank, user) = (job.rank, engine.pools.user_name(owner.uid));
                let (limits_change, lines) = (self.grant_end(queue, &mut tally.cost), Vec::new());
                let entrant =
                    Entrant { index, rank, user, tasks, lists_jobs, limits_change, lines };
                tally.found.contest.enter(engine, queue, entrant, &mut tally.cost);
            }
        }
        tally.found.whys.push(why);
    }

    /// The first end among the grants that set a limit of these jobs.
    fn grant_end(&self, queue: &Queue, cost: &mut Cost) -> Option<Timestamp> {
        let (pools, owner) = (&self.engine.pools, &queue.shape[0].owner);
        let rules = Some(&pools.rules).filter(|it| !it.grants().all().is_empty())?;
        let identity = self.engine.identity(owner.uid);
        let gid = identity.map_or(owner.gid, |it| rules.group(it, owner.gid).id);
        let ancestors = pools.ancestors(owner);
        let accounts = owner.account.iter().chain(&*ancestors);
        let accounts = accounts.map(|name| Holder::Account(name.to_string()));
        let holders = [Holder::User(owner.uid), Holder::Group(gid)].into_iter().chain(accounts);
        let sets_one = |grant: &&Grant| {
            cost.steps += 1;
            let key = PoolKey::of(Some(&grant.holder), grant.area.clone());
            let mut asked = queue.demand.iter().map(|need| &pools.counters[need.counter]);
            // A limit that is lifted altogether has no counter to tell by.
            grant.limits.values().any(|it| *it == Amounts { soft: None, hard: None })
                || asked
                    .any(|it| grant.limits.contains_key(&it.limit) && *pools.pool(it.pool).0 == key)
        };
        holders.flat_map(|it| rules.grants().of(&it)).filter(sets_one).map(|it| it.until).min()
    }

    fn unforeseeable(&self, queue: &Queue, state: State) -> Option<Unforeseeable> {
        let counters = &self.engine.pools.counters;
        let must_borrow = queue.choices.iter().filter(|it| it.refusal().is_none()).all(|choice| {
            let mut binding =
                choice.needs.iter().filter(|it| counters[it.counter].binds_at_start());
            binding.any(|need| need.amount > counters[need.counter].lowest_bound())
        });
        match state {
            State::Blocked(Token::Limit { limit, .. }) if limit == Word::of(Limit::Queued) => {
                Some(Unforeseeable::Queued)
            }
            _ => must_borrow.then_some(Unforeseeable::NeedsSpareRoom),
        }
    }

    /// `None` for a job that is not pending, or that is hidden.
    fn verdict_on(&mut self, id: JobId, searched: usize) -> Option<Why> {
        let &(queue, job) = self.engine.pending.get(&id)?;
        let owner = &self.engine.queues[queue].shape.first()?.owner;
        if !self.viewer.sees_jobs_of(owner) {
            return None;
        }
        let sees_usage = self.viewer.sees_usage_of(owner);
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
                    .queued_counters_of(queue)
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
        if !sees_usage {
            why.verdict = engine.token(&verdict).map(|token| token.to_string());
            return Some(why);
        }
        why.verdict = engine.explain(&verdict);
        let mut seen = Set::default();
        breaches.retain(|breach| !verdict.admits() && seen.insert(breach.counter));
        breaches.truncate(OBSTACLES_LISTED);
        let obstacle = |breach| self.obstacle(breach, searched / breaches.len());
        why.obstacles = breaches.iter().map(obstacle).collect();
        Some(why)
    }

    fn obstacle(&self, breach: &Breach, searched: usize) -> Obstacle {
        let engine = &*self.engine;
        let counter = &engine.pools.counters[breach.counter];
        let hard = counter.bound().hard.filter(|_| !breach.soft);
        let bound = hard.unwrap_or(counter.lowest_bound());
        let excess = (breach.used + u128::from(breach.asked)).saturating_sub(bound.into());
        let in_the_way = |(job, load): (JobId, &Load)| {
            let given = engine.allocations(job).first()?;
            self.viewer.sees_jobs_of(&given.owner).then(|| InTheWay {
                job,
                array: given.array,
                user: engine.pools.user_name(given.owner.uid),
                running: !matches!(given.time_left, TimeLeft::Suspended(_)),
                uses: number(counter.limit, load.at(engine.now)),
                seconds_left: seconds_left(engine, given.time_left),
            })
        };
        let jobs: Vec<_> =
            counter.loads().take(searched).filter_map(in_the_way).take(JOBS_LISTED).collect();
        let is_visible = |id: &JobId| {
            engine.pending(*id).is_some_and(|(shape, _)| self.viewer.sees_jobs_of(&shape[0].owner))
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

impl Tally {
    /// One for each job that was asked about: `None` if it is not pending, or is hidden.
    pub fn into_whys(mut self) -> Vec<Option<Why>> {
        self.found.contest.decide(self.now, &mut self.found.whys);
        self.found.whys
    }
}
