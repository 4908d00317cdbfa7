//! The orders that one of the governor's judgements leads to.

use super::agenda::Stage;
use super::verdict::{Decision, Order, Verdict};
use crate::job::Job;
use crate::token::Token;

#[derive(Default)]
pub(super) struct Step {
    /// Jobs that yield come before the one that takes their place.
    pub orders: Vec<(Order, Hold)>,
    pub borrows: bool,
    /// The next job in its line may fit although this one does not.
    pub passable: bool,
}

/// Why the governor holds an active job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hold {
    Not,
    OverLimit,
    GivesWay,
    Yields,
    Swaps,
}

impl Step {
    /// Keeps the orders that change something.
    pub(super) fn of(orders: impl Iterator<Item = (Order, Hold)>, unit: &[Job]) -> Self {
        let changing = orders.zip(unit).filter(|((order, _), job)| order.changes(job));
        Self { orders: changing.map(|(order, _)| order).collect(), ..Self::default() }
    }

    pub(super) fn admitting(unit: &[Job], decision: &Decision) -> Self {
        let orders = decision.grants.iter().zip(unit).map(|(grant, job)| grant.order(job.id));
        let borrows = decision.verdict != Verdict::Admit;
        Self { borrows, ..Self::of(orders.map(|order| (order, Hold::Not)), unit) }
    }

    pub(super) fn holding(unit: &[Job], cause: Option<Token>, hold: Hold) -> Self {
        let token = cause.unwrap_or(Token::Checking);
        Self::of(unit.iter().map(|job| (Order::hold(job, token), hold)), unit)
    }

    pub(super) fn stage(&self, found_at: Stage) -> Stage {
        if self.borrows && found_at == Stage::Turn { Stage::Borrow } else { found_at }
    }
}
