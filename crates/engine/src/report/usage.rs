//! Usage against each limit.

use std::sync::Arc;

use quota_policy::Map;
use quota_policy::limit::Scope;
use quota_policy::policy::Scopes;
use quota_policy::subset::{Area, Field, Kind};
use quota_protocol::answer::{Closed, Row, Usage};
use quota_protocol::query::Selection;

use super::reporter::Reporter;
use super::row;
use crate::pools::{PoolKey, Subject};
use crate::verdict::Refusal;

/// A pool that was asked about, with its rows in case no job has made it yet.
type Wanted = Map<PoolKey, Vec<Row>>;

impl Reporter<'_> {
    pub fn usage(&mut self, mut selection: Selection) -> Result<Usage, String> {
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
        if selection.all {
            let sight = self.sight();
            let pools = self.engine.pools_of_interest().filter(|(key, _)| sight.covers(key));
            wanted.extend(pools.map(|(key, _)| (key.clone(), Vec::new())));
        }

        // Cluster-wide limits bind in every partition that is not exempt.
        let (engine, policy) = (&*self.engine, self.engine.policy());
        let exempt = |name: &String| {
            policy.subsets.get(&Area::new(Kind::Partition, name)).is_some_and(|it| it.exempt)
        };
        wanted.retain(|key, _| match &key.area {
            _ if selection.partitions.is_empty() => true,
            Some(area) => {
                let filter = policy.subsets.get(area).map_or(area.filter(), |it| it.filter.clone());
                let mut lists = filter.listed().filter(|(field, _)| *field == Field::Partition);
                lists.all(|(_, names)| partitions.iter().any(|it| names.contains(&**it)))
            }
            None => !selection.partitions.iter().all(exempt),
        });
        let rows =
            |(key, idle)| engine.pools.get(&key).map_or(idle, |it| engine.rows(it).collect());
        let mut limits: Vec<Row> = wanted.into_iter().flat_map(rows).collect();
        limits.sort_by_cached_key(order);
        let policy_fault = self.policy_fault.clone();
        Ok(Usage { on_limit: policy.on_limit, policy_fault, limits, closed })
    }

    /// The pools of the user's jobs, and of one that they might submit with no options.
    fn pools_of_user(
        &mut self,
        uid: u32,
        partitions: &[Arc<str>],
        wanted: &mut Wanted,
        closed: &mut Vec<Closed>,
    ) -> Result<(), String> {
        let usual = self.default_owner(uid)?;
        let pools = &mut self.engine.pools;
        let others = pools.members_with(uid).filter(|(owner, it)| it.uses > 0 && **owner != usual);
        let owners: Vec<_> = others.map(|(owner, _)| owner).chain([&usual]).cloned().collect();
        let (rules, identity) =
            (Arc::clone(&pools.rules), Arc::clone(&pools.member(&usual).identity));
        for owner in owners {
            let mut counters = pools.cluster_wide(&owner);
            // What they would meet with another QOS, in a reservation or at a terminal.
            for (area, subset) in rules.policy().subsets.iter().filter(|_| owner == usual) {
                let is_open = subset.filter.listed().all(|(field, _)| field != Field::Account);
                if is_open && area.kind != Kind::Partition && !self.viewer.private.partitions {
                    let own = subset.scopes.users.limits_of_user(&identity);
                    counters.extend(pools.join(&owner, Some(area), (own, None), &subset.scopes));
                }
            }
            for partition in partitions {
                let applicable = pools.applicable(&owner, partition);
                match &applicable.refusal {
                    Some(Refusal::NoRule { user, .. }) => {
                        if owner == usual && !self.viewer.private.partitions {
                            let (user, partition) = (user.to_string(), partition.to_string());
                            closed.push(Closed { user, partition });
                        }
                    }
                    _ => counters.extend(&applicable.counters),
                }
            }
            for counter in counters {
                let (key, _) = pools.pool(pools.counters[counter].pool);
                if !wanted.contains_key(key) {
                    wanted.insert(key.clone(), Vec::new());
                }
            }
        }
        Ok(())
    }

    /// The pools of a group or an account, cluster-wide and in each subset.
    fn named_pools(
        &mut self,
        scope: Scope,
        subject: Subject,
        names: &[String],
        wanted: &mut Wanted,
    ) -> Result<(), String> {
        let key = PoolKey { scope, subject, area: None };
        if !self.sight().covers(&key) {
            return Err(format!("Slurm's PrivateData hides {} {} from you", scope.key(), names[0]));
        }
        let mut add = |area: Option<Area>, scopes: &Scopes| {
            let table = if scope == Scope::Group { &scopes.groups } else { &scopes.accounts };
            let (key, limits) = (PoolKey { area, ..key.clone() }, table.limits_of(names));
            let bounded = limits.iter().filter(|(_, bound)| bound.binds());
            let idle = |(limit, bound)| row::idle(&key, Some(names[0].clone()), limit, bound);
            wanted.insert(key.clone(), bounded.map(idle).collect());
        };
        let policy = self.engine.policy();
        add(None, &policy.cluster);
        for (area, subset) in &policy.subsets {
            add(Some(area.clone()), &subset.scopes);
        }
        Ok(())
    }
}

/// From the user's own limits outward, with those on any one job last.
fn order(row: &Row) -> impl Ord + use<> {
    (row.area(), row.scope == Scope::Job, row.scope, row.name.clone(), row.limit)
}
