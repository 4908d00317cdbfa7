//! `squota why`: places in line, latest starts, and whose the cause is.

use quota_sandbox::{Cluster, Job, User};
use serde_json::{Value, json};

use crate::scenes::{fill_nodes, holding};
use crate::squota_reports::json_of;

const HOUR: u64 = 3600;

fn why(user: &User, arguments: impl std::fmt::Display) -> Value {
    json_of(user.squota(&format!("why {arguments} --json")))
}

/// When Slurm will stop a running job.
fn end_of(cluster: &Cluster, job: &Job) -> u64 {
    let shown = cluster.admin().run(&format!("SLURM_TIME_FORMAT=%s squeue -ho %e -j {job}"));
    shown.succeeded().stdout.trim().parse().unwrap()
}

/// How long after `from` a time is. A job's end can be counted from a second before its start.
#[track_caller]
fn hours(time: &Value, from: u64) -> u64 {
    let wait = time.as_u64().expect("a time") + 5 - from;
    assert!(wait % HOUR <= 10, "{time} is no whole number of hours after {from}");
    wait / HOUR
}

/// Of each of several jobs: its id, its place, and its latest start in hours after `from`.
fn prospects(report: &Value, from: u64) -> Vec<(String, u64, u64)> {
    let each = |job: &Value| {
        let (id, place) = (job["job"].as_str().unwrap(), job["place"].as_u64());
        (id.to_owned(), place.unwrap_or_else(|| panic!("{job}")), hours(&job["latest_start"], from))
    };
    report["jobs"].as_array().unwrap().iter().map(each).collect()
}

/// Without line breaks.
fn words(user: &User, arguments: impl std::fmt::Display) -> String {
    let printed = user.squota(&format!("why {arguments}")).succeeded().stdout;
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:#?} in {text}");
}

#[test]
fn each_job_is_given_its_place_and_latest_start_and_they_start_in_that_order() {
    let cluster = holding("group.phys.cpus = 8");
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let running = alice.sbatch("-n8 -t60").runs();
    let end = end_of(&cluster, &running);
    let first = bob.sbatch("-n8 -t120").waits_with("QuotaGroupCpus");
    let [second, third, fourth] =
        [(); 3].map(|()| alice.sbatch("-n4 -t180").waits_with("QuotaGroupCpus"));

    let expected = [(&first, 1, 0), (&second, 2, 2), (&third, 3, 2), (&fourth, 4, 5)];
    let expected = expected.map(|(job, place, hours)| (job.id.clone(), place, hours));
    assert_eq!(prospects(&why(&bob, format!("{first},{second} {third} {fourth}")), end), expected);
    for report in [why(&bob, "-u alice"), why(&alice, "")] {
        let mut hers = prospects(&report, end);
        hers.sort();
        assert_eq!(hers, expected[1..]);
    }
    let by = quota_protocol::time::show(why(&bob, &fourth)["latest_start"].as_u64().unwrap());
    assert_has(
        &words(&bob, "-u alice"),
        &[
            "JOBID USER WAITS_FOR REASON PLACE LIMITS_ALLOW_BY",
            &format!("{fourth} alice quota QuotaGroupCpus 4 {by}"),
            &format!("Ahead of it for cpus of group phys: {first} (bob)"),
        ],
    );

    assert_has(&words(&bob, &first), &["It is first in line.", "It fits when usage falls by 8"]);
    let last = words(&alice, &fourth);
    assert_has(
        &last,
        &[
            &format!("It is number 4 in line. Its limits let it start by {by}"),
            &format!("{first} bob 1 8 {second} alice 1 4 {third} alice 1 4"),
            "Room goes first to 3 jobs ahead of it, asking for 16 in all.",
        ],
    );
    assert!(!last.contains("fits"), "{last}");

    let mixed = alice.squota(&format!("why {running} 99999 {first}")).failed();
    mixed.says("RUNNING").says("QuotaGroupCpus").says("there is no job 99999");

    running.finish();
    first.finish();
    [&second, &third].iter().for_each(|job| _ = job.wait_for_state("RUNNING"));
    assert_eq!(why(&alice, &fourth)["place"], 1);
    bob.squota("why").succeeded().says("No job is waiting.");
}

#[test]
fn an_arrays_tasks_each_take_a_place() {
    let cluster = holding("user.'*'.jobs = 1");
    let alice = cluster.user("alice");
    let end = end_of(&cluster, &alice.sbatch("-t60").runs());
    let array = alice.sbatch("-t60 --array=10-609").waits_with("QuotaUserJobs");
    let behind = alice.sbatch("-t60").waits_with("QuotaUserJobs");
    let parts = alice.sbatch("-t60 -n1 : -t60 -n1").waits_with("QuotaUserJobs");

    let asked = format!("'{array}_[10-609]' {array}_10 {array}_110 {behind} {parts}+1");
    let expected = [
        (format!("{array}_[10-609]"), 1, 0),
        (format!("{array}_10"), 1, 0),
        (format!("{array}_110"), 101, 100),
        (behind.id.clone(), 601, 600),
        (format!("{parts}+1"), 602, 601),
    ];
    assert_eq!(prospects(&why(&alice, asked), end), expected);
    assert_eq!(hours(&why(&alice, &array)["latest_start_of_last"], end), 599);
    assert_eq!(prospects(&why(&alice, ""), end).len(), 3);
    let text = words(&alice, &behind);
    assert_has(&text, &[&format!("{array} alice 600 1"), "600 jobs ahead of it"]);
    assert!(!text.contains("fits"), "{text}");
    alice.squota(&format!("why {array}_9")).failed().says(&format!("there is no job {array}_9"));
}

