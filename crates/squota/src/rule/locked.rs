//! Replaces the policy file in one step, one admin at a time.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use quota_policy::file::MAX_BYTES;
use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};

/// Beside its owner and mode, these may be what lets slurmctld read the file.
const ACCESS_ATTRIBUTES: [&str; 3] =
    ["system.posix_acl_access", "system.nfs4_acl", "security.selinux"];

pub struct LockedFile {
    /// With links resolved, so that a link stays one.
    path: PathBuf,
    /// `None` where there is no file yet.
    lock: Option<File>,
    pub text: String,
}

impl LockedFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::lock(path).with_context(|| format!("cannot edit {}", path.display()))
    }

    fn lock(path: &Path) -> Result<Self> {
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return Ok(Self { path: std::path::absolute(path)?, lock: None, text: String::new() });
        }
        let path = path.canonicalize()?;
        loop {
            // NFS grants an exclusive lock only to a writer.
            let file = File::options().read(true).write(true).open(&path)?;
            file.lock()?;
            let locked = file.metadata()?;
            ensure!(
                locked.is_file() && locked.len() <= MAX_BYTES as u64,
                "not a file of 8 MiB or less"
            );
            // Whoever had the lock has replaced the file.
            if fs::metadata(&path)?.ino() == locked.ino() {
                return Ok(Self { text: io::read_to_string(&file)?, lock: Some(file), path });
            }
        }
    }

    /// False if someone who takes no lock has written the file meanwhile.
    pub fn replace(&self, text: &str) -> Result<bool> {
        self.write(text).with_context(|| format!("cannot replace {}", self.path.display()))
    }

    fn write(&self, text: &str) -> Result<bool> {
        let folder = self.path.parent().context("it has no folder")?;
        let mut new = tempfile::Builder::new().prefix(".squota").tempfile_in(folder)?;
        new.write_all(text.as_bytes())?;
        let old = self.lock.as_ref().map(File::metadata).transpose()?;
        if let Some(old) = &old {
            fchown(&new, Some(old.uid()), Some(old.gid())).context("cannot keep its owner")?;
        }
        let mode = old.as_ref().map_or(Permissions::from_mode(0o644), fs::Metadata::permissions);
        new.as_file().set_permissions(mode)?;
        self.lock.iter().try_for_each(|old| copy_access(old, new.as_file()))?;
        new.as_file().sync_all()?;
        let persisted = match old {
            Some(_) if fs::read(&self.path)? != self.text.as_bytes() => return Ok(false),
            Some(_) => new.persist(&self.path),
            None => new.persist_noclobber(&self.path),
        };
        match persisted {
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            persisted => Ok(persisted.map(|_| true)?),
        }
    }
}

fn copy_access(old: &File, new: &File) -> Result<()> {
    for name in ACCESS_ATTRIBUTES {
        let [wanted, given] = [old, new].map(|file| {
            let mut value = vec![0_u8; 1 << 16];
            let length = fgetxattr(file, name, &mut value[..]).ok()?;
            value.truncate(length);
            Some(value)
        });
        if let Some(value) = wanted.filter(|it| Some(it) != given.as_ref()) {
            fsetxattr(new, name, &value, XattrFlags::empty())
                .with_context(|| format!("cannot keep its {name}"))?;
        }
    }
    Ok(())
}
