//! The table of soft and hard limits in a form.

use maud::{Markup, html};
use quota_policy::Set;
use quota_policy::limit::Limit;
use quota_protocol::answer::Inventory;
use quota_protocol::query::Query;

use super::amounts::{OTHER, boxes, keys};
use crate::web::visit::Visit;
use crate::web::widgets::{Fields, message};

/// Of the cluster's GPU types, GRES and licences.
const MOST_OFFERED: usize = 8;

const PLAIN: [(Limit, &str); 11] = [
    (Limit::Jobs, "running jobs"),
    (Limit::Cpus, "CPUs in use"),
    (Limit::Gpus, "GPUs in use"),
    (Limit::Nodes, "distinct nodes"),
    (Limit::Memory, "such as 64G"),
    (Limit::Time, "of one job, such as 12h"),
    (Limit::Queued, "jobs waiting for resources"),
    (Limit::Submitted, "all unfinished jobs"),
    (Limit::CpuSeconds, "CPUs × time left, such as 500h"),
    (Limit::GpuSeconds, "GPUs × time left"),
    (Limit::Pe, "processor equivalents"),
];

pub fn render(visit: &mut Visit, fields: Fields, hint: &str) -> Markup {
    let inventory = visit.ask::<Inventory>(Query::Inventory).unwrap_or_default();
    let offered =
        inventory.resources.iter().map(|(family, name)| format!("{}:{name}", family.key()));
    let filled = keys(fields.form).filter(|key| key.contains(':')).map(str::to_owned);
    let named: Set<_> = offered.take(MOST_OFFERED).chain(filled).collect();
    let rows = PLAIN.iter().map(|(limit, about)| (limit.key(), *about));
    let rows = rows.chain(named.into_iter().map(|key| (key, "")));
    let cells = |key: &str| {
        let [soft, hard] = boxes(key);
        html! {
            (fields.cell(&soft, &format!("{key}, soft"), ""))
            (fields.cell(&hard, &format!("{key}, hard"), ""))
            (fields.mistake(&soft))
            (fields.mistake(&hard))
        }
    };
    html! {
        fieldset.amounts {
            legend { "Limits" }
            p.hint { (message(hint)) " A job may pass a soft limit while there is room to spare." }
            div.amount.heads aria-hidden="true" {
                span {}
                span { "Soft" }
                span { "Hard" }
            }
            @for (key, about) in rows {
                div.amount {
                    span {
                        code { (key) }
                        " "
                        small { (about) }
                    }
                    (cells(&key))
                }
            }
            div.amount {
                ({
                    fields
                        .cell(OTHER, "Another limit", "another, such as licenses:matlab")
                })
                (cells(OTHER))
                (fields.mistake(OTHER))
            }
        }
    }
}
