//! Keeps the engine's grants true to their file. All of it waits for a disk, so no hook comes here
//! but for [`fault`].

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use quota_policy::grant::{Grant, GrantId};
use quota_protocol::time;
use quota_site::{Event, GrantFile};

use crate::slurm::{self, log};
use crate::state::{STATE, WORK_LEFT};

/// Taken before [`STATE`]. It outlasts a reconfigure, which so loses nothing to a damaged file.
static FILE: Mutex<Option<GrantFile>> = Mutex::new(None);

static FAULT: Mutex<Option<String>> = Mutex::new(None);

/// Why the file cannot be read or saved.
pub fn fault() -> Option<String> {
    FAULT.lock().clone()
}

pub fn poll(state_folder: &Path, in_charge: bool) {
    let mut file = FILE.lock();
    file.take_if(|file| !file.is_in(state_folder));
    let file = file.get_or_insert_with(|| GrantFile::new(state_folder));
    let events = file.poll(time::now(), in_charge);
    put_in_force(file);
    for event in events {
        match event {
            Event::Ended(grant) => log::info(&format!("grant {} has ended: {grant}", grant.id)),
            Event::Fault(cause) => log::error(&cause),
            Event::Mended => log::info("the file of grants is in order again"),
        }
    }
}

pub fn give(grant: Grant) -> Result<Grant, String> {
    let grant = edit(|file| file.add(grant, time::now()))?;
    let (until, note) = (time::show(grant.until), grant.note.as_ref().map(|it| format!(" ({it})")));
    let (id, by, note) = (grant.id, &grant.given_by, note.unwrap_or_default());
    log::info(&format!("grant {id} given by {by} until {until}: {grant}{note}"));
    Ok(grant)
}

pub fn revoke(id: GrantId, by: &str) -> Result<Grant, String> {
    let grant = edit(|file| file.revoke(id, time::now()))?;
    log::info(&format!("grant {id} revoked by {by}: {grant}"));
    Ok(grant)
}

fn edit(change: impl FnOnce(&mut GrantFile) -> Result<Grant, String>) -> Result<Grant, String> {
    let mut file = FILE.lock();
    let file = file.as_mut().filter(|_| slurm::in_control());
    let file = file.ok_or("this controller is not in charge; nothing was changed")?;
    let outcome = change(file);
    put_in_force(file);
    outcome.map_err(|cause| format!("{cause}; nothing was changed"))
}

fn put_in_force(file: &GrantFile) {
    *FAULT.lock() = file.fault().cloned();
    let mut state = STATE.lock();
    if !Arc::ptr_eq(state.engine.rules().grants(), file.in_force()) {
        state.engine.set_grants(Arc::clone(file.in_force()));
        WORK_LEFT.notify_all();
    }
}
