//! Who competes with some jobs for their limits: copied from the engine a little at a time, and then
//! turned into places in line and latest starts without it.

use std::cmp::Reverse;
use std::ops::Bound::{Excluded, Unbounded};

use quota_policy::limit::{Limit, Scope};
use quota_policy::{Map, Set};
use quota_protocol::JobId;
use quota_protocol::answer::{Ahead, Line, Row, Unforeseeable, Why, number};
use smallvec::SmallVec;

use super::cost::Cost;
use super::projection::{End, MOST_TRIES, Rivals, Room, Way, project};
use super::reporter::Reporter;
use super::row::whole;
use super::tally::{Tally, Task, Visit};
use super::tasks::{COPIES, GLANCES};
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::{Rank, Shape, Timestamp};
use crate::queue::{Forecast, Queue, QueueId};

const AHEAD_LISTED: usize = 10;
const LINES_LISTED: usize = 20;

/// Of one wait queue's jobs, in one task.
const JOBS_COPIED: usize = 32 * COPIES;

/// A waiting job that was asked about.
pub(super) struct Entrant {
    /// Of its answer.
    pub index: usize,
    pub rank: Rank,
    pub user: String,
    /// The first and the last of the record's tasks that were asked about.
    pub tasks: (u32, u32),
    pub lists_jobs: bool,
    /// When the end of a grant first changes its limits.
    pub limits_change: Option<Timestamp>,
    /// Indexes into [`Contest::lines`], with what it asks of each.
    pub lines: Vec<(usize, u64)>,
}

#[derive(Default)]
pub(super) struct Contest {
    entrants: Vec<Entrant>,
    /// The scarce limits that the entrants need.
    lines: Map<CounterId, Row>,
    /// Those, and the other limits of their rivals. `None` for one that is not scarce.
    room_of: Map<CounterId, Option<usize>>,
    rooms: Vec<Room>,
    rivals: Vec<Rivals>,
    /// For each of `rivals`.
    listings: Vec<Listing>,
    /// Of all rivals together.
    pub tasks: usize,
}

struct Listing {
    shape: Shape,
    /// `None` if `PrivateData` hides them.
    user: Option<String>,
    lines: SmallVec<[(usize, u64); 2]>,
}

impl Engine {
    /// Whether a limit has too little room for all the jobs that wait for it.
    fn is_scarce(&self, id: CounterId) -> bool {
        let counter = &self.pools.counters[id];
        let wanted = counter.used(self.now) + whole(counter.limit, counter.eligible);
        let has_waiters = self.lines.get(id).is_some_and(|line| line.has_waiters());
        counter.adds_up()
            && counter.limit != Limit::Submitted
            && (has_waiters || (counter.binds_at_start() && wanted > counter.lowest_bound().into()))
    }
}

impl Contest {
    pub fn has_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    pub fn enter(&mut self, engine: &Engine, queue: &Queue, mut job: Entrant, cost: &mut Cost) {
        for need in queue.demand.iter().filter(|need| engine.is_scarce(need.counter)) {
            let line = self.lines.entry(need.counter);
            job.lines.push((line.index(), need.amount));
            let row = line.or_insert_with(|| engine.row(need.counter));
            cost.add_limit(row);
        }
        self.entrants.push(job);
    }

    fn room(&mut self, engine: &Engine, id: CounterId, cost: &mut Cost) -> Option<usize> {
        *self.room_of.entry(id).or_insert_with(|| {
            let counter = &engine.pools.counters[id];
            (counter.binds_at_start() && engine.is_scarce(id)).then(|| {
                let loads = counter.loads().map(|(_, load)| (load.end, load.at(engine.now)));
                let (size, is_own) = (counter.lowest_bound(), counter.scope == Scope::User);
                let room = Room { size, is_own, in_use: loads.collect() };
                cost.steps += 1 + room.in_use.len() / COPIES;
                self.tasks += room.in_use.len() / GLANCES;
                self.rooms.push(room);
                self.rooms.len() - 1
            })
        })
    }
}

