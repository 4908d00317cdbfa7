//! The text of policy files, and places in it.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::MAX_BYTES;
use crate::limit::Origin;
use crate::{Map, Set};

/// A policy file and the files that it includes, as they were read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Texts {
    pub root: PathBuf,
    pub files: Map<PathBuf, Arc<str>>,
}

impl Texts {
    pub fn single(path: impl AsRef<Path>, text: &str) -> Self {
        let root = path.as_ref().to_owned();
        Self { files: Map::from_iter([(root.clone(), text.into())]), root }
    }
}

pub struct Source {
    pub path: PathBuf,
    name: Arc<str>,
    text: Arc<str>,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(path: &Path, text: &str) -> Arc<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Arc::new(Self {
            path: path.to_owned(),
            name: path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into(),
            line_starts: [0].into_iter().chain(text.match_indices('\n').map(|m| m.0 + 1)).collect(),
            text: text.into(),
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line, from 1, that holds this byte.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The bytes of a line, without its ending.
    pub fn line_span(&self, line: usize) -> Range<usize> {
        let start_of = |index| self.line_starts.get(index).copied().unwrap_or(self.text.len());
        let start = start_of(line.saturating_sub(1));
        start..start + self.text[start..start_of(line)].trim_end_matches(['\r', '\n']).len()
    }

    pub(super) fn origin(&self, offset: usize) -> Origin {
        Origin { file: self.name.clone(), line: self.line_of(offset) as u32 }
    }

    pub fn place(self: &Arc<Self>, span: Range<usize>) -> Place {
        let start = self.text.floor_char_boundary(span.start);
        let end = self.text.ceil_char_boundary(span.end.max(start));
        Place { source: self.clone(), span: Some(start..end) }
    }
}

#[derive(Clone)]
pub struct Place {
    pub source: Arc<Source>,
    /// In bytes. `None` is the file as a whole.
    pub span: Option<Range<usize>>,
}

impl Place {
    pub fn file(path: &Path) -> Self {
        Self { source: Source::new(path, ""), span: None }
    }

    pub fn line(&self) -> Option<usize> {
        Some(self.source.line_of(self.span.as_ref()?.start))
    }

    /// In characters, from 1.
    pub fn column(&self) -> Option<usize> {
        let before = self.source.line_span(self.line()?).start..self.span.as_ref()?.start;
        Some(self.source.text[before].chars().count() + 1)
    }

    pub(super) fn origin(&self) -> Origin {
        self.source.origin(self.span.as_ref().map_or(0, |span| span.start))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.name)?;
        self.line().map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Reads the files of one policy, within [`MAX_BYTES`] between them.
pub(super) struct Reader<'a> {
    read: &'a dyn Fn(&Path) -> io::Result<Arc<str>>,
    bytes: usize,
    pub paths: Set<PathBuf>,
    pub files: Map<PathBuf, Arc<str>>,
}

impl<'a> Reader<'a> {
    pub fn new(read: &'a dyn Fn(&Path) -> io::Result<Arc<str>>) -> Self {
        Self { read, bytes: 0, paths: Set::default(), files: Map::default() }
    }

    pub fn is_spent(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub fn open(&mut self, path: &Path) -> Result<Arc<Source>, String> {
        self.paths.insert(path.to_owned());
        let text = (self.read)(path).map_err(|error| format!("cannot be read: {error}"))?;
        self.bytes += text.len();
        if self.is_spent() {
            return Err(format!(
                "makes the policy larger than the limit of {} MiB",
                MAX_BYTES >> 20
            ));
        }
        if text.contains('\0') {
            return Err("holds NUL bytes; save it as UTF-8 text".to_owned());
        }
        let source = Source::new(path, &text);
        self.files.insert(path.to_owned(), text);
        Ok(source)
    }
}

pub(super) fn read_file(path: &Path) -> io::Result<Arc<str>> {
    // Opening a FIFO would block the controller's thread.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
