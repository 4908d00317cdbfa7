//! `job_submit/quota`. slurmctld loads it as a job_submit plugin, and it then attaches itself as
//! the burst buffer plugin, which is the one kind that Slurm asks as a job starts.
//!
//! `unsafe` is in [`exports`] and [`slurm`] only.

mod accounts;
mod apply;
mod exports;
mod fitting;
mod governor;
mod grants;
mod guard;
mod hooks;
mod lifetime;
mod names;
mod plugin;
mod query;
mod replies;
mod slurm;
mod state;
mod stats;
mod sweep;
mod tracker;
mod undo;
mod upgrade;
