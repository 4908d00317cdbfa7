//! `--on-limit`, from `spank_quota.so`.

use quota_sandbox::Cluster;

fn one_job_each(settings: &str) -> Cluster {
    Cluster::builder().spank().policy(&format!("{settings}\n[user.'*']\njobs = 1")).start()
}

#[test]
fn the_option_is_listed_and_its_value_checked() {
    let cluster = Cluster::builder().spank().plugin(false).start();
    let alice = cluster.user("alice");
    for command in ["sbatch", "salloc", "srun"] {
        alice.run(&format!("{command} --help")).says("--on-limit=hold|reject");
        for value in ["wait", "", "%n%s"] {
            alice
                .run(&format!("{command} --on-limit='{value}' $QUOTA_SANDBOX/bin/until-told"))
                .failed()
                .says(&format!("--on-limit takes hold or reject, not '{value}'"));
        }
    }
    assert_eq!(cluster.queue(), []);
    alice.srun("--on-limit=hold").accepted();
}

#[test]
fn a_user_may_choose_to_wait() {
    let cluster = one_job_each("user_on_limit = true");
    let alice = cluster.user("alice");
    alice.sbatch("").runs();
    alice.sbatch("").refused("QuotaUserJobs").says("--on-limit=hold");

    cluster.write("work/job.sh", "#!/bin/sh\n#SBATCH --on-limit=hold\ntrue\n");
    let srun = alice.start("srun --on-limit=hold true");
    let salloc = alice.start("salloc --on-limit=hold true");
    let batch = alice.sbatch("--on-limit=hold").accepted();
    let scripted = alice.run("sbatch job.sh").accepted();
    for job in [&srun.job(), &salloc.job(), &batch, &scripted] {
        job.wait_for_reason("QuotaUserJobs");
    }

    cluster.let_jobs_end();
    srun.wait().succeeded();
    salloc.wait().succeeded();
    batch.wait_for_state("COMPLETED");
    scripted.wait_for_state("COMPLETED");
}

#[test]
fn a_user_may_choose_a_refusal() {
    let cluster = one_job_each("on_limit = 'hold'\nuser_on_limit = true");
    let alice = cluster.user("alice");
    alice.sbatch("--on-limit=reject").runs();
    alice.sbatch("--on-limit=reject").refused("QuotaUserJobs");
    alice.srun("--on-limit=reject").refused("QuotaUserJobs");
    alice.salloc("--on-limit=reject").refused("QuotaUserJobs");
    alice.sbatch("").waits_with("QuotaUserJobs");
}

#[test]
fn the_choice_counts_only_where_the_site_allows_it() {
    let cluster = one_job_each("");
    let alice = cluster.user("alice");
    alice.sbatch("").runs();
    alice.sbatch("").refused("QuotaUserJobs").does_not_say("--on-limit");
    alice.sbatch("--on-limit=hold").refused("QuotaUserJobs");

    cluster.set_policy("on_limit = 'hold'\n[user.'*']\njobs = 1");
    alice.sbatch("--on-limit=reject").waits_with("QuotaUserJobs");
}
