//! `squota rule set` and `squota rule delete`, and the editing that `squota web` shares with them.

mod edit;
mod entry;
mod keys;
mod list;
mod locked;
mod proposal;
mod request;
mod text;

use std::path::PathBuf;

use annotate_snippets::Level;
use anyhow::{Result, bail};
use quota_policy::file::{Faults, amount};
use quota_policy::policy::{Policy, Who};
use quota_protocol::answer::{Diff, RuleRow};
use serde::Serialize;

pub use edit::{Change, Settings};
pub use entry::Entry;
pub use proposal::{Doubt, Editor, Proposal, policy_path};
pub use request::Edit;

use crate::cli::RuleTarget;
use crate::output::{Output, Reported, to_stderr};
use crate::{diagnostics, show};

#[derive(Serialize)]
struct Effect {
    file: PathBuf,
    written: bool,
    /// The plugin has said what becomes of the jobs.
    previewed: bool,
    /// The partitions' rules after the change.
    rules: Vec<RuleRow>,
    #[serde(flatten)]
    diff: Diff,
}

pub fn set(target: &RuleTarget, words: &[String], out: Output) -> Result<()> {
    let mut settings = Settings::default();
    for word in words {
        add_setting(&mut settings, word)?;
    }
    apply(target, Change::Set(settings), out)
}

pub fn delete(target: &RuleTarget, out: Output) -> Result<()> {
    apply(target, Change::Delete, out)
}

fn add_setting(settings: &mut Settings, word: &str) -> Result<()> {
    if let Some(note) = word.strip_prefix("note=") {
        settings.note = Some(note.to_owned());
    } else {
        let (limit, bound) = amount::setting(word).map_err(anyhow::Error::msg)?;
        settings.limits.set(limit, bound);
    }
    Ok(())
}

fn apply(target: &RuleTarget, change: Change, out: Output) -> Result<()> {
    let editor = Editor::open(target.file.as_deref(), None, target.dry_run)?;
    let users = target.users.iter().map(|word| Who::from(word.trim())).collect();
    let edit = Edit::Rules { partitions: target.partition.clone(), users, change };
    // Tried again if somebody saves the file from an editor meanwhile.
    let effect = loop {
        let proposal = editor.propose(&edit, |_| None).map_err(with_carets)?;
        let Proposal { doubts, diff: Diff { locked_out, .. }, .. } = &proposal;
        let harmless = target.dry_run || (doubts.is_empty() && locked_out.is_empty());
        if !harmless && !target.force {
            let locks = locked_out.iter().map(|it| format!("this {}", show::lockout(it)));
            let objections: Vec<_> = doubts.iter().map(Doubt::to_string).chain(locks).collect();
            bail!("{}; nothing was changed (--force goes ahead)", objections.join("; "));
        }
        doubts.iter().for_each(|doubt| to_stderr(&format!("squota: warning: {doubt}\n")));
        let written = !target.dry_run && proposal.text != proposal.old_text();
        if !written || proposal.save()? {
            break Effect {
                file: editor.path,
                written,
                previewed: proposal.previewed,
                rules: rules_of(&proposal.policy, &target.partition),
                diff: proposal.diff,
            };
        }
    };
    out.report(&effect, |Effect { file, written, previewed, rules, diff }| {
        let known = *previewed || !diff.locked_out.is_empty();
        let diff = if known { show::diff(diff) } else { String::new() };
        let outcome = if *written { "Changed" } else { "Did not change" };
        format!("{}{diff}{outcome} {}.\n", show::rules(rules, out.header), file.display())
    })
}

fn with_carets(error: anyhow::Error) -> anyhow::Error {
    let Some(Faults(faults)) = error.downcast_ref() else { return error };
    to_stderr(&diagnostics::render(&Level::ERROR, faults));
    Reported.into()
}

pub fn rules_of(policy: &Policy, partitions: &[String]) -> Vec<RuleRow> {
    let mut rows = Vec::new();
    for name in partitions {
        let rules = policy.rules.iter().filter(|rule| rule.partitions.contains(name));
        let own: Vec<_> = rules.map(|rule| RuleRow::of(name, rule)).collect();
        rows.extend(if own.is_empty() { vec![RuleRow::automatic(name)] } else { own });
    }
    rows
}
