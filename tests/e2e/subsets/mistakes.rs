//! `squota check` gives each mistake its line and a suggestion.

use quota_sandbox::{Cluster, Output};

use super::resources::mixed_hardware;
use super::{in_turn, with_accounting};

/// The policy's third line is the one with the mistake.
#[track_caller]
fn check<'c>(cluster: &'c Cluster, heading: &str, line: &str) -> Output<'c> {
    cluster.write("work/new.toml", &format!("on_limit = 'hold'\n{heading}\n{line}\n"));
    cluster.user("alice").squota("check new.toml").says("new.toml:3:")
}

#[test]
fn a_mistake_is_shown_with_its_line_and_a_suggestion() {
    let cluster = with_accounting(mixed_hardware(), &["debug"], &["condo"]);
    let reserve = "create reservation=course nodes=n1 users=root start=now+1day duration=60";
    cluster.admin().scontrol(reserve).succeeded();
    in_turn(&cluster, &[a_fault_is_an_error, a_name_that_the_cluster_lacks_is_a_warning]);
}

fn a_fault_is_an_error(cluster: &Cluster) {
    for (heading, line, suggestion) in [
        ("[subset.gpu]", "where = { partiton = 'gpu' }", "did you mean `partition`?"),
        ("[subset.gpu]", "where = {}", "partition"),
        ("[job]", "time = 30", "30m"),
        ("[job]", "time = '30'", "30m"),
    ] {
        check(cluster, heading, line).failed().says(suggestion);
    }
}

fn a_name_that_the_cluster_lacks_is_a_warning(cluster: &Cluster) {
    for (heading, line, missing, meant) in [
        ("[qos]", "debgu.job.time = '30m'", "QOS debgu", "debug"),
        ("[subset.tests]", "where = { qos = 'debgu' }\ntotal.jobs = 1", "QOS debgu", "debug"),
        ("[subset.own]", "where = { account = 'cnodo' }\ntotal.jobs = 1", "account cnodo", "condo"),
        ("[account]", "cnodo.jobs = 1", "account cnodo", "condo"),
        (
            "[subset.class]",
            "where = { reservation = 'cuorse' }\ntotal.jobs = 1",
            "reservation cuorse",
            "course",
        ),
        ("[user.'*']", "'gpus:a10' = 1", "GPU type a10", "a100"),
        ("[user.'*']", "'gres:fgpa' = 1", "GRES fgpa", "fpga"),
        ("[user.'*']", "'licenses:matlb' = 1", "licence matlb", "matlab"),
    ] {
        let shown = check(cluster, heading, line).succeeded().says("1 warning");
        shown.says(&format!("there is no {missing}")).says(&format!("did you mean `{meant}`?"));
    }

    let spelt_right =
        "subset.own = { where = { account = 'Condo', reservation = 'course' }, total.jobs = 1 }
        [qos.debug.job]\n'gpus:t4' = 1\n'gres:fpga' = 1\n'licenses:matlab' = 1";
    cluster.write("work/new.toml", spelt_right);
    cluster.user("alice").squota("check new.toml").succeeded().says("0 warnings");
}
