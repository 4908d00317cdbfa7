//! Five users do whatever Slurm lets them, at random, while the controller restarts and is
//! reconfigured under them. At no instant may usage be above a hard limit.
//!
//! Every few seconds there is a lull, in which users do nothing and no job ends. Each job that fits
//! then has to start, unless an earlier one stands in its way.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `QUOTA_STORM_SECONDS` | How long the users keep at it, lulls included | 12 |
//! | `QUOTA_STORM_SEED` | Chooses their commands | 1 |
//! | `QUOTA_STORM_WRAPPER` | A command to run slurmctld under, with `$D` for the cluster's folder | none |

mod completions;
mod drain;
mod faults;
mod site;
mod users;
mod watch;

use std::io::{self, Write};
use std::sync::RwLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use quota_sandbox::Cluster;

use crate::setting;
use users::Diary;
use watch::Watch;

const USERS: [&str; 5] = ["alice", "bob", "carol", "dave", "erin"];
const BETWEEN_LULLS: Duration = Duration::from_secs(3);

/// A job of `$1` seconds that does not end in a lull.
const NAP: &str = "#!/bin/sh\nsleep $1\nwhile [ -e lull ]; do sleep 0.3; done\n";

/// Slurm has faults of its own that leave a job waiting, and a loaded machine can keep a short storm
/// from reaching its limits. So the default storm gets a second try, unless a limit was passed.
fn storm(on_limit: &str) {
    let mut faults = try_storm(on_limit);
    if !faults.is_empty() && env::var_os("QUOTA_STORM_SECONDS").is_none() {
        // Written past the harness, which would hide it if the second try passes.
        _ = writeln!(io::stderr(), "the storm under {on_limit} is tried again, after {faults:#?}");
        faults = try_storm(on_limit);
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// Returns the faults other than a passed limit or a panic, which fail the test at once.
fn try_storm(on_limit: &str) -> Vec<String> {
    let seed = setting("QUOTA_STORM_SEED", 1);
    let length = Duration::from_secs(setting("QUOTA_STORM_SECONDS", 12));
    let wrapper = env::var("QUOTA_STORM_WRAPPER").unwrap_or_default();
    let wrapper = Vec::from_iter(wrapper.split_whitespace());
    let cluster = site::start_with_accounts(site::plan(on_limit).controller_wrapper(&wrapper));
    cluster.write("work/nap", NAP);
    // So that even a short storm has jobs that wait for a limit.
    cluster.user("carol").run("sbatch -o /dev/null -t3 -A lab -a 1-9 nap 3").accepted();

    let mut watch = Watch::new(&cluster);
    let end = RwLock::new(Instant::now() + length);
    let (diary, mut faults) = thread::scope(|scope| {
        let users = Vec::from_iter(USERS.iter().zip(0..).map(|(name, index)| {
            let (user, end) = (cluster.user(name), &end);
            scope.spawn(move || users::act_until(end, &user, seed << 8 | index))
        }));
        let faults = oversee(&cluster, &mut watch, &end, length);
        let diaries = users.into_iter().map(|user| user.join().unwrap());
        (diaries.fold(Diary::default(), Diary::merge), faults)
    });
    if faults.is_empty() {
        faults = drain::drain(&cluster, &mut watch, Duration::from_secs(90));
    }
    if faults.is_empty() {
        faults = watch.wait_for_rest();
    }
    watch.read_logs();

    println!("{on_limit}, seed {seed}, {length:?}: {:?}\n{diary}\n{}", watch.counts, watch.peaks);
    let passed = watch.peaks.passed();
    assert!(passed.is_empty(), "{passed:#?}\n{}", kept(&cluster));
    assert!(!cluster.log().contains("quota: panic"), "the plugin panicked\n{}", kept(&cluster));
    if !watch.peaks.reached_a_limit() {
        faults.push("the storm reached no limit".into());
    }
    if on_limit == "hold" && watch.counts["blocked"] == 0 {
        faults.push("no lull had a blocked job".into());
    }
    if !faults.is_empty() {
        faults.push(kept(&cluster));
    }
    faults
}

/// Watches until the users stop, or a lull shows faults. They act under a read lock on `end`.
fn oversee(
    cluster: &Cluster,
    watch: &mut Watch,
    end: &RwLock<Instant>,
    length: Duration,
) -> Vec<String> {
    let start = Instant::now();
    let (restart, reconfigure) = (|| cluster.controller().restart(), || cluster.reconfigure());
    let upsets: [(Duration, &dyn Fn()); 2] =
        [(length / 2, &restart), (length * 3 / 4, &reconfigure)];
    let mut upsets = upsets.into_iter().peekable();
    while start.elapsed() < length || upsets.peek().is_some() {
        let spell = Instant::now();
        while spell.elapsed() < BETWEEN_LULLS {
            if let Some((_, upset)) = upsets.next_if(|(due, _)| start.elapsed() >= *due) {
                upset();
            }
            watch.look();
            thread::sleep(Duration::from_millis(250));
        }
        let mut end = end.write().unwrap();
        cluster.write("work/lull", "");
        let faults = watch.wait_for_rest();
        if !faults.is_empty() {
            *end = Instant::now();
            return faults;
        }
        fs::remove_file(cluster.path("work/lull")).unwrap();
    }
    Vec::new()
}

/// A storm does not repeat exactly, so the logs of one that fails outlive its cluster.
fn kept(cluster: &Cluster) -> String {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    let why = "for job in $(squeue -h -t pending -o %A); do squota why $job; done";
    cluster.admin().run(&format!("(scontrol -d show job; sinfo -N; squota --all; {why}) >state"));
    for name in ["log/slurmctld.log", "log/jobcomp.log", "work/commands", "work/state"] {
        fs::write(folder.join(name.replace('/', "-")), cluster.read(name)).unwrap();
    }
    format!("the logs are in {}", folder.display())
}

#[test]
fn no_limit_is_passed_and_no_job_left_behind_under_reject() {
    storm("reject");
}

#[test]
fn no_limit_is_passed_and_no_job_left_behind_under_hold() {
    storm("hold");
}
