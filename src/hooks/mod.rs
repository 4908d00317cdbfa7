//! One file for each moment at which Slurm calls us, in the order in which a job meets them.

mod begin;
mod create;
mod cycle;
mod end;
mod modify;
mod place;
mod refusal;
mod submit;

pub use begin::{begin, stop_unchecked};
pub use create::{announce, create};
pub use cycle::cycle;
pub use end::end;
pub use modify::modify;
pub use place::{Placing, place};
pub use submit::submit;
