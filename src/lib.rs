//! `job_submit/quota`: the symbols that slurmctld looks for.
//!
//! Slurm passes valid pointers, holds its locks for the length of a hook, and frees the message.
//! No panic leaves this file: see [`guard`].

mod flights;
mod governor;
mod guard;
mod orders;
mod plugin;
mod previews;
mod query;
mod slurm;
mod state;
mod stats;
mod submit;
mod sweep;
mod tracker;
mod update;

use std::ffi::{c_char, c_int};

use slurm::{Descriptor, Read, RecordMut, Reply, Write, ffi};

#[unsafe(export_name = "plugin_name")]
static NAME: [u8; 25] = *b"Hard and soft job limits\0";

#[unsafe(export_name = "plugin_type")]
static TYPE: [u8; 17] = *b"job_submit/quota\0";

#[unsafe(export_name = "plugin_version")]
static VERSION: u32 = ffi::SQ_VERSION;

#[unsafe(no_mangle)]
extern "C" fn init() -> c_int {
    // Refusing to load would stop slurmctld. Without its threads the plugin refuses jobs instead.
    guard::report_panics();
    guard::run("start-up", plugin::start);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fini() {
    guard::run("shutdown", plugin::stop);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn job_submit(
    descriptor: *mut ffi::sq_descriptor,
    caller: u32,
    message: *mut *mut c_char,
) -> c_int {
    // SAFETY: Slurm holds at least its read locks, and this thread alone has the descriptor.
    let (slurm, descriptor) = unsafe { (Read::in_hook(), Descriptor::new(descriptor)) };
    let reply = guard::run("job_submit", || match plugin::vet(slurm, &descriptor) {
        Ok(()) => submit::judge(slurm, descriptor, caller),
        Err(refusal) => refusal,
    });
    // SAFETY: the slot holds NULL or a string from Slurm's allocator.
    unsafe { reply.unwrap_or_else(Reply::internal_error).send(message) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn job_modify(
    update: *mut ffi::sq_descriptor,
    job: *mut ffi::sq_job,
    caller: u32,
    message: std::mem::MaybeUninit<*mut *mut c_char>,
) -> c_int {
    // SAFETY: Slurm holds the job write lock, and this thread alone has the descriptor.
    let (slurm, update, job) =
        unsafe { (Write::in_hook(), Descriptor::new(update), RecordMut::new(job)) };
    let reply = guard::run("job_modify", || {
        guard::inject_fault("update");
        update::judge(slurm, update, job, caller)
    });
    let reply = reply.unwrap_or_else(Reply::internal_error);
    let code = match ffi::SQ_MODIFY_HAS_MESSAGE {
        0 => reply.log(),
        // SAFETY: this version passes the fourth argument, which is as for `job_submit`.
        _ => unsafe { reply.send(message.assume_init()) },
    };
    // Without slurmdbd, Slurm fails a change of partition with whatever errno it finds.
    nix::errno::Errno::clear();
    code
}
