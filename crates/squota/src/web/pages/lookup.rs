//! Which rule and which limits apply to one user in a partition.

use maud::{Markup, html};
use quota_protocol::answer::{RuleRow, Usage};
use quota_protocol::query::{Query, Selection};

use super::policy::tabs;
use super::{bars, rules};
use crate::names;
use crate::web::form::Mistakes;
use crate::web::layout::{ME, Page, Tab};
use crate::web::visit::Visit;
use crate::web::widgets::{Fields, Offer};

pub fn page(visit: &mut Visit) -> Page {
    let user = visit.query.optional("user").unwrap_or(&ME).to_owned();
    let (form, mut mistakes) = (visit.query.clone().with("user", &user), Mistakes::default());
    let known = visit.partitions();
    let uid = mistakes.check("user", names::uid(&user));
    let found = uid.and_then(|uid| found(visit, uid, form.list("partition")));
    let fields = Fields { form: &form, mistakes: &mistakes };
    let fixed = html! {
        (tabs(visit))
        form.card.inline action="lookup" {
            (fields.text("user", "User", "", Offer::Names("user")))
            ({
                fields
                    .text(
                        "partition",
                        "Partition",
                        "Leave it empty for all.",
                        Offer::These(&known),
                    )
            })
            button.primary { "Look up" }
        }
    };
    Page::new(Tab::Rules, "Rules", fixed).live(visit, found)
}

fn found(visit: &mut Visit, uid: u32, partitions: Vec<String>) -> Option<Markup> {
    let query = Query::Rules { user: Some(uid), partitions: partitions.clone() };
    let applied = visit.ask::<Vec<RuleRow>>(query)?;
    let selection = Selection { users: vec![uid], partitions, ..Selection::default() };
    let usage = visit.ask::<Usage>(Query::Usage(selection))?;
    Some(html! {
        section #rules.card {
            header {
                h2 { "The rule that applies" }
            }
            table.list {
                thead {
                    tr {
                        th { "Partition" }
                        th { "Users" }
                        th { "Limits for each" }
                        th { "From" }
                    }
                }
                tbody {
                    @for rule in applied.iter() {
                        tr {
                            td.who { (rule.partition) }
                            (rules::cells(rule))
                        }
                    }
                }
            }
        }
        (bars::card("Every limit that applies", &usage.limits))
    })
}
