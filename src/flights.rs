//! Submissions that a hook has accepted and that Slurm has not yet made a record of.
//!
//! Slurm drops its locks in between, and never says that it refused a job after all. So each
//! carries a serial number, which its record inherits, and counts until that record is seen or
//! its request is known to be over.

use std::cell::RefCell;
use std::ffi::CStr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use quota_policy::Map;
use quota_policy::engine::Order;
use quota_policy::job::{IN_FLIGHT_IDS, Job, JobId};

/// Among the job's SPANK variables, which Slurm hands on to the record and shows to nobody.
/// Ours comes last, so one that the user sent is not read.
pub const SERIAL_VARIABLE: &CStr = c"SLURM_QUOTA_SERIAL";

/// For a thread that serves no other request, on a controller that is never idle. Longer than any
/// client waits for an answer, and shorter than `srun` keeps asking again.
const LONGEST_FLIGHT: Duration = Duration::from_secs(40);

/// The most that a flight ages between two looks. While the controller stalls, so do its requests.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// The components of a heterogeneous job that this thread's request has had accepted.
#[derive(Default)]
pub struct Components {
    /// As they were asked for.
    pub jobs: Vec<Job>,
    pub orders: Vec<Order>,
    pub serials: Vec<u64>,
}

#[derive(Default)]
struct CurrentRequest {
    /// Dropped when the thread ends or takes up another request.
    alive: Option<Arc<()>>,
    components: Components,
}

thread_local! {
    static CURRENT: RefCell<CurrentRequest> = RefCell::default();
}

/// Tells a hook's thread which request it is on. Returns the earlier components of that request.
pub fn resume_request(continues: bool) -> Components {
    CURRENT.with_borrow_mut(|current| {
        if !continues {
            *current = CurrentRequest::default();
        }
        std::mem::take(&mut current.components)
    })
}

pub fn remember(components: Components) {
    CURRENT.with_borrow_mut(|current| current.components = components);
}

struct Flight {
    /// In the ledger: one of `IN_FLIGHT_IDS` until it lands.
    id: JobId,
    request: Weak<()>,
    age: Duration,
    /// An id outside Slurm's sequence, at which to look for the record.
    chosen_id: Option<JobId>,
}

pub struct Flights {
    flights: Map<u64, Flight>,
    serial: u64,
    looked: Instant,
}

impl Default for Flights {
    fn default() -> Self {
        // From the clock, so that no record from before a restart has a serial that is in use.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { flights: Map::default(), serial: now.as_micros() as u64, looked: Instant::now() }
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

    /// Returns the serial, for [`SERIAL_VARIABLE`] to carry.
    pub fn take_off(&mut self, chosen_id: Option<JobId>) -> u64 {
        let request =
            CURRENT.with_borrow_mut(|it| Arc::downgrade(it.alive.get_or_insert_default()));
        let (id, serial) = (self.next_id(), self.serial);
        self.flights.insert(serial, Flight { id, request, age: Duration::ZERO, chosen_id });
        self.serial += 1;
        serial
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
        let own = CURRENT.with_borrow(|current| current.alive.as_ref().map(Arc::downgrade));
        let now = Instant::now();
        let step = (now - std::mem::replace(&mut self.looked, now)).min(LONGEST_STEP);
        let mut lost = Vec::new();
        self.flights.retain(|_, flight| {
            flight.age += step;
            let is_own = own.as_ref().is_some_and(|own| own.ptr_eq(&flight.request));
            let over = flight.request.strong_count() == 0
                || (!is_own && (no_other_request || flight.age > LONGEST_FLIGHT));
            if over && IN_FLIGHT_IDS.contains(&flight.id) {
                lost.push(flight.id);
            }
            !over
        });
        lost
    }
}
