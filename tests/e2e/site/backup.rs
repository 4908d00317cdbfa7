//! Two controllers that have configuration folders of their own.

use quota_sandbox::Cluster;

fn cpus_each(limit: u32) -> String {
    format!("user.'*'.cpus = {limit}")
}

fn two_controllers(on_backup: Option<&str>) -> Cluster {
    let plan = Cluster::builder().nodes(&[(1, "CPUs=8 RealMemory=16000")]).backup_with_own_folder();
    // Written first, so it is the older.
    let plan = on_backup.into_iter().fold(plan, |plan, old| plan.file("../backup/quota.toml", old));
    let cluster = plan.start();
    cluster.set_policy(&cpus_each(2));
    cluster
}

#[track_caller]
fn assert_limit(cluster: &Cluster, limit: u32) {
    let refusal = cluster.user("alice").sbatch("-n8").refused("QuotaUserCpus");
    refusal.says(&format!("alice is {limit} ("));
}

fn newest_policy_binds_at_each_takeover(on_backup: Option<&str>, cause: &str) {
    let cluster = two_controllers(on_backup);
    let (primary, backup) = (cluster.controller(), cluster.backup());
    backup.expect_log("quota: counted", || primary.stop());
    assert_limit(&cluster, 2);
    backup.wait_for_log(cause);
    cluster.admin().squota("metrics").says("slurm_quota_policy_faulty 1");
    // The edit would start from the backup's own file, and so undo the newest policy.
    let edit = "SLURM_CONF=../backup/slurm.conf squota rule set -p gpu -u '*' jobs=1";
    cluster.admin().run(edit).failed().says(cause);

    primary.expect_log("quota: counted", || primary.start());
    cluster.set_policy(&cpus_each(3));
    backup.expect_log("quota: counted", || primary.stop());
    assert_limit(&cluster, 3);
}

#[test]
fn a_backup_with_no_policy_file_enforces_the_newest_policy() {
    newest_policy_binds_at_each_takeover(None, "the policy file has gone");
}

#[test]
fn a_backup_with_an_old_policy_file_enforces_the_newest_policy() {
    newest_policy_binds_at_each_takeover(Some(""), "is older than the last good policy");
}

#[test]
fn a_standby_saves_nothing_and_an_edit_on_it_outlasts_the_hand_back() {
    let cluster = two_controllers(None);
    let (primary, backup) = (cluster.controller(), cluster.backup());
    let saved = cluster.read("state/quota.last-good");
    let edit = "user.'*'.cpus = 4\nuser.nobody-yet.cpus = 1";
    backup.expect_log("does not know nobody-yet", || cluster.write("backup/quota.toml", edit));
    assert_eq!(cluster.read("state/quota.last-good"), saved);
    assert_limit(&cluster, 2);

    backup.expect_log("quota: counted", || primary.stop());
    assert_limit(&cluster, 4);
    cluster.wait_until("the backup has saved", || cluster.read("state/quota.last-good") != saved);
    primary.expect_log("quota: counted", || primary.start());
    assert_limit(&cluster, 4);

    cluster.expect_reload(|| _ = cluster.admin().run("touch ../etc/quota.toml").succeeded());
    assert_limit(&cluster, 2);
}
