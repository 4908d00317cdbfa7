//! How much of other users a caller may see.

use quota_policy::Set;
use quota_policy::limit::Scope;

use super::cursor::Cursor;
use super::reporter::{Reporter, Viewer};
use super::tally::{Tally, Task};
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

/// The pools that could refuse a job of the viewer's, which `PrivateData` does not hide.
#[derive(Default)]
pub(super) struct Sight(Set<(Scope, Subject)>);

impl Sight {
    pub fn covers(&self, viewer: &Viewer, key: &PoolKey) -> bool {
        viewer.sees_everyone()
            || key.subject == Subject::Everyone
            || self.0.contains(&(key.scope, key.subject.clone()))
    }
}

impl Reporter<'_> {
    pub(super) fn may_see_user(&self, uid: u32) -> Result<(), String> {
        match uid == self.viewer.uid || self.viewer.sees_everyone() {
            true => Ok(()),
            false => Err("Slurm's PrivateData hides other users from you".to_owned()),
        }
    }

    pub(super) fn widen_sight(&mut self, tally: &mut Tally, cursor: &Cursor<Owner>) {
        if self.viewer.sees_everyone() {
            return;
        }
        let (uid, Sight(own)) = (self.viewer.uid, &mut tally.found.sight);
        let mut usual = None;
        if own.insert((Scope::User, Subject::Id(uid))) {
            usual = self.default_owner(uid).ok();
            let groups = self.engine.identity(uid).into_iter().flat_map(|it| &it.groups);
            own.extend(groups.map(|group| (Scope::Group, Subject::Id(group.id))));
        }
        let (members, next) = cursor.next(self.engine.pools.members_with(uid));
        tally.cost.steps += members.len();
        let admitted = members.into_iter().filter(|(_, it)| it.refusal.is_none());
        let owners = admitted.map(|(owner, _)| owner).chain(&usual);
        let above = |owner: &Owner| self.engine.pools.ancestors(owner).to_vec();
        let accounts =
            owners.flat_map(|owner| owner.account.clone().into_iter().chain(above(owner)));
        own.extend(accounts.map(|account| (Scope::Account, Subject::Account(account))));
        tally.tasks.extend(next.map(Task::Sight));
    }
}
