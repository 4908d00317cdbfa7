//! The figures behind `squota metrics`.

use quota_protocol::answer::{Activity, Metrics};
use quota_protocol::packing::Pooled;

use super::cursor::Cursor;
use super::reporter::Reporter;
use super::tally::{Found, Tally, Task, Visit};
use crate::queue::QueueId;

impl Reporter<'_> {
    pub fn start_metrics(&self) -> Tally {
        let (sight, everyone) = (Task::Sight(Cursor::START), Task::Everyone(Cursor::START));
        Tally::new(self, vec![sight, everyone, Task::EveryQueue(Visit::Count)])
    }

    pub(super) fn count_jobs(&self, tally: &mut Tally, id: QueueId) {
        let (queue, found) = (&self.engine.queues[id], &mut tally.found);
        found.waiting += queue.open.len();
        found.held += queue.blocked.len();
        if let Some(token) = queue.allowance.token.filter(|_| queue.tasks.blocked > 0) {
            *found.held_by_token.entry(token).or_default() += queue.tasks.blocked;
        }
    }
}

impl Tally {
    pub fn into_metrics(self, activity: Activity, grants_fault: Option<String>) -> Pooled<Metrics> {
        let Found { waiting, held, held_by_token, rows, .. } = self.found;
        let (running, pending) = self.records;
        // Jobs may have left between two slices.
        let dormant = pending.saturating_sub(waiting + held);
        let jobs =
            [("running", running), ("waiting", waiting), ("dormant", dormant), ("held", held)];
        let metrics = Metrics {
            on_limit: self.rules.policy().on_limit,
            policy_in_force: self.has_policy,
            policy_fault: self.policy_fault,
            rules: self.rules.policy().rules.len(),
            jobs: jobs.into_iter().map(|(state, count)| (state.to_owned(), count)).collect(),
            held_by_reason: held_by_token
                .into_iter()
                .map(|(it, jobs)| (it.reason(), jobs))
                .collect(),
            grants: self.rules.grants().all().len(),
            grants_fault,
            activity,
            limits: Vec::new(),
        };
        Pooled(metrics, rows.into_values().collect())
    }
}
