//! Counts, sizes and durations as people write them.

use super::fault::nearest;
use crate::limit::{Bound, Limit, Origin, PE_UNIT, Unit};

/// Far above any cluster, and low enough that TOML's numbers hold every amount exactly.
const LARGEST: u128 = 1_000_000_000_000_000;
/// Decimals are read exactly, in billionths.
const SCALE: u128 = 1_000_000_000;

/// An amount in the limit's own unit. `None` is `unlimited`.
pub fn parse(limit: Limit, written: &str) -> Result<Option<u64>, String> {
    let text = written.trim();
    if text.eq_ignore_ascii_case("unlimited") {
        return Ok(None);
    }
    if text.starts_with('-') {
        return Err(format!("`{text}` is negative; for no limit write \"unlimited\""));
    }
    let (amount, wanted) = match limit.unit() {
        Unit::Mebibytes => (mebibytes(text), "a size with a unit, such as \"64G\""),
        Unit::Duration => (
            // Slurm would read `30` and `30:00` as minutes, and many people would not.
            seconds(text)
                .filter(|_| {
                    text.contains(char::is_alphabetic)
                        || text.contains('-')
                        || text.matches(':').count() > 1
                })
                .filter(|seconds| seconds % 60 == 0),
            "whole minutes with a unit, such as \"30m\", \"12h\" or \"2-00:00:00\"",
        ),
        Unit::Work => (seconds(text), "seconds, or a duration such as \"500h\" or \"2-00:00:00\""),
        Unit::Fraction => (decimal(text).map(|pe| pe * u128::from(PE_UNIT) / SCALE), "a number"),
        Unit::Count => (whole(text), "a whole number"),
    };
    match amount {
        Some(amount) if amount <= LARGEST => Ok(Some(amount as u64)),
        Some(_) => Err(format!("`{text}` is too large; for no limit write \"unlimited\"")),
        None => Err(format!("{} takes {wanted}, not `{text}`", limit.key())),
    }
}

/// A word of a command line: `cpus=4`, `jobs=2,8` (soft, hard) or `time=unlimited`.
pub fn setting(word: &str) -> Result<(Limit, Bound), String> {
    let (key, value) = word.split_once('=').ok_or(format!("`{word}` is not LIMIT=VALUE"))?;
    let limit = Limit::from_key(key).ok_or_else(|| {
        let keys = Limit::keys();
        match nearest(key, keys.iter().map(String::as_str)) {
            Some(near) => format!("there is no limit `{key}`; did you mean `{near}`?"),
            None => format!("there is no limit `{key}`; the limits are {}", keys.join(", ")),
        }
    })?;
    let (soft, hard) = value.split_once(',').unwrap_or(("unlimited", value));
    Ok((limit, bound(limit, parse(limit, soft)?, parse(limit, hard)?, Origin::default())?))
}

/// Pairs a soft amount with a hard one.
pub fn bound(
    limit: Limit,
    soft: Option<u64>,
    hard: Option<u64>,
    origin: Origin,
) -> Result<Bound, String> {
    match (soft, hard) {
        (Some(soft), Some(hard)) if soft > hard => Err(format!(
            "the soft limit {} is above the hard limit {}",
            limit.show(soft),
            limit.show(hard)
        )),
        _ => Ok(Bound { soft, hard, origin }),
    }
}

/// Saturates just past [`LARGEST`] of the smallest unit, so that no later product overflows.
fn decimal(text: &str) -> Option<u128> {
    let (units, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let digits = |text: &str| {
        let add = |sum: u128, digit: char| {
            Some((sum * 10 + u128::from(digit.to_digit(10)?)).min((LARGEST + 1) << 10))
        };
        text.chars().try_fold(0, add).filter(|_| !text.is_empty())
    };
    digits(fraction)?;
    let places = fraction.len().min(9);
    Some(digits(units)? * SCALE + digits(&fraction[..places])? * 10u128.pow(9 - places as u32))
}

fn whole(text: &str) -> Option<u128> {
    // "1.000" is a thousand to half the world.
    let grouped = text.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 3);
    decimal(text).filter(|number| number % SCALE == 0 && !grouped).map(|number| number / SCALE)
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))
}

/// Units are powers of 1024 however they are spelt, as in Slurm.
fn mebibytes(text: &str) -> Option<u128> {
    let (number, unit) = split_number(text);
    let (number, unit) = (decimal(number)?, unit.trim_start().to_ascii_lowercase());
    if unit.is_empty() {
        return (number == 0).then_some(0);
    }
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(&unit);
    let power = ["k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
    Some((number << (10 * power)) / (SCALE << 10))
}

const DAY: u128 = 86_400;
const HOUR: u128 = 3_600;

fn seconds(text: &str) -> Option<u128> {
    let sum = |fields: Vec<&str>, units: &[u128]| {
        let terms = fields.iter().zip(units).map(|(field, unit)| Some(whole(field)? * unit));
        terms.sum::<Option<u128>>().filter(|_| fields.len() <= units.len())
    };
    if let Some((days, clock)) = text.split_once('-') {
        Some(whole(days)? * DAY + sum(clock.split(':').collect(), &[HOUR, 60, 1])?)
    } else if text.contains(char::is_alphabetic) {
        seconds_with_units(text)
    } else {
        sum(text.rsplit(':').collect(), &[1, 60, HOUR, DAY])
    }
}

/// `500h`, `1.5 days`, `1h30m`.
fn seconds_with_units(mut text: &str) -> Option<u128> {
    let mut total: u128 = 0;
    while !text.is_empty() {
        let (number, rest) = split_number(text);
        let (unit, rest) = rest.split_at(rest.find(char::is_numeric).unwrap_or(rest.len()));
        let unit = match unit.trim().to_ascii_lowercase().as_str() {
            // "20M" may well mean twenty million.
            _ if unit.trim() == "M" => return None,
            "s" | "sec" | "second" | "seconds" => 1,
            "m" | "min" | "minute" | "minutes" => 60,
            "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
            "d" | "day" | "days" => DAY,
            "w" | "week" | "weeks" => 7 * DAY,
            _ => return None,
        };
        total = total.saturating_add(decimal(number)? * unit);
        text = rest;
    }
    Some(total / SCALE)
}
