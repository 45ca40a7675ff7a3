//! Reads when a used-up quota comes back. Every time here is in milliseconds since 1970.

use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

pub fn after(wait: Duration) -> u64 {
    let now = Timestamp::now().as_millisecond().unsigned_abs();
    now.saturating_add(wait.as_millis().try_into().unwrap_or(u64::MAX))
}

pub fn of_seconds(seconds: u64) -> u64 {
    seconds.saturating_mul(1000)
}

/// The time in an error's fields, as OpenAI and OpenRouter give it.
pub fn in_fields(error: &Value) -> Option<u64> {
    let at = error["resets_at"].as_u64().map(of_seconds);
    let relative = || error["resets_in_seconds"].as_u64().map(Duration::from_secs).map(after);
    let relayed = || error["metadata"]["headers"]["X-RateLimit-Reset"].as_str()?.parse().ok();
    at.or_else(relative).or_else(relayed)
}

/// The time in an error's words, as Anthropic's API and Codex give it.
pub fn in_words(message: &str) -> Option<u64> {
    let time = if let Some((_, rest)) = message.split_once("regain access on ") {
        let (time, _) = rest.split_once(" UTC")?;
        DateTime::strptime("%Y-%m-%d at %H:%M", time).ok()?.to_zoned_datetime(TimeZone::UTC).ok()?
    } else {
        let (_, rest) = message.split_once("ry again at ")?;
        of_codex(rest.split('.').next()?, &ZonedDateTime::now())?
    };
    time.timestamp().as_millisecond().try_into().ok()
}

/// Codex writes the local time, as `Jan 1st, 2100 9:00 AM` or, for today, `9:00 AM`. It drops the seconds, so the end
/// of that minute is returned.
fn of_codex(text: &str, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let (date, time) = match text.split_once(", ") {
        Some((day, rest)) => {
            let (year, time) = rest.split_once(' ')?;
            let day = day.trim_end_matches(char::is_alphabetic);
            (Date::strptime("%b %d %Y", format!("{day} {year}")).ok()?, time)
        }
        None => (now.date(), text),
    };
    let start =
        date.to_datetime(Time::strptime("%I:%M %p", time).ok()?).to_zoned_datetime(now.time_zone().clone()).ok()?;
    start.checked_add(Duration::from_secs(60)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codex_gives_a_local_time_with_or_without_its_date() {
        let now = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::fixed(jiff::tz::offset(9)));
        let seconds = |text| of_codex(text, &now).map(|time| time.timestamp().as_second());
        assert_eq!(seconds("Jan 1st, 2100 9:00 AM"), Some(4_102_444_860));
        assert_eq!([seconds("1:30 PM"), seconds("a later time")], [Some(4 * 3600 + 31 * 60), None]);
    }
}
