//! slurmdbd's tree of accounts, as far as jobs have named them.

use std::sync::Arc;

use crate::engine::Engine;
use crate::pools::Ancestors;

impl Engine {
    pub fn knows_account(&self, account: &str) -> bool {
        self.pools.names.accounts.contains_key(account)
    }

    /// The accounts whose ancestors are known, in an order that only grows.
    pub fn account(&self, index: usize) -> Option<Arc<str>> {
        Some(Arc::clone(self.pools.names.accounts.get_index(index)?.0))
    }

    pub fn set_ancestors(&mut self, accounts: impl IntoIterator<Item = (Arc<str>, Ancestors)>) {
        let learn = |(account, ancestors): &(Arc<str>, Ancestors)| {
            self.pools.learn_account(account, ancestors)
        };
        if accounts.into_iter().filter(learn).count() > 0 {
            self.recount();
        }
    }
}
