//! Policy files as sites bring and handle them.

use quota_sandbox::Cluster;

#[test]
fn mauis_default_account_limits_jobs_that_name_none_before_and_after_conversion() {
    let maui = "USERCFG[alice] ADEF=phys\nACCOUNTCFG[phys] MAXJOB=9\n#INCLUDE more.cfg\n";
    let cluster = Cluster::builder()
        .file("quota.cfg", maui)
        .file("more.cfg", "ACCOUNTCFG[phys] MAXJOB=1")
        .start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    assert_eq!(alice.sbatch("").accepted().field("Account"), "phys");
    let only_phys_is_full = |source: &str| {
        alice.sbatch("").refused("QuotaAccountJobs").says(source);
        bob.sbatch("-A phys").refused("QuotaAccountJobs");
        alice.sbatch("-A other").accepted();
        bob.sbatch("").accepted();
    };
    only_phys_is_full("more.cfg:1");

    let convert = "cd ../etc; squota convert quota.cfg >new && mv new quota.toml && rm quota.cfg";
    cluster.expect_reload(|| _ = cluster.admin().run(convert).succeeded());
    only_phys_is_full("quota.toml:");
}

#[test]
fn touch_has_a_faulty_or_unreadable_policy_tried_again() {
    let cluster = Cluster::builder().without_slurmd().policy("total.jobs = 1").start();
    let run = |line: &str| _ = cluster.admin().run(&format!("cd ../etc; {line}")).succeeded();
    for (mishap, cause) in [
        ("echo total.job = 1 >quota.toml", "unknown key `job`"),
        ("rm quota.toml; mkdir quota.toml", "cannot be read"),
    ] {
        cluster.controller().expect_log(cause, || run(mishap));
        cluster.controller().expect_log(cause, || run("touch quota.toml"));
    }
}
