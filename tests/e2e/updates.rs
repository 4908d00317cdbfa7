//! `scontrol update`, by owners, strangers and operators.

use quota_sandbox::{Cluster, Job, slurm_version};

use crate::scenes::{fill_nodes, holding, refused_update, requeue_soon, settles_at, try_update};

/// Waits until the job is blocked for its CPUs, or runs on no more than `cpus`.
#[track_caller]
fn stays_within(cluster: &Cluster, job: &Job, cpus: u32) {
    cluster.wait_until("it runs or is blocked", || {
        job.state() == "RUNNING" || job.reason().starts_with("QuotaUserCpus")
    });
    let given: u32 = job.field("NumCPUs").parse().unwrap();
    assert!(job.state() == "PENDING" || given <= cpus, "it was given {given} CPUs");
}

/// A job that is not ready to run.
const LATER: &str = "--begin=now+1hour -t10";

#[test]
fn no_field_makes_a_job_an_array_or_a_task_too_large() {
    let cluster = Cluster::builder().without_slurmd().start();
    let alice = cluster.user("alice");
    for (limit, token, over, within) in [
        ("cpus = 4", "Cpus", "NumCPUs=5", "NumCPUs=2"),
        ("cpus = 4", "Cpus", "NumTasks=5", "NumTasks=2"),
        ("cpus = 4", "Cpus", "CPUsPerTask=5", "CPUsPerTask=2"),
        ("cpus = 4", "Cpus", "MinCPUsNode=5", "MinCPUsNode=2"),
        ("cpus = 2", "Cpus", "NumNodes=3-3", "NumNodes=1-1"),
        ("nodes = 2", "Nodes", "NumNodes=3-4", "NumNodes=1-4"),
        ("nodes = 2", "Nodes", "ReqNodeList=n[1-3]", "ReqNodeList=n1"),
        ("memory = '2G'", "Memory", "MinMemoryNode=2049", "MinMemoryNode=1024"),
        ("memory = '2G'", "Memory", "MinMemoryCPU=2049", "MinMemoryCPU=1024"),
        ("memory = '2G'", "Memory", "MinMemoryNode=0", "MinMemoryNode=1"),
        ("cpu_seconds = 3600", "CpuSeconds", "TimeLimit=61", "TimeLimit=30"),
        ("cpu_seconds = 3600", "CpuSeconds", "TimeLimit=UNLIMITED", "TimeLimit=1"),
        ("pe = 4", "Pe", "MinTmpDiskNode=6000", "MinTmpDiskNode=2000"),
        ("gpus = 0", "Gpus", "Gres=gpu:1", "Comment=none"),
    ] {
        cluster.set_policy(&format!("# {over}\n[user.'*']\n{limit}"));
        let token = format!("QuotaUser{token}");
        for (options, task) in [("", None), ("--array=1-2", None), ("--array=1-2", Some(2))] {
            let job = alice.sbatch(&format!("{LATER} {options}")).accepted();
            let target = task.map_or(job.clone(), |index| job.task(index));
            refused_update(&cluster, &token, || try_update(&alice, &target, over));
            try_update(&alice, &target, within).succeeded();
            alice.run(&format!("scancel {job}")).succeeded();
        }
    }
}

#[test]
fn under_reject_a_ready_job_grows_only_as_far_as_it_fits() {
    let cluster = Cluster::with_policy("[user.alice]\ncpus = 6");
    let alice = cluster.user("alice");
    fill_nodes(&cluster);
    alice.sbatch("-n2").accepted();
    let job = alice.sbatch("-N1 -n2").accepted();

    refused_update(&cluster, "QuotaUserCpus", || try_update(&alice, &job, "NumCPUs=5"));
    assert_eq!(job.field("NumCPUs"), "2");
    try_update(&alice, &job, "NumCPUs=4").succeeded();
    alice.sbatch("").refused("QuotaUserCpus").says("has 6 CPUs");
    try_update(&alice, &job, "NumCPUs=3").succeeded();
    alice.sbatch("").accepted();
}

