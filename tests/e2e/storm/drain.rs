//! The end of a storm: every job has to run, with nobody cancelling one that waits for room.

use std::thread::sleep;
use std::time::{Duration, Instant};

use quota_sandbox::Cluster;

use super::watch::{Watch, is_held_by_slurm};
use crate::checker::{Record, Snapshot};

/// How long the queue stands still before Slurm's own troubles are cleared.
const STALLED: Duration = Duration::from_secs(8);

/// Waits for the queue to empty. Returns the jobs that are left if it stands still for `patience`.
pub fn drain(cluster: &Cluster, watch: &mut Watch, patience: Duration) -> Vec<String> {
    let (mut shortest, mut shrank) = (usize::MAX, Instant::now());
    loop {
        let snapshot = watch.look();
        // Slurm can take minutes over a job that was completing when it restarted.
        let left = snapshot.records.iter().filter(|job| job.is("PENDING") || job.is("RUNNING"));
        let left = Vec::from_iter(left);
        let length = left.iter().map(|job| job.tasks()).sum();
        if length < shortest {
            (shortest, shrank) = (length, Instant::now());
        }
        if left.is_empty() || shrank.elapsed() > patience {
            let describe =
                |job: &&Record| format!("job {} is left: {}", job.id(), job.field("Reason"));
            return left.iter().map(describe).collect();
        }
        let log = cluster.log();
        for job in left {
            let owner = cluster.user(job.field("UserId").split('(').next().unwrap());
            if is_hopeless(job, &log) || shrank.elapsed() > STALLED && is_stuck(job, &snapshot) {
                watch.count("beyond Slurm", 1);
                owner.run(&format!("scancel {}", job.name_of_whole()));
            } else if let Some(command) = undoing(job, shrank.elapsed() > STALLED) {
                owner.scontrol(&format!("{command}{}", job.name()));
            }
        }
        sleep(Duration::from_millis(300));
    }
}

/// The `scontrol` command, up to the job's id, by which its owner stops keeping it back.
fn undoing(job: &Record, is_stalled: bool) -> Option<&'static str> {
    match job.field("Reason") {
        _ if !job.is("PENDING") => None,
        _ if job.number("Priority") == 0 => Some("release "),
        "BeginTime" => Some("update StartTime=now job="),
        // It may depend on a job that stays completing.
        "Dependency" if is_stalled => Some("update Dependency= job="),
        _ => None,
    }
}

/// No wait would let the job run. Slurm can apply a part of an update, and so make it too large.
fn is_hopeless(job: &Record, log: &str) -> bool {
    let reason = job.field("Reason");
    let is_impossible =
        ["BadConstraints", "PartitionConfig", "PartitionNodeLimit"].contains(&reason);
    // Slurm 22.05 takes no update of a job whose index it was asking slurmdbd for as it stopped.
    let is_frozen = [job.id().to_owned(), format!("{}({})", job.name(), job.id())]
        .iter()
        .any(|id| log.contains(&format!("for JobId={id} to get a db_index, but it hasn't")));
    is_held_by_slurm(job, log)
        || is_frozen && job.is("PENDING")
        || is_resized(job) && (is_impossible || reason.ends_with("TooLarge"))
}

/// Slurm never launches a job that it started while it was stopping. It also keeps, for ever, a job
/// of several components or partitions that an update has made impossible.
fn is_stuck(job: &Record, snapshot: &Snapshot) -> bool {
    let is_offered = snapshot.ready().any(|it| it.id() == job.id()) && !job.is_blocked();
    job.is("RUNNING") || is_resized(job) && is_offered
}

fn is_resized(job: &Record) -> bool {
    job.field("Comment") == Snapshot::RESIZED
}
