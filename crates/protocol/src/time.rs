//! Times as Slurm's commands spell them, in the local time zone.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

const UNITS: [(&str, u64); 5] =
    [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 7 * 86_400)];
const HOURS: [(&str, i8); 5] =
    [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
const CLOCKS: [&str; 4] = ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p"];
const DATES: [&str; 7] = ["%Y-%m-%d", "%m/%d", "%m/%d/%y", "%m.%d", "%m.%d.%y", "%m%d", "%m%d%y"];

/// Seconds since the epoch.
pub fn now() -> u64 {
    Timestamp::now().as_second() as u64
}

/// As in `2027-01-10T12:00:00`.
pub fn show(seconds: u64) -> String {
    match seconds.try_into().ok().and_then(|it| Timestamp::from_second(it).ok()) {
        Some(time) => time.to_zoned(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S").to_string(),
        None => "never".to_owned(),
    }
}

/// What `sbatch --begin` takes. A time with no day, or a day with no year, is the next such.
pub fn parse(text: &str) -> Result<u64, String> {
    parse_at(text, &Zoned::now()).ok_or_else(|| {
        format!(
            "`{}` is not a time; write now+4days, tomorrow, 18:00, 2030-01-31 or 2030-01-31T18:00",
            crate::plain(text)
        )
    })
}

fn parse_at(text: &str, now: &Zoned) -> Option<u64> {
    let text = text.trim().to_lowercase();
    if let Some(seconds) = text.strip_prefix("uts") {
        return Timestamp::from_second(seconds.parse().ok()?).ok()?.as_second().try_into().ok();
    }
    let time = match text.strip_prefix("now") {
        Some(delay) => {
            let delay = seconds(&delay.replace(' ', ""))?.try_into().ok()?;
            Timestamp::from_second(now.timestamp().as_second().checked_add(delay)?).ok()?
        }
        None => next_such(&text, now)?.timestamp(),
    };
    time.as_second().try_into().ok()
}

/// What follows `now`.
fn seconds(delay: &str) -> Option<u64> {
    let Some(delay) = delay.strip_prefix('+') else { return delay.is_empty().then_some(0) };
    let count = delay.trim_end_matches(char::is_alphabetic);
    let unit = match &delay[count.len()..] {
        "" => 1,
        unit => UNITS.iter().find(|it| it.0 == unit.strip_suffix('s').unwrap_or(unit))?.1,
    };
    count.parse::<u64>().ok()?.checked_mul(unit)
}

fn next_such(text: &str, now: &Zoned) -> Option<Zoned> {
    let today = now.date();
    let (days, clock) = match (clock(text), days(text, today)) {
        (Some(clock), _) => (vec![today, today.tomorrow().ok()?], clock),
        (_, Some(days)) => (days, Time::midnight()),
        _ => text
            .match_indices(['t', '-', ' '])
            .flat_map(|(at, _)| [(&text[..at], &text[at + 1..]), (&text[at + 1..], &text[..at])])
            .find_map(|(day, time)| Some((days(day.trim(), today)?, clock(time)?)))?,
    };
    let each =
        days.iter().filter_map(|it| it.to_datetime(clock).to_zoned(now.time_zone().clone()).ok());
    each.clone().find(|time| time > now).or(each.clone().next_back())
}

fn clock(text: &str) -> Option<Time> {
    let text = text.replace(' ', "");
    match HOURS.iter().find(|it| it.0 == text) {
        Some(&(_, hour)) => Time::new(hour, 0, 0, 0).ok(),
        None => CLOCKS.iter().find_map(|format| Time::strptime(format, &text).ok()),
    }
}

/// The days that the text can mean, the soonest first.
fn days(text: &str, today: Date) -> Option<Vec<Date>> {
    match text {
        "today" => return Some(vec![today]),
        "tomorrow" => return Some(vec![today.tomorrow().ok()?]),
        // A bare number is a day only as MMDD or MMDDYY.
        _ if text.parse::<u32>().is_ok() && ![4, 6].contains(&text.len()) => return None,
        _ => {}
    }
    let date = DATES.iter().find_map(|format| strtime::parse(format, text).ok())?;
    let years = date.year().map_or(today.year()..=today.year() + 1, |year| year..=year);
    let (month, day) = (date.month()?, date.day()?);
    Some(years.filter_map(|year| Date::new(year, month, day).ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<String> {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = jiff::civil::date(2027, 3, 10).at(14, 30, 0, 0).to_zoned(zone.clone()).unwrap();
        let time = Timestamp::from_second(parse_at(text, &now)? as i64).unwrap();
        Some(time.to_zoned(zone).strftime("%y-%m-%d %H:%M:%S").to_string())
    }

    #[test]
    fn each_of_slurms_spellings_is_read() {
        for (text, meant) in [
            ("now+4days", "27-03-14 14:30:00"),
            (" NOW + 1 Week", "27-03-17 14:30:00"),
            ("now+90", "27-03-10 14:31:30"),
            ("tomorrow", "27-03-11 00:00:00"),
            ("midnight", "27-03-11 00:00:00"),
            ("teatime", "27-03-10 16:00:00"),
            ("tomorrow teatime", "27-03-11 16:00:00"),
            ("noon tomorrow", "27-03-11 12:00:00"),
            ("8:05 PM 2027-04-01", "27-04-01 20:05:00"),
            ("uts1806537600", "27-04-01 02:00:00"),
            ("09:15", "27-03-11 09:15:00"),
            ("6:00 PM", "27-03-10 18:00:00"),
            ("2027-04-01", "27-04-01 00:00:00"),
            ("2027-04-01T08:05", "27-04-01 08:05:00"),
            ("2027-04-01 08:05:07", "27-04-01 08:05:07"),
            ("04/01-08:05", "27-04-01 08:05:00"),
            ("01/31", "28-01-31 00:00:00"),
            ("040128", "28-04-01 00:00:00"),
            ("2020-01-01", "20-01-01 00:00:00"),
        ] {
            assert_eq!(read(text).as_deref(), Some(meant), "{text}");
        }
    }

    #[test]
    fn what_slurm_would_not_take_is_no_time() {
        let wrong =
            ["", "4days", "now+4d", "now+", "now+days", "friday", "2027-02-30", "25:00", "12"];
        for text in wrong.into_iter().chain(["now+99999999999999999weeks", "now+\u{e9}", "31/01"]) {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
