//! `squota rule set` and `squota rule delete`.

mod edit;
mod locked;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use quota_policy::file::{self, Format, Texts, amount, nearest};
use quota_policy::limit::{Limit, Origin};
use quota_policy::lockout::lockouts;
use quota_policy::policy::{Policy, Who};
use quota_protocol::answer::{Diff, RuleRow};
use serde::Serialize;

use crate::cli::RuleTarget;
use crate::diagnostics::sound;
use crate::output::{Output, to_stderr};
use crate::{names, show, slurm, source};
use edit::{Change, Settings};
use locked::LockedFile;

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
    apply(target, &Change::Set(settings), out)
}

pub fn delete(target: &RuleTarget, out: Output) -> Result<()> {
    apply(target, &Change::Delete, out)
}

fn add_setting(settings: &mut Settings, word: &str) -> Result<()> {
    let (key, value) =
        word.split_once('=').with_context(|| format!("`{word}` is not LIMIT=VALUE"))?;
    if key == "note" {
        settings.note = Some(value.to_owned());
        return Ok(());
    }
    let keys = Limit::keys();
    let Some(limit) = Limit::from_key(key) else {
        match nearest(key, keys.iter().map(String::as_str)) {
            Some(near) => bail!("there is no limit `{key}`; did you mean `{near}`?"),
            None => bail!("there is no limit `{key}`; the limits are {}", keys.join(", ")),
        }
    };
    let (soft, hard) = value.split_once(',').unwrap_or(("unlimited", value));
    let bound = amount::parse(limit, soft).and_then(|soft| {
        amount::bound(limit, soft, amount::parse(limit, hard)?, Origin::default())
    });
    settings.limits.set(limit, bound.map_err(anyhow::Error::msg)?);
    Ok(())
}

fn apply(target: &RuleTarget, change: &Change, out: Output) -> Result<()> {
    let path = policy_path(target)?;
    let misgiving = if target.file.is_none() { check_source(&path, target)? } else { None };
    ensure!(
        Format::of(&path) == Format::Toml,
        "only TOML can be edited: convert it first, with `squota convert {}`",
        path.display()
    );
    let users: Vec<_> = target.users.iter().map(|word| Who::from(word.trim())).collect();
    // Tried again if somebody saves the file from an editor meanwhile.
    let effect = loop {
        let file = LockedFile::open(&path)?;
        let old = sound(&Texts::single(&path, &file.text).load())?;
        let mut text = file.text.clone();
        for partition in &target.partition {
            text = edit::apply(&path, text, partition, &users, change)?;
        }
        let loaded = Texts::single(&path, &text).load();
        let new = sound(&loaded)?;

        let preview = target.file.is_none().then(|| slurm::preview(loaded.texts));
        let mut doubts = match (&preview, change) {
            (Some(Err(error)), _) => vec![format!("{error:#}")],
            (Some(Ok(_)), Change::Set(_)) => unknown_names(&users, &target.partition),
            _ => Vec::new(),
        };
        doubts.extend(misgiving.clone().filter(|it| !doubts.contains(it)));
        let preview = preview.and_then(Result::ok);
        // Against the file, which another admin's edit may have put ahead of the plugin.
        let locked_out = lockouts(&old, &new, names::identity);
        let harmless = target.dry_run || (doubts.is_empty() && locked_out.is_empty());
        if !harmless && !target.force {
            let locks = locked_out.iter().map(|it| format!("this {}", show::lockout(it)));
            let objections: Vec<_> = doubts.into_iter().chain(locks).collect();
            bail!("{}; nothing was changed (--force goes ahead)", objections.join("; "));
        }
        doubts.iter().for_each(|doubt| to_stderr(&format!("squota: warning: {doubt}\n")));
        let written = !target.dry_run && text != file.text;
        if !written || file.replace(&text)? {
            break Effect {
                file: path,
                written,
                previewed: preview.is_some(),
                rules: rules_of(&new, &target.partition),
                diff: Diff { locked_out, ..preview.unwrap_or_default() },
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

fn policy_path(target: &RuleTarget) -> Result<PathBuf> {
    if let Some(path) = &target.file {
        return Ok(path.clone());
    }
    let folder = slurm::conf_folder().context("no slurm.conf here; set SLURM_CONF")?;
    Ok(file::find(&folder)?.unwrap_or_else(|| folder.join(file::NAMES[0])))
}

/// Fails if the controller reads another file. Returns a doubt that `--force` overrides.
fn check_source(path: &Path, target: &RuleTarget) -> Result<Option<String>> {
    let source = match source::ask() {
        Ok(source) => source,
        Err(error) => return Ok(Some(format!("{error:#}"))),
    };
    let is_read = if target.dry_run {
        source::seems_read(&source, path)
    } else {
        source::is_read(&source, path)?
    };
    ensure!(
        is_read,
        "{}, not this host's {}; nothing was changed (run this there, or give --file)",
        source::describe(&source),
        path.display()
    );
    Ok(source.fault.map(|fault| format!("the edit would replace the policy in force: {fault}")))
}

fn unknown_names(users: &[Who], partitions: &[String]) -> Vec<String> {
    let known = slurm::partitions();
    let unknown =
        partitions.iter().filter(|name| known.as_ref().is_some_and(|it| !it.contains(name)));
    let people = users.iter().filter_map(|who| Some(names::exists(who).err()?.to_string()));
    unknown.map(|name| format!("there is no partition {name}")).chain(people).collect()
}

fn rules_of(policy: &Policy, partitions: &[String]) -> Vec<RuleRow> {
    let mut rows = Vec::new();
    for name in partitions {
        let rules = policy.rules.iter().filter(|rule| rule.partitions.contains(name));
        let own: Vec<_> = rules.map(|rule| RuleRow::of(name, rule)).collect();
        rows.extend(if own.is_empty() { vec![RuleRow::automatic(name)] } else { own });
    }
    rows
}
