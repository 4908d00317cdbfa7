//! slurm-quota.
