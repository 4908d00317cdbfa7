//! The file of grants, between two controllers and when it is damaged.

use std::fs;

use quota_policy::grant::{Amounts, Grant, Holder};
use quota_policy::limit::{Family, Limit};
use quota_policy::subset::{Area, Kind};
use quota_site::{Event, GrantFile};
use tempfile::TempDir;

const VERSION_1: &str = r#"{"version":1,"last_id":4,"grants":[{"id":3,"holder":{"account":"lab"},
"name":"lab","area":{"kind":"partition","name":"gpu"},"limits":{"gpus:a100":{"soft":2,"hard":8}},
"until":2000,"note":"ticket 4711","given_by":"root","given_at":1000}]}"#;

fn grant() -> Grant {
    let amounts = Amounts { soft: Some(2), hard: Some(8) };
    Grant {
        id: 3,
        holder: Holder::Account("lab".into()),
        name: "lab".into(),
        area: Some(Area::new(Kind::Partition, "gpu")),
        limits: [(Limit::Of(Family::Gpus, "a100".into()), amounts)].into(),
        until: 2000,
        note: Some("ticket 4711".into()),
        given_by: "root".into(),
        given_at: 1000,
    }
}

fn folder_with(text: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("quota.grants"), text).unwrap();
    folder
}

fn text_in(folder: &TempDir) -> String {
    fs::read_to_string(folder.path().join("quota.grants")).unwrap()
}

#[test]
fn version_1_is_read_and_a_grant_ends_at_its_second() {
    let folder = folder_with(VERSION_1);
    let mut file = GrantFile::new(folder.path());
    assert_eq!(file.poll(1999, true), []);
    assert_eq!(file.in_force().all(), [grant()]);
    assert_eq!(file.poll(2000, true), [Event::Ended(grant())]);
    assert_eq!(file.in_force().all(), []);
    assert_eq!(text_in(&folder), r#"{"version":1,"last_id":4,"grants":[]}"#);
}

#[test]
fn a_standby_follows_the_file_and_writes_nothing_until_it_takes_over() {
    let folder = TempDir::new().unwrap();
    let [mut primary, mut standby] = [(); 2].map(|()| GrantFile::new(folder.path()));
    standby.poll(1000, false);
    let given = primary.add(grant(), 1000).unwrap();
    standby.poll(1000, false);
    assert_eq!(standby.in_force().all(), std::slice::from_ref(&given));

    let saved = text_in(&folder);
    assert_eq!(standby.poll(2000, false), []);
    assert_eq!((standby.in_force().all(), text_in(&folder)), (&[][..], saved));
    assert_eq!(standby.poll(2000, true), [Event::Ended(given)]);
}

#[test]
fn no_damaged_file_is_used_or_written_over() {
    let cut_short = (0..VERSION_1.len()).map(|length| VERSION_1[..length].to_owned());
    let changed = [
        (r#""version":1"#, r#""version":2"#),
        (r#","hard":8"#, ""),
        (r#""hard":8"#, r#""hard":1"#),
        (r#""hard":8"#, r#""hard":-8"#),
        ("area", "arae"),
        ("gpus:a100", "gpsu:a100"),
        (r#""last_id":4"#, r#""last_id":2"#),
        ("ticket", r"\u001b[2J"),
        (r#""gpu""#, r#""\u001b[2J""#),
    ];
    for text in cut_short.chain(changed.map(|(from, to)| VERSION_1.replace(from, to))) {
        let folder = folder_with(&text);
        let mut file = GrantFile::new(folder.path());
        assert!(matches!(&file.poll(1000, true)[..], [Event::Fault(_)]), "{text}");
        assert_eq!(file.poll(1000, true), [], "it is logged once");
        assert!(file.add(grant(), 1000).is_err() && file.in_force().all().is_empty());
        assert_eq!(text_in(&folder), text);
    }
}

#[test]
fn a_start_with_a_damaged_or_missing_file_takes_the_grants_from_the_copy() {
    for is_missing in [false, true] {
        // The copy is made of a file that had none.
        let folder = folder_with(VERSION_1);
        assert_eq!(GrantFile::new(folder.path()).poll(1000, true), []);
        let (path, sound) = (folder.path().join("quota.grants"), text_in(&folder));
        if is_missing { fs::remove_file(&path) } else { fs::write(&path, "{") }.unwrap();

        let mut file = GrantFile::new(folder.path());
        assert_eq!(file.poll(1000, true).is_empty(), is_missing);
        assert_eq!(file.in_force().all(), [grant()]);
        assert_eq!(text_in(&folder), if is_missing { &sound } else { "{" });
        _ = fs::remove_file(&path);
        assert_eq!(file.add(grant(), 1000).unwrap().id, 5);
    }
}

#[test]
fn the_copy_brings_back_no_grant_that_was_revoked_or_edited_out() {
    for is_revoked in [true, false] {
        let folder = folder_with(VERSION_1);
        let (path, mut file) = (folder.path().join("quota.grants"), GrantFile::new(folder.path()));
        file.poll(1000, true);
        match is_revoked {
            true => _ = file.revoke(3, 1000).unwrap(),
            false => fs::write(&path, r#"{"version":1,"last_id":4,"grants":[]}"#).unwrap(),
        }
        file.poll(1000, true);
        fs::write(&path, "").unwrap();

        let mut file = GrantFile::new(folder.path());
        assert!(matches!(&file.poll(1000, true)[..], [Event::Fault(_)]));
        assert_eq!(file.in_force().all(), []);
    }
}
