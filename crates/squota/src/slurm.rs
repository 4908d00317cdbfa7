//! Reaches the controller through Slurm's own commands, so that squota is tied to no version of it.

use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use quota_policy::file::Texts;
use quota_protocol::answer::Diff;
use quota_protocol::plain;
use quota_protocol::query::{Query, Ticket};
use quota_protocol::wire::{self, Page, Unanswered};
use serde::de::DeserializeOwned;
use wait_timeout::ChildExt;

use crate::output::to_stderr;

/// Slurm's commands try a dead controller for some ten seconds, which `check` need not sit through.
const OPTIONAL_PATIENCE: Duration = Duration::from_secs(2);

/// For what is asked once the controller is known to answer.
const LIST_PATIENCE: Duration = Duration::from_secs(15);

/// How long a query is tried again while the plugin says that its user has asked too much.
const BUSY_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
#[error("the controller does not run the quota plugin: JobSubmitPlugins lacks quota")]
pub struct NoPlugin;

/// The plugin has taken a query, and its reply has not come.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Uncollected(anyhow::Error);

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the Slurm controller{0}")]
struct Unreachable(&'static str);

pub fn is_unreachable(error: &anyhow::Error) -> bool {
    error.is::<Unreachable>()
        || error.downcast_ref().is_some_and(|Uncollected(it)| is_unreachable(it))
}

static CLUSTER: OnceLock<String> = OnceLock::new();

/// Sends every later command to this cluster.
pub fn choose_cluster(name: String) {
    CLUSTER.get_or_init(|| name);
}

pub fn chosen_cluster() -> Option<String> {
    CLUSTER.get().cloned()
}

fn named_conf_file() -> Option<PathBuf> {
    env::var_os("SLURM_CONF").filter(|file| !file.is_empty()).map(PathBuf::from)
}

/// `slurm.conf`, if this host has one.
fn conf_file() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let beside_sbatch = env::split_paths(&path).find(|folder| folder.join("sbatch").exists());
    let usual = [beside_sbatch.and_then(|bin| Some(bin.parent()?.join("etc")))]
        .into_iter()
        .flatten()
        .chain(["/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf"].map(PathBuf::from));
    named_conf_file()
        .or_else(|| usual.map(|folder| folder.join("slurm.conf")).find(|file| file.exists()))
}

pub fn conf_folder() -> Option<PathBuf> {
    std::path::absolute(conf_file()?).ok()?.parent().map(Path::to_owned)
}

/// As this host's `slurm.conf` has it, which needs no controller.
pub fn setting(name: &str) -> Option<String> {
    let conf = fs::read(conf_file()?).ok()?;
    String::from_utf8_lossy(&conf).lines().rev().find_map(|line| {
        let (key, value) = line.split('#').next()?.split_once('=')?;
        key.trim().eq_ignore_ascii_case(name).then(|| value.trim().to_owned())
    })
}

/// job_submit/throttle counts every request that reaches it, and a query is one.
fn warn_of_throttle(plugins: &str) {
    static ONCE: Once = Once::new();
    let mut from_throttle = plugins.split([' ', ',', '/']).skip_while(|name| *name != "throttle");
    if from_throttle.any(|name| name == "quota") {
        ONCE.call_once(|| {
            to_stderr(
                "squota: warning: JobSubmitPlugins lists throttle before quota, so each query uses \
                 up one of your jobs_per_user_per_hour; your administrator can list quota first\n",
            );
        });
    }
}

/// Asks the plugin, and sees the query through to its answer.
pub fn ask<T: DeserializeOwned>(query: &Query) -> Result<T> {
    let deadline = Instant::now() + BUSY_PATIENCE;
    loop {
        match send(query)? {
            Ok(answer) => return Ok(answer),
            Err(Unanswered::Later(ticket)) => return collect(ticket),
            Err(Unanswered::Busy { millis, .. }) if Instant::now() < deadline => {
                let left = deadline.saturating_duration_since(Instant::now());
                thread::sleep(Duration::from_millis(millis).min(left));
            }
            Err(Unanswered::Busy { cause, .. } | Unanswered::Failed(cause)) => bail!(cause),
        }
    }
}

/// Waits for a reply that the plugin works out in the background, and fetches its pages.
fn collect<T: DeserializeOwned>(ticket: Ticket) -> Result<T> {
    let (mut message, start) = (String::new(), Instant::now());
    loop {
        let Some(Page { text, is_last }) = ask(&Query::Collect(ticket)).map_err(Uncollected)?
        else {
            thread::sleep(start.elapsed() / 16);
            continue;
        };
        message += &text;
        if is_last {
            return match wire::reply_in(&message) {
                Some(Ok(answer)) => Ok(answer),
                Some(Err(Unanswered::Failed(cause))) => bail!(cause),
                _ => bail!("part of the plugin's reply was lost; ask again"),
            };
        }
    }
}

