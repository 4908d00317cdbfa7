//! The table of soft and hard limits in a form. Its fields are `soft.KEY` and `hard.KEY`.

use maud::{Markup, html};
use quota_policy::Set;
use quota_policy::file::{amount, bound_to_toml};
use quota_policy::limit::{Bound, Limit, Limits, Origin};
use quota_protocol::answer::Inventory;
use quota_protocol::query::Query;

use crate::rule::Settings;
use crate::web::form::{Form, Mistakes};
use crate::web::visit::Visit;
use crate::web::widgets::{Fields, message};

/// The last row, whose key is typed in a field of this name.
const OTHER: &str = "other";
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

fn boxes(key: &str) -> [String; 2] {
    [format!("soft.{key}"), format!("hard.{key}")]
}

/// Exactly, as the file would have it.
fn spelt(limit: Limit, amount: Option<u64>) -> String {
    let alone = Bound { soft: None, hard: amount, origin: Origin::default() };
    bound_to_toml(limit, &alone).replace('"', "")
}

pub fn fill(form: Form, limits: &Limits) -> Form {
    limits.iter().fold(form, |form, (limit, &Bound { soft, hard, .. })| {
        let [soft_box, hard_box] = boxes(&limit.key());
        let form = if soft.is_some() { form.with(&soft_box, spelt(limit, soft)) } else { form };
        if soft.is_some() && hard.is_none() {
            form
        } else {
            form.with(&hard_box, spelt(limit, hard))
        }
    })
}

/// As on a command line.
pub fn words(limits: &Limits) -> Vec<String> {
    let word = |(limit, bound): (Limit, &Bound)| {
        format!("{}={},{}", limit.key(), spelt(limit, bound.soft), spelt(limit, bound.hard))
    };
    limits.iter().map(word).collect()
}

/// The limit that a key names, or what `LIMIT=VALUE` would say of it.
fn named(key: &str) -> Result<Limit, String> {
    amount::setting(&format!("{key}=unlimited")).map(|(limit, _)| limit)
}

fn keys(form: &Form) -> impl Iterator<Item = &str> {
    form.fields().filter_map(|(name, _)| name.strip_prefix("soft.").or(name.strip_prefix("hard.")))
}

/// The limits in which `form` differs from `was`.
pub fn changes(form: &Form, was: &Form, mistakes: &mut Mistakes) -> Settings {
    let mut settings = Settings::default();
    for key in keys(form).chain(keys(was)).collect::<Set<_>>() {
        let names = boxes(key);
        let [typed, before] = [form, was].map(|it| names.each_ref().map(|name| it.get(name)));
        let limit = match key {
            _ if typed == before => continue,
            OTHER => mistakes.check(OTHER, named(form.get(OTHER))),
            _ => mistakes.check("", named(key)),
        };
        let Some(limit) = limit else { continue };
        if typed == ["", ""] {
            settings.removed.push(limit);
            continue;
        }
        let [soft, hard] = [0, 1].map(|at| match typed[at] {
            "" => Some(None),
            text => mistakes.check(&names[at], amount::parse(limit, text)),
        });
        let bound = soft.zip(hard).and_then(|(soft, hard)| {
            mistakes.check(&names[0], amount::bound(limit, soft, hard, Origin::default()))
        });
        match bound {
            Some(_) if settings.limits.get(limit).is_some() => {
                mistakes.add(OTHER, format!("`{}` is set above", limit.key()));
            }
            Some(bound) => settings.limits.set(limit, bound),
            None => {}
        }
    }
    if form.optional(OTHER).is_some() && keys(form).all(|key| key != OTHER) {
        mistakes.add(&boxes(OTHER)[1], "give it an amount");
    }
    settings.removed.retain(|limit| settings.limits.get(*limit).is_none());
    settings
}

pub fn table(visit: &mut Visit, fields: Fields, hint: &str) -> Markup {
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
