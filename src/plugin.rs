//! The plugin's lifetime: its shared state, its two threads, and the policy that they follow.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use once_cell::sync::Lazy;
use parking_lot::{Condvar, Mutex};
use quota_policy::rules::Rules;
use quota_site::{Directory, PolicyWatch};

use crate::slurm::{self, log};
use crate::state::State;
use crate::stats::{STATS, nanos};
use crate::{governor, guard};

const POLICY_POLL: Duration = Duration::from_millis(200);

/// Taken after Slurm's locks, never before them.
pub static STATE: Lazy<Mutex<State>> =
    Lazy::new(|| Mutex::new(State::without_policy("the plugin did not start; the log says why")));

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
    let generation = Generation(GENERATION.fetch_add(1, Relaxed) + 1);
    // Slurm changes directory later on.
    let absolute = |path| std::path::absolute(&path).unwrap_or(path);
    let mut watch =
        PolicyWatch::new(&absolute(slurm::config_folder()), &absolute(slurm::state_folder()));
    STATE.lock().stand_down();
    spawn("quota-governor", move || governor::run(generation));
    follow_policy(&mut watch);
    spawn("quota-policy", move || {
        while generation.is_current() {
            thread::sleep(POLICY_POLL);
            guard::run("the policy reload", || {
                DIRECTORY.refresh();
                if generation.is_current() {
                    follow_policy(&mut watch);
                }
            });
        }
    });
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

/// The thread inherits a mask that blocks every signal: they are for Slurm's own threads.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).expect("the mask is valid");
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    mask.thread_set_mask().expect("the mask is valid");
    spawned.expect("a thread can be started");
}

fn follow_policy(watch: &mut PolicyWatch) {
    let start = Instant::now();
    let Some(update) = watch.poll() else { return };
    let rules = update.policy.clone().map(|policy| {
        let in_force = Arc::clone(STATE.lock().engine.policy());
        (!Arc::ptr_eq(&policy, &in_force)).then(|| Arc::new(Rules::new(policy)))
    });
    let mut state = STATE.lock();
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
        (Ok(policy), None) => log::info(&format!(
            "policy in force: on_limit = {}, {} rules",
            format!("{:?}", policy.on_limit).to_lowercase(),
            policy.rules.len()
        )),
    }
}
