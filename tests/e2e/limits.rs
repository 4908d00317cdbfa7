//! Each limit, at its value and one past it, and what the user is told.

use quota_sandbox::Cluster;

/// Maui's name, ours in a token, the limit, options that use half of it, and the words for using it all.
const MAUI_LIMITS: [(&str, &str, u32, &str, &str); 6] = [
    ("JOB", "Jobs", 2, "", "2 jobs active and asks for 1"),
    ("PROC", "Cpus", 6, "-n3", "6 CPUs active and asks for 1"),
    ("NODE", "Nodes", 4, "-N2", "4 nodes active and asks for 1"),
    ("PROCSECOND", "CpuSeconds", 7200, "-n2 -t30", "7200 CPU-seconds active and asks for 60"),
    ("JOBQUEUED", "Queued", 2, "", "2 jobs queued and asks for 1"),
    // A quarter of the memory of 32 CPUs.
    ("PE", "Pe", 16, "--mem=16000", "16 PE active and asks for 1"),
];

/// `sharers` use the limit up between them; `outsider` has an allowance of their own.
fn every_maui_limit_of(scope: &str, subject: &str, sharers: [&str; 2], outsider: &str) {
    let cluster = Cluster::builder().start();
    // A full cluster keeps jobs pending, so that they are queued and their time does not drain.
    let admin = cluster.admin();
    admin
        .sbatch("-N4 --exclusive --mem=1 -t1000 --wrap 'sleep infinity'")
        .accepted()
        .wait_for_state("RUNNING");
    let [first, second] = sharers.map(|name| cluster.user(name));

    for (what, word, limit, half, usage) in MAUI_LIMITS {
        let name = format!("MAX{what}PER{}", scope.to_uppercase());
        cluster.set_policy_file("quota.cfg", &format!("{name}POLICY ON\n{name}COUNT {limit}\n"));
        let jobs =
            [&first, &second].map(|user| user.sbatch(&format!("-A lab -t1 {half}")).accepted());
        second.sbatch("-A lab -t1").refused(&format!("Quota{scope}{word}")).says(&format!(
            "over limit: {} {subject} has {usage}; the hard limit is {limit} (quota.cfg:2)",
            scope.to_lowercase()
        ));
        let apart = cluster.user(outsider).sbatch(&format!("-A other -t1 {half}")).accepted();
        jobs.iter().chain([&apart]).for_each(|job| job.cancel());
    }
}

#[test]
fn mauis_six_user_limits() {
    every_maui_limit_of("User", "alice", ["alice", "alice"], "bob");
}

#[test]
fn mauis_six_group_limits() {
    every_maui_limit_of("Group", "phys", ["alice", "bob"], "carol");
}

#[test]
fn mauis_six_account_limits() {
    every_maui_limit_of("Account", "lab", ["alice", "carol"], "alice");
}

#[test]
fn pe_is_the_largest_share_of_the_cluster() {
    let cluster = Cluster::builder()
        .nodes(&[(100, "CPUs=4 RealMemory=1024")])
        .without_slurmd()
        .policy("[user.'*']\npe = 2")
        .start();
    let alice = cluster.user("alice");
    alice
        .sbatch("-N1 -n2 --mem=768")
        .refused("QuotaUserPe")
        .says("too large: this job asks for 3 PE;");
    alice.sbatch("-N1 -n1 --mem=640").refused("QuotaUserPe").says("asks for 2.5 PE;");

    cluster.change(|it| it.nodes(&[(2, "CPUs=64 RealMemory=1000")]));
    cluster.controller().restart();
    alice.sbatch("-N1 -n26 --mem=1000").refused("QuotaUserPe").says("asks for 64 PE;");
}

