//! The plugin is added to `JobSubmitPlugins`, is taken out, or cannot attach.

use std::fs;

use super::{
    ONE_JOB_EACH, borrowed_settings, list_the_plugin, small_cluster, the_limit_holds_across,
};
use crate::starting::{keeps_running, stays_blocked};

#[test]
fn taken_out_it_leaves_no_job_stranded_and_added_again_it_counts_them_all() {
    let cluster = small_cluster().start();
    let alice = cluster.user("alice");
    alice.sbatch("").runs();
    alice.sbatch("").waits_with("QuotaUserJobs");
    alice.sbatch("--array=1-2").waits_with("QuotaUserJobs");

    list_the_plugin(&cluster, false);
    if cfg!(slurm_23_11) {
        // A reconfigure starts a new process, in which the plugin has no last word.
        keeps_running(&cluster, &[("alice", 1)]);
        cluster.admin().squota("release-all").succeeded();
    }
    let unchecked = alice.sbatch("").runs();
    keeps_running(&cluster, &[("alice", 5)]);

    list_the_plugin(&cluster, true);
    alice.salloc("--immediate").refused("QuotaUserJobs").says("has 5 jobs active");
    let next = alice.sbatch("").waits_with("QuotaUserJobs");
    unchecked.finish();
    stays_blocked(&cluster, &next, "QuotaUserJobs");
}

#[test]
fn taken_out_and_added_twice_it_still_checks_every_start() {
    let cluster = small_cluster().start();
    for listed in [false, true, false, true] {
        list_the_plugin(&cluster, listed);
    }
    the_limit_holds_across(&cluster, || cluster.reconfigure());
}

#[test]
fn switching_to_audit_first_uninstalls_it_with_nothing_to_release() {
    let cluster = small_cluster().start();
    let alice = cluster.user("alice");
    let everything = alice.sbatch("--exclusive").runs();
    let job = alice.sbatch("--array=1-3").waits_with("QuotaUserJobs");

    cluster.set_policy(&format!("on_limit = 'audit'\n{ONE_JOB_EACH}"));
    job.wait_for_reason("Resources");
    list_the_plugin(&cluster, false);
    fs::remove_file(cluster.path("plugins/job_submit_quota.so")).unwrap();
    cluster.controller().restart();
    everything.finish();
    keeps_running(&cluster, &[("alice", 3)]);
}

#[test]
fn slurm_shows_and_writes_the_sites_own_configuration() {
    let cluster = small_cluster().plugin(false).start();
    let own = borrowed_settings(&cluster);
    assert!(own.iter().any(|line| line.starts_with("PluginDir=")), "{own:?}");

    list_the_plugin(&cluster, true);
    assert_eq!(borrowed_settings(&cluster), own);
    cluster.controller().restart();
    assert_eq!(borrowed_settings(&cluster), own);
    cluster.reconfigure();
    assert_eq!(borrowed_settings(&cluster), own);
}

#[test]
fn if_it_cannot_attach_submissions_are_refused_with_the_cause() {
    let cluster = small_cluster().start();
    let (controller, alice) = (cluster.controller(), cluster.user("alice"));
    alice.sbatch("").runs();
    alice.sbatch("--array=1-3").waits_with("QuotaUserJobs");

    controller.stop();
    fs::remove_dir_all(cluster.path("state/quota.attach")).unwrap();
    cluster.write("state/quota.attach", "");
    controller.expect_log("cannot attach", || controller.start());
    cluster.user("bob").sbatch("").failed().says("cannot attach").says("quota.attach");
    keeps_running(&cluster, &[("alice", 1)]);

    fs::remove_file(cluster.path("state/quota.attach")).unwrap();
    controller.restart();
    cluster.user("bob").sbatch("--array=1-3").accepted();
    keeps_running(&cluster, &[("alice", 1), ("bob", 1)]);
}

#[test]
fn if_it_cannot_attach_jobs_that_were_accepted_earlier_do_not_start_unchecked() {
    let cluster = small_cluster().plugin(false).start();
    // A restart brings the partition up again.
    cluster.admin().scontrol("update partition=batch state=down").succeeded();
    cluster.user("alice").sbatch("--array=1-4").accepted();

    cluster.write("state/quota.attach", "");
    cluster.change(|plan| plan.plugin(true));
    cluster.controller().restart();
    keeps_running(&cluster, &[("alice", 0)]);

    fs::remove_file(cluster.path("state/quota.attach")).unwrap();
    cluster.controller().restart();
    keeps_running(&cluster, &[("alice", 1)]);
}
