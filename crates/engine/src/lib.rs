//! Usage, the check against limits, whose turn it is, messages and reports.
//!
//! The engine has no Slurm, no clock and no threads. Its caller tells it of jobs and of the time,
//! asks it for verdicts, and carries out the [`Change`]s that it plans.
#![forbid(unsafe_code)]

mod agenda;
pub mod array;
mod change;
mod check;
mod choice;
pub mod cluster;
pub mod constraint;
mod counter;
mod engine;
pub mod job;
mod judge;
mod line;
mod message;
mod plan;
mod pools;
mod queue;
pub mod report;
pub mod request;
mod review;
mod room;
mod set_aside;
mod size;
mod sizing;
mod spare;
mod start;
mod submit;
mod verdict;

pub use change::Change;
pub use engine::Engine;
pub use start::{Clearance, Fit};
pub use submit::{Decision, Manner};
pub use verdict::Verdict;
