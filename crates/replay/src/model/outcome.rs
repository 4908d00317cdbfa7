//! What became of each job, and what each counter saw.

use quota_engine::job::Timestamp;
use quota_engine::ledger::{Charge, CounterId, Ledger};
use quota_policy::Map;
use quota_protocol::token::Token;

use crate::trace::{Scale, Trace};

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub jobs: u64,
    pub refused: u64,
    pub delayed: u64,
    pub borrowed: u64,
    pub added_wait: u64,
}

/// The peak and the course of every counter.
pub struct Recorder {
    pub scale: Scale,
    pub peaks: Vec<u64>,
    pub traces: Vec<Trace>,
    before: Vec<u64>,
}

impl Recorder {
    pub fn new(scale: Scale, counters: usize) -> Self {
        Self {
            scale,
            peaks: vec![0; counters],
            traces: vec![Trace::default(); counters],
            before: Vec::new(),
        }
    }

    /// Makes a change to a job's counters, and notes what that does to them.
    pub fn record(
        &mut self,
        ledger: &mut Ledger,
        job: &Charge,
        now: Timestamp,
        change: impl FnOnce(&mut Ledger),
    ) {
        let used =
            |ledger: &Ledger, id| ledger.counter(id).used(now).try_into().unwrap_or(u64::MAX);
        self.before.clear();
        self.before.extend(job.amounts().map(|(id, _)| used(ledger, id)));
        change(ledger);
        for (at, (id, _)) in job.amounts().enumerate() {
            self.note_change(id, now, self.before[at], used(ledger, id));
        }
    }

    pub fn note_change(&mut self, id: CounterId, now: Timestamp, before: u64, after: u64) {
        let index = id.0 as usize;
        if after != before {
            self.peaks[index] = self.peaks[index].max(after);
            self.traces[index].change(&self.scale, now, before, after);
        }
    }

    /// For the limits that a job has to itself.
    pub fn note_start(&mut self, ledger: &Ledger, job: &Charge) {
        for (id, amount) in job.amounts().filter(|it| !ledger.counter(it.0).adds_up()) {
            self.peaks[id.0 as usize] = self.peaks[id.0 as usize].max(amount);
        }
    }
}

pub struct Outcome {
    /// When each job started; `None` if it was refused.
    pub starts: Vec<Option<Timestamp>>,
    pub cut_short: u64,
    pub refusals: Map<Token, u64>,
    pub tallies: Vec<Tally>,
    pub recorder: Recorder,
}

impl Outcome {
    pub fn tally(&mut self, id: CounterId) -> &mut Tally {
        &mut self.tallies[id.0 as usize]
    }
}