#[test]
fn an_update_that_slurm_refuses_costs_nothing() {
    let cluster = Cluster::with_policy("[user.alice]\nnodes = 2");
    let alice = cluster.user("alice");
    fill_nodes(&cluster);
    let job = alice.sbatch("-N1").accepted();
    try_update(&alice, &job, "NumNodes=2-2 Licenses=none:1").failed().says("Invalid license");
    try_update(&cluster.user("bob"), &job, "NumNodes=2-2").failed();
    alice.sbatch("-N1").accepted();
}

#[test]
fn a_move_obeys_the_rule_of_the_partition_that_it_enters() {
    let cluster = Cluster::builder()
        .partitions(&["batch Nodes=ALL Default=YES", "gpu Nodes=ALL", "private Nodes=ALL"])
        .policy(
            "rule = [{ partition = 'gpu', users = ['*'], jobs = 1 },
                     { partition = 'private', users = ['bob'] }]",
        )
        .start();
    let alice = cluster.user("alice");
    let [first, second] = [(); 2].map(|()| alice.sbatch(LATER).accepted());
    refused_update(&cluster, "QuotaNoRule", || try_update(&alice, &first, "Partition=private"));
    try_update(&alice, &first, "Partition=gpu StartTime=now").succeeded();
    first.wait_for_state("RUNNING");
    try_update(&alice, &second, "Partition=gpu").succeeded();
    try_update(&alice, &second, "StartTime=now").succeeded();
    second.wait_for_reason("QuotaUserJobs");

    try_update(&alice, &second, "Partition=private,gpu,batch").succeeded();
    assert_eq!(second.wait_for_state("RUNNING").field("Partition"), "batch");
}

#[test]
fn a_task_moves_as_a_job_does() {
    let cluster = Cluster::with_policy("[partition.gpu]\ntotal.jobs = 1");
    let alice = cluster.user("alice");
    let array = alice.sbatch(&format!("{LATER} --array=1-3")).accepted();
    for task in [1, 2] {
        try_update(&alice, &array.task(task), "Partition=gpu").succeeded();
    }
    try_update(&alice, &array, "StartTime=now").succeeded();
    settles_at(&cluster, 2, 1, "QuotaTotalJobs");
    assert_eq!(array.task(3).wait_for_state("RUNNING").field("Partition"), "batch");
}

#[test]
fn a_move_is_refused_past_submitted_even_under_hold() {
    let cluster = holding("[partition.gpu]\ntotal.submitted = 1");
    let alice = cluster.user("alice");
    let [first, second] = [(); 2].map(|()| alice.sbatch(LATER).accepted());
    try_update(&alice, &first, "Partition=gpu").succeeded();
    refused_update(&cluster, "QuotaTotalSubmitted", || {
        try_update(&alice, &second, "Partition=gpu")
    });
}

#[test]
fn a_change_of_nodes_or_gpus_that_makes_a_job_too_large_is_refused() {
    let cluster = Cluster::builder()
        .nodes(&[
            (1, "CPUs=4 RealMemory=8000 Features=small Gres=gpu:4"),
            (1, "CPUs=8 RealMemory=8000 Features=big"),
        ])
        .partitions(&["batch Nodes=ALL Default=YES"])
        .policy("[user.'*']\ncpus = 4\ngpus = 4\nmemory = '2G'\n[user.bob]\ngpus = 1\n[user.carol]\ncpus = 2")
        .start();
    for (name, options, fields, token) in [
        ("alice", "--exclusive -C small", "Features=big", "Cpus"),
        ("alice", "-w n2", "OverSubscribe=NO", "Cpus"),
        ("alice", "--gres=gpu:2", "MemPerTres=gres:gpu:1500 TresPerNode=gres:gpu:2", "Memory"),
        ("carol", "--gres=gpu:1", "CpusPerTres=gres:gpu:3 TresPerNode=gres:gpu:1", "Cpus"),
        ("bob", "--gres=gpu:1", "TresPerNode=gres:gpu:2", "Gpus"),
        ("bob", "--gpus=1", "TresPerJob=gres:gpu:2", "Gpus"),
        ("bob", "-n1 --gpus-per-task=1", "TresPerTask=gres:gpu:2 TresPerJob=gres:gpu:2", "Gpus"),
    ] {
        let user = cluster.user(name);
        let fields =
            if slurm_version() >= (23, 11) { &fields.replace("gres:", "gres/") } else { fields };
        let job = user.sbatch(&format!("{LATER} {options}")).accepted();
        refused_update(&cluster, &format!("QuotaUser{token}"), || try_update(&user, &job, fields));
        job.cancel();
    }
}

