//! Each page that reports, as an admin and as an ordinary user.

use quota_browser::Browser;
use quota_sandbox::{Cluster, Job};

use super::{Server, assert_no_errors, write_history};

const POLICY: &str = "\
on_limit = 'hold'
[user.'*']
cpus = { soft = 2, hard = 4 }
[group.phys]
cpus = 20
[account.lab]
jobs = 9
[partition.gpu]
total.gpus = 3
[subset.wide]
where = { account = 'lab' }
total.cpus = 30
[[rule]]
partition = 'gpu'
users = ['carol']
gpus = 2
note = 'Until June.'
[[rule]]
partition = 'gpu'
users = ['*']
gpus = 1
";

/// alice is at her hard limit, with a job blocked. Returns her running job and the blocked one.
fn busy(cluster: &Cluster) -> [Job<'_>; 2] {
    let alice = cluster.user("alice");
    cluster.user("bob").sbatch("-A lab -t60").runs();
    cluster.user("carol").sbatch("-p gpu --gres=gpu:1 -t60").runs();
    let running = alice.sbatch("-A lab -n4 -t60").runs();
    [running, alice.sbatch("-A lab -n2 -t60 -J lattice").waits_with("QuotaUserCpus")]
}

#[test]
fn an_admin_sees_who_uses_what_and_who_waits_and_is_told_of_trouble() {
    let cluster = Cluster::with_policy(POLICY);
    let [running, blocked] = busy(&cluster);
    let server = Server::start(&cluster, &cluster.admin(), "");
    let browser = server.browser();

    // Used, soft, hard, borrowed, waiting and blocked. The fullest pool is first.
    browser.shows_in(
        ".bars tbody:first-of-type",
        "alice user, cluster-wide cpus 4 2 4 2 2 2 quota.toml:3",
    );
    browser.shows_in(".tiles", "1 at a hard limit 1 borrowing");
    let share = "(it => it.getBBox().width / it.ownerSVGElement.clientWidth)";
    browser.until(&format!(
        "Math.abs({share}(document.querySelector('.bar .borrowed')) - 0.5) < 0.02"
    ));
    for (kind, pool) in [
        ("Groups", "phys group, cluster-wide cpus 5 20"),
        ("Accounts", "lab account, cluster-wide jobs 2 9"),
        ("Partitions", "All users in partition gpu gpus 1 3"),
        ("Subsets", "All users in subset wide cpus 5 30"),
    ] {
        browser.click(kind).shows(pool).lacks("user, cluster-wide");
    }
    browser.click("QOS").shows("Nobody is using a limit of this kind");
    browser.click("Users").click("Who").shows_in("th[aria-sort]", "Who");
    browser.shows_in(".bars tbody th a", "alice bob carol carol");
    browser
        .click("Usage")
        .open("usage?kind=user&sort=usage")
        .shows_in(".bars tbody th a", "alice carol");

    // From the keyboard, and back again.
    browser.press("/").write("BOB").leave(|| _ = browser.press("Enter"));
    browser.shows("bob user").lacks("alice").reload().shows("bob user").lacks("alice");
    browser.back().shows("alice user");
    browser.open("usage").press("Tab").until("document.activeElement.matches('.skip')");

    browser.click("Group phys").shows_in("#members", "alice 4 (2 waiting) bob 1");
    browser
        .click("Jobs (3)")
        .shows_in("#jobs", &format!("{blocked} alice lab batch 2 blocked QuotaUserCpus"));
    browser.shows_in("#jobs", &format!("{running} alice lab batch 4 running"));

    browser.click("Waiting").shows_in(".group header", "User alice: cpus 1 job QuotaUserCpus");
    browser.shows_in(".why", "user alice has 4 CPUs active and asks for 2");
    browser.click(&blocked.id).shows("lattice").shows("is blocked by quota").shows("In the way");
    browser.shows_in("table", &format!("{running} alice running 4"));
    browser.fill("job", "999").click("Explain").shows("here is no job 999").lacks("PrivateData");
    browser.click("Waiting").fill("user", "bob").click("Show").shows("No job is blocked");
    browser.fill("user", "bobb").click("Show").shows_in("#user-mistake", "there is no user bobb");

    browser.click("Rules").shows("partition batch").shows("Everyone automatic No limits");
    browser
        .shows("carol named gpus 2 Until June. quota.toml:13")
        .shows("Everyone else wildcard gpus 1");
    browser
        .click("Other limits")
        .shows("Each user cpus 2 soft, 4 hard")
        .shows("subset wide account lab");
    browser.click("Look-up").fill("user", "carol").fill("partition", "gpu").click("Look up");
    browser.shows_in("#rules", "gpu carol named gpus 2").shows_in("#limits", "cpus 1 2 4");
    browser
        .fill("user", "dave")
        .click("Look up")
        .shows_in("#rules", "gpu Everyone else wildcard gpus 1");

    replays_a_draft_beside_the_policy_in_force(&cluster, &browser);
    fits_a_narrow_window_and_has_a_dark_side(&browser, &blocked);

    // Nothing below reloads the page.
    browser.open("waiting").shows("1 job blocked");
    running.finish();
    browser.shows("No job is blocked");
    browser.open("usage").shows("alice user, cluster-wide cpus 2 2 4");
    cluster.write("etc/quota.toml", "[user.'*']\ncpu = 1");
    browser
        .shows_in("#alerts", "The policy on disk is faulty")
        .shows_in("#alerts", "unknown key `cpu`");
    cluster.set_policy(POLICY);
    browser.lacks("is faulty");
    cluster.controller().stop();
    browser.shows_in("#alerts", "The controller does not answer").shows("alice user");
    cluster.controller().start();
    browser.lacks("does not answer");
    browser.open("waiting");
    drop(server);
    browser.fill("user", "a").shows("squota web does not answer");
    assert_no_errors(&browser);
}

