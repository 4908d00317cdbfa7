use quota_policy::file::{self, MAX_BYTES, Texts, parse_toml, to_toml};
use quota_policy::limit::Limit;

use crate::{assert_fault, faults, meaning};

const NAME: &str = "quota.toml";

const EVERYTHING: &str = r#"on_limit = "hold"
user_on_limit = true
notices = false
[user."*"]
jobs = 4
nodes = { soft = 8, hard = 16 }
[user.alice]
jobs = "unlimited"
pe = { soft = 2.5 }
[partition.gpu]
group.chem.gpus = 8
total.gpus = 16
job.gpus = 0
[group.phys]
[account.Physics]
cpu_seconds = "500h"
members = ["alice", "@phys", 1007]
[[rule]]
partition = ["gpu", "big"]
users = ["*"]
memory = "64G"
note = "Say \"please\"."
[partition.scavenger]
exempt = true
"#;

#[test]
fn every_key_is_read() {
    assert_eq!(
        meaning(NAME, EVERYTHING),
        [
            r#"on_limit = "hold" user_on_limit = true notices = false"#,
            r#"[user."*"] jobs = 4 nodes = { soft = 8, hard = 16 }"#,
            r#"[user.alice] jobs = "unlimited" pe = { soft = 2.5 }"#,
            r#"[account.physics] cpu_seconds = "500h" members = ["alice", "@phys", "1007"]"#,
            "[partition.gpu.total] gpus = 16 [partition.gpu.job] gpus = 0",
            "[partition.scavenger] exempt = true [partition.gpu.group.chem] gpus = 8 [group.phys]",
            r#"[[rule]] partition = ["gpu", "big"] users = ["*"] memory = "64G""#,
            r#"note = 'Say "please".'"#,
        ]
        .join(" ")
    );
    let written = to_toml(&parse_toml(NAME, EVERYTHING).unwrap());
    assert_eq!(meaning(NAME, &written), meaning(NAME, EVERYTHING));
}

#[test]
fn limits_and_rules_know_their_lines() {
    let policy = parse_toml("/etc/slurm/quota.toml", EVERYTHING).unwrap();
    assert_eq!(
        policy.cluster.users.wildcard.get(Limit::Nodes).unwrap().origin.to_string(),
        "quota.toml:6"
    );
    assert_eq!(policy.rules[0].origin.line, 18);
}

#[test]
fn groups_keep_the_order_of_the_file() {
    let policy = parse_toml(NAME, "[group.z]\n[partition.p.group.m]\n[group.a]").unwrap();
    assert!(policy.named_groups.iter().eq(["z", "m", "a"]));
}

#[test]
fn a_file_from_a_windows_editor_is_the_same_policy() {
    let saved = format!("\u{feff}{}", EVERYTHING.replace('\n', " \r\n\t").replace(" = ", "\t=\t"));
    assert_eq!(parse_toml(NAME, &saved).unwrap(), parse_toml(NAME, EVERYTHING).unwrap());
}

#[test]
fn names_from_a_directory_are_kept_as_written() {
    let text = r#"user."j.doe".jobs = 1
        user."j@ad.example".jobs = 1
        user.'AD\tom'.jobs = 1
        user.1007.jobs = 1"#;
    let policy = parse_toml(NAME, text).unwrap();
    assert!(policy.cluster.users.named.keys().eq(["j.doe", "j@ad.example", r"AD\tom", "1007"]));
}

#[test]
fn an_empty_file_is_the_default_policy() {
    for name in file::NAMES {
        assert_eq!(Texts::single(name, " \n").load().policy.unwrap(), Default::default());
    }
}

#[test]
fn one_run_finds_every_fault() {
    let text =
        "on_limit = 'hodl'\n[user.'*']\ncpu = 4\nmemory = 64G\nnodes = { soft = 9, hard = 2 }";
    let found = faults(NAME, text);
    let found: Vec<_> = found.lines().collect();
    assert_eq!(found[0], "quota.toml:1: on_limit cannot be `hodl`; did you mean `hold`?");
    assert_eq!(found[1], "quota.toml:3: unknown key `cpu`; did you mean `cpus`?");
    assert!(found[2].starts_with("quota.toml:4: ") && found[2].contains("\"64G\""), "{found:?}");
    assert_eq!(found[3..], ["quota.toml:5: the soft limit 9 is above the hard limit 2"]);
}

