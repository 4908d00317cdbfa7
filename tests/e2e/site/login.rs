//! Editing the policy from a host that has only a copy of `slurm.conf`.

use quota_sandbox::Cluster;

const SET: &str = "squota rule set -p gpu -u '*' jobs=1";

#[test]
fn an_edit_is_refused_unless_the_controller_reads_the_file() {
    let cluster = Cluster::builder().without_slurmd().policy("user.'*'.jobs = 4\n").start();
    let login =
        |line: &str| cluster.admin().run(&format!("SLURM_CONF=$PWD/login/slurm.conf {line}"));
    let real = cluster.path("etc/quota.toml").display().to_string();
    login("mkdir login && cp -p ../etc/slurm.conf login").succeeded();
    for options in ["", "--force", "--dry-run"] {
        login(&format!("{SET} {options}")).failed().says(&real);
    }
    assert_eq!(login("ls -A login").stdout, "slurm.conf\n");
    login("squota check").succeeded().says(&real);

    // A copy is not the file, however like it it is.
    login("cp -p ../etc/quota.toml login").succeeded();
    login(SET).failed().says(&real);
    login("squota check").succeeded().says(&real);
    login("cmp ../etc/quota.toml login/quota.toml").succeeded();

    login("ln -sf ../../etc/quota.toml login").succeeded();
    login("squota check").says("0 warnings");
    cluster.expect_reload(|| _ = login(SET).succeeded());
    cluster.user("alice").squota("rule list -p gpu").says("jobs");
}
