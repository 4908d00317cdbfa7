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
    /// The account that is the default for each of them.
    default_account: Map<Who, usize>,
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
        rules.first_account = first_listing(&policy.members);
        rules.default_account = first_listing(&policy.default_accounts);
        for (limit, bound) in policy.limits() {
            rules.limited[limit as usize] |= bound.binds();
            rules.has_soft_limits |= bound.soft.is_some() && bound.soft != bound.hard;
        }
        rules.names_anyone = !policy.users.named.is_empty()
            || !policy.members.is_empty()
            || rules.default_account.keys().any(|who| *who != Who::Everyone)
            || policy.rules.iter().any(|rule| rule.users != [Who::Everyone])
            || policy.areas().any(|shared| shared.groups != Table::default());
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

    /// The default for the user, for one of their groups or for everyone, in that order. Failing
    /// that, the first account that lists the user as a member.
    pub fn default_account(&self, identity: &Identity) -> Option<&str> {
        if self.first_account.is_empty() && self.default_account.is_empty() {
            return None;
        }
        let account = match every_name(identity).find_map(|who| self.default_account.get(&who)) {
            Some(index) => self.policy.default_accounts.get_index(*index),
            None => {
                let listing = every_name(identity).filter_map(|who| self.first_account.get(&who));
                self.policy.members.get_index(*listing.min()?)
            }
        };
        account.map(|(name, _)| name.as_str())
    }

    /// `verified` says that slurmdbd has an association for this user and account.
    pub fn may_use_account(&self, account: &str, verified: bool, identity: &Identity) -> bool {
        let lists_them =
            |members: &Members| every_name(identity).any(|who| members.who.contains(&who));
        let is_member = match self.policy.members.get(account) {
            Some(members) => lists_them(members),
            None => verified || self.policy.members.is_empty(),
        };
        is_member || self.default_account(identity) == Some(account)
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

fn first_listing(accounts: &Map<String, Members>) -> Map<Who, usize> {
    let lists = accounts.values().enumerate().rev();
    lists.flat_map(|(index, list)| list.who.iter().map(move |who| (who.clone(), index))).collect()
}
