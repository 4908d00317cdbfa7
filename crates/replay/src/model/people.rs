//! A history's users, with the ids and groups that the engine goes by.

use std::sync::Arc;

use quota_policy::identity::{Identity, Named};
use quota_policy::policy::Who;
use quota_policy::rules::Rules;
use quota_policy::{Map, Set};

use crate::coverage::some_of;
use crate::history::{Format, History, Owner};

/// Asks this host's name service about a user, by name.
pub type LookUp<'a> = &'a dyn Fn(&str) -> Option<Identity>;

/// Gives each name one id: its own if that is known and free, else one that nobody has.
#[derive(Default)]
struct Ids {
    by_name: Map<String, u32>,
    taken: Set<u32>,
}

impl Ids {
    fn named(&mut self, name: &str, id: Option<u32>) -> Named {
        let id = self.by_name.get(name).copied().unwrap_or_else(|| {
            let unused = (0..u32::MAX - self.taken.len() as u32).rev();
            let id = id.into_iter().chain(unused).find(|&id| self.taken.insert(id)).unwrap_or(0);
            self.by_name.insert(name.to_owned(), id);
            id
        });
        Named { id, name: name.to_owned() }
    }
}

pub struct People {
    users: Map<Arc<str>, Identity>,
    groups: Ids,
    /// Those whom the name service was asked about, and does not know.
    strangers: Vec<Arc<str>>,
}

impl People {
    /// A user's groups are those that they have today, and those that their jobs had.
    pub fn of(history: &History, rules: &Rules, look_up: LookUp) -> Self {
        let (mut uids, mut groups) = (Ids::default(), Ids::default());
        let (mut users, mut strangers) = (Map::<Arc<str>, Identity>::default(), Vec::new());
        // The Standard Workload Format numbers users from 1, and those are not this host's.
        let asks = rules.use_identities() && history.format != Format::Swf;
        for owner in history.owners.iter().filter(|it| it.gid.is_some()) {
            groups.named(&owner.group, owner.gid);
        }
        // In the order of their first jobs, so that the order of a file's lines does not matter.
        let mut is_seen = vec![false; history.owners.len()];
        let in_order = history.jobs.iter().flat_map(|job| history.components(job));
        let in_order = in_order.map(|it| history.shape(it).owner as usize).chain(0..is_seen.len());
        for index in in_order.filter(|&index| !std::mem::replace(&mut is_seen[index], true)) {
            let owner = &history.owners[index];
            let identity = users.entry(Arc::clone(&owner.user)).or_insert_with(|| {
                let is_same = |it: &Identity| {
                    !it.groups.is_empty() && owner.uid.is_none_or(|uid| uid == it.user.id)
                };
                let known = asks.then(|| look_up(&owner.user)).flatten().filter(is_same);
                strangers.extend((asks && known.is_none()).then(|| Arc::clone(&owner.user)));
                let (name, uid) = match &known {
                    Some(Identity { user, .. }) => (&*user.name, Some(user.id)),
                    None => (&*owner.user, owner.uid),
                };
                let today = known.iter().flat_map(|it| &it.groups);
                Identity {
                    user: uids.named(name, uid),
                    groups: today.map(|it| groups.named(&it.name, Some(it.id))).collect(),
                }
            });
            if !owner.group.is_empty() || identity.groups.is_empty() {
                let group = groups
                    .named(if owner.group.is_empty() { &owner.user } else { &owner.group }, None);
                if !identity.groups.contains(&group) {
                    identity.groups.push(group);
                }
            }
        }
        Self { users, groups, strangers }
    }

    pub fn identities(&self) -> impl Iterator<Item = Arc<Identity>> {
        self.users.values().cloned().map(Arc::new)
    }

    /// With the gid of the owner's jobs.
    pub fn of_owner(&self, owner: &Owner) -> (&Identity, u32) {
        let identity = &self.users[&owner.user];
        (identity, self.groups.by_name.get(&*owner.group).map_or(identity.groups[0].id, |&id| id))
    }

    pub fn notes(&self, rules: &Rules) -> Vec<String> {
        let users = self.users.values().flat_map(|it| it.user.spellings()).map(Who::User);
        let groups = self.users.values().flat_map(|it| &it.groups).flat_map(Named::spellings);
        let seen: Set<_> = users.chain(groups.map(Who::Group)).collect();
        let named = rules.policy().people();
        let unseen = named.keys().filter(|who| !seen.contains(*who)).map(Who::to_string);
        let names_groups = named.keys().any(|who| matches!(who, Who::Group(_)));
        let strangers = some_of(&self.strangers).filter(|_| names_groups).map(|names| {
            format!("This host does not know {names}, so they are only in the groups that their jobs had.")
        });
        some_of(unseen)
            .map(|names| format!("No job belongs to {names}."))
            .into_iter()
            .chain(strangers)
            .collect()
    }
}
