//! `squota check`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use annotate_snippets::Level;
use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use quota_policy::file::{self, Fault, Format, Place, Source, Texts, nearest};
use quota_policy::limit::{Family, Limit, Origin};
use quota_policy::lockout::admitted;
use quota_policy::policy::{Policy, Who};
use quota_policy::subset::Field;
use quota_policy::{Map, Set};
use quota_protocol::answer::Inventory;
use quota_protocol::query::Query;
use serde_json::json;

use crate::diagnostics::{findings, render};
use crate::output::{Output, Reported, to_stderr};
use crate::show::{count, some_of};
use crate::{names, slurm, source};

/// Past this many, one listing is quicker than reading a long `/etc/passwd` once for each.
const MANY_NAMES: usize = 200;

/// The rest get one line each, with no picture of the source.
const WARNINGS_DRAWN: usize = 50;

pub fn run(path: Option<PathBuf>, out: Output) -> Result<()> {
    let is_default = path.is_none();
    let path = match path {
        Some(path) => path,
        None => {
            let folder =
                slurm::conf_folder().context("no slurm.conf here: name the file to check")?;
            let Some(path) = file::find(&folder)? else {
                let report = json!({"ok": true, "file": null, "errors": [], "warnings": [], "names_checked": false});
                let source = slurm::partitions().and_then(|_| source::ask().ok());
                let text = match source
                    .filter(|it| !source::seems_read(it, &folder.join(file::NAMES[0])))
                {
                    Some(source) => source::describe(&source),
                    None => "every partition is open to all, unless the controller has one".into(),
                };
                return out.report(&report, |_| {
                    format!("{}: no policy file; {text}\n", folder.display())
                });
            };
            path
        }
    };
    let file::Loaded { policy, mut warnings, texts, .. } = file::load(&path);
    // It is waited for only once a controller is known to answer.
    let source =
        (policy.is_ok() && slurm::conf_folder().is_some()).then(|| thread::spawn(source::ask));
    let partitions = policy.as_ref().ok().and_then(|_| slurm::partitions());
    if let (Ok(policy), Some(partitions), Some(source)) = (&policy, &partitions, source) {
        let source = source.join().ok().and_then(Result::ok).unwrap_or_default();
        let finder = Finder::new(&texts);
        warnings.extend(against_cluster(policy, &finder, partitions, &source.unresolved));
        warnings.extend(against_inventory(policy, &finder).unwrap_or_default());
        warnings.extend(against_slurms_lists(policy, &finder, source.operator));
        if is_default && source.folder.is_some() && !source::seems_read(&source, &path) {
            let cause = format!("{}, not this file", source::describe(&source));
            warnings.push(Fault::new(Place::file(&path), cause));
        }
    }
    warnings.extend(closed_to_slurm_user(&texts).unwrap_or_default());
    let errors = policy.as_ref().err().map_or(&[][..], |faults| &faults.0);
    if !out.json {
        let (drawn, rest) = warnings.split_at(warnings.len().min(WARNINGS_DRAWN));
        let rest: String = rest.iter().map(|warning| format!("warning: {warning}\n")).collect();
        to_stderr(&(render(&Level::ERROR, errors) + &render(&Level::WARNING, drawn) + &rest));
    }
    let (format, sound) = (Format::of(&path), policy.as_ref().ok());
    let listed = |faults| if out.json { findings(faults) } else { Vec::new() };
    let report = json!({
        "ok": errors.is_empty(),
        "file": path.to_string_lossy(),
        "format": format.to_string().to_lowercase(),
        "limits": sound.map(|policy| policy.limits().count()),
        "rules": sound.map(|policy| policy.rules.len()),
        "errors": listed(errors),
        "warnings": listed(&warnings),
        "names_checked": partitions.is_some(),
    });
    out.report(&report, |_| {
        let verdict = match &policy {
            Ok(policy) => {
                let limits = count(policy.limits().count(), "limit");
                format!("valid {format}, {limits}, {}", count(policy.rules.len(), "rule"))
            }
            Err(_) => count(errors.len(), "error"),
        };
        let unchecked = policy.is_ok() && partitions.is_none();
        let aside = if unchecked { " (no cluster answers, so names were not checked)" } else { "" };
        let lifts = sound.is_some_and(|policy| !policy.limits().any(|(_, bound)| bound.binds()));
        let lifts =
            if lifts { "It sets no limit, so putting it in force lifts them all.\n" } else { "" };
        let warnings = count(warnings.len(), "warning");
        format!("{}: {verdict}, {warnings}{aside}\n{lifts}", path.display())
    })?;
    ensure!(errors.is_empty(), Reported);
    Ok(())
}

