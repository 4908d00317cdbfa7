//! The thread that follows the policy file, the grants and the name service, under none of Slurm's locks.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::{gethostname, getuid};
use once_cell::sync::Lazy;
use parking_lot::Mutex;
use quota_policy::rules::Rules;
use quota_protocol::answer::Source;
use quota_site::{
    KnownUsers, PolicyUpdate, PolicyWatch, Unresolved, folder_stamp, spawn_without_signals,
};

use super::generation::Generation;
use crate::names::{DIRECTORY, NAME_PATIENCE};
use crate::slurm::{self, log};
use crate::state::{STATE, WORK_LEFT};
use crate::stats::{STATS, nanos};
use crate::{grants, guard, replies};

const POLICY_POLL: Duration = Duration::from_millis(200);

/// How soon a controller that takes charge reads what the other one saved last.
const ROLE_POLL: Duration = Duration::from_millis(20);

/// A policy that made us panic is likely to again, and each panic costs a count of every job.
const POLL_AFTER_PANIC: Duration = Duration::from_secs(5);

const MOST_UNRESOLVED: usize = 100;

/// Kept ready, as a query must not wait for a disk.
pub static SOURCE: Lazy<Mutex<Source>> = Lazy::new(Mutex::default);

/// Reads the policy before it returns, as the first submission must find it in force.
pub fn start(generation: Generation) {
    let mut follower = Follower {
        state_folder: slurm::state_folder(),
        watch: PolicyWatch::new(&slurm::config_folder(), &slurm::state_folder()),
        known_users: KnownUsers::new(&slurm::state_folder()),
        // Where requests carry their users' names, the controller need not know any.
        unresolved: (!slurm::uses_client_ids()).then(Unresolved::default),
    };
    follower.known_users.exchange_with(&DIRECTORY, false);
    // The first look-up loads the name service's modules: here no job waits, and no thread races it.
    DIRECTORY.get(getuid().as_raw(), NAME_PATIENCE);
    SOURCE.lock().host = gethostname().unwrap_or_default().to_string_lossy().into();
    let mut poll = move |in_charge| {
        let done = guard::run("the policy reload", || follower.poll(generation, in_charge));
        Instant::now() + done.map_or(POLL_AFTER_PANIC, |()| POLICY_POLL)
    };
    let mut in_charge = slurm::in_control();
    let mut due = poll(in_charge);
    spawn_without_signals("quota-policy", move || {
        loop {
            thread::sleep(if in_charge { POLICY_POLL } else { ROLE_POLL });
            if !generation.is_current() {
                return;
            }
            let was_in_charge = std::mem::replace(&mut in_charge, slurm::in_control());
            if in_charge != was_in_charge || Instant::now() >= due {
                due = poll(in_charge);
            }
        }
    })
    .expect("a thread can be started");
}

struct Follower {
    state_folder: PathBuf,
    watch: PolicyWatch,
    known_users: KnownUsers,
    unresolved: Option<Unresolved>,
}

impl Follower {
    fn poll(&mut self, generation: Generation, in_charge: bool) {
        // First, so that a policy is never in force without them.
        grants::poll(&self.state_folder, in_charge);
        DIRECTORY.refresh();
        let start = Instant::now();
        if let Some(update) = self.watch.poll(in_charge) {
            SOURCE.lock().fault.clone_from(&update.fault);
            put_in_force(&update, generation, start);
        }
        let (path, folder) = (self.watch.path(), folder_stamp(self.watch.path()));
        let mut source = SOURCE.lock();
        (source.path, source.folder) = (path.to_string_lossy().into(), folder);
        drop(source);
        self.check_names();
        self.known_users.exchange_with(&DIRECTORY, in_charge);
        replies::drop_uncollected();
    }

    fn check_names(&mut self) {
        let Some(unresolved) = &mut self.unresolved else { return };
        let policy = Arc::clone(STATE.lock().engine.policy());
        let lines = unresolved.poll(&policy);
        let names = unresolved.names().iter().take(MOST_UNRESOLVED).map(ToString::to_string);
        SOURCE.lock().unresolved = names.collect();
        lines.iter().for_each(|line| log::error(line));
    }
}

fn put_in_force(update: &PolicyUpdate, generation: Generation, start: Instant) {
    let rules = update.policy.clone().map(|policy| {
        let in_force = Arc::clone(STATE.lock().engine.policy());
        (!Arc::ptr_eq(&policy, &in_force)).then(|| Arc::new(Rules::new(policy)))
    });
    let mut state = STATE.lock();
    if !generation.is_current() {
        return;
    }
    let replaced = Arc::clone(state.engine.rules());
    state.policy_fault.clone_from(&update.fault);
    state.no_policy = rules.as_ref().err().cloned();
    if !matches!(rules, Ok(None)) {
        state.engine.set_rules(rules.ok().flatten());
        STATS.reload_nanos.store(nanos(start.elapsed()), Relaxed);
    }
    drop(state);
    // A large policy takes a while to free, which no hook should wait for.
    drop(replaced);
    DIRECTORY.expire();
    WORK_LEFT.notify_all();

    for warning in &update.log {
        log::error(warning);
    }
    match (&update.policy, &update.fault) {
        (Err(fault), _) => log::error(&format!(
            "{fault}\nthere is no last good policy, so submissions are refused and no job starts"
        )),
        (Ok(_), Some(fault)) => {
            log::error(&format!("{fault}\nthe last good policy stays in force"))
        }
        (Ok(policy), None) => {
            log::info(&format!("policy in force: on_limit = {}", policy.on_limit))
        }
    }
}
