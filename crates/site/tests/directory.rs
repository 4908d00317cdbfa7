//! The cache of identities, in front of a name service that misbehaves.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use parking_lot::{Condvar, Mutex};
use quota_policy::identity::{Identity, Named};
use quota_site::{Directory, KnownUsers, NameService, NoSuchUser, spawn_without_signals};

const LONG: Duration = Duration::from_secs(30);
const BRIEF: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    InGroup(u32),
    /// In group 100, which has a name.
    InStaff,
    /// In group 1, and in group 100 too.
    AlsoInStaff,
    NoSuchUser,
    Fails,
    Hangs,
}

/// Everyone is in group 100 until told otherwise.
#[derive(Clone, Default)]
struct Service {
    answers: Arc<Mutex<HashMap<u32, Answer>>>,
    changed: Arc<Condvar>,
    calls: Arc<Mutex<usize>>,
    groups_are_down: Arc<Mutex<bool>>,
}

impl Service {
    fn set(&self, uid: u32, answer: Answer) {
        self.answers.lock().insert(uid, answer);
        self.changed.notify_all();
    }

    fn calls(&self) -> usize {
        *self.calls.lock()
    }
}

impl NameService for Service {
    fn user(&self, uid: u32) -> io::Result<Option<Identity>> {
        let mut answers = self.answers.lock();
        *self.calls.lock() += 1;
        self.changed.wait_while(&mut answers, |answers| answers.get(&uid) == Some(&Answer::Hangs));
        let staff = Named { id: 100, name: "staff".into() };
        let groups = match *answers.get(&uid).unwrap_or(&Answer::InGroup(100)) {
            Answer::InGroup(gid) => vec![Named::nameless(gid)],
            Answer::InStaff => vec![staff],
            Answer::AlsoInStaff => vec![Named::nameless(1), staff],
            Answer::NoSuchUser => return Ok(None),
            Answer::Fails | Answer::Hangs => return Err(io::Error::other("down")),
        };
        Ok(Some(Identity { user: Named::nameless(uid), groups }))
    }

    fn has_group(&self, _: u32) -> bool {
        !*self.groups_are_down.lock()
    }
}

fn directory() -> (Service, Directory) {
    let service = Service::default();
    (service.clone(), Directory::with_service(service))
}

fn refresh_until(directory: &Directory, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + LONG;
    while !done() {
        assert!(Instant::now() < deadline);
        directory.refresh();
        std::thread::sleep(BRIEF);
    }
}

fn look_up_again(service: &Service, directory: &Directory) {
    // A second look-up starts only once the first has been taken in.
    let calls = service.calls();
    refresh_until(directory, || {
        directory.expire();
        service.calls() >= calls + 2
    });
}

#[test]
fn the_system_knows_root_and_not_a_stray_uid() {
    let directory = Directory::new();
    let root = directory.get(0, LONG).unwrap();
    assert_eq!((root.user.name.as_str(), root.groups[0].name.as_str()), ("root", "root"));
    assert_eq!(*directory.get(3_999_999_999, LONG).unwrap(), Identity::unknown(3_999_999_999));
}

#[test]
fn hung_look_ups_delay_no_other_user_and_land_when_they_return() {
    let (service, directory) = directory();
    for uid in 1..=20 {
        service.set(uid, Answer::Hangs);
        assert_eq!(directory.get(uid, BRIEF), None);
    }
    assert!(directory.get(99, LONG).is_some());
    directory.take_changes();

    service.set(7, Answer::InGroup(5));
    refresh_until(&directory, || directory.take_changes().iter().any(|who| who.user.id == 7));
}

#[test]
fn threads_are_bounded() {
    let (service, directory) = directory();
    for uid in 0..200 {
        service.set(uid, Answer::Hangs);
        directory.get(uid, BRIEF);
    }
    refresh_until(&directory, || service.calls() >= 64);
    assert_eq!(service.calls(), 64);
}

#[test]
fn an_outage_keeps_what_was_known_and_a_real_change_is_reported() {
    let (service, directory) = directory();
    let known = directory.get(1, LONG).unwrap();
    assert_eq!(directory.take_changes(), std::slice::from_ref(&known));

    for answer in [Answer::Fails, Answer::NoSuchUser, Answer::InGroup(100), Answer::InGroup(200)] {
        assert_eq!(directory.take_changes(), []);
        assert_eq!(directory.get(1, LONG).unwrap(), known);
        service.set(1, answer);
        look_up_again(&service, &directory);
    }
    assert_eq!(directory.take_changes()[0].groups[0].id, 200);
}

