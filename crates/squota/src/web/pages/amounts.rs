//! The soft and hard limits of a form, in the fields `soft.KEY` and `hard.KEY`.

use quota_policy::Set;
use quota_policy::file::{amount, bound_to_toml};
use quota_policy::limit::{Bound, Limit, Limits, Origin};

use crate::rule::Settings;
use crate::web::form::{Form, Mistakes};

/// The last row, whose key is typed in a field of this name.
pub const OTHER: &str = "other";

pub fn boxes(key: &str) -> [String; 2] {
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

pub fn keys(form: &Form) -> impl Iterator<Item = &str> {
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
