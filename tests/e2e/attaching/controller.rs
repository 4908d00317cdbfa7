//! slurmctld starts, is reconfigured, and hands over to its backup.

use quota_sandbox::{Cluster, built};

use super::{
    as_a_daemon, fail_to_reconfigure, list_the_plugin, small_cluster, take_over,
    the_limit_holds_across,
};
use crate::starting::keeps_running;

#[track_caller]
fn hand_back(cluster: &Cluster) {
    cluster.controller().expect_log("quota: counted", || cluster.controller().start());
}

/// As `make install` does: the path then names another file than the one that slurmctld has loaded.
#[track_caller]
fn install_again(cluster: &Cluster) {
    let (from, to) = (built("job_submit_quota.so"), cluster.path("plugins"));
    let install = format!("install {} {}/job_submit_quota.so", from.display(), to.display());
    cluster.admin().run(&install).succeeded();
}

#[test]
fn jobs_that_the_plugin_has_never_seen_are_checked_from_the_first_cycle() {
    let cluster = small_cluster().plugin(false).start();
    let alice = cluster.user("alice");
    // A restart brings the partition up again.
    cluster.admin().scontrol("update partition=batch state=down").succeeded();
    for options in ["--array=1-4", "", "", "-n1 : -n1"] {
        alice.sbatch(options).accepted();
    }

    cluster.change(|plan| plan.plugin(true));
    cluster.controller().restart();
    keeps_running(&cluster, &[("alice", 1)]);
    assert_eq!(cluster.completion_log(), "");
    cluster.controller().wait_for_log("quota: attached as a burst buffer plugin");
}

#[test]
fn a_restart() {
    let cluster = small_cluster().start();
    the_limit_holds_across(&cluster, || cluster.controller().restart());
}

#[test]
fn a_reconfigure_and_another() {
    let cluster = small_cluster().start();
    the_limit_holds_across(&cluster, || (0..2).for_each(|_| cluster.reconfigure()));
}

#[test]
fn a_reconfigure_that_fails_and_then_one_that_works() {
    let cluster = as_a_daemon(small_cluster()).start();
    the_limit_holds_across(&cluster, || fail_to_reconfigure(&cluster));
    the_limit_holds_across(&cluster, || cluster.reconfigure());
}

#[test]
fn a_takeover_the_hand_back_and_a_second_takeover() {
    let cluster = small_cluster().backup_controller().start();
    for event in [take_over, hand_back, take_over] {
        the_limit_holds_across(&cluster, || event(&cluster));
    }
}

#[test]
fn a_takeover_from_a_primary_that_has_crashed() {
    let cluster = small_cluster().backup_controller().start();
    the_limit_holds_across(&cluster, || {
        // Slurm would run a job again if it started after the last save.
        cluster.wait_until("alice, bob and dave have a job", || cluster.count("RUNNING") == 3);
        cluster.wait_for_saved_state();
        cluster.backup().expect_log("quota: counted", || cluster.controller().kill());
    });
}

#[test]
fn the_file_is_replaced_and_the_controller_is_reconfigured() {
    let cluster = small_cluster().start();
    the_limit_holds_across(&cluster, || install_again(&cluster));
    the_limit_holds_across(&cluster, || cluster.reconfigure());
}

#[test]
fn the_file_is_replaced_before_each_of_two_takeovers() {
    let cluster = small_cluster().backup_controller().start();
    the_limit_holds_across(&cluster, || {
        install_again(&cluster);
        take_over(&cluster);
    });
    the_limit_holds_across(&cluster, || {
        install_again(&cluster);
        hand_back(&cluster);
        take_over(&cluster);
    });
}

#[test]
fn the_file_is_replaced_and_the_plugin_is_taken_out_and_added_again() {
    let cluster = small_cluster().start();
    install_again(&cluster);
    list_the_plugin(&cluster, false);
    list_the_plugin(&cluster, true);
    the_limit_holds_across(&cluster, || cluster.reconfigure());
}
