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
/// One that has taken this long is no slow answer but an outage, and what is remembered will do.
const OUTAGE: Duration = Duration::from_secs(2);
/// How long a primary group outlasts requests that come under another of the user's groups.
const PRIMARY_LIFE: Duration = Duration::from_secs(24 * 3600);

pub struct Directory(Arc<Shared>);

#[derive(Debug, PartialEq, Eq)]
pub struct NoSuchUser;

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
    /// The users whom Slurm describes, and when each last came under their primary group.
    /// The name service is not asked about them.
    told: HashMap<u32, Instant>,
}

struct Entry {
    identity: Option<Arc<Identity>>,
    first_asked: Instant,
    /// Only [`Directory::find`] has asked, so it is dropped if it is nobody.
    sought_only: bool,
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

    /// The cached identity, for which it waits until the look-up is `patience` old.
    pub fn get(&self, uid: u32, patience: Duration) -> Option<Arc<Identity>> {
        self.ask(uid, patience, false)
    }

    /// The same for a uid that anybody may have made up. An error if it is no user's.
    pub fn find(&self, uid: u32, patience: Duration) -> Result<Option<Arc<Identity>>, NoSuchUser> {
        match self.ask(uid, patience, true) {
            Some(identity) if *identity == Identity::unknown(uid) => Err(NoSuchUser),
            found => Ok(found),
        }
    }

    /// Takes the identity that a request carries, in place of the name service's.
    ///
    /// Its first group is the client's current one. After `sg` that hides the primary group, whose
    /// limits the user would escape, so the one that is known is kept for a while.
    pub fn tell(&self, mut identity: Identity) -> Arc<Identity> {
        let (mut state, uid) = (self.0.state.lock(), identity.user.id);
        let known = state.remembered.get(&uid).cloned();
        let seen = state.told.entry(uid).or_insert_with(Instant::now);
        match (known.as_ref().and_then(|it| it.groups.split_first()), identity.groups.first()) {
            (Some((primary, others)), Some(current))
                if others.contains(current) && seen.elapsed() < PRIMARY_LIFE =>
            {
                identity.groups.retain(|group| group.id != primary.id);
                identity.groups.insert(0, primary.clone());
            }
            _ => *seen = Instant::now(),
        }
        identity.groups.get_mut(1..).unwrap_or_default().sort_by_key(|group| group.id);
        state.entries.remove(&uid);
        state.changes.remove(&uid);
        known.filter(|known| **known == identity).unwrap_or_else(|| {
            let identity = Arc::new(identity);
            state.remembered.insert(uid, identity.clone());
            state.learnt = true;
            identity
        })
    }

    /// Takes the identity that a job carries, which is no newer than what is remembered.
    pub fn tell_of_job(&self, identity: Identity) {
        let remembered = self.0.state.lock().remembered.get(&identity.user.id).cloned();
        self.tell(remembered.map_or(identity, Arc::unwrap_or_clone));
    }

    /// With no waiting. While a user has jobs, what is remembered of them is kept up to date.
    pub fn get_owner(&self, uid: u32) -> Option<Arc<Identity>> {
        let mut state = self.0.state.lock();
        let remembered = state.remembered.get(&uid).cloned();
        if remembered.is_some() && !state.told.contains_key(&uid) {
            // The next refresh starts the look-up, which so takes no processor from a count of the jobs.
            state.queue_if_new(uid, false);
        }
        drop(state);
        self.get(uid, Duration::ZERO).or(remembered)
    }

    fn ask(&self, uid: u32, patience: Duration, sought_only: bool) -> Option<Arc<Identity>> {
        let mut state = self.0.state.lock();
        if state.told.contains_key(&uid) {
            return state.remembered.get(&uid).cloned();
        }
        if state.queue_if_new(uid, sought_only) {
            self.staff(&mut state);
        }
        let mut hurried = false;
        loop {
            let entry = state.entries.get(&uid)?;
            let waited = entry.first_asked.elapsed();
            let left = patience.saturating_sub(waited);
            if entry.identity.is_some() || !entry.pending || left.is_zero() {
                let remembered = state.remembered.get(&uid).filter(|_| waited > OUTAGE);
                return entry.identity.as_ref().or(remembered).cloned();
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
        let mut state = self.0.state.lock();
        for identity in identities {
            // No look-up will bring this news.
            if state.told.contains_key(&identity.user.id) {
                state.changes.insert(identity.user.id, identity.clone());
            }
            state.remembered.insert(identity.user.id, identity);
        }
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
        let State { entries, first_time, stale, remembered, .. } = &mut *state;
        entries.retain(|uid, entry| {
            if !entry.pending && entry.fresh_until.is_none_or(|until| until <= now) {
                if entry.sought_only && !remembered.contains_key(uid) {
                    return false;
                }
                entry.pending = true;
                if entry.identity.is_some() { &mut *stale } else { &mut *first_time }
                    .push_back(*uid);
            }
            true
        });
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
    /// Returns whether it was new.
    fn queue_if_new(&mut self, uid: u32, sought_only: bool) -> bool {
        match self.entries.entry(uid) {
            hash_map::Entry::Occupied(entry) => {
                entry.into_mut().sought_only &= sought_only;
                false
            }
            hash_map::Entry::Vacant(place) => {
                place.insert(Entry {
                    identity: None,
                    first_asked: Instant::now(),
                    sought_only,
                    pending: true,
                    fresh_until: None,
                });
                self.first_time.push_back(uid);
                true
            }
        }
    }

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
        self.entries.entry(uid).and_modify(|entry| entry.fresh_until = Some(now));
        Some(uid)
    }

    fn finish(&mut self, uid: u32, answer: io::Result<Option<Identity>>) {
        self.running.remove(&uid);
        let Some(entry) = self.entries.get_mut(&uid) else { return };
        let (identity, life) = match answer {
            Ok(Some(identity)) => {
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
            entry.identity = Some(Arc::clone(&identity));
            if !entry.sought_only || self.remembered.contains_key(&uid) {
                self.changes.insert(uid, identity);
            }
        }
    }
}

impl Shared {
    fn work(&self) {
        let mut state = self.state.lock();
        while let Some(uid) = state.start_next() {
            let known = state.remembered.get(&uid).cloned();
            let answer = MutexGuard::unlocked(&mut state, || {
                let answer = self.service.user(uid)?;
                Ok(answer.map(|now| self.with_silent_groups(now, known.as_deref())))
            });
            state.finish(uid, answer);
            self.answered.notify_all();
        }
        state.threads -= 1;
    }

    /// A source of groups that is down reports no error: its groups lose their names and their
    /// members, who would lose the groups' limits. Only a group that answers can be left.
    fn with_silent_groups(&self, mut now: Identity, known: Option<&Identity>) -> Identity {
        let is_nameless = |group: &Named| *group == Named::nameless(group.id);
        for was in known.iter().flat_map(|it| &it.groups).filter(|group| !is_nameless(group)) {
            match now.groups.iter_mut().find(|group| group.id == was.id) {
                Some(group) if is_nameless(group) => group.clone_from(was),
                None if !self.service.has_group(was.id) => now.groups.push(was.clone()),
                _ => {}
            }
        }
        // In the order of a whole answer, so that an outage is no change.
        now.groups[1..].sort_by_key(|group| group.id);
        now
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
