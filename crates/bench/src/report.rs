//! Statistics, and the Markdown tables that show them.

use std::time::Instant;

/// The value that `fraction` of the samples do not exceed.
pub fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (fraction * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.max(1) - 1).copied().unwrap_or(f64::NAN)
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}

/// The median of round-by-round ratios, which cancels what drifts during a run.
pub fn ratio(rounds: &[f64], baseline: &[f64]) -> f64 {
    median(&rounds.iter().zip(baseline).map(|(a, b)| a / b).collect::<Vec<_>>())
}

/// Three significant digits.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().take_while(|&&step| value.abs() < step).count();
    format!("{value:.decimals$}")
}

pub fn times(ratio: f64) -> String {
    format!("{}x", number(ratio))
}

pub fn duration(seconds: f64) -> String {
    let (scale, unit) = unit_for(seconds);
    format!("{} {unit}", number(seconds * scale))
}

fn unit_for(seconds: f64) -> (f64, &'static str) {
    match seconds {
        ..1e-4 => (1e6, "us"),
        ..1.0 => (1e3, "ms"),
        _ => (1.0, "s"),
    }
}

/// The median, with the quartiles in brackets.
pub fn spread(samples: &[f64], (scale, unit): (f64, &str)) -> String {
    let [low, middle, high] = [0.25, 0.5, 0.75].map(|q| number(quantile(samples, q) * scale));
    format!("{middle} {unit} ({low}-{high})")
}

pub fn durations(seconds: &[f64]) -> String {
    spread(seconds, unit_for(median(seconds)))
}

pub fn percent(share: f64) -> String {
    format!("{}%", number(100.0 * share))
}

pub fn seconds_of<T>(action: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    action();
    start.elapsed().as_secs_f64()
}

/// Starts a table. Rows are printed as they are measured.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Prints a table row of anything that displays.
macro_rules! row {
    ($($cell:expr),+ $(,)?) => {
        println!("| {} |", [$($cell.to_string()),+].join(" | "))
    };
}
pub(crate) use row;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_go_by_rank() {
        let samples: Vec<_> = (1..=200).rev().map(f64::from).collect();
        assert_eq!(
            [0.0, 0.5, 0.99, 1.0].map(|q| quantile(&samples, q)),
            [1.0, 100.0, 198.0, 200.0]
        );
        assert_eq!(durations(&[0.001, 0.002, 0.003, 0.04]), "2.00 ms (1.00-3.00)");
    }
}
