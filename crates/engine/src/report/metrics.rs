//! The figures behind `squota metrics`.

use quota_protocol::answer::{Activity, Metrics};

use super::reporter::Reporter;

impl Reporter<'_> {
    pub fn metrics(&mut self, activity: Activity) -> Metrics {
        let sight = self.sight();
        let engine = &*self.engine;
        let queues = || engine.queues.ids().map(|id| &engine.queues[id]);
        let waiting: usize = queues().map(|queue| queue.open.len()).sum();
        let held: usize = queues().map(|queue| queue.blocked.len()).sum();
        let jobs = [
            ("running", engine.running.len()),
            ("waiting", waiting),
            ("dormant", engine.pending.len() - waiting - held),
            ("held", held),
        ];
        let pools = engine.pools_of_interest().filter(|(key, _)| sight.covers(key));
        Metrics {
            on_limit: engine.policy().on_limit,
            policy_in_force: engine.has_policy,
            policy_fault: self.policy_fault.clone(),
            rules: engine.policy().rules.len(),
            jobs: jobs.into_iter().map(|(state, count)| (state.to_owned(), count)).collect(),
            activity,
            limits: pools.flat_map(|(_, pool)| engine.rows(pool)).collect(),
        }
    }
}
