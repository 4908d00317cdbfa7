//! Jobs that release 0.1.0 held, capped or throttled come through a restart onto this plugin whole.

use std::fs;

use quota_sandbox::{Cluster, Job, User, built};

use crate::starting::{keeps_running, stays_blocked};

const POLICY: &str = "on_limit = 'hold'
[user.alice]
jobs = 1
[user.bob]
jobs = 2
[user.carol]
nodes = 2
[user.dave]
jobs = 2
";

/// [`POLICY`] as 0.1.0 saves it, with `$D` for the cluster's folder.
const LAST_GOOD: &str = r#"{"version":1,"policy":{"root":"$D/etc/quota.toml","files":{"$D/etc/quota.toml":"on_limit = 'hold'\n[user.alice]\njobs = 1\n[user.bob]\njobs = 2\n[user.carol]\nnodes = 2\n[user.dave]\njobs = 2\n"}}}"#;

fn last_good(cluster: &Cluster) -> String {
    LAST_GOOD.replace("$D", &cluster.dir().display().to_string())
}

struct Jobs<'c> {
    cluster: &'c Cluster,
    first: Job<'c>,
    held: Job<'c>,
    commented: Job<'c>,
    held_by_owner: Job<'c>,
    held_by_admin: Job<'c>,
    own_throttle: Job<'c>,
    no_throttle: Job<'c>,
    ranged: Job<'c>,
}

impl<'c> Jobs<'c> {
    /// All but the first await a begin time, so that none starts before it is restrained.
    fn submit(cluster: &'c Cluster) -> Self {
        let later = |user, options| {
            cluster.user(user).sbatch(&format!("--begin=now+1hour {options}")).accepted()
        };
        let jobs = Self {
            cluster,
            first: cluster.user("alice").sbatch("").runs(),
            held: later("alice", ""),
            commented: later("alice", ""),
            held_by_owner: later("alice", "--hold"),
            held_by_admin: later("alice", ""),
            own_throttle: later("bob", "--array=1-9%5"),
            no_throttle: later("dave", "--array=1-9"),
            ranged: later("carol", "-N1-4"),
        };
        let admin = cluster.admin();
        admin
            .scontrol(&format!("update job={} AdminComment='ticket 7'", jobs.commented))
            .succeeded();
        admin.scontrol(&format!("hold {}", jobs.held_by_admin)).succeeded();
        jobs
    }

    /// What 0.1.0 does to each job, as `scontrol update` spells it, and the comment that it leaves.
    /// `$P` is the job's priority but for the hold.
    fn restraints(&self) -> [(&Job<'c>, &'static str, &'static str); 7] {
        [
            (&self.held, "Priority=0", "[quota:1 held priority=$P]"),
            (&self.commented, "Priority=0", "ticket 7 [quota:1 held priority=$P]"),
            (&self.held_by_owner, "Priority=0", "[quota:1 held person=user priority=$P]"),
            (&self.held_by_admin, "Priority=0", "[quota:1 held person=admin priority=$P]"),
            (&self.own_throttle, "ArrayTaskThrottle=2", "[quota:1 throttle=5]"),
            (&self.no_throttle, "ArrayTaskThrottle=2", "[quota:1 throttle=0]"),
            (&self.ranged, "NumNodes=1-2", "[quota:1 nodes=4]"),
        ]
    }

    fn owner(&self, job: &Job) -> User<'c> {
        self.cluster.user(&job.entries()[0].user)
    }

    #[track_caller]
    fn begin_now(&self, job: &Job) {
        self.owner(job).scontrol(&format!("update job={job} StartTime=now")).succeeded();
    }

    /// Restarts onto this plugin, with a faulty policy file, so that the limits come from the saved one.
    fn upgrade(&self) {
        let cluster = self.cluster;
        for job in [&self.held, &self.commented, &self.own_throttle, &self.no_throttle] {
            self.begin_now(job);
        }
        keeps_running(cluster, &[("alice", 1), ("bob", 2), ("dave", 2)]);

        cluster.controller().stop();
        fs::copy(built("job_submit_quota.so"), cluster.path("plugins/job_submit_quota.so"))
            .unwrap();
        cluster.write("etc/quota.toml", "[user.alice]\njobs = 'many'\n");
        cluster.change(|plan| plan.plugin(true));
        cluster.controller().start();
    }

