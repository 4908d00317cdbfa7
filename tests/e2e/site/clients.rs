//! Other programs that meet the plugin.

use quota_sandbox::Cluster;

#[test]
fn promtool_accepts_the_metrics_and_finds_the_counters_typed() {
    let cluster = Cluster::with_policy("user.'*'.jobs = 1\naccount.'*'.memory = '1G'");
    cluster.user("alice").sbatch(r#"-A 'a"b\c'"#).accepted().wait_for_state("RUNNING");

    let admin = cluster.admin();
    admin.run("squota metrics >metrics && promtool check metrics <metrics").succeeded();
    admin.run("cat metrics").says("# TYPE slurm_quota_panics_total counter");
}
