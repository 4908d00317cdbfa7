//! The rows of a report on usage, gathered a few at a time so that the engine is never busy for long.

use std::sync::Arc;

use quota_policy::Map;
use quota_policy::limit::Scope;
use quota_policy::policy::Policy;
use quota_policy::subset::{Area, Field, Kind};
use quota_protocol::answer::{Closed, Row};

use super::cost::Cost;
use super::cursor::Cursor;
use super::privacy::Sight;
use crate::counter::CounterId;
use crate::engine::Engine;
use crate::job::Owner;
use crate::pools::{PoolKey, Subject};

/// A piece of work that costs about as much as judging one job, or less.
#[derive(Clone)]
pub(super) enum Task {
    /// Learn which pools `PrivateData` lets the viewer see.
    Sight(Cursor<Owner>),
    User(u32),
    /// The owners that a user's jobs have, besides this usual one.
    OtherOwners(Owner, Cursor<Owner>),
    /// An owner's pools in the partitions from this index on.
    Partitions {
        owner: Owner,
        is_usual: bool,
        from: usize,
    },
    /// What an owner would meet with another QOS, in a reservation or at a terminal.
    Subsets {
        owner: Owner,
        from: usize,
    },
    /// A group's or an account's pools: cluster-wide at 0, and then in each subset.
    Named {
        scope: Scope,
        subject: Subject,
        names: Vec<String>,
        from: usize,
    },
    /// The pools that have jobs, or are nobody's in particular.
    Everyone(Cursor<PoolKey>),
    /// Count the jobs of the wait queues from this index on.
    Jobs(usize),
}

/// A report under way. What it has gathered needs no engine to become an answer.
pub struct Tally {
    pub(super) policy: Arc<Policy>,
    pub(super) policy_fault: Option<String>,
    pub(super) has_policy: bool,
    /// Those that were asked about. None is all.
    pub(super) partitions: Vec<Arc<str>>,
    plan: Vec<Task>,
    /// What is left of the plan, the next last.
    pub(super) tasks: Vec<Task>,
    pub(super) cost: Cost,
    pub(super) found: Found,
}

#[derive(Default)]
pub(super) struct Found {
    pub sight: Sight,
    pub rows: Map<PoolKey, Vec<Row>>,
    pub closed: Vec<Closed>,
    pub running: usize,
    pub pending: usize,
    pub waiting: usize,
    pub held: usize,
}

impl Tally {
    pub(super) fn new(engine: &Engine, partitions: Vec<Arc<str>>, mut plan: Vec<Task>) -> Self {
        plan.reverse();
        Self {
            policy: Arc::clone(engine.policy()),
            policy_fault: None,
            has_policy: engine.has_policy,
            partitions,
            tasks: plan.clone(),
            plan,
            cost: Cost::default(),
            found: Found::default(),
        }
    }

    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// Grows the table of rows ahead of need, which is slow enough to do without the engine.
    pub fn reserve(&mut self, steps: usize) {
        self.found.rows.reserve(steps);
    }

    /// Starts again if the policy has changed, so that an answer never mixes two.
    pub(super) fn follow_policy(&mut self, engine: &Engine) {
        if !Arc::ptr_eq(&self.policy, engine.policy()) {
            (self.policy, self.has_policy) = (Arc::clone(engine.policy()), engine.has_policy);
            (self.tasks, self.found) = (self.plan.clone(), Found::default());
            self.cost.bytes = 0;
        }
    }

    pub(super) fn add_pools_of(&mut self, engine: &Engine, counters: &[CounterId]) {
        let pool_of = |id: &CounterId| engine.pools.counters[*id].pool;
        for same in counters.chunk_by(|a, b| pool_of(a) == pool_of(b)) {
            let (key, pool) = engine.pools.pool(pool_of(&same[0]));
            self.add(key, engine.rows(pool));
        }
    }

    pub(super) fn add(&mut self, key: &PoolKey, rows: impl Iterator<Item = Row>) {
        self.cost.steps += 1;
        if !self.found.rows.contains_key(key) && self.is_in_partitions(key) {
            let rows: Vec<_> = rows.collect();
            for Row { name, partition, qos, subset, note, source, .. } in &rows {
                let texts = [name, partition, qos, subset, note].into_iter().flatten();
                self.cost.add_row(texts.chain([source]));
            }
            if !rows.is_empty() {
                self.found.rows.insert(key.clone(), rows);
            }
        }
    }

    /// Cluster-wide limits bind in every partition that is not exempt.
    fn is_in_partitions(&self, key: &PoolKey) -> bool {
        let subsets = &self.policy.subsets;
        let exempt = |name: &Arc<str>| {
            subsets.get(&Area::new(Kind::Partition, name)).is_some_and(|it| it.exempt)
        };
        match &key.area {
            _ if self.partitions.is_empty() => true,
            Some(area) => {
                let filter = subsets.get(area).map_or(area.filter(), |it| it.filter.clone());
                let mut lists = filter.listed().filter(|(field, _)| *field == Field::Partition);
                lists.all(|(_, names)| self.partitions.iter().any(|it| names.contains(&**it)))
            }
            None => !self.partitions.iter().all(exempt),
        }
    }
}
