//! The identity that Slurm carries with a request and a job, under `AuthInfo=use_client_ids`.

use quota_policy::identity::{Identity, Named};

use super::convert::text;
use super::descriptor::Descriptor;
use super::ffi;
use super::record::Record;

pub fn uses_client_ids() -> bool {
    // SAFETY: Slurm has read its configuration before it loads a plugin, which is when we ask.
    unsafe { ffi::sq_uses_client_ids() }
}

impl Descriptor<'_> {
    pub fn identity(&self) -> Option<Identity> {
        // SAFETY: the hook's own descriptor.
        unsafe { read(ffi::sq_identity_of_descriptor(self.pointer())) }
    }
}

impl Record<'_> {
    pub fn identity(self) -> Option<Identity> {
        // SAFETY: a live record.
        unsafe { read(ffi::sq_identity_of_job(self.0)) }
    }
}

/// # Safety
/// `raw` must point into a live descriptor or record.
unsafe fn read(raw: ffi::sq_identity) -> Option<Identity> {
    if raw.name.is_null() {
        return None;
    }
    // SAFETY: the caller vouches for it, and each array that is there has `groups` items.
    let (name, mut groups) = unsafe {
        let group = |index| match (*raw.gids.add(index), raw.group_names.is_null()) {
            (id, true) => Named::nameless(id),
            (id, false) => Named { id, name: text(*raw.group_names.add(index)).into() },
        };
        (text(raw.name).into(), (0..raw.groups as usize).map(group).collect::<Vec<_>>())
    };
    let current = groups.iter().position(|group| group.id == raw.gid).map(|at| groups.remove(at));
    groups.insert(0, current.unwrap_or_else(|| Named::nameless(raw.gid)));
    Some(Identity { user: Named { id: raw.uid, name }, groups })
}
