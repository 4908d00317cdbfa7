//! Reads `quota.toml`, `quota.json` and `quota.cfg` into a [`Policy`], and writes one as TOML.

pub mod amount;
mod fault;
mod format;
mod maui;
mod schema;
mod source;
mod tree;
mod write;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use fault::{Fault, Faults, nearest};
pub use format::Format;
pub use source::{Place, Source, Texts};
pub use write::{bound_to_toml, rule_to_toml, to_toml};

use crate::policy::Policy;
use fault::Findings;
use source::Reader;

/// What the policy may be called, beside `slurm.conf`.
pub const NAMES: [&str; 3] = ["quota.toml", "quota.json", "quota.cfg"];

/// The largest policy, includes and all: some 100,000 rules.
pub const MAX_BYTES: usize = 8 << 20;

/// All that reading a policy found.
#[derive(Debug)]
pub struct Loaded {
    pub policy: Result<Policy, Faults>,
    /// What is written there but has no effect.
    pub warnings: Vec<Fault>,
    /// Enough to load the same policy again, elsewhere or later.
    pub texts: Texts,
    /// Every file that was asked for, readable or not.
    pub paths: Vec<PathBuf>,
}

/// The policy file in Slurm's configuration folder, if there is one.
pub fn find(folder: &Path) -> Result<Option<PathBuf>, Faults> {
    // A dangling link or a closed folder is a policy that cannot be read, not the lack of one.
    let present = |name: &&str| {
        !folder.join(name).symlink_metadata().is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
    };
    match NAMES.into_iter().filter(present).collect::<Vec<_>>().as_slice() {
        [] => Ok(None),
        [name] => Ok(Some(folder.join(name))),
        [first, ..] if !folder.join(".").exists() => Ok(Some(folder.join(first))),
        [first, others @ ..] => {
            let cause = format!("there is also a {}; keep one policy file", others.join(" and a "));
            Err(Faults(vec![Fault::new(Place::file(&folder.join(first)), cause)]))
        }
    }
}

/// Loads a policy from disk, in the [`Format`] of its name.
pub fn load(path: &Path) -> Loaded {
    load_through(path, Format::of(path), Reader::new(&source::read_file))
}

impl Texts {
    /// Loads the policy without touching the disk.
    pub fn load(&self) -> Loaded {
        self.load_as(Format::of(&self.root))
    }

    fn load_as(&self, format: Format) -> Loaded {
        let read =
            |path: &Path| self.files.get(path).cloned().ok_or(io::ErrorKind::NotFound.into());
        load_through(&self.root, format, Reader::new(&read))
    }
}

pub fn parse_toml(name: &str, text: &str) -> Result<Policy, Faults> {
    Texts::single(name, text).load_as(Format::Toml).policy
}

fn read_as(
    format: Format,
    source: &Arc<Source>,
    reader: &mut Reader,
    found: &mut Findings,
) -> Policy {
    let policy = match format {
        Format::Maui => maui::read(source, reader, found),
        Format::Toml => schema::read(source, tree::from_toml, found),
        Format::Json => schema::read(source, tree::from_json, found),
    };
    // Maui's syntax skips what it does not know, so another format can pass for it without a fault.
    let failed =
        !found.faults.is_empty() || (format == Format::Maui && policy.limits().next().is_none());
    if (failed || format == Format::Maui)
        && let Some(foreign) = format.foreign_line(source)
    {
        match failed {
            true => *found = Findings { faults: vec![foreign], warnings: Vec::new() },
            false => found.warnings.push(foreign),
        }
    }
    policy
}

fn load_through(path: &Path, format: Format, mut reader: Reader) -> Loaded {
    let mut findings = Findings::default();
    let policy = match reader.open(path) {
        Ok(source) => read_as(format, &source, &mut reader, &mut findings),
        Err(cause) => {
            findings.faults.push(Fault::new(Place::file(path), cause));
            Policy::default()
        }
    };
    let Findings { mut faults, mut warnings } = findings;
    for found in [&mut faults, &mut warnings] {
        found.sort_by_key(|Fault { place, .. }| {
            (reader.paths.get_index_of(&place.source.path), place.span.clone().map(|at| at.start))
        });
    }
    Loaded {
        policy: if faults.is_empty() { Ok(policy) } else { Err(Faults(faults)) },
        warnings,
        texts: Texts { root: path.to_owned(), files: reader.files },
        paths: reader.paths.into_iter().collect(),
    }
}
