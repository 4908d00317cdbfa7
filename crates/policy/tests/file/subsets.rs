//! QOS, subsets, tiers of users, and the limits that take a name or a time.

use crate::{assert_fault, meaning};

const NAME: &str = "quota.toml";

#[test]
fn toml_json_and_the_written_form_mean_the_same() {
    let toml = "user.'@faculty'.time = '1-00:00:00'\nqos.Debug.user.'*'.'gres:gpu:a100' = 1\n\
        [subset.s]\nwhere = { partition = ['a', 'b'], account = 'Lab', reservation = '*', interactive = false }\n\
        total = { 'licenses:ansys@db' = 2, 'gres:shard' = { soft = 1, hard = 4 }, gpu_seconds = '2h' }";
    let json = r#"{"user": {"@faculty": {"time": "24h"}}, "qos": {"debug": {"user": {"*": {"gpus:a100": 1}}}},
        "subset": {"s": {"where": {"interactive": false, "reservation": ["*"], "account": ["lab"], "partition": ["a", "b"]},
        "total": {"gpu_seconds": 7200, "gres:shard": {"soft": 1, "hard": 4}, "licenses:ansys@db": 2}}}}"#;
    let written = r#"[user."@faculty"]
time = "1d"
[qos.debug.user."*"]
"gpus:a100" = 1
[subset.s]
exempt = false
where.reservation = "*"
where.account = ["lab"]
where.partition = ["a", "b"]
where.interactive = false
[subset.s.total]
gpu_seconds = "2h"
"gres:shard" = { soft = 1, hard = 4 }
"licenses:ansys@db" = 2"#;
    for (name, text) in [(NAME, toml), ("quota.json", json), (NAME, written)] {
        assert_eq!(meaning(name, text), written.replace('\n', " "));
    }
}

#[test]
fn a_mistake_gets_its_line_and_a_suggestion() {
    for (text, expected) in [
        (
            "[subset.s]\nwhere = { acount = 'a' }",
            "quota.toml:2: unknown key `acount`; did you mean `account`?",
        ),
        ("[subset.s]\nwhere = {}", "quota.toml:2: this `where` is empty; name one of"),
        ("[subset.s]\nwhere.qos = []", "quota.toml:2: this names no qos"),
        ("[subset.s]\nwhere.qos = 'a,b'", "holds a comma"),
        ("[subset.s]\ntotal.jobs = 1", "quota.toml:1: subset s does not say which jobs are in it"),
        ("[qos.q]\nwhere.account = 'a'", "QOS q takes no `where`"),
        ("[qos.q]\njobs = 1", "user.\"*\".jobs for each user"),
        ("[qos.Q]\n[qos.q]", "QOS q has two entries"),
        ("job.time = 30", "with a unit, such as \"30m\""),
        ("job.time = '30:00'", "with a unit"),
        ("job.time = '90s'", "whole minutes"),
        ("job.walltime = '1h'", "did you mean `time`?"),
        ("job.'gpu:a100' = 1", "did you mean `gpus:a100`?"),
        ("job.'licences:ansys' = 1", "did you mean `licenses:ansys`?"),
        ("job.gres = 1", "\"gres:NAME\""),
        ("job.'gpus:a100,t4' = 1", "with one name"),
        ("[job]\ngpus = 1\n'gres:gpu' = 2", "sets `gpus` again"),
    ] {
        assert_fault(NAME, text, expected);
    }
}
