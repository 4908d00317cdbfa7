//! What happens to the policy in force as its file is edited and mistreated.

mod backup;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use quota_policy::limit::Limit;
use quota_site::{PolicyUpdate, PolicyWatch};
use tempfile::TempDir;

struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        fs::create_dir(site.path("state")).unwrap();
        site
    }

    /// A site that runs under a limit of one job.
    fn running() -> (Self, PolicyWatch) {
        let site = Self::new();
        site.write("quota.toml", "\ntotal.jobs = 1");
        let (watch, first) = site.start();
        assert_eq!(jobs(&first), "1 at quota.toml:2");
        (site, watch)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// As `touch` does it.
    fn date(&self, name: &str, time: SystemTime) {
        File::options().write(true).open(self.path(name)).unwrap().set_modified(time).unwrap();
    }

    fn start(&self) -> (PolicyWatch, PolicyUpdate) {
        let mut watch = PolicyWatch::new(self.0.path(), &self.path("state"));
        let first = watch.poll(true).expect("the first poll answers");
        (watch, first)
    }
}

#[track_caller]
fn next(watch: &mut PolicyWatch) -> PolicyUpdate {
    next_as(watch, true)
}

#[track_caller]
fn next_as(watch: &mut PolicyWatch, in_charge: bool) -> PolicyUpdate {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(update) = watch.poll(in_charge) {
            return update;
        }
        assert!(Instant::now() < deadline, "no update");
        sleep(Duration::from_millis(20));
    }
}

fn jobs(update: &PolicyUpdate) -> String {
    let policy = update.policy.as_ref().unwrap();
    let bound =
        policy.cluster.total.get(Limit::Jobs).or(policy.cluster.users.wildcard.get(Limit::Jobs));
    bound.map_or("no limit".into(), |bound| format!("{} at {}", bound.hard.unwrap(), bound.origin))
}

#[test]
fn a_policy_appears_changes_and_is_emptied() {
    let site = Site::new();
    let (mut watch, first) = site.start();
    assert_eq!((jobs(&first).as_str(), first.fault), ("no limit", None));
    for (text, expected) in [
        ("total.jobs = 1", "1 at quota.toml:1"),
        ("total.jobs = 2", "2 at quota.toml:1"),
        ("", "no limit"),
    ] {
        site.write("quota.toml", text);
        assert_eq!(jobs(&next(&mut watch)), expected);
    }
}

#[test]
fn the_last_good_policy_outlives_every_mishap_and_a_restart() {
    type Mishap = fn(&Site);
    let mishaps: [(Mishap, &str); 4] = [
        (|site| site.write("quota.toml", "total.job = 9"), "quota.toml:1: unknown key `job`"),
        (|site| fs::remove_file(site.path("quota.toml")).unwrap(), "has gone"),
        (|site| site.write("quota.cfg", ""), "there is also a quota.cfg"),
        (
            |site| {
                symlink("nowhere", site.path("link")).unwrap();
                fs::rename(site.path("link"), site.path("quota.toml")).unwrap();
            },
            "cannot be read",
        ),
    ];
    for (mishap, cause) in mishaps {
        let (site, mut watch) = Site::running();
        mishap(&site);
        for update in [next(&mut watch), site.start().1] {
            assert_eq!(jobs(&update), "1 at quota.toml:2");
            assert!(update.fault.as_ref().unwrap().contains(cause), "{update:?}");
        }
    }
}

#[test]
fn a_faulty_file_with_nothing_to_fall_back_on_is_an_error_until_mended() {
    let site = Site::new();
    site.write("quota.toml", "total.job = 1");
    let (mut watch, first) = site.start();
    assert!(first.policy.unwrap_err().starts_with("quota.toml:1: "));

    site.write("quota.toml", "total.jobs = 1");
    let mended = next(&mut watch);
    assert_eq!((jobs(&mended).as_str(), mended.fault), ("1 at quota.toml:1", None));
}

#[test]
fn touching_a_faulty_file_has_it_tried_and_reported_again() {
    let (site, mut watch) = Site::running();
    site.write("quota.toml", "total.job = 2");
    let fault = next(&mut watch).fault.unwrap();
    assert!(watch.poll(true).is_none());

    site.date("quota.toml", SystemTime::now());
    assert_eq!(next(&mut watch).fault.unwrap(), fault);
}

