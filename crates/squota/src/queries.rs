//! The commands that put one question to the plugin and show its answer.

use std::path::Path;

use anyhow::{Result, bail};
use nix::unistd::getuid;
use quota_policy::file;
use quota_policy::grant::Holder;
use quota_policy::limit::Scope;
use quota_policy::subset::Area;
use quota_protocol::answer::{Backlog, PoolReport, RuleRow, Usage};
use quota_protocol::query::{Query, Selection};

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
        members: args.members,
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

/// A pool as a row names it.
pub struct PoolName {
    pub scope: Scope,
    pub name: Option<String>,
    pub area: Option<Area>,
}

/// With its members and its first `jobs` jobs.
pub fn pool(PoolName { scope, name, area }: PoolName, jobs: usize) -> Result<PoolReport> {
    let holder = match (scope, name) {
        (Scope::User, Some(name)) => Some(Holder::User(names::uid(&name)?)),
        (Scope::Group, Some(name)) => Some(Holder::Group(names::group(&name)?.id)),
        (Scope::Account, Some(name)) => Some(Holder::Account(name.to_lowercase())),
        (Scope::Total, _) => None,
        _ => bail!("a pool is a user's, a group's, an account's or everyone's"),
    };
    slurm::ask(&Query::Pool { holder, area, jobs })
}

/// With the first `jobs` jobs of each group.
pub fn blocked(user: Option<&str>, jobs: usize) -> Result<Backlog> {
    slurm::ask(&Query::Blocked { user: user.map(names::uid).transpose()?, jobs })
}
