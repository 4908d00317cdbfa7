//! Policy files, from their text to the policy or the faults.

mod amounts;
mod documents;
mod formats;
mod json;
mod maui;
mod subsets;
mod toml;

use quota_policy::file::{Texts, to_toml};

/// The policy that a file amounts to, as TOML on one line.
#[track_caller]
fn meaning(name: &str, text: &str) -> String {
    let toml = to_toml(&Texts::single(name, text).load().policy.unwrap());
    let lines = toml.lines().filter(|line| !line.is_empty() && *line != "on_limit = \"reject\"");
    lines.collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn faults(name: &str, text: &str) -> String {
    Texts::single(name, text).load().policy.expect_err(text).to_string()
}

#[track_caller]
fn assert_fault(name: &str, text: &str, expected: &str) {
    let found = faults(name, text);
    assert!(found.contains(expected), "{text:?} gave {found:?}, not {expected:?}");
}