impl Reporter<'_> {
    pub(super) fn find_rivals(&self, tally: &mut Tally) {
        let (engine, lines) = (&*self.engine, &tally.found.contest.lines);
        if lines.values().any(|row| row.scope != Scope::User) {
            return tally.tasks.push(Task::EveryQueue(Visit::Rivals));
        }
        let pools = lines.keys().map(|&id| engine.pools.counters[id].pool);
        let queues: Set<_> = pools.flat_map(|pool| engine.lines.members(pool)).collect();
        tally.visit(queues.into_iter().collect(), Visit::Rivals);
    }

    pub(super) fn add_rival(&self, tally: &mut Tally, id: QueueId) {
        let (engine, contest) = (&*self.engine, &mut tally.found.contest);
        let (queue, counters) = (&engine.queues[id], &engine.pools.counters);
        let lines = (queue.demand.iter())
            .filter_map(|need| Some((contest.lines.get_index_of(&need.counter)?, need.amount)));
        let lines: SmallVec<_> = lines.collect();
        if lines.is_empty() || queue.first().is_none() {
            return;
        }
        let possible = queue.choices.iter().filter(|choice| {
            let fits =
                |id: CounterId, amount| counters[id].bound().hard.is_none_or(|it| amount <= it);
            choice.refusal().is_none() && choice.needs.iter().all(|it| fits(it.counter, it.amount))
        });
        let ways = possible.map(|choice| Way {
            needs: (choice.needs.iter())
                .filter_map(|it| {
                    Some((contest.room(engine, it.counter, &mut tally.cost)?, it.amount))
                })
                .collect(),
            seconds: choice.needs.iter().map(|need| need.seconds).max().unwrap_or(0),
        });
        let ways: SmallVec<_> = ways.collect();
        if ways.is_empty() {
            return;
        }
        let not_before = if let Forecast::StartAt(time) = queue.forecast { time } else { 0 };
        let owner = &queue.shape[0].owner;
        let user = self.viewer.sees_jobs_of(owner).then(|| engine.pools.user_name(owner.uid));
        contest.listings.push(Listing { shape: Shape::clone(&queue.shape), user, lines });
        contest.rivals.push(Rivals { ways, jobs: Vec::new(), not_before });
        tally.tasks.push(Task::Rival { queue: id, index: contest.rivals.len() - 1, after: None });
    }

    pub(super) fn copy_jobs(
        &self,
        tally: &mut Tally,
        id: QueueId,
        index: usize,
        after: Option<Rank>,
    ) {
        let (queue, contest) = (&self.engine.queues[id], &mut tally.found.contest);
        // Between two turns the queue may have emptied, and its id gone to another user's jobs.
        if queue.shape != contest.listings[index].shape {
            return;
        }
        let rest = [&queue.open, &queue.blocked]
            .map(|ranks| ranks.range((after.map_or(Unbounded, Excluded), Unbounded)));
        let mut ranks: Vec<_> = rest.into_iter().flat_map(|it| it.take(JOBS_COPIED)).collect();
        ranks.sort();
        ranks.truncate(JOBS_COPIED);
        let has_arrays = queue.tasks.all > queue.records.into();
        tally.cost.steps += ranks.len() / if has_arrays { GLANCES } else { COPIES };
        let after = ranks.get(JOBS_COPIED - 1).map(|&&last| last);
        tally.tasks.extend(after.map(|_| Task::Rival { queue: id, index, after }));
        for &rank in ranks {
            let job = has_arrays.then(|| self.engine.pending(rank.job)).flatten();
            let tasks = job.map_or(1, |(_, job)| job.tasks);
            contest.rivals[index].jobs.push((rank, tasks));
            let counted = |tasks: usize| tasks.min(MOST_TRIES) / GLANCES;
            tally.cost.steps += counted(contest.tasks + tasks as usize) - counted(contest.tasks);
            contest.tasks += tasks as usize;
        }
    }
}

/// What is ahead in one line, at some point along it.
#[derive(Clone, Default)]
struct SoFar {
    tasks: u64,
    asks: u128,
    listed: Vec<Ahead>,
}

impl Contest {
    pub fn decide(mut self, now: Timestamp, answers: &mut [Option<Why>]) {
        self.entrants.sort_by_key(|it| it.rank);
        self.give_places(answers);
        self.give_times(now, answers);
    }