#[test]
fn a_damaged_copy_does_not_pass_for_having_no_policy() {
    let (site, _) = Site::running();
    fs::remove_file(site.path("quota.toml")).unwrap();
    site.write("state/quota.last-good", r#"{"version": 2, "policy": 0}"#);
    let (_, first) = site.start();
    assert!(first.policy.is_err());
    assert!(first.log[0].contains("version 2"), "{first:?}");
}

#[test]
fn a_file_is_not_read_while_its_writer_has_it_open() {
    let (site, mut watch) = Site::running();
    let mut file = File::create(site.path("quota.toml")).unwrap();
    file.write_all(b"total.jobs = 2").unwrap();
    let waiting = next(&mut watch);
    assert_eq!(jobs(&waiting), "1 at quota.toml:2");
    assert!(waiting.fault.unwrap().contains("still open"));

    file.write_all(b"0").unwrap();
    drop(file);
    assert_eq!(jobs(&next(&mut watch)), "20 at quota.toml:1");
}

#[test]
fn a_restart_does_not_trust_a_file_that_has_only_just_changed() {
    let (site, _) = Site::running();
    site.write("quota.toml", "total.jobs = 2");
    let (mut watch, first) = site.start();
    assert_eq!(jobs(&first), "1 at quota.toml:2");
    assert_eq!(jobs(&next(&mut watch)), "2 at quota.toml:1");
}

#[test]
fn a_file_that_was_finished_while_the_controller_was_down_is_read() {
    let (site, mut watch) = Site::running();
    let mut file = File::create(site.path("quota.toml")).unwrap();
    file.write_all(b"total.jobs = 2").unwrap();
    assert!(watch.poll(true).is_none());
    assert!(site.path("state/quota.being-written").exists());
    drop(watch);
    file.write_all(b"0").unwrap();
    drop(file);

    let (mut watch, _) = site.start();
    assert_eq!(jobs(&next(&mut watch)), "20 at quota.toml:1");
    assert!(!site.path("state/quota.being-written").exists());
}

#[test]
fn a_writer_is_waited_for_across_a_restart_until_it_closes_the_file() {
    let (site, mut watch) = Site::running();
    let mut file = File::create(site.path("quota.toml")).unwrap();
    file.write_all(b"total.jobs = 2").unwrap();
    assert!(watch.poll(true).is_none());

    let (mut watch, _) = site.start();
    let waiting = next(&mut watch);
    assert_eq!(jobs(&waiting), "1 at quota.toml:2");
    assert!(waiting.fault.unwrap().contains("still open for writing"));
    drop(file);
    assert_eq!(jobs(&next(&mut watch)), "2 at quota.toml:1");
}

#[test]
fn a_change_that_inotify_misses_is_seen() {
    let (site, mut watch) = Site::running();
    fs::hard_link(site.path("quota.toml"), site.path("state/elsewhere")).unwrap();
    site.write("state/elsewhere", "\ntotal.jobs = 2");
    assert_eq!(jobs(&next(&mut watch)), "2 at quota.toml:2");
}

#[test]
fn included_files_are_watched_and_their_warnings_logged() {
    let site = Site::new();
    site.write("quota.cfg", "#INCLUDE users.cfg");
    let (mut watch, first) = site.start();
    assert!(first.policy.is_err());

    site.write("users.cfg", "USERCFG[DEFAULT] MAXJOB=3 MAXWC=60");
    let update = next(&mut watch);
    assert_eq!(jobs(&update), "3 at users.cfg:1");
    assert_eq!(update.log, ["users.cfg:1: MAXWC is not enforced"]);

    fs::remove_file(site.path("users.cfg")).unwrap();
    assert_eq!(jobs(&site.start().1), "3 at users.cfg:1");
}

#[test]
fn a_copy_that_cannot_be_saved_is_saved_later() {
    let (site, mut watch) = Site::running();
    fs::rename(site.path("state"), site.path("away")).unwrap();
    site.write("quota.toml", "total.jobs = 2");
    let update = next(&mut watch);
    assert_eq!(jobs(&update), "2 at quota.toml:1");
    assert!(update.log[0].starts_with("cannot save"));

    fs::rename(site.path("away"), site.path("state")).unwrap();
    assert!(next(&mut watch).log[0].contains("now saved"));
    site.write("quota.toml", "broken");
    assert_eq!(jobs(&site.start().1), "2 at quota.toml:1");
}
