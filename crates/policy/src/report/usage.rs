//! Usage against each limit.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Reporter, number};
use crate::Map;
use crate::engine::{Class, Gauge, Pool, PoolKey, Pools, Subject};
use crate::identity::Named;
use crate::job::Owner;
use crate::limit::{Bound, Limit, Scope};
use crate::policy::{OnLimit, Shared};

/// With no user, group or account and not `all`, the caller.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub users: Vec<u32>,
    pub groups: Vec<Named>,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    pub on_limit: OnLimit,
    /// Why the policy file is not the policy in force.
    pub policy_fault: Option<String>,
    pub limits: Vec<Row>,
    pub closed: Vec<Closed>,
}

/// One limit of one pool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub scope: Scope,
    pub name: Option<String>,
    /// `None` is cluster-wide.
    pub partition: Option<String>,
    pub limit: Limit,
    pub used: Number,
    pub soft: Option<Number>,
    pub hard: Option<Number>,
    /// What the jobs that we hold ask for.
    pub held: Number,
    pub source: String,
    pub note: Option<String>,
}

/// A partition that no rule lets a user into.
#[derive(Debug, Serialize, Deserialize)]
pub struct Closed {
    pub user: String,
    pub partition: String,
}

impl Row {
    pub(super) fn of(pool: &Pool, gauge: &Gauge) -> Self {
        Self {
            used: number(gauge.limit, gauge.used),
            held: number(gauge.limit, gauge.held),
            note: pool.note.clone(),
            ..Self::idle(&pool.key, pool.name.clone(), gauge.limit, &gauge.bound)
        }
    }

    pub(super) fn all_of<'a>(pools: &'a Pools, pool: &'a Pool) -> impl Iterator<Item = Self> {
        pools.gauges[pool.gauges.clone()].iter().map(|gauge| Self::of(pool, gauge))
    }

    /// From the user's own limits outward, with those on any one job last.
    fn order(&self) -> impl Ord {
        (&self.partition, self.scope == Scope::Job, self.scope, &self.name, self.limit)
    }

    fn idle(key: &PoolKey, name: Option<String>, limit: Limit, bound: &Bound) -> Self {
        Self {
            scope: key.scope,
            name,
            partition: key.partition.as_deref().map(Into::into),
            limit,
            used: 0.into(),
            soft: bound.soft.map(|soft| number(limit, soft.into())),
            hard: bound.hard.map(|hard| number(limit, hard.into())),
            held: 0.into(),
            source: bound.origin.to_string(),
            note: None,
        }
    }
}

/// A pool that was asked about, with its rows in case no job has made it yet.
type Wanted = Map<PoolKey, Vec<Row>>;

