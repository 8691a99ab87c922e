//! Answers a [`Query`] from the indexes.
//!
//! Each index lists the facts of one value in `seq` order. A scan leapfrogs between the indexes
//! that the query names, so its cost follows the rarest condition and not the length of the log.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use rusqlite::types::Value as Key;
use rusqlite::{Connection, OptionalExtension};

use crate::{Error, Fact, Log, Query, Result, Seq, format_time, glob_matches, log};

const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 1024;
const PAGE_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// The matches among the facts that were on disk when it was first advanced.
#[derive(Debug)]
pub struct Scan {
    log: Log,
    query: Query,
    order: Order,
    plan: Option<Plan>,
    page: VecDeque<Fact>,
    page_rows: usize,
    /// Given after the facts that were read before it, and then the scan ends.
    error: Option<Error>,
}

/// What is left to read: `low..=high`, where each index holds one of its keys.
#[derive(Debug)]
struct Plan {
    low: Seq,
    high: Seq,
    indexes: Vec<Index>,
}

#[derive(Debug)]
struct Index {
    seek: String,
    /// Each key with the nearest fact known to have it.
    keys: Vec<(Key, Option<Seq>)>,
}

impl Scan {
    pub(crate) fn new(log: Log, query: Query, order: Order) -> Self {
        Self { log, query, order, plan: None, page: VecDeque::new(), page_rows: FIRST_PAGE, error: None }
    }

    fn read_page(&mut self, db: &Connection) -> Result<()> {
        let plan = match &mut self.plan {
            Some(plan) => plan,
            empty => empty.insert(Plan::new(db, &self.query, self.order)?),
        };
        let mut bytes = 0;
        for _ in 0..self.page_rows {
            let Some(seq) = plan.take_next(db, self.order)? else { break };
            let Some(fact) = log::get(db, seq)? else { continue };
            bytes += fact.data.text().len();
            if self.query.matches(&fact) {
                self.page.push_back(fact);
            }
            if bytes > PAGE_BYTES {
                break;
            }
        }
        self.page_rows = (self.page_rows * 4).min(LARGEST_PAGE);
        Ok(())
    }
}

impl Iterator for Scan {
    type Item = Result<Fact>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.page.is_empty() && self.plan.as_ref().is_none_or(|plan| plan.low <= plan.high) {
            if let Err(error) = self.log.clone().read(|db| self.read_page(db)) {
                self.plan = Some(Plan { low: 1, high: 0, indexes: Vec::new() });
                self.error = Some(error);
            }
        }
        self.page.pop_front().map(Ok).or_else(|| self.error.take().map(Err))
    }
}

impl Plan {
    fn new(db: &Connection, query: &Query, order: Order) -> Result<Self> {
        let head = log::head(db)?;
        let mut low = query.after.saturating_add(1);
        let mut high = query.before.map_or(head, |seq| head.min(seq.saturating_sub(1)));
        if let Some(time) = query.since {
            low = low.max(first_at(db, time, head)?);
        }
        // Stored times stop at microseconds, and all facts of the last one may still be older than `until`.
        if let Some(time) = query.until.and_then(|time| time.checked_add(SignedDuration::from_micros(1)).ok()) {
            high = high.min(first_at(db, time, head)?);
        }
        let index = |column: &str, keys: Vec<Key>| Index::new(&format!("{column} = ?1"), keys, order);
        let mut indexes = Vec::new();
        indexes.extend(query.cause.map(|seq| index("cause", vec![seq.into()])));
        indexes.extend(query.correlation_id.map(|id| index("correlation_id", vec![id.to_string().into()])));
        indexes.extend(query.actor.as_ref().map(|actor| index("actor", vec![actor.to_string().into()])));
        if !query.kinds.is_empty() {
            indexes.push(index("type", expand_globs(db, &query.kinds)?));
        }
        if indexes.is_empty() {
            indexes.push(Index::new("?1", vec![1.into()], order));
        }
        Ok(Self { low, high, indexes })
    }

    /// The next `seq` on which all indexes agree.
    fn take_next(&mut self, db: &Connection, order: Order) -> Result<Option<Seq>> {
        let (mut agreed, mut turn) = (0, 0);
        while self.low <= self.high {
            let count = self.indexes.len();
            let found = self.indexes[turn % count].nearest(db, self.low, self.high, order)?;
            let Some(found) = found else { break };
            let (edge, step) = match order {
                Order::OldestFirst => (&mut self.low, 1),
                Order::NewestFirst => (&mut self.high, -1),
            };
            agreed = if found == *edge { agreed + 1 } else { 1 };
            *edge = found;
            if agreed == count {
                *edge += step;
                return Ok(Some(found));
            }
            turn += 1;
        }
        (self.low, self.high) = (1, 0);
        Ok(None)
    }
}

impl Index {
    fn new(condition: &str, keys: Vec<Key>, order: Order) -> Self {
        let direction = if order == Order::OldestFirst { "ASC" } else { "DESC" };
        let seek = format!(
            "SELECT seq FROM facts WHERE {condition} AND seq BETWEEN ?2 AND ?3 ORDER BY seq {direction} LIMIT 1"
        );
        Self { seek, keys: keys.into_iter().map(|key| (key, None)).collect() }
    }

    fn nearest(&mut self, db: &Connection, low: Seq, high: Seq, order: Order) -> Result<Option<Seq>> {
        let mut seek = db.prepare_cached(&self.seek)?;
        for (key, nearest) in &mut self.keys {
            if !nearest.is_some_and(|seq| (low..=high).contains(&seq)) {
                *nearest = seek.query_row((&*key, low, high), |row| row.get(0)).optional()?;
            }
        }
        self.keys.retain(|(_, nearest)| nearest.is_some());
        let candidates = self.keys.iter().filter_map(|(_, nearest)| *nearest);
        Ok(if order == Order::OldestFirst { candidates.min() } else { candidates.max() })
    }
}

/// The types in the log that match, found by skipping from one type to the next in their index.
fn expand_globs(db: &Connection, globs: &[String]) -> Result<Vec<Key>> {
    let mut next_type = db.prepare_cached("SELECT type FROM facts WHERE type > ?1 ORDER BY type LIMIT 1")?;
    let mut kinds = Vec::new();
    for glob in globs {
        let prefix = glob.split('*').next().unwrap_or_default();
        let mut candidate = Some(prefix.to_owned());
        while let Some(kind) = candidate.filter(|kind| kind.starts_with(prefix)) {
            candidate =
                if glob.contains('*') { next_type.query_row([&kind], |row| row.get(0)).optional()? } else { None };
            if glob_matches(glob, &kind) {
                kinds.push(kind.into());
            }
        }
    }
    Ok(kinds)
}

/// A `seq` before which every fact is older than `time`, and after which none is.
pub(crate) fn first_at(db: &Connection, time: Timestamp, head: Seq) -> Result<Seq> {
    let mut is_older = db.prepare_cached("SELECT time < ?2 FROM facts WHERE seq >= ?1 ORDER BY seq LIMIT 1")?;
    let time = format_time(time);
    let (mut low, mut high) = (1, head + 1);
    while low < high {
        let middle = low.midpoint(high);
        if is_older.query_row((middle, &time), |row| row.get(0))? {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}
