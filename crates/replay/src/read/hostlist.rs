//! Lists of nodes, such as `gpu7,n[01-04,09]`.

use std::fmt::Write;

/// Far more than any cluster has.
const MOST_NODES: u32 = 1 << 18;

/// Slurm allows a few; each is a level of recursion.
const MOST_BRACKETS: usize = 8;

/// Shows each name to `visit`. `None` if the list is malformed or too long.
pub fn expand(list: &str, name: &mut String, visit: &mut impl FnMut(&str)) -> Option<()> {
    let (mut is_inside, mut left) = (false, MOST_NODES);
    let is_separator = |it: char| {
        is_inside = it == '[' || (is_inside && it != ']');
        it == ',' && !is_inside
    };
    list.split(is_separator).try_for_each(|pattern| {
        name.clear();
        complete(pattern, name, MOST_BRACKETS, &mut left, visit)
    })
}

fn complete(
    pattern: &str,
    name: &mut String,
    depth: usize,
    left: &mut u32,
    visit: &mut impl FnMut(&str),
) -> Option<()> {
    let Some((prefix, rest)) = pattern.split_once('[') else {
        name.push_str(pattern);
        *left = left.checked_sub(1).filter(|_| !name.is_empty() && !pattern.contains(']'))?;
        visit(name);
        return Some(());
    };
    let ((ranges, rest), depth) = (rest.split_once(']')?, depth.checked_sub(1)?);
    name.push_str(prefix);
    let stem = name.len();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let numbers = first.parse::<u64>().ok()?..=last.parse().ok()?;
        let width = Some(first.len()).filter(|&width| width < 32 && !numbers.is_empty())?;
        for number in numbers {
            name.truncate(stem);
            write!(name, "{number:0width$}").ok()?;
            complete(rest, name, depth, left, visit)?;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    fn names(list: &str) -> Option<String> {
        let mut names = Vec::new();
        super::expand(list, &mut String::new(), &mut |name| names.push(name.to_owned()))?;
        Some(names.join(" "))
    }

    #[test]
    fn lists_expand_as_in_slurm() {
        assert_eq!(names("gpu7,n[08-10,3]").unwrap(), "gpu7 n08 n09 n10 n3");
        assert_eq!(names("r[1-2]n[9-10]ib").unwrap(), "r1n9ib r1n10ib r2n9ib r2n10ib");
        for list in ["n[1-", "n[3-1]", "n[a]", "n1,", "n]", "n[0-99999999999]"] {
            assert_eq!(names(list), None, "{list}");
        }
    }
}
