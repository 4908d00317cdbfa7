//! `[subset.NAME]`, and each thing that `where` can ask of a job.

use quota_sandbox::Cluster;

use super::{LATER, cannot_update, hold, in_turn, update, with_accounting};

#[test]
fn a_subset_is_any_set_of_jobs() {
    let partitions = ["batch Nodes=ALL Default=YES", "gpu Nodes=ALL", "gpu-long Nodes=ALL"];
    let plan = Cluster::builder().partitions(&partitions);
    let cluster = with_accounting(plan, &["urgent"], &["condo"]);
    let course = "ReservationName=course Nodes=n4 Users=alice StartTime=now Duration=UNLIMITED";
    cluster.admin().scontrol(&format!("create {course}")).succeeded();
    in_turn(
        &cluster,
        &[
            a_condo_is_a_pool_beside_the_ordinary_allowance,
            one_pool_covers_two_partitions,
            interactive_jobs_are_capped_and_batch_jobs_are_not,
            all_conditions_must_match_and_every_subset_that_matches_applies,
            jobs_in_a_reservation_are_exempt_until_they_leave_it,
            a_running_job_gains_nothing_by_changing_its_reservation,
        ],
    );
}

fn a_condo_is_a_pool_beside_the_ordinary_allowance(cluster: &Cluster) {
    let limits = "[user.'*']
        cpus = 4
        [subset.condo]
        where = { account = 'condo' }
        exempt = true
        total.cpus = 12
        user.'*'.cpus = 8";
    cluster.set_policy(limits);
    let [alice, bob] = ["alice", "bob"].map(|name| cluster.user(name));
    let hers = alice.sbatch("-A condo -n8").runs();
    alice.sbatch("-A condo").refused("QuotaUserCpus").says(" in subset condo");
    bob.sbatch("-A condo -n5").refused("QuotaTotalCpus").says(" in subset condo");
    bob.sbatch("-A condo -n4").runs();
    alice.sbatch("-n4").runs();
    alice.sbatch("").refused("QuotaUserCpus").says("has 4 CPUs").does_not_say("subset");

    hold(cluster, limits);
    let his = bob.sbatch("-A condo -n4").waits_with("QuotaTotalCpus");
    hers.finish();
    his.wait_for_state("RUNNING");
}

fn one_pool_covers_two_partitions(cluster: &Cluster) {
    hold(cluster, "[subset.gpu]\nwhere = { partition = ['gpu', 'gpu-long'] }\nuser.'*'.gpus = 2");
    let alice = cluster.user("alice");
    let first = alice.sbatch("-p gpu --gpus=1").runs();
    alice.sbatch("-p gpu-long --gpus=1").runs();
    let third = alice.sbatch("-p gpu,gpu-long --gpus=1").waits_with("QuotaUserGpus");
    assert_eq!(alice.sbatch("-p gpu,batch --gpus=1").runs().field("Partition"), "batch");

    first.finish();
    third.wait_for_state("RUNNING");
}

fn interactive_jobs_are_capped_and_batch_jobs_are_not(cluster: &Cluster) {
    cluster.set_policy("[subset.shells]\nwhere = { interactive = true }\nuser.'*'.jobs = 1");
    let alice = cluster.user("alice");
    alice.sbatch("").runs();
    let shell = alice.salloc("--no-shell").runs();
    alice.srun("").refused("QuotaUserJobs").says(" in subset shells");
    alice.salloc("").refused("QuotaUserJobs");
    // A step of a batch job is no new job.
    alice.sbatch("--wrap 'srun true'").accepted().wait_for_state("COMPLETED");

    shell.cancel();
    alice.srun("").succeeded();
}

fn all_conditions_must_match_and_every_subset_that_matches_applies(cluster: &Cluster) {
    cluster.set_policy(
        "[subset.urgent-gpu]
        where = { qos = 'urgent', partition = 'gpu' }
        total.jobs = 1
        [subset.urgent]
        where = { qos = 'urgent' }
        total.jobs = 2",
    );
    let alice = cluster.user("alice");
    alice.sbatch("-q urgent -p gpu").runs();
    alice.sbatch("-q urgent -p gpu").refused("QuotaTotalJobs").says(" in subset urgent-gpu");
    alice.sbatch("-p gpu").runs();
    alice.sbatch("-q urgent").runs();
    alice.sbatch("-q urgent").refused("QuotaTotalJobs").says("the hard limit is 2");
}

const BOOKED_JOBS_ARE_EXEMPT: &str = "[user.'*']
    cpus = 2
    [subset.booked]
    where = { reservation = '*' }
    exempt = true";

fn jobs_in_a_reservation_are_exempt_until_they_leave_it(cluster: &Cluster) {
    hold(cluster, BOOKED_JOBS_ARE_EXEMPT);
    let alice = cluster.user("alice");
    alice.sbatch("--reservation=course -n4").runs();
    alice.sbatch("-n2").runs();

    let wide = alice.sbatch(&format!("{LATER} --reservation=course -n3")).accepted();
    cannot_update(cluster, &alice, &wide, "ReservationName=", "QuotaUserCpus");
    let job = alice.sbatch(&format!("{LATER} --reservation=course")).accepted();
    update(&alice, &job, "ReservationName= StartTime=now");
    job.wait_for_reason("QuotaUserCpus");

    update(&alice, &job, "ReservationName=course");
    assert_eq!(job.wait_for_state("RUNNING").field("NodeList"), "n4");
}

/// Slurm lets an owner change the reservation of a job that is running, on whichever nodes.
fn a_running_job_gains_nothing_by_changing_its_reservation(cluster: &Cluster) {
    cluster.set_policy(BOOKED_JOBS_ARE_EXEMPT);
    let alice = cluster.user("alice");
    let booked = alice.sbatch("--reservation=course -n4").runs();
    let ordinary = alice.sbatch("-n2").runs();

    for (job, reservation) in [(&ordinary, "course"), (&booked, "")] {
        alice.scontrol(&format!("update job={job} ReservationName={reservation}")).failed();
    }
    alice.sbatch("").refused("QuotaUserCpus").says("has 2 CPUs");
}
