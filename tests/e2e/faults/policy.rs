//! A policy file that cannot be used leaves the last good one in force.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use quota_sandbox::{Builder, Cluster};

use super::{AtTheLimit, ONE_JOB_EACH, assert_no_panic, remove, small_cluster};

const TWO_JOBS_EACH: &str = "on_limit = 'hold'\n[user.'*']\njobs = 2\n";

/// The log names the cause and the limit holds, before and after a restart, until the file is mended.
#[track_caller]
fn survives(plan: Builder, cause: &str, fault: impl FnOnce(&Cluster)) {
    let cluster = plan.start();
    let (alice, controller) = (AtTheLimit::on(&cluster), cluster.controller());

    controller.expect_log(cause, || fault(&cluster));
    controller.wait_for_log("the last good policy stays in force");
    alice.is_intact();

    controller.expect_log(cause, || controller.restart());
    alice.is_intact();

    for name in ["etc/quota.json", "etc/quota.cfg"] {
        let _ = fs::remove_file(cluster.path(name));
    }
    cluster.set_policy(TWO_JOBS_EACH);
    alice.blocked.wait_for_state("RUNNING");
    assert_no_panic(&cluster);
}

#[test]
fn broken() {
    survives(small_cluster(), "quota.toml:3: unknown", |cluster| {
        cluster.write("etc/quota.toml", &TWO_JOBS_EACH.replace("jobs", "jbos"));
    });
}

#[test]
fn cut_short_by_a_writer_that_died() {
    survives(small_cluster(), "quota.toml:2", |cluster| {
        fs::write(cluster.path("etc/quota.toml"), "on_limit = 'hold'\n[user.").unwrap();
    });
}

#[test]
fn unreadable() {
    // Root, too, is then bound by a file's mode.
    let as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"];
    survives(small_cluster().controller_wrapper(&as_a_user), "Permission denied", |cluster| {
        fs::set_permissions(cluster.path("etc/quota.toml"), Permissions::from_mode(0o0)).unwrap();
    });
}

#[test]
fn deleted() {
    survives(small_cluster(), "the policy file has gone", |it| remove(it, "etc/quota.toml"));
}

#[test]
fn doubled() {
    survives(small_cluster(), "quota.json", |cluster| cluster.write("etc/quota.json", "{}"));
}

#[test]
fn past_the_size_limit() {
    survives(small_cluster(), "larger than the limit of 8 MiB", |cluster| {
        // Sparse, and far too large to be read whole.
        let file = File::options().write(true).open(cluster.path("etc/quota.toml")).unwrap();
        file.set_len(64 << 30).unwrap();
    });
}

#[test]
fn with_an_include_loop() {
    survives(small_cluster(), "loop", |cluster| {
        cluster.write("etc/more.cfg", "#INCLUDE quota.cfg\n");
        cluster.write("etc/quota.cfg", "#INCLUDE more.cfg\n");
        remove(cluster, "etc/quota.toml");
    });
}

#[test]
fn half_written_is_not_read_although_it_is_valid() {
    let cluster = small_cluster().start();
    let (alice, controller) = (AtTheLimit::on(&cluster), cluster.controller());

    let (without_limits, rest) = TWO_JOBS_EACH.split_at(TWO_JOBS_EACH.find('[').unwrap());
    let mut file = File::create(cluster.path("etc/quota.toml")).unwrap();
    file.write_all(without_limits.as_bytes()).unwrap();
    controller.wait_for_log("quota.toml: still open for writing");
    alice.is_intact();
    controller.expect_log("quota.toml: still open for writing", || controller.restart());
    alice.is_intact();

    file.write_all(rest.as_bytes()).unwrap();
    drop(file);
    alice.blocked.wait_for_state("RUNNING");
    cluster.user("alice").salloc("--immediate").refused("QuotaUserJobs").says("hard limit is 2");
}

#[test]
fn broken_with_no_last_good_policy_refuses_jobs_and_starts_none() {
    let cluster = small_cluster().start();
    let alice = AtTheLimit::on(&cluster);

    cluster.controller().stop();
    cluster.write("etc/quota.toml", "[user.'*']\njobs = 'one'\n");
    cluster.write("state/quota.last-good", "{\"version\":1,\"pol");
    cluster.controller().start();
    cluster.user("bob").sbatch("").refused("QuotaBadPolicy").says("quota.toml:2");
    cluster.controller().wait_for_log("there is no last good policy");
    alice.blocked.wait_for_reason("QuotaBadPolicy");

    cluster.set_policy(ONE_JOB_EACH);
    alice.is_intact();
    alice.moves_on();
}
