//! The policy, the ledger of usage and the one decision. Nothing here touches Slurm.
#![forbid(unsafe_code)]

pub mod array;
pub mod charge;
pub mod cluster;
pub mod engine;
pub mod file;
pub mod identity;
pub mod job;
pub mod limit;
pub mod marker;
pub mod policy;
pub mod report;
pub mod request;
pub mod rules;
pub mod token;

pub type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