#[test]
fn cpu_seconds_are_cpus_times_the_time_left() {
    let cluster = Cluster::builder()
        .partitions(&[
            "batch Nodes=ALL Default=YES",
            "short Nodes=ALL DefaultTime=10 MaxTime=60",
            "day Nodes=ALL MaxTime=1-0",
        ])
        .policy("[user.'*']\ncpu_seconds = '16h'")
        .start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("--hold -n4 -t 1:00:00").accepted();
    alice.sbatch("--hold -n2 -t 6:00:00").accepted();
    alice
        .sbatch("-p short")
        .refused("QuotaUserCpuSeconds")
        .says("has 57600 CPU-seconds active and asks for 600;");
    bob.sbatch("-p day").refused("QuotaUserCpuSeconds").says("too large: this job asks for 86400");
    bob.sbatch("").refused("QuotaUserCpuSeconds").says("too large").says("--time");

    // 30 CPUs give back a minute of one every two seconds.
    bob.sbatch("-n30 -t32").accepted().wait_for_state("RUNNING");
    cluster.wait_until("the running job has drained a minute", || bob.sbatch("-t1").success());
}

#[test]
fn memory_gpus_and_submitted() {
    let cluster = Cluster::with_policy(
        "on_limit = 'reject'\n[user.'*']\nmemory = '1G'\ngpus = 0\nsubmitted = 4",
    );
    let alice = cluster.user("alice");
    alice.sbatch("--gpus=1").refused("QuotaUserGpus").says("too large");
    alice.sbatch("--mem=0").refused("QuotaUserMemory").says("too large: this job asks for 16000M");
    alice.sbatch("-n3").accepted();
    alice
        .sbatch("--mem=725")
        .refused("QuotaUserMemory")
        .says("has 300M of memory active and asks for 725M; the hard limit is 1G");
    alice
        .sbatch("--mem=1 --array=1-4%1")
        .refused("QuotaUserSubmitted")
        .says("has 1 job unfinished and asks for 4");
    alice.sbatch("--mem=1 --array=1-3%1 --hold").accepted();
    alice.sbatch("--mem=1").refused("QuotaUserSubmitted");
}

#[test]
fn a_refusal_reads_the_same_from_every_command_and_an_ended_job_frees_its_place_at_once() {
    let cluster = Cluster::builder().file("quota.json", r#"{"user": {"*": {"cpus": 32}}}"#).start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-n32").accepted();
    let why = "quota: QuotaUserCpus: over limit: user alice has 32 CPUs active and asks for 8; the hard limit is 32 (quota.json:1)";
    let advice = "quota: submit again when a job has ended; `squota` shows your usage";
    for (command, output) in [
        ("sbatch", alice.sbatch("-n8")),
        ("srun", alice.srun("-n8")),
        ("salloc", alice.salloc("-n8")),
    ] {
        output
            .failed()
            .says(&format!("{command}: error: {why}"))
            .says(advice)
            .does_not_say("--on-limit");
    }
    alice.run(&format!("scancel {first}")).succeeded();
    for _ in 0..20 {
        alice
            .run("scancel $(sbatch --parsable --hold -n32 --wrap true)")
            .succeeded()
            .does_not_say("quota");
    }
}

#[test]
fn soft_2_hard_4_takes_four_on_an_idle_cluster_and_two_on_a_full_one() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = { soft = 2, hard = 4 }");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));
    for _ in 0..2 {
        alice.sbatch("").does_not_say("quota").accepted();
    }
    for _ in 0..2 {
        alice.sbatch("").says("QuotaUserJobsSoft: borrowing").accepted().wait_for_state("RUNNING");
    }
    alice.sbatch("").refused("QuotaUserJobs").says("the hard limit is 4");

    carol.sbatch("-n28").accepted().wait_for_state("RUNNING");
    bob.sbatch("").accepted();
    bob.sbatch("").accepted();
    bob.sbatch("").refused("QuotaUserJobsSoft").says("over limit").says("the soft limit is 2");
}

#[test]
fn notices_can_be_turned_off() {
    let cluster = Cluster::with_policy("notices = false\n[user.'*']\njobs = { soft = 0 }");
    cluster.user("alice").sbatch("").does_not_say("quota").accepted();
}

