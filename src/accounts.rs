//! Keeps the engine's tree of accounts true to slurmdbd's.

use std::sync::Arc;

use quota_engine::Engine;
use quota_engine::job::Owner;

use crate::slurm::accounting::ancestors;
use crate::slurm::{self, Read};

/// Slurm tells no plugin when an account moves, so this many are looked up again in each tick.
const RECHECKED: usize = 128;

/// Readies the engine for a job in this owner's account.
pub fn introduce(engine: &mut Engine, owner: &Owner) {
    let is_new = |account: &&Arc<str>| slurm::uses_slurmdbd() && !engine.knows_account(account);
    if let Some(account) = owner.account.as_ref().filter(is_new) {
        engine.set_ancestors(ancestors(account).map(|above| (Arc::clone(account), above)));
    }
}

/// Returns where the next call is to go on from. Slurm's look-up reads its settings, hence the locks.
pub fn recheck(_locked: Read, engine: &mut Engine, from: usize) -> usize {
    let accounts: Vec<_> = (from..from + RECHECKED).map_while(|it| engine.account(it)).collect();
    let next = if accounts.len() < RECHECKED { 0 } else { from + RECHECKED };
    engine.set_ancestors(accounts.into_iter().filter_map(|it| Some((it.clone(), ancestors(&it)?))));
    next
}
