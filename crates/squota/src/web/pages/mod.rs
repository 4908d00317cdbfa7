//! A file for each page, and for what several of them show.

mod amount_table;
mod amounts;
mod bars;
pub mod edit;
pub mod grants;
mod jobs;
pub mod limits;
pub mod lookup;
pub mod offers;
mod policy;
pub mod pool;
pub mod replay;
pub mod rules;
pub mod usage;
pub mod waiting;
pub mod why;
