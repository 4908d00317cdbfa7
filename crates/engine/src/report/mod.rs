//! `squota`'s questions, answered from the engine's own counters and verdicts.

mod backlog;
mod contest;
mod cost;
mod cursor;
mod diff;
mod grants;
mod job_list;
mod members;
mod metrics;
mod privacy;
mod projection;
mod reporter;
mod row;
mod rule_list;
mod tally;
mod tasks;
mod usage;
mod why;

pub use cost::Cost;
pub use diff::{Preview, Proposal};
pub use reporter::{Private, Progress, Reporter, Viewer, unnamed};
pub use rule_list::RuleList;
pub use tally::Tally;
