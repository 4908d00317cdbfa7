//! Sets of jobs that have limits of their own. A partition and a QOS are subsets too.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Map, Set};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Partition,
    Qos,
    Subset,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Partition, Self::Qos, Self::Subset];

    pub const fn key(self) -> &'static str {
        match self {
            Self::Partition => "partition",
            Self::Qos => "qos",
            Self::Subset => "subset",
        }
    }
}

/// A subset's heading.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Area {
    pub kind: Kind,
    pub name: Arc<str>,
}

impl Area {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into() }
    }

    /// The jobs of a partition or a QOS. Any other subset says which are its own.
    pub fn filter(&self) -> Filter {
        let field = match self.kind {
            Kind::Partition => Field::Partition,
            Kind::Qos => Field::Qos,
            Kind::Subset => return Filter::default(),
        };
        let names = Names::Listed(Set::from_iter([self.name.to_string()]));
        Filter { fields: vec![(field, names)], interactive: None }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == Kind::Qos { "QOS" } else { self.kind.key() };
        write!(f, "{kind} {}", self.name)
    }
}

/// What `where` can ask about by name. The earlier, the fewer jobs share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Reservation,
    Account,
    Qos,
    Partition,
}

impl Field {
    pub const ALL: [Self; 4] = [Self::Reservation, Self::Account, Self::Qos, Self::Partition];

    pub const fn key(self) -> &'static str {
        match self {
            Self::Reservation => "reservation",
            Self::Account => "account",
            Self::Qos => "qos",
            Self::Partition => "partition",
        }
    }

    /// A name as Slurm records it.
    pub fn spell(self, name: &str) -> String {
        match self {
            Self::Account | Self::Qos => name.to_lowercase(),
            Self::Reservation | Self::Partition => name.to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Names {
    /// `"*"`, which a job with none does not match.
    Any,
    Listed(Set<String>),
}

/// A subset's `where`. All of it must match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// In the order of [`Field`].
    pub fields: Vec<(Field, Names)>,
    pub interactive: Option<bool>,
}

/// What a filter can see of a job. An account's ancestors are among its names.
#[derive(Debug, Default)]
pub struct Traits<'a> {
    pub names: Vec<(Field, &'a str)>,
    pub interactive: bool,
}

impl Filter {
    pub fn matches(&self, job: &Traits) -> bool {
        let has = |(field, names): &(Field, Names)| {
            job.names.iter().filter(|(own, _)| own == field).any(|(_, name)| match names {
                Names::Any => true,
                Names::Listed(names) => names.contains(*name),
            })
        };
        self.interactive.is_none_or(|it| it == job.interactive) && self.fields.iter().all(has)
    }

    pub fn listed(&self) -> impl Iterator<Item = (Field, &Set<String>)> {
        self.fields.iter().filter_map(|(field, names)| match names {
            Names::Any => None,
            Names::Listed(names) => Some((*field, names)),
        })
    }
}

/// Finds the filters that a job could match, by the most telling names that each lists.
#[derive(Debug, Default)]
pub struct Index {
    by_name: [Map<String, Vec<usize>>; Field::ALL.len()],
    nameless: Vec<usize>,
}

impl Index {
    pub fn new<'a>(filters: impl Iterator<Item = &'a Filter>) -> Self {
        let mut index = Self::default();
        for (position, filter) in filters.enumerate() {
            match filter.listed().next() {
                Some((field, names)) => names.iter().for_each(|name| {
                    index.by_name[field as usize].entry(name.clone()).or_default().push(position);
                }),
                None => index.nameless.push(position),
            }
        }
        index
    }

    /// Ascending.
    pub fn candidates(&self, job: &Traits) -> Vec<usize> {
        let named = job.names.iter().filter_map(|(it, name)| self.by_name[*it as usize].get(*name));
        let mut found: Vec<_> = named.flatten().chain(&self.nameless).copied().collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}
