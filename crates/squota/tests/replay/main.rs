//! `squota replay --from`, through the real binary, on a host with none of Slurm's commands.

use std::fs;
use std::process::Command;

const HISTORY: &str = "\
JobID|User|Submit|Start|End|AllocCPUS
1|<a&\x1b[2J|2026-03-02T10:00:00|2026-03-02T10:00:00|2026-03-02T11:00:00|4
2|<a&\x1b[2J|2026-03-02T10:00:00|2026-03-02T10:30:00|2026-03-02T12:00:00|2
3|bob|2026-03-02T10:00:00|2026-03-02T10:00:00|2026-03-02T10:10:00|9
";

/// Whether it succeeded, what it printed, and `chart.svg`.
fn replay(options: &str) -> (bool, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("draft.toml"), "on_limit = 'hold'\nuser.'*'.cpus = 4").unwrap();
    fs::write(folder.path().join("jobs"), HISTORY).unwrap();
    let mut squota = Command::new(env!("CARGO_BIN_EXE_squota"));
    squota.args(["replay", "draft.toml"]).args(options.split_whitespace()).current_dir(&folder);
    squota.stdin(fs::File::open(folder.path().join("jobs")).unwrap());
    let output = squota.env_clear().env("PATH", folder.path()).env("TZ", "UTC0").output().unwrap();
    let text =
        String::from_utf8(if output.status.success() { output.stdout } else { output.stderr });
    assert_eq!(fs::read_to_string(folder.path().join("jobs")).unwrap(), HISTORY);
    let chart = fs::read_to_string(folder.path().join("chart.svg")).unwrap_or_default();
    (output.status.success(), text.unwrap(), chart)
}

#[test]
fn the_report_says_who_is_hit_and_draws_the_limit() {
    let (_, text, chart) = replay("--from jobs --chart chart.svg");
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "3 jobs from 2026-03-02 10:00 to 2026-03-02 12:00",
        "refused 1 33.3% 1 QuotaUserCpusTooLarge",
        "delayed 1 33.3% added wait: median 30m, p95 30m, longest 30m",
        "<a&\\u{1b}[2J 2 0 1 30m 30m 30m",
        "each user cpus - 4 4 9 1 1 66.7% draft.toml:2",
        &format!("4 |{}{} hard 4", "#".repeat(30), "=".repeat(30)),
    ] {
        assert!(words.contains(part), "no {part:?} in:\n{text}");
    }
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    assert!(
        chart.contains("cpus of user &lt;a&amp;\\u{1b}[2J") && chart.contains("hard 4"),
        "{chart}"
    );
    assert!(!chart.contains("style"));
}

#[test]
fn json_has_the_counts_and_each_limits_peak() {
    let report: serde_json::Value =
        serde_json::from_str(&replay("--from jobs --json --on-limit reject").1).unwrap();
    assert_eq!([&report["jobs"], &report["refused"], &report["delayed"]], [3, 2, 0]);
    assert_eq!([&report["limits"][0]["peak"], &report["limits"][0]["real_peak"]], [4, 6]);
}

#[test]
fn a_failure_names_its_cause() {
    for (options, cause) in [
        ("", "sacct: cannot run it"),
        ("--from none", "cannot read none"),
        ("--from jobs --since today", "cannot be used with"),
        ("--from jobs -M away", "give --from or -M"),
        ("--from jobs --chart ./jobs", "would overwrite"),
        ("--from jobs --chart none/chart.svg", "cannot write none/chart.svg"),
    ] {
        let (succeeded, text, _) = replay(options);
        assert!(!succeeded && text.contains(cause), "{options}: {text}");
    }
}

#[test]
fn standard_input_reads_as_a_file_does() {
    let piped = replay("--from -");
    assert!(piped.0 && piped == replay("--from jobs"), "{piped:?}");
}
