//! The grants in force, and giving and revoking one.

use maud::{Markup, html};
use quota_policy::limit::Scope;
use quota_protocol::answer::{GrantRow, fields_of};
use quota_protocol::grant::Granted;
use quota_protocol::time;

use super::edit::fields::entry_in;
use super::policy::{areas, chips, effect, tabs};
use super::{amount_table, amounts, limits};
use crate::grant::{self, AddArgs};
use crate::names;
use crate::rule::Entry;
use crate::web::cache::Shelf;
use crate::web::form::{Draft, Form, Mistakes};
use crate::web::layout::{Page, Tab};
use crate::web::visit::{Memory, Visit};
use crate::web::widgets::{
    Fields, Offer, Tone, capitalised, empty, head_with_actions, matcher, no_match, notice, paged,
    search, sentence,
};

const PAGE: usize = 50;
const SCOPES: [(&str, &str); 3] =
    [("user", "A user"), ("group", "A group"), ("account", "An account")];

fn holder(grant: &GrantRow) -> String {
    limits::described(&Entry {
        area: grant.area(),
        scope: grant.scope,
        name: Some(grant.name.clone()),
    })
}

pub fn page(visit: &mut Visit) -> Page {
    let content = visit.read("grants".to_owned(), grant::list).map(|list| {
        html! {
            @if let Some(fault) = &list.fault { (notice(Tone::Bad, "", sentence(fault))) }
            (table(visit, &list.grants))
        }
    });
    let fixed = html! {
        (tabs(visit))
        div.toolbar { (search(visit, "Holder or note")) }
    };
    let add = html! {
        @if visit.is_operator() {
            a.button.primary href="grant" { "Give a grant" }
        }
    };
    Page::new(Tab::Rules, "Rules", fixed).actions(add).live(visit, content)
}

fn table(visit: &Visit, all: &[GrantRow]) -> Markup {
    let matches = matcher(visit);
    let text =
        |grant: &GrantRow| format!("{} {}", holder(grant), grant.note.as_deref().unwrap_or(""));
    let grants: Vec<_> = all.iter().rev().filter(|grant| matches(&|| text(grant))).collect();
    if all.is_empty() {
        return empty(
            "No grants are in force",
            html! {
                "A grant overrides limits until a time, and then ends by itself. "
                @if visit.is_operator() {
                    a href="grant" { "Give one" }
                    "."
                } @else { "Ask an operator for one." }
            },
        );
    } else if grants.is_empty() {
        return no_match(visit);
    }
    let (range, pager) = paged(visit, grants.len(), PAGE);
    html! {
        section.card {
            table.list {
                (head_with_actions(&["For", "Limits", "Until", "From"]))
                tbody {
                    @for grant in &grants[range] {
                        tr {
                            td.who { (capitalised(&holder(grant))) }
                            td {
                                (chips(&grant.limits))
                                @if let Some(note) = &grant.note {
                                    p.note { (note) }
                                }
                            }
                            td data-label="until" { (time::show(grant.until)) }
                            td.source { "grant " (grant.id) ", by " (grant.given_by) }
                            td.links {
                                @if visit.is_operator() {
                                    a   .danger
                                        href={ "grant?revoke=" (grant.id) }
                                        aria-label={ "Revoke grant " (grant.id) }
                                    { "Revoke" }
                                }
                            }
                        }
                    }
                }
            }
        }
        (pager)
    }
}

pub fn form(visit: &mut Visit, drafts: &Shelf<Draft>) -> Option<Page> {
    let draft = match visit.query.optional("draft") {
        Some(number) => Some(drafts.get(number)?),
        None => None,
    };
    let form = draft.as_ref().map_or(&visit.query, |draft| &draft.form).clone();
    let setback = draft.as_ref().and_then(|draft| draft.setback.as_ref());
    let setback = html! {
        @if let Some(cause) = setback { (notice(Tone::Warning, "", sentence(cause))) }
    };
    let (title, body) = match form.optional("revoke") {
        _ if !visit.is_operator() => (
            "Grants",
            notice(
                Tone::Plain,
                "Read-only.",
                html! {
                    "Only an operator gives and revokes grants."
                },
            ),
        ),
        Some(id) => {
            let list = visit.read("grants".to_owned(), grant::list)?;
            (
                "Revoke a grant",
                revocation(list.grants.iter().find(|it| it.id.to_string() == id)?, setback),
            )
        }
        None => {
            let (review, mistakes) = match draft.map(|_| add(&form, true)) {
                Some(Ok(granted)) => {
                    (review(visit.query.get("draft"), &granted, setback), Mistakes::default())
                }
                Some(Err(mistakes)) => (setback, mistakes),
                None => Default::default(),
            };
            ("Give a grant", editor(visit, Fields { form: &form, mistakes: &mistakes }, review))
        }
    };
    Some(Page::new(Tab::Rules, title, body).actions(html! {
        a.button href="grants" { "Cancel" }
    }))
}

