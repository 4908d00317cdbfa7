//! Submissions that a hook has accepted and that Slurm has not yet made a record of.
//!
//! Slurm drops its locks in between, and never says that it refused a job after all. So each
//! carries a serial number, which its record inherits, and counts until that record is seen or
//! its request is known to be over.
//!
//! Requests are told apart by thread id. Before 23.11 each has a new thread, on which setting up
//! a thread-local would take a tenth of the hook's time.

use std::ffi::CStr;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::kill;
use nix::unistd::{Pid, gettid};
use quota_policy::Map;
use quota_policy::engine::Order;
use quota_policy::job::{IN_FLIGHT_IDS, Job, JobId};

/// Among the job's SPANK variables, which Slurm hands on to the record and shows to nobody.
/// Ours comes last, so one that the user sent is not read.
pub const SERIAL_VARIABLE: &CStr = c"SLURM_QUOTA_SERIAL";

/// Serials start from the clock, so no flight has this one.
pub const NO_SERIAL: u64 = 0;

/// For a thread that serves no other request, on a controller that is never idle. Longer than any
/// client waits for an answer, and shorter than `srun` keeps asking again.
const LONGEST_FLIGHT: Duration = Duration::from_secs(40);

/// The most that a flight ages between two looks. While the controller stalls, so do its requests.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// The components of a heterogeneous job that one request has had accepted.
#[derive(Default)]
pub struct Components {
    /// As they were asked for.
    pub jobs: Vec<Job>,
    pub orders: Vec<Order>,
    pub serials: Vec<u64>,
}

/// What a hook's thread has in flight.
struct Request {
    /// Its flights from before this one belong to requests that are over.
    first_serial: u64,
    components: Components,
}

struct Flight {
    /// In the ledger: one of `IN_FLIGHT_IDS` until it lands.
    id: JobId,
    thread: Pid,
    age: Duration,
    /// An id outside Slurm's sequence, at which to look for the record.
    chosen_id: Option<JobId>,
}

pub struct Flights {
    flights: Map<u64, Flight>,
    requests: Map<Pid, Request>,
    serial: u64,
    looked: Instant,
}

impl Default for Flights {
    fn default() -> Self {
        // From the clock, so that no record from before a restart has a serial that is in use.
        let serial = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Self { flights: Map::default(), requests: Map::default(), serial, looked: Instant::now() }
    }
}

impl Flights {
    pub fn len(&self) -> usize {
        self.flights.len()
    }

    /// The id that the next submission will have in the ledger.
    pub fn next_id(&self) -> JobId {
        let (first, last) = IN_FLIGHT_IDS.into_inner();
        first + (self.serial % u64::from(last - first)) as JobId
    }

    /// Says which request a hook's thread is on. Returns the earlier components of that request.
    pub fn resume(&mut self, thread: Pid, continues: bool) -> Components {
        if !continues {
            self.requests.swap_remove(&thread);
        }
        let request = self.requests.get_mut(&thread);
        request.map(|request| std::mem::take(&mut request.components)).unwrap_or_default()
    }

    /// Returns the serial, for [`SERIAL_VARIABLE`] to carry.
    pub fn take_off(&mut self, thread: Pid, chosen_id: Option<JobId>) -> u64 {
        let (id, serial) = (self.next_id(), self.serial);
        let request = Request { first_serial: serial, components: Components::default() };
        self.requests.entry(thread).or_insert(request);
        self.flights.insert(serial, Flight { id, thread, age: Duration::ZERO, chosen_id });
        self.serial += 1;
        serial
    }

    /// Keeps them for the next hook of a request that has taken off.
    pub fn remember(&mut self, thread: Pid, components: Components) {
        self.requests[&thread].components = components;
    }

    /// Returns the id that the record's submission has had in the ledger.
    pub fn land(&mut self, serial: u64, record: JobId) -> Option<JobId> {
        let flight = self.flights.get_mut(&serial).filter(|it| IN_FLIGHT_IDS.contains(&it.id))?;
        Some(std::mem::replace(&mut flight.id, record))
    }

    /// What a submission is called in the ledger now.
    pub fn id_of(&self, serial: u64) -> Option<JobId> {
        self.flights.get(&serial).map(|flight| flight.id)
    }

    pub fn airborne(&self) -> impl Iterator<Item = JobId> {
        self.flights.values().map(|flight| flight.id).filter(|id| IN_FLIGHT_IDS.contains(id))
    }

    pub fn chosen_ids(&self) -> Vec<JobId> {
        self.flights.values().filter_map(|flight| flight.chosen_id).collect()
    }

    /// Drops the flights whose request is over, and returns those of them that left no record.
    /// Every new record must have been seen under the lock that is held now.
    pub fn retire(&mut self, no_other_request: bool) -> Vec<JobId> {
        let now = Instant::now();
        let step = (now - std::mem::replace(&mut self.looked, now)).min(LONGEST_STEP);
        let mut lost = Vec::new();
        if self.flights.is_empty() {
            return lost;
        }
        let own = gettid();
        // With no signal, `kill` only asks whether the thread is there.
        self.requests
            .retain(|&thread, _| thread == own || !no_other_request && kill(thread, None).is_ok());
        self.flights.retain(|&serial, flight| {
            flight.age += step;
            let over = self.requests.get(&flight.thread).is_none_or(|it| serial < it.first_serial)
                || (flight.thread != own && flight.age > LONGEST_FLIGHT);
            if over && IN_FLIGHT_IDS.contains(&flight.id) {
                lost.push(flight.id);
            }
            !over
        });
        lost
    }
}
