//! Standard output and error. Colours are dropped off a terminal, and under `NO_COLOR`.

use std::io::{BufWriter, ErrorKind, Write};

use anstream::adapter::strip_str;
use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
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
            false => write_styled(std::io::stdout(), &for_people(report)),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write the output"),
        }
    }
}

pub fn to_stderr(text: &str) {
    // There is nowhere left to report a failure.
    _ = write_styled(std::io::stderr(), text);
}

/// In large writes. A stream that drops colours would make a system call for each run between two.
fn write_styled(mut stream: impl RawStream, text: &str) -> std::io::Result<()> {
    match AutoStream::choice(&stream) {
        ColorChoice::Never if text.contains('\x1b') => {
            let mut buffered = BufWriter::with_capacity(1 << 16, stream);
            strip_str(text).try_for_each(|run| buffered.write_all(run.as_bytes()))?;
            buffered.flush()
        }
        _ => stream.write_all(text.as_bytes()),
    }
}

/// A failure whose causes have been printed already.
#[derive(Debug, thiserror::Error)]
#[error("see above")]
pub struct Reported;
