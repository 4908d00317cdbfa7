//! The three formats, told apart by a file's name.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Fault, Source, maui, schema};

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
        let all = [Self::Toml, Self::Json, Self::Maui];
        let known = |extension| all.into_iter().find(|format| format.extension() == extension);
        name.rsplit('.').find_map(known).unwrap_or(Self::Toml)
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Toml => "toml",
            Self::Json => "json",
            Self::Maui => "cfg",
        }
    }

    /// The first line that only another format would have.
    pub(super) fn foreign_line(self, source: &Arc<Source>) -> Option<Fault> {
        let lines = (1..=source.text().lines().count()).map(|line| source.line_span(line));
        let lines = lines.map(|span| (source.text()[span.clone()].trim_start(), span));
        let code = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        let (other, span) = code.enumerate().find_map(|(index, (line, span))| {
            Some((Self::of_line(line, index == 0).filter(|other| *other != self)?, span))
        })?;
        let cause = format!("this is {other} syntax, but the file's name has it read as {self}");
        let mut fault = Fault::new(source.place(span), cause);
        fault.help(format!("write it as {self}, or end the name in .{}", other.extension()));
        Some(fault)
    }

    fn of_line(line: &str, is_first: bool) -> Option<Self> {
        let key = line.trim_start_matches('[');
        let end = key.find(|c: char| !c.is_ascii_alphabetic() && c != '_').unwrap_or(key.len());
        let (word, rest) = key.split_at(end);
        if is_first && line.starts_with('{') {
            Some(Self::Json)
        } else if schema::TOP_KEYS.contains(&word) && rest.trim_start().starts_with(['.', '=', ']'])
        {
            Some(Self::Toml)
        } else {
            // `onlimit = "hold"` is a slip in TOML.
            (key == line && maui::sets_limits(word) && !rest.contains('"')).then_some(Self::Maui)
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Toml => "TOML",
            Self::Json => "JSON",
            Self::Maui => "Maui",
        })
    }
}
