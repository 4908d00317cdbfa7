//! Partition lists, and requests that Slurm sends to another partition.

use quota_sandbox::{Cluster, Job};

const THREE_PARTITIONS: &str = "
    [user.'*']
    jobs = 3

    [[rule]]
    partition = ['short', 'long']
    users = ['*']
    jobs = 1

    [[rule]]
    partition = 'private'
    users = ['bob']
";

fn three_partitions() -> Cluster {
    Cluster::builder()
        .partitions(&[
            "short Nodes=ALL Default=YES",
            "long Nodes=ALL",
            "private Nodes=ALL",
            "old Nodes=ALL State=DRAIN Alternate=long",
            "older Nodes=ALL State=INACTIVE Alternate=private",
        ])
        .policy(THREE_PARTITIONS)
        .start()
}

#[test]
fn a_job_with_a_list_runs_in_a_partition_that_admits_it_and_counts_only_there() {
    let cluster = three_partitions();
    let alice = cluster.user("alice");
    let first = alice.sbatch("-p short").runs();
    let second = alice.sbatch("-p private,short,long").runs();
    assert_eq!(second.field("Partition"), "long");
    alice.sbatch("-p private,short,long").refused("QuotaUserJobs").says("over limit");
    [first, second].iter().for_each(Job::cancel);

    let mut both = [(); 2].map(|()| alice.sbatch("-p short,long").runs().field("Partition"));
    both.sort();
    assert_eq!(both, ["long", "short"]);
}

#[test]
fn a_job_is_judged_in_the_partition_that_slurm_sends_it_to() {
    let cluster = three_partitions();
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    alice.sbatch("-p older").refused("QuotaNoRule").says("partition private");
    let diverted = alice.sbatch("-p old").runs();
    assert_eq!(diverted.field("Partition"), "long");
    alice.sbatch("-p old").refused("QuotaUserJobs").says("partition long");

    let moved = alice.sbatch("--hold -p short").accepted();
    alice.scontrol(&format!("update job={moved} Partition=older")).failed();
    alice.scontrol(&format!("update job={moved} Partition=old")).succeeded();
    alice.scontrol(&format!("release {moved}")).succeeded();
    moved.wait_for_reason("QuotaUserJobs").cancel();

    for (partition, node) in [("long", "n3"), ("private", "n4")] {
        let what = format!("ReservationName={partition} PartitionName={partition} Nodes={node}");
        let terms = "Users=alice StartTime=now Duration=60 Flags=IGNORE_JOBS";
        admin.scontrol(&format!("create reservation {what} {terms}")).succeeded();
    }
    alice.sbatch("--reservation=private").refused("QuotaNoRule");
    alice.sbatch("--reservation=long").refused("QuotaUserJobs").says("partition long");
    diverted.cancel();
    assert_eq!(alice.sbatch("--reservation=long").accepted().field("Partition"), "long");
}

#[test]
fn naming_a_partition_that_slurm_keeps_the_job_out_of_gets_it_past_no_limit() {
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
        .policy("on_limit = 'hold'\n[[rule]]\npartition = 'batch'\nusers = ['*']\njobs = 1")
        .start();
    let alice = cluster.user("alice");
    let first = alice.sbatch("").runs();
    let submit = |other| alice.sbatch(&format!("-A lab -N1 --mem=2000 -p batch,{other}"));

    let waiting = others.map(|partition| submit(partition.split(' ').next().unwrap()).accepted());
    assert_eq!(submit("ours").runs().field("Partition"), "ours");
    let in_batch = || alice.squeue("-h -p batch -t running -o %i").succeeded().stdout;
    assert_eq!(in_batch(), format!("{first}\n"));

    cluster.let_jobs_end();
    for job in &waiting {
        job.wait_for_state("COMPLETED");
    }
}
