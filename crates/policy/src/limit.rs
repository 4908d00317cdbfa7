//! What can be limited, for whom, and by how much.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// `pe` is not rounded, so it is counted in millionths.
pub const PE_UNIT: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Jobs,
    Cpus,
    Nodes,
    CpuSeconds,
    /// In [`PE_UNIT`]s.
    Pe,
    Queued,
    Gpus,
    /// In MiB, as Slurm counts it.
    Memory,
    Submitted,
}

impl Limit {
    pub const ALL: [Self; 9] = [
        Self::Jobs,
        Self::Cpus,
        Self::Nodes,
        Self::CpuSeconds,
        Self::Pe,
        Self::Queued,
        Self::Gpus,
        Self::Memory,
        Self::Submitted,
    ];

    /// The key in a policy file, and the word in a token.
    const fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Jobs => ("jobs", "Jobs"),
            Self::Cpus => ("cpus", "Cpus"),
            Self::Nodes => ("nodes", "Nodes"),
            Self::CpuSeconds => ("cpu_seconds", "CpuSeconds"),
            Self::Pe => ("pe", "Pe"),
            Self::Queued => ("queued", "Queued"),
            Self::Gpus => ("gpus", "Gpus"),
            Self::Memory => ("memory", "Memory"),
            Self::Submitted => ("submitted", "Submitted"),
        }
    }

    pub const fn key(self) -> &'static str {
        self.names().0
    }

    pub const fn token(self) -> &'static str {
        self.names().1
    }

    pub fn from_key(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|limit| limit.key() == key)
    }

    /// An amount of this limit for people: exact, in the largest unit that keeps it so.
    pub fn show(self, amount: u64) -> String {
        match self {
            Self::Pe => (amount as f64 / PE_UNIT as f64).to_string(),
            Self::Memory => {
                let (size, unit) = [(1 << 20, "T"), (1 << 10, "G")]
                    .into_iter()
                    .find(|(size, _)| amount > 0 && amount.is_multiple_of(*size))
                    .unwrap_or((1, "M"));
                format!("{}{unit}", amount / size)
            }
            _ => amount.to_string(),
        }
    }
}

/// Whose jobs a limit adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Any one job.
    Job,
    User,
    Group,
    Account,
    Total,
}

impl Scope {
    pub const ALL: [Self; 5] = [Self::Job, Self::User, Self::Group, Self::Account, Self::Total];

    const fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Job => ("job", "Job"),
            Self::User => ("user", "User"),
            Self::Group => ("group", "Group"),
            Self::Account => ("account", "Account"),
            Self::Total => ("total", "Total"),
        }
    }

    pub const fn key(self) -> &'static str {
        self.names().0
    }

    pub const fn token(self) -> &'static str {
        self.names().1
    }
}

/// Where in the policy something was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The file's name without its folder.
    pub file: Arc<str>,
    pub line: u32,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One limit's value. With neither part it is `"unlimited"`, which still overrides a wildcard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bound {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
    pub origin: Origin,
}

impl Bound {
    pub fn binds(&self) -> bool {
        self.soft.or(self.hard).is_some()
    }
}

/// The limits that one entry of the policy sets, in the order of [`Limit::ALL`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits(Vec<(Limit, Bound)>);

impl Limits {
    pub fn set(&mut self, limit: Limit, bound: Bound) {
        match self.0.binary_search_by_key(&limit, |(limit, _)| *limit) {
            Ok(at) => self.0[at].1 = bound,
            Err(at) => self.0.insert(at, (limit, bound)),
        }
    }

    pub fn get(&self, wanted: Limit) -> Option<&Bound> {
        self.iter().find_map(|(limit, bound)| (limit == wanted).then_some(bound))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Limit, &Bound)> {
        self.0.iter().map(|(limit, bound)| (*limit, bound))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These limits, with those of `base` wherever they say nothing.
    pub fn over(&self, base: &Self) -> Self {
        let mut merged = base.clone();
        for (limit, bound) in self.iter() {
            merged.set(limit, bound.clone());
        }
        merged
    }
}
