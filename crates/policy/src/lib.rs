//! The policy, the ledger of usage and the one decision. Nothing here touches Slurm.
#![forbid(unsafe_code)]

pub mod file;
pub mod identity;
pub mod limit;
pub mod policy;

pub type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
