//! Has Slurm load this same library a second time, as its burst buffer plugin.
//!
//! Slurm finds that plugin by `BurstBufferType` and `PluginDir`. Both are pointed at a link to us
//! for as long as it takes Slurm to load it, and then put back.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::controller::state_folder;
use super::convert::{c_text, text};
use super::{ffi, log, site_plugin};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// With the cause, once an attempt has failed.
    Detached(String),
    /// Slurm's settings point at us, and it loads us when it next loads a burst buffer plugin.
    Redirected,
    Attached,
}

/// Never held while Slurm loads a plugin, as that calls back into this module.
static ATTACHMENT: Mutex<Attachment> = Mutex::new(Attachment::Detached(String::new()));

pub fn attachment() -> Attachment {
    ATTACHMENT.lock().clone()
}

/// Attaches, unless that has been done. Once Slurm has loaded its jobs, the caller holds its write locks
/// or the controller is on standby.
pub fn attach() {
    // SAFETY: both read one word.
    let (stopping, running) = unsafe { (ffi::sq_is_stopping(), ffi::sq_has_loaded_jobs()) };
    let mut attachment = ATTACHMENT.lock();
    if stopping || *attachment == Attachment::Attached {
        return;
    }
    // Slurm has then loaded the plugin that its settings name, or found that they name none.
    let is_late = running && *attachment != Attachment::Redirected;
    if is_late && !site_type().is_empty() {
        // It joins a thread that may be waiting for the locks that are held now.
        return fail(
            &mut attachment,
            "the site's own cannot be unloaded; restart slurmctld".to_owned(),
        );
    }
    redirect(&mut attachment);
    if *attachment != Attachment::Redirected {
        return;
    }
    drop(attachment);
    // SAFETY: they take Slurm's mutex for burst buffers, which this thread does not hold.
    unsafe {
        if is_late {
            ffi::sq_unload_burst_buffer();
        }
        ffi::sq_load_burst_buffer();
    }
    let mut attachment = ATTACHMENT.lock();
    // SAFETY: it reads one word.
    if *attachment == Attachment::Redirected && !unsafe { ffi::sq_is_stopping() } {
        // SAFETY: our mutex guards the shim's record of the settings.
        unsafe { ffi::sq_undo_redirect() };
        fail(&mut attachment, "Slurm did not load the link; its log says why".to_owned());
    }
}

/// For `init`. Returns whether Slurm is loading us as its burst buffer plugin.
pub fn on_load() -> bool {
    let mut attachment = ATTACHMENT.lock();
    if *attachment != Attachment::Redirected {
        return false;
    }
    // SAFETY: our mutex guards the shim's record of the settings.
    unsafe { ffi::sq_undo_redirect() };
    site_plugin::expect(site_type());
    *attachment = Attachment::Attached;
    log::info("attached as a burst buffer plugin");
    true
}

/// For `fini`. Returns whether Slurm is unloading its burst buffer plugin, which it does only as it
/// stops. It may then carry on, after a hand-back or a failed reconfigure, and has to find us again.
pub fn on_unload(come_back: bool) -> bool {
    // SAFETY: it reads one word.
    if attachment() != Attachment::Attached || !unsafe { ffi::sq_is_stopping() } {
        return false;
    }
    site_plugin::unload();
    let mut attachment = ATTACHMENT.lock();
    *attachment = Attachment::Detached(String::new());
    if come_back {
        redirect(&mut attachment);
    }
    true
}

/// Without its `burst_buffer/`, and empty if the site has no plugin.
fn site_type() -> String {
    // SAFETY: the callers hold our mutex, and the text is copied at once.
    unsafe { text(ffi::sq_site_plugin_type()) }.trim_start_matches("burst_buffer/").to_owned()
}

fn redirect(attachment: &mut Attachment) {
    // Slurm finds the `bb/NAME` TRES by the plugin's name, so we go by that of the site's.
    let name = Some(site_type()).filter(|it| !it.is_empty()).unwrap_or("quota".to_owned());
    match make_link(&name) {
        Ok(folder) => {
            let (name, folder) = (format!("burst_buffer/{name}"), folder.to_string_lossy());
            // SAFETY: our mutex guards the shim's record of the settings, and it copies both texts.
            unsafe { ffi::sq_redirect(c_text(&name).as_ptr(), c_text(&folder).as_ptr()) };
            *attachment = Attachment::Redirected;
        }
        Err(error) => {
            // SAFETY: as above.
            unsafe { ffi::sq_undo_redirect() };
            fail(attachment, format!("{}: {error}", links_folder().display()));
        }
    }
}

fn fail(attachment: &mut Attachment, cause: String) {
    let cause =
        format!("cannot attach as the burst buffer plugin, by which starts are checked: {cause}");
    if *attachment != Attachment::Detached(cause.clone()) {
        log::error(&cause);
    }
    *attachment = Attachment::Detached(cause);
}

fn links_folder() -> &'static PathBuf {
    static FOLDER: OnceCell<PathBuf> = OnceCell::new();
    FOLDER.get_or_init(|| state_folder().join("quota.attach"))
}

/// Returns the folder of a link to the very file that is loaded, which `make install` may since have
/// replaced. The link goes through a descriptor, so controllers that share the folder can share it too.
fn make_link(name: &str) -> io::Result<PathBuf> {
    static LIBRARY: OnceCell<File> = OnceCell::new();
    let descriptor = LIBRARY.get_or_try_init(|| File::open(own_path()))?.as_raw_fd();
    let folder = links_folder().join(descriptor.to_string());
    if folder.to_string_lossy().contains(':') {
        return Err(io::Error::other("PluginDir cannot name a folder with a colon"));
    }
    let link = folder.join(format!("burst_buffer_{name}.so"));
    fs::create_dir_all(&folder)?;
    match symlink(format!("/proc/self/fd/{descriptor}"), &link) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    // Slurm exits if it cannot load what its settings name, so that is tried first.
    // SAFETY: with RTLD_NOLOAD it runs no code, and this library is never unloaded.
    let loaded = unsafe {
        libc::dlopen(c_text(&link.to_string_lossy()).as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    };
    match loaded.is_null() || !link.is_file() {
        true => Err(io::Error::other(format!("{} does not lead to this plugin", link.display()))),
        false => Ok(folder),
    }
}

fn own_path() -> PathBuf {
    // SAFETY: `dladdr` fills the struct in, and the name lasts as long as the library.
    unsafe {
        let mut place = std::mem::zeroed::<libc::Dl_info>();
        libc::dladdr(own_path as *const libc::c_void, &mut place);
        PathBuf::from(&*text(place.dli_fname))
    }
}