fn replays_a_draft_beside_the_policy_in_force(cluster: &Cluster, browser: &Browser) {
    write_history(cluster, "lab");
    assert_eq!(browser.click("Replay").typed("draft"), POLICY);
    browser.fill("draft", "[user.'*']\njob = 1").fill("from", "nowhere").click("Run the replay");
    browser
        .shows("Nothing was replayed")
        .reload()
        .shows_in("#draft-mistake", "draft:2: unknown key job");
    browser.fill("draft", "on_limit = 'hold'\n[user.'*']\njobs = 1").click("Run the replay");
    browser.shows("Nothing was replayed").reload().shows_in("#from-mistake", "cannot read");
    browser.fill("from", "history").click("Run the replay").shows("3 jobs from");
    browser
        .shows_in("#draft-side", "0 refused 2 delayed")
        .shows_in("#draft-side", "alice 3 0 2 2h");
    browser.shows_in("#in-force", "0 refused 0 delayed");
    browser.until(
        "document.querySelector('#draft-side .chart').textContent.includes('jobs of user alice')",
    );
    browser.until("document.querySelector('#in-force .chart svg') != null");

    cluster.write("work/endless", &cluster.read("work/history").replace("01:00:00", "UNLIMITED"));
    browser.open("replay").fill("draft", "job.time = '30m'").fill("from", "endless");
    browser.click("Run the replay").shows_in("#draft-side", "3 jobs with no time limit would");
}

fn fits_a_narrow_window_and_has_a_dark_side(browser: &Browser, job: &Job) {
    browser.resize(380, 700);
    let pages = "usage pool?scope=group&name=phys waiting rules limits grants lookup replay?run=3 grant \
        edit?kind=rule edit?kind=limits edit?kind=rule&mode=delete&partition=gpu&users=carol";
    for page in pages.split(' ').chain([&*format!("why?job={job}")]) {
        browser.open(page).lacks("Not found");
        let overflow =
            "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(browser.value(overflow), 0, "{page} is wider than the window");
    }
    let red = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]";
    browser.resize(1280, 800).colours("dark").until(&format!("{red} < 50"));
    browser.colours("light").until(&format!("{red} > 200"));
}

#[test]
fn with_slurmdbd_a_qos_has_its_pools_and_a_replay_reads_sacct() {
    let cluster = Cluster::builder().slurmdbd().policy("qos.normal.user.'*'.jobs = 3").start();
    cluster.sacctmgr("add account lab");
    cluster.sacctmgr("add user alice account=lab");
    let alice = cluster.user("alice");
    cluster.wait_until("slurmctld knows alice", || {
        cluster.admin().scontrol("show assoc_mgr flags=assoc").stdout.contains("UserName=alice")
    });
    let job = alice.sbatch("-n2 -t60 --qos=normal").runs();
    let server = Server::start(&cluster, &cluster.admin(), "");
    let browser = server.browser();
    browser.click("QOS").shows("alice user, in QOS normal jobs 1 3");

    cluster.wait_until("the job has run for a second", || job.field("RunTime") != "00:00:00");
    job.finish();
    cluster.wait_until("slurmdbd has the job", || {
        cluster.admin().run("sacct -aXn -o State").stdout.contains("COMPLETED")
    });
    browser.click("Replay").fill("draft", "user.'*'.cpus = 1").click("Run the replay");
    browser.shows_in("#draft-side", "1 refused").shows_in("#in-force", "0 refused");
    assert_no_errors(&browser);
}

