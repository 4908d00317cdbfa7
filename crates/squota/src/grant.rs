//! `squota grant`.

use anyhow::{Error, Result, bail};
use clap::{ArgGroup, Args, Subcommand};
use quota_policy::grant::{GrantId, Holder};
use quota_protocol::answer::{GrantRow, area_of};
use quota_protocol::grant::{GrantList, GrantRequest, Granted};
use quota_protocol::query::Query;
use quota_protocol::time;

use crate::output::{Output, to_stderr};
use crate::{names, show, slurm};

#[derive(Subcommand)]
pub enum Command {
    /// Override limits of a user, a group or an account until a time
    ///
    /// Needs root, SlurmUser or an operator. The controller keeps the grant, and the policy file is
    /// not changed. At its end, no running job is touched.
    Add(Box<AddArgs>),
    /// List the grants in force: all of them for an operator, and otherwise your own
    List,
    /// End a grant now
    Revoke {
        /// As `squota grant list` shows it
        id: GrantId,
    },
}

#[derive(Args, Default)]
#[command(group = ArgGroup::new("holder").required(true), group = ArgGroup::new("area"))]
pub struct AddArgs {
    /// For this user, by name or id
    #[arg(short, long, group = "holder")]
    pub user: Option<String>,

    /// For the pool of this Unix group
    #[arg(short, long, group = "holder")]
    pub group: Option<String>,

    /// For the pool of this account
    #[arg(short = 'A', long, group = "holder")]
    pub account: Option<String>,

    /// Override their limits in this partition, and not the cluster-wide ones
    #[arg(short, long, group = "area")]
    pub partition: Option<String>,

    /// Likewise in this QOS of the policy
    #[arg(short, long, group = "area")]
    pub qos: Option<String>,

    /// Likewise in this subset of the policy
    #[arg(long, group = "area")]
    pub subset: Option<String>,

    /// Such as cpus=128, jobs=2,8 (soft,hard), gpus:a100=4, time=7d or memory=unlimited
    #[arg(required = true, value_name = "LIMIT=VALUE")]
    pub settings: Vec<String>,

    /// When it ends, as sbatch --begin takes it: now+4days, tomorrow, 2030-01-31T18:00
    #[arg(long, value_name = "TIME")]
    pub until: String,

    /// Why, such as a ticket's number. Its holder can read it.
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,

    /// Print what it would do to the queue, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
}

pub fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Add(args) => {
            let granted = add(&args)?;
            granted.warnings.iter().for_each(|it| to_stderr(&format!("squota: warning: {it}\n")));
            out.report(&granted, show::granted)
        }
        Command::List => {
            let list = list()?;
            out.report(&list, |list| show::grants(&list.grants, out.header))?;
            list.fault.map_or(Ok(()), |fault| bail!(fault))
        }
        Command::Revoke { id } => {
            out.report(&revoke(id)?, |it| format!("Revoked {}.\n", show::grant(it)))
        }
    }
}

pub fn add(args: &AddArgs) -> Result<Granted> {
    let (holder, name) = match (&args.user, &args.group, &args.account) {
        (Some(user), None, None) => names::user(user).map(|it| (Holder::User(it.id), it.name))?,
        (None, Some(group), None) => {
            names::group(group).map(|it| (Holder::Group(it.id), it.name))?
        }
        (None, None, Some(name)) if !name.is_empty() && !name.contains([',', '*']) => {
            (Holder::Account(name.to_lowercase()), name.to_lowercase())
        }
        _ => bail!("a grant is for one user, one group or one account"),
    };
    let qos = args.qos.as_deref().map(str::to_lowercase);
    slurm::ask(&Query::Grant(GrantRequest {
        holder,
        name,
        area: area_of([&args.partition, &qos, &args.subset]),
        settings: args.settings.clone(),
        until: time::parse(&args.until).map_err(Error::msg)?,
        note: args.note.clone().filter(|note| !note.is_empty()),
        dry_run: args.dry_run,
    }))
    .map_err(in_doubt)
}

pub fn list() -> Result<GrantList> {
    slurm::ask(&Query::Grants)
}

pub fn revoke(id: GrantId) -> Result<GrantRow> {
    slurm::ask(&Query::Revoke(id)).map_err(in_doubt)
}

/// To ask again could give a grant twice.
fn in_doubt(error: Error) -> Error {
    match error.is::<slurm::Uncollected>() {
        true => Error::msg(
            "the controller took the request, but its reply was lost; \
             `squota grant list` shows whether it was carried out",
        ),
        false => error,
    }
}
