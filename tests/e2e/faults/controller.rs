//! slurmctld is killed, replaced by its backup, and reconfigured.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};

use quota_sandbox::{built, faulty_plugin};

use super::{AtTheLimit, COUNTED, ONE_JOB_EACH, assert_no_panic, install, small_cluster};

#[test]
fn holds_and_caps_outlive_kill_9() {
    let cluster = small_cluster().start();
    let (alice, carol) = (AtTheLimit::on(&cluster), cluster.user("carol"));
    let array = carol.sbatch("--array=1-3").accepted();
    array.task(1).wait_for_state("RUNNING");
    let own_hold = cluster.user("alice").sbatch("--hold").accepted();
    cluster.wait_for_saved_state();

    cluster.controller().kill();
    cluster.controller().start();
    alice.is_intact();
    alice.moves_on();
    for task in 1..=3 {
        array.task(task).wait_for_state("RUNNING");
        assert_eq!(array.entries().iter().filter(|task| task.state == "RUNNING").count(), 1);
        array.task(task).finish();
    }
    alice.held.finish();
    own_hold.wait_for_reason("JobHeldUser");
    assert_no_panic(&cluster);
}

#[test]
fn a_backup_takes_over_and_hands_back_and_on_standby_changes_nothing() {
    let cluster = small_cluster().backup_controller().plugin_file(faulty_plugin()).start();
    let (primary, backup) = (cluster.controller(), cluster.backup());
    let alice = AtTheLimit::on(&cluster);
    assert!(backup.log().contains("quota: policy in force") && !backup.log().contains(COUNTED));

    backup.expect_log(COUNTED, || primary.stop());
    alice.is_intact();
    let third = cluster.user("alice").sbatch("").accepted();
    alice.moves_on();

    // From here only the backup has the build that panics on request, if its governor reads a job.
    install(&cluster, &built("job_submit_quota.so"));
    primary.expect_log(COUNTED, || primary.start());
    cluster.write("state/quota-panic-governor", "");
    let alice = AtTheLimit { running: alice.held, held: third, ..alice };
    alice.is_intact();
    let fourth = cluster.user("alice").sbatch("").accepted();
    alice.moves_on();
    backup.expect_log("policy in force", || cluster.set_policy(&format!("{ONE_JOB_EACH}cpus = 8")));
    assert_no_panic(&cluster);

    // Taking over again, it goes by what the primary saved and not by what it remembers.
    backup.expect_log("panic in the governor", || primary.stop());
    let alice = AtTheLimit { running: alice.held, held: fourth, ..alice };
    alice.is_intact();
    alice.moves_on();
}

#[test]
fn reconfiguring_in_a_loop_under_load() {
    let cluster = small_cluster().start();
    let alice = AtTheLimit::on(&cluster);
    let reconfiguring = AtomicBool::new(true);
    // A job that finds another of its owner's running leaves no line.
    let script = "'mkdir $USER.running && sleep 0.1 && rmdir $USER.running && echo >>$USER.ran'";

    let submit = |name: &'static str| {
        let (user, mut accepted) = (cluster.user(name), 0);
        while reconfiguring.load(Relaxed) {
            let ran = cluster.read(&format!("work/{name}.ran")).len();
            if accepted < ran + 3 {
                // Slurm 22.05 blanks its own MessageTimeout as it rereads slurm.conf, and so now
                // and then drops a request or a reply.
                let answer = user.sbatch(&format!("--wrap {script}"));
                if !answer.stderr.contains("Zero Bytes were transmitted") {
                    answer.accepted();
                    accepted += 1;
                }
            } else {
                // It passes the hook, and then Slurm refuses it.
                user.sbatch("--reservation=none").failed();
            }
            thread::sleep(std::time::Duration::from_millis(50));
        }
        (name, accepted)
    };
    let accepted = thread::scope(|scope| {
        let users = ["carol", "dave"].map(|name| scope.spawn(move || submit(name)));
        let admin = scope.spawn(|| (0..8).for_each(|_| cluster.reconfigure())).join();
        reconfiguring.store(false, Relaxed);
        admin.unwrap();
        users.map(|user| user.join().unwrap())
    });

    cluster.wait_until("only alice's jobs are left", || cluster.queue().len() == 2);
    for (name, accepted) in accepted {
        let jobs = cluster.admin().squeue(&format!("-h -t all -u {name} -o %i")).succeeded();
        let recorded = jobs.stdout.lines().count();
        assert!((1..=recorded).contains(&accepted), "{accepted} accepted\n{jobs}");
        assert_eq!(cluster.read(&format!("work/{name}.ran")).len(), recorded, "{}", cluster.log());
    }
    alice.is_intact();
    alice.moves_on();
    assert_no_panic(&cluster);
}

#[test]
fn the_plugin_is_removed_and_added_again_live() {
    let cluster = small_cluster().start();
    let (alice, carol) = (AtTheLimit::on(&cluster), cluster.user("carol"));
    let our_threads = || {
        let threads = fs::read_dir(format!("/proc/{}/task", cluster.controller().pid())).ok()?;
        let names = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("comm")).ok());
        Some(names.filter(|name| ["quota-governor", "quota-policy"].contains(&name.trim())).count())
    };
    let enable = |enabled| {
        cluster.change(|plan| plan.plugin(enabled));
        cluster.reconfigure();
        let expected = Some(if enabled { 2 } else { 0 });
        cluster.wait_until("our threads follow", || our_threads() == expected);
    };

    for _ in 0..2 {
        enable(false);
        assert_eq!(alice.held.reason(), "QuotaUserJobs");
        enable(true);
        alice.is_intact();
    }

    enable(false);
    let unjudged = [(); 2].map(|()| carol.sbatch("").accepted());
    unjudged[1].wait_for_state("RUNNING");
    alice.running.finish();
    enable(true);
    alice.held.wait_for_state("RUNNING");
    carol.salloc("--immediate").refused("QuotaUserJobs").says("has 2 jobs active");
    assert_no_panic(&cluster);
}
