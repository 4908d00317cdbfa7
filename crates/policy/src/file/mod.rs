//! Reads `quota.toml`, `quota.json` and `quota.cfg` into a [`Policy`], and writes one as TOML.

pub mod amount;
mod fault;
mod maui;
mod schema;
mod source;
mod tree;
mod write;

use std::io;
use std::path::{Path, PathBuf};

pub use fault::{Fault, Faults, nearest};
pub use source::{Place, Source, Texts};
pub use write::{bound_to_toml, rule_to_toml, to_toml};

use crate::policy::Policy;
use fault::Findings;
use source::Reader;

/// What the policy may be called, beside `slurm.conf`.
pub const NAMES: [&str; 3] = ["quota.toml", "quota.json", "quota.cfg"];

/// The largest policy, includes and all: some 100,000 rules.
pub const MAX_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Toml,
    Json,
    Maui,
}

impl Format {
    /// By the last known extension in the name, so that `maui.cfg.old` is Maui's. Otherwise TOML.
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let known = name.rsplit('.').find_map(|extension| match extension {
            "toml" => Some(Self::Toml),
            "json" => Some(Self::Json),
            "cfg" => Some(Self::Maui),
            _ => None,
        });
        known.unwrap_or(Self::Toml)
    }
}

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

fn load_through(path: &Path, format: Format, mut reader: Reader) -> Loaded {
    let mut findings = Findings::default();
    let policy = match (reader.open(path), format) {
        (Ok(source), Format::Maui) => maui::read(&source, &mut reader, &mut findings),
        (Ok(source), Format::Toml) => schema::read(&source, tree::from_toml, &mut findings),
        (Ok(source), Format::Json) => schema::read(&source, tree::from_json, &mut findings),
        (Err(cause), _) => {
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