/// One round trip, with a job that is never created.
fn send<T: DeserializeOwned>(query: &Query) -> Result<Result<T, Unanswered>> {
    let script = wire::script(query)?;
    warn_of_throttle(&setting("JobSubmitPlugins").unwrap_or_default());
    let mut sbatch = command("sbatch")?;
    sbatch.args(["--test-only", "--time=1", "--job-name=squota", "--chdir=/", "--export=NONE"]);
    let mut child = sbatch.stdin(Stdio::piped()).spawn().context("cannot run sbatch")?;
    // If sbatch gives up before it reads the script, what it prints says why.
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(script.as_bytes()));
    let output = child.wait_with_output()?;
    if let Some(reply) = wire::reply_in(&String::from_utf8_lossy(&output.stderr)) {
        return Ok(reply);
    }
    reached_controller(&output)?;
    let config = run("scontrol", &["show", "config"])?;
    let plugins = config.lines().find_map(|line| line.strip_prefix("JobSubmitPlugins"));
    // A configless host may have no slurm.conf to have told us.
    warn_of_throttle(plugins.unwrap_or_default());
    let mut plugins = plugins.unwrap_or_default().split([' ', ',', '/']);
    if !plugins.any(|plugin| plugin == "quota") {
        bail!(NoPlugin);
    }
    bail!("the query did not reach the quota plugin: {}", complaint(&output))
}

/// What a policy would change.
pub fn preview(texts: Texts) -> Result<Diff> {
    collect(ask(&Query::Diff(texts))?)
}

/// The standard output of a command that must succeed.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output = command(program)?.args(arguments).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        reached_controller(&output)?;
        bail!("{}", complaint(&output));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `None` if no controller answers promptly.
pub fn partitions() -> Option<Vec<String>> {
    listing(OPTIONAL_PATIENCE, "sinfo", &["--all", "--noheader", "--format=%R"])
        .filter(|names| !names.is_empty())
}

/// `None` unless slurmdbd answers.
pub fn accounts() -> Option<Vec<String>> {
    let names = listing(
        LIST_PATIENCE,
        "sacctmgr",
        &["--noheader", "--parsable2", "list", "account", "format=account"],
    );
    names.filter(|names| !names.is_empty())
}

pub fn reservations() -> Option<Vec<String>> {
    let lines = listing(LIST_PATIENCE, "scontrol", &["--oneliner", "show", "reservation"])?;
    let name = |line: &String| {
        Some(line.strip_prefix("ReservationName=")?.split_once(" StartTime=")?.0.into())
    };
    Some(lines.iter().filter_map(name).collect())
}

/// Whether `PrivateData` has this word.
pub fn is_private(what: &str) -> bool {
    let config = listing(LIST_PATIENCE, "scontrol", &["show", "config"]).unwrap_or_default();
    config.iter().any(|line| line.starts_with("PrivateData") && line.contains(what))
}

/// The lines of a command that succeeds in time.
fn listing(patience: Duration, program: &str, arguments: &[&str]) -> Option<Vec<String>> {
    conf_folder()?;
    // A file cannot fill up, as a pipe would while we wait.
    let mut printed = tempfile::tempfile().ok()?;
    let mut command = command(program).ok()?;
    command.args(arguments).stdout(printed.try_clone().ok()?);
    let mut child = command.stderr(Stdio::null()).spawn().ok()?;
    if !child.wait_timeout(patience).ok()?.is_some_and(|status| status.success()) {
        _ = child.kill().and_then(|()| child.wait());
        return None;
    }
    let mut text = String::new();
    printed.rewind().and_then(|()| printed.read_to_string(&mut text)).ok()?;
    Some(text.lines().filter(|line| !line.starts_with("CLUSTER: ")).map(str::to_owned).collect())
}

fn command(program: &str) -> Result<Command> {
    // Slurm's commands would wait a minute for the file to appear.
    if let Some(file) = named_conf_file() {
        fs::metadata(&file).with_context(|| format!("SLURM_CONF names {}", file.display()))?;
    }
    let mut command = Command::new(program);
    // People set these to taste, and they would filter or reshape what we parse.
    for (name, _) in env::vars_os() {
        if ["SQUEUE_", "SINFO_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    if let Some(cluster) = CLUSTER.get() {
        command.env("SLURM_CLUSTERS", cluster).env_remove("SBATCH_CLUSTERS");
    }
    command.env("SLURM_BITSTR_LEN", "0");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

fn reached_controller(output: &Output) -> Result<()> {
    let complaint = complaint(output);
    if complaint.contains("Unable to contact slurm controller") {
        bail!(Unreachable(""));
    }
    if let Some(cluster) = CLUSTER
        .get()
        .filter(|_| complaint.contains("SLURM_CLUSTERS") || complaint.contains("--cluster"))
    {
        bail!(
            "cannot reach cluster {}: slurmdbd does not know it, or does not answer",
            plain(cluster)
        );
    }
    if complaint.contains("configuration source") || complaint.contains("configuration file") {
        bail!(Unreachable(": no usable slurm.conf; set SLURM_CONF"));
    }
    Ok(())
}

/// What a command said on failing, as one line.
fn complaint(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let lines = text.lines().map(|line| line.split_once("error: ").map_or(line, |(_, rest)| rest));
    lines.collect::<Vec<_>>().join("; ")
}
