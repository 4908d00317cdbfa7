//! Who asks, and what every report needs to know of them.

use std::sync::Arc;

use quota_policy::Set;
use quota_policy::identity::Identity;

use crate::engine::Engine;
use crate::job::Owner;

/// Who asks, as Slurm has authenticated them.
#[derive(Clone, Debug, Default)]
pub struct Viewer {
    pub uid: u32,
    pub gid: u32,
    /// Their default account and QOS in slurmdbd.
    pub account: Option<Arc<str>>,
    pub qos: Option<Arc<str>>,
    /// What Slurm's `PrivateData` hides from them.
    pub private: Private,
    /// Root, `SlurmUser` or an operator.
    pub is_operator: bool,
    /// The accounts of which slurmdbd has them as a coordinator, with those below.
    pub coordinates: Arc<Set<Arc<str>>>,
    /// Of the users that they ask about, those with an association in one of these accounts.
    pub members: Arc<Set<u32>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Private {
    pub jobs: bool,
    /// `usage`, `users` or `accounts`.
    pub usage: bool,
    pub partitions: bool,
}

/// Reports make the pools of users who have no job, so they need the engine to be mutable.
pub struct Reporter<'a> {
    pub engine: &'a mut Engine,
    pub viewer: Viewer,
    /// Why the file on disk is not the policy in force.
    pub policy_fault: Option<String>,
    /// Gives `None` while the name service has not answered.
    pub look_up: &'a dyn Fn(u32) -> Result<Option<Arc<Identity>>, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    Unfinished,
    /// It can go on once the name service has described this user.
    Unnamed(u32),
}

impl Reporter<'_> {
    /// `None` while the name service has not answered.
    pub fn identity(&mut self, uid: u32) -> Result<Option<Arc<Identity>>, String> {
        if let Some(known) = self.engine.identity(uid) {
            return Ok(Some(known.clone()));
        }
        let identity = (self.look_up)(uid)?;
        self.engine.set_identities(identity.clone());
        Ok(identity)
    }

    /// The owner of a job that the user submits with no options.
    pub(super) fn default_owner(&mut self, uid: u32) -> Result<Owner, String> {
        let identity = self.identity(uid)?.ok_or_else(|| unnamed(uid))?;
        let gid = identity.groups.first().map_or(self.viewer.gid, |group| group.id);
        let recorded = self.viewer.account.clone().filter(|_| uid == self.viewer.uid);
        let qos = self.viewer.qos.clone().filter(|_| uid == self.viewer.uid);
        let account_verified = recorded.is_some();
        let account =
            recorded.or_else(|| self.engine.rules().default_account(&identity).map(Into::into));
        Ok(Owner { uid, gid, account, account_verified, qos, ..Owner::default() })
    }

    pub(super) fn partitions_named(&self, names: &[String]) -> Result<Vec<Arc<str>>, String> {
        let known = &self.engine.cluster().partitions;
        let find = |name: &String| match known.get_key_value(name.as_str()) {
            Some((name, _)) => Ok(name.clone()),
            None => Err(format!("there is no partition {name}")),
        };
        names.iter().map(find).collect()
    }
}

pub fn unnamed(uid: u32) -> String {
    format!("the name service has not said yet who uid {uid} is; ask again")
}
