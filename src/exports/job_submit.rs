//! What every plugin exports, and the two hooks of a job_submit plugin.

use std::ffi::{c_char, c_int};

use crate::slurm::{Descriptor, Read, Reply, Write, ffi, id_of};
use crate::{guard, hooks, lifetime};

#[unsafe(export_name = "plugin_name")]
static NAME: [u8; 25] = *b"Hard and soft job limits\0";

#[unsafe(export_name = "plugin_type")]
static TYPE: [u8; 17] = *b"job_submit/quota\0";

#[unsafe(export_name = "plugin_version")]
static VERSION: u32 = ffi::SQ_VERSION;

#[unsafe(no_mangle)]
extern "C" fn init() -> c_int {
    // Refusing to load would stop slurmctld. A plugin that did not start refuses jobs instead.
    guard::report_panics();
    guard::run("start-up", lifetime::load);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fini() {
    if guard::run("shutdown", lifetime::unload) == Some(lifetime::Unloaded::Removed) {
        // SAFETY: Slurm drops a job_submit plugin only in a reconfigure, under all its write locks.
        let mut slurm = unsafe { Write::in_hook() };
        guard::run("removal", || lifetime::leave_jobs(&mut slurm));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn job_submit(
    descriptor: *mut ffi::sq_descriptor,
    caller: u32,
    message: *mut *mut c_char,
) -> c_int {
    // SAFETY: Slurm holds at least its read locks, and this thread alone has the descriptor.
    let (slurm, descriptor) = unsafe { (Read::in_hook(), Descriptor::new(descriptor)) };
    let reply = guard::run("job_submit", || hooks::submit(slurm, descriptor, caller));
    // SAFETY: the slot holds NULL or a string from Slurm's allocator.
    unsafe { reply.unwrap_or_else(Reply::internal_error).send(message) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn job_modify(
    update: *mut ffi::sq_descriptor,
    job: *mut ffi::sq_job,
    caller: u32,
    #[cfg(slurm_23_02)] message: *mut *mut c_char,
) -> c_int {
    // SAFETY: Slurm holds the job write lock, and this thread alone has the descriptor.
    let (mut slurm, update, id) =
        unsafe { (Write::in_hook(), Descriptor::new(update), id_of(job)) };
    let reply = guard::run("job_modify", || hooks::modify(&mut slurm, &update, id, caller));
    let reply = reply.unwrap_or_else(Reply::internal_error);
    #[cfg(slurm_23_02)]
    // SAFETY: as for `job_submit`.
    let code = unsafe { reply.send(message) };
    #[cfg(not(slurm_23_02))]
    let code = reply.log();
    // Without slurmdbd, Slurm fails a change of partition with whatever errno it finds.
    nix::errno::Errno::clear();
    code
}
