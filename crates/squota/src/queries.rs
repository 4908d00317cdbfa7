//! The commands that put one question to the plugin and show its answer.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::unistd::getuid;
use quota_policy::file;
use quota_protocol::JobId;
use quota_protocol::answer::{RuleRow, Usage, Why};
use quota_protocol::query::{Query, Selection};
use serde::Serialize;

use crate::cli::UsageArgs;
use crate::output::Output;
use crate::{diagnostics, names, show, slurm};

pub fn usage(args: UsageArgs, out: Output) -> Result<()> {
    let me = args.me.then(|| Ok(getuid().as_raw()));
    let selection = Selection {
        users: args.user.iter().map(|name| names::uid(name)).chain(me).collect::<Result<_>>()?,
        groups: args.group.iter().map(|name| names::group(name)).collect::<Result<_>>()?,
        accounts: args.account,
        partitions: args.partition,
        all: args.all,
    };
    let usage: Usage = slurm::ask(&Query::Usage(selection))?;
    out.report(&usage, |usage| show::usage(usage, out.header))
}

pub fn rules(user: Option<String>, partitions: Vec<String>, out: Output) -> Result<()> {
    let user = user.as_deref().map(names::uid).transpose()?;
    let rules: Vec<RuleRow> = slurm::ask(&Query::Rules { user, partitions })?;
    out.report(&serde_json::json!({ "rules": rules }), |_| show::rules(&rules, out.header))
}

pub fn diff(path: &Path, out: Output) -> Result<()> {
    let loaded = file::load(path);
    diagnostics::sound(&loaded)?;
    out.report(&slurm::preview(loaded.texts)?, show::diff)
}

/// Slurm's word on a job, and ours.
#[derive(Serialize)]
pub struct JobReport {
    /// As `squeue` shows it.
    pub job: String,
    pub state: String,
    pub reason: String,
    #[serde(flatten)]
    pub why: Why,
}

pub fn why(job: &str, out: Output) -> Result<()> {
    let well_formed = job.starts_with(|c: char| c.is_ascii_digit())
        && job.chars().all(|c| c.is_ascii_digit() || "_+[]-,:%".contains(c));
    ensure!(well_formed, "`{job}` is not a job id");
    // What squeue prints for an array's waiting tasks, 7_[3-9%2], it does not take back.
    let id = job.split_once("_[").map_or(job, |(array, _)| array);
    let arguments = ["--noheader", "--all", "--states=all", "--format=%A|%i|%T|%r", "--jobs", id];
    let listed = match slurm::run("squeue", &arguments) {
        Err(error) if error.to_string().contains("Invalid job id") => String::new(),
        listed => listed?,
    };
    let records =
        listed.lines().filter_map(|line| line.splitn(4, '|').collect::<Vec<_>>().try_into().ok());
    let waiting_first = |[_, _, state, _]: &[&str; 4]| (*state != "PENDING", *state != "RUNNING");
    let [record, shown, state, reason] =
        records.min_by_key(waiting_first).with_context(|| format!("there is no job {job}"))?;
    let why: Option<Why> = slurm::ask(&Query::Why(JobId(record.parse()?)))?;
    let [job, state, reason] = [shown, state, reason].map(str::to_owned);
    out.report(&JobReport { job, state, reason, why: why.unwrap_or_default() }, show::why)
}
