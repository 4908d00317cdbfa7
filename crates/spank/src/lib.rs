//! `spank_quota.so`: adds `--on-limit=hold|reject` to sbatch, salloc and srun.
//!
//! It only checks the value. Slurm carries it to the controller in the request's `spank_job_env`,
//! as `_SLURM_SPANK_OPTION_quota_on_limit`, and the policy decides whether it counts.

use std::ffi::{CStr, c_char, c_int};

#[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
mod slurm {
    include!(concat!(env!("OUT_DIR"), "/spank.rs"));
}

#[unsafe(export_name = "plugin_name")]
static NAME: [u8; 6] = *b"quota\0";
#[unsafe(export_name = "plugin_type")]
static TYPE: [u8; 6] = *b"spank\0";
#[unsafe(export_name = "plugin_version")]
static SLURM_VERSION: u32 = slurm::SLURM_VERSION_NUMBER;
#[unsafe(export_name = "spank_plugin_version")]
static OWN_VERSION: u32 = 1;

/// Registers the option; sbatch and salloc ignore a static table.
///
/// # Safety
/// `spank` is the handle that Slurm passes to this callback.
#[unsafe(no_mangle)]
unsafe extern "C" fn slurm_spank_init(
    spank: slurm::spank_t,
    _argc: c_int,
    _argv: *mut *mut c_char,
) -> c_int {
    let mut option = slurm::spank_option {
        name: c"on-limit".as_ptr().cast_mut(),
        arginfo: c"hold|reject".as_ptr().cast_mut(),
        usage: c"Over a quota, wait or be refused (if the site lets you choose)"
            .as_ptr()
            .cast_mut(),
        has_arg: 1,
        val: 0,
        cb: Some(check_value),
    };
    // SAFETY: the handle is Slurm's, and Slurm copies the option and its strings.
    unsafe { slurm::spank_option_register(spank, &mut option) as c_int }
}

/// # Safety
/// `value` is null or a C string.
unsafe extern "C" fn check_value(_option: c_int, value: *const c_char, _remote: c_int) -> c_int {
    // SAFETY: it is not null, so it is a C string.
    let value = if value.is_null() { c"" } else { unsafe { CStr::from_ptr(value) } };
    if value == c"hold" || value == c"reject" {
        return 0;
    }
    let format = c"quota: --on-limit takes hold or reject, not '%s'";
    // SAFETY: the format is constant and takes one C string.
    unsafe { slurm::slurm_error(format.as_ptr(), value.as_ptr()) };
    -1
}
