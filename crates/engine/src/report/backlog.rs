//! The blocked jobs, grouped by the limit that stops them.

use std::cmp::Reverse;

use quota_policy::Map;
use quota_protocol::answer::{Backlog, BlockedGroup, Row};
use quota_protocol::token::{Token, Word};

use super::job_list::JobList;
use super::reporter::Reporter;
use super::tally::{Tally, Task, Visit};
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::queue::{Queue, QueueId};
use crate::verdict::{Refusal, Verdict};

const GROUPS_LISTED: usize = 200;

pub(super) type Groups = Map<(Token, Option<CounterId>), Group>;

pub(super) struct Group {
    limit: Option<Row>,
    jobs: u64,
    first: JobList,
}

impl Reporter<'_> {
    pub fn start_backlog(&self, user: Option<u32>, jobs: usize) -> Result<Tally, String> {
        user.into_iter().try_for_each(|uid| self.may_see_user(uid))?;
        let plan = vec![Task::EveryQueue(Visit::Blocked { user })];
        Ok(Tally { jobs_listed: Some(jobs), ..Tally::new(self, plan) })
    }

    pub(super) fn add_to_backlog(&self, tally: &mut Tally, id: QueueId, user: Option<u32>) {
        let (engine, queue) = (&*self.engine, &self.engine.queues[id]);
        let Some(token) = queue.allowance.token.filter(|_| !queue.blocked.is_empty()) else {
            return;
        };
        let owner = &queue.shape[0].owner;
        if user.is_some_and(|uid| uid != owner.uid) || !self.viewer.sees_usage_of(owner) {
            return;
        }
        let counter = engine.stopping_counter(queue, token);
        let group = tally.found.backlog.entry((token, counter)).or_insert_with(|| {
            let limit = counter.map(|id| engine.row(id));
            limit.iter().for_each(|row| tally.cost.add_limit(row));
            Group { limit, jobs: 0, first: JobList::new(tally.jobs_listed.unwrap_or(0)) }
        });
        group.jobs += queue.tasks.blocked;
        group.first.add_waiting(engine, id, &queue.blocked, &mut tally.cost);
    }
}

impl Engine {
    fn stopping_counter(&self, queue: &Queue, token: Token) -> Option<CounterId> {
        let Token::Limit { scope, limit, .. } = token else { return None };
        if let Verdict::Wait(it) | Verdict::Never(Refusal::TooLarge(it)) = queue.allowance.verdict {
            return Some(it.counter);
        }
        // The first of its jobs fits, and the limit with room for the fewest stops the others.
        let needs = queue.demand.iter().map(|need| (need, &self.pools.counters[need.counter]));
        let named = needs.filter(|(_, it)| it.scope == scope && Word::of(it.limit) == limit);
        let fewest =
            named.min_by_key(|(need, it)| it.room(self.now) / u128::from(need.amount.max(1)));
        fewest.map(|(need, _)| need.counter)
    }
}

impl Tally {
    pub fn into_backlog(self) -> Backlog {
        let mut groups = self.found.backlog;
        groups.sort_by_cached_key(|_, group| Reverse(group.jobs));
        let jobs = groups.values().map(|group| group.jobs).sum();
        let more_groups = groups.len().saturating_sub(GROUPS_LISTED);
        let listed = groups.into_iter().take(GROUPS_LISTED).map(|((token, _), group)| {
            let Group { limit, jobs, first } = group;
            BlockedGroup { reason: token.reason(), limit, jobs, first: first.into_rows() }
        });
        Backlog { jobs, groups: listed.collect(), more_groups }
    }
}