    fn give_places(&self, answers: &mut [Option<Why>]) {
        let last = self.entrants.last().map(|it| it.rank);
        let jobs = self.rivals.iter().zip(&self.listings).flat_map(|(rivals, listing)| {
            rivals.jobs.iter().take_while(|it| Some(it.0) < last).map(move |&job| (job, listing))
        });
        let mut jobs: Vec<_> = jobs.collect();
        jobs.sort_by_key(|((rank, _), _)| *rank);
        let mut jobs = jobs.into_iter().peekable();
        let mut lines = vec![SoFar::default(); self.lines.len()];
        for entrant in &self.entrants {
            while let Some(((rank, tasks), listing)) = jobs.next_if(|it| it.0.0 < entrant.rank) {
                for &(index, amount) in &listing.lines {
                    let line = &mut lines[index];
                    line.tasks += u64::from(tasks);
                    line.asks += u128::from(tasks) * u128::from(amount);
                    if let Some(user) =
                        listing.user.as_ref().filter(|_| line.listed.len() < AHEAD_LISTED)
                    {
                        let asks = number(self.lines[index].limit, amount.into());
                        line.listed.push(Ahead { job: rank.job, user: user.clone(), tasks, asks });
                    }
                }
            }
            let Some(why) = &mut answers[entrant.index] else { continue };
            for &(index, amount) in &entrant.lines {
                let (row, line, own) = (&self.lines[index], &lines[index], entrant.tasks.0);
                let mut ahead = if entrant.lists_jobs { line.listed.clone() } else { Vec::new() };
                if own > 0 && ahead.len() < AHEAD_LISTED {
                    let (user, asks) = (entrant.user.clone(), number(row.limit, amount.into()));
                    ahead.push(Ahead { job: entrant.rank.job, user, tasks: own, asks });
                }
                let before = line.tasks + u64::from(own);
                why.lines.push(Line {
                    row: row.clone(),
                    place: before + 1,
                    ahead_asks: number(row.limit, line.asks + u128::from(own) * u128::from(amount)),
                    more_ahead: ahead.iter().map(|it| u64::from(it.tasks)).sum::<u64>() < before,
                    ahead,
                });
            }
            why.lines.sort_by_key(|line| Reverse(line.place));
            why.lines.truncate(LINES_LISTED);
            why.place = why.lines.first().map(|line| line.place);
        }
    }

    fn give_times(&self, now: Timestamp, answers: &mut [Option<Why>]) {
        let is_open = |it: &&Entrant| {
            answers[it.index].as_ref().is_some_and(|it| it.no_latest_start.is_none())
        };
        let entrants: Vec<_> = self.entrants.iter().filter(is_open).collect();
        let keys = |it: &Entrant| [(it.rank.job, it.tasks.0), (it.rank.job, it.tasks.1)];
        let contending = entrants.iter().filter(|it| !it.lines.is_empty());
        let mut wanted: Set<(JobId, u32)> = contending.flat_map(|it| keys(it)).collect();
        let mut times = Map::default();
        let end = project(now, &self.rooms, &self.rivals, |job, task, time| {
            times.extend(wanted.swap_take(&(job, task)).map(|key| (key, time)));
            !wanted.is_empty()
        });
        let cause = if end == End::Done { Unforeseeable::NoEnd } else { Unforeseeable::TooFar };
        for entrant in entrants {
            let Some(why) = &mut answers[entrant.index] else { continue };
            let time = |key| times.get(&key).copied().or(entrant.lines.is_empty().then_some(now));
            let is_too_late = |time: &u64| entrant.limits_change.is_some_and(|it| it <= *time);
            let [first, last] = keys(entrant).map(time);
            let cause = first.filter(is_too_late).map_or(cause, |_| Unforeseeable::GrantEnds);
            let [first, last] = [first, last].map(|it| it.filter(|time| !is_too_late(time)));
            (why.latest_start, why.seconds_to_wait) = (first, first.map(|time| time - now));
            why.latest_start_of_last = last.filter(|_| entrant.tasks.0 != entrant.tasks.1);
            why.no_latest_start = first.is_none().then_some(cause);
        }
    }
}
