//! Times, counts, sizes and TRES as Slurm prints them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use quota_engine::job::Timestamp;
use quota_engine::resources::Resources;
use quota_policy::limit::Family;
use quota_protocol::plain;

use super::Fault;
use crate::history::TimeLimit;

/// In the year 4147. Sums of times stay far from overflow.
pub const LATEST: Timestamp = 1 << 36;

/// In 1973. A spreadsheet's count of days is less.
const EARLIEST_EPOCH: Timestamp = 100_000_000;

/// An exbibyte, in MiB.
pub const MOST_MEMORY: u64 = 1 << 40;

pub fn wrong(field: &str, text: &str, wanted: &str) -> Fault {
    format!("{field} is `{}`, which is not {wanted}", plain(text))
}

/// Whether Slurm, or whoever hid the value, means that there is none.
pub fn is_blank(text: &str) -> bool {
    matches!(
        text,
        "" | "Unknown" | "unknown" | "None" | "None assigned" | "(null)" | "N/A" | "[masked]"
    )
}

/// Reads a job's times, in the order in which they happened.
pub struct Clock<'a> {
    zone: &'a TimeZone,
    last: Timestamp,
}

impl<'a> Clock<'a> {
    pub fn new(zone: &'a TimeZone) -> Self {
        Self { zone, last: 0 }
    }

    pub fn read(&mut self, field: &str, text: &str) -> Result<Option<Timestamp>, Fault> {
        if is_blank(text) || text == "0" {
            return Ok(None);
        }
        let wanted = "a time such as 2026-03-31T14:05:00; save the file as Slurm printed it, \
                      with SLURM_TIME_FORMAT unset";
        let time = self.seconds(text).filter(|time| *time < LATEST);
        self.last = time.ok_or_else(|| wrong(field, text, wanted))?;
        Ok(time)
    }

    fn seconds(&self, text: &str) -> Option<Timestamp> {
        let with_offset = match text.len() {
            ..19 => return text.parse().ok().filter(|time| *time >= EARLIEST_EPOCH),
            19 => None,
            20.. => text.parse::<jiff::Timestamp>().ok(),
        };
        let time = match with_offset {
            Some(time) => time,
            None => {
                // As summer time ends an hour comes twice, and a job's times only go forward.
                let either = self.zone.to_ambiguous_timestamp(text.parse::<DateTime>().ok()?);
                let first = either.compatible().ok()?;
                if first.as_second() < self.last as i64 { either.later().ok()? } else { first }
            }
        };
        time.as_second().try_into().ok()
    }
}

/// `1.50K` is 1536. With no letter it is in units of 1024 to the power `plain`.
fn scaled(text: &str, plain: i32) -> Option<u64> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    let (digits, power) = match b"KMGTP".iter().position(|it| text.as_bytes().last() == Some(it)) {
        Some(index) => (&text[..text.len() - 1], index as i32 + 1 - plain),
        // A table with an empty cell in the column turns 4 into 4.0.
        None => return text.strip_suffix(".0")?.parse().ok(),
    };
    let number = digits.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0)?;
    Some((number * 1024_f64.powi(power)).round() as u64)
}

pub fn count(field: &str, text: &str) -> Result<Option<u32>, Fault> {
    if is_blank(text) {
        return Ok(None);
    }
    let count = scaled(text, 0).and_then(|it| it.try_into().ok());
    count.map(Some).ok_or_else(|| wrong(field, text, "a count"))
}

pub fn mebibytes(field: &str, text: &str) -> Result<u64, Fault> {
    let size = scaled(text, 2).filter(|size| *size <= MOST_MEMORY);
    size.ok_or_else(|| wrong(field, text, "a size such as 4G"))
}

/// What Slurm's backfill writes into a job with no time limit as it starts it.
const BACKFILLS_YEAR: u64 = 365 * 86_400;

/// `[DAYS-]HH:MM:SS`, or minutes. Slurm never records `12:00`, and a spreadsheet means hours by it.
pub fn time_limit(field: &str, text: &str) -> Result<TimeLimit, Fault> {
    match text {
        "UNLIMITED" | "INFINITE" => return Ok(TimeLimit::Unlimited),
        "Partition_Limit" | "INVALID" | "0" => return Ok(TimeLimit::Unknown),
        _ if is_blank(text) => return Ok(TimeLimit::Unknown),
        _ => {}
    }
    let seconds = || {
        let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
        let (days, clock) = text.split_once('-').unwrap_or(("0", text));
        let mut parts = clock.split(':').map(number);
        let seconds = match [parts.next(), parts.next(), parts.next(), parts.next()] {
            [Some(_), None, ..] => scaled(text, 0)?.checked_mul(60)?,
            [Some(hours), Some(minutes), Some(seconds), None] => {
                (hours? * 60 + minutes?) * 60 + seconds?
            }
            _ => return None,
        };
        seconds.checked_add(number(days)? * 86_400)
    };
    let seconds = seconds().ok_or_else(|| wrong(field, text, "a time limit such as 1-12:00:00"))?;
    if seconds == BACKFILLS_YEAR {
        return Ok(TimeLimit::Unlimited);
    }
    // jobcomp prints the lack of a limit as a huge one.
    Ok(seconds.try_into().map_or(TimeLimit::Unknown, TimeLimit::Seconds))
}

