//! Five users do whatever Slurm lets them, at random, while the controller restarts under them.
//! Slurm's own completion log then has to show no instant above a hard limit.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `QUOTA_STORM_SECONDS` | How long the users keep at it | 15 |
//! | `QUOTA_STORM_SEED` | Chooses their commands | 1 |
//! | `QUOTA_STORM_WRAPPER` | A command to run slurmctld under, with `$D` for the cluster's folder | none |

mod checker;
mod users;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::setting;
use checker::{Amount, Limit, Peak, Run};
use quota_sandbox::{Cluster, QueueEntry};
use users::Diary;

const USERS: [&str; 5] = ["alice", "bob", "carol", "dave", "erin"];

/// Beyond one for each command that its owner aimed at it, and for each task that it stands for.
const MOST_HOLDS: usize = 4;

const POLICY: &str = r#"
total.cpus = 30
job.cpus = 10

[user."*"]
jobs = { soft = 2, hard = 3 }
cpus = 12
nodes = 5
submitted = 12

[group."*"]
jobs = 5
cpus = 16

[account."*"]
nodes = 8

[[rule]]
partition = "gpu"
users = ["*"]
jobs = 2
gpus = 2

[partition.gpu]
total.gpus = 3
"#;

fn in_gpu(run: &Run) -> bool {
    run.nodes.iter().any(|node| *node > 4)
}

/// The hard limits of [`POLICY`] that a completion log can show.
const LIMITS: [Limit; 11] = [
    Limit::new("total", Amount::Cpus, 30, |_| Some("")),
    Limit::new("job", Amount::Cpus, 10, |run| Some(&run.job)),
    Limit::new("user", Amount::Jobs, 3, |run| Some(&run.user)),
    Limit::new("user", Amount::Cpus, 12, |run| Some(&run.user)),
    Limit::new("user", Amount::Nodes, 5, |run| Some(&run.user)),
    Limit::new("group", Amount::Jobs, 5, |run| Some(&run.group)),
    Limit::new("group", Amount::Cpus, 16, |run| Some(&run.group)),
    Limit::new("account", Amount::Nodes, 8, |run| Some(&run.account)),
    Limit::new("gpu rule", Amount::Jobs, 2, |run| in_gpu(run).then_some(&run.user)),
    Limit::new("gpu rule", Amount::Gpus, 2, |run| in_gpu(run).then_some(&run.user)),
    Limit::new("gpu total", Amount::Gpus, 3, |run| in_gpu(run).then_some("")),
];

fn start(on_limit: &str) -> Cluster {
    let wrapper = env::var("QUOTA_STORM_WRAPPER").unwrap_or_default();
    let cluster = Cluster::builder()
        .nodes(&[(4, "CPUs=8 RealMemory=16000"), (2, "CPUs=8 RealMemory=16000 Gres=gpu:2")])
        .partitions(&["batch Nodes=n[1-4] Default=YES", "gpu Nodes=n[5-6]"])
        .conf("SlurmctldDebug=debug\nDependencyParameters=kill_invalid_depend\nMinJobAge=60")
        .completion_log()
        .controller_env("TZ", "UTC")
        .controller_wrapper(&wrapper.split_whitespace().collect::<Vec<_>>())
        .policy(&format!("on_limit = '{on_limit}'\n{POLICY}"))
        .start();
    cluster.write("work/nap", "#!/bin/sh\nexec sleep $1\n");
    cluster
}

fn storm(on_limit: &str) {
    let seed = setting("QUOTA_STORM_SEED", 1);
    let length = Duration::from_secs(setting("QUOTA_STORM_SECONDS", 15));
    let cluster = start(on_limit);
    let end = Instant::now() + length;
    let diary = thread::scope(|scope| {
        let users: Vec<_> = (USERS.iter().zip(0..))
            .map(|(name, index)| {
                let user = cluster.user(name);
                scope.spawn(move || users::act_until(end, &user, seed << 8 | index))
            })
            .collect();
        thread::sleep(length / 2);
        cluster.controller().restart();
        users.into_iter().map(|user| user.join().unwrap()).fold(Diary::default(), Diary::merge)
    });
    let diary = diary.merge(drain(&cluster));
    let columns = "JobArrayID,UserName,State,Reason:40,Admin_Comment:80";
    let queue = cluster.admin().squeue(&format!("-h -O {columns}")).succeeded().stdout;
    let left: Vec<_> = queue.lines().filter(|job| !job.contains("COMPLETING")).collect();

    let finished = cluster.completion_log();
    let runs = checker::runs(&finished);
    let peaks = LIMITS.map(|limit| limit.peak(&runs));
    let holds = holds(&cluster);
    println!("{on_limit}, seed {seed}, {length:?}: {} runs\n{diary}", runs.len());
    peaks.iter().for_each(|peak| println!("{peak}"));
    let (all, most) = (holds.values().sum::<usize>(), holds.values().max().unwrap_or(&0));
    println!("{all} holds of existing jobs, at most {most} of one");

    let passed: Vec<_> = peaks.iter().filter(|peak| peak.is_over()).map(Peak::to_string).collect();
    assert!(passed.is_empty(), "hard limits were passed: {passed:#?}\n{}", kept(&cluster));
    assert!(left.is_empty(), "jobs are left: {left:#?}\n{}", kept(&cluster));
    assert!(peaks.iter().any(Peak::is_at_limit), "the storm reached no limit");
    assert!(!cluster.log().contains("quota: panic"), "{}", kept(&cluster));
    assert!(all > 0, "the log names no hold, so none can be counted");
    for (id, count) in holds {
        let family = checker::family_of(&finished, &id);
        let tasks = finished.matches(&format!(" ArrayJobId={id} ")).count();
        let allowed = MOST_HOLDS + diary.commands_aimed_at(&family) + tasks;
        assert!(count <= allowed, "job {id} was held {count} times\n{}", kept(&cluster));
    }
}

