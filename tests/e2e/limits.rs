//! Each limit, at its value and one past it, and what the user is told.

use quota_sandbox::Cluster;

use crate::scenes::fill_nodes;

/// Maui's name, ours in a token, the limit, options that use half of it, and the words for using it all.
const MAUI_LIMITS: [(&str, &str, u32, &str, &str); 6] = [
    ("JOB", "Jobs", 2, "", "2 jobs active or ready to run and asks for 1"),
    ("PROC", "Cpus", 6, "-n3", "6 CPUs active or ready to run and asks for 1"),
    ("NODE", "Nodes", 4, "-N2 -n16", "4 nodes active or ready to run and asks for 1"),
    (
        "PROCSECOND",
        "CpuSeconds",
        7200,
        "-n2 -t30",
        "7200 CPU-seconds active or ready to run and asks for 60",
    ),
    ("JOBQUEUED", "Queued", 2, "", "2 jobs queued and asks for 1"),
    // A quarter of the memory of 32 CPUs.
    ("PE", "Pe", 16, "--mem=16000", "16 PE active or ready to run and asks for 1"),
];

/// `sharers` use the limit up between them; `outsider` has an allowance of their own.
fn every_maui_limit_of(scope: &str, subject: &str, sharers: [&str; 2], outsider: &str) {
    let cluster = Cluster::builder().start();
    // A full cluster keeps jobs pending, so that they are queued and their time does not drain.
    fill_nodes(&cluster);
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
        .policy("[user.'*']\ncpu_seconds = '16h'\n[user.root]\ncpu_seconds = 'unlimited'")
        .start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    fill_nodes(&cluster);
    alice.sbatch("-n4 -t 1:00:00").accepted();
    alice.sbatch("-n2 -t 6:00:00").accepted();
    alice
        .sbatch("-p short")
        .refused("QuotaUserCpuSeconds")
        .says("has 57600 CPU-seconds active or ready to run and asks for 600;");
    bob.sbatch("-p day").refused("QuotaUserCpuSeconds").says("too large: this job asks for 86400");
    bob.sbatch("").refused("QuotaUserCpuSeconds").says("too large").says("--time");

    cluster.cancel_all();
    // 30 CPUs give back a minute of one every two seconds.
    bob.sbatch("-n30 -t32").runs();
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
    alice.sbatch("-n3").runs();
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
    let first = alice.sbatch("-n32").runs();
    let why = "quota: QuotaUserCpus: over limit: user alice has 32 CPUs active and asks for 8; the hard limit is 32 (quota.json:1)";
    for (command, output) in [
        ("sbatch", alice.sbatch("-n8")),
        ("srun", alice.srun("-n8")),
        ("salloc", alice.salloc("-n8")),
    ] {
        output
            .failed()
            .says(&format!("{command}: error: {why}"))
            .says("QOSMaxSubmitJobPerUserLimit")
            .does_not_say("--on-limit");
    }
    alice.sbatch("-n33").says("too large").does_not_say("QOSMaxSubmitJobPerUserLimit");
    alice.run(&format!("scancel {first}")).succeeded();
    for _ in 0..20 {
        alice
            .run("scancel $(sbatch --parsable -n32 --wrap true)")
            .succeeded()
            .does_not_say("quota");
    }
}

#[test]
fn a_large_named_groups_limit_holds_after_a_restart_has_counted_its_jobs() {
    // So many members that the group does not fit the first buffer of a look-up.
    let members = (0..500).map(|index| format!("physicist{index}"));
    let cluster = members.fold(Cluster::builder(), |site, name| site.user(&name, &["phys"]));
    let cluster = cluster.policy("[group.'*']\njobs = 9\n[group.phys]\njobs = 2").start();
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    alice.sbatch("").runs();
    bob.sbatch("").runs();
    cluster.controller().restart();
    bob.sbatch("").refused("QuotaGroupJobs").says("group phys has 2 jobs");
}

#[test]
fn a_job_of_exactly_the_limit_fits_on_cores_with_threads() {
    let cluster = Cluster::builder()
        .select("cons_tres", "CR_Core_Memory")
        .nodes(&[(3, "Sockets=2 CoresPerSocket=3 ThreadsPerCore=2 RealMemory=16000")])
        .policy("user.'*'.cpus = 16")
        .start();
    let alice = cluster.user("alice");
    alice.sbatch("-n17").refused("QuotaUserCpus").says("asks for 18 CPUs").says("(whole cores)");
    assert_eq!(alice.sbatch("-n16").runs().field("NumCPUs"), "16");
}

#[test]
fn a_gpu_that_is_not_consumed_does_not_fill_a_limit() {
    let cluster = Cluster::builder()
        .nodes(&[(1, "CPUs=8 RealMemory=16000 Gres=gpu:viz:no_consume:1"), (1, "CPUs=8 RealMemory=16000 Gres=gpu:a100:5")])
        .file("gres.conf", "NodeName=n1 Name=gpu Type=viz File=$D/dev/gpu0\nNodeName=n2 Name=gpu Type=a100 File=$D/dev/gpu[0-4]\n")
        .policy("total.gpus = 4")
        .start();
    cluster.user("alice").sbatch("--gres=gpu:viz:1").runs();
    cluster.user("bob").sbatch("--gpus=a100:4").runs();
    cluster.user("bob").sbatch("--gpus=a100:1").refused("QuotaTotalGpus").says("have 4 GPUs");
}
