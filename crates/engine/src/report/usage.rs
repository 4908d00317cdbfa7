//! Usage against each limit.

use std::sync::Arc;

use quota_policy::Set;
use quota_policy::grant::Holder;
use quota_policy::limit::Scope;
use quota_policy::subset::{Field, Kind};
use quota_protocol::answer::{Closed, Row, Usage};
use quota_protocol::packing::Pooled;
use quota_protocol::query::Selection;

use super::cursor::{BATCH, Cursor};
use super::reporter::Reporter;
use super::row;
use super::tally::{Tally, Task};
use crate::counter::CounterId;
use crate::job::Owner;
use crate::pools::{PoolKey, Subject};
use crate::verdict::Refusal;

impl Reporter<'_> {
    /// All at once, for a caller who shares the engine with nobody.
    pub fn usage(&mut self, selection: Selection) -> Result<Usage, String> {
        self.finish(self.start_usage(selection)?).map(|it| it.into_usage().joined())
    }

    pub fn start_usage(&self, selection: Selection) -> Result<Tally, String> {
        let Selection { mut users, groups, accounts, partitions, all, members } = selection;
        let partitions = self.partitions_named(&partitions)?;
        let is_about_others = !groups.is_empty() || !accounts.is_empty() || all;
        if users.is_empty() && !is_about_others {
            users.push(self.viewer.uid);
        }
        users.iter().try_for_each(|&uid| self.may_see_user(uid))?;
        let holders = (users.iter().map(|&uid| Holder::User(uid)))
            .chain(groups.iter().map(|group| Holder::Group(group.id)))
            .chain(accounts.iter().map(|name| Holder::Account(name.to_lowercase())));
        let holders = (!all).then(|| holders.collect());
        let named = |scope, subject, names| Task::Named { scope, subject, names, from: 0 };
        let groups = groups.iter().map(|it| {
            named(Scope::Group, Subject::Id(it.id), it.spellings().into_iter().collect())
        });
        let accounts = accounts.iter().map(|account| account.to_lowercase());
        let accounts = accounts
            .map(|it| named(Scope::Account, Subject::Account(it.as_str().into()), vec![it]));
        let plan = [Task::Sight(Cursor::START)]
            .into_iter()
            .chain(users.into_iter().map(Task::User))
            .chain(groups)
            .chain(accounts)
            .chain(all.then_some(Task::Everyone(Cursor::START)))
            .chain(members.then_some(Task::Members));
        Ok(Tally { partitions, holders, ..Tally::new(self, plan.collect()) })
    }

    pub(super) fn pools_of_user(&mut self, tally: &mut Tally, uid: u32) -> Result<(), String> {
        let owner = self.default_owner(uid)?;
        tally.tasks.push(Task::OtherOwners(owner.clone(), Cursor::START));
        if !self.viewer.private.partitions {
            tally.tasks.push(Task::Subsets { owner: owner.clone(), from: 0 });
        }
        tally.tasks.push(Task::Partitions { owner, is_usual: true, from: 0 });
        Ok(())
    }

    /// A coordinator sees a member's own pools, but not their groups or other accounts.
    fn add_pools_of(&self, tally: &mut Tally, owner: &Owner, counters: &[CounterId]) {
        let pools = &self.engine.pools;
        let pool_of = |id: &CounterId| pools.counters[*id].pool;
        for same in counters.chunk_by(|a, b| pool_of(a) == pool_of(b)) {
            let (key, pool) = pools.pool(pool_of(&same[0]));
            if owner.uid == self.viewer.uid || self.sees_pool(tally, key) {
                tally.add(key, self.engine.rows(pool));
            }
        }
    }

    pub(super) fn other_owners(&self, tally: &mut Tally, usual: &Owner, cursor: &Cursor<Owner>) {
        let (members, next) = cursor.next(self.engine.pools.members_with(usual.uid));
        tally.cost.steps += members.len();
        tally.tasks.extend(next.map(|next| Task::OtherOwners(usual.clone(), next)));
        for (owner, _) in members.into_iter().filter(|(owner, it)| it.uses > 0 && *owner != usual) {
            tally.tasks.push(Task::Partitions { owner: owner.clone(), is_usual: false, from: 0 });
        }
    }

    pub(super) fn pools_in_partition(
        &mut self,
        tally: &mut Tally,
        owner: Owner,
        is_usual: bool,
        at: usize,
    ) {
        let partition = match tally.partitions.is_empty() {
            true => self.engine.cluster().partitions.get_index(at).map(|(name, _)| name),
            false => tally.partitions.get(at),
        };
        let Some(partition) = partition.cloned() else {
            let counters = self.engine.pools.cluster_wide(&owner);
            return self.add_pools_of(tally, &owner, &counters);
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
            _ => self.add_pools_of(tally, &owner, &applicable.counters),
        }
        tally.tasks.push(Task::Partitions { owner, is_usual, from: at + 1 });
    }

    pub(super) fn pools_in_subset(&mut self, tally: &mut Tally, owner: Owner, at: usize) {
        let policy = Arc::clone(tally.rules.policy());
        let Some((area, subset)) = policy.subsets.get_index(at) else { return };
        let is_open = subset.filter.listed().all(|(field, _)| field != Field::Account);
        if is_open && area.kind != Kind::Partition {
            let pools = &mut self.engine.pools;
            let own = subset.scopes.users.limits_of_user(&pools.member(&owner).identity);
            let counters = pools.join(&owner, Some(area), (own, None), &subset.scopes);
            self.add_pools_of(tally, &owner, &counters);
        }
        tally.tasks.push(Task::Subsets { owner, from: at + 1 });
    }

    pub(super) fn named_pool(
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
        if !self.sees_pool(tally, &key) {
            return Err(format!("Slurm's PrivateData hides {} {} from you", scope.key(), names[0]));
        }
        if let Some(pool) = self.engine.pools.get(&key) {
            tally.add(&key, self.engine.rows(pool));
        } else {
            let table = if scope == Scope::Group { &scopes.groups } else { &scopes.accounts };
            let limits = key.granted(self.engine.rules(), table.limits_of(&names));
            let bounded = limits.iter().filter(|(_, bound)| bound.binds());
            let idle =
                |(limit, bound)| row::idle(&key, Some(names[0].as_str().into()), limit, bound);
            tally.add(&key, bounded.map(idle));
        }
        tally.tasks.push(Task::Named { scope, subject: key.subject, names, from: at + 1 });
        Ok(())
    }

    pub(super) fn pools_of_interest(&self, tally: &mut Tally, cursor: &Cursor<PoolKey>) {
        let (pools, next) = cursor.next(self.engine.pools.all());
        tally.cost.steps += BATCH / 4;
        for (key, pool) in pools {
            if self.engine.is_of_interest(pool) && self.sees_pool(tally, key) {
                tally.add(key, self.engine.rows(pool));
            }
        }
        tally.tasks.extend(next.map(Task::Everyone));
    }
}

