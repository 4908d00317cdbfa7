//! Replies that take too long for a hook: `squota diff`, a grant, and any large report. The hook hands out a
//! ticket, a thread that holds none of Slurm's locks works the reply out, and `squota` collects it.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use once_cell::sync::Lazy;
use parking_lot::{Mutex, MutexGuard};
use quota_protocol::allowance::Allowances;
use quota_protocol::query::Ticket;
use quota_protocol::tickets::Tickets;
use quota_protocol::wire::{self, Unanswered};
use quota_site::spawn_without_signals;

use crate::guard;
use crate::state::{STATE, State};

/// Between two slices, so that busy hooks have our mutex most of the time.
const BREATH: Duration = Duration::from_micros(200);

/// Gives a message for the wire, or the cause of a failure.
type Work = Box<dyn FnOnce() -> Result<String, String> + Send>;

/// Each has one thread and its own memory, so that neither users nor previews hold up monitoring,
/// and a slow disk holds up only grants.
#[derive(Clone, Copy)]
pub enum Lane {
    Users,
    Operators,
    Previews,
    Grants,
}

struct Worker {
    tickets: Tickets<Work>,
    has_thread: bool,
}

/// By [`Lane`]. Each is taken after [`STATE`], never before it.
static WORKERS: Lazy<[Mutex<Worker>; 4]> = Lazy::new(|| {
    [("large reports", 128), ("large reports", 512), ("previews", 256), ("changes to grants", 16)]
        .map(|(noun, mib)| {
            Mutex::new(Worker { tickets: Tickets::new(noun, mib << 20), has_thread: false })
        })
});

pub static ALLOWANCES: Lazy<Mutex<Allowances>> = Lazy::new(Mutex::default);

pub fn drop_uncollected() {
    let now = Instant::now();
    WORKERS.iter().for_each(|worker| worker.lock().tickets.drop_uncollected(now));
    ALLOWANCES.lock().drop_idle(now);
}

pub fn start(
    lane: Lane,
    caller: u32,
    work: impl FnOnce() -> Result<String, String> + Send + 'static,
) -> Result<Ticket, Unanswered> {
    let mut worker = WORKERS[lane as usize].lock();
    if !worker.has_thread {
        spawn_without_signals("quota-reports", move || run(lane))
            .map_err(|error| format!("the report cannot start: {error}"))?;
        worker.has_thread = true;
    }
    // From the clock, so that one from before a restart names no other reply.
    let ticket = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as Ticket;
    worker.tickets.add(caller, ticket, Box::new(work))?;
    Ok(ticket)
}

pub fn collect(ticket: Ticket, caller: u32) -> Result<String, String> {
    let now = Instant::now();
    let page = WORKERS.iter().find_map(|it| it.lock().tickets.collect(caller, ticket, now));
    page.ok_or_else(|| "the controller no longer has this preview or report; ask again".to_owned())
}

/// One short turn with our mutex, for work on a lane's thread.
pub fn slice<T>(work: impl FnOnce(&mut State) -> T) -> Result<T, String> {
    let mut state = STATE.lock();
    if !state.is_counted() {
        return Err("the controller is counting its jobs; ask again".to_owned());
    }
    let outcome = work(&mut state);
    MutexGuard::unlock_fair(state);
    // A fair unlock hands the mutex to whoever waits for it.
    if STATE.is_locked() {
        thread::sleep(BREATH);
    }
    Ok(outcome)
}

fn run(lane: Lane) {
    let mut worker = WORKERS[lane as usize].lock();
    while let Some((caller, ticket, work)) = worker.tickets.take_work() {
        let pages = MutexGuard::unlocked(&mut worker, || {
            let reply = guard::run("a report", work).unwrap_or(Err("internal error".to_owned()));
            wire::pages(&reply.unwrap_or_else(wire::no_answer))
        });
        worker.tickets.finish(caller, ticket, pages, Instant::now());
    }
    worker.has_thread = false;
}
