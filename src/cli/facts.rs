//! `facts`.

use std::io::{BufWriter, IsTerminal, Write};
use std::time::Duration;

use anyhow::Result;
use factline_store::{Fact, Order, Query, format_time};
use jiff::Timestamp;
use uuid::Uuid;

use super::Output;
use super::output::{printable, short_time};
use super::time::parse_time;
use crate::home::Home;

/// Following reads the file, so it works across restarts and cannot slow the host.
const POLL: Duration = Duration::from_millis(100);
const DATA_ON_TERMINAL: usize = 160;

#[derive(clap::Args)]
pub struct Args {
    /// A type, or a glob such as 'Fact.Run.*'; repeat it for any of several
    #[arg(long = "type", value_name = "GLOB", value_delimiter = ',')]
    kinds: Vec<String>,
    /// RFC 3339, a date in UTC, or a span ago such as 6h
    #[arg(long, value_name = "T", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Up to, and not including, this time
    #[arg(long, value_name = "T", value_parser = parse_time)]
    until: Option<Timestamp>,
    #[arg(long)]
    actor: Option<String>,
    #[arg(long, value_name = "ID")]
    correlation: Option<Uuid>,
    /// A dotted path and its value, such as body.order=7; repeat it for all of several
    #[arg(long = "where", value_name = "PATH=VALUE", value_parser = parse_pair)]
    fields: Vec<(String, String)>,
    /// Only the first N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only the last N
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Keep printing new facts
    #[arg(long, short)]
    follow: bool,
}

pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write a name, `=` and a value")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub async fn print(home: &Home, args: Args, output: Output) -> Result<()> {
    let Args { kinds, since, until, actor, correlation, fields, limit, last, follow } = args;
    let log = home.read_log()?;
    let mut query = Query {
        kinds,
        since,
        until,
        actor: actor.map(Into::into),
        correlation_id: correlation,
        fields,
        ..Query::default()
    };
    let mut head = log.head()?;
    if let Some(last) = last {
        let newest = log.scan(Query { before: Some(head + 1), ..query.clone() }, Order::NewestFirst).nth(last);
        query.after = newest.transpose()?.map_or(0, |left_out| left_out.seq);
    }

    let (mut out, mut left) = (BufWriter::new(std::io::stdout()), limit.unwrap_or(usize::MAX));
    let width = if std::io::stdout().is_terminal() { DATA_ON_TERMINAL } else { usize::MAX };
    loop {
        for fact in log.scan(Query { before: Some(head + 1), ..query.clone() }, Order::OldestFirst).take(left) {
            let fact = fact?;
            writeln!(out, "{}", if output.json { serde_json::to_string(&fact)? } else { line(&fact, width) })?;
            left -= 1;
        }
        out.flush()?;
        if !follow || left == 0 || until.is_some_and(|until| until < Timestamp::now()) {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
        (query.after, head) = (head, log.head()?);
    }
}

fn line(fact: &Fact, width: usize) -> String {
    let (data, time) = (fact.data.text(), short_time(&format_time(fact.time)));
    let (shown, more) = if data.len() > width { (&data[..data.floor_char_boundary(width)], "...") } else { (data, "") };
    printable(&format!("{:>6}  {time}  {:<23}  {:<18}  {shown}{more}", fact.seq, fact.kind, fact.origin.actor))
}
