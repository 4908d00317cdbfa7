//! The thread that follows the policy file and the name service, under none of Slurm's locks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use nix::unistd::getuid;
use quota_policy::rules::Rules;
use quota_site::{KnownUsers, PolicyWatch, spawn_without_signals};

use super::generation::Generation;
use crate::names::{DIRECTORY, NAME_PATIENCE};
use crate::slurm::{self, log};
use crate::state::{STATE, WORK_LEFT};
use crate::stats::{STATS, nanos};
use crate::{guard, previews};

const POLICY_POLL: Duration = Duration::from_millis(200);

/// A policy that made us panic is likely to again, and each panic costs a count of every job.
const POLL_AFTER_PANIC: Duration = Duration::from_secs(5);

/// Reads the policy before it returns, as the first submission must find it in force.
pub fn start(generation: Generation) {
    let mut watch = PolicyWatch::new(&slurm::config_folder(), &slurm::state_folder());
    let mut known_users = KnownUsers::new(&slurm::state_folder());
    known_users.exchange_with(&DIRECTORY);
    // The first look-up loads the name service's modules: here no job waits, and no thread races it.
    DIRECTORY.get(getuid().as_raw(), NAME_PATIENCE);
    let mut poll = move || {
        let done = guard::run("the policy reload", || {
            DIRECTORY.refresh();
            follow_policy(&mut watch, generation);
            known_users.exchange_with(&DIRECTORY);
            previews::drop_uncollected();
        });
        done.map_or(POLL_AFTER_PANIC, |()| POLICY_POLL)
    };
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
