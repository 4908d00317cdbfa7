//! The next job to block or unblock, so that a wait queue comes to match its allowance.

use quota_protocol::JobId;
use quota_protocol::token::Token;

use crate::engine::Engine;
use crate::job::{Rank, State};
use crate::queue::QueueId;

/// The caller carries it out on Slurm's record, and tells the engine what the record then shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Block(JobId, Token),
    Unblock(JobId),
}

impl Engine {
    pub(crate) fn change_in(&self, id: QueueId) -> Option<Change> {
        let queue = &self.queues[id];
        let allowance = &queue.allowance;
        let block = |rank: &Rank| Some(Change::Block(rank.job, allowance.token?));
        if allowance.most == 0 {
            return block(queue.open.first()?);
        }
        let tasks = |rank: &Rank| u64::from(self.pending[&rank.job].1.startable);
        let (first_blocked, last_open) = (queue.blocked.first(), queue.open.last());
        let jumps_the_queue =
            first_blocked.zip(last_open).is_some_and(|(first, last)| first < last);
        if let Some(first) = first_blocked {
            let ahead = match jumps_the_queue && allowance.wanted <= queue.tasks.open {
                true => queue.open.range(..first).take(allowance.wanted as usize).map(tasks).sum(),
                false => queue.tasks.open,
            };
            if ahead < allowance.wanted {
                return Some(Change::Unblock(first.job));
            }
        }
        let last = last_open?;
        (jumps_the_queue || queue.tasks.open - tasks(last) >= allowance.most)
            .then(|| block(last))?
    }

    pub(crate) fn relabel(&self, id: JobId) -> Option<Change> {
        let (queue, job) = self.pending.get(&id)?;
        let token = self.queues[*queue].allowance.token?;
        matches!(job.state, State::Blocked(shown) if shown != token)
            .then_some(Change::Block(id, token))
    }
}