#[test]
fn audit_logs_the_verdict_and_changes_nothing() {
    let cluster = Cluster::with_policy("on_limit = 'audit'\n[user.'*']\njobs = 1\nnodes = 2");
    let alice = cluster.user("alice");
    let first = alice.sbatch("--hold").accepted();
    alice.sbatch("").does_not_say("quota").accepted().wait_for_state("RUNNING");
    cluster.controller().wait_for_log("audit: submission by uid");
    assert!(cluster.log().contains("QuotaUserJobs: over limit: user alice has 1 job active"));

    let wide = alice.sbatch("-N1-4").accepted();
    assert_eq!(wide.wait_for_state("RUNNING").field("NumNodes"), "4");
    assert_eq!(wide.field("AdminComment"), "");
    alice.scontrol(&format!("update job {first} NumNodes=3-3")).succeeded();
    assert!(cluster.controller().wait_for_log("audit: update of job").contains("too large"));
}

#[test]
fn an_update_gets_the_same_decision() {
    let cluster =
        Cluster::with_policy("[user.'*']\ncpus = 6\n[[rule]]\npartition = 'gpu'\nusers = ['bob']");
    let alice = cluster.user("alice");
    alice.sbatch("-n2").accepted();
    let job = alice.sbatch("--hold -N1 -n2").accepted();
    let update = |change: &str| alice.scontrol(&format!("update job {job} {change}"));

    update("NumCPUs=5").failed();
    update("Partition=gpu").failed();
    assert_eq!([job.field("NumCPUs"), job.field("Partition")], ["2", "batch"]);
    update("NumCPUs=4").succeeded();
    alice.sbatch("").refused("QuotaUserCpus").says("has 6 CPUs");
    update("NumCPUs=3").succeeded();
    alice.sbatch("").accepted();
}

#[test]
fn a_large_named_groups_limit_holds_after_a_restart_has_counted_its_jobs() {
    // So many members that the group does not fit the first buffer of a look-up.
    let members = (0..500).map(|index| format!("physicist{index}"));
    let cluster = members.fold(Cluster::builder(), |site, name| site.user(&name, &["phys"]));
    let cluster = cluster.policy("[group.'*']\njobs = 9\n[group.phys]\njobs = 2").start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("").accepted();
    bob.sbatch("").accepted();
    cluster.controller().restart();
    bob.sbatch("").refused("QuotaGroupJobs").says("group phys has 2 jobs");
}

#[test]
fn cpu_counts_that_are_no_whole_number_of_tasks_are_charged_for_slurms_rounding() {
    let cluster = Cluster::with_policy("[user.'*']\ncpus = 7");
    let alice = cluster.user("alice");
    let job = alice.sbatch("--hold").accepted();
    alice.scontrol(&format!("update job {job} CPUsPerTask=4")).succeeded();
    // Left to itself, Slurm 22.05 gives it 4 CPUs on each of two nodes.
    alice.scontrol(&format!("update job {job} MinCPUsNode=5"));
    alice.scontrol(&format!("release {job}")).succeeded();
    let cpus: u32 = job.wait_for_state("RUNNING").field("NumCPUs").parse().unwrap();
    assert!(cpus <= 7, "it was given {cpus} CPUs");
}

#[test]
fn a_gpu_that_is_not_consumed_does_not_fill_a_limit() {
    let cluster = Cluster::builder()
        .nodes(&[(1, "CPUs=8 RealMemory=16000 Gres=gpu:viz:no_consume:1")])
        .file("gres.conf", "Name=gpu Type=viz File=$D/dev/gpu0\n")
        .policy("total.gpus = 4")
        .start();
    cluster.user("alice").sbatch("--gres=gpu:viz:1").accepted().wait_for_state("RUNNING");
    cluster.user("bob").sbatch("--gpus=4 --hold").accepted();
    cluster.user("bob").sbatch("--gres=gpu:viz:1").refused("QuotaTotalGpus").says("have 4 GPUs");
}
