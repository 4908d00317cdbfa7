//! `squota rule set` and `squota rule delete`.

mod edit;
mod locked;
mod text;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use quota_policy::file::{self, Format, Texts, amount, nearest};
use quota_policy::limit::{Limit, Origin};
use quota_policy::policy::{Policy, Who};
use quota_policy::report::{Diff, Query, RuleRow, lockouts};
use serde::Serialize;

use crate::cli::RuleTarget;
use crate::diagnostics::sound;
use crate::output::{Output, to_stderr};
use crate::{names, show, slurm};
use edit::{Change, Settings};
use locked::LockedFile;

#[derive(Serialize)]
struct Effect {
    file: PathBuf,
    written: bool,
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
    let keys = Limit::ALL.map(Limit::key);
    let Some(limit) = Limit::ALL.into_iter().find(|limit| limit.key() == key) else {
        match nearest(key, keys) {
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

        let mut objections = Vec::new();
        let mut diff = Diff::default();
        if target.file.is_none() {
            match slurm::ask(&Query::Diff(loaded.texts)) {
                Ok(preview) => diff = preview,
                Err(error) => objections.push(format!("{error:#}")),
            }
            if matches!(change, Change::Set(_)) && objections.is_empty() {
                objections.extend(unknown_names(&users, &target.partition));
            }
        }
        // Against the file, which another admin's edit may have put ahead of the plugin.
        diff.locked_out = lockouts(&old, &new, names::identity);
        objections.extend(diff.locked_out.iter().map(|it| format!("this {}", show::lockout(it))));
        if !objections.is_empty() && !target.force && !target.dry_run {
            bail!("{}; nothing was changed (--force goes ahead)", objections.join("; "));
        }
        if let Some(unsure) = objections.get(..objections.len() - diff.locked_out.len()) {
            unsure.iter().for_each(|cause| to_stderr(&format!("squota: warning: {cause}\n")));
        }
        let written = !target.dry_run && text != file.text;
        if !written || file.replace(&text)? {
            break Effect { rules: rules_of(&new, &target.partition), file: path, written, diff };
        }
    };
    out.report(&effect, |effect| {
        let outcome = if effect.written { "Changed" } else { "Did not change" };
        let previewed = target.file.is_none() || !effect.diff.locked_out.is_empty();
        let diff = if previewed { show::diff(&effect.diff) } else { String::new() };
        format!(
            "{}{diff}{outcome} {}.\n",
            show::rules(&effect.rules, out.header),
            effect.file.display()
        )
    })
}

fn policy_path(target: &RuleTarget) -> Result<PathBuf> {
    let path = match &target.file {
        Some(path) => path.clone(),
        None => {
            let folder = slurm::conf_folder().context("no slurm.conf here; set SLURM_CONF")?;
            file::find(&folder)?.unwrap_or_else(|| folder.join(file::NAMES[0]))
        }
    };
    ensure!(
        Format::of(&path) == Format::Toml,
        "only TOML can be edited: convert it first, with `squota convert {}`",
        path.display()
    );
    Ok(path)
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
