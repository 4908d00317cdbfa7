//! What a report takes to make. It is counted, not timed, so a busy controller refuses no more.

use quota_protocol::answer::Row;

/// A row as JSON, without its names and notes.
const ROW_BYTES: usize = 190;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Each is a pool or a rule looked at, or a row copied.
    pub steps: usize,
    /// Roughly, of the answer.
    pub bytes: usize,
}

impl Cost {
    pub fn exceeds(self, most: Self) -> bool {
        self.steps > most.steps || self.bytes > most.bytes
    }

    pub(super) fn add_limit(&mut self, row: &Row) {
        let Row { name, partition, qos, subset, note, source, .. } = row;
        self.add_row(
            [name, partition, qos, subset, note].into_iter().flatten().chain([&source.file]),
        );
    }

    pub(super) fn add_row(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        self.steps += 1;
        self.bytes += ROW_BYTES + texts.into_iter().map(|it| it.as_ref().len()).sum::<usize>();
    }
}