fn editor(visit: &mut Visit, fields: Fields, review: Markup) -> Markup {
    let standing = visit.standing();
    html! {
        (fields.failure())
        form.editor method="post" action="grant" {
            div.card {
                div.pair {
                    (fields.select("scope", "For", &SCOPES))
                    ({
                        fields
                            .select(
                                "area",
                                "Where",
                                &areas(visit, &standing, fields.form),
                            )
                    })
                }
                div.pair {
                    (fields.text("name", "Name", "", Offer::Names("grantee")))
                    ({
                        fields
                            .text(
                                "until",
                                "Until",
                                "Such as `now+4days` or `2030-01-31T18:00`.",
                                Offer::Nothing,
                            )
                    })
                }
                ({
                    amount_table::render(
                        visit,
                        fields,
                        "An empty limit stays as the policy has it.",
                    )
                })
                ({
                    fields
                        .text(
                            "note",
                            "Note",
                            "Such as a ticket's number.",
                            Offer::Nothing,
                        )
                })
                div.buttons {
                    button.primary name="action" value="review" { "Review the grant" }
                }
            }
            div { (review) }
        }
    }
}

fn review(draft: &str, granted: &Granted, setback: Markup) -> Markup {
    html! {
        section #review.card.review tabindex="-1" autofocus aria-labelledby="review-title" {
            h2 #review-title { "Before you grant it" }
            (setback)
            (summary(&granted.grant))
            @if !granted.replaces.is_empty() {
                h3 { "In place of" }
                (chips(&granted.replaces))
            }
            (effect(granted.diff.as_ref()))
            @for warning in &granted.warnings { (notice(Tone::Warning, "", sentence(warning))) }
            input type="hidden" name="seen" value=(draft);
            div.buttons {
                button.primary name="action" value="save" { "Grant" }
            }
        }
    }
}

fn summary(grant: &GrantRow) -> Markup {
    html! {
        h3 { (capitalised(&holder(grant))) ", until " (time::show(grant.until)) }
        (chips(&grant.limits))
    }
}

fn revocation(grant: &GrantRow, setback: Markup) -> Markup {
    html! {
        form.editor.alone method="post" action="grant" {
            section #review.card.review {
                h2 { "Grant " (grant.id) }
                (setback)
                (summary(grant))
                h3 { "Effect on the queue" }
                p {
                    "The policy binds again, so waiting jobs may be blocked. No running job is touched."
                }
                div.buttons {
                    button.primary.danger name="revoke" value=(grant.id) { "Revoke" }
                }
            }
        }
    }
}

/// What the operator has typed, without what the review adds.
fn typed(form: &Form) -> String {
    form.clone().with("action", "").with("seen", "").encoded()
}

fn add(form: &Form, dry_run: bool) -> Result<Granted, Mistakes> {
    let (Entry { area, scope, name }, mut mistakes) = (entry_in(form), Mistakes::default());
    match (scope, name.as_deref().unwrap_or_default()) {
        (_, "") => mistakes.add("name", format!("name the {}", scope.key())),
        (Scope::User, name) => _ = mistakes.check("name", names::uid(name)),
        (Scope::Group, name) => _ = mistakes.check("name", names::group(name)),
        _ => {}
    }
    if mistakes.check("until", time::parse(form.get("until"))).is_some_and(|it| it <= time::now()) {
        mistakes.add("until", "that time has passed");
    }
    let limits = amounts::changes(form, &Form::default(), &mut mistakes).limits;
    if limits.is_empty() && mistakes.is_empty() {
        mistakes.add("hard.jobs", "set at least one limit");
    }
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    let [user, group, account] =
        [Scope::User, Scope::Group, Scope::Account].map(|it| name.clone().filter(|_| it == scope));
    let [partition, qos, subset] = fields_of(area.as_ref()).map(|it| it.as_deref().map(Into::into));
    let (settings, until) = (amounts::words(&limits), form.get("until").to_owned());
    let note = form.optional("note").map(str::to_owned);
    let args =
        AddArgs { user, group, account, partition, qos, subset, settings, until, note, dry_run };
    grant::add(&args).map_err(|error| Mistakes::one("", format!("{error:#}")))
}

/// Returns where to go next.
pub fn post(memory: &Memory, form: Form, drafts: &Shelf<Draft>) -> String {
    let reviewed = drafts.get(form.get("seen")).filter(|it| typed(&it.form) == typed(&form));
    let outcome = match (form.get("revoke").parse(), form.get("action")) {
        (Ok(id), _) => {
            grant::revoke(id).map(|_| "revoked").map_err(|error| Some(format!("{error:#}")))
        }
        (_, "save") if reviewed.is_none() => {
            Err(Some("nothing was granted, as the form had changed since the review".to_owned()))
        }
        (_, "save") if reviewed.as_ref().is_some_and(|it| !it.claim()) => Ok("sent"),
        (_, "save") => {
            let added =
                add(&form, false).inspect_err(|_| reviewed.iter().for_each(|it| it.release()));
            added.map(|_| "granted").map_err(|it| it.of("").map(str::to_owned))
        }
        _ => Err(None),
    };
    match outcome {
        Ok(done) => {
            memory.answers.forget();
            format!("grants?done={done}")
        }
        Err(setback) => format!("grant?draft={}", drafts.put(Draft::new(form, setback))),
    }
}
