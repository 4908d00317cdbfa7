//! A job that awaits a dependency, a time, a person or a partition uses none of a limit.

use quota_sandbox::{Cluster, Job};

use crate::scenes::{ONE_JOB_EACH, holding, settles_at};

#[test]
fn a_dependency_chain_longer_than_the_limit_finishes_in_whatever_order_it_came() {
    let cluster = holding("[user.'*']\njobs = 2");
    let link = |user: &str| format!("--wrap 'echo $SLURM_JOB_ID >>{user}'");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| cluster.user(name));

    let mut in_order = vec![alice.sbatch(&link("alice")).accepted()];
    for _ in 1..6 {
        let after = format!("-d afterok:{} {}", in_order[in_order.len() - 1], link("alice"));
        in_order.push(alice.sbatch(&after).accepted());
    }
    // Each depends on the one submitted after it.
    let mut backwards: Vec<_> =
        (0..6).map(|_| bob.sbatch(&format!("--hold {}", link("bob"))).accepted()).collect();
    for pair in backwards.windows(2) {
        bob.scontrol(&format!("update job {} Dependency=afterok:{}", pair[0], pair[1])).succeeded();
    }
    for job in &backwards {
        bob.scontrol(&format!("release {job}")).succeeded();
    }
    backwards.reverse();
    let singletons: Vec<_> = (0..6)
        .map(|_| carol.sbatch(&format!("-J one -d singleton {}", link("carol"))).accepted())
        .collect();

    for (user, chain) in [("alice", in_order), ("bob", backwards), ("carol", singletons)] {
        chain[chain.len() - 1].wait_for_end();
        let expected: String = chain.iter().map(|job| format!("{job}\n")).collect();
        assert_eq!(cluster.read(&format!("work/{user}")), expected);
    }
}

#[test]
fn a_dependency_that_can_never_be_met_is_handled_as_slurm_does() {
    let cluster = Cluster::with_policy(ONE_JOB_EACH);
    let alice = cluster.user("alice");
    let fails = alice.sbatch("--wrap 'until-told; false'").runs();
    let next = alice.sbatch("").accepted();
    let killed = alice.sbatch(&format!("-d afterok:{fails} --kill-on-invalid-dep=yes")).accepted();
    let kept = alice.sbatch(&format!("-d afterok:{fails}")).waits_with("Dependency");
    let last = alice.sbatch("").accepted();

    fails.finish();
    killed.wait_for_state("CANCELLED");
    kept.wait_for_reason("DependencyNeverSatisfied");
    next.finish();
    last.finish();
    alice.sbatch("").runs();
    assert_eq!(kept.reason(), "DependencyNeverSatisfied");
}

#[test]
fn it_shows_slurms_reason_until_it_is_ready_and_then_waits_its_turn() {
    let cluster = holding("[user.'*']\njobs = 3");
    let (alice, admin) = (cluster.user("alice"), cluster.admin());
    admin.scontrol("update PartitionName=gpu State=DOWN").succeeded();
    let waiting = ["--begin=now+1hour", "--hold", "-p gpu"].map(|it| alice.sbatch(it).accepted());
    let ready = [(); 3].map(|()| alice.sbatch("").does_not_say("quota").runs());
    for (job, reason) in waiting.iter().zip(["BeginTime", "JobHeldUser", "PartitionDown"]) {
        job.wait_for_reason(reason);
    }

    alice.scontrol(&format!("update job={} StartTime=now", waiting[0])).succeeded();
    alice.scontrol(&format!("release {}", waiting[1])).succeeded();
    admin.scontrol("update PartitionName=gpu State=UP").succeeded();
    settles_at(&cluster, 3, 3, "QuotaUserJobs");
    ready.iter().for_each(Job::finish);
    settles_at(&cluster, 3, 0, "QuotaUserJobs");
}

#[test]
#[cfg_attr(not(slurm_scrontab), ignore = "this Slurm was packaged without scrontab")]
fn a_scrontab_entry_is_judged_and_uses_nothing_between_its_runs() {
    let cluster = Cluster::builder()
        .conf("ScronParameters=enable")
        .policy("[user.'*']\njobs = 1\ncpus = 4")
        .start();
    let alice = cluster.user("alice");
    let install = |cpus: u32| {
        let entry =
            format!("#SCRON -n{cpus} -D {}\n0 0 29 2 * true\n", cluster.path("work").display());
        cluster.write("work/crontab", &entry);
        alice.run("scrontab crontab")
    };
    // Of a refusal, scrontab prints only the error code.
    install(5).failed().says("accounting/QOS policy");
    assert_eq!(cluster.queue(), []);

    let job = alice.sbatch("").runs();
    install(1).succeeded();
    settles_at(&cluster, 1, 1, "BeginTime");
    job.finish();
    alice.sbatch("").runs();
}
