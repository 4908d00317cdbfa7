//! What a policy says: its model, whom each part applies to, and the three file formats.
#![forbid(unsafe_code)]

pub mod file;
pub mod grant;
pub mod identity;
pub mod limit;
pub mod lockout;
pub mod policy;
pub mod rules;
pub mod subset;

pub type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
