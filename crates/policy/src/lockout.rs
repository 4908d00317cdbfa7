//! Who can use a partition under one policy and not under the next.

use std::cell::LazyCell;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::identity::{Identity, Named};
use crate::policy::{Policy, Who};
use crate::rules::{Access, Rules};
use crate::{Map, Set};

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lockout {
    pub partition: String,
    /// As in a rule's `users`: `"*"` is everyone.
    pub users: Vec<String>,
    /// Those whom a rule still lets in.
    pub except: Vec<String>,
}

/// Whom the rules of each partition name. A partition with no rule is absent.
pub fn admitted(policy: &Policy) -> Map<&str, Set<&Who>> {
    let mut admitted = Map::<_, Set<_>>::default();
    for rule in &policy.rules {
        for partition in &rule.partitions {
            admitted.entry(partition.as_str()).or_default().extend(&rule.users);
        }
    }
    admitted
}

/// `identity_of` looks up a user whose own rule goes, since a group's rule may still admit them.
pub fn lockouts(
    old: &Policy,
    new: &Arc<Policy>,
    identity_of: impl Fn(&str) -> Option<Identity>,
) -> Vec<Lockout> {
    let (before, rules) = (admitted(old), LazyCell::new(|| Rules::new(new.clone())));
    let everyone = Set::from_iter([&Who::Everyone]);
    let mut lockouts = Vec::new();
    for (partition, after) in admitted(new) {
        let shut_out = |who: &&&Who| match who {
            _ if after.contains(&Who::Everyone) || after.contains(**who) => false,
            Who::User(name) => {
                let user = Named { id: u32::MAX, name: name.clone() };
                let identity = identity_of(name).unwrap_or(Identity { user, groups: Vec::new() });
                rules.access(partition, &identity) == Access::Denied
            }
            _ => true,
        };
        let before = before.get(partition).filter(|who| !who.contains(&Who::Everyone));
        let lost: Vec<_> = before.unwrap_or(&everyone).iter().filter(shut_out).collect();
        if !lost.is_empty() {
            let only_users = lost.iter().all(|who| matches!(who, Who::User(_)));
            lockouts.push(Lockout {
                partition: partition.to_owned(),
                users: lost.iter().map(ToString::to_string).collect(),
                except: after.iter().filter(|_| !only_users).map(ToString::to_string).collect(),
            });
        }
    }
    lockouts
}
