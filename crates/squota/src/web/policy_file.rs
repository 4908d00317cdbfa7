//! The policy file on this host: what it says, and whether whoever started us may edit it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::unistd::{AccessFlags, access};
use parking_lot::Mutex;
use quota_policy::file::{self, Faults, Format, Texts};
use quota_policy::policy::Policy;
use quota_protocol::answer::Source;

use crate::{rule, slurm, source};

pub struct PolicyFile {
    pub texts: Texts,
    pub policy: Result<Arc<Policy>, Faults>,
}

pub struct Standing {
    /// Only for those who may edit it and for operators, as `PrivateData` may hide its names.
    pub file: Option<Arc<PolicyFile>>,
    /// Why it cannot be edited here.
    pub read_only: Option<String>,
}

impl Standing {
    pub fn policy(&self) -> Option<&Arc<Policy>> {
        self.file.as_ref()?.policy.as_ref().ok()
    }

    pub fn policy_if_from(&self, text: &str) -> Option<Arc<Policy>> {
        let texts = self.file.as_ref()?.texts.files.values();
        self.policy().filter(|_| texts.map(|it| &**it).eq([text])).cloned()
    }

    pub fn may_edit(&self) -> bool {
        self.read_only.is_none()
    }
}

/// Parses the file again only when its text has changed.
#[derive(Default)]
pub struct LastParsed(Mutex<Option<Arc<PolicyFile>>>);

impl LastParsed {
    /// `source` is `None` while the controller does not answer.
    pub fn standing(&self, source: Option<&Source>) -> Standing {
        let closed = |cause| Standing { file: None, read_only: Some(cause) };
        let path = match rule::policy_path() {
            Ok(path) => path,
            Err(error) => return closed(format!("{error:#}")),
        };
        if let Some(source) = source.filter(|source| !source::seems_read(source, &path)) {
            return closed(format!("{}, so start squota web there", source::describe(source)));
        }
        if let Some(cluster) = slurm::chosen_cluster().filter(|_| source.is_none()) {
            return closed(format!("cluster {cluster} has not said which file it reads"));
        }
        let may_write = may_replace(&path);
        let may_see = may_write || source.is_some_and(|source| source.operator);
        let file = may_see.then(|| self.load(&path));
        let (format, shown) = (Format::of(&path), path.display());
        let read_only = match file.as_ref().map(|file| &file.policy) {
            _ if !may_write => Some(format!("you may not write {shown}")),
            _ if format != Format::Toml => Some(format!(
                "the policy is a {format} file, and only TOML can be edited. \
                 `squota convert {shown}` prints it as TOML"
            )),
            Some(Err(_)) => Some(format!("{shown} is faulty. Mend it in an editor")),
            _ => None,
        };
        Standing { file, read_only }
    }

    fn load(&self, path: &Path) -> Arc<PolicyFile> {
        let is_unchanged = |(path, text): (&PathBuf, &Arc<str>)| {
            fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
        };
        let is_current = |it: &Arc<PolicyFile>| {
            it.policy.is_ok() && it.texts.root == path && it.texts.files.iter().all(is_unchanged)
        };
        let mut last = self.0.lock();
        let file = last.take().filter(is_current).unwrap_or_else(|| {
            let is_absent = path.symlink_metadata().is_err();
            let loaded = if is_absent { Texts::single(path, "").load() } else { file::load(path) };
            Arc::new(PolicyFile { texts: loaded.texts, policy: loaded.policy.map(Arc::new) })
        });
        Arc::clone(last.insert(file))
    }
}

/// An edit locks the file, and renames a new one over it.
fn may_replace(path: &Path) -> bool {
    let real = path.canonicalize().ok();
    let folder = real.as_deref().unwrap_or(path).parent();
    folder.into_iter().chain(real.as_deref()).all(|it| access(it, AccessFlags::W_OK).is_ok())
}
