//! The command line, which is also the source of the man page and the completions.

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};

/// Show usage against the cluster's job limits, learn why a job waits, and manage rules
///
/// With no command, shows each limit that applies to you, how much of it you use, and the line of
/// the policy that it comes from.
#[derive(Parser)]
#[command(name = "squota", version, disable_help_flag = true, max_term_width = 100)]
#[command(subcommand_value_name = "COMMAND")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    pub usage: UsageArgs,

    /// Ask this cluster, which slurmdbd must know
    #[arg(short = 'M', long = "clusters", alias = "cluster", global = true, display_order = 89)]
    #[arg(value_name = "CLUSTER", value_parser = one_cluster)]
    pub cluster: Option<String>,

    /// Print JSON
    #[arg(long, global = true, display_order = 90)]
    pub json: bool,

    /// Leave out the header line
    #[arg(short = 'h', long, global = true, display_order = 91)]
    pub noheader: bool,

    /// Print help
    #[arg(long, global = true, action = ArgAction::Help, display_order = 92)]
    help: Option<bool>,
}

/// Of several, sbatch would pick the one that could start a job first.
fn one_cluster(name: &str) -> Result<String, &'static str> {
    let is_one = !name.is_empty() && !name.contains(',') && !name.eq_ignore_ascii_case("all");
    is_one.then(|| name.to_owned()).ok_or("name one cluster at a time")
}

#[derive(Args, Default, PartialEq)]
pub struct UsageArgs {
    /// Show these users, by name or id
    #[arg(short, long, alias = "users", value_name = "USER,...", value_delimiter = ',')]
    pub user: Vec<String>,

    /// Show the pools of these Unix groups
    #[arg(short, long, value_name = "GROUP,...", value_delimiter = ',')]
    pub group: Vec<String>,

    /// Show the pools of these accounts
    #[arg(short = 'A', long, value_name = "ACCOUNT,...", value_delimiter = ',')]
    pub account: Vec<String>,

    /// Show only the limits that bind in these partitions
    #[arg(short, long, value_name = "PARTITION,...", value_delimiter = ',')]
    pub partition: Vec<String>,

    /// Show every user, group and account that has jobs
    #[arg(short, long, conflicts_with_all = ["user", "group", "account", "me"])]
    pub all: bool,

    /// Show yourself (the default)
    #[arg(long)]
    pub me: bool,

    /// Split the usage of each group and account by user
    #[arg(long)]
    pub members: bool,
}

#[derive(Subcommand)]
pub enum Command {
    Why(crate::why::Options),
    /// Report every fault in a policy
    ///
    /// Needs no cluster. With one, also warns of unknown users, groups, partitions, QOS, accounts,
    /// reservations, GPU types, GRES and licences. Exits 1 if the plugin would not load the file.
    Check {
        /// The policy to check [default: the one beside slurm.conf]
        file: Option<PathBuf>,
    },
    /// Show who a policy would lock out, and which jobs it would block or unblock now
    ///
    /// Needs root, SlurmUser or an operator. It changes nothing.
    Diff {
        /// The policy to compare with the one in force
        file: PathBuf,
    },
    Replay(crate::replay::Options),
    Web(crate::web::Options),
    /// List, set and delete partition rules
    #[command(subcommand)]
    Rule(RuleCommand),
    /// Give, list and revoke exceptions to the policy that end by themselves
    #[command(subcommand)]
    Grant(crate::grant::Command),
    /// Print a Maui or JSON policy as TOML
    Convert {
        /// A .cfg or .json file
        file: PathBuf,
    },
    /// Print usage, limits, verdict counts, timings and policy health for Prometheus
    Metrics,
    /// Unblock every job that the plugin has left blocked, and keep the holds that people set
    ///
    /// Works once the plugin is removed or the policy says on_limit = "audit". Needs root or
    /// SlurmUser.
    ReleaseAll,
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Generate {
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum RuleCommand {
    /// List the rules in force, automatic ones too
    List {
        /// Show only the rule that applies to this user in each partition
        #[arg(short, long)]
        user: Option<String>,

        /// Show only these partitions
        #[arg(short, long, value_name = "PARTITION,...", value_delimiter = ',')]
        partition: Vec<String>,
    },
    /// Add a rule, or change some of its limits
    ///
    /// A new rule for a user or group starts from the limits that applied to them before.
    Set {
        #[command(flatten)]
        target: RuleTarget,

        /// Such as gpus=4, jobs=2,8 (soft,hard), gpus:a100=1, time=12h, cpus=unlimited or note=TEXT
        #[arg(value_name = "LIMIT=VALUE")]
        settings: Vec<String>,
    },
    /// Take users out of a partition's rules
    Delete {
        #[command(flatten)]
        target: RuleTarget,
    },
}

#[derive(Args)]
pub struct RuleTarget {
    /// The partitions, each counted separately
    #[arg(short, long, required = true, value_name = "PARTITION,...", value_delimiter = ',')]
    pub partition: Vec<String>,

    /// Users, @groups, or '*' for everyone else
    #[arg(
        short,
        long,
        alias = "user",
        required = true,
        value_name = "USER,...",
        value_delimiter = ','
    )]
    pub users: Vec<String>,

    /// Go ahead even if it locks someone out, names someone unknown, or cannot be previewed
    #[arg(short, long)]
    pub force: bool,

    /// Print the effect and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,

    /// Edit this file, with no need of a cluster, and not the policy beside slurm.conf
    #[arg(long)]
    pub file: Option<PathBuf>,
}
