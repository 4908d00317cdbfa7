//! Asks the system who a uid is.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::{Gid, Uid, User, getgrouplist};
use parking_lot::Mutex;
use quota_policy::identity::{Identity, Named};
use quota_policy::policy::Who;

/// Thousands of users share a few groups, and a large group is slow to fetch.
const GROUP_NAME_LIFE: Duration = Duration::from_secs(30);

/// Where a [`Directory`](crate::Directory) gets its answers. A call may block for ever.
pub trait NameService: Send + Sync + 'static {
    /// `None` if there is no such user.
    fn user(&self, uid: u32) -> io::Result<Option<Identity>>;

    /// Asked afresh, past any cache of ours.
    fn has_group(&self, gid: u32) -> bool;

    /// Drops whatever is cached.
    fn forget(&self) {}
}

#[derive(Default)]
pub struct System {
    group_names: Mutex<HashMap<u32, (Named, Option<Instant>)>>,
}

impl System {
    fn group(&self, gid: Gid) -> Named {
        let cached = self.group_names.lock().get(&gid.as_raw()).cloned();
        if let Some((group, Some(at))) = &cached
            && at.elapsed() < GROUP_NAME_LIFE
        {
            return group.clone();
        }
        // A group that loses its name would lose its limits, so an outage keeps the old name.
        // nix's look-up gives up on a group with many members.
        let group = match uzers::get_group_by_gid(gid.as_raw()) {
            Some(group) => Named { id: gid.as_raw(), name: group.name().to_string_lossy().into() },
            None => cached.map_or_else(|| Named::nameless(gid.as_raw()), |(group, _)| group),
        };
        self.group_names.lock().insert(group.id, (group.clone(), Some(Instant::now())));
        group
    }
}

impl NameService for System {
    fn user(&self, uid: u32) -> io::Result<Option<Identity>> {
        let Some(user) = found(User::from_uid(Uid::from_raw(uid)))? else { return Ok(None) };
        let mut others = getgrouplist(&CString::new(user.name.as_str())?, user.gid)?;
        others.retain(|gid| *gid != user.gid);
        // The service's order varies, and a new order is no change.
        others.sort_by_key(|gid| gid.as_raw());
        others.dedup();
        let groups = [user.gid].into_iter().chain(others).map(|gid| self.group(gid)).collect();
        Ok(Some(Identity { user: Named { id: uid, name: user.name }, groups }))
    }

    fn has_group(&self, gid: u32) -> bool {
        uzers::get_group_by_gid(gid).is_some()
    }

    fn forget(&self) {
        self.group_names.lock().values_mut().for_each(|(_, at)| *at = None);
    }
}

/// getpwnam_r(3) lets a service say "no such user" with any of these codes.
fn found<T>(answer: nix::Result<Option<T>>) -> nix::Result<Option<T>> {
    match answer {
        Err(Errno::ENOENT | Errno::ESRCH | Errno::EBADF | Errno::EPERM) => Ok(None),
        answer => answer,
    }
}

/// Whether the name service says that there is no such name. A numeric id needs no entry.
pub(crate) fn is_unknown(who: &Who) -> bool {
    match who {
        Who::User(name) | Who::Group(name) if name.parse::<u32>().is_ok() => false,
        Who::User(name) => matches!(found(User::from_name(name)), Ok(None)),
        Who::Group(name) => uzers::get_group_by_name(name).is_none(),
        Who::Everyone => false,
    }
}

/// One look-up, on the caller's thread.
pub fn look_up_user(uid: u32) -> io::Result<Identity> {
    Ok(System::default().user(uid)?.unwrap_or_else(|| Identity::unknown(uid)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn some_error_codes_mean_no_such_user_and_the_rest_an_outage() {
        for code in [Errno::ENOENT, Errno::ESRCH, Errno::EBADF, Errno::EPERM] {
            assert_eq!(found::<()>(Err(code)), Ok(None));
        }
        for code in [Errno::EIO, Errno::EAGAIN, Errno::EMFILE, Errno::EINTR] {
            assert_eq!(found::<()>(Err(code)), Err(code));
        }
    }
}
