//! A cache of who each uid is, filled by threads that hold none of Slurm's locks.

use std::collections::{HashMap, VecDeque, hash_map};
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use parking_lot::{Condvar, Mutex, MutexGuard};
use quota_policy::identity::{Identity, Named};

use crate::name_service::{NameService, System};

const KNOWN_LIFE: Duration = Duration::from_secs(60);
const UNKNOWN_LIFE: Duration = Duration::from_secs(5);
const MAX_THREADS: usize = 64;
/// Refreshes leave the other threads to look-ups that somebody waits for.
const MAX_REFRESHING: usize = 16;
/// So many threads work through a backlog while the service answers promptly.
const BRISK_THREADS: usize = 4;
/// A look-up that has taken this long is not counted on to free its thread.
const STUCK: Duration = Duration::from_millis(100);

pub struct Directory(Arc<Shared>);

struct Shared {
    service: Box<dyn NameService>,
    state: Mutex<State>,
    answered: Condvar,
}

#[derive(Default)]
struct State {
    entries: HashMap<u32, Entry>,
    /// Uids that have no identity yet.
    first_time: VecDeque<u32>,
    stale: VecDeque<u32>,
    /// When each look-up under way began, and whether it is a refresh.
    running: HashMap<u32, (Instant, bool)>,
    threads: usize,
    changes: HashMap<u32, Arc<Identity>>,
    /// The last description of each user, by this slurmctld or an earlier one.
    remembered: HashMap<u32, Arc<Identity>>,
    learnt: bool,
}

struct Entry {
    identity: Option<Arc<Identity>>,
    first_asked: Instant,
    /// Queued or under way.
    pending: bool,
    /// `None` once expired. An answer that was under way by then does not renew it.
    fresh_until: Option<Instant>,
}

impl Default for Directory {
    fn default() -> Self {
        Self::new()
    }
}

impl Directory {
    pub fn new() -> Self {
        Self::with_service(System::default())
    }

    pub fn with_service(service: impl NameService) -> Self {
        let service = Box::new(service);
        Self(Arc::new(Shared { service, state: Mutex::default(), answered: Condvar::new() }))
    }

    /// The cached identity. If there is none once its look-up is `patience` old, a remembered one.
    pub fn get(&self, uid: u32, patience: Duration) -> Option<Arc<Identity>> {
        let mut state = self.0.state.lock();
        if let hash_map::Entry::Vacant(place) = state.entries.entry(uid) {
            let first_asked = Instant::now();
            let entry = Entry { identity: None, first_asked, pending: true, fresh_until: None };
            place.insert(entry);
            state.first_time.push_back(uid);
            self.staff(&mut state);
        }
        let mut hurried = false;
        loop {
            let entry = &state.entries[&uid];
            let left = patience.saturating_sub(entry.first_asked.elapsed());
            if entry.identity.is_some() || !entry.pending || left.is_zero() {
                return entry.identity.as_ref().or(state.remembered.get(&uid)).cloned();
            }
            // Somebody is waiting: go ahead of any backlog, on a thread that is sure to be free.
            if !std::mem::replace(&mut hurried, true)
                && let Some(at) = state.first_time.iter().rposition(|queued| *queued == uid)
            {
                state.first_time.remove(at);
                state.first_time.push_front(uid);
                self.add_thread(&mut state);
            }
            self.0.answered.wait_for(&mut state, left);
        }
    }

    /// The identities that were resolved, or changed, since the last call.
    pub fn take_changes(&self) -> Vec<Arc<Identity>> {
        self.0.state.lock().changes.drain().map(|(_, identity)| identity).collect()
    }

    pub(crate) fn remember(&self, identities: Vec<Arc<Identity>>) {
        let by_uid = identities.into_iter().map(|identity| (identity.user.id, identity));
        self.0.state.lock().remembered.extend(by_uid);
    }

    pub(crate) fn remembered(&self) -> Vec<Arc<Identity>> {
        self.0.state.lock().remembered.values().cloned().collect()
    }

    /// Whether the service has added to what is remembered since the last call.
    pub(crate) fn has_learnt(&self) -> bool {
        std::mem::take(&mut self.0.state.lock().learnt)
    }

