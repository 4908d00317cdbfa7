//! Which parts of a policy apply to whom.

use std::sync::Arc;

use crate::Map;
use crate::identity::{Identity, Named};
use crate::limit::{Limit, Limits};
use crate::policy::{Members, Policy, Rule, Table, Who};

/// How a user comes to use a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access<'a> {
    Rule(&'a Rule),
    /// The partition has no rule, so it is open to all.
    Automatic,
    Denied,
}

/// A policy, indexed so that a look-up does not grow with the number of rules.
#[derive(Debug, Default)]
pub struct Rules {
    policy: Arc<Policy>,
    /// The first rule that lists each user, group or wildcard, by partition.
    by_partition: Map<String, Map<Who, usize>>,
    /// The first account that lists each of them.
    first_account: Map<Who, usize>,
    limited: [bool; Limit::ALL.len()],
    has_soft_limits: bool,
    names_anyone: bool,
}

impl Rules {
    pub fn new(policy: Arc<Policy>) -> Self {
        let mut rules = Self { policy: Arc::clone(&policy), ..Self::default() };
        for (index, rule) in policy.rules.iter().enumerate() {
            for partition in &rule.partitions {
                let listed = rules.by_partition.entry(partition.clone()).or_default();
                for who in &rule.users {
                    listed.entry(who.clone()).or_insert(index);
                }
            }
        }
        for (index, members) in policy.members.values().enumerate() {
            for who in &members.who {
                rules.first_account.entry(who.clone()).or_insert(index);
            }
        }
        for (limit, bound) in all_limits(&policy).flat_map(Limits::iter) {
            rules.limited[limit as usize] |= bound.binds();
            rules.has_soft_limits |= bound.soft.is_some() && bound.soft != bound.hard;
        }
        rules.names_anyone = !policy.users.named.is_empty()
            || !policy.members.is_empty()
            || policy.rules.iter().any(|rule| rule.users != [Who::Everyone])
            || shared(&policy).any(|shared| shared.groups != Table::default());
        rules
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn limits_anyone(&self, limit: Limit) -> bool {
        self.limited[limit as usize]
    }

    /// Whether a verdict can depend on what is idle.
    pub fn use_spare_room(&self) -> bool {
        self.has_soft_limits || self.limits_anyone(Limit::Queued)
    }

    /// Whether a verdict can depend on a user's name or groups.
    pub fn use_identities(&self) -> bool {
        self.names_anyone
    }

    pub fn access(&self, partition: &str, identity: &Identity) -> Access<'_> {
        let Some(listed) = self.by_partition.get(partition) else { return Access::Automatic };
        let first = |names: &mut dyn Iterator<Item = Who>| {
            names.filter_map(|who| listed.get(&who)).min().copied()
        };
        first(&mut as_user(identity))
            .or_else(|| first(&mut as_member(identity)))
            .or_else(|| listed.get(&Who::Everyone).copied())
            .map_or(Access::Denied, |index| Access::Rule(&self.policy.rules[index]))
    }

    /// The group whose pool a job with this gid draws on. The choice of gid opens no fresh pool.
    pub fn group(&self, identity: &Identity, gid: u32) -> Named {
        let rank = |group: &Named| {
            let named = &self.policy.named_groups;
            group.spellings().iter().filter_map(|name| named.get_index_of(name)).min()
        };
        let own = identity.groups.iter().find(|group| group.id == gid);
        let own = own.cloned().unwrap_or_else(|| Named::nameless(gid));
        if rank(&own).is_some() {
            return own;
        }
        let named = identity.groups.iter().filter_map(|group| Some((rank(group)?, group)));
        let first_named = named.min_by_key(|(rank, _)| *rank).map(|(_, group)| group);
        first_named.or(identity.groups.first()).cloned().unwrap_or(own)
    }

    /// The first account that lists this user as a member.
    pub fn default_account(&self, identity: &Identity) -> Option<&str> {
        if self.first_account.is_empty() {
            return None;
        }
        let index = every_name(identity).filter_map(|who| self.first_account.get(&who)).min()?;
        self.policy.members.get_index(*index).map(|(account, _)| account.as_str())
    }

    /// `verified` says that slurmdbd has an association for this user and account.
    pub fn may_use_account(&self, account: &str, verified: bool, identity: &Identity) -> bool {
        let lists_them =
            |members: &Members| every_name(identity).any(|who| members.who.contains(&who));
        match self.policy.members.get(account) {
            Some(members) => lists_them(members),
            None => verified || self.policy.members.is_empty(),
        }
    }
}

impl Table {
    /// The limits of the entry with one of these names, over the wildcard's.
    pub fn limits_of(&self, names: &[String]) -> Limits {
        let named = names.iter().rev().filter_map(|name| self.named.get(name));
        named.fold(self.wildcard.clone(), |base, limits| limits.over(&base))
    }
}

fn as_user(identity: &Identity) -> impl Iterator<Item = Who> {
    identity.user.spellings().into_iter().map(Who::User)
}

fn as_member(identity: &Identity) -> impl Iterator<Item = Who> {
    identity.groups.iter().flat_map(Named::spellings).map(Who::Group)
}

fn every_name(identity: &Identity) -> impl Iterator<Item = Who> {
    as_user(identity).chain(as_member(identity)).chain([Who::Everyone])
}

fn shared(policy: &Policy) -> impl Iterator<Item = &crate::policy::Shared> {
    policy.partitions.values().map(|partition| &partition.shared).chain([&policy.cluster])
}

fn all_limits(policy: &Policy) -> impl Iterator<Item = &Limits> {
    shared(policy)
        .flat_map(|shared| [&shared.groups, &shared.accounts])
        .chain([&policy.users])
        .flat_map(|table| table.named.values().chain([&table.wildcard]))
        .chain(shared(policy).flat_map(|shared| [&shared.total, &shared.job]))
        .chain(policy.rules.iter().map(|rule| &rule.limits))
}
