//! Slurm behind safe types.
//!
//! [`Read`] and [`Write`] prove that Slurm's locks are held. A record is borrowed from one of them,
//! and can be changed only through a `Write`.

pub mod accounting;
pub mod attach;
mod cluster;
mod controller;
mod convert;
mod descriptor;
mod identity;
mod locks;
pub mod log;
mod record;
mod record_mut;
mod reply;
mod request;
pub mod site_plugin;

pub use controller::{
    GLOBAL_FAULT, changes, config_folder, is_listed, now, state_folder, uses_slurmdbd,
};
pub use descriptor::{Descriptor, Submission};
pub use identity::uses_client_ids;
pub use locks::{Read, Write, in_control, with_read_lock, with_write_lock};
pub use record::{BATCH, Phase, Record, View, id_of};
pub use record_mut::RecordMut;
pub use reply::{Refuse, Reply};

#[allow(non_camel_case_types, non_upper_case_globals, dead_code, clippy::all)]
#[allow(clippy::undocumented_unsafe_blocks)]
pub mod ffi {
    include!(concat!(env!("OUT_DIR"), "/shim.rs"));
}
