//! Usage against each limit.

use std::sync::Arc;

use quota_policy::limit::Scope;
use quota_policy::subset::{Field, Kind};
use quota_protocol::answer::{Closed, Row, Usage};
use quota_protocol::query::Selection;

use super::cursor::{BATCH, Cursor};
use super::reporter::{Progress, Reporter, unnamed};
use super::row;
use super::tally::{Tally, Task};
use crate::job::Owner;
use crate::pools::{PoolKey, Subject};
use crate::verdict::Refusal;

impl Reporter<'_> {
    /// All at once, for a caller who shares the engine with nobody.
    pub fn usage(&mut self, selection: Selection) -> Result<Usage, String> {
        let mut tally = self.start_usage(selection)?;
        match self.advance(&mut tally, usize::MAX)? {
            Progress::Unnamed(uid) => Err(unnamed(uid)),
            Progress::Done | Progress::Unfinished => Ok(tally.into_usage()),
        }
    }

    pub fn start_usage(&self, selection: Selection) -> Result<Tally, String> {
        let Selection { mut users, groups, accounts, partitions, all } = selection;
        let partitions = self.partitions_named(&partitions)?;
        let is_about_others = !groups.is_empty() || !accounts.is_empty() || all;
        if users.is_empty() && !is_about_others {
            users.push(self.viewer.uid);
        }
        users.iter().try_for_each(|&uid| self.may_see_user(uid))?;
        let named = |scope, subject, names| Task::Named { scope, subject, names, from: 0 };
        let groups = groups.iter().map(|it| {
            named(Scope::Group, Subject::Id(it.id), it.spellings().into_iter().collect())
        });
        let accounts = accounts.iter().map(|account| account.to_lowercase());
        let accounts = accounts
            .map(|it| named(Scope::Account, Subject::Account(it.as_str().into()), vec![it]));
        let plan = (is_about_others.then_some(Task::Sight(Cursor::START)).into_iter())
            .chain(users.into_iter().map(Task::User))
            .chain(groups)
            .chain(accounts)
            .chain(all.then_some(Task::Everyone(Cursor::START)));
        Ok(Tally::new(self.engine, partitions, plan.collect()))
    }

    /// Goes on for so many steps, and to the end of the task that takes the last.
    pub fn advance(&mut self, tally: &mut Tally, steps: usize) -> Result<Progress, String> {
        tally.follow_policy(self.engine);
        tally.policy_fault.clone_from(&self.policy_fault);
        let until = tally.cost.steps.saturating_add(steps);
        while let Some(task) = tally.tasks.pop_if(|_| tally.cost.steps < until) {
            tally.cost.steps += 1;
            match task {
                Task::Sight(cursor) => self.widen_sight(tally, &cursor),
                Task::User(uid) if self.identity(uid)?.is_none() => {
                    tally.tasks.push(task);
                    return Ok(Progress::Unnamed(uid));
                }
                Task::User(uid) => {
                    let owner = self.default_owner(uid)?;
                    tally.tasks.push(Task::OtherOwners(owner.clone(), Cursor::START));
                    if !self.viewer.private.partitions {
                        tally.tasks.push(Task::Subsets { owner: owner.clone(), from: 0 });
                    }
                    tally.tasks.push(Task::Partitions { owner, is_usual: true, from: 0 });
                }
                Task::OtherOwners(usual, cursor) => self.other_owners(tally, &usual, &cursor),
                Task::Partitions { owner, is_usual, from } => {
                    self.pools_in_partition(tally, owner, is_usual, from);
                }
                Task::Subsets { owner, from } => self.pools_in_subset(tally, owner, from),
                Task::Named { scope, subject, names, from } => {
                    self.named_pool(tally, scope, subject, names, from)?;
                }
                Task::Everyone(cursor) => self.pools_of_interest(tally, &cursor),
                Task::Jobs(from) => self.count_jobs(tally, from),
            }
        }
        Ok(if tally.tasks.is_empty() { Progress::Done } else { Progress::Unfinished })
    }

    fn other_owners(&self, tally: &mut Tally, usual: &Owner, cursor: &Cursor<Owner>) {
        let (members, next) = cursor.next(self.engine.pools.members_with(usual.uid));
        tally.cost.steps += members.len();
        tally.tasks.extend(next.map(|next| Task::OtherOwners(usual.clone(), next)));
        for (owner, _) in members.into_iter().filter(|(owner, it)| it.uses > 0 && *owner != usual) {
            tally.tasks.push(Task::Partitions { owner: owner.clone(), is_usual: false, from: 0 });
        }
    }

    fn pools_in_partition(&mut self, tally: &mut Tally, owner: Owner, is_usual: bool, at: usize) {
        let partition = match tally.partitions.is_empty() {
            true => self.engine.cluster().partitions.get_index(at).map(|(name, _)| name),
            false => tally.partitions.get(at),
        };
        let Some(partition) = partition.cloned() else {
            let counters = self.engine.pools.cluster_wide(&owner);
            return tally.add_pools_of(self.engine, &counters);
        };
        let applicable = self.engine.pools.applicable(&owner, &partition);
        match &applicable.refusal {
            Some(Refusal::NoRule { user, .. }) => {
                if is_usual && !self.viewer.private.partitions {
                    let (user, partition) = (user.to_string(), partition.to_string());
                    tally.cost.add_row([&user, &partition]);
                    tally.found.closed.push(Closed { user, partition });
                }
            }
            _ => tally.add_pools_of(self.engine, &applicable.counters),
        }
        tally.tasks.push(Task::Partitions { owner, is_usual, from: at + 1 });
    }

    fn pools_in_subset(&mut self, tally: &mut Tally, owner: Owner, at: usize) {
        let policy = Arc::clone(&tally.policy);
        let Some((area, subset)) = policy.subsets.get_index(at) else { return };
        let is_open = subset.filter.listed().all(|(field, _)| field != Field::Account);
        if is_open && area.kind != Kind::Partition {
            let pools = &mut self.engine.pools;
            let own = subset.scopes.users.limits_of_user(&pools.member(&owner).identity);
            let counters = pools.join(&owner, Some(area), (own, None), &subset.scopes);
            tally.add_pools_of(self.engine, &counters);
        }
        tally.tasks.push(Task::Subsets { owner, from: at + 1 });
    }

    fn named_pool(
        &self,
        tally: &mut Tally,
        scope: Scope,
        subject: Subject,
        names: Vec<String>,
        at: usize,
    ) -> Result<(), String> {
        let policy = self.engine.policy();
        let (area, scopes) = match at.checked_sub(1).map(|index| policy.subsets.get_index(index)) {
            None => (None, &policy.cluster),
            Some(Some((area, subset))) => (Some(area.clone()), &subset.scopes),
            Some(None) => return Ok(()),
        };
        let key = PoolKey { scope, subject, area };
        if !tally.found.sight.covers(&self.viewer, &key) {
            return Err(format!("Slurm's PrivateData hides {} {} from you", scope.key(), names[0]));
        }
        if let Some(pool) = self.engine.pools.get(&key) {
            tally.add(&key, self.engine.rows(pool));
        } else {
            let table = if scope == Scope::Group { &scopes.groups } else { &scopes.accounts };
            let limits = table.limits_of(&names);
            let bounded = limits.iter().filter(|(_, bound)| bound.binds());
            let idle = |(limit, bound)| row::idle(&key, Some(names[0].clone()), limit, bound);
            tally.add(&key, bounded.map(idle));
        }
        tally.tasks.push(Task::Named { scope, subject: key.subject, names, from: at + 1 });
        Ok(())
    }

    fn pools_of_interest(&self, tally: &mut Tally, cursor: &Cursor<PoolKey>) {
        let (pools, next) = cursor.next(self.engine.pools.all());
        tally.cost.steps += BATCH / 4;
        for (key, pool) in pools {
            if self.engine.is_of_interest(pool) && tally.found.sight.covers(&self.viewer, key) {
                tally.add(key, self.engine.rows(pool));
            }
        }
        tally.tasks.extend(next.map(Task::Everyone));
    }
}

impl Tally {
    pub fn into_usage(self) -> Usage {
        let mut limits: Vec<Row> = self.found.rows.into_values().flatten().collect();
        limits.sort_by_cached_key(order);
        let (on_limit, policy_fault) = (self.policy.on_limit, self.policy_fault);
        Usage { on_limit, policy_fault, limits, closed: self.found.closed }
    }
}

/// From the user's own limits outward, with those on any one job last.
fn order(row: &Row) -> impl Ord + use<> {
    (row.area(), row.scope == Scope::Job, row.scope, row.name.clone(), row.limit)
}
