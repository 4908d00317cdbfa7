//! What `squota` shows: usage, why a job waits, and metrics.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use quota_sandbox::{Cluster, Output};
use serde_json::{Value, json};

use crate::scenes::holding;

const POLICY: &str = r#"on_limit = "hold"
[user."*"]
jobs = { soft = 1, hard = 2 }
memory = "64G"
[group."*"]
cpus = 10
[account.lab]
cpus = 20
[[rule]]
partition = "gpu"
users = ["alice"]
gpus = 2
note = "Ask hpc-help for more."
"#;

pub fn json_of(output: Output) -> Value {
    serde_json::from_str(&output.succeeded().stdout).unwrap()
}

/// Each row as `scope name limit used`.
fn rows(output: Output) -> Vec<String> {
    let row = |row: &Value| {
        let words = ["scope", "name", "limit", "used"].map(|key| row[key].to_string());
        words.join(" ").replace('"', "")
    };
    json_of(output)["limits"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_user_who_cannot_read_the_policy_sees_their_usage_and_where_each_limit_comes_from() {
    let cluster = Cluster::with_policy(POLICY);
    fs::set_permissions(cluster.path("etc/quota.toml"), Permissions::from_mode(0o600)).unwrap();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let first = alice.sbatch("-n2 --mem=8G").runs();
    alice.sbatch("-p gpu --gpus=1 --mem=512M").runs();
    alice.sbatch("--mem=1G").waits_with("QuotaUserJobs");
    bob.sbatch("-n3").runs();
    // A job that is not ready is in no column.
    bob.sbatch("--hold").accepted();

    assert_eq!(
        alice.squota("").succeeded().stdout,
        "\
LIMIT           USED   SOFT   HARD   HELD PENDING                FROM
user alice
  jobs             2      1      2      1       1  [#####+++++]  quota.toml:3
  memory        8.5G      -    64G     1G      1G  [#.........]  quota.toml:4
group phys
  cpus             6      -     10      1       1  [######....]  quota.toml:6
user alice in partition gpu
  gpus             1      -      2      -       -  [#####.....]  quota.toml:12
  Ask hpc-help for more.
"
    );
    bob.squota("").says("No rule lets bob use: gpu");
    assert_eq!(
        json_of(bob.squota("-g phys --json"))["limits"],
        json!([{"scope": "group", "name": "phys", "partition": null, "limit": "cpus", "used": 6,
            "running": 6, "pending": 1, "soft": null, "hard": 10, "held": 1,
            "source": "quota.toml:6", "note": null}])
    );
    assert_eq!(
        rows(bob.squota("-g chem -A Lab --json")),
        ["group chem cpus 0", "account lab cpus 0"]
    );
    bob.squota("-u alice -p batch").says("user alice").does_not_say("gpus");
    cluster.admin().squota("--all").says("user alice").says("user bob").does_not_say("carol");
    bob.squota("-u nobody-here").failed().says("there is no user nobody-here");
    bob.squota("-p gpus").failed().says("there is no partition gpus");

    first.finish();
    assert!(rows(bob.squota("-u alice --json")).iter().all(|row| !row.ends_with("8704")));
}

#[test]
fn colour_is_for_terminals_only() {
    let cluster = Cluster::with_policy(POLICY);
    let on_a_terminal = |settings: &str| {
        cluster.user("alice").run(&format!("TERM=xterm {settings} script -qec squota /dev/null"))
    };
    on_a_terminal("").says("\x1b[1muser alice");
    on_a_terminal("NO_COLOR=1").says("user alice").does_not_say("\x1b[");
}

#[test]
fn why_names_the_limit_the_jobs_in_the_way_and_the_remedy() {
    let cluster = Cluster::with_policy(POLICY);
    let (alice, bob, erin) = (cluster.user("alice"), cluster.user("bob"), cluster.user("erin"));
    let running = alice.sbatch("-n8 -t60").runs();
    let held = bob.sbatch("-n5").waits_with("QuotaGroupCpus");

    bob.squota(&format!("why {}", held.id))
        .says("is blocked by quota")
        .says("cpus of group phys (quota.toml:6)")
        .says("It fits when usage falls by 3, as jobs end.");
    let why = json_of(cluster.admin().squota(&format!("why {} --json", held.id)));
    let in_the_way = &why["obstacles"][0]["jobs"][0];
    assert_eq!(
        (in_the_way["job"].to_string(), &in_the_way["user"]),
        (running.id.clone(), &json!("alice"))
    );
    assert!((3000..=3600).contains(&in_the_way["seconds_left"].as_u64().unwrap()));
    cluster.admin().scontrol(&format!("update job={running} TimeLimit=UNLIMITED")).succeeded();
    let why = json_of(cluster.admin().squota(&format!("why {} --json", held.id)));
    assert_eq!(why["obstacles"][0]["jobs"][0]["seconds_left"], Value::Null);

    let later = erin.sbatch("--begin=tomorrow").accepted();
    later.wait_for_reason("BeginTime");
    erin.squota(&format!("why {}", later.id))
        .says("not blocked by quota. Slurm's reason: BeginTime");
    erin.squota(&format!("why {}", running.id)).says("it is RUNNING");
    erin.squota("why 99999").failed().says("there is no job 99999");

    let carol = cluster.user("carol");
    let array = carol.sbatch("--array=1-9").accepted();
    array.task(9).wait_for_reason("QuotaUserJobs");
    carol
        .squota(&format!("why {}_9", array.id))
        .says("is blocked by quota")
        .says("jobs of user carol");

    cluster.set_policy("group.phys.cpus = 4");
    held.wait_for_reason("QuotaGroupCpusTooLarge");
    bob.squota(&format!("why {}", held.id)).says("too large").says("No job's ending will free it");
}

#[test]
fn private_data_hides_other_users_from_all_but_operators() {
    let cluster = Cluster::builder().policy(POLICY).conf("PrivateData=jobs").start();
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    let hers = alice.sbatch("-n8 -A lab").runs();
    cluster.user("carol").sbatch("").runs();
    let his = bob.sbatch("-n5").waits_with("QuotaGroupCpus");

    for hidden in ["-u alice", "-g chem", "-A lab", "rule list -u alice"] {
        bob.squota(hidden).failed().says("PrivateData");
    }
    bob.squota(&format!("why {}", hers.id)).failed().says("there is no job");
    for report in ["--all", "metrics", "rule list", &format!("why {}", his.id)] {
        let shown = bob.squota(&format!("{report} --json")).succeeded();
        shown
            .does_not_say("alice")
            .does_not_say("carol")
            .does_not_say("chem")
            .does_not_say("\"lab");
        cluster.admin().squota(&format!("{report} --json")).says("alice");
    }
    bob.squota(&format!("why {}", his.id)).says("Jobs not shown use it too");
    assert!(rows(bob.squota("--json")).contains(&"group phys cpus 8".to_owned()));
}

/// Of each row that is split: `name limit: user running+pending ...`.
fn members(output: Output) -> Vec<String> {
    let report = json_of(output);
    let split = report["limits"].as_array().unwrap().iter().filter_map(|row| {
        let members = row.get("members")?.as_array()?.iter();
        let members =
            members.map(|it| format!(" {} {}+{}", it["user"], it["running"], it["pending"]));
        Some(format!("{} {}:{}", row["name"], row["limit"], members.collect::<String>()))
    });
    split.map(|line| line.replace('"', "")).collect()
}

#[test]
fn running_and_pending_amounts_are_apart_and_split_by_member() {
    let cluster = holding("group.phys = { cpus = 6, submitted = 9 }\naccount.lab.cpus = 20");
    let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
    alice.sbatch("-n2 -A lab").runs();
    bob.sbatch("-n3").runs();
    bob.sbatch("-n4 -A lab").waits_with("QuotaGroupCpus");
    alice.sbatch("--hold").accepted();

    let submitted = &json_of(bob.squota("-g phys --json"))["limits"][1];
    assert_eq!(
        ["used", "running", "pending"].map(|key| submitted[key].as_u64()),
        [4, 2, 2].map(Some)
    );
    assert_eq!(
        members(bob.squota("-g phys -A lab --members --json")),
        [
            "phys cpus: bob 3+4 alice 2+0",
            "phys submitted: alice 1+1 bob 1+1",
            "lab cpus: alice 2+0 bob 0+4"
        ]
    );
    assert_eq!(
        bob.squota("-A lab --members").succeeded().stdout,
        "\
LIMIT           USED   SOFT   HARD   HELD PENDING                FROM
account lab
  cpus             2      -     20      4       4  [#.........]  quota.toml:3
    alice          2      -      -      -       -
    bob            0      -      -      4       4
"
    );
}

#[test]
fn a_coordinator_sees_the_members_of_their_accounts_under_private_data() {
    let policy = "on_limit = 'hold'\nuser.'*'.jobs = 2\ngroup.'*'.jobs = 9\naccount.'*'.cpus = 9";
    let plan = Cluster::builder().policy(policy).conf("PrivateData=jobs,usage,users,accounts");
    let cluster = plan.slurmdbd().start();
    for change in [
        "add account lab,other",
        "add account team parent=lab",
        "add user alice,bob,dave account=lab",
        "add user erin account=team",
        "add user alice,carol account=other",
        "add coordinator account=lab names=dave",
    ] {
        cluster.sacctmgr(change);
    }
    let [alice, bob, carol, dave, erin] =
        ["alice", "bob", "carol", "dave", "erin"].map(|name| cluster.user(name));
    cluster.wait_until("dave coordinates bob, who has no job", || dave.squota("-u bob").success());
    let in_lab = alice.sbatch("-A lab -n2").runs();
    alice.sbatch("-A other").runs();
    let blocked = alice.sbatch("-A lab").waits_with("QuotaUserJobs");
    let elsewhere = alice.sbatch("-A other").waits_with("QuotaUserJobs");
    carol.sbatch("").runs();
    erin.sbatch("").runs();

    let split = members(dave.squota("-A lab,team --members --json"));
    assert_eq!(split, ["lab cpus: alice 2+1", "team cpus: erin 1+0"]);
    assert_eq!(rows(dave.squota("-u alice --json")), ["user alice jobs 2", "account lab cpus 2"]);
    dave.squota("--all")
        .says("user alice")
        .says("user erin")
        .does_not_say("carol")
        .does_not_say("other");
    let why = json_of(dave.squota(&format!("why {blocked} --json")));
    let in_the_way = why["obstacles"][0]["jobs"].as_array().unwrap();
    assert_eq!(in_the_way.iter().map(|it| it["job"].to_string()).collect::<Vec<_>>(), [in_lab.id]);
    assert_eq!(json_of(dave.squota("why -u alice --json"))["jobs"].as_array().unwrap().len(), 1);
    dave.squota(&format!("why {elsewhere}")).failed().says("there is no job");
    for hidden in ["-u carol", "-A other", "-g phys"] {
        dave.squota(hidden).failed().says("PrivateData");
    }

    // A member who is no coordinator sees the others only as a sum.
    assert_eq!(members(bob.squota("-A lab --members --json")), ["lab cpus: null 2+1"]);
    bob.squota("--members").says("(others)").does_not_say("alice");
    bob.squota("-u alice").failed().says("PrivateData");
}

#[test]
fn another_cluster_is_asked_with_its_name() {
    let home = Cluster::builder().slurmdbd().without_slurmd().policy("user.'*'.cpus = 11").start();
    home.sacctmgr("add cluster away");
    let conf = home.read("etc/slurm.conf");
    let shared =
        conf.lines().filter(|it| it.starts_with("AccountingStorage") || it.starts_with("AuthInfo"));
    let plan = shared.fold(Cluster::builder().without_slurmd(), |plan, line| plan.conf(line));
    let away = plan.conf("ClusterName=away").policy("user.'*'.cpus = 22").start();
    let job = away.user("alice").sbatch("--hold").accepted();

    let alice = home.user("alice");
    let hard = |arguments: &str| {
        json_of(alice.squota(&format!("{arguments} --json")))["limits"][0]["hard"].clone()
    };
    home.wait_until("slurmdbd knows where it is", || alice.squota("-M away").success());
    assert_eq!(["", "-M away", "--clusters=sandbox"].map(hard), [11, 22, 11]);
    alice.squota(&format!("why -M away {job}")).succeeded().says("JobHeldUser");
    alice.squota(&format!("why {job}")).failed().says("there is no job");
    home.admin().squota("-M away grant add -u alice cpus=33 --until now+1day").succeeded();
    assert_eq!(["", "-M away"].map(hard), [11, 33]);

    alice.squota("-M nowhere").failed().says("cannot reach cluster nowhere");
    alice.squota("-M away,sandbox").failed().says("one cluster at a time");
}

#[test]
fn the_default_account_in_slurmdbd_shows_before_any_job() {
    let cluster = Cluster::builder().slurmdbd().policy("account.lab.cpus = 20").start();
    cluster.sacctmgr("add account lab").succeeded();
    cluster.sacctmgr("add user alice account=lab").succeeded();
    let shown = || rows(cluster.user("alice").squota("--json")) == ["account lab cpus 0"];
    cluster.wait_until("the account is shown", shown);
}

#[test]
fn prometheus_reads_the_metrics() {
    const PARSE: &str = "import sys
from prometheus_client import parser
for family in parser.text_string_to_metric_families(sys.stdin.read()):
    for sample in family.samples:
        print(sample.name, *filter(None, sample.labels.values()), float(sample.value))";
    let cluster =
        Cluster::with_policy("on_limit = 'hold'\nuser.'*'.jobs = 1\naccount.'*'.memory = '1G'");
    let alice = cluster.user("alice");
    alice.sbatch(r#"-A 'a"b\c' --mem=2M"#).runs();
    alice.sbatch("").waits_with("QuotaUserJobs");
    alice.sbatch("-A x --mem=2G").refused("QuotaAccountMemory");
    cluster.write("etc/quota.toml", "broken");
    cluster.controller().wait_for_log("last good policy");

    for asker in [alice, cluster.admin()] {
        asker
            .run(&format!("squota metrics | /usr/bin/python3 -c '{PARSE}'"))
            .succeeded()
            .says("slurm_quota_usage user alice jobs 1.0")
            .says(r#"slurm_quota_usage account a"b\c memory 2097152.0"#)
            .says("slurm_quota_jobs held 1.0")
            .says("slurm_quota_verdicts_total admit 1.0")
            .says("slurm_quota_verdicts_total never 1.0")
            .says("slurm_quota_hook_seconds_count 3.0")
            .says("slurm_quota_policy_faulty 1.0");
    }
    cluster.user("bob").squota("").says("An earlier policy is in force");
}

#[test]
fn queries_pass_through_an_earlier_plugin_and_make_no_job() {
    let script = "function slurm_job_submit(job)
            slurm.log_user('welcome')
            if job.account == nil then return slurm.ESLURM_INVALID_ACCOUNT end
            return slurm.SUCCESS
        end
        function slurm_job_modify() return slurm.SUCCESS end";
    let builder = Cluster::builder().policy(POLICY).file("job_submit.lua", script);
    let cluster = builder.plugin_before("lua").start();
    let alice = cluster.user("alice");

    alice.squota("").failed().says("did not reach the quota plugin: welcome");
    alice.run("SBATCH_ACCOUNT=lab squota").succeeded().says("user alice").does_not_say("welcome");
    assert!(cluster.queue().is_empty());
}

#[test]
fn without_the_plugin_or_the_controller_each_command_says_so_in_one_line() {
    let builder = Cluster::builder().plugin(false).policy("").conf("MessageTimeout=2");
    let cluster = builder.start();
    let job = cluster.user("alice").sbatch("-H").accepted();
    let why = format!("why {}", job.id);
    let commands =
        ["", &why, "diff ../etc/quota.toml", "rule list", "rule set -p gpu -u '*'", "metrics"];
    let each_says = |commands: &[&str], cause: &str| {
        for command in commands {
            let output = cluster.admin().squota(command).failed().says(cause);
            assert_eq!((output.stdout.as_str(), output.stderr.lines().count()), ("", 1));
        }
    };
    each_says(&commands, "does not run the quota plugin");
    job.cancel();

    cluster.controller().stop();
    each_says(&commands, "cannot reach the Slurm controller");
    each_says(&["release-all"], "cannot reach the Slurm controller");
    cluster.admin().squota("check").succeeded().says("names were not checked");
}
