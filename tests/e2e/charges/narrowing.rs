//! Node counts cut to the room left, and requests that no cut can save.

use quota_sandbox::{Cluster, slurm_version};

#[test]
fn a_range_is_cut_to_the_nodes_left() {
    let cluster = Cluster::with_policy("user.'*'.nodes = 3");
    let alice = cluster.user("alice");
    alice.sbatch("-N1").accepted();

    let job = alice.sbatch("-N1-4").says("at most 2 nodes").accepted();

    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "2");
    alice.sbatch("-N1-4").refused("QuotaUserNodes").says("has 3 nodes active and asks for 1");
}

#[test]
fn a_job_with_no_node_count_waits_for_the_fewest_nodes_that_hold_it() {
    let cluster = Cluster::with_policy("user.alice.nodes = 2");
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let others = bob.sbatch("-N4 --ntasks-per-node=4").accepted();
    others.wait_for_state("RUNNING");

    // Left alone, Slurm would start it at once on the four CPUs that three nodes have free.
    alice.salloc("--immediate -n12").failed().says("nodes are busy");
    let job = alice.sbatch("-n12").does_not_say("quota").accepted();
    others.finish();

    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "2");
    alice.sbatch("-n17").refused("QuotaUserNodes").says("too large: this job asks for 3 nodes");
}

#[test]
fn a_job_of_exactly_the_limit_fits_on_cores_with_threads() {
    let cluster = Cluster::builder()
        .select("cons_tres", "CR_Core_Memory")
        .nodes(&[(3, "Sockets=2 CoresPerSocket=3 ThreadsPerCore=2 RealMemory=16000")])
        .policy("user.'*'.cpus = 16")
        .start();
    let alice = cluster.user("alice");

    alice.sbatch("-n17").refused("QuotaUserCpus").says("asks for 18 CPUs");
    let job = alice.sbatch("-n16").accepted();

    assert_eq!(job.wait_for_state("RUNNING").field("NumCPUs"), "16");
}

#[test]
fn a_cap_leaves_a_job_the_reserved_cores_that_it_needs() {
    let cluster = Cluster::with_policy("user.'*'.nodes = 4");
    let reservation = "Reservation=few StartTime=now Duration=60 Users=alice Nodes=n[1-4]";
    let cores = if slurm_version() >= (23, 11) { "CoreCnt=4" } else { "CoreCnt=1,1,1,1" };
    cluster.admin().scontrol(&format!("create {reservation} {cores}")).succeeded();

    let job = cluster.user("alice").sbatch("-n4 --reservation=few").accepted();

    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "4");
}

#[test]
fn a_list_of_sizes_is_never_cut_to_a_size_between() {
    let cluster = Cluster::with_policy("user.'*'.nodes = 3");
    let submission = cluster.user("alice").sbatch("-N 2,4");

    match slurm_version() >= (23, 2) {
        true => submission.refused("QuotaUserNodes").says("asks for 4 nodes"),
        false => submission.failed().says("not a valid node count"),
    };
}

#[test]
fn what_no_nodes_can_hold_is_refused_and_not_held() {
    let cluster = Cluster::with_policy("on_limit = 'hold'\nuser.'*'.jobs = 1");
    let alice = cluster.user("alice");
    alice.sbatch("").accepted();

    for options in [
        "-N5",
        "-n33",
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
    ] {
        alice.sbatch(options).failed().says("no nodes of its partition can hold this job");
    }
    for options in ["-N4", "-n32", "-n99 --overcommit", "--mem=16000", "--gpus=8"] {
        alice.sbatch(options).says("the job is held").accepted();
    }
}

#[test]
fn the_hook_and_the_record_agree_on_tasks_per_node_with_no_node_count() {
    let cluster = Cluster::with_policy("user.'*'.nodes = 1");
    let options = "--gres=gpu -c2 --ntasks-per-node=3 --overcommit --begin=now+1";
    let submission = cluster.user("alice").sbatch(options);

    // Later versions ask for the CPUs of all its tasks, which they may find on three nodes.
    if slurm_version() >= (25, 5) {
        submission.refused("QuotaUserNodes").says("asks for 3 nodes");
    } else {
        // 24.11 itself finds no node for it.
        let job = submission.accepted();
        let is_slurms = || job.state() == "RUNNING" || job.reason() == "Resources";
        cluster.wait_until("Slurm has tried to start it", is_slurms);
        assert_eq!(job.field("AdminComment"), "");
    }
}

#[test]
fn a_cap_that_suits_only_a_drained_node_is_raised_when_there_is_room() {
    let cluster = Cluster::builder()
        .nodes(&[(3, "CPUs=4 RealMemory=16000"), (1, "CPUs=32 RealMemory=16000")])
        .policy("user.alice.nodes = 3")
        .start();
    cluster.admin().scontrol("update node=n4 state=drain reason=test").succeeded();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-N2").accepted();
    let job = alice.sbatch("-n12").accepted();
    assert_eq!(job.field("NumNodes"), "1-1");

    first.finish();

    assert_eq!(job.wait_for_state("RUNNING").field("NumNodes"), "3");
}

#[test]
fn a_list_is_not_cut_to_a_partition_that_slurm_keeps_the_job_out_of() {
    let others = [
        "grouped Nodes=ALL AllowGroups=chem",
        "accounted Nodes=ALL AllowAccounts=shop",
        "denied Nodes=ALL DenyAccounts=shop,lab",
        "reserved Nodes=ALL ReqResv=YES",
        "rooted Nodes=ALL RootOnly=YES",
        "wide Nodes=ALL MinNodes=2",
        "slim Nodes=ALL MaxMemPerNode=1000",
    ];
    let open = ["batch Nodes=ALL Default=YES", "ours Nodes=ALL AllowGroups=phys DenyAccounts=labs"];
    let cluster = Cluster::builder()
        .partitions(&[&open[..], &others].concat())
        .policy("[[rule]]\npartition = 'batch'\nusers = ['*']\njobs = 1")
        .start();
    let alice = cluster.user("alice");
    alice.sbatch("").accepted();
    let submit = |other| alice.sbatch(&format!("-A lab -N1 --mem=2000 -p batch,{other}"));

    for partition in others {
        submit(partition.split(' ').next().unwrap()).refused("QuotaUserJobs");
    }
    assert_eq!(submit("ours").accepted().wait_for_state("RUNNING").field("Partition"), "ours");
}
