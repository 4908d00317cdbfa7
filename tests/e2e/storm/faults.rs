//! Each of the storm's checks, shown a cluster that fails it.

use std::thread::sleep;
use std::time::Duration;

use quota_sandbox::{Cluster, faulty_plugin};

use super::drain::drain;
use super::site::{self, LIMITS};
use super::watch::{self, Watch};
use crate::checker::{Excuse, Snapshot};

fn faults(cluster: &Cluster) -> Vec<String> {
    watch::faults(&Snapshot::take(cluster, &LIMITS), &cluster.log())
}

#[test]
fn every_limit_is_seen_passed_under_audit() {
    let cluster = site::start_with_accounts(site::plan("audit"));
    let jobs = [
        ("alice", "-A lab -N4 --ntasks-per-node=3"),
        ("alice", "-A lab -q debug -N4"),
        ("alice", "-A lab -q debug -L solver:4"),
        // It asks for one GPU, and is given two.
        ("alice", "-A lab -p gpu --gres=gpu:1 --exclusive"),
        ("alice", "-A lab -p gpu --gpus=1"),
        ("alice", "-A lab -p gpu --gres=gpu:1"),
        ("carol", "-A shop -n10"),
        ("dave", "-A lab -q scavenger -n5"),
        ("dave", "-A lab -q scavenger -n4 -p gpu"),
    ];
    for (user, options) in jobs {
        cluster.user(user).sbatch(&format!("-t60 {options}")).accepted();
    }
    cluster.wait_until("all of them run", || cluster.count("RUNNING") == jobs.len());
    let in_both = [37, 12, 6, 10, 27, 6, 6, 27, 6, 27, 2, 60, 9, 10, 3];

    let mut live = Watch::new(&cluster);
    live.look();
    // The last, GPU-seconds, falls as the jobs run.
    assert_eq!(live.peaks.amounts()[..LIMITS.len() - 1], [&in_both[..], &[4, 4, 2, 4]].concat());
    assert_eq!(live.peaks.passed().len(), LIMITS.len());

    // The log is in whole seconds.
    sleep(Duration::from_secs(1));
    cluster.cancel_all();
    let mut logged = Watch::new(&cluster);
    logged.read_logs();
    assert_eq!(logged.peaks.amounts(), [&in_both[..], &[0; 5]].concat());
}

#[test]
fn a_job_that_fits_and_waits_is_a_fault_unless_a_share_is_set_aside() {
    // Stricter than the limits that the checker knows.
    let cluster = site::plan("hold").policy("on_limit = 'hold'\nuser.alice.jobs = 1").start();
    let submit = |options| cluster.user("alice").sbatch(options).accepted();
    submit("-n6 -t20").wait_for_state("RUNNING");
    submit("-n8 -t20");

    let long = submit("-n5 -t50");
    long.wait_for_reason("QuotaUserJobs");
    let snapshot = Snapshot::take(&cluster, &LIMITS);
    let idling = Vec::from_iter(snapshot.idling().into_iter().map(|(job, why)| (job.id(), why)));
    assert_eq!(idling, [(long.id.as_str(), Some(Excuse::ShareSetAside))]);
    long.cancel();

    let short = submit("-n5 -t2");
    short.wait_for_reason("QuotaUserJobs");
    let fault = format!("job {short} fits its limits and idle nodes, and waits");
    assert_eq!(faults(&cluster), [fault]);
}

#[test]
fn an_administrators_hold_and_a_marker_are_faults() {
    let cluster = site::plan("hold").plugin(false).start();
    let [held, marked] = ["--begin=tomorrow", "--hold"]
        .map(|options| cluster.user("alice").sbatch(options).accepted());
    assert_eq!(faults(&cluster), [""; 0]);

    cluster.admin().scontrol(&format!("hold {held}")).succeeded();
    let marker = "AdminComment='[quota:1 waived=0]'";
    cluster.admin().scontrol(&format!("update job={marked} {marker}")).succeeded();

    assert_eq!(
        faults(&cluster),
        [format!("job {held} is left JobHeldAdmin"), format!("job {marked} has a stale marker")]
    );
}

#[test]
fn a_job_that_never_runs_is_left_and_not_cancelled() {
    let cluster = site::plan("hold").start();
    cluster.admin().scontrol("update PartitionName=batch State=DOWN").succeeded();
    let job = cluster.user("alice").sbatch("").accepted();
    job.wait_for_reason("PartitionDown");

    let left = drain(&cluster, &mut Watch::new(&cluster), Duration::from_secs(1));

    assert_eq!(left, [format!("job {job} is left: PartitionDown")]);
}

#[test]
fn a_job_whose_later_component_an_update_has_made_impossible_is_cleared_away() {
    let cluster = site::plan("hold").plugin(false).start();
    // Together they need five of the four nodes.
    let second = format!("-N2 --exclusive --comment={}", Snapshot::RESIZED);
    cluster.user("alice").run(&format!("sbatch -N3 --exclusive : {second} --wrap true")).accepted();

    let mut watch = Watch::new(&cluster);
    assert_eq!(drain(&cluster, &mut watch, Duration::from_secs(90)), [""; 0]);
    assert!(watch.counts["beyond Slurm"] > 0);
}

#[test]
fn a_panic_is_a_fault() {
    let cluster = site::plan("hold").plugin_file(faulty_plugin()).start();
    assert_eq!(faults(&cluster), [""; 0]);

    cluster.write("state/quota-panic-hook", "");
    cluster.user("alice").sbatch("").failed();

    cluster.wait_until("the panic is seen", || faults(&cluster).concat().contains("panic"));
}
