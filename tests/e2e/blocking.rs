//! `on_limit = "hold"`: a job over a limit is blocked, and what people can do with it meanwhile.

use quota_sandbox::Cluster;

use crate::scenes::{ONE_JOB_EACH, WHOLE_NODE, holding, settles_at};

/// A job script that notes its start and its end in `work/trace`.
const TRACED: &str = "--wrap 'echo +1 >>trace; sleep 0.3; echo -1 >>trace'";

/// How many traced jobs have run, and the most that did at once.
fn traced(cluster: &Cluster) -> (usize, i32) {
    let trace = cluster.read("work/trace");
    let running = trace.lines().scan(0, |running, step| {
        *running += step.parse::<i32>().unwrap();
        Some(*running)
    });
    (trace.matches('-').count(), running.max().unwrap_or(0))
}

#[test]
fn ten_jobs_and_an_array_of_twenty_all_finish_two_at_a_time() {
    let policy = "on_limit = 'hold'\n[user.'*']\njobs = 2";
    let cluster = Cluster::builder().completion_log().policy(policy).start();
    let alice = cluster.user("alice");
    for _ in 0..5 {
        alice.sbatch(TRACED).accepted();
    }
    alice.sbatch(&format!("--array=1-20 {TRACED}")).accepted();
    for _ in 0..5 {
        alice.sbatch(TRACED).accepted();
    }
    cluster.wait_until("all have finished", || cluster.queue().is_empty());
    assert_eq!(traced(&cluster), (30, 2));
    assert_eq!(cluster.completion_log().matches("JobState=COMPLETED").count(), 30);
}

#[test]
fn a_waiting_srun_and_salloc_start_when_their_turn_comes() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let srun = alice.start("srun until-told");
    let srun_job = srun.job();
    let salloc = alice.start("salloc echo my-turn");
    salloc.job().wait_for_reason("QuotaUserJobs");
    alice.srun("--immediate").refused("QuotaUserJobs");

    first.finish();
    srun_job.wait_for_state("RUNNING");
    salloc.job().wait_for_reason("QuotaUserJobs");
    srun_job.finish();
    srun.wait().succeeded();
    salloc
        .wait()
        .succeeded()
        .says("QuotaUserJobs: over limit")
        .says("the job will wait until it fits")
        .says("my-turn");
}

#[test]
fn a_job_that_can_never_fit_or_is_past_submitted_is_refused() {
    let cluster = holding("[user.'*']\njobs = 1\ncpus = 4\nsubmitted = 2");
    let alice = cluster.user("alice");
    alice.sbatch("").runs();
    alice.sbatch("-n5").refused("QuotaUserCpus").says("too large");
    alice.sbatch("").waits_with("QuotaUserJobs");
    alice.sbatch("").refused("QuotaUserSubmitted");
}

#[test]
fn slurm_still_refuses_what_no_nodes_can_hold() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("").runs();

    for options in [
        "-N1 -n9",
        "-c9",
        "--ntasks-per-node=9",
        "--mem=17000",
        "-n20 --mem-per-cpu=4000",
        "--gres=gpu:3",
        "--gpus=9",
        "--gres=gpu:t4:1",
        "--tmp=20000",
        "-C warp",
        "-N4 -x n1",
        "-p nowhere",
    ] {
        // bob has room, so his answer is Slurm's alone.
        let slurms = bob.sbatch(options).failed().stderr;
        alice.sbatch(options).failed().says(slurms.lines().last().unwrap());
    }
    for options in ["-N4", "-n32", "-n99 --overcommit", "--mem=16000", "--gpus=8"] {
        alice.sbatch(options).waits_with("QuotaUserJobs");
    }
}

#[test]
fn nothing_that_its_owner_can_do_starts_a_blocked_job() {
    for priority in ["basic", "multifactor"] {
        let cluster = Cluster::builder()
            .conf(&format!("PriorityType=priority/{priority}"))
            .policy(ONE_JOB_EACH)
            .start();
        let alice = cluster.user("alice");
        let first = alice.sbatch("").runs();
        let tricks = [
            "scontrol release $job",
            "scontrol update job=$job Nice=5",
            "scontrol update job=$job Priority=1",
            "scontrol update job=$job AdminComment=mine",
            "scontrol update job=$job StartTime=now Dependency=",
            "scontrol hold $job; scontrol release $job; scontrol release $job",
            "scontrol uhold $job; scontrol update job=$job Nice=9; scontrol release $job",
            "scancel $job; scontrol requeue $job",
            "scancel $job; scontrol requeuehold $job; scontrol release $job",
        ];
        for trick in tricks {
            let job = alice.sbatch("").waits_with("QuotaUserJobs");
            alice.run(&format!("job={job}; {trick}; scontrol update job=$job StartTime=now"));
        }
        settles_at(&cluster, 1, tricks.len(), "QuotaUserJobs");
        assert_eq!(first.state(), "RUNNING");
    }
}

#[test]
fn a_persons_hold_on_a_blocked_job_stays_until_they_lift_it() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let (alice, admin) = (cluster.user("alice"), cluster.admin());
    let first = alice.sbatch("").runs();
    let [held_by_owner, held_by_admin, requeued_on_hold, changed_her_mind] =
        [(); 4].map(|()| alice.sbatch("").waits_with("QuotaUserJobs"));

    alice.scontrol(&format!("hold {held_by_owner},{changed_her_mind}")).succeeded();
    admin.scontrol(&format!("hold {held_by_admin}")).succeeded();
    alice.scontrol(&format!("release {held_by_admin}")).failed();
    requeued_on_hold.cancel();
    alice.scontrol(&format!("requeuehold {requeued_on_hold}")).succeeded();
    alice.scontrol(&format!("release {changed_her_mind}")).succeeded();
    changed_her_mind.wait_for_reason("QuotaUserJobs");

    first.finish();
    changed_her_mind.finish();
    alice.sbatch("").runs().finish();
    assert_eq!([held_by_owner.reason(), held_by_admin.reason()], ["JobHeldUser", "JobHeldAdmin"]);
    assert_eq!(requeued_on_hold.field("Priority"), "0");
    alice.scontrol(&format!("release {held_by_owner}")).succeeded();
    held_by_owner.wait_for_state("RUNNING");
}

#[test]
fn an_operators_release_outlives_a_restart_and_the_job_still_counts() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let alice = cluster.user("alice");
    let first = alice.sbatch("-w n1").runs();
    let in_the_way = cluster.user("bob").sbatch(&format!("{WHOLE_NODE} -w n4")).runs();
    let [second, urgent] = ["", "-w n4"].map(|node| alice.sbatch(node).waits_with("QuotaUserJobs"));

    cluster.admin().scontrol(&format!("release {urgent}")).succeeded();
    cluster.controller().wait_for_log(&format!("lets job {urgent} pass"));
    cluster.controller().restart();
    in_the_way.finish();
    urgent.wait_for_state("RUNNING");
    cluster.wait_until("our marker is gone", || urgent.field("AdminComment").is_empty());

    first.finish();
    alice.srun("--immediate").refused("QuotaUserJobs");
    second.wait_for_reason("QuotaUserJobs");
    urgent.finish();
    second.wait_for_state("RUNNING");
}

#[test]
fn cpu_seconds_drain_and_unblock_a_job_while_the_other_still_runs() {
    let cluster = holding("[user.'*']\ncpu_seconds = 9600");
    let alice = cluster.user("alice");
    let long = alice.sbatch("-n16 -t10").runs();
    alice.sbatch("-n2 -t1").says("QuotaUserCpuSeconds").runs();
    assert_eq!(long.state(), "RUNNING");
}
