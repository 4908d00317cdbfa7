//! The engine with no Slurm: a small scheduler and a clock stand in for it.

mod conversion;
mod fitting;
mod grants;
mod properties;
mod reports;
mod resources;
mod soft_limits;
mod submissions;
mod subsets;
mod turns;
mod world;
