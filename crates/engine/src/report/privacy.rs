//! How much of other users a caller may see.

use quota_policy::Set;
use quota_policy::limit::Scope;

use super::reporter::{Reporter, Viewer};
use crate::job::Owner;
use crate::pools::{PoolKey, Subject};

impl Viewer {
    pub(super) fn sees_jobs_of(&self, uid: u32) -> bool {
        uid == self.uid || !self.private.jobs
    }

    /// A user's usage is the sum of their jobs, so hiding either hides it.
    pub(super) fn sees_everyone(&self) -> bool {
        !self.private.jobs && !self.private.usage
    }
}

/// The pools that a viewer may see: all, or those that could refuse a job of theirs.
pub(super) struct Sight(Option<Set<(Scope, Subject)>>);

impl Sight {
    pub fn covers(&self, key: &PoolKey) -> bool {
        key.subject == Subject::Everyone
            || self.0.as_ref().is_none_or(|own| own.contains(&(key.scope, key.subject.clone())))
    }
}

impl Reporter<'_> {
    pub(super) fn may_see_user(&self, uid: u32) -> Result<(), String> {
        match uid == self.viewer.uid || self.viewer.sees_everyone() {
            true => Ok(()),
            false => Err("Slurm's PrivateData hides other users from you".to_owned()),
        }
    }

    pub(super) fn sight(&mut self) -> Sight {
        if self.viewer.sees_everyone() {
            return Sight(None);
        }
        let uid = self.viewer.uid;
        let usual = self.default_owner(uid).ok();
        let groups = self.engine.identity(uid).into_iter().flat_map(|identity| &identity.groups);
        let mut own: Set<_> = groups.map(|group| (Scope::Group, Subject::Id(group.id))).collect();
        own.insert((Scope::User, Subject::Id(uid)));

        let members = self.engine.pools.members_with(uid).filter(|(_, it)| it.refusal.is_none());
        let owners = members.map(|(owner, _)| owner).chain(&usual);
        let above = |owner: &Owner| self.engine.pools.ancestors(owner).to_vec();
        let accounts =
            owners.flat_map(|owner| owner.account.clone().into_iter().chain(above(owner)));
        own.extend(accounts.map(|account| (Scope::Account, Subject::Account(account))));
        Sight(Some(own))
    }
}
