//! Many submissions at the same instant, and submissions that never become jobs.

use std::process::Command;

use quota_sandbox::{Background, Cluster, Output, User, slurm_prefix};

use crate::scenes::settles_at;

const FOUR_EACH: &str = "[user.'*']\njobs = 4";

/// Starts 64 commands, spread over `users`, that all wait at a gate until the last has got there.
fn race<'c>(cluster: &Cluster, users: &[User<'c>], command: &str) -> Vec<Background<'c>> {
    cluster.write("work/gate", "");
    let gate = std::fs::File::open(cluster.path("work/gate")).unwrap();
    gate.lock().unwrap();
    let line = format!("sh -c 'echo ready; flock -s gate true; exec {command}'");
    let racers: Vec<_> = users.iter().cycle().take(64).map(|user| user.start(&line)).collect();
    cluster.wait_until("all are at the gate", || racers.iter().all(|it| !it.text().is_empty()));
    gate.unlock().unwrap();
    racers
}

/// How many succeeded. All the others must have been refused with `token`.
fn winners(racers: Vec<Background>, token: &str) -> usize {
    let (won, lost): (Vec<_>, Vec<_>) =
        racers.into_iter().map(Background::wait).partition(Output::success);
    for output in lost {
        output.refused(token);
    }
    won.len()
}

#[test]
fn four_of_64_sbatch_get_in_every_time() {
    let cluster = Cluster::with_policy(FOUR_EACH);
    for _ in 0..3 {
        let racers = race(&cluster, &[cluster.user("alice")], "sbatch --wrap until-told");
        assert_eq!(winners(racers, "QuotaUserJobs"), 4);
        assert_eq!(cluster.queue().len(), 4);
        cluster.cancel_all();
    }
}

#[test]
fn four_of_64_srun_get_in() {
    let cluster = Cluster::with_policy(FOUR_EACH);
    let mut racers = race(&cluster, &[cluster.user("alice")], "srun until-told");
    cluster.wait_until("60 have given up", || {
        racers.iter_mut().map(Background::is_running).filter(|&running| running).count() <= 4
    });
    cluster.let_jobs_end();
    assert_eq!(winners(racers, "QuotaUserJobs"), 4);
}

#[test]
fn four_of_64_libslurm_threads_get_in_every_time() {
    let cluster = Cluster::with_policy(FOUR_EACH);
    let prefix = slurm_prefix().display().to_string();
    let compiled = Command::new("cc")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/races/threads.c"))
        .args([format!("-I{prefix}/include"), format!("-L{prefix}/lib")])
        .args([&format!("-Wl,-rpath,{prefix}/lib"), "-lslurm", "-pthread", "-o"])
        .arg(cluster.path("work/threads"))
        .status();
    assert!(compiled.unwrap().success());

    for _ in 0..5 {
        let output = cluster.user("alice").run("./threads").succeeded();
        let count = |answer| output.stdout.lines().filter(|line| *line == answer).count();
        assert_eq!((count("accepted"), count("refused")), (4, 60), "{output}");
        cluster.cancel_all();
    }
}

#[test]
fn users_racing_for_a_groups_pool_get_four_places_between_them() {
    let cluster = Cluster::with_policy("[group.phys]\ncpus = 8");
    let members = ["alice", "bob", "erin"].map(|name| cluster.user(name));
    let racers = race(&cluster, &members, "sbatch -n2 --wrap until-told");
    assert_eq!(winners(racers, "QuotaGroupCpus"), 4);
}

#[test]
fn under_hold_all_64_are_accepted_and_four_run() {
    let cluster = Cluster::with_policy(&format!("on_limit = 'hold'\n{FOUR_EACH}"));
    let racers = race(&cluster, &[cluster.user("alice")], "sbatch --wrap until-told");
    assert_eq!(winners(racers, ""), 64);
    settles_at(&cluster, 4, 60, "QuotaUserJobs");
}

#[test]
fn a_submission_that_never_becomes_a_job_costs_nothing() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 1\nsubmitted = 1");
    let alice = cluster.user("alice");
    for (options, slurm_says) in [
        ("--test-only", "to start at"),
        ("--licenses=none:1", "Invalid license"),
        ("--dependency=never:1", "dependency problem"),
        ("--mem=900G", "Requested node configuration is not available"),
        ("--reservation=none", "reservation is invalid"),
        ("-n1 : --licenses=none:1", "Invalid license"),
    ] {
        alice.sbatch(options).says(slurm_says).does_not_say("Quota");
        alice.sbatch("").accepted().cancel();
    }

    let racers = race(&cluster, &[cluster.user("alice")], "sbatch --test-only --wrap true");
    let real = alice.sbatch("");
    drop(racers);
    real.accepted();
}
