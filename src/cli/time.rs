//! A time on the command line.

use jiff::Timestamp;

pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    factline_engine::parse_time(text, Timestamp::now())
}
