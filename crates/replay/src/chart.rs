//! Usage over time against a limit, as numbers, with the axes that every drawing of it shares.

use jiff::tz::TimeZone;
use quota_policy::limit::{Limit, Unit};
use serde::Serialize;

use crate::report::Pool;

#[derive(Clone, Debug, Serialize)]
pub struct Chart {
    #[serde(flatten)]
    pub pool: Pool,
    pub limit: Limit,
    pub soft: Option<f64>,
    pub hard: Option<f64>,
    /// When the first interval begins, and the seconds of each. They depend on the history alone.
    pub from: u64,
    pub step: u64,
    /// The peak in each interval, as things were. Empty for `queued` and `submitted`.
    pub real: Vec<f64>,
    /// The same under the policy. Empty in the chart that has no limit.
    pub replayed: Vec<f64>,
}

/// From 0 upward, in round steps of a unit that suits the amounts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub steps: u32,
    step: f64,
    unit: (f64, &'static str),
}

impl Axis {
    pub fn top(&self) -> f64 {
        self.at(self.steps)
    }

    pub fn at(&self, step: u32) -> f64 {
        f64::from(step) * self.step * self.unit.0
    }

    pub fn label(&self, amount: f64) -> String {
        let number = (amount / self.unit.0 * 100.0).round() / 100.0;
        format!("{number}{}", if amount > 0.0 { self.unit.1 } else { "" })
    }
}

impl Chart {
    pub fn title(&self) -> String {
        format!("{} of {}", self.limit.key(), self.pool)
    }

    /// It has at most `most_steps` steps. A limit far above all usage is left off it.
    pub fn axis(&self, most_steps: u32) -> Axis {
        let used = self.real.iter().chain(&self.replayed).fold(1.0, |most, &it| f64::max(most, it));
        let bounds = self.soft.into_iter().chain(self.hard);
        let top = bounds.filter(|&bound| bound <= 10.0 * used).fold(used, f64::max);
        let units: &[(f64, &str)] = match self.limit.unit() {
            Unit::Mebibytes => &[(1_048_576.0, "T"), (1024.0, "G"), (1.0, "M")],
            Unit::Work | Unit::Duration => &[(3600.0, "h"), (60.0, "m"), (1.0, "s")],
            Unit::Count | Unit::Fraction => &[(1.0, "")],
        };
        let unit =
            *units.iter().find(|unit| top >= 2.0 * unit.0).unwrap_or(&units[units.len() - 1]);
        let least = top / unit.0 / f64::from(most_steps);
        let round = (0..20).flat_map(|power| [1.0, 2.0, 5.0].map(|it| it * 10_f64.powi(power)));
        let step = round.into_iter().find(|&step| step >= least).unwrap_or(least);
        Axis { steps: (top / unit.0 / step).ceil() as u32, step, unit }
    }

    /// The local time at a fraction of the way along, as finely as tells it from its neighbours.
    pub fn time_label(&self, fraction: f64) -> String {
        let seconds = self.step * self.real.len().max(self.replayed.len()) as u64;
        let format = match seconds {
            ..600 => "%H:%M:%S",
            600..432_000 => "%m-%d %H:%M",
            _ => "%Y-%m-%d",
        };
        local_time(self.from + (seconds as f64 * fraction) as u64, format)
    }
}

/// `format` is strftime's.
pub fn local_time(seconds: u64, format: &str) -> String {
    let time = jiff::Timestamp::from_second(seconds as i64).unwrap_or(jiff::Timestamp::MAX);
    time.to_zoned(TimeZone::system()).strftime(format).to_string()
}
