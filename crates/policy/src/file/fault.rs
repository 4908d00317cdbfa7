//! What is wrong with a policy file, and where.

use std::fmt;

use super::Place;

#[derive(Clone, Debug)]
pub struct Fault {
    pub place: Place,
    pub cause: String,
    /// What to write instead.
    pub help: Option<String>,
}

impl Fault {
    pub fn new(place: Place, cause: impl Into<String>) -> Self {
        // A cause quotes the file, and must stay one line of a log or a terminal.
        let cause = cause.into().replace(char::is_control, "\u{fffd}");
        Self { place, cause, help: None }
    }

    pub fn help(&mut self, help: impl Into<String>) {
        self.help = Some(help.into().replace(char::is_control, "\u{fffd}"));
    }

    /// Offers the near miss among `known`, or else lists them.
    pub(super) fn suggest(&mut self, written: &str, known: &[&str]) {
        match nearest(written, known.iter().copied()) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None => self.help(format!("expected one of {}", known.join(", "))),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)?;
        self.help.as_ref().map_or(Ok(()), |help| write!(f, "; {help}"))
    }
}

/// Every fault of a policy, in file order. Never empty.
#[derive(Clone)]
pub struct Faults(pub Vec<Fault>);

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Faults {}

#[derive(Default)]
pub(super) struct Findings {
    pub faults: Vec<Fault>,
    pub warnings: Vec<Fault>,
}

impl Findings {
    pub fn fault(&mut self, place: Place, cause: impl Into<String>) -> &mut Fault {
        push(&mut self.faults, Fault::new(place, cause))
    }

    pub fn warn(&mut self, place: Place, cause: impl Into<String>) -> &mut Fault {
        push(&mut self.warnings, Fault::new(place, cause))
    }
}

fn push(list: &mut Vec<Fault>, fault: Fault) -> &mut Fault {
    let at = list.len();
    list.push(fault);
    &mut list[at]
}

/// The known word that `written` is a slip of the hand away from, in any letter case.
pub fn nearest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let slips = if written.len() < 5 { 1 } else { 2 };
    let written = written.to_lowercase();
    known
        .into_iter()
        .filter(|word| word.len().abs_diff(written.len()) <= slips)
        .map(|word| (strsim::osa_distance(&written, &word.to_lowercase()), word))
        .filter(|(distance, _)| *distance <= slips)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, word)| word)
}
