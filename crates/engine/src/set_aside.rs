//! Backfill, applied to a limit: the first job in line sets its share aside from when it can start.

use quota_policy::limit::Scope;

use crate::choice::Choice;
use crate::counter::{Claim, CounterId};
use crate::engine::Engine;
use crate::job::Timestamp;
use crate::judge::Judgement;
use crate::line::Line;
use crate::queue::{Forecast, Queue, QueueId};
use crate::sizing::Sizing;
use crate::verdict::Verdict;

/// How far down a line to look for a job that has an expected start.
const MOST_CANDIDATES: usize = 64;

/// How long a job that has just been unblocked keeps its share while Slurm has made no plan for it.
/// Twice the default `bf_interval`.
const GRACE_SECONDS: Timestamp = 60;

impl Engine {
    pub(crate) fn claim_on(&self, id: CounterId, line: &Line) -> Option<Claim> {
        let room = self.pools.counters[id].room(self.now);
        if line.all.len() < 2 || line.is_slack(room) || !self.enforces() {
            return None;
        }
        line.all.iter().take(MOST_CANDIDATES).find_map(|&(_, queue)| self.claim_of(queue, id))
    }

    fn claim_of(&self, id: QueueId, counter_id: CounterId) -> Option<Claim> {
        let (queue, counter) = (&self.queues[id], &self.pools.counters[counter_id]);
        let judgements = self.judge_queue(id);
        let starts = (queue.choices.iter().zip(&judgements))
            .filter(|(_, it)| counter.scope == Scope::User || !self.fails_own_limit(it))
            .filter_map(|(choice, it)| Some((self.expected_start(queue, choice, it)?, choice, it)));
        let (start, choice, judgement) = starts.min_by_key(|(start, ..)| *start)?;
        let amount = choice.needs.iter().find(|need| need.counter == counter_id)?.amount;
        Some(Claim {
            rank: queue.first()?,
            start,
            amount,
            taken: counter.used_at(start) + u128::from(amount),
            binds_borrowers: !judgement.verdict.admits(),
        })
    }

    fn expected_start(
        &self,
        queue: &Queue,
        choice: &Choice,
        judgement: &Judgement,
    ) -> Option<Timestamp> {
        let down = &self.spare.unavailable.down;
        let has_nodes = queue.shape.iter().zip(&choice.parts).all(|(component, part)| {
            Sizing::new(&self.cluster, &part.partition, &component.request).has_nodes(down)
        });
        let planned = match queue.forecast {
            _ if !has_nodes => return None,
            Forecast::PassedOver(until) if until > self.now => return None,
            Forecast::StartAt(time) => Some(time.max(self.now)),
            _ => None,
        };
        match judgement.verdict {
            Verdict::Never(_) => None,
            Verdict::Wait(_) => {
                Some(self.time_of_room(choice, judgement)?.max(planned.unwrap_or(0)))
            }
            // Only `queued` blocks it, so Slurm is not planning for it.
            _ if self.is_only_queued(queue) => None,
            _ => {
                let is_opening = !queue.allowance.verdict.admits();
                let in_grace = queue.has_waited && self.now < queue.opened + GRACE_SECONDS;
                planned.or((is_opening || in_grace).then_some(self.now))
            }
        }
    }

    fn is_only_queued(&self, queue: &Queue) -> bool {
        matches!(queue.allowance.verdict, Verdict::Wait(breach)
            if !self.pools.counters[breach.counter].binds_at_start())
    }

    /// When enough running jobs will have reached their time limits. `None` for a job that alone
    /// exceeds a soft limit, as nobody can say when there will be spare room.
    pub(crate) fn time_of_room(&self, choice: &Choice, judgement: &Judgement) -> Option<Timestamp> {
        let counters = &self.pools.counters;
        let claims = judgement.check.breaches().filter(|breach| breach.behind.is_some());
        let behind = claims.filter_map(|breach| Some(counters[breach.counter].claim()?.start));
        let mut time = behind.fold(self.now, Timestamp::max);
        for need in choice.needs.iter().filter(|need| counters[need.counter].binds_at_start()) {
            let counter = &counters[need.counter];
            let beside = counter.lowest_bound().checked_sub(need.amount)?;
            time = time.max(counter.time_of_fall_to(beside.into(), self.now));
        }
        Some(time)
    }
}