#[test]
fn one_job_has_the_fields_that_scripts_rely_on() {
    let cluster = holding("user.'*'.cpus = 4");
    let alice = cluster.user("alice");
    let running = alice.sbatch("-n3").runs();
    let blocked = alice.sbatch("-n2").waits_with("QuotaUserCpus");
    let report = why(&alice, &blocked);
    let obstacle = &report["obstacles"][0];
    for (actual, expected) in [
        (
            &report,
            json!({"job": blocked.id, "state": "PENDING", "reason": "QuotaUserCpus", "held": true,
            "held_by_person": false, "waived": false, "never": false, "verdict": "QuotaUserCpus: over limit: \
            user alice has 3 CPUs active and asks for 2; the hard limit is 4 (quota.toml:2)"}),
        ),
        (
            obstacle,
            json!({"scope": "user", "name": "alice", "partition": null, "limit": "cpus", "used": 3,
            "soft": null, "hard": 4, "held": 2, "source": "quota.toml:2", "note": null, "asks": 2,
            "excess": 1, "could_borrow": false, "reserved": false, "reserved_by": null, "more_jobs": false}),
        ),
        (
            &obstacle["jobs"][0],
            json!({"job": running.id.parse::<u32>().unwrap(), "array": null,
            "user": "alice", "running": true, "uses": 3}),
        ),
    ] {
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(actual.get(key), Some(value), "{key}");
        }
    }
    assert_eq!(
        (&report["latest_start"], &report["no_latest_start"]),
        (&Value::Null, &json!("no_end"))
    );
    assert_has(&words(&alice, &blocked), &["There is no telling when", "no time limit"]);
}

#[test]
fn a_cause_of_slurms_is_called_slurms() {
    let cluster = holding("user.alice.jobs = 1\nuser.carol.queued = 1");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    fill_nodes(&cluster);
    let [hers, next] = [(); 2].map(|()| alice.sbatch("-t60").accepted());
    let held = bob.sbatch("--hold").accepted();
    let after = bob.sbatch(&format!("-d afterok:{hers}")).waits_with("Dependency");

    let text = words(&alice, &hers);
    assert_has(&text, &["is not blocked by quota. Slurm's reason:", "it waits only for Slurm"]);
    // It is open, as part of the look-ahead, but her first job will take the room.
    let text = words(&alice, &next);
    assert_has(&text, &["It is number 2 in line.", "Room goes first to 1 job ahead of it"]);
    assert!(!text.contains("only for Slurm") && !text.contains("fits"), "{text}");
    assert_has(
        &words(&bob, "-u bob"),
        &[
            &format!("{held} bob Slurm JobHeldUser - -"),
            &format!("{after} bob Slurm Dependency - -"),
        ],
    );

    carol.sbatch("").accepted();
    let queued = carol.sbatch("").waits_with("QuotaUserQueued");
    assert_has(
        &words(&carol, &queued),
        &["number 2 in line", "waits for Slurm to start the queued"],
    );
}

#[test]
fn private_data_hides_who_is_ahead_but_not_how_many() {
    let policy = "on_limit = 'hold'\ntotal.jobs = 1";
    let cluster = Cluster::builder().policy(policy).conf("PrivateData=jobs").start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let end = end_of(&cluster, &alice.sbatch("-t60").runs());
    let [hers, own, _, last] =
        [&alice, &bob, &alice, &bob].map(|user| user.sbatch("-t60").waits_with("QuotaTotalJobs"));

    let report = why(&bob, &last);
    assert_eq!((&report["place"], hours(&report["latest_start"], end)), (&json!(4), 3));
    let ahead =
        json!([{"job": own.id.parse::<u32>().unwrap(), "user": "bob", "tasks": 1, "asks": 1}]);
    assert_eq!(report["lines"][0]["ahead"], ahead);
    assert_has(&words(&bob, &last), &["3 jobs ahead of it (not all are shown)"]);
    for arguments in [last.id.clone(), "-u alice,bob".to_owned(), "-u alice,bob --json".to_owned()]
    {
        bob.squota(&format!("why {arguments}")).succeeded().does_not_say("alice");
        cluster.admin().squota(&format!("why {arguments}")).says("alice");
    }
    bob.squota("why -u alice").succeeded().says("PrivateData may hide");
    bob.squota(&format!("why {hers}")).failed().says("PrivateData may hide");
    bob.squota("why -u bob").succeeded().does_not_say("PrivateData");
    cluster.admin().squota("why -u alice").succeeded().does_not_say("PrivateData");
}

#[test]
fn no_start_is_promised_on_a_grant_that_ends_first() {
    let cluster = holding("user.'*'.cpus = 2");
    let (alice, admin) = (cluster.user("alice"), cluster.admin());
    for terms in ["cpus=4 --until now+150minutes", "-p gpu cpus=4 --until now+30minutes"] {
        admin.squota(&format!("grant add -u alice {terms}")).succeeded();
    }
    let end = end_of(&cluster, &alice.sbatch("-n4 -t60").runs());
    let [in_time, late] = [(); 2].map(|()| alice.sbatch("-n4 -t120").waits_with("QuotaUserCpus"));

    assert_eq!(hours(&why(&alice, &in_time)["latest_start"], end), 0);
    let report = why(&alice, &late);
    assert_eq!(
        (&report["latest_start"], &report["no_latest_start"]),
        (&Value::Null, &json!("grant_ends"))
    );
    assert_has(&words(&alice, &late), &["number 2 in line", "a grant that sets one of them ends"]);
}
