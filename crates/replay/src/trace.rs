//! An amount over time, kept as its peak in each of a few equal intervals.

use std::ops::Range;

use quota_engine::job::Timestamp;

pub const INTERVALS: usize = 240;

#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub from: Timestamp,
    pub step: u64,
    pub intervals: usize,
}

impl Scale {
    pub fn over(period: Range<Timestamp>) -> Self {
        let seconds = (period.end - period.start).max(1);
        let step = seconds.div_ceil(INTERVALS as u64);
        Self { from: period.start, step, intervals: seconds.div_ceil(step) as usize }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Up to the interval of the last change. Single precision is enough for a chart.
    peaks: Vec<f32>,
    /// The last change, and the amount after it.
    last: (Timestamp, f32),
    /// When the next interval begins.
    next: Timestamp,
}

impl Trace {
    /// Between changes an amount is steady or, as `cpu_seconds` does, falls evenly.
    pub fn change(&mut self, scale: &Scale, now: Timestamp, before: u64, after: u64) {
        let (then, was) = self.last;
        if self.peaks.is_empty() {
            self.next = scale.from;
        }
        while self.next <= now && self.peaks.len() < scale.intervals {
            let part = self.next.saturating_sub(then) as f32 / (now - then).max(1) as f32;
            let carried = was + (before as f32 - was) * part;
            self.peaks.push(if self.next == now { 0.0 } else { carried });
            self.next += scale.step;
        }
        if let Some(peak) = self.peaks.last_mut().filter(|_| now < self.next) {
            *peak = peak.max(after as f32);
        }
        self.last = (now, after as f32);
    }

    /// Once every job has ended.
    pub fn peaks(&self, scale: &Scale) -> impl Iterator<Item = f64> {
        self.peaks.iter().map(|&it| it.into()).chain(std::iter::repeat(0.0)).take(scale.intervals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_interval_has_its_peak() {
        let (scale, mut trace) = (Scale { from: 100, step: 10, intervals: 6 }, Trace::default());
        for (now, before, after) in
            [(112, 0, 8), (113, 8, 2), (140, 2, 0), (155, 0, 1), (900, 1, 50)]
        {
            trace.change(&scale, now, before, after);
        }
        assert_eq!(trace.peaks(&scale).collect::<Vec<_>>(), [0.0, 8.0, 2.0, 2.0, 0.0, 1.0]);
    }
}
