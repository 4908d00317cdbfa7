//! The hooks of a burst buffer plugin. Each goes on to the site's own plugin, if it has one.
//!
//! Slurm holds one mutex of its own around every call, and the job write lock around those in which
//! we act.

use std::ffi::{c_char, c_int, c_void};

use crate::guard;
use crate::hooks::{self, Placing};
use crate::slurm::{Descriptor, Reply, Write, ffi, id_of, now, site_plugin};

type Job = *mut ffi::sq_job;
type Text = *mut c_char;

const SUCCESS: c_int = 0;
const ERROR: c_int = -1;

/// Answers of `bb_p_job_test_stage_in` and its kin.
const DONE: c_int = 1;
const UNDER_WAY: c_int = 0;
const NOT_STARTED: c_int = -1;

/// Calls the site's function of this name, or gives what Slurm does with no plugin.
macro_rules! forward {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $default:expr) => {
        match site_plugin::function(stringify!($name)) {
            // SAFETY: Slurm calls both plugins' functions of one name alike, with these arguments.
            Some(function) => unsafe {
                let call: unsafe extern "C" fn($($type),*) -> $result = std::mem::transmute(function);
                call($($argument),*)
            },
            None => $default,
        }
    };
}

/// Exports hooks in which we have nothing to do.
macro_rules! pass_on {
    ($($(#[$cfg:meta])? $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $default:expr;)*) => {$(
        $(#[$cfg])?
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            forward!($name($($argument: $type),*) -> $result = $default)
        }
    )*};
}

pass_on! {
    bb_p_get_system_size() -> u64 = 0;
    bb_p_state_pack(uid: u32, buffer: *mut c_void, version: u16) -> c_int = SUCCESS;
    bb_p_reconfig() -> c_int = SUCCESS;
    bb_p_job_set_tres_cnt(job: Job, counts: *mut u64, locked: bool) -> () = ();
    bb_p_job_get_est_start(job: Job) -> libc::time_t = now() as libc::time_t;
    bb_p_job_try_stage_in(jobs: *mut c_void) -> c_int = SUCCESS;
    bb_p_job_test_post_run(job: Job) -> c_int = DONE;
    bb_p_job_test_stage_out(job: Job) -> c_int = DONE;
    bb_p_xlate_bb_2_tres_str(text: Text) -> Text = std::ptr::null_mut();
    #[cfg(not(slurm_23_02))]
    bb_p_get_status(count: u32, words: *mut Text) -> Text = std::ptr::null_mut();
    #[cfg(slurm_23_02)]
    bb_p_get_status(count: u32, words: *mut Text, uid: u32, gid: u32) -> Text = std::ptr::null_mut();
    #[cfg(not(slurm_23_02))]
    bb_p_run_script(name: Text, job: u32, count: u32, words: *mut Text, reply: *mut Text) -> c_int = SUCCESS;
    #[cfg(slurm_23_02)]
    bb_p_run_script(name: Text, job: u32, count: u32, words: *mut Text, info: *mut c_void, reply: *mut Text) -> c_int = SUCCESS;
    #[cfg(slurm_23_02)]
    // SAFETY: Slurm passes a string, and frees the copy.
    bb_p_build_het_job_script(script: Text, offset: u32) -> Text = unsafe { ffi::sq_copy_text(script) };
}

/// With `first`, Slurm has just loaded its jobs. Otherwise a scheduling cycle is about to begin.
#[unsafe(no_mangle)]
unsafe extern "C" fn bb_p_load_state(first: bool) -> c_int {
    // SAFETY: Slurm holds the job write lock.
    let mut slurm = unsafe { Write::in_hook() };
    guard::run("the start of a cycle", || hooks::cycle(&mut slurm, first));
    // Slurm does not start with a plugin that it cannot load, and this is how it learns of one.
    forward!(bb_p_load_state(first: bool) -> c_int = if site_plugin::is_broken() { ERROR } else { SUCCESS })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bb_p_job_validate(
    descriptor: *mut ffi::sq_descriptor,
    caller: u32,
    message: *mut Text,
) -> c_int {
    // SAFETY: this thread alone has the descriptor.
    guard::run("job_validate", || hooks::announce(&unsafe { Descriptor::new(descriptor) }));
    forward!(bb_p_job_validate(descriptor: *mut ffi::sq_descriptor, caller: u32, message: *mut Text) -> c_int = SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bb_p_job_validate2(job: Job, message: *mut Text) -> c_int {
    // SAFETY: Slurm holds the job write lock, and passes a live record.
    let (mut slurm, id) = unsafe { (Write::in_hook(), id_of(job)) };
    let reply = guard::run("job_validate2", || hooks::create(&mut slurm, id));
    // SAFETY: the slot is NULL, or holds NULL or a string from Slurm's allocator.
    match unsafe { reply.unwrap_or_else(Reply::internal_error).send(message) } {
        SUCCESS => forward!(bb_p_job_validate2(job: Job, message: *mut Text) -> c_int = SUCCESS),
        refusal => refusal,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bb_p_job_test_stage_in(job: Job, test_only: bool) -> c_int {
    // SAFETY: as for `bb_p_job_validate2`.
    let (mut slurm, id) = unsafe { (Write::in_hook(), id_of(job)) };
    match guard::run("the check before placement", || hooks::place(&mut slurm, id, test_only)) {
        Some(Placing::Go) => {
            forward!(bb_p_job_test_stage_in(job: Job, test_only: bool) -> c_int = DONE)
        }
        Some(Placing::NextCycle) => UNDER_WAY,
        Some(Placing::Stop) | None => NOT_STARTED,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bb_p_job_begin(job: Job) -> c_int {
    // SAFETY: as for `bb_p_job_validate2`.
    let (mut slurm, id) = unsafe { (Write::in_hook(), id_of(job)) };
    match guard::run("the check at start", || hooks::begin(&mut slurm, id)) {
        Some(true) => forward!(bb_p_job_begin(job: Job) -> c_int = SUCCESS),
        Some(false) => ERROR,
        None => {
            guard::run("stopping a job", || hooks::stop_unchecked(&mut slurm, id));
            ERROR
        }
    }
}

/// Exports the hooks by which Slurm says that a job has ended, or has not started after all.
macro_rules! ends {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(job: Job) -> c_int {
            // SAFETY: as for `bb_p_job_validate2`.
            let (mut slurm, id) = unsafe { (Write::in_hook(), id_of(job)) };
            guard::run("the end of a job", || hooks::end(&mut slurm, id));
            forward!($name(job: Job) -> c_int = SUCCESS)
        }
    )*};
}

ends!(bb_p_job_start_stage_out, bb_p_job_cancel, bb_p_job_revoke_alloc);
