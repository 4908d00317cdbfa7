//! slurmctld is killed, restarted and reconfigured.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use quota_sandbox::Cluster;

use super::{AtTheLimit, assert_no_panic, small_cluster};
use crate::scenes::{requeue_soon, settles_at};

#[test]
fn usage_and_blocked_jobs_outlive_a_crash_a_restart_and_a_reconfigure() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 2\nnodes = 3");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    let array = alice.sbatch("--array=1-9").accepted();
    let ranged = bob.sbatch("-N1-4 --begin=now+1hour").accepted();
    let held = bob.sbatch("--hold").accepted();
    let requeued = carol.sbatch("").accepted();
    requeued.finish();
    let carols = [(); 2].map(|()| carol.sbatch("").runs());
    requeue_soon(&carol, &requeued);
    settles_at(&cluster, 4, 8, "QuotaUserJobs");

    let crash = || {
        cluster.wait_for_saved_state();
        cluster.controller().kill();
        cluster.controller().start();
    };
    let events: [&dyn Fn(); 3] =
        [&crash, &|| cluster.controller().restart(), &|| cluster.reconfigure()];
    for event in events {
        event();
        alice.sbatch("").refused("QuotaUserJobs");
        carol.scontrol(&format!("release {requeued}")).succeeded();
        settles_at(&cluster, 4, 8, "QuotaUserJobs");
    }
    bob.scontrol(&format!("update job={ranged} StartTime=now")).succeeded();
    assert_eq!(ranged.wait_for_state("RUNNING").field("NumNodes"), "3");
    carols[0].finish();
    requeued.wait_for_state("RUNNING");
    array.task(1).finish();
    array.task(3).wait_for_state("RUNNING");
    assert_eq!([array.task(4).state(), held.reason()], ["PENDING", "JobHeldUser"]);
    assert_no_panic(&cluster);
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
                let drops = ["Zero Bytes", "missing socket", "Connection reset", "Broken pipe"];
                if !drops.iter().any(|it| answer.stderr.contains(it)) {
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
    let has_run = |name: &&str| !cluster.read(&format!("work/{name}.ran")).is_empty();
    let is_due = |done: &usize| *done < 8 || !["carol", "dave"].iter().all(has_run);
    let accepted = thread::scope(|scope| {
        let users = ["carol", "dave"].map(|name| scope.spawn(move || submit(name)));
        let admin =
            scope.spawn(|| (0..100).take_while(is_due).for_each(|_| cluster.reconfigure())).join();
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