    fn are_whole(&self) {
        let cluster = self.cluster;
        for (job, _, comment) in self.restraints() {
            let others = if comment.starts_with("ticket") { "ticket 7" } else { "" };
            let what = format!("job {job} has lost its marker");
            cluster.wait_until(&what, || job.field("AdminComment") == others);
        }
        keeps_running(cluster, &[("alice", 1), ("bob", 2), ("dave", 2)]);
        assert_eq!(self.own_throttle.field("ArrayTaskThrottle"), "5");
        assert!(["", "0"].contains(&&*self.no_throttle.field("ArrayTaskThrottle")));
        // Of a pending job, the lower figure is only Slurm's guess at what it will get.
        assert!(self.ranged.field("NumNodes").ends_with('4'), "{}", cluster.report());
        assert_eq!(self.held_by_owner.reason(), "JobHeldUser");
        assert_eq!(self.held_by_admin.reason(), "JobHeldAdmin");
        stays_blocked(cluster, &self.held, "QuotaUserJobs");
    }

    fn take_their_turns(&self) {
        let (cluster, alice) = (self.cluster, self.cluster.user("alice"));
        self.begin_now(&self.ranged);
        assert_eq!(self.ranged.wait_for_state("RUNNING").field("NumNodes"), "2");
        self.own_throttle.task(1).finish();
        self.first.finish();
        self.held.finish();
        assert_eq!(self.commented.wait_for_state("RUNNING").field("AdminComment"), "ticket 7");

        alice.scontrol(&format!("release {}", self.held_by_admin)).failed();
        alice.scontrol(&format!("release {}", self.held_by_owner)).succeeded();
        self.begin_now(&self.held_by_owner);
        self.held_by_owner.wait_for_reason("QuotaUserJobs");
        keeps_running(cluster, &[("alice", 1), ("bob", 2), ("dave", 2)]);
    }
}

#[test]
fn from_the_state_that_the_release_leaves() {
    let cluster = Cluster::builder().plugin(false).start();
    let jobs = Jobs::submit(&cluster);
    let mut priority: u32 = jobs.first.field("Priority").parse().unwrap();
    for (job, restraint, comment) in jobs.restraints() {
        priority = (priority - 1).max(1);
        let comment = comment.replace("$P", &priority.to_string());
        // Once an administrator has set a node range, Slurm gives the job only its minimum.
        let who = if restraint == "Priority=0" { cluster.admin() } else { jobs.owner(job) };
        who.scontrol(&format!("update job={job} {restraint}")).succeeded();
        cluster.admin().scontrol(&format!("update job={job} AdminComment='{comment}'")).succeeded();
    }
    cluster.write("state/quota.last-good", &last_good(&cluster));

    jobs.upgrade();
    jobs.are_whole();
    jobs.take_their_turns();
}

#[test]
#[ignore = "needs QUOTA_RELEASED_PLUGIN, the path of job_submit_quota.so from 0.1.0"]
fn from_the_released_plugin() {
    let released = std::env::var("QUOTA_RELEASED_PLUGIN").expect("QUOTA_RELEASED_PLUGIN");
    let cluster = Cluster::builder().plugin_file(released).policy(POLICY).start();
    let jobs = Jobs::submit(&cluster);
    // This keeps the other test's imitation honest.
    for (job, _, comment) in jobs.restraints() {
        let start = comment.split("$P").next().unwrap();
        let what = format!("job {job} is marked {comment}");
        cluster.wait_until(&what, || job.field("AdminComment").starts_with(start));
    }
    assert_eq!(cluster.read("state/quota.last-good").trim(), last_good(&cluster));

    jobs.upgrade();
    jobs.are_whole();
    jobs.take_their_turns();
}
