//! Puts grants in force, without counting every job again where only a number changes.

use std::sync::Arc;

use quota_policy::Set;
use quota_policy::grant::{Grant, Grants, Holder};
use quota_policy::identity::Identity;
use quota_policy::limit::{Bound, Limit, Limits};
use quota_policy::rules::Access;
use quota_policy::subset::Kind;

use crate::counter::CounterId;
use crate::engine::Engine;
use crate::pools::PoolKey;

impl Engine {
    pub fn set_grants(&mut self, grants: Arc<Grants>) {
        let rules = Arc::new(self.rules().with_grants(grants));
        let before = std::mem::replace(&mut self.pools.rules, Arc::clone(&rules));
        let (old, new) = (before.grants(), rules.grants());
        let changes: Option<Vec<_>> = (only_in(old, new).chain(only_in(new, old)))
            .map(|grant| self.new_bounds(grant))
            .collect();
        let Some(changes) = changes.filter(|_| rules.have_features_of(&before)) else {
            return self.recount();
        };
        let mut changed = Set::default();
        for (id, bound) in changes.into_iter().flatten() {
            self.pools.counters[id].set_bound(bound);
            self.agenda.reviewed.swap_remove(&id);
            self.agenda.counters.push(id);
            changed.insert(id);
        }
        // Not by the counters' lines, as a job that was too large stands in none.
        for id in self.queues.ids() {
            if self.queues[id].demand.iter().any(|need| changed.contains(&need.counter)) {
                self.agenda.queues.push(id);
            }
        }
    }

    /// What the policy and the grants in force set for the pool that a grant is for. `None` for a
    /// user whom no rule lets into its partition.
    pub fn limits_beside(&self, grant: &Grant) -> Option<Limits> {
        let (rules, key) = (self.rules(), key_of(grant));
        let scopes = match &grant.area {
            Some(area) => rules.policy().subsets.get(area).map(|subset| &subset.scopes),
            None => Some(&rules.policy().cluster),
        };
        let written = match &grant.holder {
            &Holder::User(uid) => {
                let known = self.identity(uid).cloned();
                let identity = known.unwrap_or_else(|| Arc::new(Identity::unknown(uid)));
                match grant.area.as_ref().filter(|area| area.kind == Kind::Partition) {
                    Some(partition) => match rules.access(&partition.name, &identity) {
                        Access::Rule(rule) => Some(rule.limits.clone()),
                        Access::Automatic => None,
                        Access::Denied => return None,
                    },
                    None => scopes.map(|it| it.users.limits_of_user(&identity)),
                }
            }
            Holder::Group(gid) => {
                let known =
                    self.pools.get(&key).and_then(|pool| pool.name.as_deref().map(Into::into));
                let names = [known.unwrap_or_else(|| grant.name.clone()), gid.to_string()];
                scopes.map(|it| it.groups.limits_of(&names))
            }
            Holder::Account(name) => {
                scopes.map(|it| it.accounts.limits_of(std::slice::from_ref(name)))
            }
        };
        Some(key.granted(rules, written.unwrap_or_default()))
    }

    /// For the counters of a grant's pool. `None` if the pool needs other counters, or if `time`
    /// changes, which sizes jobs.
    fn new_bounds(&self, grant: &Grant) -> Option<Vec<(CounterId, Bound)>> {
        if matches!(grant.holder, Holder::User(uid) if self.pools.members_with(uid).next().is_none())
        {
            return Some(Vec::new());
        }
        let (pool, limits) = (self.pools.get(&key_of(grant))?, self.limits_beside(grant)?);
        let binding = || limits.iter().filter(|(_, bound)| bound.binds());
        let counted = pool.counters.iter().map(|&id| self.pools.counters[id].limit);
        (counted.eq(binding().map(|it| it.0)) && !grant.limits.contains_key(&Limit::Time))
            .then(|| pool.counters.iter().copied().zip(binding().map(|it| it.1.clone())).collect())
    }
}

fn key_of(grant: &Grant) -> PoolKey {
    PoolKey::of(Some(&grant.holder), grant.area.clone())
}

fn only_in<'a>(these: &'a Grants, others: &'a Grants) -> impl Iterator<Item = &'a Grant> {
    these.all().iter().filter(|&grant| others.of(&grant.holder).all(|other| other != grant))
}
