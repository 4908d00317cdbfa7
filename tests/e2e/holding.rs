//! `on_limit = "hold"`: jobs over a limit wait, and are released in their turn.

use quota_sandbox::{Cluster, Job};

pub fn holding(limits: &str) -> Cluster {
    Cluster::builder().completion_log().policy(&format!("on_limit = 'hold'\n{limits}")).start()
}

/// A job script that notes its start and its end in `work/trace`.
const TRACED: &str = "--wrap 'echo +1 >>trace; sleep 0.05; echo -1 >>trace'";

/// How many traced jobs have run, and the most that did at once.
fn traced(cluster: &Cluster) -> (usize, i32) {
    let trace = cluster.read("work/trace");
    let running = trace.lines().scan(0, |running, step| {
        *running += step.parse::<i32>().unwrap();
        Some(*running)
    });
    (trace.matches('-').count(), running.max().unwrap_or(0))
}

fn assert_held(job: &Job, token: &str) {
    job.wait_for_reason(token);
    assert_eq!(job.field("Priority"), "0");
}

#[test]
fn twenty_jobs_and_an_array_of_100_all_finish_two_at_a_time() {
    let cluster = holding("[user.'*']\njobs = 2");
    let alice = cluster.user("alice");
    for _ in 0..10 {
        alice.sbatch(TRACED).accepted();
    }
    alice.sbatch(&format!("--array=1-100 {TRACED}")).accepted();
    for _ in 0..10 {
        alice.sbatch(TRACED).accepted();
    }
    let patience = std::time::Duration::from_secs(400);
    cluster.wait_up_to(patience, "all have finished", || cluster.queue().is_empty().then_some(()));
    assert_eq!(traced(&cluster), (120, 2));
    assert_eq!(cluster.completion_log().matches("JobState=COMPLETED").count(), 120);
}