#[test]
fn preferring_or_excluding_nodes_gets_a_job_no_node_that_is_too_large_for_the_limit() {
    let cluster = crate::with_main_scheduler()
        // Left to itself Slurm picks n2, with the preference or without.
        .nodes(&[
            (1, "CPUs=4 RealMemory=8000 Weight=9"),
            (1, "CPUs=8 RealMemory=8000 Features=big"),
        ])
        .policy("[user.'*']\ncpus = 4")
        .start();
    let alice = cluster.user("alice");
    let job = alice.sbatch(&format!("{LATER} --exclusive")).accepted();
    try_update(&alice, &job, "Prefer=big StartTime=now").succeeded();
    assert_eq!(job.wait_for_state("RUNNING").field("NodeList"), "n1");
    job.finish();

    let job = alice.sbatch(&format!("{LATER} --exclusive -x n2")).accepted();
    try_update(&alice, &job, "ExcNodeList=n1 StartTime=now").succeeded();
    cluster.wait_until("it is blocked", || job.reason().starts_with("QuotaUserCpus"));
    try_update(&alice, &job, "ExcNodeList=n2").succeeded();
    job.wait_for_state("RUNNING");
}

#[test]
fn a_running_job_that_shrinks_makes_room() {
    let cluster = holding("[user.'*']\nnodes = 3");
    let alice = cluster.user("alice");
    let running = alice.sbatch("-N2 --exclusive").runs();
    let blocked = alice.sbatch("-N2 --exclusive").waits_with("QuotaUserNodes");
    try_update(&alice, &running, "NumNodes=1").succeeded();
    blocked.wait_for_state("RUNNING");
    alice.sbatch("-N1").waits_with("QuotaUserNodes");
}

#[test]
fn slurms_rounding_of_an_updated_job_passes_no_limit() {
    let cluster = Cluster::with_policy("[user.'*']\ncpus = 7");
    let alice = cluster.user("alice");
    let job = alice.sbatch("--hold").accepted();
    try_update(&alice, &job, "CPUsPerTask=4").succeeded();
    // Left to itself, Slurm 22.05 gives it 4 CPUs on each of two nodes.
    try_update(&alice, &job, "MinCPUsNode=5");
    alice.scontrol(&format!("release {job}")).succeeded();
    stays_within(&cluster, &job, 7);
}

#[test]
fn an_update_that_slurm_applies_in_part_starts_nothing_over_the_limit() {
    let cluster = Cluster::with_policy("[user.'*']\ncpus = 4");
    let alice = cluster.user("alice");
    let job = alice.sbatch(&format!("{LATER} -n4")).accepted();
    // As a whole it fits. Slurm sets CPUsPerTask, and gives up before it gets to NumTasks.
    try_update(&alice, &job, "CPUsPerTask=4 NumNodes=0 NumTasks=1").failed();
    try_update(&alice, &job, "StartTime=now").succeeded();
    job.wait_for_reason("QuotaUserCpusTooLarge");

    try_update(&alice, &job, "NumTasks=1").succeeded();
    job.wait_for_state("RUNNING");
}

#[test]
fn a_blocked_job_may_grow_but_not_until_it_could_never_fit() {
    let cluster = holding("[user.'*']\njobs = 1\ncpus = 6");
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let job = alice.sbatch("-N1-4 -c2").waits_with("QuotaUserJobs");
    refused_update(&cluster, "QuotaUserCpus", || try_update(&alice, &job, "NumNodes=4-4"));
    try_update(&alice, &job, "NumNodes=3-4").succeeded();
    first.finish();
    assert_eq!(job.wait_for_state("RUNNING").field("NumCPUs"), "6");
}