#[test]
fn a_column_counts_characters() {
    let faults = parse_toml(NAME, "\u{feff}user.'é'.job = 1").unwrap_err();
    assert_eq!(faults.0[0].place.column(), Some(10));
}

#[test]
fn each_common_slip_is_named() {
    let rule = |users: &str| format!("[[rule]]\npartition = 'gpu'\nusers = {users}\n");
    for (text, cause) in [
        ("[user.john.doe]\njobs = 1", "a name with a dot in quotes"),
        ("[user.*]\njobs = 1", "in quotes"),
        ("[user]\njobs = 1", "`jobs` of which user?"),
        ("[users.alice]", "did you mean `user`?"),
        ("[user.a]\nmemory = 64", "a size with a unit"),
        ("[user.a]\nmemory = “64G”", "straight quotes"),
        ("[user.a]\njobs = -1", "\"unlimited\""),
        ("[user.a]\njobs = [2, 4]", "soft = 2"),
        ("[user.a]\njobs = {}", "takes an amount"),
        ("[user.a]\njobs = { sofft = 1 }", "did you mean `soft`?"),
        ("[user.a]\njobs = 1\njobs = 2", "quota.toml:3: duplicate key"),
        ("[user.a]\non_limit = 'hold'", "top of the file"),
        ("notices = 'no'", "true or false"),
        ("[account.a]\n[account.A]", "account `a` has two entries"),
        ("[total]\njobs\u{a0}= 4", "no-break"),
        ("[total]\n\u{a0}\u{a0}jobs = 4", "no-break"),
        ("[account.'*']\nmembers = ['a']", "[account.NAME]"),
        ("account.x.default_for = 'a'\naccount.y.default_for = 'a'", "has the default account x"),
        ("[partition.gpu]\nuser.'*'.gpus = 2", "[[rule]]"),
        ("[partition.gpu]\ngpus = 2", "total.gpus"),
        ("[partition.'*']", "is a pattern"),
        ("[rule]\npartition = 'gpu'", "[[rule]]"),
        ("[[rule]]\npartition = 'gpu'", "names no users"),
        (&rule("[]"), "names no users"),
        (&rule("'alice,bob'"), "holds a comma"),
        (&rule(r#"["AD\tom"]"#), "single quotes"),
        (&rule(r#"["AD\alice"]"#), "single quotes"),
        (&(rule("'*'") + &rule("['*']")), "quota.toml:6: partition `gpu` has two wildcard rules"),
        (&(rule("['a', 'b']") + &rule("['b']")), "user `b` is in two rules of partition `gpu`"),
        ("\0\0\0\0", "NUL"),
    ] {
        assert_fault(NAME, text, cause);
    }
}

#[test]
fn a_second_rule_for_a_group_is_only_a_warning() {
    let loaded = Texts::single(NAME, &"[[rule]]\npartition = 'p'\nusers = '@g'\n".repeat(2)).load();
    assert_eq!(loaded.policy.unwrap().rules.len(), 2);
    assert_eq!(loaded.warnings[0].place.line(), Some(6));
}

#[test]
fn a_comment_in_another_encoding_does_no_harm() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(NAME);
    std::fs::write(&path, b"# f\xfcr alle\ntotal.jobs = 1").unwrap();
    assert!(file::load(&path).policy.unwrap().cluster.total.get(Limit::Jobs).is_some());
}

#[test]
fn a_huge_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1000 * MAX_BYTES as u64).unwrap();
    assert!(file::load(file.path()).policy.unwrap_err().to_string().contains("limit of 8 MiB"));
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let deep = |open: &str, close: &str| open.repeat(20_000) + &close.repeat(20_000);
    assert_fault(NAME, &format!("rule = {}", deep("[", "]")), "quota.toml:1");
    assert_fault(NAME, &format!("{}a = 1", deep("a.", "")), "quota.toml:1");
    assert_fault(NAME, &format!("[{}a]", deep("a.", "")), "quota.toml:1");
    assert_fault("quota.json", &deep("[", "]"), "quota.json:1");
}
