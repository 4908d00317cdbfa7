//! `quota.cfg`: the limits in a Maui configuration, early style and later.

mod lexer;
mod line;
mod names;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Findings, Place, Reader, Source};
use crate::policy::Policy;
use lexer::Statement;
use line::Line;
use settings::Settings;

/// Also stops a loop that goes through links or `..`.
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1000;

pub(super) fn read(source: &Arc<Source>, reader: &mut Reader, findings: &mut Findings) -> Policy {
    let mut files =
        Files { reader, findings, settings: Settings::default(), open: Vec::new(), includes: 0 };
    files.read(source);
    files.settings.into_policy(findings)
}

struct Files<'a, 'r> {
    reader: &'a mut Reader<'r>,
    findings: &'a mut Findings,
    settings: Settings,
    /// The chain of includes that is being read.
    open: Vec<PathBuf>,
    includes: usize,
}

impl Files<'_, '_> {
    fn read(&mut self, source: &Arc<Source>) {
        let text = source.text();
        let ends_a_line =
            |at: usize| matches!(text.as_bytes().get(at + 1), None | Some(b'\r' | b'\n'));
        // Otherwise the first comment would swallow the whole file.
        if let Some((at, _)) = text.match_indices('\r').find(|(at, _)| !ends_a_line(*at)) {
            let cause = "a line ends with a bare carriage return";
            self.findings.fault(source.place(at..at), cause).help("save with LF or CRLF endings");
            return;
        }
        self.open.push(source.path.clone());
        for statement in lexer::statements(text) {
            match statement {
                Statement::Include(file, span) => self.include(file, source.place(span)),
                Statement::Words(words) => {
                    let (settings, findings) = (&mut self.settings, &mut *self.findings);
                    Line { source, words: &words, settings, findings }.read();
                }
            }
        }
        self.open.pop();
    }

    fn include(&mut self, file: &str, place: Place) {
        if self.includes > MAX_INCLUDES || self.reader.is_spent() {
            return;
        }
        self.includes += 1;
        let path = place.source.path.parent().unwrap_or(Path::new("")).join(file);
        let opened = if self.open.contains(&path) {
            Err("includes itself, in a loop".to_owned())
        } else if self.open.len() > MAX_INCLUDE_DEPTH {
            self.includes = usize::MAX;
            Err(format!("is included in a loop, or more than {MAX_INCLUDE_DEPTH} deep"))
        } else if self.includes > MAX_INCLUDES {
            Err(format!("is past the limit of {MAX_INCLUDES} includes"))
        } else {
            self.reader.open(&path)
        };
        match opened {
            Ok(source) => self.read(&source),
            Err(cause) => _ = self.findings.fault(place, format!("`{file}` {cause}")),
        }
    }
}