impl Tally {
    pub fn into_usage(mut self) -> Pooled<Usage> {
        self.add_members_to_rows(usize::MAX);
        let shown: Option<Set<_>> = self.holders.take().map(|asked| {
            // A grant of `unlimited` can leave a group or an account of the viewer's with no row.
            let is_own = asked.contains(&Holder::User(self.viewer.uid));
            let own = self.found.sight.iter().filter(|_| is_own).cloned();
            let with_rows = self.found.rows.keys().filter_map(PoolKey::holder);
            asked.into_iter().chain(own).chain(with_rows).collect()
        });
        let grants = self.grants(|holder| shown.as_ref().is_none_or(|it| it.contains(holder)));
        let mut pools: Vec<_> = self.found.rows.into_iter().collect();
        pools.sort_by(|a, b| order(a).cmp(&order(b)));
        let limits = Vec::new();
        let (on_limit, policy_fault) = (self.rules.policy().on_limit, self.policy_fault);
        let usage = Usage { on_limit, policy_fault, limits, closed: self.found.closed, grants };
        Pooled(usage, pools.into_iter().map(|(_, rows)| rows).collect())
    }
}

/// From the user's own limits outward, with those on any one job last.
fn order((key, rows): &(PoolKey, Vec<Row>)) -> impl Ord {
    (&key.area, key.scope == Scope::Job, key.scope, &rows[0].name)
}
