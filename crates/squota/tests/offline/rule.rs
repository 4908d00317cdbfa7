use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;

use crate::Host;

const POLICY: &str = "\
# Ask before changing this.
[[rule]]
partition = 'gpu'
users = ['*']
gpus   = 2 # agreed in May
jobs = 4

[total] # the licence
cpus = 100
";

/// The file after the command.
#[track_caller]
fn edited(text: &str, command: &str) -> String {
    let host = Host::with("quota.toml", text);
    host.squota(&format!("rule {command} --file quota.toml")).exits(0);
    host.read("quota.toml")
}

#[test]
fn changing_a_limit_changes_nothing_else_in_the_file() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let expected = POLICY
        .replace("= 2 #", "= { soft = 1, hard = 3 } #")
        .replace("jobs = 4\n", "jobs = 4\nmemory = \"64G\"\n");
    let command = "set -p gpu -u * gpus=1,3 memory=64GB";
    assert_eq!(edited(POLICY, command), expected);
    assert_eq!(edited(&windows(POLICY), command), windows(&expected));
}

#[test]
fn a_new_rule_starts_from_the_one_that_applied_and_can_be_deleted_again() {
    let with_rule = edited(POLICY, "set -p gpu -u ann,@lab gpus=6");
    let rule = "\n[[rule]]\npartition = \"gpu\"\nusers = [\"ann\", \"@lab\"]\njobs = 4\ngpus = 6\n";
    assert_eq!(with_rule, format!("{POLICY}{rule}"));
    assert_eq!(edited(&with_rule, "delete -p gpu -u @lab,ann"), POLICY);
}

#[test]
fn a_user_inherits_from_their_group_and_is_found_under_their_id() {
    let by_group = "[[rule]]\npartition = 'p'\nusers = ['@root']\njobs = 7\n";
    assert!(
        edited(by_group, "set -p p -u root cpus=1").ends_with("[\"root\"]\njobs = 7\ncpus = 1\n")
    );

    let by_id = "[[rule]]\npartition = 'p'\nusers = [0]\njobs = 7\n";
    assert_eq!(edited(by_id, "set -p p -u root jobs=1"), by_id.replace('7', "1"));
}

#[test]
fn a_shared_rule_is_split_so_that_only_the_named_pair_changes() {
    let shared = "[[rule]]\npartition = ['a', 'b']\nusers = ['x', 'y']\n[rule.jobs]\nhard = 1";
    assert_eq!(
        edited(shared, "set -p a -u x jobs=2"),
        "[[rule]]\npartition = \"b\"\nusers = ['x', 'y']\n[rule.jobs]\nhard = 1\n\n\
         [[rule]]\npartition = \"a\"\nusers = [\"y\"]\njobs = 1\n\n\
         [[rule]]\npartition = \"a\"\nusers = [\"x\"]\njobs = 2\n"
    );
}

#[test]
fn a_list_of_users_keeps_the_comments_of_those_who_stay() {
    let text = "[[rule]]\npartition = 'p'\nusers = [\n  'x', # thesis\n  'y', # guest\n  'z',\n]\n";
    assert_eq!(edited(text, "delete -p p -u y --force"), text.replace("  'y', # guest\n", ""));
}

#[test]
fn a_limit_is_replaced_however_it_was_written() {
    for written in ["jobs.soft = 1\njobs.hard = 2", "[rule.jobs]\nsoft = 1", "jobs = { soft = 1 }"]
    {
        let head = "[[rule]]\npartition = 'p'\nusers = '*'\n";
        let after = edited(&format!("{head}{written}\n"), "set -p p -u * jobs=5");
        assert_eq!(after.replace(' ', ""), format!("{head}jobs=5\n").replace(' ', ""));
    }
}

#[test]
fn locking_anyone_out_takes_force() {
    let host = Host::with("quota.toml", POLICY);
    let first_rule = "rule set -p batch -u ann jobs=1 --file quota.toml";
    host.squota(first_rule).exits(1).says("locks everyone except ann out of partition batch");
    host.squota(&format!("{first_rule} --dry-run")).exits(0).says("Did not change");
    assert_eq!(host.read("quota.toml"), POLICY);

    host.squota(&format!("{first_rule} --force")).exits(0);
    host.squota("rule set -p batch -u bo --file quota.toml").exits(0);
    let delete = |users| host.squota(&format!("rule delete -p batch -u {users} --file quota.toml"));
    delete("ann").exits(1).says("locks ann out of partition batch");
    delete("ann,bo").exits(0).says("automatic");
}

#[test]
fn a_bad_edit_leaves_the_file_alone() {
    let host = Host::with("quota.toml", POLICY);
    for (command, cause) in [
        ("set -p gpu -u * gpu=1", "did you mean `gpus`?"),
        ("set -p gpu -u * gpus=3,1", "above the hard limit"),
        ("set -p gpu -u * memory=64", "with a unit"),
        ("set -p gpu -u stud* jobs=1", "is a pattern"),
        ("delete -p gpu -u ann", "no rule of partition gpu names ann"),
    ] {
        host.squota(&format!("rule {command} --file quota.toml")).exits(1).says(cause);
    }
    host.squota("rule set -p gpu -u * gpus=1").exits(1).says("nothing was changed");
    assert_eq!(host.read("quota.toml"), POLICY);
}

#[test]
fn other_formats_must_be_converted_first() {
    for name in ["quota.cfg", "quota.json"] {
        Host::with(name, "").squota("rule set -p p -u * jobs=1").exits(1).says("squota convert");
    }
}

#[test]
fn a_link_stays_a_link_and_the_mode_is_kept() {
    let host = Host::with("real.toml", POLICY);
    fs::set_permissions(host.path("real.toml"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.toml", host.path("quota.toml")).unwrap();
    host.squota("rule set -p gpu -u * gpus=9 --file quota.toml").exits(0);

    assert!(host.path("quota.toml").is_symlink() && host.read("real.toml").contains("= 9"));
    assert_eq!(fs::metadata(host.path("real.toml")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn admins_who_edit_at_once_lose_nothing() {
    let host = Host::with("unrelated", "");
    let start = |n| {
        let mut command = host.command(&format!("rule set -p p{n} -u * jobs=1 --file new.toml"));
        command.stdout(Stdio::null()).spawn().unwrap()
    };
    for mut admin in (0..24).map(start).collect::<Vec<_>>() {
        assert!(admin.wait().unwrap().success());
    }
    host.squota("check new.toml").says(" 24 rules");
}

#[test]
fn an_acl_that_lets_the_controller_read_the_file_is_kept() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    const ACL: &str = "system.posix_acl_access";
    // As the kernel stores u::rw,u:0:r,g::-,m::r,o::-, with a version first.
    let entries = [[0x6_0001, !0], [0x4_0002, 0], [0x4, !0], [0x4_0010, !0], [0x20, !0]];
    let words = [2_u32].into_iter().chain(entries.into_iter().flatten());
    let acl: Vec<_> = words.flat_map(u32::to_le_bytes).collect();

    let host = Host::with("quota.toml", POLICY);
    setxattr(host.path("quota.toml"), ACL, &acl, XattrFlags::empty()).unwrap();
    host.squota("rule set -p gpu -u * gpus=3 --file quota.toml").exits(0).says("Changed");
    let mut kept = vec![0; acl.len()];
    getxattr(host.path("quota.toml"), ACL, &mut kept[..]).unwrap();
    assert_eq!(kept, acl);
}
