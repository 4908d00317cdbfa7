//! Grants through restarts, takeovers and a failing disk.

use std::fs;

use super::{assert_limit, give, listed, small_cluster};
use crate::faults::host::on_a_failing_host;
use crate::squota_reports::json_of;

const FILE: &str = "state/quota.grants";

#[test]
fn a_grant_outlasts_a_crash_a_takeover_and_the_hand_back() {
    let cluster = small_cluster().backup_controller().start();
    let (primary, backup) = (cluster.controller(), cluster.backup());
    give(&cluster, "-u alice cpus=4").succeeded();
    backup.expect_log("quota: counted", || primary.kill());
    assert_limit(&cluster, "alice", "4 (grant 1)");

    give(&cluster, "-u bob cpus=5").succeeded();
    cluster.admin().squota("grant revoke 1").succeeded();
    primary.expect_log("quota: counted", || primary.start());
    assert_limit(&cluster, "alice", "2 (quota.toml:3)");
    assert_limit(&cluster, "bob", "5 (grant 2)");
    assert_eq!(listed(&cluster.admin()), [2]);
}

#[test]
fn a_file_of_version_1_is_read_and_what_ended_meanwhile_is_logged() {
    let cluster = small_cluster().start();
    let uid = cluster.user("alice").uid();
    let grant = |id, hard, until: u64| {
        format!(
            r#"{{"id":{id},"holder":{{"user":{uid}}},"name":"alice","area":null,
            "limits":{{"cpus":{{"soft":null,"hard":{hard}}}}},"until":{until},"note":"ticket 4711",
            "given_by":"root","given_at":1700000000}}"#
        )
    };
    let (lasting, ended) = (grant(3, 4, 4_000_000_000), grant(6, 8, 1_700_000_060));
    cluster.controller().stop();
    cluster.write(FILE, &format!(r#"{{"version":1,"last_id":7,"grants":[{lasting},{ended}]}}"#));
    cluster.controller().start();
    assert_limit(&cluster, "alice", "4 (grant 3)");
    cluster.controller().wait_for_log("grant 6 has ended");
    give(&cluster, "-u bob cpus=3").says("Gave grant 8 ");
}

#[test]
fn on_a_full_disk_no_grant_is_given_or_revoked() {
    let (_library, cluster) = on_a_failing_host(small_cluster());
    give(&cluster, "-u bob cpus=1").succeeded();
    let saved = cluster.read(FILE);

    cluster.write("run/disk-full", "");
    for refused in [give(&cluster, "-u alice cpus=8"), cluster.admin().squota("grant revoke 1")] {
        let refused = refused.failed().says("cannot save the grants in").says("No space left");
        assert_eq!(refused.says("nothing was changed").stdout, "");
    }
    assert_limit(&cluster, "alice", "2 (quota.toml:3)");
    assert_limit(&cluster, "bob", "1 (grant 1)");
    assert_eq!(cluster.read(FILE), saved);

    fs::remove_file(cluster.path("run/disk-full")).unwrap();
    give(&cluster, "-u alice cpus=8").succeeded().says("Gave grant 2 ");
}

#[test]
fn a_damaged_file_is_reported_left_alone_and_lifts_no_limit() {
    let cluster = small_cluster().start();
    let (admin, controller) = (cluster.admin(), cluster.controller());
    give(&cluster, "-u bob cpus=1").succeeded();
    let damaged = cluster.read(FILE).replace(r#","hard":1"#, "");
    controller.expect_log("quota.grants cannot be read", || cluster.write(FILE, &damaged));

    let changes_fail = || {
        for refused in [give(&cluster, "-u alice cpus=8"), admin.squota("grant revoke 1")] {
            refused
                .failed()
                .says("cannot be read: missing field `hard`")
                .says("nothing was changed");
        }
        admin.squota("grant list").failed().says("mend that file or move it away");
        assert!(json_of(admin.squota("metrics --json"))["grants_fault"].is_string());
        assert_limit(&cluster, "alice", "2 (quota.toml:3)");
        assert_eq!(cluster.read(FILE), damaged);
    };
    changes_fail();
    assert_limit(&cluster, "bob", "1 (grant 1)");

    // Moved away, it is written again with the grants that are in force.
    controller.expect_log("in order again", || fs::remove_file(cluster.path(FILE)).unwrap());
    controller.restart();
    assert_limit(&cluster, "bob", "1 (grant 1)");

    controller.stop();
    cluster.write(FILE, &damaged);
    controller.expect_log("quota.grants cannot be read", || controller.start());
    changes_fail();
    assert_limit(&cluster, "bob", "1 (grant 1)");
}
