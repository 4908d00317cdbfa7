//! What we keep in a job's `AdminComment`, so that it outlives a restart.
//!
//! Version 1 is `[quota:1 held reserved person=user priority=7 nodes=4 throttle=0 waived=0]`,
//! each word optional. The plugin writes `nodes` and `waived`. The other words come from release
//! 0.1.0, and are read so that its holds and throttles can be undone.

use std::fmt::Write;
use std::ops::Range;

const OPENING: &str = "[quota:1";

/// Who holds the job besides us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Person {
    User,
    Admin,
    /// For `BadConstraints`. It goes with our hold or with any update, and the scheduler tries again.
    Scheduler,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marker {
    pub held: bool,
    /// It is in a reservation whose end would have held it, but for our hold.
    pub reserved: bool,
    /// Their hold is put back when ours is lifted.
    pub person: Option<Person>,
    /// The priority to give back on release, where Slurm would not work the same one out again.
    pub priority: Option<u32>,
    /// The user's own maximum node count (0 is none), while ours replaces it.
    pub max_nodes: Option<u32>,
    /// The user's own array throttle (0 is none), while ours replaces it.
    pub throttle: Option<u32>,
    /// The restart count at which an operator let the job past the limits.
    pub waived: Option<u32>,
}

impl Marker {
    /// The marker in a comment; an empty one if it has none.
    pub fn read(comment: &str) -> Self {
        let mut marker = Self::default();
        let Some(span) = find(comment) else { return marker };
        for word in comment[span.start + OPENING.len()..span.end - 1].split_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("held", _) => marker.held = true,
                ("reserved", _) => marker.reserved = true,
                ("person", "user") => marker.person = Some(Person::User),
                ("person", "scheduler") => marker.person = Some(Person::Scheduler),
                ("person", _) => marker.person = Some(Person::Admin),
                ("priority", number) => marker.priority = number.parse().ok(),
                ("nodes", number) => marker.max_nodes = number.parse().ok(),
                ("throttle", number) => marker.throttle = number.parse().ok(),
                ("waived", number) => marker.waived = number.parse().ok(),
                _ => {}
            }
        }
        marker
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `comment` with this marker in place of any other. An empty marker leaves only others' text.
    pub fn write(&self, comment: &str) -> String {
        let mut text = comment.to_owned();
        while let Some(span) = find(&text) {
            let separator = usize::from(text[..span.start].ends_with(' '));
            text.replace_range(span.start - separator..span.end, "");
        }
        if self.is_empty() {
            return text;
        }
        if !text.is_empty() {
            text.push(' ');
        }
        text.push_str(OPENING);
        let flags = [(" held", self.held), (" reserved", self.reserved)];
        text.extend(flags.iter().filter(|(_, set)| *set).map(|(word, _)| *word));
        match self.person {
            Some(Person::User) => text.push_str(" person=user"),
            Some(Person::Admin) => text.push_str(" person=admin"),
            Some(Person::Scheduler) => text.push_str(" person=scheduler"),
            None => {}
        }
        let numbers = [
            ("priority", self.priority),
            ("nodes", self.max_nodes),
            ("throttle", self.throttle),
            ("waived", self.waived),
        ];
        for (key, number) in numbers {
            if let Some(number) = number {
                let _ = write!(text, " {key}={number}");
            }
        }
        text + "]"
    }
}

/// The last whole marker, brackets included.
fn find(comment: &str) -> Option<Range<usize>> {
    comment.rmatch_indices('[').find_map(|(start, _)| {
        let rest = comment[start..].strip_prefix(OPENING)?;
        let words = rest.find(|c: char| !(c.is_ascii_alphanumeric() || c == ' ' || c == '='))?;
        (rest.starts_with([' ', ']']) && rest[words..].starts_with(']'))
            .then_some(start..start + OPENING.len() + words + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: Marker = Marker {
        held: true,
        reserved: true,
        person: Some(Person::User),
        priority: Some(7),
        max_nodes: Some(4),
        throttle: Some(0),
        waived: Some(2),
    };

    #[test]
    fn version_one_stays_readable() {
        let stored = "[quota:1 held reserved person=user priority=7 nodes=4 throttle=0 waived=2]";
        assert_eq!(Marker::read(stored), FULL);
        assert_eq!(FULL.write(""), stored);
    }

    #[test]
    fn others_text_comes_back_as_written() {
        for theirs in ["", " ", "ticket 12 ", "{\"a\":[1]}", "[quota:1 unclosed", "[quota:10]", "é"]
        {
            let marked = FULL.write(theirs);
            assert_eq!(Marker::read(&marked), FULL);
            assert_eq!(Marker::default().write(&marked), theirs);
        }
    }

    #[test]
    fn text_appended_after_the_marker_is_kept() {
        assert_eq!(Marker::default().write("a [quota:1 held],b"), "a,b");
    }
}
