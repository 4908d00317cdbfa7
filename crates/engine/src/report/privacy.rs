//! How much of other users a caller may see.

use quota_policy::grant::Holder;

use super::cursor::Cursor;
use super::reporter::{Reporter, Viewer};
use super::tally::{Tally, Task};
use crate::job::Owner;
use crate::pools::PoolKey;

/// How many of a user's owners are searched for one in a coordinator's accounts.
const OWNERS_SEARCHED: usize = 256;

impl Viewer {
    pub(super) fn sees_jobs_of(&self, owner: &Owner) -> bool {
        !self.private.jobs || self.is_concerned_with(owner)
    }

    pub(super) fn sees_usage_of(&self, owner: &Owner) -> bool {
        self.sees_everyone() || self.is_concerned_with(owner)
    }

    /// A user's usage is the sum of their jobs, so hiding either hides it.
    pub(super) fn sees_everyone(&self) -> bool {
        !self.private.jobs && !self.private.usage
    }

    fn is_concerned_with(&self, owner: &Owner) -> bool {
        owner.uid == self.uid
            || owner.account.as_ref().is_some_and(|it| self.coordinates.contains(it))
    }
}

impl Reporter<'_> {
    pub(super) fn may_see_user(&self, uid: u32) -> Result<(), String> {
        match self.sees_user(uid) {
            true => Ok(()),
            false => Err("Slurm's PrivateData hides other users from you".to_owned()),
        }
    }

    fn sees_user(&self, uid: u32) -> bool {
        let viewer = &self.viewer;
        let is_member = || {
            let mut owners = self.engine.pools.members_with(uid).take(OWNERS_SEARCHED);
            viewer.members.contains(&uid)
                || owners.any(|(owner, it)| it.uses > 0 && viewer.is_concerned_with(owner))
        };
        uid == viewer.uid
            || viewer.sees_everyone()
            || (!viewer.coordinates.is_empty() && is_member())
    }

    /// `PrivateData` does not hide the pools that could refuse a job of the viewer's.
    pub(super) fn sees_pool(&self, tally: &Tally, key: &PoolKey) -> bool {
        self.viewer.sees_everyone()
            || match key.holder() {
                None => true,
                Some(Holder::User(uid)) => self.sees_user(uid),
                Some(Holder::Account(name)) if self.viewer.coordinates.contains(&*name) => true,
                Some(holder) => tally.found.sight.contains(&holder),
            }
    }

    /// Learns which groups and accounts are the viewer's own.
    pub(super) fn widen_sight(&mut self, tally: &mut Tally, cursor: &Cursor<Owner>) {
        let sees_grants = self.viewer.is_operator || tally.rules.grants().all().is_empty();
        if self.viewer.sees_everyone() && sees_grants {
            return;
        }
        let (uid, own) = (self.viewer.uid, &mut tally.found.sight);
        let mut usual = None;
        if own.insert(Holder::User(uid)) {
            usual = self.default_owner(uid).ok();
            let groups = self.engine.identity(uid).into_iter().flat_map(|it| &it.groups);
            own.extend(groups.map(|group| Holder::Group(group.id)));
        }
        let (members, next) = cursor.next(self.engine.pools.members_with(uid));
        tally.cost.steps += members.len();
        let admitted = members.into_iter().filter(|(_, it)| it.refusal.is_none());
        let owners = admitted.map(|(owner, _)| owner).chain(&usual);
        let above = |owner: &Owner| self.engine.pools.ancestors(owner).to_vec();
        let accounts =
            owners.flat_map(|owner| owner.account.clone().into_iter().chain(above(owner)));
        own.extend(accounts.map(|account| Holder::Account(account.to_string())));
        tally.tasks.extend(next.map(Task::Sight));
    }
}