#[test]
fn a_waiting_srun_and_salloc_start_when_their_turn_comes() {
    let cluster = holding("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let first = alice.sbatch("").accepted();
    let srun = alice.start("srun until-told");
    let srun_job = srun.job();
    let salloc = alice.start("salloc echo my-turn");
    assert_held(&salloc.job(), "QuotaUserJobs");
    assert!(
        salloc.text().contains("QuotaUserJobs: over limit") && salloc.text().contains("is held")
    );
    alice.srun("--immediate").refused("QuotaUserJobs");

    first.finish();
    srun_job.wait_for_state("RUNNING");
    assert_eq!(srun_job.field("AdminComment"), "");
    assert_eq!(salloc.job().state(), "PENDING");
    srun_job.finish();
    srun.wait().succeeded();
    salloc.wait().succeeded().says("my-turn");
}

#[test]
fn what_can_never_fit_or_run_is_refused_and_not_held() {
    let cluster = holding("[user.'*']\njobs = 1\ncpus = 4\nsubmitted = 2");
    let alice = cluster.user("alice");
    alice.sbatch("").accepted();
    alice.sbatch("-n5").refused("QuotaUserCpus").says("too large");
    for impossible in ["--mem=900G", "--gres=gpu:3", "--tmp=1T"] {
        alice.sbatch(impossible).failed().says("Requested node configuration is not available");
    }
    alice.sbatch("-p nowhere").failed().says("nvalid partition");
    alice.sbatch("").accepted();
    alice.sbatch("").refused("QuotaUserSubmitted");
}

#[test]
fn holds_and_throttles_outlive_a_restart_and_a_reconfigure() {
    let cluster = holding("[user.'*']\njobs = 2");
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let jobs = [(); 4].map(|()| alice.sbatch("").accepted());
    let array = bob.sbatch("--array=1-9%5").accepted();
    cluster.wait_until("four run", || cluster.count("RUNNING") == 4);

    cluster.controller().restart();
    cluster.reconfigure();
    alice.sbatch("").says("is held").accepted();
    assert_held(&jobs[2], "QuotaUserJobs");
    jobs[0].finish();
    jobs[2].wait_for_state("RUNNING");
    assert_held(&jobs[3], "QuotaUserJobs");

    assert_eq!(array.field("ArrayTaskThrottle"), "2");
    cluster.set_policy("on_limit = 'hold'\n[user.'*']\njobs = 50");
    cluster.wait_until("the array is back at its owner's throttle", || {
        array.field("ArrayTaskThrottle") == "5"
    });
    assert_eq!(array.field("AdminComment"), "");
}

#[test]
fn the_owner_cannot_lift_our_hold_and_we_lift_nobody_elses() {
    let cluster = holding("[user.'*']\njobs = 1");
    let (alice, admin) = (cluster.user("alice"), cluster.admin());
    let first = alice.sbatch("").accepted();
    let held_from_the_start = alice.sbatch("--hold").accepted();
    let [held_by_owner, held_by_admin, changed_her_mind] =
        [(); 3].map(|()| alice.sbatch("").accepted());

    alice.scontrol(&format!("release {held_by_owner}")).failed();
    alice.scontrol(&format!("update job {held_by_owner} Nice=5")).succeeded();
    assert_held(&held_by_owner, "QuotaUserJobs");
    alice.scontrol(&format!("hold {held_by_owner},{changed_her_mind}")).succeeded();
    admin.scontrol(&format!("hold {held_by_admin}")).succeeded();
    alice.scontrol(&format!("release {held_by_admin}")).failed();
    cluster.user("bob").scontrol(&format!("release {held_by_owner}")).failed();
    alice.scontrol(&format!("release {changed_her_mind}")).succeeded();
    assert_held(&changed_her_mind, "QuotaUserJobs");

    first.finish();
    changed_her_mind.finish();
    cluster.set_policy("on_limit = 'hold'\n[user.'*']\njobs = 9");
    held_from_the_start.wait_for_reason("JobHeldUser");
    held_by_owner.wait_for_reason("JobHeldUser");
    held_by_admin.wait_for_reason("JobHeldAdmin");
    alice.scontrol(&format!("release {held_by_owner}")).succeeded();
    held_by_owner.wait_for_state("RUNNING");
}

#[test]
fn an_operators_release_sticks_and_the_job_still_counts() {
    let cluster = holding("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let first = alice.sbatch("").accepted();
    first.wait_for_state("RUNNING");
    let [second, urgent] = ["", "--begin=now+3"].map(|options| alice.sbatch(options).accepted());
    cluster.admin().scontrol(&format!("release {urgent}")).succeeded();
    cluster.controller().wait_for_log(&format!("released job {urgent}"));
    cluster.controller().restart();
    urgent.wait_for_state("RUNNING");

    first.finish();
    assert_held(&second, "QuotaUserJobs");
    urgent.finish();
    second.wait_for_state("RUNNING");
}

#[test]
fn switching_to_audit_lifts_every_hold_and_cap_and_leaves_others_comments() {
    let cluster = holding("[user.'*']\njobs = 2\nnodes = 2");
    let ([alice, bob], admin) = (["alice", "bob"].map(|name| cluster.user(name)), cluster.admin());
    let blocker = cluster.user("carol").sbatch("--hold").accepted();
    let after = format!("--dependency=afterany:{blocker}");
    let range = alice.sbatch(&format!("-N1-4 {after}")).says("at most 2 nodes").accepted();
    let held = alice.sbatch(&after).accepted();
    let array = bob.sbatch(&format!("--array=1-9%7 {after}")).says("run 2 at a time").accepted();
    for job in [&range, &held, &array] {
        admin.scontrol(&format!("update job {job} AdminComment=ticket-{job}")).succeeded();
        assert!(job.field("AdminComment").starts_with(&format!("ticket-{job} [quota:1 ")));
    }
    assert_held(&held, "QuotaUserNodes");

    cluster.set_policy("on_limit = 'audit'\n[user.'*']\njobs = 2\nnodes = 2");
    for job in [&range, &held, &array] {
        cluster.wait_until("our marker is gone", || {
            job.field("AdminComment") == format!("ticket-{job}")
        });
    }
    assert_eq!(array.field("ArrayTaskThrottle"), "7");
    blocker.cancel();
    cluster.wait_until("nine run", || cluster.count("RUNNING") == 9);
    assert_eq!(range.field("NumNodes"), "4");
}

#[test]
fn a_job_that_has_become_too_large_says_so_and_stops_nobody() {
    let cluster = holding("[user.'*']\ncpus = 8");
    let alice = cluster.user("alice");
    let [first, large, small] = ["-n8", "-n8", "-n2"].map(|size| alice.sbatch(size).accepted());
    first.wait_for_state("RUNNING");
    cluster.set_policy("on_limit = 'hold'\n[user.'*']\ncpus = 4");
    assert_held(&large, "QuotaUserCpusTooLarge");
    first.finish();
    small.wait_for_state("RUNNING");

    cluster.set_policy("on_limit = 'hold'\n[user.'*']\ncpus = 8");
    assert_held(&large, "QuotaUserCpus");
    small.finish();
    large.wait_for_state("RUNNING");
}

#[test]
fn queued_keeps_only_so_many_jobs_before_the_scheduler() {
    let cluster = holding("[user.'*']\nqueued = 2");
    let alice = cluster.user("alice");
    let whole_node = "-N1 -n8";
    // Jobs that idle nodes cover are not queued.
    let running = [(); 4].map(|()| alice.sbatch(whole_node).does_not_say("quota").accepted());
    let queued = [(); 2].map(|()| alice.sbatch(whole_node).does_not_say("quota").accepted());
    let beyond = [(); 2].map(|()| alice.sbatch(whole_node).says("QuotaUserQueued").accepted());
    assert_held(&beyond[0], "QuotaUserQueued");

    running[0].finish();
    queued[0].wait_for_state("RUNNING");
    cluster.wait_until("the next is let through", || beyond[0].field("Priority") != "0");
    assert_held(&beyond[1], "QuotaUserQueued");
}

#[test]
fn cpu_seconds_drain_and_release_a_job_while_the_other_still_runs() {
    let cluster = holding("[user.'*']\ncpu_seconds = 9600");
    let alice = cluster.user("alice");
    let long = alice.sbatch("-n16 -t10").accepted();
    let next = alice.sbatch("-t1").says("QuotaUserCpuSeconds").accepted();
    next.wait_for_state("RUNNING");
    assert_eq!(long.state(), "RUNNING");
}

#[test]
fn a_held_job_keeps_its_place_in_the_queue() {
    let cluster = Cluster::builder()
        .conf("PriorityType=priority/basic")
        .policy("on_limit = 'hold'\n[user.alice]\njobs = 1")
        .start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    bob.sbatch("-n31").accepted();
    let [first, held] = ["", "-n8"].map(|size| alice.sbatch(size).accepted());
    assert_held(&held, "QuotaUserJobs");
    let later = bob.sbatch("-n8").accepted();
    first.finish();
    let priority = |job: &Job| job.field("Priority").parse::<u32>().unwrap();
    cluster.wait_until("it is released", || priority(&held) > 0);
    assert!(priority(&held) > priority(&later));
}

#[test]
fn a_held_job_keeps_its_age() {
    let cluster = Cluster::builder()
        .slurmdbd()
        .conf("PriorityType=priority/multifactor\nPriorityWeightAge=60000\nPriorityMaxAge=1")
        .policy("on_limit = 'hold'\n[user.alice]\njobs = 1")
        .start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    bob.sbatch("-n31").accepted();
    let [first, held] = ["--wrap 'sleep 3'", "-n8"].map(|size| alice.sbatch(size).accepted());
    first.wait_for_end();
    cluster.wait_until("it is released", || held.field("Priority") != "0");
    assert_eq!(held.field("AccrueTime"), held.field("SubmitTime"));
    let priority: u32 = held.field("Priority").parse().unwrap();
    assert!(priority >= 2000, "{priority} is not a thousand for each second");
}

#[test]
fn a_job_that_is_cancelled_while_held_and_requeued_on_hold_stays_on_hold() {
    let cluster = holding("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let [first, held] = [(); 2].map(|()| alice.sbatch("").accepted());
    assert_held(&held, "QuotaUserJobs");
    alice.run(&format!("scancel {held} && scontrol requeuehold {held}")).succeeded();
    first.finish();
    cluster.wait_until("our marker is gone", || held.field("AdminComment").is_empty());
    assert_eq!([held.state(), held.field("Priority")], ["PENDING", "0"]);
}

#[test]
fn jobs_that_wait_for_a_full_reservation_are_queued() {
    let cluster = holding("[user.'*']\nqueued = 1");
    let create =
        "create reservation ReservationName=hers Users=alice Nodes=n1 StartTime=now Duration=60";
    cluster.admin().scontrol(create).succeeded();
    let submit = || cluster.user("alice").sbatch("--reservation=hers -N1 -n8 -t5");
    submit().does_not_say("quota").accepted().wait_for_state("RUNNING");
    submit().does_not_say("quota").accepted();
    assert_held(&submit().accepted(), "QuotaUserQueued");
}

#[test]
fn an_array_that_has_lost_a_partition_can_be_split_and_released() {
    let cluster = Cluster::builder()
        .conf("PriorityType=priority/multifactor")
        .policy("on_limit = 'hold'\n[user.'*']\njobs = 9")
        .start();
    let alice = cluster.user("alice");
    let array = alice.sbatch("-p batch,gpu --array=1-4 --begin=now+1hour --wrap true").accepted();
    let only_bob = "[[rule]]\npartition = 'gpu'\nusers = ['bob']";
    cluster.set_policy(&format!("on_limit = 'hold'\n{only_bob}"));
    cluster.wait_until("it has one partition", || array.field("Partition") == "batch");

    cluster.set_policy(&format!("on_limit = 'hold'\n[user.'*']\njobs = 0\n{only_bob}"));
    array.wait_for_reason("QuotaUserJobsTooLarge");
    alice.scontrol(&format!("update job {array}_[1-2] StartTime=now")).succeeded();
    cluster.set_policy("on_limit = 'hold'");
    alice.scontrol(&format!("update job {array}_[3-4] StartTime=now")).succeeded();
    array.wait_for_end();
}
