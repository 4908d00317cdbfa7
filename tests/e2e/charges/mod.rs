//! What a job is charged, against what Slurm gives it.

mod differential;
mod meter;
mod requests;
mod sites;
