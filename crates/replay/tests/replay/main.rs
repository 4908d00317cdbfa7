//! Histories of a few lines, replayed through the library.

mod model;
mod properties;
mod readers;

use quota_policy::file::parse_toml;
use quota_policy::identity::{Identity, Named};
use quota_replay::{Error, History, LimitRow, Report};

const EPOCH: u64 = 1_800_000_000;

fn read(bytes: impl AsRef<[u8]>) -> Result<History, Error> {
    History::from_reader("jobs", bytes.as_ref(), &mut |_| {})
}

/// The name service knows only `prof`, who is in `faculty`.
fn try_replay(policy: &str, history: &History) -> Result<Report, Error> {
    let named = |id, name: &str| Named { id, name: name.into() };
    let prof =
        Identity { user: named(7, "prof"), groups: vec![named(1, "lab"), named(2, "faculty")] };
    let policy = parse_toml("draft.toml", policy).unwrap();
    quota_replay::replay(
        history,
        &policy,
        &|name| (name == "prof").then(|| prof.clone()),
        &mut |_| {},
    )
}

#[track_caller]
fn replay(policy: &str, history: impl AsRef<[u8]>) -> Report {
    try_replay(policy, &read(history).unwrap()).unwrap()
}

/// `sacct` output, from lines of `ID USER SUBMIT START END TRES`, with times in minutes. `Column=value` may follow.
fn sacct(jobs: &str) -> String {
    let defaults = [
        ("Group", "lab"),
        ("Account", "a"),
        ("Partition", "batch"),
        ("QOS", "normal"),
        ("Timelimit", "60"),
        ("NodeList", ""),
        ("Eligible", ""),
    ];
    let row = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let time = |word: &str| {
            word.parse().map_or(word.to_owned(), |it: u64| (EPOCH + 60 * it).to_string())
        };
        let more = defaults.map(|(key, default)| {
            let given = words[6..].iter().find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
            given.map_or(
                default.to_owned(),
                |it| if key == "Eligible" { time(it) } else { it.into() },
            )
        });
        let times = [2, 3, 4].map(|at| time(words[at])).join("|");
        format!("{}|{}|{times}|{}|{}\n", words[0], words[1], words[5], more.join("|"))
    };
    let header =
        format!("JobID|User|Submit|Start|End|AllocTRES|{}\n", defaults.map(|it| it.0).join("|"));
    header + &jobs.split([';', '\n']).map(row).collect::<String>()
}

#[track_caller]
fn row<'a>(report: &'a Report, name: &str, limit: &str) -> &'a LimitRow {
    let is_it = |row: &&LimitRow| {
        row.pool.name.as_deref().unwrap_or("") == name && row.limit.key() == limit
    };
    report.limits.iter().find(is_it).unwrap_or_else(|| panic!("no {limit} of {name}: {report:#?}"))
}
