//! What the pages under Rules share.

use maud::{Markup, html};
use quota_policy::Set;
use quota_policy::limit::Limit;
use quota_policy::subset::{Area, Kind};
use quota_protocol::answer::{Diff, Inventory, SoftHard};
use quota_protocol::query::Query;

use super::edit::fields::{area_field, area_in};
use crate::show;
use crate::web::form::Form;
use crate::web::policy_file::Standing;
use crate::web::visit::Visit;
use crate::web::widgets::{Tone, notice, sentence};

pub fn tabs(visit: &Visit) -> Markup {
    let tabs = [
        ("rules", "Partition rules"),
        ("limits", "Other limits"),
        ("grants", "Grants"),
        ("lookup", "Look-up"),
    ];
    html! {
        nav.tabs aria-label="Parts of the policy" {
            @for (page, label) in tabs {
                a href=(page) aria-current=[(page == visit.page).then_some("page")] { (label) }
            }
        }
    }
}

pub fn read_only(standing: &Standing) -> Markup {
    html! {
        @if let Some(cause) = &standing.read_only {
            (notice(Tone::Plain, "Read-only.", sentence(cause)))
        }
    }
}

/// As the commands spell them: `jobs 2 soft, 4`.
pub fn chips<'a>(limits: impl IntoIterator<Item = (&'a Limit, &'a SoftHard)>) -> Markup {
    let mut limits = limits.into_iter().peekable();
    html! {
        @if limits.peek().is_none() {
            span.faint { "No limits" }
        }
        @for (&limit, SoftHard { soft, hard }) in limits {
            span.chip {
                (limit.key())
                " "
                @if let Some(soft) = soft {
                    b { (show::amount(limit, soft)) }
                    " soft"
                }
                @match (soft, hard) {
                    (Some(_), Some(hard)) => {
                        ", "
                        b { (show::amount(limit, hard)) }
                        " hard"
                    }
                    (None, Some(hard)) => b { (show::amount(limit, hard)) },
                    (None, None) => b { "unlimited" },
                    (Some(_), None) => {}
                }
            }
            " "
        }
    }
}

/// `target` says to the edit page what is meant, and `what` says so to a screen reader.
pub fn edit_links(target: Form, what: &str) -> Markup {
    html! {
        a href=(target.clone().with("mode", "edit").link("edit")) aria-label={ "Edit " (what) } {
            "Edit"
        }
        a.danger href=(target.with("mode", "delete").link("edit")) aria-label={ "Delete " (what) } {
            "Delete"
        }
    }
}

/// The choices of a field `area`: (value, label).
pub fn areas(visit: &mut Visit, standing: &Standing, form: &Form) -> Vec<(String, String)> {
    let inventory = visit.ask::<Inventory>(Query::Inventory).unwrap_or_default();
    let partitions = visit.partitions().into_iter().map(|name| Area::new(Kind::Partition, &name));
    let qos = inventory.qos.iter().map(|name| Area::new(Kind::Qos, name));
    let written = standing.policy().into_iter().flat_map(|policy| policy.subsets.keys().cloned());
    // These are known even while the controller is slow to answer.
    let rules = standing.policy().into_iter().flat_map(|policy| &policy.rules);
    let ruled: Set<_> = rules.flat_map(|rule| &rule.partitions).collect();
    let written = written.chain(ruled.into_iter().map(|name| Area::new(Kind::Partition, name)));
    let mut areas: Set<_> = partitions.chain(qos).chain(written).chain(area_in(form)).collect();
    areas.sort();
    let areas = areas.iter().map(|area| (area_field(area), format!("In {area}")));
    [(String::new(), "Cluster-wide".to_owned())].into_iter().chain(areas).collect()
}

/// On the jobs, as `squota diff` says it. `None` if the plugin was not able to say.
pub fn effect(diff: Option<&Diff>) -> Markup {
    let is_idle =
        |it: &Diff| it.held.is_empty() && it.released.is_empty() && it.exceeded.is_empty();
    let item = |(sentence, lines): &(String, Vec<String>)| {
        html! { (sentence) (first_few(lines.iter().map(|line| html! { (line) }))) }
    };
    html! {
        h3 { "Effect on the queue" }
        div #effect {
            @match diff {
                None => "Unknown: the plugin gave no preview.",
                Some(diff) if is_idle(diff) => "No job is blocked or unblocked.",
                Some(diff) => (first_few(show::diff::effects(diff).iter().map(item))),
            }
        }
    }
}

/// A change can touch thousands of users.
fn first_few(mut items: impl ExactSizeIterator<Item = Markup>) -> Markup {
    html! {
        ul {
            @for item in items.by_ref().take(20) { li { (item) } }
            @if items.len() > 0 { li { "and " (items.len()) " more" } }
        }
    }
}
