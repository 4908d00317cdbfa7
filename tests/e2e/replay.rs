//! `squota replay` on what real daemons have recorded.

use quota_sandbox::{Cluster, User};
use serde_json::{Value, json};

/// The report on `etc/draft.toml`.
#[track_caller]
fn replay(user: &User, options: &str) -> Value {
    let output = user.squota(&format!("replay --json ../etc/draft.toml {options}")).succeeded();
    serde_json::from_str(&output.stdout).unwrap()
}

/// How many jobs came under the first limit of that name, and its peak.
#[track_caller]
fn seen(report: &Value, name: &str, limit: &str) -> [u64; 2] {
    let mut rows = report["limits"].as_array().unwrap().iter();
    let row = rows.find(|it| (it["name"] == name || it["subset"] == name) && it["limit"] == limit);
    let row = row.unwrap_or_else(|| panic!("no {limit} of {name} in {report:#}"));
    ["jobs", "peak"].map(|key| row[key].as_u64().unwrap())
}

#[test]
fn sacct_and_the_completion_log_give_every_kind_of_job() {
    // A requeued job waits until its old credential has expired.
    let plan = Cluster::builder().slurmdbd().completion_log().conf("AuthInfo+=cred_expire=5");
    let cluster = plan.conf("AccountingStorageTRES=gres/gpu,gres/gpu:a100").start();
    cluster.sacctmgr("add account science");
    cluster.sacctmgr("add account physics parent=science");
    cluster.sacctmgr("add user alice account=physics");
    let [alice, bob, carol, dave, erin] =
        ["alice", "bob", "carol", "dave", "erin"].map(|it| cluster.user(it));

    let with_steps =
        "-A physics -J 'a|b JobState=x' -N2 -n4 --gres=gpu:1 --mem=1G --wrap 'srun true'";
    alice.sbatch(with_steps).accepted().wait_for_end();
    bob.sbatch("--array=1-3 -n2 --wrap true").accepted().wait_for_end();
    carol.sbatch("-n2 : -n3 --wrap true").accepted().wait_for_end();
    let requeued = dave.sbatch("--requeue -n5").runs();
    cluster.admin().scontrol(&format!("requeue {requeued}")).succeeded();
    cluster.wait_until("it has been requeued", || requeued.field("Restarts") == "1");
    requeued.finish();
    erin.sbatch("--hold").accepted().cancel();
    erin.srun("-n7").succeeded();
    erin.sbatch("-n1").runs();

    let limits = "on_limit = 'hold'\n[user.'*']\ncpus = 99\nnodes = 9\nmemory = '1T'\n'gpus:a100' = 9\ngpus = 9\n\
                  [account.science]\ncpus = 99\n[user.'@phys']\njobs = 99\n\
                  [subset.shells]\nwhere.interactive = true\ntotal.cpus = 99";
    cluster.write("etc/draft.toml", limits);
    let admin = cluster.admin();
    let live = cluster.wait_for("slurmdbd has it all", || {
        let output = admin.squota("replay --json ../etc/draft.toml");
        let report: Value = serde_json::from_str(&output.stdout).ok()?;
        let batch_steps = admin.run("sacct -anP -u erin -o JobID").stdout.matches(".batch").count();
        (report["jobs"] == 9 && report["still_running"] == 1 && batch_steps == 1)
            .then(|| replay(&admin, ""))
    });
    let columns = "AllocTRES,End,JobName,Start,Submit,Eligible,User,Group,Account,JobID,NodeList,State,Timelimit";
    admin.run(&format!("sacct -aDP -S now-1days -o {columns} | gzip > saved.gz")).succeeded();
    let saved = replay(&admin, "--from saved.gz");
    let logged = cluster.wait_for("the log has every job that ended", || {
        Some(replay(&admin, "--from ../log/jobcomp.log")).filter(|it| it["jobs"] == 8)
    });

    for report in [&live, &saved, &logged] {
        assert_eq!([&report["refused"], &report["delayed"]], [0, 0]);
        assert_eq!(seen(report, "alice", "cpus"), [1, 4]);
        assert_eq!(seen(report, "alice", "nodes"), [1, 2]);
        assert_eq!(seen(report, "alice", "gpus"), [1, 2]);
        assert_eq!(seen(report, "alice", "memory"), [1, 2048]);
        assert_eq!(seen(report, "bob", "cpus")[0], 3, "each task is a job");
        assert_eq!(seen(report, "carol", "cpus"), [1, 5], "a heterogeneous job is one");
        assert_eq!(seen(report, "dave", "cpus"), [2, 5], "each run is a job");
        assert!(seen(report, "erin", "jobs")[0] > 0, "phys is a secondary group of hers");
    }
    assert_eq!(seen(&live, "science", "cpus"), [1, 4]);
    assert_eq!(seen(&live, "alice", "gpus:a100"), [1, 2]);
    assert_eq!(seen(&saved, "shells", "cpus"), [1, 7]);
    assert_eq!(logged["left_out"], json!({ "never started": 1 }));
    admin.squota("replay ../etc/draft.toml --since whenever").failed().says("Invalid time");
    admin
        .squota("replay ../etc/draft.toml --since 2001-01-01 --until 2001-01-02")
        .failed()
        .says("no job");
}

