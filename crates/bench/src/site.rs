//! The site that is measured: its users, the peers that limit them, and its long queues.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use quota_sandbox::{Builder, Cluster, slurm_version};

use crate::client::{Batch, Client};
use crate::probes::held_jobs;

/// How many users own the queue, in equal shares.
pub const OWNERS: usize = 200;
pub const LONG_WAIT: Duration = Duration::from_secs(600);
pub const EAGER: &str = "SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1";

/// `u0`, `u1`... The even ones are in the group `even`, the rest in `odd`.
pub fn users(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("u{index}")).collect()
}

pub fn with_users(builder: Builder, count: usize) -> Builder {
    let groups = ["even", "odd"].into_iter().cycle();
    users(count).iter().zip(groups).fold(builder, |site, (user, group)| site.user(user, &[group]))
}

/// What enforces the limits.
#[derive(Clone, Copy)]
pub enum Peer<'a> {
    Plain,
    Native,
    Lua,
    Quota(&'a str),
}

impl Peer<'_> {
    /// A cluster with Slurm's default scheduling intervals. The long queue waits in the partition
    /// `backlog`, which starts down; `live` is up, on the same nodes.
    pub fn site(self) -> Builder {
        let site = with_users(Cluster::builder(), OWNERS)
            .partitions(&["live Nodes=ALL Default=YES", "backlog Nodes=ALL State=DOWN"])
            .conf("SchedulerParameters=\nMaxJobCount=2000000\nMessageTimeout=60")
            .conf("PriorityType=priority/basic");
        match self {
            Self::Plain => site.plugin(false),
            Self::Native => site.plugin(false).slurmdbd().conf("AccountingStorageEnforce=limits"),
            Self::Lua => site
                .plugin(false)
                .plugin_before("lua")
                .file("job_submit.lua", include_str!("count_jobs.lua")),
            Self::Quota(policy) => site.policy(policy),
        }
    }

    /// The same with a partition `spare`, whose nodes stay idle when [`fill_live`] takes the rest.
    pub fn site_with_spare(self) -> Builder {
        self.site().nodes(&[(6, "CPUs=64 RealMemory=64000")]).partitions(&[
            "live Nodes=n[1-4] Default=YES",
            "backlog Nodes=n[1-4] State=DOWN",
            // Or the main scheduler would give up before it came to these jobs.
            "spare Nodes=n[5-6] PriorityTier=2",
        ])
    }

    /// Starts `site`, which is [`Self::site`] with any changes.
    pub fn start_site(self, site: Builder) -> Cluster {
        let cluster = site.start();
        if let Self::Native = self {
            let users = users(OWNERS).join(",");
            cluster.sacctmgr(&format!("add account lab {NATIVE_POOL_LIMITS}"));
            cluster.sacctmgr(&format!("add user root,alice,{users} account=lab {NATIVE_LIMITS}"));
            cluster.wait_until("slurmctld knows the users", || {
                let last = cluster.user(&format!("u{}", OWNERS - 1));
                last.sbatch("--test-only -t1").success()
            });
        }
        cluster
    }

    pub fn start(self) -> Cluster {
        self.start_site(self.site_with_spare())
    }
}

const NATIVE_POOL_LIMITS: &str = "GrpJobs=9000000 GrpSubmitJobs=9000000 GrpTRES=cpu=9000000";
const NATIVE_LIMITS: &str = "MaxJobs=9000000 MaxSubmitJobs=9000000 \
    GrpTRES=cpu=9000000,node=9000000,mem=9000000000 GrpTRESRunMins=cpu=9000000000";

/// A policy with all nine limits on every user, group and account, too high to be reached.
/// `settings` goes before them and `tables` after.
pub fn every_limit(settings: &str, tables: &str) -> String {
    let counts = ["jobs", "cpus", "nodes", "pe", "queued", "gpus", "submitted"];
    let limits = counts.map(|limit| format!("{limit} = 9000000\n")).concat()
        + "cpu_seconds = '900000000h'\nmemory = '900000T'\n";
    let scopes = ["user", "group", "account"].map(|scope| format!("[{scope}.'*']\n{limits}"));
    format!("{settings}\n{}{tables}\n", scopes.concat())
}

/// A rule of its own for each of `count` users in `live`, besides one for everybody else.
pub fn rules(count: usize) -> String {
    let rule =
        |user: &str| format!("[[rule]]\npartition = 'live'\nusers = ['{user}']\ncpus = 9000000\n");
    users(count).iter().map(String::as_str).chain(["*"]).map(rule).collect()
}

/// Gives a user a running job, which starts at once and has no process.
pub fn occupy(cluster: &Cluster, user: &str, options: &str) {
    cluster.user(user).run(&format!("salloc --no-shell -A lab -t600 {options}")).succeeded();
}

/// Takes every node of `live`. Jobs there are then judged as ready to run, yet none starts, so
/// starting jobs is not part of what is measured.
pub fn fill_live(cluster: &Cluster) {
    occupy(cluster, "root", "-p live -N4 --exclusive");
}

