//! The limits that a Maui file has set so far, and the policy that they add up to.

use crate::Map;
use crate::file::{Findings, Place, amount};
use crate::limit::{Bound, Limit, Limits, Origin, Scope};
use crate::policy::{Members, OnLimit, Policy, Rule, Who};
use crate::subset::{Area, Kind};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Amount {
    /// Maui's 0.
    #[default]
    Unset,
    /// Maui's -1.
    Unlimited,
    Of(u64),
}

impl Amount {
    pub fn parse(limit: Limit, text: &str) -> Result<Self, String> {
        let parsed = match limit {
            _ if text == "-1" => None,
            Limit::Memory if text.ends_with(|c: char| c.is_ascii_digit()) => {
                amount::parse(limit, &format!("{text}M"))?
            }
            // Maui's clock is `[[[DD:]HH:]MM:]SS`, and Slurm's times are in whole minutes.
            Limit::Time => {
                amount::parse(Limit::CpuSeconds, text)?.map(|it| it.next_multiple_of(60))
            }
            _ => amount::parse(limit, text)?,
        };
        Ok(parsed.map_or(Self::Unlimited, |n| if n == 0 { Self::Unset } else { Self::Of(n) }))
    }

    fn number(self) -> Option<u64> {
        if let Self::Of(number) = self { Some(number) } else { None }
    }
}

/// `None` where neither is set. A lone value is both, and a soft limit equal to the hard one is idle.
pub fn bound(
    limit: Limit,
    (soft, hard): (Amount, Amount),
    place: &Place,
    findings: &mut Findings,
) -> Option<Bound> {
    let hard = if hard == Amount::Unset { soft } else { hard };
    if hard == Amount::Unset {
        return None;
    }
    let soft = soft.number().filter(|_| soft != hard);
    amount::bound(limit, soft, hard.number(), place.origin())
        .map_err(|cause| findings.fault(place.clone(), cause))
        .ok()
}

/// Whom a limit is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    /// A class, which is a partition here, or a QOS.
    pub area: Option<Area>,
    pub scope: Scope,
    /// `None` is `DEFAULT`.
    pub name: Option<String>,
}

/// The three parameters of one early-style limit.
#[derive(Default)]
pub struct Early {
    pub on: Option<Place>,
    pub soft: Option<(Amount, Place)>,
    pub hard: Option<(Amount, Place)>,
}

#[derive(Default)]
pub struct Settings {
    pub on_limit: OnLimit,
    pub early: Map<(Scope, Limit), Early>,
    /// `None` where the last word on it was 0.
    pub later: Map<(Subject, Limit), Option<Bound>>,
    /// Each `ADEF`, by whom it is for.
    pub default_accounts: Map<Subject, (String, Origin)>,
    /// Slow to find, and a file has the same few keys on every line.
    pub near_misses: Map<String, Option<&'static str>>,
}

impl Settings {
    pub fn into_policy(self, findings: &mut Findings) -> Policy {
        let mut entries: Map<Subject, Limits> = Map::default();
        for ((scope, limit), early) in self.early {
            if let Some(bound) = early.into_bound(limit, findings) {
                let subject = Subject { area: None, scope, name: None };
                entries.entry(subject).or_default().set(limit, bound);
            }
        }
        for ((subject, limit), bound) in self.later {
            if let Some(bound) = bound {
                entries.entry(subject).or_default().set(limit, bound);
            }
        }

        let mut policy = Policy { on_limit: self.on_limit, ..Policy::default() };
        let mut class_users: Map<Area, Map<Option<String>, Limits>> = Map::default();
        for (Subject { area, scope, name }, limits) in entries {
            policy.named_groups.extend(name.clone().filter(|_| scope == Scope::Group));
            let scopes = match area {
                Some(class) if scope == Scope::User && class.kind == Kind::Partition => {
                    class_users.entry(class).or_default().insert(name, limits);
                    continue;
                }
                Some(area) => &mut policy.subset(area).scopes,
                None => &mut policy.cluster,
            };
            let table = match scope {
                Scope::User => &mut scopes.users,
                Scope::Account => &mut scopes.accounts,
                Scope::Group => &mut scopes.groups,
                Scope::Total | Scope::Job => {
                    *(if scope == Scope::Job { &mut scopes.job } else { &mut scopes.total }) =
                        limits;
                    continue;
                }
            };
            *name.map_or(&mut table.wildcard, |name| table.named.entry(name).or_default()) = limits;
        }
        for (class, users) in class_users {
            policy.rules.extend(class_rules(&class.name, &users));
        }
        add_default_accounts(&mut policy, &self.default_accounts);
        policy
    }
}

fn add_default_accounts(policy: &mut Policy, defaults: &Map<Subject, (String, Origin)>) {
    let each_user = Subject { area: None, scope: Scope::User, name: None };
    for (subject, (account, origin)) in defaults {
        let who = match (subject.scope, subject.name.clone()) {
            (Scope::User, Some(name)) => Who::User(name),
            (_, Some(name)) => Who::Group(name),
            // Both defaults cover everyone, and the users' one comes first.
            (Scope::Group, None) if defaults.contains_key(&each_user) => continue,
            (_, None) => Who::Everyone,
        };
        policy.cluster.accounts.named.entry(account.clone()).or_default();
        let list = policy.default_accounts.entry(account.clone());
        list.or_insert(Members { who: Vec::new(), origin: origin.clone() }).who.push(who);
    }
}

/// Maui locks nobody out, so there is always a wildcard rule, and named users inherit from it.
fn class_rules(class: &str, users: &Map<Option<String>, Limits>) -> Vec<Rule> {
    let everyone = users.get(&None).cloned().unwrap_or_default();
    let rule = |who, own: &Limits| {
        let written = own.iter().chain(users.values().flat_map(Limits::iter)).next();
        Rule {
            partitions: vec![class.to_owned()],
            users: vec![who],
            limits: own.over(&everyone),
            note: None,
            origin: written.map(|(_, bound)| bound.origin.clone()).unwrap_or_default(),
        }
    };
    let named = users.iter().filter_map(|(name, own)| Some(rule(Who::User(name.clone()?), own)));
    [rule(Who::Everyone, &everyone)].into_iter().chain(named).collect()
}

impl Early {
    fn into_bound(self, limit: Limit, findings: &mut Findings) -> Option<Bound> {
        let counts = [&self.hard, &self.soft].map(Option::as_ref);
        let mut set = counts.into_iter().flatten().filter(|(amount, _)| *amount != Amount::Unset);
        let Some(on) = self.on else {
            for (_, place) in set {
                findings.warn(place.clone(), "this limit is not enforced: its POLICY is not ON");
            }
            return None;
        };
        let Some((_, place)) = set.next() else {
            findings.warn(on, "this POLICY limits nothing: it has no COUNT");
            return None;
        };
        let [hard, soft] = counts.map(|count| count.map_or(Amount::Unset, |(amount, _)| *amount));
        bound(limit, (soft, hard), place, findings)
    }
}
