//! The product on a real Slurm, a module for each feature. `make test` builds what these need;
//! `make e2e ONLY=name` runs some of them.

mod charges;
mod fairness;
mod faults;
mod holding;
mod identity;
mod limits;
mod narrowing;
mod races;
mod rules;
mod spank;
mod squota_changes;
mod squota_reports;
mod storm;
mod unhooked;
mod untrusted;
mod updates;
