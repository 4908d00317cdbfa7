//! Names that slurmdbd has given the controller.

use std::ffi::c_char;
use std::sync::Arc;

use quota_engine::Ancestors;
use quota_policy::Set;

use super::convert::{c_text, collect};
use super::ffi;

fn names(mut fill: impl FnMut(*mut c_char, usize) -> usize) -> String {
    String::from_utf8_lossy(&collect::<u8, 64>(0, |text, room| fill(text.cast(), room)))
        .into_owned()
}

/// `None` for an account that slurmdbd does not have.
pub fn ancestors(account: &str) -> Option<Ancestors> {
    let account = c_text(account);
    // SAFETY: the shim takes the assoc_mgr lock, which comes after Slurm's others, and writes no
    // more than `room` bytes.
    let lineage =
        names(|text, room| unsafe { ffi::sq_account_lineage(account.as_ptr(), text, room) });
    let above = lineage.split_terminator(',').skip(1).map(|name| Arc::from(name.to_lowercase()));
    (!lineage.is_empty()).then(|| above.collect())
}

pub fn coordinated_by(uid: u32) -> Set<Arc<str>> {
    // SAFETY: as in `ancestors`.
    let list = names(|text, room| unsafe { ffi::sq_coordinated_accounts(uid, text, room) });
    list.split_terminator(',').map(|name| name.to_lowercase().into()).collect()
}

pub fn has_association(uid: u32, account: &str) -> bool {
    // SAFETY: as in `ancestors`.
    unsafe { ffi::sq_has_association(uid, c_text(account).as_ptr()) }
}

pub fn qos_names() -> Vec<String> {
    // SAFETY: as in `ancestors`.
    let list = names(|text, room| unsafe { ffi::sq_qos_names(text, room) });
    list.split_terminator(',').map(str::to_lowercase).collect()
}

/// In the form of `--licenses`.
pub fn licenses() -> String {
    // SAFETY: as in `ancestors`.
    names(|text, room| unsafe { ffi::sq_license_names(text, room) })
}
