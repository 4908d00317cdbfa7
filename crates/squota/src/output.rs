//! Standard output and error. Colours are dropped off a terminal, and under `NO_COLOR`.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub header: bool,
}

impl Output {
    pub fn report<T: Serialize>(
        self,
        report: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        let written = match self.json {
            true => writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(report)?),
            false => anstream::stdout().write_all(for_people(report).as_bytes()),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write the output"),
        }
    }
}

pub fn to_stderr(text: &str) {
    // There is nowhere left to report a failure.
    _ = anstream::stderr().write_all(text.as_bytes());
}

/// A failure whose causes have been printed already.
#[derive(Debug, thiserror::Error)]
#[error("see above")]
pub struct Reported;
