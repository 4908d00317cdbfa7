//! The measurements, a file for each subject.

pub mod arrays;
mod chart;
pub mod governor;
pub mod growth;
pub mod history;
pub mod hook;
pub mod memory;
pub mod queries;
pub mod retry;
pub mod scheduling;
pub mod shapes;
pub mod starts;
pub mod submit;
pub mod trace;
pub mod web;
mod workload;