    /// Starts to look up stale entries again. Never waits for the name service.
    pub fn refresh(&self) {
        let now = Instant::now();
        let mut state = self.0.state.lock();
        let State { entries, first_time, stale, .. } = &mut *state;
        for (uid, entry) in entries {
            if !entry.pending && entry.fresh_until.is_none_or(|until| until <= now) {
                entry.pending = true;
                if entry.identity.is_some() { &mut *stale } else { &mut *first_time }
                    .push_back(*uid);
            }
        }
        self.staff(&mut state);
    }

    /// Makes every entry stale.
    pub fn expire(&self) {
        self.0.service.forget();
        self.0.state.lock().entries.values_mut().for_each(|entry| entry.fresh_until = None);
    }

    /// Starts threads for the backlog, not counting those that are stuck.
    fn staff(&self, state: &mut State) {
        let refreshes = state.stale.len().min(MAX_REFRESHING - state.refreshing());
        let stuck = state.running.values().filter(|(since, _)| since.elapsed() > STUCK).count();
        let brisk = state.threads - stuck;
        for _ in 0..(state.first_time.len() + refreshes).min(BRISK_THREADS.saturating_sub(brisk)) {
            self.add_thread(state);
        }
    }

    /// If no thread can be had, the next [`refresh`](Self::refresh) tries again.
    fn add_thread(&self, state: &mut State) {
        let shared = self.0.clone();
        if state.threads < MAX_THREADS
            && spawn_without_signals("quota-names", move || shared.work()).is_ok()
        {
            state.threads += 1;
        }
    }
}

impl State {
    fn refreshing(&self) -> usize {
        self.running.values().filter(|(_, refresh)| *refresh).count()
    }

    fn start_next(&mut self) -> Option<u32> {
        let (uid, refresh) = match self.first_time.pop_front() {
            Some(uid) => (uid, false),
            None if self.refreshing() < MAX_REFRESHING => (self.stale.pop_front()?, true),
            None => return None,
        };
        let now = Instant::now();
        self.running.insert(uid, (now, refresh));
        self.entries.get_mut(&uid)?.fresh_until = Some(now);
        Some(uid)
    }

    fn finish(&mut self, uid: u32, answer: io::Result<Option<Identity>>) {
        self.running.remove(&uid);
        let Some(entry) = self.entries.get_mut(&uid) else { return };
        let (identity, life) = match answer {
            Ok(Some(mut identity)) => {
                // A group that loses its name would lose its limits.
                let known = self.remembered.get(&uid).map_or(&[][..], |known| &known.groups);
                for group in identity.groups.iter_mut().filter(|it| **it == Named::nameless(it.id))
                {
                    *group = known.iter().find(|it| it.id == group.id).unwrap_or(group).clone();
                }
                let identity = Arc::new(identity);
                let before = self.remembered.insert(uid, Arc::clone(&identity));
                self.learnt |= before.as_ref() != Some(&identity);
                (Some(identity), KNOWN_LIFE)
            }
            // A directory that is down often answers "no such user".
            Ok(None) if !self.remembered.contains_key(&uid) => {
                (Some(Arc::new(Identity::unknown(uid))), UNKNOWN_LIFE)
            }
            Ok(None) | Err(_) => (self.remembered.get(&uid).cloned(), UNKNOWN_LIFE),
        };
        entry.pending = false;
        entry.fresh_until = entry.fresh_until.map(|_| Instant::now() + life);
        if let Some(identity) = identity.filter(|new| entry.identity.as_ref() != Some(new)) {
            self.changes.insert(uid, entry.identity.insert(identity).clone());
        }
    }
}

impl Shared {
    fn work(&self) {
        let mut state = self.state.lock();
        while let Some(uid) = state.start_next() {
            let answer = MutexGuard::unlocked(&mut state, || self.service.user(uid));
            state.finish(uid, answer);
            self.answered.notify_all();
        }
        state.threads -= 1;
    }
}

/// slurmctld takes its signals on one thread of its own, and must not lose one to ours.
pub fn spawn_without_signals<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let callers = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = thread::Builder::new().name(name.to_owned()).spawn(work);
    callers.thread_set_mask()?;
    thread
}
