//! A report, gathered a little at a time so that the engine is never busy for long.

use std::sync::Arc;

use quota_policy::grant::Holder;
use quota_policy::limit::Scope;
use quota_policy::rules::Rules;
use quota_policy::subset::{Area, Field, Kind};
use quota_policy::{Map, Set};
use quota_protocol::JobId;
use quota_protocol::answer::{Closed, Row, Why};
use quota_protocol::query::Asked;
use quota_protocol::token::Token;

use super::backlog::Groups;
use super::contest::Contest;
use super::cost::Cost;
use super::cursor::Cursor;
use super::members::Census;
use super::reporter::{Reporter, Viewer};
use crate::engine::Engine;
use crate::job::{Owner, Rank, Timestamp};
use crate::pools::{PoolKey, Subject};
use crate::queue::QueueId;

/// Projecting the start of one task can take as long as writing so many bytes of an answer.
const BYTES_PER_TASK: usize = 256;

/// A piece of work that costs about as much as judging one job, or less.
#[derive(Clone)]
pub(super) enum Task {
    /// Learn which groups and accounts are the viewer's own.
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
    Pool(PoolKey),
    /// Split the rows that have been found by user.
    Members,
    /// The running jobs that are yet to be added to their members.
    Running(Vec<JobId>),
    EveryQueue(Visit),
    /// The wait queues that are yet to be visited.
    Queues(Vec<QueueId>, Visit),
    Why(Asked),
    /// Find who competes with the jobs that were asked about.
    Contest,
    /// Copy a wait queue's next jobs to the rivals at this index.
    Rival {
        queue: QueueId,
        index: usize,
        after: Option<Rank>,
    },
}

/// What is wanted of each wait queue.
#[derive(Clone, Copy)]
pub(super) enum Visit {
    Count,
    Members,
    Blocked { user: Option<u32> },
    Rivals,
}

/// A report under way. What it has gathered needs no engine to become an answer.
pub struct Tally {
    pub(super) viewer: Viewer,
    pub(super) rules: Arc<Rules>,
    /// Of the engine's pools, whose ids it holds.
    pub(super) edition: Arc<()>,
    pub(super) policy_fault: Option<String>,
    pub(super) has_policy: bool,
    pub(super) now: Timestamp,
    /// How many are running, and how many pending.
    pub(super) records: (usize, usize),
    /// Those that were asked about. None is all.
    pub(super) partitions: Vec<Arc<str>>,
    /// Those that were asked about. `None` is all.
    pub(super) holders: Option<Vec<Holder>>,
    /// In a report that lists jobs, the length of each list.
    pub(super) jobs_listed: Option<usize>,
    pub(super) plan: Vec<Task>,
    /// What is left of the plan, the next last.
    pub(super) tasks: Vec<Task>,
    pub(super) cost: Cost,
    pub(super) found: Found,
}

#[derive(Default)]
pub(super) struct Found {
    /// The viewer, and their own groups and accounts.
    pub sight: Set<Holder>,
    pub rows: Map<PoolKey, Vec<Row>>,
    pub closed: Vec<Closed>,
    pub waiting: usize,
    pub held: usize,
    pub held_by_token: Map<Token, u64>,
    pub census: Census,
    pub backlog: Groups,
    pub whys: Vec<Option<Why>>,
    pub contest: Contest,
}

impl Tally {
    pub(super) fn new(reporter: &Reporter, mut plan: Vec<Task>) -> Self {
        plan.reverse();
        Self {
            viewer: reporter.viewer.clone(),
            rules: Arc::clone(reporter.engine.rules()),
            edition: Arc::clone(&reporter.engine.pools.edition),
            policy_fault: None,
            has_policy: reporter.engine.has_policy,
            now: 0,
            records: (0, 0),
            partitions: Vec::new(),
            holders: None,
            jobs_listed: None,
            tasks: plan.clone(),
            plan,
            cost: Cost::default(),
            found: Found::default(),
        }
    }

    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// Whether making the answer of it takes no longer than writing so many bytes.
    pub fn is_within(&self, bytes: usize) -> bool {
        let projection = self.found.contest.tasks.saturating_mul(BYTES_PER_TASK);
        self.cost.bytes + self.grant_bytes() + projection <= bytes
    }

    /// Grows the table of rows ahead of need, which is slow enough to do without the engine.
    pub fn reserve(&mut self, steps: usize) {
        self.found.rows.reserve(steps);
    }

    /// Starts again after a recount or a grant, so that an answer never mixes two policies.
    pub(super) fn follow(&mut self, engine: &Engine) {
        (self.now, self.records) = (engine.now, (engine.running.len(), engine.pending.len()));
        let (rules, edition) = (engine.rules(), &engine.pools.edition);
        if !Arc::ptr_eq(&self.rules, rules) || !Arc::ptr_eq(&self.edition, edition) {
            (self.rules, self.edition) = (Arc::clone(rules), Arc::clone(edition));
            (self.tasks, self.found) = (self.plan.clone(), Found::default());
            (self.has_policy, self.cost.bytes) = (engine.has_policy, 0);
        }
    }

    pub(super) fn add(&mut self, key: &PoolKey, rows: impl Iterator<Item = Row>) {
        self.cost.steps += 1;
        if !self.found.rows.contains_key(key) && self.is_in_partitions(key) {
            let rows: Vec<_> = rows.collect();
            rows.iter().for_each(|row| self.cost.add_limit(row));
            if !rows.is_empty() {
                self.found.rows.insert(key.clone(), rows);
            }
        }
    }

    /// Cluster-wide limits bind in every partition that is not exempt.
    fn is_in_partitions(&self, key: &PoolKey) -> bool {
        let subsets = &self.rules.policy().subsets;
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
