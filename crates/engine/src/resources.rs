//! Amounts of what has a name: GPU types, other GRES and licences.

use std::sync::Arc;

use quota_policy::limit::Family;

/// In order of name, with no amount of 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(Vec<(Family, Arc<str>, u64)>);

impl Resources {
    pub fn get(&self, family: Family, name: &str) -> u64 {
        self.position(family, name).map_or(0, |at| self.0[at].2)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Family, &Arc<str>, u64)> {
        self.0.iter().map(|(family, name, amount)| (*family, name, *amount))
    }

    pub fn add(&mut self, family: Family, name: &Arc<str>, amount: u64) {
        match self.position(family, name) {
            Ok(at) => self.0[at].2 = self.0[at].2.saturating_add(amount),
            Err(at) if amount > 0 => self.0.insert(at, (family, Arc::clone(name), amount)),
            Err(_) => {}
        }
    }

    pub fn combine(&self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        let only_theirs = other.iter().filter(|(family, name, _)| self.get(*family, name) == 0);
        let mut combined = Self::default();
        for (family, name, _) in self.iter().chain(only_theirs) {
            combined.add(family, name, operation(self.get(family, name), other.get(family, name)));
        }
        combined
    }

    /// Reads `--licenses`. With `|` a job is given one of those listed, so it is sure of none.
    pub fn add_licenses(&mut self, list: &str) {
        if list.contains('|') {
            return;
        }
        for item in list.split([',', ';']).filter(|item| !item.is_empty()) {
            let (name, count) = item.split_once([':', '*', '=']).unwrap_or((item, "1"));
            self.add(Family::Licenses, &name.into(), count.trim().parse().unwrap_or(1));
        }
    }

    fn position(&self, family: Family, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, known, _)| (*own, &**known).cmp(&(family, name)))
    }
}