/// Root can read a policy that slurmctld cannot. A draft in another folder is nobody's business yet.
fn closed_to_slurm_user(texts: &Texts) -> Option<Vec<Fault>> {
    let folder = std::path::absolute(&texts.root).ok()?.parent()?.canonicalize().ok()?;
    if !Uid::effective().is_root() || folder != slurm::conf_folder()?.canonicalize().ok()? {
        return None;
    }
    let user = User::from_name(&slurm::setting("SlurmUser")?).ok()??;
    let is_closed = |path: &&PathBuf| {
        let ids = [format!("--reuid={}", user.uid), format!("--regid={}", user.gid)];
        let mut test = Command::new("setpriv");
        test.args(ids).args(["--init-groups", "test", "-r"]).arg(path);
        test.output().is_ok_and(|output| output.status.code() == Some(1))
    };
    let cause = format!("slurmctld runs as {}, who cannot read this file", user.name);
    let warn = |path: &PathBuf| Fault::new(Place::file(path), cause.clone());
    Some(texts.files.keys().filter(is_closed).map(warn).collect())
}

/// Only warnings: the directory may be down, and a partition may be about to be added.
fn against_cluster(
    policy: &Policy,
    finder: &Finder,
    known: &[String],
    unresolved: &[String],
) -> Vec<Fault> {
    let mut people = policy.people();
    let unresolved: Set<_> = unresolved.iter().map(|name| Who::from(name.as_str())).collect();
    let mut partitions: Map<&str, Option<&Origin>> = Map::default();
    for rule in &policy.rules {
        for name in &rule.partitions {
            partitions.entry(name).or_insert(Some(&rule.origin));
        }
    }
    for name in listed(policy, Field::Partition) {
        partitions.entry(name).or_insert(None);
    }

    if people.len() > MANY_NAMES {
        let listed = names::listed();
        people.retain(|who, _| !listed.contains(who) || unresolved.contains(who));
    }
    let mut warnings = Vec::new();
    for (who, origin) in people {
        let (Who::User(name) | Who::Group(name)) = &who else { continue };
        let cause = match names::exists(&who) {
            Err(unknown) => unknown.to_string(),
            Ok(()) if unresolved.contains(&who) => {
                format!("the controller does not know {who}, so that name matches nobody")
            }
            Ok(()) => continue,
        };
        warnings.push(Fault::new(finder.find(name, origin), cause));
    }
    let admitted = admitted(policy);
    for (name, origin) in partitions {
        let warn = |cause: String| Fault::new(finder.find(name, origin), cause);
        if !known.iter().any(|known| known == name) {
            warnings.extend(lack(finder, origin, "partition", name, known));
        } else if let Some(who) = admitted.get(name).filter(|who| !who.contains(&Who::Everyone)) {
            let mut warning = warn(format!("only {} can use partition {name}", some_of(who)));
            warning.help("a rule with users = [\"*\"] would let everyone else in");
            warnings.push(warning);
        }
    }
    warnings
}

