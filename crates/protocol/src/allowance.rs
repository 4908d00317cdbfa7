//! How much each ordinary user may ask of the controller, in the steps that reports are counted in.

use std::time::{Duration, Instant};

use quota_policy::Map;

use crate::wire::Unanswered;

/// What a user earns: 100,000 steps a second.
const PER_STEP: Duration = Duration::from_micros(10);

/// How many seconds' worth they can save up.
const SAVED: Duration = Duration::from_secs(10);

/// What a query costs before its own steps, for the request that carries it.
const STEPS_PER_QUERY: usize = 1000;

/// The shortest wait that is advised, or a user's loops would all ask again at once.
const LEAST_WAIT: Duration = Duration::from_millis(250);

/// For each user, when they will have earned what they have spent.
#[derive(Default)]
pub struct Allowances(Map<u32, Instant>);

impl Allowances {
    /// A refusal costs nothing, so asking again does not put the end of it off.
    pub fn admit(&mut self, uid: u32, now: Instant) -> Result<(), Unanswered> {
        let owed = self.0.get(&uid).map(|even| even.saturating_duration_since(now + SAVED));
        if let Some(owed) = owed.filter(|owed| !owed.is_zero()) {
            let cause = format!(
                "your queries have used up your share of the controller; ask again in {} s",
                owed.as_secs() + 1
            );
            return Err(Unanswered::Busy { cause, millis: (owed + LEAST_WAIT).as_millis() as u64 });
        }
        self.charge(uid, STEPS_PER_QUERY, now);
        Ok(())
    }

    pub fn charge(&mut self, uid: u32, steps: usize, now: Instant) {
        let even = self.0.entry(uid).or_insert(now);
        *even = now.max(*even) + PER_STEP * u32::try_from(steps).unwrap_or(u32::MAX);
    }

    pub fn drop_idle(&mut self, now: Instant) {
        self.0.retain(|_, even| *even > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(allowances: &mut Allowances, uid: u32, now: Instant) -> usize {
        (0..5000).filter(|_| allowances.admit(uid, now).is_ok()).count()
    }

    #[test]
    fn a_user_has_a_thousand_queries_at_once_and_then_a_hundred_a_second() {
        let (mut allowances, now) = (Allowances::default(), Instant::now());
        assert_eq!(admitted(&mut allowances, 1, now), 1001);
        assert_eq!(admitted(&mut allowances, 1, now + Duration::from_secs(1)), 100);
        assert_eq!(admitted(&mut allowances, 2, now), 1001);
        assert_eq!(admitted(&mut allowances, 1, now + Duration::from_secs(3600)), 1001);
    }

    #[test]
    fn a_large_answer_is_paid_for_afterwards() {
        let (mut allowances, now) = (Allowances::default(), Instant::now());
        allowances.charge(1, 1_450_000, now);
        allowances.drop_idle(now);
        let Err(Unanswered::Busy { cause, .. }) = allowances.admit(1, now) else { panic!() };
        assert!(cause.ends_with("ask again in 5 s"), "{cause}");
        assert_eq!(allowances.admit(1, now + Duration::from_secs(5)), Ok(()));
    }
}
