//! One random workload on two clusters in lockstep: one under Slurm's own limits, one under ours.
//! Neither may pass a limit, and a job that theirs runs, ours runs too, unless an earlier job has
//! set its share aside.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `QUOTA_DIFFERENTIAL_STEPS` | How many jobs are submitted or ended | 30 |
//! | `QUOTA_DIFFERENTIAL_SEED` | Chooses the limits and the jobs | 1 |

mod side;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use fastrand::Rng;

use crate::checker::{Excuse, Snapshot};
use crate::setting;
use side::{Side, Task};
use workload::{Limits, Submission};

struct Pair<'a> {
    theirs: Side<'a>,
    ours: Side<'a>,
    holds: bool,
    /// Every step so far, for a failure message.
    story: Vec<String>,
    counts: BTreeMap<&'static str, usize>,
}

impl<'a> Pair<'a> {
    fn start(limits: &'a Limits, on_limit: &str, policy: &str) -> Self {
        let (theirs, ours) = thread::scope(|scope| {
            let theirs = scope.spawn(|| Side::native(limits));
            let ours = Side::quota(limits, &format!("on_limit = '{on_limit}'\n{policy}"));
            (theirs.join().unwrap(), ours)
        });
        let (story, counts) = (vec![policy.to_owned()], BTreeMap::new());
        Self { theirs, ours, holds: on_limit == "hold", story, counts }
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn submit(&mut self, number: u64, job: &Submission) -> Result<(), String> {
        self.story.push(format!("{}$ sbatch -J {number} {}", job.user, job.options));
        let [theirs, ours] = [&self.theirs, &self.ours].map(|side| side.submit(number, job));
        match (theirs, ours) {
            (Ok(()), Ok(())) => self.count("accepted by both"),
            (Err(_), Err(_)) => self.count("refused by both"),
            (Err(_), Ok(())) => {
                self.count("refused by theirs");
                self.ours.settle()?;
                self.ours.cancel(&[number].into());
            }
            (Ok(()), Err(refusal)) => {
                self.count("refused by ours");
                let runs = side::running(&self.theirs.settle()?).iter().any(|it| it.0 == number);
                // Slurm accepts some jobs that no wait would let it start.
                if runs || self.holds && !refusal.contains("too large") {
                    return Err(format!("ours refused job {number}: {refusal}"));
                }
                self.theirs.cancel(&[number].into());
            }
        }
        Ok(())
    }

    fn finish(&mut self, task: Task) {
        self.story.push(format!("{task:?} ends"));
        self.count("ended");
        self.theirs.finish(task);
        self.ours.finish(task);
    }

    /// Waits until both are at rest, and returns the jobs that run. Jobs that only one of them may
    /// run are cancelled on both, so that the next step starts from one state.
    fn compare(&mut self) -> Result<BTreeSet<Task>, String> {
        loop {
            let (theirs, ours) = (self.theirs.settle()?, self.ours.settle()?);
            let [on_theirs, on_ours] = [&theirs, &ours].map(side::running);
            let different = BTreeSet::from_iter(on_theirs.symmetric_difference(&on_ours));
            // The room that the first of them takes or leaves explains the rest.
            let Some(&&first) = different.first() else {
                if ours.records.iter().any(|job| job.is_blocked()) {
                    self.count("steps with blocked jobs");
                }
                return Ok(on_ours);
            };
            if on_ours.contains(&first) {
                self.count("run by ours alone");
            } else if has_share_set_aside(&ours, first, &different) {
                self.count("kept from a share set aside");
            } else {
                return Err(format!("theirs runs {on_theirs:?}, and ours {on_ours:?}"));
            }
            let jobs = different.iter().map(|task| task.0).collect();
            self.story.push(format!("{jobs:?} are cancelled"));
            self.theirs.cancel(&jobs);
            self.ours.cancel(&jobs);
        }
    }

    fn run(&mut self, rng: &mut Rng, steps: u64) -> Result<(), String> {
        let mut running = BTreeSet::new();
        for number in 0..steps {
            // The more jobs run, the likelier one ends, which keeps usage near the limits.
            match running.iter().nth(rng.usize(..16)).copied() {
                Some(task) => self.finish(task),
                // Under `reject` an array's waiting tasks count, which Slurm has nothing like.
                None => self.submit(number, &Submission::random(rng, self.holds))?,
            }
            running = self.compare()?;
        }
        Ok(())
    }
}

/// Later jobs that ours started in its place may have taken its room since, so they are left out.
fn has_share_set_aside(ours: &Snapshot, task: Task, different: &BTreeSet<&Task>) -> bool {
    let before = ours.without(|job| job.is("RUNNING") && different.contains(&side::task_of(job)));
    let mut idling = before.idling().into_iter();
    idling.any(|(job, why)| side::task_of(job).0 == task.0 && why == Some(Excuse::ShareSetAside))
}

fn agrees_with_slurms_own_limits(on_limit: &str) {
    let mut rng = Rng::with_seed(setting("QUOTA_DIFFERENTIAL_SEED", 1));
    let limits = Limits::random(&mut rng);
    let mut pair = Pair::start(&limits, on_limit, &limits.policy());

    let outcome = pair.run(&mut rng, setting("QUOTA_DIFFERENTIAL_STEPS", 30));

    println!("{on_limit}: {:?}\ntheirs:\n{}ours:\n{}", pair.counts, pair.theirs, pair.ours);
    if let Err(fault) = outcome {
        let [theirs, ours] = [&pair.theirs, &pair.ours].map(|side| side.cluster.report());
        panic!("{fault}\n{}\n=== theirs\n{theirs}\n=== ours\n{ours}", pair.story.join("\n"));
    }
    let bound = if pair.holds { "steps with blocked jobs" } else { "refused by ours" };
    assert!(pair.counts.contains_key(bound), "no limit kept a job from running");
}

#[test]
fn ours_runs_what_slurms_own_limits_run_under_hold() {
    agrees_with_slurms_own_limits("hold");
}

#[test]
fn ours_runs_what_slurms_own_limits_run_under_reject() {
    agrees_with_slurms_own_limits("reject");
}

/// The fault that the workload finds when our side has another policy than Slurm's limits.
fn fault_under(policy: &str) -> String {
    let mut rng = Rng::with_seed(1);
    let limits = Limits::random(&mut rng);
    Pair::start(&limits, "reject", policy).run(&mut rng, 100).unwrap_err()
}

#[test]
fn a_looser_policy_is_found_out() {
    let fault = fault_under("");
    assert!(fault.starts_with("ours passed a limit"), "{fault}");
}

#[test]
fn a_stricter_policy_is_found_out() {
    let fault = fault_under("total.cpus = 2");
    assert!(fault.starts_with("ours refused job"), "{fault}");
}
