//! The grants that a viewer may see: an operator all, and anyone else their own.

use quota_policy::Set;
use quota_policy::grant::Holder;
use quota_protocol::answer::GrantRow;

use super::cursor::Cursor;
use super::reporter::Reporter;
use super::tally::{Tally, Task};

/// A grant as JSON, roughly.
const GRANT_BYTES: usize = 300;

impl Reporter<'_> {
    pub fn start_grants(&self) -> Tally {
        Tally::new(self, vec![Task::Sight(Cursor::START)])
    }
}

impl Tally {
    /// Of the answer, if it had every grant.
    pub(super) fn grant_bytes(&self) -> usize {
        let grants = self.rules.grants();
        GRANT_BYTES
            * match self.viewer.is_operator {
                true => grants.all().len(),
                false => self.own_holders().map(|holder| grants.of(&holder).count()).sum(),
            }
    }

    pub fn into_grants(self) -> Vec<GrantRow> {
        self.grants(|_| true)
    }

    pub(super) fn grants(&self, is_wanted: impl Fn(&Holder) -> bool) -> Vec<GrantRow> {
        let grants = self.rules.grants();
        let mut seen: Vec<_> = match self.viewer.is_operator {
            true => grants.all().iter().collect(),
            false => {
                Set::from_iter(self.own_holders()).iter().flat_map(|it| grants.of(it)).collect()
            }
        };
        seen.retain(|grant| is_wanted(&grant.holder));
        seen.sort_by_key(|grant| grant.id);
        seen.into_iter().map(GrantRow::of).collect()
    }

    fn own_holders(&self) -> impl Iterator<Item = Holder> {
        let coordinated = self.viewer.coordinates.iter().map(|it| Holder::Account(it.to_string()));
        self.found.sight.iter().cloned().chain(coordinated)
    }
}
