//! The measurements, a file for each subject.

mod chart;
pub mod governor;
pub mod history;
pub mod hook;
pub mod memory;
pub mod queries;
pub mod replay;
pub mod retry;
pub mod scheduling;
pub mod shapes;
pub mod submit;
pub mod subsets;
pub mod web;
mod workload;
