//! Counters, as the rows of a report.

use std::sync::Arc;

use quota_policy::limit::{Bound, Limit};
use quota_protocol::answer::{Row, fields_of, number};

use crate::counter::CounterId;
use crate::engine::Engine;
use crate::pools::{Pool, PoolKey};
use crate::size::NODE_PARTS;

/// Whether pending jobs use the limit.
pub(super) fn counts_pending(limit: Limit) -> bool {
    matches!(limit, Limit::Submitted | Limit::Queued)
}

/// What pending jobs weigh, in the limit's own unit.
pub(super) fn whole(limit: Limit, weight: u128) -> u128 {
    if limit == Limit::Nodes { weight.div_ceil(NODE_PARTS.into()) } else { weight }
}

/// The row of a limit that no job uses.
pub(super) fn idle(key: &PoolKey, name: Option<Arc<str>>, limit: Limit, bound: &Bound) -> Row {
    let [partition, qos, subset] = fields_of(key.area.as_ref());
    Row {
        scope: key.scope,
        name,
        partition,
        qos,
        subset,
        limit,
        used: 0.into(),
        running: 0.into(),
        pending: 0.into(),
        soft: bound.soft.map(|soft| number(limit, soft.into())),
        hard: bound.hard.map(|hard| number(limit, hard.into())),
        held: 0.into(),
        source: bound.origin.clone(),
        note: None,
        members: None,
    }
}

impl Engine {
    pub(super) fn row(&self, id: CounterId) -> Row {
        let counter = &self.pools.counters[id];
        let (key, pool) = self.pools.pool(counter.pool);
        let (limit, used) = (counter.limit, counter.used(self.now));
        Row {
            used: number(limit, used),
            running: number(limit, used - counter.pending),
            pending: number(limit, counter.pending + whole(limit, counter.eligible)),
            held: number(counter.limit, counter.blocked),
            note: pool.note.clone(),
            ..idle(key, pool.name.clone(), counter.limit, counter.bound())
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