#[test]
fn a_component_may_grow_as_far_as_the_whole_job_fits() {
    let cluster = Cluster::with_policy("[user.'*']\ncpus = 6");
    let alice = cluster.user("alice");
    let job = alice.sbatch(&format!("{LATER} -n2 : {LATER} -n2")).accepted();
    try_update(&alice, &job.component(1), "NumTasks=4").succeeded();
    refused_update(&cluster, "QuotaUserCpus", || {
        try_update(&alice, &job.component(0), "NumTasks=3")
    });
}

#[test]
fn fewer_threads_a_core_is_more_cpus() {
    let cluster = Cluster::builder()
        .nodes(&[(1, "Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=16000")])
        .select("cons_tres", "CR_Core_Memory")
        .policy("[user.'*']\ncpus = 4")
        .start();
    let alice = cluster.user("alice");
    let job = alice.sbatch(&format!("{LATER} -n4")).accepted();
    refused_update(&cluster, "QuotaUserCpus", || try_update(&alice, &job, "ReqThreads=1"));
}

#[test]
fn naming_an_account_that_slurm_ignores_opens_no_pool() {
    let cluster = Cluster::with_policy("[partition.gpu]\naccount.lab.jobs = 1");
    let alice = cluster.user("alice");
    alice.sbatch("-A lab -p gpu").runs();
    let job = alice.sbatch(&format!("{LATER} -A lab")).accepted();
    // Without slurmdbd the partition changes, and the account stays.
    try_update(&alice, &job, "Account=other Partition=gpu StartTime=now");
    job.wait_for_reason("QuotaAccountJobs");
}

#[test]
#[cfg_attr(slurm_25_05, ignore = "later versions of slurmctld die of a merge, with or without us")]
fn a_merge_is_judged_on_the_job_that_grows() {
    let cluster = Cluster::builder()
        .conf("SchedulerParameters+=permit_job_expansion")
        .policy("[account.lab]\nnodes = 2")
        .start();
    let alice = cluster.user("alice");
    let job = alice.sbatch("-A lab -w n1 -t10").runs();
    let donor = |node| {
        let options = format!("--no-shell -A other -w {node} --dependency=expand:{job}");
        alice.run(&format!("salloc {options}")).accepted()
    };
    try_update(&alice, &donor("n2"), "NumNodes=0").succeeded();
    alice.sbatch("-A lab -w n4").refused("QuotaAccountNodes");
    let second = donor("n3");
    refused_update(&cluster, "QuotaAccountNodes", || try_update(&alice, &second, "NumNodes=0"));
    assert_eq!(job.field("NumNodes"), "2");
}

#[test]
fn an_operator_may_pass_a_limit_and_the_owner_may_not_build_on_that() {
    let cluster = Cluster::with_policy("[user.'*']\ncpus = 4");
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    let job = alice.sbatch(&format!("{LATER} -N1")).accepted();
    cluster.controller().expect_log(&format!("lets job {job} pass"), || {
        try_update(&admin, &job, "NumCPUs=6").succeeded();
    });
    refused_update(&cluster, "QuotaUserCpus", || try_update(&alice, &job, "NumCPUs=7"));
    try_update(&alice, &job, "StartTime=now").succeeded();
    assert_eq!(job.wait_for_state("RUNNING").field("NumCPUs"), "6");
    alice.sbatch("").refused("QuotaUserCpus").says("has 6 CPUs active");

    requeue_soon(&alice, &job);
    job.wait_for_reason("QuotaUserCpusTooLarge");
}

#[test]
fn under_audit_an_update_past_a_limit_is_logged_and_made() {
    let cluster = Cluster::with_policy("on_limit = 'audit'\n[user.'*']\nnodes = 2");
    let alice = cluster.user("alice");
    let job = alice.sbatch(LATER).accepted();
    try_update(&alice, &job, "NumNodes=3-3 StartTime=now").succeeded();
    let line = cluster.controller().wait_for_log(&format!("audit: an update of job {job}"));
    assert!(line.contains("too large"), "{line}");
    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "3");
}