fn against_inventory(policy: &Policy, finder: &Finder) -> Option<Vec<Fault>> {
    let qos = listed(policy, Field::Qos).into_iter();
    let names_any = qos.len() > 0 || policy.limits().any(|it| matches!(it.0, Limit::Of(..)));
    let known: Inventory = names_any.then(|| slurm::ask(&Query::Inventory).ok())??;
    let mut warnings: Vec<_> =
        qos.filter_map(|it| lack(finder, None, "QOS", it, &known.qos)).collect();
    let mut seen = Set::default();
    for (limit, bound) in policy.limits().filter(|(limit, _)| seen.insert(*limit)) {
        let Limit::Of(family, name) = limit else { continue };
        let what = match family {
            Family::Gpus => "GPU type",
            Family::Gres => "GRES",
            Family::Licenses => "licence",
        };
        let alike = known.resources.iter().filter(|it| it.0 == family);
        let alike: Vec<_> = alike.map(|it| it.1.clone()).collect();
        warnings.extend(lack(finder, Some(&bound.origin), what, &name, &alike));
    }
    Some(warnings)
}

/// Slurm shows an ordinary user only their own accounts or reservations if `PrivateData` says so.
fn against_slurms_lists(policy: &Policy, finder: &Finder, is_operator: bool) -> Vec<Fault> {
    let mut accounts = listed(policy, Field::Account);
    accounts.extend(policy.areas().flat_map(|it| it.accounts.named.keys()).map(String::as_str));
    let reservations = listed(policy, Field::Reservation);
    let lacking = |what, names: Set<&str>, known: Option<Vec<String>>| -> Vec<_> {
        let Some(known) = known else { return Vec::new() };
        names.into_iter().filter_map(|name| lack(finder, None, what, name, &known)).collect()
    };
    // Whoever is shown `root`, which is above every account, is shown them all.
    let known = (!accounts.is_empty()).then(slurm::accounts).flatten();
    let mut warnings = lacking("account", accounts, known.filter(|it| it.contains(&"root".into())));
    let are_shown = !reservations.is_empty() && (is_operator || !slurm::is_private("reservations"));
    warnings.extend(lacking(
        "reservation",
        reservations,
        are_shown.then(slurm::reservations).flatten(),
    ));
    warnings
}

/// The names by which subsets choose their jobs.
fn listed(policy: &Policy, field: Field) -> Set<&str> {
    let lists = policy.subsets.values().flat_map(|subset| subset.filter.listed());
    lists.filter(|it| it.0 == field).flat_map(|it| it.1).map(String::as_str).collect()
}

fn lack(
    finder: &Finder,
    near: Option<&Origin>,
    what: &str,
    name: &str,
    known: &[String],
) -> Option<Fault> {
    known.iter().all(|it| it != name).then(|| {
        let mut warning = Fault::new(finder.find(name, near), format!("there is no {what} {name}"));
        warning.help = match nearest(name, known.iter().map(String::as_str)) {
            Some(near) => Some(format!("did you mean `{near}`?")),
            None => (!known.is_empty()).then(|| format!("this cluster has {}", some_of(known))),
        };
        warning
    })
}

/// Finds where a name is written, which a loaded policy knows only roughly.
struct Finder(Vec<Arc<Source>>);

impl Finder {
    fn new(texts: &Texts) -> Self {
        Self(texts.files.iter().map(|(path, text)| Source::new(path, text)).collect())
    }

    fn find(&self, name: &str, near: Option<&Origin>) -> Place {
        let from_origin = near.and_then(|origin| {
            let source = self.0.iter().find(|source| source.path.ends_with(&*origin.file))?;
            // A limit's line is just below the heading that holds the name.
            let start = source.line_span((origin.line as usize).saturating_sub(1)).start;
            word_in(source, start, name)
        });
        let anywhere = || self.0.iter().find_map(|source| word_in(source, 0, name));
        from_origin.or_else(anywhere).unwrap_or_else(|| Place::file(&self.0[0].path))
    }
}

fn word_in(source: &Arc<Source>, start: usize, word: &str) -> Option<Place> {
    let text = source.text();
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let spans =
        text[start..].match_indices(word).map(|(at, _)| start + at..start + at + word.len());
    spans
        .filter(|at| !text[..at.start].ends_with(in_word) && !text[at.end..].starts_with(in_word))
        .find(|at| !text[source.line_span(source.line_of(at.start)).start..at.start].contains('#'))
        .map(|span| source.place(span))
}
