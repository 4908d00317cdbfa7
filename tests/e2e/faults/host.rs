//! A full disk and a name service that hangs or is down, both by way of `failing_host.c`.

use std::process::Command;

use quota_sandbox::{Builder, Cluster};
use tempfile::TempDir;

use super::{AtTheLimit, ONE_JOB_EACH, assert_no_panic, remove, small_cluster};

/// The folder holds the library, and must outlive the cluster.
pub fn on_a_failing_host(plan: Builder) -> (TempDir, Cluster) {
    let folder = TempDir::new().unwrap();
    let library = folder.path().join("failing_host.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/faults/failing_host.c");
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-shared", "-fPIC", source, "-ldl", "-o"])
            .arg(&library)
            .status()
            .unwrap()
            .success()
    );
    (folder, plan.controller_env("LD_PRELOAD", library.to_str().unwrap()).start())
}

#[test]
fn a_full_disk_delays_only_the_copy_of_a_new_policy() {
    let (_library, cluster) = on_a_failing_host(small_cluster());
    let (alice, controller) = (AtTheLimit::on(&cluster), cluster.controller());
    let old_copy = cluster.read("state/quota.last-good");

    cluster.write("run/disk-full", "");
    cluster.set_policy(&format!("{ONE_JOB_EACH}[user.carol]\njobs = 0\n"));
    assert!(controller.wait_for_log("cannot save the last good policy").contains("No space left"));
    assert_eq!(cluster.read("state/quota.last-good"), old_copy);
    cluster.user("carol").sbatch("").refused("QuotaUserJobs");
    // Slurm itself takes no batch job now, and the one that it drops must not use bob's place up.
    cluster.user("bob").sbatch("").failed().says("I/O error");
    cluster.user("alice").salloc("--immediate").refused("QuotaUserJobs");
    assert_eq!(alice.blocked.reason(), "QuotaUserJobs");

    remove(&cluster, "run/disk-full");
    cluster.user("bob").sbatch("").accepted().finish();
    controller.wait_for_log("the last good policy is now saved");
    controller.stop();
    remove(&cluster, "etc/quota.toml");
    controller.start();
    cluster.user("carol").sbatch("").refused("QuotaUserJobs");
    alice.moves_on();
}

#[test]
fn a_look_up_that_hangs_keeps_only_that_user_waiting() {
    let (_library, cluster) = on_a_failing_host(small_cluster());
    let (alice, carol) = (AtTheLimit::on(&cluster), cluster.user("carol"));
    cluster.set_policy(&format!("{ONE_JOB_EACH}[group.chem]\ncpus = 2\n"));

    let hang = format!("run/hang-{}", carol.uid());
    cluster.write(&hang, "");
    let mut waiting = carol.start("sbatch -n3 --wrap true");
    cluster
        .wait_until("carol is told", || waiting.text().contains("the name service has not said"));
    cluster.user("dave").sbatch("-n2").accepted().finish();
    alice.is_intact();
    alice.moves_on();
    assert!(waiting.is_running());

    remove(&cluster, &hang);
    waiting.wait().refused("QuotaGroupCpus");
    assert_no_panic(&cluster);
}

#[test]
fn a_look_up_that_hangs_across_a_restart_lifts_no_limit_of_that_user() {
    let policy = "on_limit = 'hold'\n[user.alice]\njobs = 1\n";
    let (_library, cluster) = on_a_failing_host(small_cluster().policy(policy));
    let (alice, controller) = (AtTheLimit::on(&cluster), cluster.controller());

    let hang = format!("run/hang-{}", cluster.user("alice").uid());
    cluster.write(&hang, "");
    controller.stop();
    // As when the plugin is new to the cluster.
    _ = std::fs::remove_file(cluster.path("state/quota.users"));
    controller.start();
    cluster.user("bob").sbatch("").accepted().finish();
    alice.blocked.wait_for_reason("QuotaChecking");
    // Nor does the thread that hangs keep slurmctld from stopping.
    controller.restart();

    remove(&cluster, &hang);
    alice.is_intact();
    alice.moves_on();
}

#[test]
fn a_secondary_group_outlasts_an_outage_of_the_groups_alone() {
    let cluster = small_cluster().policy("on_limit = 'hold'\n[group.phys]\njobs = 1").start();
    let running = cluster.user("erin").sbatch("").runs();
    let blocked = cluster.user("erin").sbatch("").waits_with("QuotaGroupJobs");
    cluster.wait_until("she is saved", || cluster.read("state/quota.users").contains("phys"));

    cluster.write("etc/group", "root:x:0:\nnogroup:x:65534:\n");
    cluster.controller().restart();
    cluster.user("carol").sbatch("").accepted().finish();
    assert_eq!(blocked.reason(), "QuotaGroupJobs");
    running.finish();
    blocked.wait_for_state("RUNNING");
}

#[test]
fn a_restart_while_the_name_service_is_down_keeps_a_known_user_under_their_limit() {
    let policy = "on_limit = 'hold'\n[user.alice]\njobs = 1\n";
    let (_library, cluster) = on_a_failing_host(small_cluster().policy(policy));
    let alice = AtTheLimit::on(&cluster);
    cluster.wait_until("her name is saved", || cluster.read("state/quota.users").contains("alice"));

    for fault in ["lost", "hang"] {
        cluster.write(&format!("run/{fault}-{}", cluster.user("alice").uid()), "");
        cluster.controller().restart();
        cluster.user("bob").sbatch("").accepted().finish();
        alice.is_intact();
    }
    alice.moves_on();
}
