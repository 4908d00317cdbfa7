//! A controller whose name service is not the login node's.

use nix::sched::{CloneFlags, unshare};
use quota_sandbox::{Builder, Cluster};

const POLICY: &str = "user.alice.cpus = 2\ngroup.chem.cpus = 3\n";

/// The controller knows only root.
fn without_directory() -> Builder {
    Cluster::builder()
        .nodes(&[(1, "CPUs=8 RealMemory=16000")])
        .file("root.passwd", "root:x:0:0::/:/bin/sh\n")
        .file("root.group", "root:x:0:\n")
        .controller_env("NSS_WRAPPER_PASSWD", "$D/etc/root.passwd")
        .controller_env("NSS_WRAPPER_GROUP", "$D/etc/root.group")
}

#[test]
fn names_that_the_controller_cannot_resolve_are_logged_once_and_check_says_so() {
    let cluster = without_directory().policy(POLICY).start();
    cluster.controller().wait_for_log("quota.toml:2: the name service does not know @chem");
    let check = cluster.admin().squota("check").succeeded();
    check.says("the controller does not know alice").says("the controller does not know @chem");

    cluster.set_policy(&format!("{POLICY}user.'*'.cpus = 4\nuser.bob.cpus = 1"));
    cluster.controller().wait_for_log("does not know bob");
    assert_eq!(cluster.log().matches("does not know alice").count(), 1);

    // This name service says "no such user" with ENOENT, which is an answer and no outage.
    cluster.user("alice").sbatch("-n8").refused("QuotaUserCpus").says("is 4 (quota.toml:3)");
}

#[test]
#[cfg_attr(not(slurm_23_11), ignore = "use_client_ids came with Slurm 23.11")]
fn with_use_client_ids_names_come_from_the_request_and_after_a_restart_from_the_job() {
    // auth/slurm has its sockets at fixed paths in /run, so this thread gets a /run of its own.
    let story = || {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        let private = "mount --make-rprivate / && mount -t tmpfs -o mode=755 run /run";
        super::assert_says(super::shell("/".as_ref(), private), true, "");
        let cluster = without_directory()
            .user("frank", &["chem", "games"])
            .conf("AuthType=auth/slurm\nCredType=cred/slurm\nAuthInfo=use_client_ids")
            .file("slurm.key", &"key".repeat(100))
            .controller_wrapper(&["sh", "-c", "chmod 600 $D/etc/slurm.key; exec \"$@\"", "sh"])
            .policy(&format!("on_limit = 'hold'\n{POLICY}"))
            .start();
        let [alice, carol, frank] = ["alice", "carol", "frank"].map(|name| cluster.user(name));
        alice.squota("").says("user alice").says("quota.toml:2");
        alice.sbatch("-n3").refused("QuotaUserCpus").says("user alice");
        let running = carol.sbatch("-n3").accepted();
        running.wait_for_state("RUNNING");
        let waiting = frank.sbatch("-n1").accepted();
        waiting.wait_for_reason("QuotaGroupCpus");
        frank.in_group("games").sbatch("-n4").refused("QuotaGroupCpus");
        cluster.admin().squota("check").says("0 warnings");

        cluster.controller().stop();
        _ = std::fs::remove_file(cluster.path("state/quota.users"));
        cluster.controller().start();
        cluster.admin().squota(&format!("why {waiting}")).says("group chem");
        running.finish();
        waiting.wait_for_state("RUNNING");
        assert!(!cluster.log().contains("does not know"));
    };
    std::thread::spawn(story).join().unwrap();
}
