//! The edit form.

use maud::{Markup, html};
use quota_protocol::answer::Inventory;
use quota_protocol::query::Query;

use super::fields::{entry_in, is_rule, was};
use crate::show;
use crate::web::form::Form;
use crate::web::layout::{Page, Tab};
use crate::web::pages::policy::areas;
use crate::web::pages::{amount_table, limits};
use crate::web::policy_file::Standing;
use crate::web::visit::Visit;
use crate::web::widgets::{Fields, Offer};

const SCOPES: [(&str, &str); 5] = [
    ("user", "A user"),
    ("group", "A group, as one pool"),
    ("account", "An account, as one pool"),
    ("total", "All users together"),
    ("job", "Any one job"),
];

/// The page that lists what the form edits.
pub fn list_of(form: &Form) -> &'static str {
    if is_rule(form) { "rules" } else { "limits" }
}

/// Puts the questions that [`page`] will, which then need not wait for them.
pub fn ask_ahead(visit: &mut Visit, form: &Form) {
    if form.get("mode") != "delete" {
        visit.partitions();
        visit.ask::<Inventory>(Query::Inventory);
    }
}

/// `review` is last in the form, so that Enter in a field reviews and never saves.
pub fn page(visit: &mut Visit, standing: &Standing, fields: Fields, review: Markup) -> Page {
    let (form, mode) = (fields.form, fields.form.get("mode"));
    let subject = match is_rule(form) {
        true => format!(
            "the rule for {} in {}",
            show::some_of(was(form).list("users")),
            form.get("partition")
        ),
        false => format!("the limits of {}", limits::described(&entry_in(form))),
    };
    let title = match mode {
        "edit" => format!("Edit {subject}"),
        "delete" => format!("Delete {subject}"),
        _ => if is_rule(form) { "Add a rule" } else { "Add limits" }.to_owned(),
    };
    let body = html! {
        (fields.failure())
        form.editor.alone[mode == "delete"] method="post" action="edit" {
            (fields.hidden(&["kind", "mode", "was"]))
            @if !mode.is_empty() { (fields.hidden(&["partition", "scope", "name", "area"])) }
            @if mode == "delete" { (fields.hidden(&["users"])) } @else {
                div.card {
                    @if is_rule(form) { (rule(visit, fields)) } @else {
                        (entry(visit, standing, fields))
                    }
                    div.buttons {
                        button.primary name="action" value="review" { "Review the change" }
                    }
                }
            }
            div { (review) }
        }
    };
    Page::new(Tab::Rules, title, body).actions(html! {
        a.button href=(list_of(form)) { "Cancel" }
    })
}

fn rule(visit: &mut Visit, fields: Fields) -> Markup {
    let is_new = fields.form.get("mode").is_empty();
    let hint = match is_new {
        true => {
            "For each user. What you leave empty starts from the rule that applies to them now."
        }
        false => "For each user. Empty a limit to remove it.",
    };
    html! {
        @if is_new {
            ({
                fields
                    .text(
                        "partition",
                        "Partition",
                        "Several, with commas between, are each counted separately.",
                        Offer::These(&visit.partitions()),
                    )
            })
        }
        ({
            fields
                .text(
                    "users",
                    "Users",
                    "Users and `@groups` with commas between, or `*` for everyone else.",
                    Offer::Names("who"),
                )
        })
        (amount_table::render(visit, fields, hint))
        ({
            fields
                .text(
                    "note",
                    "Note",
                    "It ends each message about this rule.",
                    Offer::Nothing,
                )
        })
    }
}

fn entry(visit: &mut Visit, standing: &Standing, fields: Fields) -> Markup {
    html! {
        @if fields.form.get("mode").is_empty() {
            div.pair {
                (fields.select("scope", "For", &SCOPES))
                (fields.select("area", "Where", &areas(visit, standing, fields.form)))
            }
            ({
                fields
                    .text(
                        "name",
                        "Name",
                        "`*` is each of them. For a user, `@group` is each of its members.",
                        Offer::Names("scope"),
                    )
            })
        }
        ({
            amount_table::render(
                visit,
                fields,
                "An empty limit is left to `*`, and `unlimited` overrides that.",
            )
        })
    }
}
