//! Exceptions to the policy that an operator gives for a time.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Map;
use crate::file::amount;
use crate::limit::{Bound, Limit, Limits, Origin, Scope};
use crate::subset::Area;

/// Of a note or a name, in characters.
const LONGEST_TEXT: usize = 200;

pub type GrantId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    User(u32),
    Group(u32),
    /// In lower case.
    Account(String),
}

impl Holder {
    pub fn scope(&self) -> Scope {
        match self {
            Self::User(_) => Scope::User,
            Self::Group(_) => Scope::Group,
            Self::Account(_) => Scope::Account,
        }
    }
}

/// Both are always written: a field that a damaged file had lost would read as `unlimited`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Amounts {
    #[serde(deserialize_with = "Option::deserialize")]
    pub soft: Option<u64>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub hard: Option<u64>,
}

/// It changes the numbers of one pool, and not which jobs are in that pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// 0 until it is stored.
    pub id: GrantId,
    pub holder: Holder,
    /// The holder's, when it was given.
    pub name: String,
    /// `None` is cluster-wide.
    #[serde(deserialize_with = "Option::deserialize")]
    pub area: Option<Area>,
    pub limits: BTreeMap<Limit, Amounts>,
    /// In seconds since the epoch, like `given_at`.
    pub until: u64,
    pub note: Option<String>,
    pub given_by: String,
    pub given_at: u64,
}

impl Grant {
    pub fn bounds(&self) -> impl Iterator<Item = (Limit, Bound)> {
        let origin = Origin::named(&format!("grant {}", self.id));
        let bound =
            move |it: &Amounts| Bound { soft: it.soft, hard: it.hard, origin: origin.clone() };
        self.limits.iter().map(move |(&limit, amounts)| (limit, bound(amounts)))
    }

    /// What neither a request nor a file may hold.
    pub fn check(&self) -> Result<(), String> {
        if self.limits.is_empty() {
            return Err("a grant needs a limit, such as cpus=128".to_owned());
        }
        for (&limit, it) in &self.limits {
            amount::bound(limit, it.soft, it.hard, Origin::default())?;
        }
        let area = self.area.as_ref().map(|area| &*area.name);
        let names = [Some(&*self.name), Some(&*self.given_by), area].map(|name| ("name", name));
        for (what, text) in names.into_iter().chain([("note", self.note.as_deref())]) {
            if text.is_some_and(|it| {
                it.chars().count() > LONGEST_TEXT || it.contains(char::is_control)
            }) {
                return Err(format!("a {what} is one line of at most {LONGEST_TEXT} characters"));
            }
        }
        Ok(())
    }
}

/// As in `user alice in partition gpu: cpus=128 jobs=2,8`.
impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.holder.scope().key(), self.name)?;
        self.area.iter().try_for_each(|area| write!(f, " in {area}"))?;
        f.write_str(":")?;
        self.limits.iter().try_for_each(|(limit, Amounts { soft, hard })| {
            let soft = soft.map_or(String::new(), |soft| limit.show(soft) + ",");
            let hard = hard.map_or("unlimited".to_owned(), |hard| limit.show(hard));
            write!(f, " {}={soft}{hard}", limit.key())
        })
    }
}

/// The grants in force, the oldest first.
#[derive(Debug, Default)]
pub struct Grants {
    all: Vec<Grant>,
    by_holder: Map<Holder, Vec<usize>>,
}

impl FromIterator<Grant> for Grants {
    fn from_iter<T: IntoIterator<Item = Grant>>(grants: T) -> Self {
        let all = Vec::from_iter(grants);
        let mut by_holder = Map::<_, Vec<_>>::default();
        for (index, grant) in all.iter().enumerate() {
            by_holder.entry(grant.holder.clone()).or_default().push(index);
        }
        Self { all, by_holder }
    }
}

impl Grants {
    pub fn all(&self) -> &[Grant] {
        &self.all
    }

    pub fn of(&self, holder: &Holder) -> impl Iterator<Item = &Grant> + use<'_> {
        self.by_holder.get(holder).into_iter().flatten().map(|&index| &self.all[index])
    }

    /// A later grant beats an earlier one, one limit at a time.
    pub fn over(&self, mut limits: Limits, holder: &Holder, area: Option<&Area>) -> Limits {
        let here = self.of(holder).filter(|grant| grant.area.as_ref() == area);
        here.flat_map(Grant::bounds).for_each(|(limit, bound)| limits.set(limit, bound));
        limits
    }
}
