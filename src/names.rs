//! Gets users' names and groups from Slurm or the name service's cache into the engine.

use std::time::Duration;

use once_cell::sync::Lazy;
use quota_engine::Engine;
use quota_engine::job::Owner;
use quota_policy::Set;
use quota_site::Directory;

use crate::accounts;
use crate::slurm::{Descriptor, Record};

pub static DIRECTORY: Lazy<Directory> = Lazy::new(Directory::new);

/// How long a user's first request waits for the name service, under Slurm's locks.
pub const NAME_PATIENCE: Duration = Duration::from_millis(100);

/// Owners of existing jobs whom the name service has not described yet.
#[derive(Default)]
pub struct Unnamed(Set<u32>);

impl Unnamed {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Readies the engine for a job of this owner's, without waiting. One that names no account gets
    /// the policy's default, as it would have at submission.
    pub fn introduce(&mut self, engine: &mut Engine, owner: &mut Owner, job: Record) {
        if engine.identity(owner.uid).is_none() && !self.0.contains(&owner.uid) {
            job.identity().into_iter().for_each(|carried| DIRECTORY.tell_of_job(carried));
            match DIRECTORY.get_owner(owner.uid) {
                Some(identity) => engine.set_identities([identity]),
                None => _ = self.0.insert(owner.uid),
            }
        }
        if owner.account.is_none() {
            owner.account = default_account(engine, owner.uid).map(Into::into);
        }
        accounts::introduce(engine, owner);
    }

    /// Passes on what the name service has said since.
    pub fn learn(&mut self, engine: &mut Engine) {
        let mut learnt = DIRECTORY.take_changes();
        self.0.retain(|&uid| {
            let identity = DIRECTORY.get_owner(uid);
            learnt.extend(identity.clone());
            identity.is_none()
        });
        engine.set_identities(learnt);
    }
}

/// Takes the name and groups that a request carries, if it carries any.
pub fn learn_from(descriptor: &Descriptor, engine: &mut Engine) {
    if let Some(carried) = descriptor.identity() {
        engine.set_identities([DIRECTORY.tell(carried)]);
    }
}

pub fn default_account(engine: &Engine, uid: u32) -> Option<&str> {
    engine.rules().default_account(engine.identity(uid)?)
}
