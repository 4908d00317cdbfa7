//! The limits that are no rule: cluster-wide, and of each partition, QOS and subset.

use std::collections::BTreeMap;

use maud::{Markup, html};
use quota_policy::limit::{Limits, Scope};
use quota_policy::policy::{Policy, Subset};
use quota_policy::subset::{Area, Kind, Names};
use quota_protocol::answer::SoftHard;

use super::edit::fields::entry_form;
use super::policy::{chips, edit_links, read_only, tabs};
use super::usage;
use crate::rule::Entry;
use crate::show;
use crate::web::layout::{Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{
    capitalised, empty, head_with_actions, matcher, no_match, paged, search,
};

const PAGE: usize = 50;

pub fn page(visit: &mut Visit) -> Page {
    let standing = visit.standing();
    let list = match standing.policy() {
        Some(policy) => Some(list(visit, policy, standing.may_edit())),
        None => usage::own_limits(visit),
    };
    let fixed = html! {
        (tabs(visit))
        @if standing.policy().is_some() {
            div.toolbar { (search(visit, "User, group, account or area")) }
        }
    };
    let add = html! {
        @if standing.may_edit() {
            a.button.primary href="edit?kind=limits" { "Add limits" }
        }
    };
    let list = list.map(|list| {
        html! {
            (read_only(&standing))
            (list)
        }
    });
    Page::new(Tab::Rules, "Rules", fixed).actions(add).live(visit, list)
}

/// Whose limits an entry has.
pub fn whose(entry: &Entry) -> String {
    match (entry.scope, entry.name.as_deref()) {
        (Scope::Job, _) => "any one job".to_owned(),
        (_, None) => "all users together".to_owned(),
        (scope, Some("*")) => format!("each {}", scope.key()),
        (Scope::User, Some(name)) if name.starts_with('@') => format!("each member of {name}"),
        (scope, Some(name)) => format!("{} {name}", scope.key()),
    }
}

pub fn described(entry: &Entry) -> String {
    entry.area.as_ref().map_or(whose(entry), |area| format!("{} in {area}", whose(entry)))
}

fn list(visit: &Visit, policy: &Policy, may_edit: bool) -> Markup {
    // A subset may be there only to be exempt.
    let entries = Entry::all(policy);
    let is_listed: quota_policy::Set<_> =
        entries.iter().filter_map(|it| it.0.area.as_ref()).collect();
    let bare = policy.subsets.keys().filter(|area| !is_listed.contains(area));
    let all = entries
        .iter()
        .map(|it| (it.0.area.as_ref(), Some(it)))
        .chain(bare.map(|it| (Some(it), None)));
    let matches = matcher(visit);
    let text = |area: Option<&Area>, entry: Option<&(Entry, _)>| {
        entry.map(|it| described(&it.0)).or(area.map(Area::to_string)).unwrap_or_default()
    };
    let rows: Vec<_> = all.filter(|(area, entry)| matches(&|| text(*area, *entry))).collect();
    if rows.is_empty() && visit.query.optional("q").is_some() {
        return no_match(visit);
    } else if rows.is_empty() {
        let advice = html! {
            "See what your users need in a "
            a href="replay" { "replay" }
            @if may_edit {
                ", or "
                a href="edit?kind=limits" { "add a limit for each user" }
            }
            "."
        };
        return empty("The policy has no limits besides its rules", advice);
    }
    let (range, pager) = paged(visit, rows.len(), PAGE);
    html! {
        @for rows in rows[range].chunk_by(|a, b| a.0 == b.0) {
            section.card {
                header {
                    @match rows[0].0 {
                        Some(area) => (heading(area, &policy.subsets[area])),
                        None => h2 { "Cluster-wide" },
                    }
                }
                @if rows[0].1.is_some() {
                    table.list.policy {
                        (head_with_actions(&["For", "Limits", "From"]))
                        tbody {
                            @for (entry, limits) in rows.iter().filter_map(|it| it.1) {
                                (row(entry, limits, may_edit))
                            }
                        }
                    }
                }
            }
        }
        (pager)
    }
}

fn heading(area: &Area, subset: &Subset) -> Markup {
    let fields = subset.filter.fields.iter().map(|(field, names)| match names {
        Names::Any => format!("any {}", field.key()),
        Names::Listed(names) => format!("{} {}", field.key(), show::some_of(names)),
    });
    let kind =
        subset.filter.interactive.map(|it| if it { "interactive" } else { "batch" }.to_owned());
    html! {
        h2 {
            span.kind { (area.kind.key()) }
            " "
            (area.name)
        }
        @if area.kind == Kind::Subset {
            span.faint { (fields.chain(kind).collect::<Vec<_>>().join("; ")) }
        }
        @if subset.exempt {
            span.tag { "exempt from cluster-wide limits" }
        }
    }
}

fn row(entry: &Entry, limits: &Limits, may_edit: bool) -> Markup {
    let amounts = limits.iter().map(|(limit, bound)| (limit, SoftHard::of(limit, bound)));
    let source = limits.iter().map(|(_, bound)| &bound.origin).min_by_key(|origin| origin.line);
    html! {
        tr {
            td.who { (capitalised(&whose(entry))) }
            td { (chips(&amounts.collect::<BTreeMap<_, _>>())) }
            td.source {
                @if let Some(source) = source { (source) }
            }
            td.links {
                @if may_edit {
                    ({
                        edit_links(
                            entry_form(entry),
                            &format!("the limits of {}", described(entry)),
                        )
                    })
                }
            }
        }
    }
}
