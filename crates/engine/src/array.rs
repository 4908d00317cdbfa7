//! The text of `--array`, which reaches the hook before Slurm has checked it.

/// Indexes visited to count overlapping ranges, as a multiple of `MaxArraySize`.
const MOST_OVERLAP: usize = 4;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArrayError {
    #[error("--array takes indexes and ranges, such as 1,4,10-20:2%5")]
    Syntax,
    #[error("--array indexes must be below {0}")]
    IndexTooLarge(u32),
    #[error("--array names the same indexes too many times")]
    Repetitive,
}

/// `index_limit` is Slurm's `MaxArraySize`.
pub fn count_tasks(text: &str, index_limit: u32) -> Result<u32, ArrayError> {
    let ranges = items(text).map(|item| range(item, index_limit)).collect::<Result<Vec<_>, _>>()?;
    let tasks = match ranges.as_slice() {
        [] => return Err(ArrayError::Syntax),
        [only] => only.len(),
        several => {
            let visits: usize = several.iter().map(ExactSizeIterator::len).sum();
            if visits > MOST_OVERLAP * index_limit as usize {
                return Err(ArrayError::Repetitive);
            }
            let end = several.iter().filter_map(|range| range.clone().next_back()).max();
            let mut seen = vec![0u64; end.unwrap_or(0) as usize / 64 + 1];
            for index in several.iter().cloned().flatten() {
                seen[index as usize / 64] |= 1 << (index % 64);
            }
            seen.iter().map(|word| word.count_ones() as usize).sum()
        }
    };
    Ok(tasks as u32)
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').filter(|item| !item.is_empty()).filter_map(|item| item.split('%').next())
}

type Indexes = std::iter::StepBy<std::ops::Range<u32>>;

fn range(item: &str, index_limit: u32) -> Result<Indexes, ArrayError> {
    let number = |text: &str| {
        let digits = text.trim_matches(['[', ']']).trim_start();
        digits.parse::<u32>().map_err(|error| match error.kind() {
            std::num::IntErrorKind::PosOverflow => ArrayError::IndexTooLarge(index_limit),
            _ => ArrayError::Syntax,
        })
    };
    let (first, rest) = item.split_once('-').unwrap_or((item, item));
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let (first, last, step) = (number(first)?, number(last)?, number(step)?);
    if last >= index_limit {
        return Err(ArrayError::IndexTooLarge(index_limit));
    }
    if step == 0 || last < first {
        return Err(ArrayError::Syntax);
    }
    Ok((first..last + 1).step_by(step as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_each_index_once() {
        for (text, tasks) in [
            ("7", 1),
            ("1-100%5", 100),
            ("0-15:4", 4),
            ("1-5,3-8,8", 8),
            ("[1-5]%2,70", 6),
            ("1-3%0", 3),
            ("1-3%-2", 3),
            ("1-3%4294967297", 3),
        ] {
            assert_eq!(count_tasks(text, 1001), Ok(tasks), "{text}");
        }
    }

    #[test]
    fn names_the_fault() {
        for text in ["", "a", "5-1", "1-5:0", "-1", "%2", "3:2"] {
            assert_eq!(count_tasks(text, 1001), Err(ArrayError::Syntax), "{text}");
        }
        assert_eq!(count_tasks("1-99999999999999", 1001), Err(ArrayError::IndexTooLarge(1001)));
        assert_eq!(count_tasks(&"0-1000,".repeat(5), 1001), Err(ArrayError::Repetitive));
    }
}
