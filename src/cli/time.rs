//! A time on the command line.

use factline_engine::Period;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// RFC 3339; a date, or a date and time, in UTC; or a span ago.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let civil = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let ago = || Timestamp::now().checked_sub(text.trim_end_matches("ago").parse::<Period>().ok()?.0).ok();
    let time = text.parse().ok().or_else(civil).or_else(ago);
    time.ok_or_else(|| "write a time as 2030-01-31T09:00:00Z, a date as 2030-01-31, or a span ago such as 6h".into())
}
