//! Each partition's rules, in the order in which they are tried.

use std::sync::Arc;

use maud::{Markup, html};
use quota_policy::Set;
use quota_protocol::answer::{RuleKind, RuleRow};
use quota_protocol::query::Query;

use super::policy::{chips, edit_links, read_only, tabs};
use crate::web::form::Form;
use crate::web::layout::{Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{empty, head_with_actions, matcher, no_match, paged, search};
use crate::{rule, show};

const PAGE: usize = 50;
/// Of one rule. The search and the look-up find the rest.
const MOST_USERS: usize = 100;

pub fn page(visit: &mut Visit) -> Page {
    let standing = visit.standing();
    // The file is what an edit changes, and is up to 2 seconds ahead of the plugin.
    let rules = match standing.policy() {
        Some(policy) => {
            let ruled = policy.rules.iter().flat_map(|rule| &rule.partitions);
            let mut partitions: Set<_> = visit.partitions().into_iter().collect();
            partitions.extend(ruled.collect::<Set<_>>().into_iter().cloned());
            Some(Arc::new(rule::rules_of(policy, &Vec::from_iter(partitions))))
        }
        None => visit.ask(Query::Rules { user: None, partitions: Vec::new() }),
    };
    let fixed = html! {
        (tabs(visit))
        div.toolbar { (search(visit, "Partition, user or note")) }
    };
    let list = rules.map(|rules| {
        html! {
            (read_only(&standing))
            (list(visit, &rules, standing.may_edit()))
        }
    });
    let add = html! {
        @if standing.may_edit() {
            a.button.primary href="edit?kind=rule" { "Add a rule" }
        }
    };
    Page::new(Tab::Rules, "Rules", fixed).actions(add).live(visit, list)
}

fn list(visit: &Visit, all: &[RuleRow], may_edit: bool) -> Markup {
    let matches = matcher(visit);
    let text = |rule: &RuleRow| {
        format!(
            "{} {} {}",
            rule.partition,
            rule.users.join(" "),
            rule.note.as_deref().unwrap_or("")
        )
    };
    let mut rules: Vec<_> = all.iter().filter(|rule| matches(&|| text(rule))).collect();
    rules.sort_by_key(|rule| (&rule.partition, rule.kind as u8, rule.users[0].starts_with('@')));
    if all.is_empty() {
        return empty(
            "No rules to show",
            html! {
                "See "
                a href="usage?kind=mine" { "your own limits" }
                "."
            },
        );
    } else if rules.is_empty() {
        return no_match(visit);
    }
    let named = |kind| all.iter().filter(move |it| it.kind == kind).map(|it| &it.partition);
    let open: Set<_> = named(RuleKind::Wildcard).chain(named(RuleKind::Automatic)).collect();
    let (range, pager) = paged(visit, rules.len(), PAGE);
    html! {
        @for rules in rules[range].chunk_by(|a, b| a.partition == b.partition) {
            @let partition = &rules[0].partition;
            section.card {
                header {
                    h2 {
                        span.kind { "partition" }
                        " "
                        (partition)
                    }
                    @if may_edit {
                        @if !open.contains(partition) {
                            span.tag.warning { "closed to all others" }
                        }
                        a   href=({
                                Form::of([("kind", "rule"), ("partition", partition)])
                                    .link("edit")
                            })
                            aria-label={ "Add a rule to " (partition) }
                        { "Add a rule" }
                    }
                }
                table.list.policy {
                    (head_with_actions(&["Users", "Limits for each", "From"]))
                    tbody {
                        @for rule in rules {
                            tr {
                                (cells(rule))
                                td.links {
                                    @if may_edit { (links(rule)) }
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

/// Who, what and from where.
pub fn cells(rule: &RuleRow) -> Markup {
    let (who, kind) = match rule.kind {
        RuleKind::Named => (users(rule), "named"),
        RuleKind::Wildcard if rule.users.len() > 1 => (users(rule), "wildcard"),
        RuleKind::Wildcard => ("Everyone else".to_owned(), "wildcard"),
        RuleKind::Automatic => ("Everyone".to_owned(), "automatic"),
        RuleKind::Closed => (show::some_of(&rule.users), "no rule"),
    };
    html! {
        td.who {
            (who)
            " "
            span.tag.bad[rule.kind == RuleKind::Closed] { (kind) }
        }
        td {
            @if rule.kind == RuleKind::Closed { "Cannot use this partition" } @else {
                (chips(&rule.limits))
            }
            @if let Some(note) = &rule.note {
                p.note { (note) }
            }
        }
        td.source { (rule.source.as_deref().unwrap_or_default()) }
    }
}

fn users(rule: &RuleRow) -> String {
    let (shown, rest) = rule.users.split_at(rule.users.len().min(MOST_USERS));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    shown.join(", ") + &more
}

fn links(rule: &RuleRow) -> Markup {
    let target =
        Form::of([("kind", "rule"), ("partition", &rule.partition), ("users", &rule.users[0])]);
    let what = format!("the rule for {} in {}", show::some_of(&rule.users), rule.partition);
    match rule.kind {
        RuleKind::Automatic => {
            html! {
                a href=(target.link("edit")) aria-label={ "Replace " (what) } { "Set limits" }
            }
        }
        _ => edit_links(target, &what),
    }
}
