//! `quota.cfg`: the limits in a Maui configuration, early style and later.

mod lexer;
mod line;
mod names;
mod settings;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Findings, Reader, Source};
use crate::policy::Policy;
use lexer::{Include, Statement};
use line::Line;
pub(super) use names::sets_limits;
use settings::Settings;

/// Also stops a loop that goes through links or `..`.
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1000;

pub(super) fn read(source: &Arc<Source>, reader: &mut Reader, findings: &mut Findings) -> Policy {
    let queue = VecDeque::from([(source.clone(), Vec::new())]);
    let mut files = Files { reader, findings, settings: Settings::default(), queue, includes: 0 };
    while let Some((source, chain)) = files.queue.pop_front() {
        files.read(&source, chain);
    }
    files.settings.into_policy(findings)
}

struct Files<'a, 'r> {
    reader: &'a mut Reader<'r>,
    findings: &'a mut Findings,
    settings: Settings,
    /// An included file goes after all that is there so far. Each has the files that led to it.
    queue: VecDeque<(Arc<Source>, Vec<PathBuf>)>,
    includes: usize,
}

impl Files<'_, '_> {
    fn read(&mut self, source: &Arc<Source>, mut chain: Vec<PathBuf>) {
        let text = source.text();
        let ends_a_line =
            |at: usize| matches!(text.as_bytes().get(at + 1), None | Some(b'\r' | b'\n'));
        // Otherwise the first comment would swallow the whole file.
        if let Some((at, _)) = text.match_indices('\r').find(|(at, _)| !ends_a_line(*at)) {
            let cause = "a line ends with a bare carriage return";
            self.findings.fault(source.place(at..at), cause).help("save with LF or CRLF endings");
            return;
        }
        chain.push(source.path.clone());
        for statement in lexer::statements(text) {
            match statement {
                Statement::Include(include) => self.include(source, include, &chain),
                Statement::Miscased(span) => self
                    .findings
                    .warn(source.place(span), "this is a comment, so the file is not read")
                    .help("write #INCLUDE in capitals"),
                Statement::Words(words) => {
                    let (settings, findings) = (&mut self.settings, &mut *self.findings);
                    Line { source, words: &words, settings, findings }.read();
                }
            }
        }
    }

    fn include(&mut self, source: &Arc<Source>, include: Include, chain: &[PathBuf]) {
        let Include { file, span, starts_line } = include;
        if self.includes > MAX_INCLUDES || self.reader.is_spent() {
            return;
        }
        self.includes += 1;
        let path = source.path.parent().unwrap_or(Path::new("")).join(file);
        let opened = if chain.contains(&path) {
            Err("includes itself, in a loop".to_owned())
        } else if chain.len() > MAX_INCLUDE_DEPTH {
            self.includes = usize::MAX;
            Err(format!("is included in a loop, or more than {MAX_INCLUDE_DEPTH} deep"))
        } else if self.includes > MAX_INCLUDES {
            Err(format!("is included in a loop, or past the limit of {MAX_INCLUDES} includes"))
        } else {
            self.reader.open(&path)
        };
        let is_fault = starts_line || self.includes > MAX_INCLUDES || self.reader.is_spent();
        match opened.map_err(|cause| format!("`{file}` {cause}")) {
            Ok(included) => self.queue.push_back((included, chain.to_vec())),
            Err(cause) if is_fault => _ = self.findings.fault(source.place(span), cause),
            Err(cause) => _ = self.findings.warn(source.place(span), cause),
        }
    }
}
