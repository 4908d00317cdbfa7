//! Requests of unusual shape, through Slurm's own commands, beside plain Slurm.

use anyhow::Result;
use quota_sandbox::{Builder, Cluster};

use crate::Bench;
use crate::report::{durations, ratio, row, seconds_of, table, times};
use crate::site::{Peer, cancel_jobs, every_limit, fill_live};

const SBATCH: &str = "sbatch -t60 --wrap=true";
const PARTITIONS: usize = 64;

/// Plain Slurm and ours, with the same configuration. Every job of bob's borrows.
struct Pair<'b> {
    bench: &'b Bench,
    clusters: [Cluster; 2],
}

impl<'b> Pair<'b> {
    fn start(bench: &'b Bench, change: impl Fn(Builder) -> Builder) -> Result<Self> {
        let policy = every_limit("", "[user.bob]\njobs = { soft = 0, hard = 9000000 }");
        let clusters = [Peer::Plain, Peer::Quota(&policy)].map(|peer| change(peer.site()).start());
        bench.settle()?;
        Ok(Self { bench, clusters })
    }

    /// Runs a submission on both, and returns the job's id on each.
    fn prepare(&self, user: &str, line: &str) -> [String; 2] {
        self.clusters.each_ref().map(|cluster| cluster.user(user).run(line).accepted().id)
    }

    /// Times the command that `line` gives for each cluster and round.
    fn compare(&self, name: &str, user: &str, line: impl Fn(usize, u16) -> String) {
        let mut seconds = [vec![], vec![]];
        for round in 0..self.bench.options.rounds {
            let first = usize::from(round % 2);
            for which in [first, 1 - first] {
                let mut command = self.clusters[which].user(user).command(&line(which, round));
                seconds[which].push(seconds_of(|| {
                    let output = command.output().expect("running a shell");
                    let error = String::from_utf8_lossy(&output.stderr);
                    assert!(output.status.success(), "{name}: {error}");
                }));
                if user == "bob" {
                    // Or his jobs would use up the spare room.
                    cancel_jobs(&self.clusters[which], user);
                }
            }
        }
        let [plain, ours] = &seconds;
        row!(name, durations(plain), durations(ours), times(ratio(ours, plain)));
    }

    fn compare_sbatch(&self, name: &str, user: &str, options: &str) {
        self.compare(name, user, |_, _| format!("{SBATCH} {options}"));
    }
}

pub fn run(bench: &mut Bench) -> Result<()> {
    table(
        "Other requests, through Slurm's commands",
        &["Request", "Plain Slurm", "quota", "Ratio"],
    );
    lists_and_arrays(bench)?;
    many_nodes(bench)
}

fn lists_and_arrays(bench: &Bench) -> Result<()> {
    let names: Vec<_> = (0..PARTITIONS).map(|index| format!("p{index}")).collect();
    let lines: String =
        names.iter().map(|name| format!("PartitionName={name} Nodes=ALL\n")).collect();
    let tasks = bench.options.jobs / 2;
    let pair =
        Pair::start(bench, |site| site.conf(&lines).conf(&format!("MaxArraySize={}", tasks + 1)))?;
    pair.clusters.iter().for_each(fill_live);

    pair.compare_sbatch("One job", "alice", "");
    for count in [2, PARTITIONS] {
        let options = format!("-p {}", names[..count].join(","));
        pair.compare_sbatch(&format!("A list of {count} partitions"), "alice", &options);
    }
    for count in [2, 32] {
        // Only the last component may have the script.
        let first = "-t60 -n1 : ".repeat(count - 1);
        let line = format!("sbatch {first} -t60 $QUOTA_SANDBOX/bin/until-told");
        pair.compare(&format!("A job of {count} components"), "alice", |_, _| line.clone());
    }
    for tasks in [10, tasks] {
        let array = format!("--array=1-{tasks}");
        let ids = pair.prepare("alice", &format!("{SBATCH} {array}"));
        let update = |name: String, which_tasks: &str| {
            // Each round raises the charge, so that none is waved through.
            pair.compare(&name, "alice", |which, round| {
                let (id, memory) =
                    (&ids[which], 200 + round + 100 * u16::from(which_tasks.is_empty()));
                format!("scontrol update JobId={id}{which_tasks} MinMemoryCPU={memory}")
            });
        };
        let part = (tasks / 10).max(2);
        update(format!("Update {part} tasks of {tasks}"), &format!("_[1-{part}]"));
        update(format!("Then update all {tasks}"), "");
        pair.compare_sbatch(&format!("Submit an array of {tasks}"), "alice", &array);
    }
    Ok(())
}

fn many_nodes(bench: &Bench) -> Result<()> {
    let count = bench.options.jobs / 10;
    // Cloud nodes that are powered down need no slurmd, yet are there to be allocated.
    let kinds = [64, 128].map(|cpus| format!("CPUs={cpus} RealMemory={cpus}000 State=CLOUD"));
    let pair = Pair::start(bench, |site| {
        site.nodes(&kinds.each_ref().map(|kind| (count / 2, kind.as_str())))
            .conf("SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=600")
            // With both schedulers off, jobs are ready to run and none starts.
            .conf("SchedulerParameters=sched_interval=-1,bf_interval=-1")
            .without_slurmd()
    })?;
    let wide = format!("-N{}", count / 10);
    for (name, user, options) in [
        ("one CPU", "alice", ""),
        ("5000 tasks", "alice", "-n5000"),
        ("a tenth of them, exclusive", "alice", &format!("{wide} --exclusive")),
        ("borrowing one CPU", "bob", ""),
        ("borrowing a tenth of them", "bob", &wide),
    ] {
        pair.compare_sbatch(&format!("On {count} nodes: {name}"), user, options);
    }
    Ok(())
}
