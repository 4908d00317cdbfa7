//! An edit of the policy file: worked out under the file's lock, weighed, and then saved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use quota_policy::file::{self, Format, Texts};
use quota_policy::lockout::lockouts;
use quota_policy::policy::Policy;
use quota_policy::subset::Kind;
use quota_protocol::answer::{Diff, Source};

use super::edit::Change;
use super::locked::LockedFile;
use super::request::{Edit, parse};
use crate::parallel::both;
use crate::{names, slurm, source};

/// A reason to stop that an admin may overrule.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Doubt {
    #[error("there is no partition {0}")]
    Partition(String),
    /// The name service's complaint about a user or a group.
    #[error("{0}")]
    Name(String),
    #[error("{0}")]
    Controller(String),
}

pub struct Editor {
    pub path: PathBuf,
    /// The file is the cluster's policy, so the plugin is asked.
    is_live: bool,
    misgiving: Option<Doubt>,
}

/// It holds the file's lock until it is dropped.
pub struct Proposal {
    file: LockedFile,
    pub text: String,
    pub policy: Arc<Policy>,
    pub doubts: Vec<Doubt>,
    /// The plugin has said what becomes of the jobs.
    pub previewed: bool,
    pub diff: Diff,
}

/// The policy beside `slurm.conf`, which need not exist yet.
pub fn policy_path() -> Result<PathBuf> {
    let folder = slurm::conf_folder().context("no slurm.conf here; set SLURM_CONF")?;
    Ok(file::find(&folder)?.unwrap_or_else(|| folder.join(file::NAMES[0])))
}

impl Editor {
    /// Of `file`, or else of the cluster's policy. A dry run touches nothing on disk.
    /// `source` is what the controller has just said, if it has been asked.
    pub fn open(file: Option<&Path>, source: Option<&Source>, dry_run: bool) -> Result<Self> {
        let path = file.map_or_else(policy_path, |path| Ok(path.to_owned()))?;
        let misgiving = if file.is_none() { check_source(&path, source, dry_run)? } else { None };
        ensure!(
            Format::of(&path) == Format::Toml,
            "only TOML can be edited: convert it first, with `squota convert {}`",
            path.display()
        );
        Ok(Self { path, is_live: file.is_none(), misgiving: misgiving.map(Doubt::Controller) })
    }

    /// Fails with [`file::Faults`] if the policy is faulty, before the edit or after it.
    /// `parsed` gives the policy of a text that the caller has read already.
    pub fn propose(
        &self,
        edit: &Edit,
        parsed: impl FnOnce(&str) -> Option<Arc<Policy>>,
    ) -> Result<Proposal> {
        let file = LockedFile::open(&self.path)?;
        let old = parsed(&file.text).map_or_else(|| parse(&self.path, &file.text), Ok)?;
        let text = edit.apply(&self.path, &old, file.text.clone())?;
        let weigh = || {
            let policy = parse(&self.path, &text)?;
            // Against the file, which another admin's edit may have put ahead of the plugin.
            anyhow::Ok((lockouts(&old, &policy, names::identity), policy))
        };
        let preview = || self.is_live.then(|| slurm::preview(Texts::single(&self.path, &text)));
        let (weighed, preview) = both(weigh, preview);
        let (locked_out, policy) = weighed?;
        let mut doubts = match &preview {
            Some(Err(error)) => vec![Doubt::Controller(format!("{error:#}"))],
            Some(Ok(_)) => edit.unknown_names(),
            None => Vec::new(),
        };
        doubts.extend(self.misgiving.clone().filter(|it| !doubts.contains(it)));
        let preview = preview.and_then(Result::ok);
        let previewed = preview.is_some();
        let diff = Diff { locked_out, ..preview.unwrap_or_default() };
        Ok(Proposal { file, text, policy, doubts, previewed, diff })
    }
}

impl Proposal {
    pub fn old_text(&self) -> &str {
        &self.file.text
    }

    /// False, with nothing written, if someone who takes no lock has changed the file meanwhile.
    pub fn save(&self) -> Result<bool> {
        self.file.replace(&self.text)
    }
}

impl Edit {
    /// Among the names that the edit brings in.
    fn unknown_names(&self) -> Vec<Doubt> {
        let (people, partitions) = match self {
            Self::Rules { partitions, users, change: Change::Set(_) } => {
                (users.clone(), partitions.clone())
            }
            Self::Rules { users, change: Change::Amend(_, Some(new)), .. } => {
                (new.iter().filter(|who| !users.contains(who)).cloned().collect(), Vec::new())
            }
            Self::Limits(entry, settings) if !settings.limits.is_empty() => {
                let partition = entry.area.iter().filter(|area| area.kind == Kind::Partition);
                (Vec::from_iter(entry.who()), partition.map(|it| it.name.to_string()).collect())
            }
            _ => return Vec::new(),
        };
        let known = (!partitions.is_empty()).then(slurm::partitions).flatten();
        let is_unknown = |name: &String| known.as_ref().is_some_and(|it| !it.contains(name));
        let people = people.iter().filter_map(|who| Some(names::exists(who).err()?.to_string()));
        let partitions = partitions.into_iter().filter(is_unknown).map(Doubt::Partition);
        partitions.chain(people.map(Doubt::Name)).collect()
    }
}

/// Fails if the controller reads another file. Returns a doubt that an admin may overrule.
fn check_source(path: &Path, known: Option<&Source>, dry_run: bool) -> Result<Option<String>> {
    let source = match known.cloned().map_or_else(source::ask, Ok) {
        Ok(source) => source,
        // This host's file may be another cluster's.
        Err(error) if slurm::chosen_cluster().is_some() => return Err(error),
        Err(error) => return Ok(Some(format!("{error:#}"))),
    };
    let is_read =
        if dry_run { source::seems_read(&source, path) } else { source::is_read(&source, path)? };
    ensure!(
        is_read,
        "{}, not this host's {}; nothing was changed (run this there, or give --file)",
        source::describe(&source),
        path.display()
    );
    Ok(source.fault.map(|fault| format!("the edit would replace the policy in force: {fault}")))
}
