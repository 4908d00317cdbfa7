//! Shows slurm-quota usage and manages its rules.
#![forbid(unsafe_code)]

mod check;
mod cli;
mod convert;
mod diagnostics;
mod generate;
mod grant;
mod metrics;
mod names;
mod output;
mod parallel;
mod queries;
mod release;
mod replay;
mod rule;
mod show;
mod slurm;
mod source;
mod web;
mod why;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use cli::{Cli, Command, RuleCommand, UsageArgs};
use output::{Output, Reported};

/// Large policies and reports are many small allocations, in which glibc's allocator spends a third of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if !error.is::<Reported>() {
                output::to_stderr(&format!("squota: error: {error:#}\n"));
            }
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let out = Output { json: cli.json, header: !cli.noheader };
    cli.cluster.into_iter().for_each(slurm::choose_cluster);
    let Some(command) = cli.command else { return queries::usage(cli.usage, out) };
    ensure!(cli.usage == UsageArgs::default(), "give a command's options after the command");
    match command {
        Command::Why(options) => why::run(options, out),
        Command::Grant(command) => grant::run(command, out),
        Command::Check { file } => check::run(file, out),
        Command::Diff { file } => queries::diff(&file, out),
        Command::Rule(RuleCommand::List { user, partition }) => {
            queries::rules(user, partition, out)
        }
        Command::Rule(RuleCommand::Set { target, settings }) => rule::set(&target, &settings, out),
        Command::Rule(RuleCommand::Delete { target }) => rule::delete(&target, out),
        Command::Replay(options) => replay::run(options, out),
        Command::Web(options) => web::run(options, out),
        Command::Convert { file } => convert::run(&file, out),
        Command::Metrics => metrics::run(out),
        Command::ReleaseAll => release::run(out),
        Command::Generate { folder } => generate::run(&folder),
    }
}