/// `cpu=4,mem=8G,node=1,gres/gpu=2,gres/gpu:a100=2,license/matlab=1`.
#[derive(Debug, Default, PartialEq)]
pub struct Tres {
    pub cpus: Option<u32>,
    pub nodes: Option<u32>,
    pub memory: Option<u64>,
    pub gpus: u32,
    pub resources: Resources,
}

impl Tres {
    pub fn read(field: &str, text: &str) -> Result<Self, Fault> {
        let (mut tres, mut typed) = (Self::default(), Resources::default());
        let mut typed_gpus = 0_u32;
        for item in text.split(',').filter(|_| !is_blank(text)) {
            let Some((name, value)) = item.trim_ascii().split_once('=') else {
                return Err(wrong(field, text, "a list such as cpu=4,mem=8G"));
            };
            let amount = || scaled(value, 0).ok_or_else(|| wrong(field, item, "a count"));
            match name {
                "cpu" => tres.cpus = count(field, value)?,
                "node" => tres.nodes = count(field, value)?,
                "mem" => tres.memory = Some(mebibytes(field, value)?),
                "gres/gpu" => tres.gpus = count(field, value)?.unwrap_or(0),
                "billing" | "energy" => {}
                _ => match name
                    .split_once('/')
                    .map(|(kind, name)| (kind, name, name.split_once(':')))
                {
                    Some(("gres", _, Some(("gpu", model)))) => {
                        typed_gpus = typed_gpus.saturating_add(count(field, value)?.unwrap_or(0));
                        tres.resources.add(Family::Gpus, &model.into(), amount()?);
                    }
                    Some(("gres", _, Some((name, _)))) => {
                        typed.add(Family::Gres, &name.into(), amount()?)
                    }
                    Some(("gres", name, None)) => {
                        tres.resources.add(Family::Gres, &name.into(), amount()?)
                    }
                    Some(("license", name, _)) => {
                        tres.resources.add(Family::Licenses, &name.into(), amount()?)
                    }
                    _ => {}
                },
            }
        }
        // A site may account for a GRES by type, as a whole, or both.
        tres.gpus = tres.gpus.max(typed_gpus);
        if typed != Resources::default() {
            tres.resources = tres.resources.combine(&typed, u64::max);
        }
        Ok(tres)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_spans_the_end_of_summer_time_keeps_its_length() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let length = |start, end| {
            let mut clock = Clock::new(&zone);
            let [start, end] = [start, end].map(|it| clock.read("Start", it).unwrap().unwrap());
            end - start
        };
        assert_eq!(length("2026-10-25T02:50:00", "2026-10-25T02:10:00"), 20 * 60);
        assert_eq!(length("2026-10-25T01:00:00", "2026-10-25 04:00:00"), 4 * 3600);
        assert_eq!(length("2026-03-29T01:30:00", "2026-03-29T03:30:00"), 3600);
        assert_eq!(length("2026-01-01T01:00:00", "2026-01-01T00:00:30Z"), 30);
    }

    #[test]
    fn a_time_that_has_lost_something_is_a_fault() {
        for text in [
            "2026-03-01",
            "2026-03-01 10:00",
            "01/03/2026 10:00:00",
            "46082.5",
            "46082",
            "1.77E+09",
        ] {
            assert!(Clock::new(&TimeZone::UTC).read("Start", text).is_err(), "{text}");
        }
    }

    #[test]
    fn tres_are_read_with_their_units_and_types() {
        let text = "billing=9,cpu=1.50K,gres/gpu:a100=2,gres/gpu:t4=1,gres/shard:x=3,gres/shard=3,\
                    license/ansys@db=4,mem=62.50G,node=2";
        let tres = Tres::read("AllocTRES", text).unwrap();
        assert_eq!(
            (tres.cpus, tres.nodes, tres.memory, tres.gpus),
            (Some(1536), Some(2), Some(64_000), 3)
        );
        let named: Vec<_> =
            tres.resources.iter().map(|(_, name, count)| (&**name, count)).collect();
        assert_eq!(named, [("a100", 2), ("t4", 1), ("shard", 3), ("ansys@db", 4)]);
    }

    #[test]
    fn time_limits_go_by_slurms_spelling() {
        for (text, seconds) in
            [("2-01:00:00", 176_400), ("01:30:00", 5400), ("0:30:00", 1800), ("90", 5400)]
        {
            assert_eq!(time_limit("Timelimit", text), Ok(TimeLimit::Seconds(seconds)));
        }
        assert!(
            ["1-30", "12:00", "1:2:3:4", "0.5", "-1"]
                .iter()
                .all(|it| time_limit("Timelimit", it).is_err())
        );
    }
}
