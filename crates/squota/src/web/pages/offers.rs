//! Users and groups to suggest for what has been typed.

use std::sync::LazyLock;

use quota_policy::policy::Who;

use crate::names;
use crate::web::form::Form;

const MOST: usize = 20;

/// Listed once, as that is hard on a directory. A name that is not offered can still be typed.
static LISTED: LazyLock<Vec<Who>> = LazyLock::new(|| names::listed().into_iter().collect());

/// `kind` is `user`, `group`, or `who` for either as a rule writes them, and `*`.
pub fn json(query: &Form) -> String {
    let spell = |who: &Who| match (query.get("kind"), who) {
        ("who", _) => Some(who.to_string()),
        ("user", Who::User(name)) | ("group", Who::Group(name)) => Some(name.clone()),
        _ => None,
    };
    let typed = query.get("q").to_lowercase();
    let names = LISTED.iter().chain([&Who::Everyone]).filter_map(spell);
    let mut found: Vec<_> = names.filter(|name| name.to_lowercase().contains(&typed)).collect();
    found.sort_by_cached_key(|name| (name.to_lowercase().find(&typed), name.clone()));
    found.truncate(MOST);
    serde_json::Value::from(found).to_string()
}
