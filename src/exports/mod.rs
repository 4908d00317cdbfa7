//! The symbols that slurmctld looks for.
//!
//! Slurm passes valid pointers, holds its locks for the length of a hook, and frees the message.
//! No panic leaves these files: see [`crate::guard`].

mod burst_buffer;
mod job_submit;
