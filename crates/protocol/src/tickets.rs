//! Replies that are worked out in the background: whose turn it is, and what is kept for collection.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use quota_policy::Map;

use crate::query::Ticket;
use crate::wire::{self, Unanswered};

/// How many tickets one user may have, and for how long a reply that nobody collects is kept.
const MOST_EACH: usize = 8;
const KEPT: Duration = Duration::from_secs(60);

/// The wait that is advised to a user who has that many.
const BUSY_MILLIS: u64 = 500;

/// `W` is the work that makes a reply.
pub struct Tickets<W> {
    /// What the replies are called, in the plural.
    noun: &'static str,
    most_bytes: usize,
    /// The users who have work waiting, each once, the next first.
    turns: VecDeque<u32>,
    by_user: Map<u32, Vec<(Ticket, Stage<W>)>>,
}

enum Stage<W> {
    Waiting(W),
    UnderWay,
    Ready { pages: VecDeque<String>, touched: Instant },
}

impl<W> Stage<W> {
    fn bytes(&self) -> usize {
        match self {
            Self::Ready { pages, .. } => pages.iter().map(String::len).sum(),
            _ => 0,
        }
    }
}

impl<W> Tickets<W> {
    /// `most_bytes` is for the uncollected replies of all users together.
    pub fn new(noun: &'static str, most_bytes: usize) -> Self {
        Self { noun, most_bytes, turns: VecDeque::new(), by_user: Map::default() }
    }

    pub fn add(&mut self, uid: u32, ticket: Ticket, work: W) -> Result<(), Unanswered> {
        let own = self.by_user.entry(uid).or_default();
        if own.len() >= MOST_EACH {
            let cause =
                format!("you have {MOST_EACH} {} under way; ask again in a minute", self.noun);
            return Err(Unanswered::Busy { cause, millis: BUSY_MILLIS });
        }
        if own.iter().all(|(_, stage)| matches!(stage, Stage::Ready { .. })) {
            self.turns.push_back(uid);
        }
        own.push((ticket, Stage::Waiting(work)));
        Ok(())
    }

    /// The oldest work of the user whose turn it is. Their next turn comes after [`Self::finish`].
    pub fn take_work(&mut self) -> Option<(u32, Ticket, W)> {
        let uid = self.turns.pop_front()?;
        let mut own = self.by_user.get_mut(&uid)?.iter_mut();
        let (ticket, stage) = own.find(|(_, stage)| matches!(stage, Stage::Waiting(_)))?;
        let Stage::Waiting(work) = std::mem::replace(stage, Stage::UnderWay) else { return None };
        Some((uid, *ticket, work))
    }

    /// Keeps a reply. Room is made at the cost of whoever has the most uncollected.
    pub fn finish(&mut self, uid: u32, ticket: Ticket, pages: Vec<String>, now: Instant) {
        let own = self.by_user.entry(uid).or_default();
        if let Some((_, stage)) = own.iter_mut().find(|(it, _)| *it == ticket) {
            *stage = Stage::Ready { pages: pages.into(), touched: now };
        }
        if own.iter().any(|(_, stage)| matches!(stage, Stage::Waiting(_))) {
            self.turns.push_back(uid);
        }
        let bytes = |own: &[(Ticket, Stage<W>)]| own.iter().map(|it| it.1.bytes()).sum::<usize>();
        while self.by_user.values().map(|own| bytes(own)).sum::<usize>() > self.most_bytes
            && let Some(own) = self.by_user.values_mut().max_by_key(|own| bytes(own))
            && let Some(oldest) = own.iter().position(|(_, stage)| stage.bytes() > 0)
        {
            own.remove(oldest);
        }
    }

    /// The reply to `Collect`. `None` if the user has no such ticket.
    pub fn collect(&mut self, uid: u32, ticket: Ticket, now: Instant) -> Option<String> {
        let own = self.by_user.get_mut(&uid)?;
        let index = own.iter().position(|(it, _)| *it == ticket)?;
        let Stage::Ready { pages, touched } = &mut own[index].1 else {
            return Some(wire::answer(None::<()>));
        };
        *touched = now;
        let page = pages.pop_front();
        if pages.is_empty() {
            own.remove(index);
        }
        page
    }

    pub fn drop_uncollected(&mut self, now: Instant) {
        self.by_user.retain(|_, own| {
            own.retain(|(_, stage)| match stage {
                Stage::Ready { touched, .. } => now < *touched + KEPT,
                _ => true,
            });
            !own.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Does the next work, which is the length of its reply.
    fn work(tickets: &mut Tickets<usize>, now: Instant) -> Option<Ticket> {
        let (uid, ticket, length) = tickets.take_work()?;
        tickets.finish(uid, ticket, vec!["x".repeat(length)], now);
        Some(ticket)
    }

    #[test]
    fn users_take_turns_however_much_one_has_asked() {
        let (mut tickets, now) = (Tickets::new("reports", 100), Instant::now());
        (10..18).for_each(|ticket| tickets.add(1, ticket, 1).unwrap());
        assert!(matches!(tickets.add(1, 18, 1), Err(Unanswered::Busy { .. })));
        (20..22).for_each(|ticket| tickets.add(2, ticket, 1).unwrap());
        let order: Vec<_> = std::iter::from_fn(|| work(&mut tickets, now)).collect();
        assert_eq!(order, [10, 20, 11, 21, 12, 13, 14, 15, 16, 17]);
    }

    #[test]
    fn room_is_made_at_the_cost_of_whoever_has_most() {
        let (mut tickets, now) = (Tickets::new("reports", 100), Instant::now());
        for (uid, ticket) in [(2, 20), (1, 10), (1, 11), (3, 30)] {
            tickets.add(uid, ticket, 30).unwrap();
            work(&mut tickets, now);
        }
        let kept = [(2, 20), (1, 10), (1, 11), (3, 30)]
            .map(|(uid, ticket)| tickets.collect(uid, ticket, now).is_some());
        assert_eq!(kept, [true, false, true, true]);
    }

    #[test]
    fn a_finished_reply_is_kept_for_a_minute_and_waiting_work_for_good() {
        let (mut tickets, now) = (Tickets::new("reports", 100), Instant::now());
        (10..12).for_each(|ticket| tickets.add(1, ticket, 1).unwrap());
        work(&mut tickets, now);
        tickets.drop_uncollected(now + KEPT);
        assert_eq!(tickets.collect(1, 10, now), None);
        assert_eq!(work(&mut tickets, now), Some(11));
    }
}
