//! The figures behind `squota metrics`.

use serde::{Deserialize, Serialize};

use super::{Reporter, Row};
use crate::Map;
use crate::engine::Class;
use crate::policy::OnLimit;

#[derive(Debug, Serialize, Deserialize)]
pub struct Metrics {
    pub on_limit: OnLimit,
    /// False where the file is faulty and there is no last good policy.
    pub policy_in_force: bool,
    pub policy_fault: Option<String>,
    pub rules: usize,
    /// Slurm's records, by state. The waiting tasks of an array are one.
    pub jobs: Map<String, usize>,
    #[serde(flatten)]
    pub activity: Activity,
    pub limits: Vec<Row>,
}

/// What the plugin has done since it was loaded.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    pub verdicts: Map<String, u64>,
    pub asked_again: u64,
    pub holds: u64,
    pub releases: u64,
    pub panics: u64,
    pub governor_passes: u64,
    pub hook: Timing,
    pub lock: Timing,
    pub ready_seconds: f64,
    pub reload_seconds: f64,
}

/// In seconds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    pub count: u64,
    pub sum: f64,
    pub median: f64,
    pub p99: f64,
    pub longest: f64,
}

impl Reporter<'_> {
    pub(super) fn metrics(&mut self) -> Metrics {
        let sight = self.sight();
        let policy = self.engine.policy().clone();
        let ledger = self.engine.ledger();
        let states = ["running", "waiting", "dormant", "held"].map(str::to_owned);
        let pools = ledger
            .pools
            .all()
            .filter(|pool| ledger.pools.is_of_interest(pool) && sight.covers(&pool.key));
        Metrics {
            on_limit: policy.on_limit,
            policy_in_force: self.controller.has_policy,
            policy_fault: self.controller.policy_fault.clone(),
            rules: policy.rules.len(),
            jobs: states.into_iter().zip(Class::ALL.map(|class| ledger.count(class))).collect(),
            activity: (self.controller.activity)(),
            limits: pools.flat_map(|pool| Row::all_of(&ledger.pools, pool)).collect(),
        }
    }
}
