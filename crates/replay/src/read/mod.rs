//! Reads history: `sacct -P`, `jobcomp/filetxt` and the Standard Workload Format.

mod builder;
mod columns;
mod hostlist;
mod jobcomp;
mod live;
mod sacct;
mod swf;
mod values;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use builder::Builder;
pub use columns::SACCT_COMMAND;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
pub use live::Sacct;

use crate::history::Format;
use crate::{Error, History, Progress};

const LONGEST_LINE: u64 = 1 << 20;

/// How many lines, not counting empty ones and comments, may stand above the header or the first job.
const LONGEST_TITLE: usize = 100;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

const UNKNOWN_FORMAT: &str = "this is not `sacct -P` output with its header line, a jobcomp/filetxt \
                              log, or Standard Workload Format";

/// What is wrong with a line.
type Fault = String;

enum Reader {
    Sacct(Box<sacct::Reader>),
    Jobcomp,
    Swf,
}

impl History {
    pub fn from_file(path: &Path, progress: &mut dyn FnMut(Progress)) -> Result<Self, Error> {
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => Self::from_reader(&name, file, progress),
            Err(cause) => Err(Error::Unreadable { name, cause }),
        }
    }

    /// `name` is for messages. The contents tell the format.
    pub fn from_reader(
        name: &str,
        input: impl Read,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        let unreadable = |cause| Error::Unreadable { name: name.to_owned(), cause };
        let whole = |cause| Error::Whole { name: name.to_owned(), cause };
        let mut input = text_of(input).map_err(unreadable)?;
        let (mut builder, mut header) = (Builder::new(name), swf::Header::default());
        let (mut reader, mut bytes, mut titles) = (None, Vec::new(), 0);
        for number in 1.. {
            bytes.clear();
            let length = (&mut input).take(LONGEST_LINE).read_until(b'\n', &mut bytes);
            if length.map_err(unreadable)? == 0 {
                break;
            }
            if number % 16_384 == 0 {
                progress(Progress::Reading { lines: number });
            }
            let fault = |cause| Error::Line { name: name.to_owned(), line: number, cause };
            // Job names come in any encoding, and are not used.
            let text = std::str::from_utf8(&bytes)
                .map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
            let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']);
            if reader.is_none() && line.contains('\r') && !text.ends_with('\n') {
                return Err(fault(
                    "lines end in a carriage return alone; save it with LF or CRLF".into(),
                ));
            } else if bytes.len() as u64 == LONGEST_LINE {
                return Err(fault("the line is over 1 MiB long".into()));
            } else if line.chars().all(|it| it.is_whitespace() || "|,;\"".contains(it)) {
                continue;
            }
            if reader.is_none() {
                reader = recognise(line, &mut builder).map_err(fault)?;
                titles += usize::from(!line.trim_start().starts_with(';'));
            }
            match &mut reader {
                Some(Reader::Sacct(reader)) => reader.read(line, &mut builder),
                Some(Reader::Jobcomp) => jobcomp::read(line, &mut builder),
                Some(Reader::Swf) => header.read(line, &mut builder),
                None if titles > LONGEST_TITLE => break,
                None => header.read_comment(line),
            }
            .map_err(fault)?;
        }
        if reader.is_none() {
            return Err(whole(match titles {
                0 => "there are no jobs in it".to_owned(),
                _ => format!("{UNKNOWN_FORMAT}; `{SACCT_COMMAND}` gives the first"),
            }));
        }
        builder.finish().map_err(whole)
    }
}

fn text_of<'a>(input: impl Read + 'a) -> io::Result<impl BufRead + 'a> {
    let mut input = BufReader::new(input);
    let bytes: Box<dyn Read> = match input.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(input)),
        false => Box::new(input),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(1 << 16, text))
}

/// `None` for a title or a comment.
fn recognise(line: &str, builder: &mut Builder) -> Result<Option<Reader>, Fault> {
    Ok(if jobcomp::recognises(line) {
        builder.set_format(Format::Jobcomp);
        builder.knows(jobcomp::FACTS);
        Some(Reader::Jobcomp)
    } else if swf::recognises(line) {
        builder.set_format(Format::Swf);
        Some(Reader::Swf)
    } else {
        sacct::Reader::for_header(line, builder)?.map(|reader| Reader::Sacct(reader.into()))
    })
}
