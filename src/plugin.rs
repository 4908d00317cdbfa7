//! The plugin's lifetime: its shared state, its two threads, and the policy that they follow.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::getuid;
use once_cell::sync::Lazy;
use parking_lot::{Condvar, Mutex};
use quota_policy::rules::Rules;
use quota_site::{Directory, KnownUsers, PolicyWatch, spawn_without_signals};

use crate::slurm::{self, Descriptor, Read, Reply, log};
use crate::state::State;
use crate::stats::{STATS, nanos};
use crate::submit::NAME_PATIENCE;
use crate::{governor, guard};

const POLICY_POLL: Duration = Duration::from_millis(200);

/// A policy that made us panic is likely to again, and each panic costs a count of every job.
const POLL_AFTER_PANIC: Duration = Duration::from_secs(5);

const NOT_STARTED: &str = "the plugin did not start; the log says why";

/// Taken after Slurm's locks, never before them.
pub static STATE: Lazy<Mutex<State>> = Lazy::new(|| Mutex::new(State::without_policy(NOT_STARTED)));

pub static DIRECTORY: Lazy<Directory> = Lazy::new(Directory::new);

/// Slurm can unload and load the plugin while it holds the locks that our threads wait for, so
/// they cannot be joined. Each ends when it finds that its generation has passed.
static GENERATION: AtomicU64 = AtomicU64::new(0);

static ALARM: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());

#[derive(Clone, Copy)]
pub struct Generation(u64);

impl Generation {
    pub fn is_current(self) -> bool {
        GENERATION.load(Relaxed) == self.0
    }
}

pub fn start() {
    if let Some(name) = &*slurm::GLOBAL_FAULT {
        // Even where the policy is, and who is in control, cannot be read. The hooks refuse.
        return log::error(&format!(
            "not started: the plugin was built from headers that do not match this Slurm ({name} differs)"
        ));
    }
    let generation = Generation(GENERATION.fetch_add(1, Relaxed) + 1);
    // Slurm changes directory later on.
    let absolute = |path| std::path::absolute(&path).unwrap_or(path);
    let state_folder = absolute(slurm::state_folder());
    let mut watch = PolicyWatch::new(&absolute(slurm::config_folder()), &state_folder);
    let mut known_users = KnownUsers::new(&state_folder);
    known_users.exchange_with(&DIRECTORY);
    // The first look-up loads the name service's modules: here no job waits, and no thread races it.
    DIRECTORY.get(getuid().as_raw(), NAME_PATIENCE);
    let mut poll = move || {
        let done = guard::run("the policy reload", || {
            DIRECTORY.refresh();
            follow_policy(&mut watch, generation);
            known_users.exchange_with(&DIRECTORY);
        });
        done.map_or(POLL_AFTER_PANIC, |()| POLICY_POLL)
    };
    STATE.lock().stand_down();
    // A plugin that is added again has an old policy, by which no job may be held or released.
    STATE.lock().no_policy = Some(NOT_STARTED.to_owned());
    spawn_without_signals("quota-governor", move || governor::run(generation))
        .expect("a thread can be started");
    // The first submission must find the policy in force.
    let mut pause = poll();
    spawn_without_signals("quota-policy", move || {
        loop {
            thread::sleep(pause);
            if !generation.is_current() {
                return;
            }
            pause = poll();
        }
    })
    .expect("a thread can be started");
}

/// Has Slurm's structs checked before the first submission is read at all.
pub fn vet(slurm: Read, descriptor: &Descriptor) -> Result<(), Reply> {
    static VETTED: AtomicBool = AtomicBool::new(false);
    if !VETTED.load(Relaxed) {
        STATE.lock().enter_hook(slurm, descriptor)?;
        VETTED.store(true, Relaxed);
    }
    Ok(())
}

pub fn stop() {
    GENERATION.fetch_add(1, Relaxed);
    wake_governor();
}

pub fn wake_governor() {
    *ALARM.0.lock() = true;
    ALARM.1.notify_all();
}

/// Sleeps until the time is up or [`wake_governor`] is called.
pub fn doze(time: Duration) {
    let mut woken = ALARM.0.lock();
    ALARM.1.wait_while_for(&mut woken, |woken| !*woken, time);
    *woken = false;
}

fn follow_policy(watch: &mut PolicyWatch, generation: Generation) {
    let start = Instant::now();
    let Some(update) = watch.poll() else { return };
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
    if let Ok(Some(rules)) = rules {
        state.engine.set_rules(rules);
        STATS.reload_nanos.store(nanos(start.elapsed()), Relaxed);
    }
    drop(state);
    // A large policy takes a while to free, which no hook should wait for.
    drop(replaced);
    DIRECTORY.expire();
    wake_governor();

    for warning in &update.log {
        log::error(warning);
    }
    match (&update.policy, &update.fault) {
        (Err(fault), _) => log::error(&format!(
            "{fault}\nthere is no last good policy, so submissions are refused"
        )),
        (Ok(_), Some(fault)) => {
            log::error(&format!("{fault}\nthe last good policy stays in force"))
        }
        (Ok(policy), None) => {
            log::info(&format!("policy in force: on_limit = {}", policy.on_limit))
        }
    }
}
