//! `make demo-web`: a cluster with some life in it, and `squota web` on that.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use nix::unistd::Uid;
use quota_browser::Browser;
use quota_sandbox::{Cluster, User};

const POLICY: &str = include_str!("web.toml");

/// Who, how many jobs, and what each asks for.
const STANDING: [(&str, usize, &str); 9] = [
    ("alice", 5, "-J lattice -A physics -n8 -t8:00:00"),
    ("bob", 2, "-J spectra -A physics -n6 -t2:00:00"),
    ("bob", 2, "-J train -A physics -p gpu --gres=gpu:1 -n2 -t6:00:00"),
    ("carol", 3, "-J docking -A chemistry -p gpu --gres=gpu:1 -n4 -t4:00:00"),
    ("dave", 2, "-J folding -A chemistry -p gpu --gres=gpu:1 -n2 -t10:00:00"),
    ("dave", 1, "-J check -A chemistry -p debug -t30"),
    ("erin", 2, "-J ocean -A climate -n12 --mem-per-cpu=4G -t1-0"),
    ("erin", 1, "-J ice -A climate -n12 --mem-per-cpu=4G -t12:00:00"),
    ("alice", 1, "-J sweep -A physics --array=1-12 -n2 -t1:00:00"),
];

/// Only root can act as the cluster's users.
fn user<'c>(cluster: &'c Cluster, name: &str) -> User<'c> {
    if Uid::current().is_root() { cluster.user(name) } else { cluster.admin() }
}

/// Serves until Enter is pressed, or else takes a screenshot and ends.
pub fn run(screenshot: Option<&Path>) -> Result<()> {
    println!("Starting a private Slurm of 6 nodes with 32 CPUs each, and some jobs.");
    let cluster = Cluster::builder()
        .nodes(&[(6, "CPUs=32 RealMemory=256000 Gres=gpu:a100:2")])
        .partitions(&["batch Nodes=ALL Default=YES", "gpu Nodes=ALL", "debug Nodes=ALL"])
        .completion_log()
        .policy(POLICY)
        .start();
    for (name, count, options) in STANDING {
        (0..count).for_each(|_| _ = user(&cluster, name).sbatch(options).accepted());
    }
    cluster.wait_until("each job runs or is blocked", || {
        cluster.queue().iter().all(|job| job.state == "RUNNING" || job.reason.starts_with("Quota"))
    });
    let server = cluster.admin().start("squota web");
    let address = cluster.wait_for("squota web prints its address", || {
        Some(server.text().split_once('\n')?.0.to_owned())
    });
    if let Some(path) = screenshot {
        let browser = Browser::start();
        browser.hide_scrollbars().resize(1280, 860).open(&address).shows("with blocked jobs");
        return Ok(browser.screenshot(path)?);
    }

    println!("\n{address}\n");
    println!("On the Replay page, the history is {}.", cluster.path("log/jobcomp.log").display());
    println!("Press Enter to stop.");
    let (stop, stopped) = mpsc::channel::<()>();
    thread::spawn(move || {
        // With no terminal, it serves until it is interrupted.
        if io::stdin().read_line(&mut String::new()).is_ok_and(|read| read > 0) {
            _ = stop.send(());
        }
        std::mem::forget(stop);
    });
    for (turn, name) in ["dave", "bob", "erin"].into_iter().cycle().enumerate() {
        let job = format!("-J short -n{} -t5 --wrap 'sleep {}'", 1 + turn % 4, 10 + turn % 7 * 3);
        user(&cluster, name)
            .run(&format!("[ $(squeue -h -n short | wc -l) -gt 9 ] || sbatch -o /dev/null {job}"));
        if stopped.recv_timeout(Duration::from_secs(5)).is_ok() {
            break;
        }
    }
    Ok(())
}
