//! `make demo`, `make demo-shell` and `make demo-web`: the plugin at work on a private cluster.

mod web;

use std::env;
use std::process::Stdio;

use nix::unistd::Uid;
use quota_sandbox::{Cluster, Output, User};

const POLICY: &str = include_str!("quota.toml");

fn main() -> anyhow::Result<()> {
    match env::args().nth(1).as_deref() {
        Some("--web") => return web::run(None),
        Some("--screenshot") => return web::run(env::args().nth(2).as_ref().map(AsRef::as_ref)),
        _ => {}
    }
    println!("Starting a private Slurm of 4 nodes with 8 CPUs each, and this quota.toml:\n");
    POLICY.lines().for_each(|line| println!("    {line}"));
    let cluster = Cluster::with_policy(POLICY);

    if env::args().any(|argument| argument == "--shell") {
        shell(&cluster)?;
    } else {
        tour(&if Uid::current().is_root() { cluster.user("alice") } else { cluster.admin() });
    }
    println!("\nStopping the cluster and removing {}.", cluster.dir().display());
    Ok(())
}

fn show<'c>(user: &User<'c>, caption: &str, line: &str) -> Output<'c> {
    println!("\n# {caption}\n{}$ {line}", user.name());
    let output = user.run(&format!("{line} 2>&1"));
    print!("{}", output.stdout);
    output
}

fn tour(user: &User) {
    let job = "sbatch -n4 --wrap 'sleep 600'";
    show(user, "Within every limit: accepted.", job).accepted();
    show(user, "The second job reaches the soft limit.", job).accepted().wait_for_state("RUNNING");
    show(user, "The third borrows idle CPUs.", job).accepted().wait_for_state("RUNNING");
    show(user, "A fourth would pass the hard limit.", job).refused("QuotaUserJobs");
    show(user, "No rule lets this user into the gpu partition.", "sbatch -p gpu --wrap true")
        .refused("QuotaNoRule");
    show(user, "Usage against each limit.", "squota").succeeded();
}

fn shell(cluster: &Cluster) -> anyhow::Result<()> {
    let policy = cluster.path("etc/quota.toml");
    let user = cluster.admin();
    println!("\nTry `sbatch --wrap 'sleep 600'`, `squeue` and `squota`. Leave with `exit`.");
    println!("Changes to {} take effect as you save them.\n", policy.display());
    user.program("bash")
        .arg("--norc")
        .env("PS1", format!("(demo) {}$ ", user.name()))
        .envs(env::vars().filter(|(name, _)| ["TERM", "EDITOR", "NO_COLOR"].contains(&&**name)))
        .stdin(Stdio::inherit())
        .status()?;
    Ok(())
}