#[test]
fn a_user_sees_what_squota_would_show_them_and_can_change_nothing() {
    let cluster = Cluster::builder().policy(POLICY).conf("PrivateData=jobs,usage").start();
    let [_, blocked] = busy(&cluster);
    let bobs = cluster.user("bob").sbatch("-A lab -n4 -t60").waits_with("QuotaUserCpus");
    for user in ["alice", "carol"] {
        cluster.admin().squota(&format!("grant add -u {user} gpus=5 --until now+1day")).succeeded();
    }
    let server = Server::start(&cluster, &cluster.user("alice"), "");
    let browser = server.browser();
    let hides_others = || {
        let text = browser.text("main");
        assert!(!text.contains("bob") && !text.contains("carol"), "{text}");
    };

    for (page, shown) in [
        ("usage", "alice user, cluster-wide cpus 4 2 4"),
        ("usage?kind=all", "phys group, cluster-wide cpus 5 20"),
        ("pool?scope=group&name=phys", "All others together 1"),
        ("pool?scope=group&name=phys&list=jobs", "blocked QuotaUserCpus"),
        ("waiting", "1 job blocked by 1 limit"),
        (&format!("why?job={blocked}"), "is blocked by quota"),
        ("rules", "Everyone else wildcard gpus 1"),
        ("limits", "The limits that apply to you"),
        ("grants", "User alice gpus 5"),
        ("lookup", "The rule that applies"),
        ("replay", "Draft policy"),
        ("edit?kind=rule&mode=edit&partition=gpu&users=carol", "Read-only. You may not write"),
        ("grant", "Only an operator"),
    ] {
        browser.open(page).shows(shown);
        hides_others();
        assert_eq!(browser.text("main a[href^='edit'], main a[href^='grant?']"), "", "{page}");
        let drafted = browser.value("document.querySelector('textarea')?.value ?? ''");
        assert_eq!(drafted, "", "{page}");
    }
    for page in ["waiting", &format!("why?job={bobs}")] {
        browser.open(page).shows("PrivateData may hide other users' jobs from you");
    }
    browser.open("lookup?user=bob").shows("PrivateData hides other users from you");
    browser.open("pool?scope=user&name=bob").shows("PrivateData hides").lacks("cpus");

    // The forms that the pages leave out are refused too.
    for (page, form, refusal) in [
        (
            "edit",
            "kind=rule&partition=gpu&users=alice&hard.gpus=9&action=save",
            "you may not write",
        ),
        ("grant", "revoke=1", "Only an operator"),
    ] {
        let post =
            format!("fetch('{page}', {{ method: 'POST', body: '{form}' }}).then(it => it.url)");
        browser.open(browser.until(&post).as_str().unwrap()).shows(refusal);
    }
    assert_eq!(cluster.read("etc/quota.toml"), POLICY);
    cluster.admin().squota("grant list").says("alice");
    assert_no_errors(&browser);
}

#[test]
fn another_cluster_has_its_own_history_and_is_never_given_this_hosts_policy() {
    let policy = "[[rule]]\npartition = 'batch'\nusers = ['*']\njobs = 11\n";
    let away = Cluster::builder().slurmdbd().policy("user.'*'.cpus = 22").start();
    away.sacctmgr("add cluster home");
    let conf = away.read("etc/slurm.conf");
    let shared =
        conf.lines().filter(|it| it.starts_with("AccountingStorage") || it.starts_with("AuthInfo"));
    let plan = shared.fold(Cluster::builder().without_slurmd(), |plan, line| plan.conf(line));
    let home = plan.conf("ClusterName=home").policy(policy).start();
    away.user("alice").sbatch("-n2").runs();
    let admin = home.admin();
    home.write("work/draft.toml", "user.'*'.cpus = 1");
    home.wait_until("slurmdbd has the job", || {
        admin.squota("replay -M sandbox draft.toml").stdout.contains("QuotaUserCpusTooLarge")
    });
    admin.squota("replay draft.toml").failed().says("no job");

    let server = Server::start(&home, &admin, "-M sandbox");
    let browser = server.browser();
    browser.shows_in(".me", "on sandbox").shows("alice user, cluster-wide cpus 2 22");
    assert_eq!(browser.click("Replay").typed("draft"), "");
    browser.fill("draft", "user.'*'.cpus = 1").click("Run the replay");
    browser.shows_in("#draft-side", "1 refused").shows("The policy in force is not shown");

    // A cluster that does not answer cannot say that this host's file is not its own.
    let server = Server::start(&home, &admin, "-M nowhere");
    browser.open(&server.address).open("edit?kind=rule").shows("Read-only. Cluster nowhere");
    admin.squota("-M nowhere rule set -p batch -u '*' jobs=1 --force").failed().says("nowhere");
    assert_eq!(home.read("etc/quota.toml"), policy);
}
