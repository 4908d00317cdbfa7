//! The product on a real Slurm, a module for each feature. `make test` builds what these need;
//! `make e2e ONLY=name` runs some of them.

mod arrays;
mod attaching;
mod backfill_pauses;
mod blocking;
mod borrowing;
mod charges;
mod checker;
mod differential;
mod faults;
mod grants;
mod heterogeneous;
mod identity;
mod large_queries;
mod limits;
mod monitoring;
mod node_ranges;
mod not_ready;
mod partition_choice;
mod policy_changes;
mod queued;
mod races;
mod replay;
mod requeues;
mod rules;
mod scenes;
mod site;
mod slurm_events;
mod spank;
mod squota_changes;
mod squota_reports;
mod starting;
mod storm;
mod subsets;
mod turns;
mod untrusted;
mod updates;
mod upgrade;
mod web;
mod why;

use quota_sandbox::{Builder, Cluster, slurm_version};

/// Without slurmdbd, 23.11 and 24.05 try jobs only in backfill.
fn with_main_scheduler() -> Builder {
    let plan = Cluster::builder();
    if matches!(slurm_version(), (23, 11) | (24, 5)) { plan.slurmdbd() } else { plan }
}

/// A number from the environment, which makes a random test longer or gives it another seed.
fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}
