//! Text of one format under the name of another.

use quota_policy::file::Texts;

use crate::{assert_fault, faults};

#[test]
fn the_one_fault_names_both_formats() {
    let texts = [
        ("Maui", "cfg", "USERCFG[DEFAULT] MAXJOB=4"),
        ("Maui", "cfg", "maxjobperuserpolicy on\nmaxjobperusercount 4"),
        ("TOML", "toml", "[user.\"*\"]\njobs = 4"),
        ("TOML", "toml", "on_limit = \"hold\"\nuser.'*'.jobs = 4"),
        ("TOML", "toml", "total.jobs=4"),
        ("JSON", "json", "{\n\"total\": {\"jobs\": 4}\n}"),
    ];
    for (name, read_as) in [("quota.toml", "TOML"), ("quota.json", "JSON"), ("quota.cfg", "Maui")] {
        for (written, extension, text) in texts.iter().filter(|text| text.0 != read_as) {
            assert_eq!(
                faults(name, &format!("\u{feff}\r\n {text}")),
                format!(
                    "{name}:2: this is {written} syntax, but the file's name has it read as \
                     {read_as}; write it as {read_as}, or end the name in .{extension}"
                )
            );
        }
    }
}

#[test]
fn one_foreign_line_among_good_ones_is_named_too() {
    assert_fault(
        "quota.toml",
        "[total]\njobs = 4\nUSERCFG[a] MAXJOB=4",
        "quota.toml:3: this is Maui",
    );

    let loaded = Texts::single("quota.cfg", "USERCFG[a] MAXJOB=4\ntotal.jobs = 4").load();
    assert!(loaded.policy.is_ok());
    assert!(loaded.warnings[0].to_string().starts_with("quota.cfg:2: this is TOML"));
}

#[test]
fn a_note_may_quote_maui() {
    let text = "[[rule]]\npartition = 'p'\nusers = '*'\nnote = '''\nUSERCFG[a] MAXJOB=4'''";
    assert!(Texts::single("quota.toml", text).load().policy.is_ok());
}
