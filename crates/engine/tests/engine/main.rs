//! The engine with no Slurm: a small scheduler and a clock stand in for it.

mod fitting;
mod properties;
mod resources;
mod soft_limits;
mod submissions;
mod subsets;
mod turns;
mod world;
