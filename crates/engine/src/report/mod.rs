//! `squota`'s questions, answered from the engine's own counters and verdicts.

mod cost;
mod cursor;
mod diff;
mod metrics;
mod privacy;
mod reporter;
mod row;
mod rule_list;
mod tally;
mod usage;
mod why;

pub use cost::Cost;
pub use diff::Preview;
pub use reporter::{Private, Progress, Reporter, Viewer, unnamed};
pub use rule_list::RuleList;
pub use tally::Tally;