impl Reporter<'_> {
    pub(super) fn usage(&mut self, mut selection: Selection) -> Result<Usage, String> {
        let partitions = self.partitions_named(&selection.partitions)?;
        let Selection { users, groups, accounts, all, .. } = &mut selection;
        if users.is_empty() && groups.is_empty() && accounts.is_empty() && !*all {
            users.push(self.viewer.uid);
        }
        let (mut wanted, mut closed) = (Wanted::default(), Vec::new());
        for &uid in &selection.users {
            self.may_see_user(uid)?;
            self.pools_of_user(uid, &partitions, &mut wanted, &mut closed)?;
        }
        for group in &selection.groups {
            self.named_pools(Scope::Group, Subject::Id(group.id), &group.spellings(), &mut wanted)?;
        }
        for account in selection.accounts.iter().map(|account| account.to_lowercase()) {
            let subject = Subject::Account(account.as_str().into());
            self.named_pools(Scope::Account, subject, &[account], &mut wanted)?;
        }

        let sight = self.sight();
        let pools = &self.engine.ledger().pools;
        for pool in pools.all() {
            let among_all = selection.all && pools.is_of_interest(pool) && sight.covers(&pool.key);
            if among_all || wanted.contains_key(&pool.key) {
                wanted.insert(pool.key.clone(), Row::all_of(pools, pool).collect());
            }
        }
        // Cluster-wide limits bind in every partition that is not exempt.
        let policy = self.engine.policy();
        let exempt = |name: &String| policy.partitions.get(name).is_some_and(|it| it.exempt);
        wanted.retain(|key, _| match &key.partition {
            _ if selection.partitions.is_empty() => true,
            Some(partition) => partitions.contains(partition),
            None => !selection.partitions.iter().all(exempt),
        });
        let mut limits: Vec<Row> = wanted.into_values().flatten().collect();
        limits.sort_by(|a, b| a.order().cmp(&b.order()));
        let policy_fault = self.controller.policy_fault.clone();
        Ok(Usage { on_limit: policy.on_limit, policy_fault, limits, closed })
    }

    /// Every partition, if none is named.
    pub(super) fn partitions_named(&self, names: &[String]) -> Result<Vec<Arc<str>>, String> {
        let known = &self.engine.cluster().partitions;
        if names.is_empty() {
            return Ok(known.keys().cloned().collect());
        }
        let find = |name: &String| match known.get_key_value(name.as_str()) {
            Some((name, _)) => Ok(name.clone()),
            None => Err(format!("there is no partition {name}")),
        };
        names.iter().map(find).collect()
    }

    /// The pools of the user's jobs, and of one that they might submit with no options.
    fn pools_of_user(
        &mut self,
        uid: u32,
        partitions: &[Arc<str>],
        wanted: &mut Wanted,
        closed: &mut Vec<Closed>,
    ) -> Result<(), String> {
        let owner = self.default_owner(uid)?;
        let pools = self.engine.pools_mut();
        let usual = pools.payer_of(&owner);
        let ledger = self.engine.ledger();
        let theirs = ledger.pools.payers_of_user(uid).iter().copied();
        let busy = |payer| Class::ALL.iter().any(|&class| !ledger.shelf(payer, class).is_empty());
        let payers: Vec<_> = theirs.filter(|&id| id == usual || busy(id)).collect();

        let pools = self.engine.pools_mut();
        for payer in payers {
            let mut seats = vec![pools.payer(payer).cluster_seat];
            for partition in partitions {
                let seat = pools.seat_in(payer, partition);
                if !pools.seat(seat).denied {
                    seats.push(seat);
                } else if payer == usual && !self.viewer.private.partitions {
                    let user = pools.payer(payer).identity.user.name.clone();
                    closed.push(Closed { user, partition: partition.to_string() });
                }
            }
            for &gauge in seats.iter().flat_map(|&seat| &pools.seat(seat).gauges) {
                wanted.entry(pools.pool(pools.gauges[gauge].pool).key.clone()).or_default();
            }
        }
        Ok(())
    }

    pub(super) fn default_owner(&mut self, uid: u32) -> Result<Arc<Owner>, String> {
        let identity = self.identity(uid)?;
        let gid = identity.groups.first().map_or(self.viewer.gid, |group| group.id);
        let recorded = self.viewer.account.clone().filter(|_| uid == self.viewer.uid);
        let account_verified = recorded.is_some();
        let account =
            recorded.or_else(|| self.engine.rules().default_account(&identity).map(Into::into));
        Ok(Arc::new(Owner { uid, gid, account, account_verified }))
    }

    /// The pools of a group or an account, cluster-wide and in each partition.
    fn named_pools(
        &mut self,
        scope: Scope,
        subject: Subject,
        names: &[String],
        wanted: &mut Wanted,
    ) -> Result<(), String> {
        let key = PoolKey { scope, subject, partition: None };
        if !self.sight().covers(&key) {
            return Err(format!("Slurm's PrivateData hides {} {} from you", scope.key(), names[0]));
        }
        let mut add = |partition: Option<Arc<str>>, shared: &Shared| {
            let table = if scope == Scope::Group { &shared.groups } else { &shared.accounts };
            let (key, limits) = (PoolKey { partition, ..key.clone() }, table.limits_of(names));
            let bounded = limits.iter().filter(|(_, bound)| bound.binds());
            let idle = |(limit, bound)| Row::idle(&key, Some(names[0].clone()), limit, bound);
            wanted.insert(key.clone(), bounded.map(idle).collect());
        };
        let policy = self.engine.policy();
        add(None, &policy.cluster);
        for (name, partition) in &policy.partitions {
            add(Some(name.as_str().into()), &partition.shared);
        }
        Ok(())
    }
}