/// Gives each of these users a running job in `live`, and root the CPUs that are left.
pub fn fill_live_with(cluster: &Cluster, users: &[String]) {
    users.iter().for_each(|user| occupy(cluster, user, "-p live"));
    let idle = cluster.admin().run("sinfo -h -p live -o %C | cut -d/ -f2").stdout;
    occupy(cluster, "root", &format!("-p live -n{}", idle.trim()));
}

/// Cancels a user's jobs, and waits until they have gone.
pub fn cancel_jobs(cluster: &Cluster, user: &str) {
    cluster.wait_until("the jobs are gone", || {
        cluster.admin().run(&format!("scancel -u {user}; squeue -h -u {user}")).stdout.is_empty()
    });
}

/// Makes `count` pending job records quickly, in equal shares for the batch's owners. They are tasks
/// of arrays, and an update of all tasks but one gives each a record of its own.
pub fn split_arrays(cluster: &Cluster, batch: &Batch, update: &str) -> Result<()> {
    let (count, tasks) = (batch.owners.len(), batch.count / batch.owners.len());
    let arrays = Batch { count, array: format!("1-{tasks}"), ..batch.clone() };
    for ids in Client::connect(cluster)?.submit(&arrays)?.all_accepted()?.accepted.chunks(20) {
        let some: Vec<_> = ids.iter().map(|id| format!("{id}_[2-{tasks}]")).collect();
        cluster.admin().scontrol(&format!("update JobId={} {update}", some.join(","))).succeeded();
    }
    let next = Client::connect(cluster)?.submit(&Batch { count: 1, ..batch.clone() })?;
    ensure!(next.all_accepted()?.accepted[0] as usize > batch.count, "the arrays were not split");
    Ok(())
}

pub fn open_backlog(cluster: &Cluster) {
    cluster.admin().scontrol("update PartitionName=backlog State=UP").succeeded();
}

pub fn wait_for_holds(cluster: &Cluster, count: usize) {
    cluster.wait_up_to(LONG_WAIT, &format!("{count} jobs are held"), || {
        thread::sleep(Duration::from_secs(1));
        (held_jobs(cluster, "-p backlog") >= count).then_some(())
    });
}

/// Long queues, submitted once to plain Slurm and then given to every peer as saved state.
/// That is quicker than filling each, and the only way to fill the Lua peer at all.
pub struct Queues {
    sizes: Vec<usize>,
    /// Where they are kept between runs, if anywhere.
    kept_in: Option<PathBuf>,
    /// The cluster that they were submitted to, whose folder otherwise keeps them.
    source: Option<Cluster>,
}

impl Queues {
    pub fn new(sizes: &[usize], kept_in: Option<PathBuf>) -> Self {
        Self { sizes: sizes.to_vec(), kept_in, source: None }
    }

    fn folder(&self, source: &Cluster, size: usize) -> PathBuf {
        let (major, minor) = slurm_version();
        self.kept_in
            .as_deref()
            .unwrap_or(source.dir())
            .join(format!("{size}-jobs-{major}.{minor:02}"))
    }

    fn fill(&self) -> Result<Cluster> {
        let start = Instant::now();
        let cluster = Peer::Plain.site().conf("SchedulerParameters=defer").without_slurmd().start();
        let mut clients = [Client::connect(&cluster)?, Client::connect(&cluster)?];
        let mut queued = 0;
        for &size in &self.sizes {
            if queued > 0 {
                cluster.controller().start();
            }
            // Each client submits for its half of the owners.
            for (client, owners) in clients.iter_mut().zip(users(OWNERS).chunks(OWNERS / 2)) {
                let batch = Batch::new(&cluster, owners, (size - queued) / 2);
                client.begin(&Batch { partition: "backlog".into(), ..batch })?;
            }
            for client in &mut clients {
                client.finish()?.all_accepted()?;
            }
            queued = size;
            cluster.controller().stop();
            link_jobs(&cluster.path("state"), &self.folder(&cluster, size))?;
            eprintln!("bench: made a queue of {size} jobs after {} s", start.elapsed().as_secs());
        }
        Ok(cluster)
    }

    /// Restarts the controller with `size` jobs in `backlog`, in place of whatever it had.
    pub fn load(&mut self, cluster: &Cluster, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        if self.source.is_none() && !self.folder(cluster, size).join("job_state").exists() {
            self.source = Some(self.fill()?);
        }
        let queue = self.folder(self.source.as_ref().unwrap_or(cluster), size);
        cluster.controller().stop();
        link_jobs(&queue, &cluster.path("state"))?;
        cluster.controller().start();
        cluster.wait_until("the nodes are back", || {
            cluster.admin().run("sinfo -h -p live -o %T").stdout.trim() == "idle"
        });
        Ok(())
    }
}

/// Hard links are enough, as Slurm replaces these files and never writes into them.
fn link_jobs(from: &Path, to: &Path) -> Result<()> {
    let script = r#"mkdir -p "$2" && rm -rf "$2"/job_state* "$2"/hash.* && cp -al "$1"/hash.* "$1"/job_state "$2""#;
    let status = Command::new("sh").args(["-c", script, "sh"]).arg(from).arg(to).status()?;
    ensure!(status.success(), "could not copy the jobs in {}", from.display());
    Ok(())
}
