//! Counters, as the rows of a report.

use quota_policy::limit::{Bound, Limit};
use quota_policy::subset::Kind;
use quota_protocol::answer::{Row, number};

use crate::counter::CounterId;
use crate::engine::Engine;
use crate::pools::{Pool, PoolKey};

/// The row of a limit that no job uses.
pub(super) fn idle(key: &PoolKey, name: Option<String>, limit: Limit, bound: &Bound) -> Row {
    let [partition, qos, subset] = Kind::ALL
        .map(|kind| Some(key.area.as_ref().filter(|it| it.kind == kind)?.name.to_string()));
    Row {
        scope: key.scope,
        name,
        partition,
        qos,
        subset,
        limit,
        used: 0.into(),
        soft: bound.soft.map(|soft| number(limit, soft.into())),
        hard: bound.hard.map(|hard| number(limit, hard.into())),
        held: 0.into(),
        source: bound.origin.to_string(),
        note: None,
    }
}

impl Engine {
    pub(super) fn row(&self, id: CounterId) -> Row {
        let counter = &self.pools.counters[id];
        let (key, pool) = self.pools.pool(counter.pool);
        Row {
            used: number(counter.limit, counter.used(self.now)),
            held: number(counter.limit, counter.blocked),
            note: pool.note.clone(),
            ..idle(key, pool.name.clone(), counter.limit, &counter.bound)
        }
    }

    pub(super) fn rows(&self, pool: &Pool) -> impl Iterator<Item = Row> {
        pool.counters.iter().map(|&id| self.row(id))
    }

    /// Whether a report on everyone shows it: it has jobs, or is nobody's in particular.
    pub(super) fn is_of_interest(&self, pool: &Pool) -> bool {
        let is_busy = |id: &CounterId| {
            let counter = &self.pools.counters[*id];
            counter.used(self.now) > 0 || counter.eligible > 0 || counter.blocked > 0
        };
        pool.name.is_none() || pool.counters.iter().any(is_busy)
    }
}
