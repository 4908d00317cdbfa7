use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::Host;

const FAULTY: &str = "[user.alice]\r\ncpu = 4\r\nmemory = 64\r\n";

#[test]
fn every_fault_gets_its_line_a_caret_and_a_suggestion() {
    Host::with("new.toml", FAULTY)
        .squota("check new.toml")
        .exits(1)
        .says("error: unknown key `cpu`\n --> new.toml:2:1\n  |\n2 | cpu = 4\n  | ^^^\n")
        .says("help: did you mean `cpus`?")
        .says("3 | memory = 64\n  |          ^^\n")
        .says("new.toml: 2 errors, 0 warnings\n");
}

#[test]
fn faults_come_as_json_too() {
    let run = Host::with("new.toml", FAULTY).squota("check new.toml --json").exits(1);
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(report["ok"], false);
    assert_eq!(
        report["errors"][0],
        json!({"file": "new.toml", "line": 2, "column": 1, "cause": "unknown key `cpu`", "help": "did you mean `cpus`?"})
    );
}

#[test]
fn the_default_is_the_policy_beside_slurm_conf() {
    let host = Host::with("quota.cfg", "USERCFG[a] MAXNODES=4");
    host.squota("check")
        .exits(0)
        .says("quota.cfg: valid Maui, 0 limits, 0 rules, 1 warning (no cluster answers");

    fs::write(host.path("quota.json"), "{}").unwrap();
    host.squota("check").exits(1).says("keep one policy file");
    host.squota("check gone.toml").exits(1).says("cannot be read");
}

#[test]
fn the_format_and_the_number_of_limits_are_given() {
    let host =
        Host::with("new.json", r#"{"user": {"*": {"jobs": 4, "cpus": 8}}, "job": {"gpus": 1}}"#);
    let run = host.squota("check new.json").says("valid JSON, 3 limits, 0 rules");
    assert!(!run.stdout.contains("lifts"));
    let report: Value = serde_json::from_str(&host.squota("check new.json --json").stdout).unwrap();
    assert_eq!((&report["format"], &report["limits"]), (&json!("json"), &json!(3)));

    let empty = Host::with("quota.toml", "# nothing yet\n");
    empty.squota("check").exits(0).says("valid TOML, 0 limits").says("lifts them all");
}

#[test]
fn root_is_warned_of_a_policy_that_slurmctld_cannot_read() {
    let host = Host::with("quota.toml", "");
    fs::write(host.path("slurm.conf"), "#SlurmUser=root\nSlurmUser=nobody # as usual\n").unwrap();
    for program in ["setpriv", "test"] {
        symlink(format!("/usr/bin/{program}"), host.path(program)).unwrap();
    }
    let chmod = |name, mode| fs::set_permissions(host.path(name), Permissions::from_mode(mode));
    chmod(".", 0o755).and(chmod("quota.toml", 0o644)).unwrap();
    host.squota("check").exits(0).says("0 warnings");

    chmod("quota.toml", 0o600).unwrap();
    for arguments in ["check", "check quota.toml"] {
        host.squota(arguments).says("slurmctld runs as nobody, who cannot read this file");
    }
}

#[test]
fn a_missing_slurm_conf_is_named_at_once() {
    Host::with("quota.toml", "").squota("").exits(1).says("SLURM_CONF names");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let host = Host::with("quota.toml", "");
    for arguments in ["check", "check --json", "convert quota.toml"] {
        let output = host.command(arguments).stdout(writer.try_clone().unwrap()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
