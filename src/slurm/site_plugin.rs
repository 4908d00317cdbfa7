//! The site's own burst buffer plugin. Slurm takes only one, so we load it and pass each call on.

use std::ffi::{CStr, c_void};

use parking_lot::Mutex;

use super::convert::c_text;
use super::ffi;

const NAMES: &[&CStr] = &[
    #[cfg(slurm_23_02)]
    c"bb_p_build_het_job_script",
    c"bb_p_get_status",
    c"bb_p_get_system_size",
    c"bb_p_job_begin",
    c"bb_p_job_cancel",
    c"bb_p_job_get_est_start",
    c"bb_p_job_revoke_alloc",
    c"bb_p_job_set_tres_cnt",
    c"bb_p_job_start_stage_out",
    c"bb_p_job_test_post_run",
    c"bb_p_job_test_stage_in",
    c"bb_p_job_test_stage_out",
    c"bb_p_job_try_stage_in",
    c"bb_p_job_validate",
    c"bb_p_job_validate2",
    c"bb_p_load_state",
    c"bb_p_reconfig",
    c"bb_p_run_script",
    c"bb_p_state_pack",
    c"bb_p_xlate_bb_2_tres_str",
];

enum SitePlugin {
    None,
    /// It is loaded at the first call, since a standby's would overwrite the primary's saved state.
    Expected(String),
    /// Addresses, of Slurm's context for the plugin and of a function for each of [`NAMES`].
    Loaded(usize, [usize; NAMES.len()]),
    Broken,
}

static PLUGIN: Mutex<SitePlugin> = Mutex::new(SitePlugin::None);

/// `name` is empty if the site has no plugin.
pub fn expect(name: String) {
    *PLUGIN.lock() = if name.is_empty() { SitePlugin::None } else { SitePlugin::Expected(name) };
}

pub fn is_broken() -> bool {
    matches!(*PLUGIN.lock(), SitePlugin::Broken)
}

pub fn function(name: &str) -> Option<*const c_void> {
    let mut plugin = PLUGIN.lock();
    if let SitePlugin::Expected(name) = &*plugin {
        *plugin = load(name);
    }
    let SitePlugin::Loaded(_, functions) = &*plugin else { return None };
    let index = NAMES.iter().position(|known| known.to_bytes() == name.as_bytes())?;
    Some(functions[index] as *const c_void)
}

fn load(name: &str) -> SitePlugin {
    let mut names: Vec<_> = NAMES.iter().map(|name| name.as_ptr()).collect();
    let mut functions = [std::ptr::null_mut(); NAMES.len()];
    let name = c_text(&format!("burst_buffer/{name}"));
    // SAFETY: both arrays have the length that is passed, and Slurm keeps neither.
    let context = unsafe {
        ffi::sq_load_site_plugin(
            name.as_ptr(),
            names.as_mut_ptr(),
            functions.as_mut_ptr(),
            NAMES.len(),
        )
    };
    match context.is_null() {
        true => SitePlugin::Broken,
        false => SitePlugin::Loaded(context as usize, functions.map(|it| it as usize)),
    }
}

pub fn unload() {
    let plugin = std::mem::replace(&mut *PLUGIN.lock(), SitePlugin::None);
    if let SitePlugin::Loaded(context, _) = plugin {
        // SAFETY: the context is Slurm's, and nothing else has its address any more.
        unsafe { ffi::sq_unload_site_plugin(context as *mut c_void) };
    }
}
