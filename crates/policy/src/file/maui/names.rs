//! Maui's names for limits.

use once_cell::sync::Lazy;

use crate::Map;
use crate::file::nearest;
use crate::limit::{Limit, Scope};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Policy,
    Hard,
    Soft,
}

/// The 54 early-style parameters.
pub static EARLY: Lazy<Map<String, (Scope, Limit, Part)>> = Lazy::new(|| {
    let limits = [
        ("JOB", Limit::Jobs),
        ("PROC", Limit::Cpus),
        ("NODE", Limit::Nodes),
        ("PROCSECOND", Limit::CpuSeconds),
        ("JOBQUEUED", Limit::Queued),
        ("PE", Limit::Pe),
    ];
    let mut names = Map::default();
    for scope in [Scope::User, Scope::Group, Scope::Account] {
        for (what, limit) in limits {
            let stem = format!("MAX{what}PER{}", scope.key().to_uppercase());
            names.insert(format!("{stem}POLICY"), (scope, limit, Part::Policy));
            names.insert(format!("{stem}COUNT"), (scope, limit, Part::Hard));
            names.insert(format!("S{stem}COUNT"), (scope, limit, Part::Soft));
        }
    }
    names
});

const ATTRIBUTES: [(&str, Limit); 8] = [
    ("MAXJOB", Limit::Jobs),
    ("MAXPROC", Limit::Cpus),
    ("MAXNODE", Limit::Nodes),
    ("MAXPS", Limit::CpuSeconds),
    ("MAXPE", Limit::Pe),
    ("MAXIJOB", Limit::Queued),
    ("MAXMEM", Limit::Memory),
    ("MAX.WCLIMIT", Limit::Time),
];

/// The longest time limit of any job.
pub const WALL_LIMIT: &str = "SYSTEMMAXJOBWALLTIME";

/// Real names, which must not be offered a near miss that means something else.
const NOT_OURS: [&str; 9] =
    ["MAXWC", "MAXIPROC", "MAXINODE", "MAXIPS", "MAXIPE", "MAXIWC", "MAXIMEM", "SRCFG", "SYSCFG"];

/// The lines that carry later-style limits. `Total` stands for a class or a QOS.
const CREDENTIALS: [(&str, Scope); 5] = [
    ("USERCFG", Scope::User),
    ("GROUPCFG", Scope::Group),
    ("ACCOUNTCFG", Scope::Account),
    ("CLASSCFG", Scope::Total),
    ("QOSCFG", Scope::Total),
];

pub fn attribute(name: &str) -> Option<Limit> {
    let name = if name == "MAXJOBQUEUED" { "MAXIJOB" } else { name };
    ATTRIBUTES.iter().find(|(known, _)| *known == name).map(|(_, limit)| *limit)
}

pub fn credential(name: &str) -> Option<Scope> {
    CREDENTIALS.iter().find(|(known, _)| *known == name).map(|(_, scope)| *scope)
}

/// The `USER` of `MAXJOB[USER]` and `MAXJOBPERUSER`.
pub fn per(word: &str) -> Option<Scope> {
    match word.trim().to_ascii_uppercase().as_str() {
        "USER" => Some(Scope::User),
        "GROUP" => Some(Scope::Group),
        "ACCT" | "ACCOUNT" => Some(Scope::Account),
        _ => None,
    }
}

/// The name that was probably meant.
pub fn near_miss(name: &str) -> Option<&'static str> {
    if NOT_OURS.contains(&name) || name.starts_with("OMAX") || name.contains('.') {
        return None;
    }
    let later = ATTRIBUTES.iter().map(|known| known.0).chain(CREDENTIALS.map(|known| known.0));
    let others = ["ONLIMIT", "MAXJOBPERUSER", "MAXPROCPERUSER", "MAXNODEPERUSER"];
    nearest(name, later.chain(others).chain(EARLY.keys().map(String::as_str)))
}

/// Whether a parameter or attribute that we do not know throttles jobs in Maui, or overrides that.
pub fn sounds_like_a_limit(name: &str) -> bool {
    let capped = ["MAX", "SMAX", "OMAX", "SYSTEMMAX"].iter().find_map(|max| name.strip_prefix(max));
    capped.is_some_and(|what| !["SLEEPITERATION", "TIME"].contains(&what))
}

/// A QOS flag such as `IGNMAXJOBPERUSER`, which exempts from a limit.
pub fn is_exemption(flags: &str) -> bool {
    flags.split(':').any(|flag| flag.to_ascii_uppercase().starts_with("IGN"))
}

/// For an attribute that decides what a job may use, what does that here.
pub fn access(name: &str) -> Option<&'static str> {
    match name {
        "PLIST" => Some("in quota.toml, a partition's rules say who may use it"),
        "ALIST" => Some("in quota.toml, an account's `members` say who may use it"),
        "QLIST" => Some("in Slurm, an association lists the QOS that it may use"),
        "ADEF" => Some("a default account is read from USERCFG and GROUPCFG"),
        _ => None,
    }
}

/// Whether a line that starts with this word sets limits.
pub fn sets_limits(word: &str) -> bool {
    let word = word.to_ascii_uppercase();
    ["ONLIMIT", WALL_LIMIT].contains(&&*word)
        || credential(&word).is_some()
        || EARLY.contains_key(&word)
}
