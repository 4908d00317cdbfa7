//! Usage, the check against limits, whose turn it is, messages and reports.
//!
//! The engine has no Slurm, no clock and no threads. Its caller tells it of jobs and of the time,
//! asks it for verdicts, and carries out the [`Change`]s that it plans.
#![forbid(unsafe_code)]

mod accounts;
mod agenda;
mod ample;
pub mod array;
mod attempt;
mod change;
mod check;
mod choice;
pub mod cluster;
pub mod constraint;
mod counter;
mod engine;
mod forecast;
mod grants;
pub mod job;
mod judge;
pub mod ledger;
mod line;
mod message;
mod plan;
mod pools;
mod preemption;
mod queue;
pub mod report;
pub mod request;
pub mod resources;
mod review;
mod room;
mod set_aside;
mod sharing;
mod size;
mod sizing;
mod spare;
mod start;
mod steering;
mod submit;
mod verdict;

pub use attempt::Place;
pub use change::Change;
pub use engine::Engine;
pub use pools::Ancestors;
pub use start::Clearance;
pub use steering::Fit;
pub use submit::{Decision, Manner};
pub use verdict::Verdict;
