//! Writing a file under `StateSaveLocation`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

/// As JSON. The old file stays whole until the new one is on disk.
pub fn replace(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().prefix(".quota").tempfile_in(folder)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}
