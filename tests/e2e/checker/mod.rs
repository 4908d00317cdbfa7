//! Judges a cluster by what Slurm itself shows. It shares no code with the plugin.

mod limit;
mod record;
mod waiting;

pub use limit::{Amount, Charge, Limit, Peaks};
pub use record::{Record, numbers_in};
pub use waiting::{Excuse, Snapshot};
