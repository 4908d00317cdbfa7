//! What `squota` and the plugin say to each other: queries and answers, and the tokens and markers
//! that the plugin leaves on jobs.
#![forbid(unsafe_code)]

pub mod allowance;
pub mod answer;
pub mod grant;
mod job_id;
pub mod marker;
pub mod packing;
pub mod query;
mod text;
pub mod tickets;
pub mod time;
pub mod token;
pub mod wire;

pub use job_id::JobId;
pub use text::plain;
