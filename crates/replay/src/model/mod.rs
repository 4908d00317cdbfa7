//! The model: a job starts at the later of its real start and the time that the limits allow.
//!
//! Every verdict is the engine's. This module stands in for Slurm: it keeps time, and offers jobs.

mod backlog;
mod books;
mod outcome;
mod people;
mod spare;
mod starts;
mod submissions;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use backlog::{Backlog, LineId};
pub use books::Books;
pub use outcome::{Outcome, Recorder};
pub use people::LookUp;
use quota_engine::Verdict;
use quota_engine::job::Timestamp;
use quota_engine::ledger::{Charge, CounterId};
use quota_policy::limit::Limit;
use quota_policy::policy::OnLimit;
use quota_protocol::JobId;
use spare::Spare;

use crate::Progress;
use crate::trace::Scale;

/// In the order in which they happen within a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End(u32),
    /// A counter of `cpu_seconds` or `gpu_seconds` has drained enough for a job in its line.
    Drained(CounterId),
    Eligible(u32),
}

/// What a job that has not started is counted as.
#[derive(Clone, Copy, Default)]
struct Pending {
    is_submitted: bool,
    is_refused: bool,
    /// Under `submitted`.
    is_counted: bool,
    is_eligible: bool,
    /// It waits for nodes, within its soft limits.
    is_entitled: bool,
    is_queued: bool,
    /// The limit that first blocked it.
    blocker: Option<CounterId>,
}

/// What the model keeps beside each of the ledger's counters.
#[derive(Clone, Default)]
struct Watch {
    /// The job that sets a share aside.
    claimant: Option<u32>,
    /// The [`Model::version`] for which that share was worked out.
    version: u64,
    /// When its next [`Event::Drained`] is due.
    alarm: Option<Timestamp>,
}

struct Model<'a, 'h> {
    books: &'a mut Books<'h>,
    now: Timestamp,
    /// Counts the changes of time and of usage.
    version: u64,
    events: BinaryHeap<Reverse<(Timestamp, Event)>>,
    /// Otherwise a pending job counts for nothing, and is first judged at its real start.
    counts_pending: bool,
    pending: Vec<Pending>,
    submissions: submissions::Verdicts,
    watches: Vec<Watch>,
    backlog: Backlog,
    /// One for each partition, if the policy has a use for spare room.
    spare: Vec<Spare>,
    outcome: Outcome,
    decided: usize,
}

pub fn run(books: &mut Books, progress: &mut dyn FnMut(Progress)) -> Outcome {
    let history = books.history;
    let (jobs, mut model) = (history.jobs.len(), Model::new(books));
    let mut submissions = history.by_submit.iter().copied().peekable();
    let (mut next, mut reported) = (0, 0);
    loop {
        let is_unsubmitted =
            |job: u32| model.counts_pending && !model.pending[job as usize].is_submitted;
        let start =
            history.jobs.get(next as usize).filter(|_| !is_unsubmitted(next)).map(|job| job.start);
        let submit = submissions
            .peek()
            .filter(|_| model.counts_pending)
            .map(|&job| model.books.job(job).submit);
        let event = model.events.peek().map(|event| event.0.0);
        let Some(now) = [event, start, submit].into_iter().flatten().min() else { break };
        model.set_time(now);
        if event == Some(now) {
            model.take_events();
        } else if start == Some(now) {
            model.arrive(next);
            next += 1;
        } else if let Some(job) = submissions.next() {
            model.submit(job);
        }
        model.offer_room();
        if model.decided >= reported + 16_384 {
            reported = model.decided;
            progress(Progress::Replaying { started: reported, jobs });
        }
    }
    assert_eq!(model.decided, jobs, "every job starts in the end, or is refused");
    model.outcome
}