#[test]
fn ten_thousand_users_are_each_looked_up_once() {
    let (service, directory) = directory();
    (0..10_000).for_each(|uid| drop(directory.get(uid, Duration::ZERO)));
    let mut resolved = 0;
    refresh_until(&directory, || {
        resolved += directory.take_changes().len();
        resolved == 10_000
    });
    assert_eq!(service.calls(), 10_000);
}

#[test]
fn our_threads_take_no_signals() {
    let blocks_term = || SigSet::thread_get_mask().unwrap().contains(Signal::SIGTERM);
    spawn_without_signals("test", move || assert!(blocks_term())).unwrap().join().unwrap();
    assert!(!blocks_term());
}

#[test]
fn after_a_restart_what_the_service_no_longer_says_is_remembered_and_what_it_says_wins() {
    let folder = tempfile::tempdir().unwrap();
    let (service, before) = directory();
    service.set(7, Answer::InStaff);
    before.get(7, LONG).unwrap();
    KnownUsers::new(folder.path()).exchange_with(&before, true);

    for (answer, group) in [
        (Answer::NoSuchUser, "staff"),
        (Answer::Fails, "staff"),
        (Answer::InGroup(100), "staff"),
        (Answer::InGroup(200), "200"),
    ] {
        let (service, after) = directory();
        service.set(7, answer);
        KnownUsers::new(folder.path()).exchange_with(&after, true);
        assert_eq!(after.get(7, LONG).unwrap().groups[0].name, group);
    }
}

#[test]
fn a_user_leaves_a_group_only_while_that_group_answers() {
    let (service, directory) = directory();
    service.set(7, Answer::AlsoInStaff);
    let known = directory.get(7, LONG).unwrap();

    *service.groups_are_down.lock() = true;
    service.set(7, Answer::InGroup(1));
    look_up_again(&service, &directory);
    assert_eq!(directory.get(7, LONG).unwrap(), known);

    *service.groups_are_down.lock() = false;
    refresh_until(&directory, || {
        directory.expire();
        directory.get(7, LONG).unwrap().groups == [Named::nameless(1)]
    });
}

#[test]
fn what_is_remembered_stands_in_for_a_look_up_that_hangs_and_not_for_a_slow_one() {
    let folder = tempfile::tempdir().unwrap();
    let (_, before) = directory();
    let known = before.get(7, LONG);
    KnownUsers::new(folder.path()).exchange_with(&before, true);

    let (service, after) = directory();
    service.set(7, Answer::Hangs);
    KnownUsers::new(folder.path()).exchange_with(&after, true);
    assert_eq!(after.get(7, BRIEF), None);
    assert_eq!(after.get_owner(7), known);
    refresh_until(&after, || after.get(7, BRIEF) == known);
}

#[test]
fn a_made_up_uid_that_was_only_sought_is_neither_reported_nor_kept() {
    let (service, directory) = directory();
    service.set(7, Answer::NoSuchUser);
    assert_eq!(directory.find(7, LONG), Err(NoSuchUser));
    assert_eq!(directory.take_changes(), []);

    // Had it been kept, the old answer would come back at once.
    service.set(7, Answer::Hangs);
    directory.expire();
    directory.refresh();
    assert_eq!(directory.find(7, BRIEF), Ok(None));
}

#[test]
fn what_a_request_carries_replaces_the_name_service_and_sg_hides_no_primary_group() {
    let (service, directory) = directory();
    let told = |gids: &[u32]| {
        let groups = gids.iter().copied().map(Named::nameless).collect();
        directory.tell(Identity { user: Named { id: 7, name: "ann".into() }, groups });
        directory.expire();
        directory.refresh();
        directory.get(7, LONG).unwrap().groups.iter().map(|group| group.id).collect::<Vec<_>>()
    };
    assert_eq!(told(&[1, 3, 2]), [1, 2, 3]);
    assert_eq!(told(&[3, 2]), [1, 2, 3]);
    assert_eq!(told(&[4, 2]), [4, 2]);

    directory.tell_of_job(Identity::unknown(7));
    assert_eq!(directory.get_owner(7).unwrap().user.name, "ann");
    assert_eq!(service.calls(), 0);
}
