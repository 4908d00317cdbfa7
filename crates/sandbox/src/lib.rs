//! A private, real Slurm cluster in a temporary folder, listening on loopback only.
//!
//! ```no_run
//! use quota_sandbox::Cluster;
//!
//! let cluster = Cluster::with_policy("[user.'*']\njobs = 1");
//! let alice = cluster.user("alice");
//!
//! let first = alice.sbatch("-n2").accepted();
//! alice.sbatch("-n2").refused("QuotaUserJobs").says("the hard limit is 1");
//!
//! first.finish();
//! alice.sbatch("-n2").accepted().wait_for_state("RUNNING");
//! ```
//!
//! Start from [`Cluster::builder`], act as a [`User`], check the [`Output`], and follow the [`Job`].
//! Whatever goes wrong panics; a failed wait or assertion shows the queue and the controller's log.
//! Daemons, jobs and folder go when the cluster is dropped or its process dies, however it dies.
//!
//! # The default cluster
//!
//! | | |
//! |---|---|
//! | Nodes | `n1` to `n4`, each with 8 CPUs, 16000 MB, 10000 MB of temporary disk and 2 GPUs (`gpu:a100`) |
//! | Partitions | `batch` (the default) and `gpu`, both of all nodes, with no time limit |
//! | Selection | `select/cons_tres`, `CR_CPU_Memory`, `DefMemPerCPU=100` |
//! | Users | `alice` and `bob` in group `phys`; `carol` and `dave` in `chem`; `erin` in `bio`, and in `phys` as a secondary group |
//!
//! The users exist only for the cluster's own processes, through `libnss_wrapper`. Acting as one
//! needs root; [`Cluster::admin`] does not.
//!
//! # Environment
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `SLURM_PREFIX` | Where Slurm is installed | `/usr` |
//! | `QUOTA_BUILD_DIR` | Where the plugins and `squota` are, under cargo's names or the final ones | `target/release` |
//! | `QUOTA_FAULTY_PLUGIN` | The plugin built with `--features fault-injection` | `target/faulty/job_submit_quota.so` |

mod accounts;
mod builder;
mod cluster;
mod controller;
mod daemons;
mod database;
mod install;
mod job;
mod keeper;
mod output;
mod ports;
mod slurm_conf;
mod user;

pub use builder::Builder;
pub use cluster::Cluster;
pub use controller::Controller;
pub use install::{built, faulty_plugin, slurm_plugin_dir, slurm_prefix, slurm_version};
pub use job::{Job, QueueEntry};
pub use output::Output;
pub use user::{Background, User};