/// Waits for the queue to empty, or to stop shrinking. Owners undo what they did to keep a job back,
/// and leave alone any job that waits for room under a limit: each has to be released unprompted.
fn drain(cluster: &Cluster) -> Diary {
    let mut users = USERS.map(|name| (cluster.user(name), Diary::default()));
    // Our reason hides a hold by the owner or by Slurm on the same job. This lifts none of ours.
    let lift_other_holds = || {
        for name in USERS {
            cluster.user(name).run("squeue --me -h -r -t PD -o %i | xargs -rn1 scontrol release");
        }
    };
    lift_other_holds();
    let (mut shortest, mut shrank) = (usize::MAX, Instant::now());
    loop {
        let queue = cluster.queue();
        // Slurm can take minutes over a job that was completing when it restarted.
        let completing = queue.iter().filter(|job| job.state == "COMPLETING").count();
        let lingering = completing > 0 && shrank.elapsed() > Duration::from_secs(20);
        if queue.len() < shortest {
            (shortest, shrank) = (queue.len(), Instant::now());
        }
        let stuck = shrank.elapsed() > Duration::from_secs(90);
        if queue.is_empty() || (lingering && completing == queue.len()) || stuck {
            return users.into_iter().map(|(_, diary)| diary).fold(Diary::default(), Diary::merge);
        }
        if shrank.elapsed() > Duration::from_secs(30) {
            // Slurm never launches a job that it started while it was stopping.
            cluster.admin().run("scancel --state=running");
            // Slurm holds an impossible job again, which then yields and rests for minutes.
            lift_other_holds();
        }
        for job in queue.iter().filter(|job| is_stranded_by_slurm(cluster, job)) {
            cluster.user(&job.user).run(&format!("scancel {}", job.id));
        }
        for (user, diary) in &mut users {
            let own =
                || queue.iter().filter(|job| job.user == user.name() && job.state == "PENDING");
            own().for_each(|job| users::stop_holding_back(user, job, diary));
            users::give_up_on_hopeless_jobs(user, diary);
            if lingering {
                own().for_each(|job| {
                    drop(user.scontrol(&format!("update job={} Dependency=", job.id)))
                });
            }
        }
        thread::sleep(Duration::from_millis(500));
    }
}

/// Slurm forgets that a hold was the owner's when it cancels the job for a failed dependency.
/// If the job is requeued, it is an administrator's hold, with or without the plugin.
fn is_stranded_by_slurm(cluster: &Cluster, job: &QueueEntry) -> bool {
    let cancelled = format!("dependency can't be satisfied, cancelling JobId={}", job.id);
    let names_it = |line: &str| line.split('(').next().is_some_and(|it| it.ends_with(&cancelled));
    job.reason == "JobHeldAdmin" && cluster.log().lines().any(names_it)
}

/// How often each job was held after its submission.
fn holds(cluster: &Cluster) -> BTreeMap<String, usize> {
    let mut holds = BTreeMap::new();
    for line in cluster.log().lines() {
        if let Some((_, rest)) = line.split_once("quota: holding job ") {
            let (id, _token) = rest.split_once(':').expect(line);
            *holds.entry(id.to_owned()).or_default() += 1;
        }
    }
    holds
}

/// A storm does not repeat exactly, so the logs of one that fails outlive its cluster.
fn kept(cluster: &Cluster) -> String {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    for name in ["log/slurmctld.log", "log/jobcomp.log", "work/commands"] {
        std::fs::write(folder.join(name.replace('/', "-")), cluster.read(name)).unwrap();
    }
    format!("the logs are in {}", folder.display())
}

#[test]
fn no_limit_is_passed_under_reject() {
    storm("reject");
}

#[test]
fn no_limit_is_passed_and_no_job_left_behind_under_hold() {
    storm("hold");
}

#[test]
fn the_checker_sees_every_limit_passed_under_audit() {
    let cluster = start("audit");
    for options in
        ["-N4 -n16", "-N2 -n8", "-N2 -n8"].into_iter().chain(["-p gpu --gres=gpu:1 -J gpus=1"; 4])
    {
        cluster.user("alice").sbatch(&format!("-A lab {options}")).accepted();
    }
    cluster.wait_until("all of them run", || cluster.count("RUNNING") == 7);
    // The log is in whole seconds.
    thread::sleep(Duration::from_secs(1));
    cluster.cancel_all();

    let runs = checker::runs(&cluster.completion_log());
    let peaks = LIMITS.map(|limit| limit.peak(&runs));
    assert_eq!(peaks.each_ref().map(|peak| peak.amount), [36, 16, 7, 36, 12, 7, 36, 12, 4, 4, 4]);
    assert!(peaks.iter().all(Peak::is_over));
}
