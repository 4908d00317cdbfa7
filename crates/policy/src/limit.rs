//! What can be limited, for whom, and by how much.

use std::fmt;
use std::sync::Arc;

use internment::Intern;
use serde::{Deserialize, Serialize};

/// `pe` is not rounded, so it is counted in millionths.
pub const PE_UNIT: u64 = 1_000_000;

/// Of a GPU type, a GRES or a licence. It is never freed, so only a policy may make one.
pub type Name = Intern<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Limit {
    Jobs,
    Cpus,
    Nodes,
    CpuSeconds,
    Pe,
    Queued,
    Gpus,
    Memory,
    Submitted,
    GpuSeconds,
    Time,
    Of(Family, Name),
}

/// The limits that are written with a name, as in `gpus:a100`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Gpus,
    Gres,
    Licenses,
}

/// What a limit's amounts are held in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    /// [`PE_UNIT`]s.
    Fraction,
    /// As Slurm counts memory.
    Mebibytes,
    /// Seconds, summed over CPUs or GPUs.
    Work,
    /// Seconds, in whole minutes.
    Duration,
}

/// Its key in a policy file, its word in a token, its unit, and its noun for one and for many.
type Row = (&'static str, &'static str, Unit, [&'static str; 2]);

impl Family {
    pub const ALL: [Self; 3] = [Self::Gpus, Self::Gres, Self::Licenses];

    const fn row(self) -> Row {
        match self {
            Self::Gpus => ("gpus", "Gpus", Unit::Count, ["GPU", "GPUs"]),
            Self::Gres => ("gres", "Gres", Unit::Count, ["GRES", "GRES"]),
            Self::Licenses => ("licenses", "Licenses", Unit::Count, ["licence", "licences"]),
        }
    }

    pub const fn key(self) -> &'static str {
        self.row().0
    }
}

impl Limit {
    /// Those that take no name.
    pub const PLAIN: [Self; 11] = [
        Self::Jobs,
        Self::Cpus,
        Self::Nodes,
        Self::CpuSeconds,
        Self::Pe,
        Self::Queued,
        Self::Gpus,
        Self::Memory,
        Self::Submitted,
        Self::GpuSeconds,
        Self::Time,
    ];

    const fn row(self) -> Row {
        use Unit::*;
        match self {
            Self::Jobs => ("jobs", "Jobs", Count, ["job", "jobs"]),
            Self::Cpus => ("cpus", "Cpus", Count, ["CPU", "CPUs"]),
            Self::Nodes => ("nodes", "Nodes", Count, ["node", "nodes"]),
            Self::CpuSeconds => ("cpu_seconds", "CpuSeconds", Work, ["CPU-second", "CPU-seconds"]),
            Self::Pe => ("pe", "Pe", Fraction, ["PE", "PE"]),
            Self::Queued => ("queued", "Queued", Count, ["job", "jobs"]),
            Self::Gpus => Family::Gpus.row(),
            Self::Memory => ("memory", "Memory", Mebibytes, ["of memory", "of memory"]),
            Self::Submitted => ("submitted", "Submitted", Count, ["job", "jobs"]),
            Self::GpuSeconds => ("gpu_seconds", "GpuSeconds", Work, ["GPU-second", "GPU-seconds"]),
            Self::Time => ("time", "Time", Duration, ["of time", "of time"]),
            Self::Of(family, _) => family.row(),
        }
    }

    /// Every key, with `NAME` where it takes one.
    pub fn keys() -> Vec<String> {
        let named = Family::ALL.map(|family| format!("{}:NAME", family.key()));
        Self::PLAIN.map(Self::key).into_iter().chain(named).collect()
    }

    pub fn tokens() -> impl Iterator<Item = &'static str> {
        Self::PLAIN.map(Self::token).into_iter().chain(Family::ALL.map(|family| family.row().1))
    }

    pub fn key(self) -> String {
        match self {
            Self::Of(family, name) => format!("{}:{name}", family.key()),
            _ => self.row().0.to_owned(),
        }
    }

    pub const fn token(self) -> &'static str {
        self.row().1
    }

    pub const fn unit(self) -> Unit {
        self.row().2
    }

    pub fn from_key(key: &str) -> Option<Self> {
        match key.split_once(':') {
            None => Self::PLAIN.into_iter().find(|limit| limit.row().0 == key),
            Some(("gres", "gpu")) => Some(Self::Gpus),
            Some(("gres", name)) if name.contains(':') => {
                Self::from_key(&format!("gpus:{}", name.strip_prefix("gpu:")?))
            }
            Some((family, name)) => {
                let family = Family::ALL.into_iter().find(|it| it.key() == family)?;
                let is_word = |c: char| !c.is_whitespace() && !c.is_control() && !",:*".contains(c);
                (!name.is_empty() && name.chars().all(is_word))
                    .then(|| Self::Of(family, name.into()))
            }
        }
    }

    /// Whether it adds up the jobs of a scope. Otherwise each job has it to itself.
    pub fn adds_up(self, scope: Scope) -> bool {
        scope != Scope::Job && self != Self::Time
    }

    /// An amount of this limit for people: exact, in the largest unit that keeps it so.
    pub fn show(self, amount: u64) -> String {
        let units: &[(u64, &str)] = match self.unit() {
            Unit::Count | Unit::Work => &[],
            Unit::Fraction => return (amount as f64 / PE_UNIT as f64).to_string(),
            Unit::Mebibytes => &[(1 << 20, "T"), (1 << 10, "G"), (1, "M")],
            Unit::Duration => &[(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")],
        };
        let exact = units.iter().find(|(size, _)| amount > 0 && amount.is_multiple_of(*size));
        let (size, unit) = exact.or(units.last()).unwrap_or(&(1, ""));
        format!("{}{unit}", amount / size)
    }

    /// An amount with its noun, such as "1 CPU" or "2 a100 GPUs".
    pub fn count(self, amount: u64) -> String {
        let noun = self.row().3[usize::from(amount != 1)];
        match self {
            Self::Of(_, name) => format!("{amount} {name} {noun}"),
            _ => format!("{} {noun}", self.show(amount)),
        }
    }
}

impl From<Limit> for String {
    fn from(limit: Limit) -> Self {
        limit.key()
    }
}

impl TryFrom<String> for Limit {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        Self::from_key(&key).ok_or(format!("there is no limit `{key}`"))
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// The file's name without its folder.
    pub file: Arc<str>,
    /// 0 for what is in no file.
    pub line: u32,
}

impl Origin {
    pub fn named(name: &str) -> Self {
        Self { file: name.into(), line: 0 }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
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

    /// The soft limit, or else the hard one.
    pub fn lowest(&self) -> u64 {
        self.soft.or(self.hard).unwrap_or(u64::MAX)
    }
}

/// The limits that one entry of the policy sets, in the order of [`Limit`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits(Vec<(Limit, Bound)>);

impl IntoIterator for Limits {
    type Item = (Limit, Bound);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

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
