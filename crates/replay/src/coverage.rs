//! Whether a history records all that a policy asks about.

use quota_policy::limit::{Family, Limit};
use quota_policy::policy::{Policy, Table};
use quota_policy::subset::Field;
use quota_policy::{Map, Set};
use quota_protocol::plain;

use crate::history::{Fact, Format, History, Owner};
use crate::{Error, SACCT_COMMAND};

/// What it is, the `sacct` column that has it, and what becomes of a job without it.
fn describe(fact: Fact) -> [&'static str; 3] {
    let unmatched = "no job matches one";
    match fact {
        Fact::Group => ["groups", "Group", "each user is a group alone"],
        Fact::Account => ["accounts", "Account", "jobs have only the policy's default"],
        Fact::Partition => ["partitions", "Partition", unmatched],
        Fact::Qos => ["QOS", "QOS", unmatched],
        Fact::Reservation => ["reservations", "Reservation", unmatched],
        Fact::Interactive => ["which jobs were interactive", "", "all count as batch jobs"],
        Fact::NodeCount => ["nodes", "NodeList", "each job counts as one node"],
        Fact::NodeNames => ["the names of nodes", "", "jobs that shared a node each count for it"],
        Fact::TimeLimit => ["time limits", "Timelimit", "run times stand in for them"],
        Fact::Memory => ["memory", "AllocTRES", "jobs count for none"],
        Fact::Tres => ["GPUs, GRES or licences", "AllocTRES", "jobs count for none"],
    }
}

fn needed(policy: &Policy) -> Set<Fact> {
    let mut facts = Set::default();
    for (limit, _) in policy.limits().filter(|(_, bound)| bound.binds()) {
        facts.extend(match limit {
            Limit::Nodes => &[Fact::NodeCount, Fact::NodeNames][..],
            Limit::Memory => &[Fact::Memory],
            Limit::Gpus | Limit::Of(..) => &[Fact::Tres],
            Limit::GpuSeconds => &[Fact::Tres, Fact::TimeLimit],
            Limit::CpuSeconds | Limit::Time => &[Fact::TimeLimit],
            Limit::Jobs | Limit::Cpus | Limit::Pe | Limit::Queued | Limit::Submitted => &[],
        });
    }
    for filter in policy.subsets.values().map(|subset| &subset.filter) {
        facts.extend(filter.interactive.map(|_| Fact::Interactive));
        facts.extend(filter.fields.iter().map(|(field, _)| match field {
            Field::Reservation => Fact::Reservation,
            Field::Account => Fact::Account,
            Field::Qos => Fact::Qos,
            Field::Partition => Fact::Partition,
        }));
    }
    facts.extend((!policy.rules.is_empty()).then_some(Fact::Partition));
    facts.extend(policy.areas().any(|it| it.groups != Table::default()).then_some(Fact::Group));
    facts.extend(policy.areas().any(|it| it.accounts != Table::default()).then_some(Fact::Account));
    facts
}

/// A column that `sacct` could have given is an error. Any other gap is a note for the report.
pub fn check(history: &History, policy: &Policy) -> Result<Vec<String>, Error> {
    let hidden = "Unless you are an operator, PrivateData may have hidden other users' jobs.";
    let mut notes = Vec::from_iter(history.is_partial.then(|| hidden.to_owned()));
    for fact in needed(policy).into_iter().filter(|fact| !history.facts.contains(fact)) {
        let [what, column, result] = describe(fact);
        if history.format == Format::Sacct && !column.is_empty() {
            let cause = format!(
                "the policy needs the column {column}, which is missing; `{SACCT_COMMAND}` gives it"
            );
            return Err(Error::Whole { name: history.name.clone(), cause });
        }
        notes.push(format!("The history does not record {what}, so {result}."));
    }
    notes.extend(unaccounted(history, policy));
    notes.extend(unmatched(history, policy));
    Ok(notes)
}

/// Slurm records only the TRES that the site lists.
fn unaccounted(history: &History, policy: &Policy) -> Option<String> {
    let has =
        |family: Family, name: &str| history.resources.iter().any(|it| it.get(family, name) > 0);
    let limits: Set<_> = policy.limits().filter(|it| it.1.binds()).map(|it| it.0).collect();
    let unseen = limits.into_iter().filter(|limit| match limit {
        Limit::Gpus | Limit::GpuSeconds => history.shapes.iter().all(|shape| shape.gpus == 0),
        Limit::Of(family, name) => !has(*family, name),
        _ => false,
    });
    let keys = some_of(unseen.map(Limit::key)).filter(|_| history.facts.contains(&Fact::Tres))?;
    Some(format!(
        "No job counts under {keys}. Slurm records only what AccountingStorageTRES lists."
    ))
}

/// A misspelt name, or an account whose sub-accounts are not known.
fn unmatched(history: &History, policy: &Policy) -> Vec<String> {
    let mut named = Map::<Field, Set<&str>>::default();
    let listed = policy.subsets.values().flat_map(|subset| subset.filter.listed());
    let listed = listed.flat_map(|(field, names)| names.iter().map(move |name| (field, name)));
    let partitions =
        policy.rules.iter().flat_map(|rule| &rule.partitions).map(|it| (Field::Partition, it));
    let accounts =
        policy.areas().flat_map(|it| it.accounts.named.keys()).map(|it| (Field::Account, it));
    for (field, name) in listed.chain(partitions).chain(accounts) {
        named.entry(field).or_default().insert(name);
    }
    let note = |(field, names): (Field, Set<&str>)| {
        let of = |owner: &'_ Owner| match field {
            Field::Reservation => owner.reservation.clone(),
            Field::Account => owner.account.clone(),
            Field::Qos => owner.qos.clone(),
            Field::Partition => owner.partition.clone(),
        };
        let mut seen: Set<_> = history.owners.iter().map(of).collect();
        let (is_account, mut more) = (field == Field::Account, "");
        match &history.parents {
            Some(parents) if is_account => seen.extend(parents.values().cloned()),
            None if is_account => more = " A file does not say which accounts are below another.",
            _ => {}
        }
        let names = some_of(names.into_iter().filter(|name| !seen.contains(*name)))?;
        Some(format!("No job has the {} {names}.{more}", field.key()))
    };
    named.into_iter().filter_map(note).collect()
}

/// The first few of a list of names; `None` if it is empty.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(5).map(|name| plain(name.as_ref())).collect();
    match names.count() {
        0 => (!shown.is_empty()).then(|| shown.join(", ")),
        more => Some(format!("{} or {more} more", shown.join(", "))),
    }
}
