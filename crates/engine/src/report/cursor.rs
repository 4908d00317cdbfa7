//! A place in one of the engine's lists, kept while others change the engine.

/// Items taken at a time.
pub(super) const BATCH: usize = 32;

#[derive(Clone)]
pub(super) struct Cursor<K> {
    /// The index and key of the last item taken.
    last: Option<(usize, K)>,
}

impl<K: Clone + PartialEq> Cursor<K> {
    pub const START: Self = Self { last: None };

    /// The next few items, and the cursor after them unless the list has ended.
    ///
    /// Lists only grow, until a recount makes them anew. If that has moved the last item taken, the
    /// walk starts again, so the caller must not mind meeting an item twice.
    pub fn next<'a, V>(
        &self,
        mut list: impl Iterator<Item = (&'a K, V)>,
    ) -> (Vec<(&'a K, V)>, Option<Self>) {
        let mut from = 0;
        if let Some((index, key)) = &self.last {
            if list.nth(*index).is_none_or(|(found, _)| found != key) {
                return (Vec::new(), Some(Self::START));
            }
            from = index + 1;
        }
        let items: Vec<_> = list.take(BATCH).collect();
        let last = items.get(BATCH - 1).map(|&(key, _)| (from + BATCH - 1, key.clone()));
        (items, last.map(|last| Self { last: Some(last) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rest(list: &[usize], mut cursor: Option<Cursor<usize>>) -> Vec<usize> {
        let mut met = Vec::new();
        while let Some(at) = cursor {
            let (items, next) = at.next(list.iter().zip(0..));
            met.extend(items.into_iter().map(|(key, _)| *key));
            cursor = next;
        }
        met
    }

    #[test]
    fn a_walk_meets_each_item_once() {
        for length in [0, 1, BATCH, BATCH + 1, 3 * BATCH] {
            let list: Vec<_> = (0..length).collect();
            assert_eq!(rest(&list, Some(Cursor::START)), list);
        }
    }

    #[test]
    fn a_walk_starts_again_in_a_list_that_was_made_anew() {
        let list: Vec<_> = (0..3 * BATCH).collect();
        let (_, cursor) = Cursor::START.next(list.iter().zip(0..));
        assert_eq!(rest(&list[1..], cursor), list[1..]);
    }
}
