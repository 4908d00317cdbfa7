//! `squota`'s questions, answered from the engine's own counters and verdicts.

mod diff;
mod metrics;
mod privacy;
mod reporter;
mod row;
mod rule_list;
mod usage;
mod why;

pub use diff::Preview;
pub use reporter::{Private, Reporter, Viewer};
