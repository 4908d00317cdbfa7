//! What a job is charged, against what Slurm gives it.

mod differential;
mod meter;
mod narrowing;
mod requests;
mod sites;
