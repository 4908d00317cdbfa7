//! The figures behind `squota metrics`.

use quota_protocol::answer::{Activity, Metrics};

use super::cursor::{BATCH, Cursor};
use super::reporter::Reporter;
use super::tally::{Found, Tally, Task};

/// Wait queues counted in one task. It takes only their lengths.
const QUEUES: usize = 8 * BATCH;

impl Reporter<'_> {
    pub fn start_metrics(&self) -> Tally {
        let plan = vec![Task::Sight(Cursor::START), Task::Everyone(Cursor::START), Task::Jobs(0)];
        Tally::new(self.engine, Vec::new(), plan)
    }

    pub(super) fn count_jobs(&self, tally: &mut Tally, from: usize) {
        let (engine, found) = (&*self.engine, &mut tally.found);
        (found.running, found.pending) = (engine.running.len(), engine.pending.len());
        let mut ids = engine.queues.ids().skip(from);
        for queue in ids.by_ref().take(QUEUES).map(|id| &engine.queues[id]) {
            found.waiting += queue.open.len();
            found.held += queue.blocked.len();
        }
        tally.cost.steps += BATCH;
        tally.tasks.extend(ids.next().map(|_| Task::Jobs(from + QUEUES)));
    }
}

impl Tally {
    pub fn into_metrics(self, activity: Activity) -> Metrics {
        let Found { running, pending, waiting, held, rows, .. } = self.found;
        // Jobs may have left between two slices.
        let dormant = pending.saturating_sub(waiting + held);
        let jobs =
            [("running", running), ("waiting", waiting), ("dormant", dormant), ("held", held)];
        Metrics {
            on_limit: self.policy.on_limit,
            policy_in_force: self.has_policy,
            policy_fault: self.policy_fault,
            rules: self.policy.rules.len(),
            jobs: jobs.into_iter().map(|(state, count)| (state.to_owned(), count)).collect(),
            activity,
            limits: rows.into_values().flatten().collect(),
        }
    }
}
