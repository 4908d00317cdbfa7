//! From the policy to the fields of the edit form, and from those to an edit.
//!
//! `kind` is `rule` or `limits`, and `mode` is `edit`, `delete`, or empty for something new. `was`
//! holds the fields as the file had them, so that only what the admin changed is applied.

use quota_policy::file::Faults;
use quota_policy::limit::Scope;
use quota_policy::policy::{Policy, Who};
use quota_policy::subset::{Area, Kind};

use crate::rule::{Change, Edit, Entry};
use crate::web::form::{Form, Mistakes};
use crate::web::pages::amounts;

pub fn is_rule(form: &Form) -> bool {
    form.get("kind") == "rule"
}

pub fn was(form: &Form) -> Form {
    Form::parse(form.get("was").as_bytes())
}

pub fn area_field(area: &Area) -> String {
    format!("{}:{}", area.kind.key(), area.name)
}

pub fn area_in(form: &Form) -> Option<Area> {
    let (kind, name) = form.get("area").split_once(':')?;
    Some(Area::new(Kind::ALL.into_iter().find(|it| it.key() == kind)?, name))
}

pub fn scope_in(form: &Form) -> Option<Scope> {
    Scope::ALL.into_iter().find(|scope| scope.key() == form.get("scope"))
}

pub fn entry_form(entry: &Entry) -> Form {
    Form::of([("kind", "limits"), ("scope", entry.scope.key())])
        .with("name", entry.name.as_deref().unwrap_or_default())
        .with("area", entry.area.as_ref().map(area_field).unwrap_or_default())
}

pub fn entry_in(form: &Form) -> Entry {
    let scope = scope_in(form).unwrap_or(Scope::User);
    let name = (!matches!(scope, Scope::Total | Scope::Job)).then(|| form.get("name").to_owned());
    Entry { area: area_in(form), scope, name }
}

fn users_in(form: &Form) -> Vec<Who> {
    form.list("users").iter().map(|word| Who::from(word.as_str())).collect()
}

/// The rule or entry that `target` names, as the policy has it now.
pub fn current(policy: &Policy, target: &Form) -> Option<Form> {
    if !is_rule(target) {
        let wanted = entry_in(target);
        let (entry, limits) = Entry::all(policy).into_iter().find(|(entry, _)| *entry == wanted)?;
        return Some(amounts::fill(entry_form(&entry), limits));
    }
    let (partition, users) = (target.get("partition"), users_in(target));
    let here = || policy.rules.iter().filter(|it| it.partitions.iter().any(|it| it == partition));
    let rule = users.iter().find_map(|who| here().find(|rule| rule.users.contains(who)))?;
    let form = Form::of([("kind", "rule"), ("partition", partition)])
        .with("users", rule.users.iter().map(Who::to_string).collect::<Vec<_>>().join(", "))
        // A browser would drop the line breaks, which would pass for a change.
        .with("note", rule.note.as_deref().unwrap_or_default().replace(['\r', '\n'], " "));
    Some(amounts::fill(form, &rule.limits))
}

/// Takes in what someone else has changed since the form was filled. `now` is [`current`].
pub fn merged(mine: &Form, now: &Form) -> Form {
    let was = was(mine);
    let untouched = was.fields().chain(now.fields()).map(|(name, _)| name);
    let untouched = untouched.filter(|name| mine.get(name) == was.get(name));
    let form = untouched.fold(mine.clone(), |form, name| form.with(name, now.typed(name)));
    let [before, ours, theirs] = [&was, mine, now].map(|form| form.list("users"));
    if before == theirs {
        return form.with("was", now.encoded());
    }
    let kept = theirs.iter().filter(|user| ours.contains(user) || !before.contains(user));
    let added = ours.iter().filter(|user| !before.contains(user) && !theirs.contains(user));
    let users: Vec<_> = kept.chain(added).cloned().collect();
    form.with("users", users.join(", ")).with("was", now.encoded())
}

pub fn edit(form: &Form) -> Result<Edit, Mistakes> {
    let (was, mut mistakes) = (was(form), Mistakes::default());
    let mode = form.get("mode");
    if !is_rule(form) {
        let entry = entry_in(form);
        if entry.name.as_deref() == Some("") {
            mistakes
                .add("name", format!("name a {0}, or write `*` for each {0}", entry.scope.key()));
        }
        if entry.scope == Scope::User
            && entry.area.as_ref().is_some_and(|it| it.kind == Kind::Partition)
        {
            mistakes.add(
                "area",
                "a user's limits in a partition are a rule: add one under Partition rules",
            );
        }
        let nothing = Form::default();
        let settings =
            amounts::changes(if mode == "delete" { &nothing } else { form }, &was, &mut mistakes);
        if mode.is_empty() && settings.limits.is_empty() && mistakes.is_empty() {
            mistakes.add("hard.jobs", "set at least one limit");
        }
        return if mistakes.is_empty() { Ok(Edit::Limits(entry, settings)) } else { Err(mistakes) };
    }

    let (partitions, users) = (form.list("partition"), users_in(form));
    if partitions.is_empty() {
        mistakes.add("partition", "name a partition");
    }
    if users.is_empty() {
        mistakes.add("users", "name a user or a `@group`, or write `*` for everyone else");
    } else if users.len() > 1 && users.contains(&Who::Everyone) && users != users_in(&was) {
        mistakes.add("users", "`*` is everyone else, so give it a rule of its own");
    }
    let mut settings = amounts::changes(form, &was, &mut mistakes);
    settings.note = Some(form.get("note").to_owned()).filter(|note| note != was.get("note"));
    let (users, change) = match (mode, users_in(&was)) {
        ("delete", before) => (before, Change::Delete),
        ("edit", before) => {
            let others = Some(users).filter(|users| *users != before);
            (before, Change::Amend(settings, others))
        }
        _ => (users, Change::Set(settings)),
    };
    if mistakes.is_empty() { Ok(Edit::Rules { partitions, users, change }) } else { Err(mistakes) }
}

/// The faults of the edited policy, each beside the field that its line came from.
pub fn blame(form: &Form, Faults(faults): &Faults) -> Mistakes {
    let mut mistakes = Mistakes::default();
    for fault in faults {
        let source = &fault.place.source;
        let line = fault.place.line().map_or("", |line| &source.text()[source.line_span(line)]);
        let field = match line.split('=').next().map(str::trim) {
            _ if !is_rule(form) && entry_in(form).name.is_some() => "name",
            Some(key @ ("partition" | "users" | "note")) => key,
            _ => "",
        };
        let is_shown = form.get("mode").is_empty() || ["users", "note"].contains(&field);
        let help = fault.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        mistakes.add(if is_shown { field } else { "" }, format!("{}{help}", fault.cause));
    }
    mistakes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_admins_changes_to_one_rule_are_both_kept() {
        let was = Form::parse(b"users=ann,+bo&soft.jobs=1&hard.jobs=4&hard.cpus=8");
        let mine =
            was.clone().with("was", was.encoded()).with("soft.jobs", 2).with("users", "bo, cy");
        let theirs = Form::parse(b"users=ann,+bo,+di&soft.jobs=1&hard.jobs=6&note=new");
        let form = merged(&mine, &theirs);
        let fields =
            ["users", "soft.jobs", "hard.jobs", "hard.cpus", "note"].map(|it| form.get(it));
        assert_eq!(fields, ["bo, di, cy", "2", "6", "", "new"]);
    }
}
