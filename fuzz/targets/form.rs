//! A form of `squota web` on the first line, and the policy that it edits on the others.
#![no_main]
// squota is no library, so its files are compiled in here, and not all of each is used.
#![allow(dead_code)]

#[path = "../../crates/squota/src/rule"]
mod rule {
    mod edit;
    mod entry;
    mod keys;
    mod list;
    mod request;
    mod text;

    pub use edit::{Change, Settings};
    pub use entry::Entry;
    pub use request::{Edit, parse};
}

#[path = "../../crates/squota/src/web"]
mod web {
    pub mod form;
    pub mod pages {
        pub mod amounts;
        pub mod edit {
            pub mod fields;
        }
    }
}

/// A name service that knows nobody, so that an input fails alike on every host.
mod names {
    use quota_policy::identity::{Identity, Named};

    pub fn identity(_: &str) -> Option<Identity> {
        None
    }

    pub fn group(name: &str) -> anyhow::Result<Named> {
        anyhow::bail!("there is no group {name}")
    }
}

use quota_policy::file::{Texts, to_toml};
use web::form::Form;
use web::pages::edit::fields;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (line, rest) =
        bytes.split_at(bytes.iter().position(|&it| it == b'\n').unwrap_or(bytes.len()));
    let mut form = Form::parse(line);
    assert!(Form::parse(form.encoded().as_bytes()).fields().eq(form.fields()));

    let (path, text) =
        ("quota.toml".as_ref(), String::from_utf8_lossy(rest.get(1..).unwrap_or(rest)));
    let Ok(old) = rule::parse(path, &text) else { return };
    if let Some(now) = fields::current(&old, &form) {
        // A form that is sent back as it was filled in changes no line.
        let untouched = now.clone().with("mode", "edit").with("was", now.encoded());
        let same = fields::edit(&untouched).ok().map(|it| it.apply(path, &old, text.to_string()));
        assert!(
            same.and_then(Result::ok)
                .is_none_or(|it| it.replace('\r', "").lines().eq(text.replace('\r', "").lines()))
        );
        if !form.get("mode").is_empty() {
            form = fields::merged(&form, &now);
        }
    }

    let Ok(edit) = fields::edit(&form) else { return };
    let Ok(new) = edit.apply(path, &old, text.to_string()) else { return };
    match Texts::single(path, &new).load().policy {
        Err(faults) => assert!(!fields::blame(&form, &faults).is_empty()),
        // Whatever is typed, it reaches only the kind of thing that the form is for.
        Ok(mut new) => {
            if fields::is_rule(&form) {
                new.rules.clone_from(&old.rules);
            } else {
                (new.cluster, new.subsets) = (old.cluster.clone(), old.subsets.clone());
                new.named_groups.clone_from(&old.named_groups);
            }
            assert_eq!(to_toml(&new), to_toml(&old));
        }
    }
});
