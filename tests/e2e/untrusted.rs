//! Requests that are absurd, or that carry text meant to be taken for something else.

use quota_sandbox::Cluster;

const EVERY_LIMIT: &str = "
    [user.'*']
    jobs = 4
    cpus = 8
    nodes = 2
    cpu_seconds = '100h'
    pe = 8
    gpus = 2
    memory = '8G'
    submitted = 100
";

/// The totals are as they were: exactly the whole allowance is free.
fn assert_unharmed(cluster: &Cluster) {
    assert_eq!(cluster.queue(), []);
    let alice = cluster.user("alice");
    alice.sbatch("-t1 -N1 -n8").runs();
    alice.sbatch("-t1").refused("QuotaUserCpus").says("has 8 CPUs active");
    assert!(!cluster.log().contains("panic"), "{}", cluster.report());
}

#[test]
fn absurd_counts_neither_wrap_round_nor_get_in() {
    let cluster = Cluster::with_policy(&format!("on_limit = 'hold'\n{EVERY_LIMIT}"));
    let alice = cluster.user("alice");
    for options in [
        "-n2147483647",
        "-N1000000",
        "-n65536 -c65533",
        "-n131072 -c32768",
        "-N65536 --ntasks-per-node=65533",
        "--mincpus=65533",
        "--mem=8796093022207",
        "-n1024 --mem-per-cpu=9007199254740992",
        "--tmp=4294967293",
        "-n8 -t 1000000-0",
        "--gpus=18446744073709551615",
        "--gres=gpu:9223372036854775807",
        "-N2 --gres=gpu:9223372036854775808",
        "-n4096 --gpus-per-task=4503599627370496",
        "--gpus=2 --cpus-per-gpu=32768",
        "--gpus=2 --mem-per-gpu=8796093022207",
        "-n2147483647 : -n2147483647 : -n2",
        "-n2147483647 --array=0-1000",
    ] {
        let refusal = alice.sbatch(&format!("-t1 {options}")).failed();
        // Slurm stops some of them first, and reads the largest number as no number.
        let text = refusal.text().to_lowercase();
        let is_stopped = text.contains("too large") || text.contains("invalid");
        assert!(is_stopped || options.ends_with(&u64::MAX.to_string()), "{refusal}");
    }

    let job = alice.sbatch("-t1 --hold").accepted();
    for field in ["NumCPUs=4294967293", "NumTasks=2147483647 CPUsPerTask=65533", "NumNodes=999999"]
    {
        alice.scontrol(&format!("update job={job} {field}")).failed();
    }
    job.cancel();
    cluster.set_policy(EVERY_LIMIT);
    assert_unharmed(&cluster);
}

#[test]
fn a_request_that_cannot_be_read_is_refused_with_the_cause() {
    let cluster = Cluster::builder().conf("MaxArraySize=4000001").policy(EVERY_LIMIT).start();
    let alice = cluster.user("alice");
    let repeated = format!("--array={}0", "0-4000000,".repeat(10_000));
    for (options, cause) in [
        ("--array=0-4000000%1", "QuotaUserSubmitted"),
        ("--array=0-4000000,0-4000000:2,1-4000000:2", "asks for 4000001 jobs"),
        (&repeated, "names the same indexes too many times"),
        ("--array=0-99999999999999999999", "indexes must be below 4000001"),
        ("--array=1-5:0", "--array takes indexes and ranges"),
        ("--array=9-1", "--array takes indexes and ranges"),
        ("--gres=nothing:1", "Invalid"),
        ("--nodelist=nowhere", "Invalid node name"),
        ("--partition=nowhere", "nvalid partition"),
    ] {
        alice.sbatch(&format!("-t1 {options}")).failed().says(cause);
    }
    assert_unharmed(&cluster);
}

#[test]
fn text_that_slurm_would_refuse_for_its_length_is_not_read() {
    // Had the plugin read on, it would have given its own refusal.
    let cluster = Cluster::with_policy("on_limit = 'hold'\n[user.'*']\ncpus = 1");
    let alice = cluster.user("alice");
    let long = |length: usize| "x".repeat(length);
    alice.sbatch(&format!("-n2 -A {}", long(1024))).refused("QuotaUserCpus");
    let gres = format!("--gres={}gpu:1", "gpu:1,".repeat(200));
    for option in [format!("-A {}", long(1025)), format!("-C {}", long(1025)), gres] {
        alice.sbatch(&format!("-n2 {option}")).failed().says("too long");
    }
    let job = alice.sbatch("--begin=tomorrow").accepted();
    alice.scontrol(&format!("update job={job} NumCPUs=2 Account={}", long(1025))).says("too long");
}

#[test]
fn a_query_counts_each_name_once_and_may_not_be_long() {
    let cluster = Cluster::with_policy("[[rule]]\npartition = 'gpu'\nusers = ['bob']");
    let alice = cluster.user("alice");
    let repeated = format!("-u {}alice -p {}gpu", "alice,".repeat(300), "gpu,".repeat(300));
    let once = alice.squota("-u alice -p gpu --json").says("closed").stdout;
    assert_eq!(alice.squota(&format!("{repeated} --json")).stdout, once);

    let accounts = |count| (0..count).map(|n| format!("a{n}")).collect::<Vec<_>>().join(",");
    alice.squota(&format!("-A {}", accounts(256))).succeeded();
    alice.squota(&format!("-A {}", accounts(257))).failed().says("at most 256 accounts");
    alice.squota(&format!("-A {}", "x".repeat(20_000))).failed().says("more than 16 KiB");
}

#[test]
fn a_users_text_stays_text_in_messages_and_logs() {
    let cluster = Cluster::with_policy("[account.'*']\njobs = 0");
    let alice = cluster.user("alice");
    let submit = |account: &str| alice.sbatch(&format!("-J %n%s%n -A \"$(printf '{account}')\""));
    let names = [
        ("%%n%%s%%n%%x", "account %n%s%n%x"),
        ("a\\nquota: forged", "account a\\nquota: forged"),
        ("\\033[2j", "account \\u{1b}[2j"),
        ("\\377\\376", "account \u{fffd}\u{fffd}"),
        ("%0900d", &format!("account {}... ", "0".repeat(64))),
    ];
    for (typed, shown) in names {
        submit(typed).refused("QuotaAccountJobs").says(shown);
    }
    cluster.set_policy("on_limit = 'audit'\n[account.'*']\njobs = 0");
    for (typed, shown) in names {
        submit(typed).accepted();
        cluster.controller().wait_for_log(shown);
    }
    assert!(!cluster.log().contains("] quota: forged"));
}

#[test]
fn what_a_user_writes_is_not_taken_for_ours() {
    let cluster = Cluster::with_policy("[user.'*']\njobs = 1");
    let alice = cluster.user("alice");
    let marker = "'[quota:1 waived=0]'";
    alice.sbatch(&format!("--comment={marker} -J {marker}")).accepted();
    alice.sbatch(&format!("--comment={marker}")).refused("QuotaUserJobs");
    // The site has not let users choose.
    let choice = "_SLURM_SPANK_OPTION_quota_on_limit=hold";
    alice.run(&format!("{choice} sbatch --wrap true")).refused("QuotaUserJobs");
}