/// The counters as things really were, when no limit bound.
pub fn unlimited(books: &mut Books) -> Recorder {
    let history = books.history;
    let mut recorder = Recorder::new(Scale::over(history.period()), books.counter_count);
    // Other limits are plain sums, which spare the ledger's books of when each job ends.
    let needs_ledger = [Limit::Nodes, Limit::CpuSeconds, Limit::GpuSeconds]
        .map(|it| books.rules.limits_anyone(it));
    let mut sums = vec![0_u64; books.counter_count];
    for (index, starts) in history.events() {
        let job = books.job(index);
        let (charge, now) = (books.real_charge(index), if starts { job.start } else { job.end });
        recorder.note_start(&books.ledger, &charge);
        if needs_ledger.contains(&true) {
            recorder.record(&mut books.ledger, &charge, now, |it| {
                it.shift_running(JobId(index), &charge, job.start, starts)
            });
            continue;
        }
        for (id, amount) in charge.amounts().filter(|it| books.ledger.counter(it.0).adds_up()) {
            let (before, shift) =
                (sums[id.0 as usize], if starts { u64::wrapping_add } else { u64::wrapping_sub });
            sums[id.0 as usize] = shift(before, amount);
            recorder.note_change(id, now, before, sums[id.0 as usize]);
        }
    }
    recorder
}

impl<'a, 'h> Model<'a, 'h> {
    fn new(books: &'a mut Books<'h>) -> Self {
        let (history, rules, counters) = (books.history, &books.rules, books.counter_count);
        let (jobs, partitions) = (history.jobs.len(), &books.usage.partitions);
        let shapes = history.shapes.len() + history.later_components.len();
        let spare =
            partitions.iter().filter(|_| rules.use_spare_room()).map(|it| Spare::new(it.peak));
        Self {
            now: 0,
            version: 1,
            events: BinaryHeap::new(),
            counts_pending: rules.use_spare_room()
                || rules.limits_anyone(Limit::Submitted)
                || (rules.policy().on_limit == OnLimit::Reject && counters > 0),
            pending: vec![Pending::default(); jobs],
            submissions: submissions::Verdicts::new(history.submissions.len()),
            watches: vec![Watch::default(); counters],
            backlog: Backlog::new(counters + partitions.len(), shapes, jobs),
            spare: spare.collect(),
            outcome: Outcome {
                starts: vec![None; jobs],
                cut_short: 0,
                refusals: Default::default(),
                tallies: vec![Default::default(); counters],
                recorder: Recorder::new(Scale::over(history.period()), counters),
            },
            decided: 0,
            books,
        }
    }

    fn set_time(&mut self, now: Timestamp) {
        self.version += u64::from(now != self.now);
        self.now = now;
        self.books.ledger.set_time(now);
    }

    fn take_events(&mut self) {
        while let Some(&Reverse((_, event))) = self.events.peek().filter(|it| it.0.0 == self.now) {
            self.events.pop();
            match event {
                Event::End(job) => self.end(job),
                Event::Eligible(job) => self.become_eligible(job, &self.books.charge(job)),
                Event::Drained(id) => {
                    if self.watches[id.0 as usize].alarm.take_if(|time| *time == self.now).is_some()
                    {
                        self.backlog.wake(LineId(id.0));
                    }
                }
            }
        }
    }

    fn refuse(&mut self, index: u32, charge: &Charge, verdict: &Verdict) {
        self.stop_waiting(index, charge);
        self.pending[index as usize].is_refused = true;
        self.count(charge);
        verdict.counter().into_iter().for_each(|id| self.outcome.tally(id).refused += 1);
        if let Some(token) = self.books.ledger.token(verdict) {
            *self.outcome.refusals.entry(token).or_default() += 1;
        }
    }

    /// The job has started, or is refused.
    fn count(&mut self, charge: &Charge) {
        self.decided += 1;
        charge.amounts().for_each(|(id, _)| self.outcome.tally(id).jobs += 1);
    }

    fn spare_line(&self, partition: usize) -> LineId {
        LineId((self.watches.len() + partition) as u32)
    }

    fn has_spare_room(&self, index: u32) -> bool {
        let job = self.books.job(index);
        let size = spare::amount(self.books.history.total(job));
        self.spare.get(self.books.partition(job)).is_some_and(|it| spare::covers(it.room(), size))
    }
}
