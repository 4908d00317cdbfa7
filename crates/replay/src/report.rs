//! What a replay finds. It is also what `--json` prints, so a field keeps its name and meaning.
//!
//! Times are seconds since the epoch, waits are seconds, and memory is MiB.

use std::fmt;

use quota_policy::Map;
use quota_policy::limit::{Limit, Scope};
use quota_policy::policy::OnLimit;
use quota_policy::subset::{Area, Kind};
use quota_protocol::plain;
use serde::Serialize;
use serde_json::Number;

use crate::chart::Chart;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub on_limit: OnLimit,
    /// The first real start, and the last real end.
    pub from: u64,
    pub until: u64,
    /// Each task of an array and each run of a requeued job is one, and so is a heterogeneous job.
    pub jobs: u64,
    pub refused: u64,
    pub delayed: u64,
    /// Jobs that started past a soft limit.
    pub borrowed: u64,
    /// Jobs with no time limit of their own, which ran for longer than `time` allows.
    pub cut_short: u64,
    pub still_running: u64,
    /// Rows, by cause.
    pub left_out: Map<&'static str, u64>,
    /// Of the delayed jobs.
    pub added_wait: Waits,
    /// Jobs, by token. `TooLarge` ends that of a job which could never fit.
    pub refusals: Map<String, u64>,
    /// Those with a job refused or delayed, the hardest hit first.
    pub users: Vec<Hit>,
    /// A row for each limit that the policy sets and some job came under.
    pub entries: Vec<Entry>,
    /// A row for each limit of each pool. In both lists, what stopped most jobs comes first.
    pub limits: Vec<LimitRow>,
    pub percentiles: Vec<Percentiles>,
    /// Never empty: with no limit to draw, it has the CPUs of all jobs.
    pub charts: Vec<Chart>,
    /// What the history could not tell.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Waits {
    pub median: u64,
    pub p95: u64,
    pub longest: u64,
    pub total: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Hit {
    pub user: String,
    pub jobs: u64,
    pub refused: u64,
    pub delayed: u64,
    pub added_wait: Waits,
}

/// The jobs that a limit adds up, under the names that `squota --json` has for them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Pool {
    pub scope: Scope,
    pub name: Option<String>,
    /// With none of these three, it is cluster-wide.
    pub partition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qos: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subset: Option<String>,
}

impl Pool {
    pub(crate) fn new(scope: Scope, name: Option<&str>, area: Option<&Area>) -> Self {
        let [partition, qos, subset] =
            Kind::ALL.map(|kind| Some(area.filter(|it| it.kind == kind)?.name.to_string()));
        Self { scope, name: name.map(Into::into), partition, qos, subset }
    }
}

/// Safe for a terminal.
impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, self.scope) {
            (Some(name), scope) => write!(f, "{} {}", scope.key(), plain(name)),
            (None, Scope::Job) => f.write_str("any one job"),
            (None, Scope::Total) => f.write_str("all users together"),
            (None, scope) => write!(f, "each {}", scope.key()),
        }?;
        let mut areas = Kind::ALL.into_iter().zip([&self.partition, &self.qos, &self.subset]);
        let area = areas.find_map(|(kind, name)| Some(Area::new(kind, &plain(name.as_ref()?))));
        area.map_or(Ok(()), |area| write!(f, " in {area}"))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct LimitRow {
    #[serde(flatten)]
    pub pool: Pool,
    pub limit: Limit,
    pub soft: Option<Number>,
    pub hard: Option<Number>,
    pub source: String,
    /// The most in use under the policy. For a limit on any one job, the largest that started.
    pub peak: Number,
    /// The same as things really were. `None` for `queued` and `submitted`.
    pub real_peak: Option<Number>,
    /// Jobs that came under it.
    pub jobs: u64,
    /// A job that several limits stop counts under the first, from its own outward.
    pub refused: u64,
    pub delayed: u64,
    pub borrowed: u64,
    /// Summed over the delayed jobs.
    pub added_wait: u64,
}

/// One limit of the policy, over all the pools that it gives. Its row has a name if there is one pool.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub row: LimitRow,
    pub pools: u64,
    /// Those in which it refused or delayed a job.
    pub pools_hit: u64,
}

/// Real usage as each job started, that job included. A limit of `p95` would have found room for 95% of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Percentiles {
    pub scope: Scope,
    pub limit: Limit,
    pub p50: u64,
    pub p95: u64,
    pub p99: u64,
    pub peak: u64,
}