#[test]
fn a_replay_stops_the_jobs_that_the_plugin_then_stops() {
    let limits = "[user.'*']\njobs = 2\n[group.'*']\ncpus = 6\n[job]\ncpus = 5";
    let workload =
        [("alice", 1), ("alice", 1), ("alice", 1), ("bob", 5), ("carol", 6), ("dave", 5)];
    let cluster = Cluster::builder().completion_log().start();
    let submit = |(user, cpus): (&str, u32)| cluster.user(user).sbatch(&format!("-t60 -n{cpus}"));
    let jobs = workload.map(|job| submit(job).runs());
    // Slurm's times are whole seconds, and the jobs must be seen to overlap.
    cluster
        .wait_until("the last job has run for a second", || jobs[5].field("RunTime") != "00:00:00");
    jobs.iter().for_each(|job| job.finish());
    cluster.wait_until("all are in the log", || cluster.completion_log().lines().count() == 6);
    cluster.write("etc/draft.toml", limits);
    let admin = cluster.admin();
    let [reject, hold] = ["reject", "hold"]
        .map(|mode| replay(&admin, &format!("--from ../log/jobcomp.log --on-limit {mode}")));
    admin.squota("replay ../etc/draft.toml").failed().says("no slurmdbd").says("--from");

    assert_eq!(
        reject["refusals"],
        json!({ "QuotaUserJobs": 1, "QuotaGroupCpus": 1, "QuotaJobCpusTooLarge": 1 })
    );
    cluster.set_policy(limits);
    let [first, second, third, bobs, carols, daves] = workload.map(submit);
    _ = [first, second, daves].map(|job| job.runs());
    third.refused("QuotaUserJobs");
    bobs.refused("QuotaGroupCpus");
    carols.refused("QuotaJobCpus");
    cluster.cancel_all();

    let hit = hold["users"].as_array().unwrap().iter();
    let mut hit: Vec<_> =
        hit.map(|it| format!("{} {} {}", it["user"], it["refused"], it["delayed"])).collect();
    hit.sort();
    assert_eq!(hit, [r#""alice" 0 1"#, r#""bob" 0 1"#, r#""carol" 1 0"#]);
    cluster.set_policy(&format!("on_limit = 'hold'\n{limits}"));
    _ = [workload[0], workload[1]].map(|job| submit(job).runs());
    submit(workload[2]).waits_with("QuotaUserJobs");
    submit(workload[3]).waits_with("QuotaGroupCpus");
    submit(workload[4]).refused("QuotaJobCpus");
    submit(workload[5]).runs();
}

/// The steps of docs/rollout.md.
#[test]
fn a_cluster_goes_from_history_to_a_policy_in_force() {
    let cluster = Cluster::builder().completion_log().plugin(false).start();
    let (admin, alice) = (cluster.admin(), cluster.user("alice"));
    let run = |line: &str| admin.run(line).succeeded();
    let past = [(); 2].map(|()| alice.sbatch("-n4 -t60").runs());
    cluster.wait_until("they overlap", || past[1].field("RunTime") != "00:00:00");
    past.iter().for_each(|job| job.finish());
    cluster.wait_until("both are in the log", || cluster.completion_log().lines().count() == 2);
    let replay = "squota replay draft.toml --from ../log/jobcomp.log";
    run(&format!("touch draft.toml; {replay}")).says("REAL USAGE AS JOBS STARTED");
    cluster.write(
        "work/draft.toml",
        "on_limit = \"hold\"\n\n[user.\"*\"]\ncpus = { soft = 2, hard = 4 }\n",
    );
    run(&format!("{replay} --chart draft.svg")).says("USER HIT MOST");

    run("sed s/hold/audit/ draft.toml > ../etc/quota.toml");
    cluster.change(|plan| plan.plugin(true));
    cluster.expect_reload(|| cluster.reconfigure());
    run("squota check");
    let running = [(); 2].map(|()| alice.sbatch("-n4 -t60").runs());
    run("squota --all").says("alice");
    cluster.wait_until("the log names the job", || cluster.log().contains("quota: audit"));

    run("sed s/audit/hold/ ../etc/quota.toml > new.toml; squota diff new.toml")
        .says("from audit to hold");
    cluster.expect_reload(|| _ = run("mv new.toml ../etc/quota.toml"));
    let blocked = alice.sbatch("-n4 -t60").waits_with("QuotaUserCpus");
    run(&format!("squota why {blocked}")).says("is blocked by quota");
    running.iter().for_each(|job| assert_eq!(job.field("JobState"), "RUNNING"));

    run("squota grant add -u alice cpus=12 --until now+4days --note \"ticket 4711\"");
    run("squota grant list").says("ticket 4711");
    blocked.wait_for_state("RUNNING");
    run("squota grant revoke 1");
    let last = alice.sbatch("-n4 -t60").waits_with("QuotaUserCpus");
    cluster.expect_reload(|| _ = run("sed -i s/hold/audit/ ../etc/quota.toml"));
    last.wait_for_state("RUNNING");
}

#[test]
fn sacct_is_asked_for_this_cluster_alone_and_a_user_is_told_of_private_data() {
    let cluster = Cluster::builder().without_slurmd().start();
    let history = "JobID|User|Submit|Start|End|NCPUS\n1|alice|1800000000|1800000000|1800000009|1";
    let config = "PrivateData = $CONTROLLER\nSlurmDBD configuration:\nPrivateData = $DATABASE";
    cluster
        .write("work/sacct", &format!("#!/bin/sh\ncase $* in *--local*) echo '{history}'; esac"));
    cluster.write("work/sacctmgr", &format!("#!/bin/sh\necho \"{config}\""));
    cluster.admin().run("chmod 755 sacct sacctmgr; touch draft.toml").succeeded();
    let replay = |settings: &str| {
        let line = format!("{settings} PATH=$PWD:$PATH squota replay draft.toml");
        cluster.user("alice").run(&line).succeeded()
    };
    replay("CONTROLLER=none DATABASE=accounts,jobs").says("PrivateData");
    replay("CONTROLLER=jobs DATABASE=none").does_not_say("PrivateData");
    let empty = "DATABASE=jobs PATH=$PWD:$PATH squota replay draft.toml -M awya";
    cluster
        .user("alice")
        .run(empty)
        .failed()
        .says("is awya the cluster's name")
        .says("PrivateData");
}
