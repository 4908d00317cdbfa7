//! Faults of the plugin itself: panics, and a build from the wrong headers.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use quota_sandbox::{Cluster, faulty_plugin};

use super::{AtTheLimit, COUNTED, install, small_cluster};
use crate::scenes::settles_at;

/// Has the plugin panic once, and waits until it has counted the jobs afresh.
#[track_caller]
fn panics_in(cluster: &Cluster, place: &str, logged_as: &str, request: impl FnOnce()) {
    let causes = || cluster.log().matches("panic: injected fault (src/guard.rs:").count();
    let before = causes();
    cluster.controller().expect_log(COUNTED, || {
        cluster.write(&format!("state/quota-panic-{place}"), "");
        request();
    });
    assert_eq!(causes(), before + 1, "{}", cluster.report());
    let line = format!("stopped the panic in {logged_as}");
    assert_eq!(cluster.log().matches(&line).count(), 1, "{}", cluster.report());
}

#[test]
fn a_panic_in_a_hook_costs_one_request() {
    let cluster = small_cluster().plugin_file(faulty_plugin()).start();
    let (alice, owner) = (AtTheLimit::on(&cluster), cluster.user("alice"));

    panics_in(&cluster, "hook", "job_submit", || {
        cluster.user("bob").sbatch("").failed().says("quota: internal error; try again");
    });
    alice.is_intact();

    let rename = format!("update job {} name=renamed", alice.blocked);
    panics_in(&cluster, "update", "job_modify", || {
        owner.scontrol(&rename).failed();
    });
    assert_ne!(alice.blocked.field("JobName"), "renamed");
    owner.scontrol(&rename).succeeded();
    alice.is_intact();
    alice.moves_on();
}

#[test]
fn a_panic_as_a_job_starts_passes_no_limit_and_loses_no_job() {
    let cluster = small_cluster().plugin_file(faulty_plugin()).start();
    let alice = AtTheLimit::on(&cluster);
    let third = cluster.user("alice").sbatch("").waits_with("QuotaUserJobs");

    cluster.controller().expect_log("panic: injected fault", || {
        cluster.write("state/quota-panic-start", "");
        alice.running.finish();
    });
    settles_at(&cluster, 1, 1, "QuotaUserJobs");
    cluster.let_jobs_end();
    alice.blocked.wait_for_state("COMPLETED");
    third.wait_for_state("COMPLETED");
}

#[test]
fn the_governor_recovers_from_a_panic() {
    let cluster = small_cluster().plugin_file(faulty_plugin()).start();
    let alice = AtTheLimit::on(&cluster);

    panics_in(&cluster, "governor", "the governor", || {});
    cluster.admin().squota("metrics").succeeded().says("slurm_quota_panics_total 1\n");
    alice.is_intact();
    alice.moves_on();
}

#[test]
fn built_from_the_wrong_headers_it_says_so_and_writes_to_no_record() {
    const SAYS_SO: &str = "built from headers that do not match this Slurm (job_record_t differs)";
    let cluster = small_cluster().start();
    let (alice, controller) = (AtTheLimit::on(&cluster), cluster.controller());
    let restart_with = |plugin: PathBuf| {
        install(&cluster, &plugin);
        controller.restart();
    };
    let record = || {
        let shown = cluster.admin().scontrol(&format!("show job {}", alice.blocked)).stdout;
        // Slurm sets these by itself.
        let is_steady =
            |line: &&str| !line.contains("AccrueTime") && !line.contains("LastSchedEval");
        Vec::from_iter(shown.lines().filter(is_steady)).join("\n")
    };
    let before = record();

    restart_with(faulty_plugin().with_file_name("wrong_headers.so"));
    controller.wait_for_log(SAYS_SO);
    cluster.user("bob").sbatch("").failed().says(SAYS_SO);
    cluster.user("alice").scontrol(&format!("release {}", alice.blocked)).failed();
    // A sound plugin would now unblock the other job.
    alice.running.finish();
    cluster.user("bob").sbatch("").failed().says(SAYS_SO);
    assert_eq!(record(), before);

    restart_with(faulty_plugin());
    alice.blocked.wait_for_state("RUNNING");
}

#[test]
fn the_build_stops_at_the_source_of_another_version() {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir_all(source.path().join("src/slurmctld")).unwrap();
    fs::write(source.path().join("src/slurmctld/slurmctld.h"), "").unwrap();
    fs::write(source.path().join("META"), "Major: 21\nMinor: 08\nMicro: 8\n").unwrap();

    let mut obtain = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/slurm-headers/obtain"));
    let output = obtain.arg(source.path()).env("SLURM_SRC", source.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success());
    assert!(said.contains("is Slurm 21.08.8, but the Slurm in"), "{said}");
    assert!(said.contains("Set SLURM_SRC to the source of Slurm"), "{said}");
}
