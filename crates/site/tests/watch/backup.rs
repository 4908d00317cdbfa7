//! Two controllers, each with a configuration folder of its own and the same state.

use std::fs;
use std::time::{Duration, SystemTime};

use quota_site::PolicyWatch;

use crate::{Site, jobs, next, next_as};

fn hours_ago(hours: u64) -> SystemTime {
    SystemTime::now() - Duration::from_secs(3600 * hours)
}

impl Site {
    fn write_dated(&self, name: &str, limit: u32, time: SystemTime) {
        self.write("draft", &format!("total.jobs = {limit}"));
        self.date("draft", time);
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    /// The primary has a limit of 1 from two hours ago. The backup has this one, if any.
    fn with_backup(own: Option<(u32, SystemTime)>) -> (Self, PolicyWatch, PolicyWatch) {
        let site = Self::new();
        fs::create_dir(site.path("backup")).unwrap();
        site.write_dated("quota.toml", 1, hours_ago(2));
        own.into_iter().for_each(|(limit, at)| site.write_dated("backup/quota.toml", limit, at));
        let mut backup = PolicyWatch::new(&site.path("backup"), &site.path("state"));
        backup.poll(false);
        assert_eq!(fs::read_dir(site.path("state")).unwrap().count(), 0, "a standby saves nothing");
        let (primary, _) = site.start();
        (site, primary, backup)
    }
}

#[test]
fn a_backup_with_an_old_file_or_none_has_the_newest_policy_at_each_takeover() {
    for (own, cause) in [(None, "has gone"), (Some((9, hours_ago(3))), "is older than")] {
        let (site, mut primary, mut backup) = Site::with_backup(own);
        for limit in [1, 2] {
            let takeover = backup.poll(true).unwrap();
            assert_eq!(jobs(&takeover), format!("{limit} at quota.toml:1"));
            assert!(takeover.fault.unwrap().contains(cause));

            backup.poll(false);
            site.write("quota.toml", &format!("total.jobs = {}", limit + 1));
            next(&mut primary);
        }
    }
}

#[test]
fn the_same_text_in_another_folder_is_no_fault_whatever_its_date() {
    let (_site, _, mut backup) = Site::with_backup(Some((1, hours_ago(3))));
    assert!(backup.poll(true).is_none_or(|update| update.fault.is_none()));
}

#[test]
fn a_newer_file_on_the_backup_wins_and_binds_the_primary_when_it_returns() {
    let (site, _, mut backup) = Site::with_backup(Some((5, hours_ago(1))));
    backup.poll(false);
    assert_eq!(jobs(&site.start().1), "1 at quota.toml:1");

    backup.poll(true);
    let (mut primary, back) = site.start();
    assert_eq!(jobs(&back), "5 at quota.toml:1");
    assert!(back.fault.unwrap().contains("touch this one"));

    site.date("quota.toml", SystemTime::now());
    let touched = next(&mut primary);
    assert_eq!((jobs(&touched).as_str(), touched.fault), ("1 at quota.toml:1", None));
}

#[test]
fn an_old_file_that_is_moved_back_under_the_controller_in_charge_is_the_newest() {
    let (site, mut primary, mut backup) = Site::with_backup(Some((9, hours_ago(1))));
    site.write_dated("quota.toml", 4, hours_ago(24));
    assert_eq!(jobs(&next(&mut primary)), "4 at quota.toml:1");
    assert_eq!(jobs(&next_as(&mut backup, false)), "4 at quota.toml:1");
    assert_eq!(site.start().1.fault, None);
}

#[test]
fn a_date_in_the_future_does_not_outrank_later_edits() {
    let (site, _, mut backup) = Site::with_backup(None);
    site.write_dated("quota.toml", 2, SystemTime::now() + Duration::from_secs(86_400));
    site.start();
    assert_eq!(jobs(&backup.poll(true).unwrap()), "2 at quota.toml:1");

    site.write_dated("backup/quota.toml", 3, SystemTime::now());
    assert_eq!(jobs(&next(&mut backup)), "3 at quota.toml:1");
}

#[test]
fn a_copy_with_no_date_in_it_loads_and_yields_to_any_file() {
    let site = Site::new();
    let policy = r#"{"root":"/etc/quota.toml","files":{"/etc/quota.toml":"total.jobs = 1"}}"#;
    site.write("state/quota.last-good", &format!(r#"{{"version":1,"policy":{policy}}}"#));
    assert_eq!(jobs(&site.start().1), "1 at quota.toml:1");

    site.write_dated("quota.toml", 9, hours_ago(1));
    assert_eq!(jobs(&site.start().1), "9 at quota.toml:1");
}
