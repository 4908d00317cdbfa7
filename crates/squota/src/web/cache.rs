//! What is kept between requests: the controller's latest answers, and forms and results that have
//! an address of their own.

use std::any::Any;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use parking_lot::{Condvar, Mutex};
use quota_policy::Map;

/// A page waits for an answer that came this quickly last time. Otherwise it shows the one before.
const QUICK: Duration = Duration::from_millis(150);
/// A slow question is asked again only after this many times what it took, to spare the controller.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(10);
const KEPT: usize = 32;

#[derive(Default)]
pub struct Answers(Mutex<Map<String, Arc<Slot>>>);

#[derive(Default)]
struct Slot {
    state: Mutex<State>,
    answered: Condvar,
}

#[derive(Default)]
struct State {
    answer: Option<(Arc<dyn Any + Send + Sync>, Instant)>,
    failure: Option<Arc<Error>>,
    /// When the question that is under way was asked.
    asked: Option<Instant>,
    /// How long the last answer took.
    took: Duration,
}

pub struct Reading<T> {
    /// The last answer, and its age.
    pub answer: Option<(Arc<T>, Duration)>,
    /// Why the last attempt failed.
    pub failure: Option<Arc<Error>>,
    /// By how much the question that is under way has taken longer than it did before.
    pub overdue: Option<Duration>,
}

impl Answers {
    /// Has `ask` run on a thread of its own. Waits for it until `deadline`, or until `first_deadline`
    /// if there is neither an earlier answer nor a failure to show. An answer that has come `since`
    /// is not asked for again.
    pub fn read<T: Send + Sync + 'static>(
        &self,
        question: String,
        since: Instant,
        [deadline, first_deadline]: [Instant; 2],
        ask: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Reading<T> {
        let slot = self.slot(question);
        let mut state = slot.state.lock();
        let is_slow = state.took > QUICK;
        let rest = (state.took * REST).min(LONGEST_REST);
        let is_fresh = state
            .answer
            .as_ref()
            .is_some_and(|&(_, at)| at > since || (is_slow && at.elapsed() < rest));
        if state.asked.is_none() && !is_fresh {
            let (slot, asked) = (Arc::clone(&slot), Instant::now());
            state.asked = Some(asked);
            thread::spawn(move || {
                let outcome = ask();
                let mut state = slot.state.lock();
                state.failure = outcome
                    .map(|answer| {
                        state.answer = Some((Arc::new(answer), Instant::now()));
                        state.took = asked.elapsed();
                    })
                    .err()
                    .map(Arc::new);
                state.asked = None;
                slot.answered.notify_all();
            });
        }
        if !is_slow {
            let is_first = state.answer.is_none() && state.failure.is_none();
            let deadline = if is_first { first_deadline } else { deadline };
            slot.answered.wait_while_until(&mut state, |state| state.asked.is_some(), deadline);
        }
        let answer = state.answer.clone();
        Reading {
            answer: answer.and_then(|(it, at)| Some((it.downcast().ok()?, at.elapsed()))),
            failure: state.failure.clone(),
            overdue: state.asked.map(|asked| asked.elapsed().saturating_sub(state.took)),
        }
    }

    /// After a change of ours, so that no page shows what was before it.
    pub fn forget(&self) {
        self.0.lock().clear();
    }

    fn slot(&self, question: String) -> Arc<Slot> {
        let mut slots = self.0.lock();
        let slot = slots.shift_remove(&question).unwrap_or_default();
        slots.insert(question, Arc::clone(&slot));
        if slots.len() > KEPT {
            slots.shift_remove_index(0);
        }
        slot
    }
}

/// The latest things that were posted, by number.
pub struct Shelf<T>(Mutex<Map<u64, Arc<T>>>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shelf<T> {
    pub fn put(&self, thing: impl Into<Arc<T>>) -> u64 {
        let mut things = self.0.lock();
        let number = things.last().map_or(1, |(last, _)| last + 1);
        things.insert(number, thing.into());
        if things.len() > KEPT {
            things.shift_remove_index(0);
        }
        number
    }

    pub fn get(&self, number: &str) -> Option<Arc<T>> {
        self.0.lock().get(&number.parse::<u64>().ok()?).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn far() -> [Instant; 2] {
        [Instant::now() + Duration::from_secs(90); 2]
    }

    #[test]
    fn a_page_does_not_wait_for_a_silent_controller_and_the_question_is_not_asked_twice() {
        let (answers, (answer, silence)) = (Answers::default(), mpsc::channel());
        let reading = answers
            .read("q".into(), Instant::now(), [Instant::now(); 2], move || Ok(silence.recv()?));
        assert!(reading.answer.is_none() && reading.overdue.is_some());
        assert!(
            answers
                .read("q".into(), Instant::now(), [Instant::now(); 2], || Ok(2))
                .answer
                .is_none()
        );
        answer.send(1).unwrap();
        assert!(
            answers
                .read("q".into(), Instant::now(), far(), || Ok(1))
                .answer
                .is_some_and(|(it, _)| *it == 1)
        );
    }

    #[test]
    fn a_failure_is_given_with_the_answer_before_it() {
        let answers = Answers::default();
        answers.read("q".into(), Instant::now(), far(), || Ok(1));
        answers.slot("q".into()).state.lock().took = Duration::ZERO;
        let reading =
            answers.read::<i32>("q".into(), Instant::now(), far(), || anyhow::bail!("down"));
        assert_eq!(*reading.answer.unwrap().0, 1);
        assert_eq!(reading.failure.unwrap().to_string(), "down");
    }
}
