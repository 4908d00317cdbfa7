//! Which parts of a policy apply to whom.

use std::sync::Arc;

use crate::grant::{Grants, Holder};
use crate::identity::{Identity, Named};
use crate::limit::{Bound, Limit, Limits};
use crate::policy::{Members, Policy, Rule, Subset, Table, Who};
use crate::subset::{Area, Index, Traits};
use crate::{Map, Set};

/// How a user comes to use a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access<'a> {
    Rule(&'a Rule),
    /// The partition has no rule, so it is open to all.
    Automatic,
    Denied,
}

/// A policy and the grants over it, indexed so that a look-up does not grow with the number of rules.
#[derive(Debug, Default)]
pub struct Rules {
    policy: Arc<Policy>,
    index: Arc<PolicyIndex>,
    grants: Arc<Grants>,
    /// Of the policy and the grants together.
    features: Features,
}

#[derive(Debug, Default)]
struct PolicyIndex {
    /// The first rule that lists each user, group or wildcard, by partition.
    by_partition: Map<String, Map<Who, usize>>,
    /// The first account that lists each of them.
    first_account: Map<Who, usize>,
    /// The account that is the default for each of them.
    default_account: Map<Who, usize>,
    subsets: Index,
    features: Features,
}

/// What the engine need not keep track of unless some limit calls for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Features {
    limited: Set<Limit>,
    uses_spare_room: bool,
    names_anyone: bool,
}

impl Features {
    fn add(&mut self, limit: Limit, bound: &Bound) {
        self.limited.extend(bound.binds().then_some(limit));
        self.uses_spare_room |= bound.soft.is_some() && bound.soft != bound.hard;
        self.uses_spare_room |= bound.binds() && limit == Limit::Queued;
    }
}

impl Rules {
    pub fn new(policy: Arc<Policy>) -> Self {
        let mut index = PolicyIndex::default();
        for (position, rule) in policy.rules.iter().enumerate() {
            for partition in &rule.partitions {
                let listed = index.by_partition.entry(partition.clone()).or_default();
                for who in &rule.users {
                    listed.entry(who.clone()).or_insert(position);
                }
            }
        }
        index.first_account = first_listing(&policy.members);
        index.default_account = first_listing(&policy.default_accounts);
        index.subsets = Index::new(policy.subsets.values().map(|subset| &subset.filter));
        policy.limits().for_each(|(limit, bound)| index.features.add(limit, bound));
        index.features.names_anyone = !policy.members.is_empty()
            || index.default_account.keys().any(|who| *who != Who::Everyone)
            || policy.rules.iter().any(|rule| rule.users != [Who::Everyone])
            || policy.areas().any(|it| it.groups != Table::default() || !it.users.named.is_empty());
        let features = index.features.clone();
        Self { policy, index: Arc::new(index), grants: Arc::default(), features }
    }

    /// The same policy under other grants. It is not indexed again.
    pub fn with_grants(&self, grants: Arc<Grants>) -> Self {
        let mut features = self.index.features.clone();
        for grant in grants.all() {
            grant.bounds().for_each(|(limit, bound)| features.add(limit, &bound));
            features.names_anyone |= matches!(grant.holder, Holder::Group(_));
        }
        Self { policy: Arc::clone(&self.policy), index: Arc::clone(&self.index), grants, features }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn grants(&self) -> &Arc<Grants> {
        &self.grants
    }

    /// Whether the two agree on the three questions below.
    pub fn have_features_of(&self, other: &Self) -> bool {
        self.features == other.features
    }

    pub fn limits_anyone(&self, limit: Limit) -> bool {
        self.features.limited.contains(&limit)
    }

    /// Whether a verdict can depend on what is idle.
    pub fn use_spare_room(&self) -> bool {
        self.features.uses_spare_room
    }

    /// Whether a verdict can depend on a user's name or groups.
    pub fn use_identities(&self) -> bool {
        self.features.names_anyone
    }

    /// In file order.
    pub fn subsets_of(&self, job: &Traits) -> impl Iterator<Item = (&Area, &Subset)> {
        let candidates = self.index.subsets.candidates(job).into_iter();
        let candidates = candidates.filter_map(|index| self.policy.subsets.get_index(index));
        candidates.filter(|(_, subset)| subset.filter.matches(job))
    }

    pub fn access(&self, partition: &str, identity: &Identity) -> Access<'_> {
        let Some(listed) = self.index.by_partition.get(partition) else { return Access::Automatic };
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
        if self.index.first_account.is_empty() && self.index.default_account.is_empty() {
            return None;
        }
        let account =
            match every_name(identity).find_map(|who| self.index.default_account.get(&who)) {
                Some(index) => self.policy.default_accounts.get_index(*index),
                None => {
                    let listing =
                        every_name(identity).filter_map(|who| self.index.first_account.get(&who));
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

    /// The user's own limits, over those of the first of their groups here, over the wildcard's.
    pub fn limits_of_user(&self, identity: &Identity) -> Limits {
        if self.named.is_empty() {
            return self.wildcard.clone();
        }
        let tiers = as_member(identity).map(|group| group.to_string());
        let tier = tiers.filter_map(|name| Some((self.named.get_index_of(&name)?, name))).min();
        let names = identity.user.spellings().into_iter().chain(tier.map(|(_, name)| name));
        self.limits_of(&names.collect::<Vec<_>>())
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
