//! The `runs` table.

use std::sync::Arc;

use factline_store::sql::{self, Row};
use factline_store::{Log, Result, Seq, Statement, format_time, statement};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Status;
use crate::pattern::Pattern;
use crate::run::Header;

/// What wakes a waiting run. With this stored, start-up need not read the run's facts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Parked {
    pub wake_at: Option<Timestamp>,
    pub patterns: Vec<Pattern>,
}

pub(crate) struct RunRow {
    pub header: Arc<Header>,
    pub seq: Seq,
    pub namespace: Arc<str>,
    pub status: Status,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub parked: Option<String>,
}

impl RunRow {
    pub fn save(self) -> Statement {
        statement!(
            "REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            self.header.run.to_string(),
            self.seq,
            self.namespace.to_string(),
            self.header.playbook.to_string(),
            self.header.version,
            self.status.as_str().to_owned(),
            format_time(self.started_at),
            self.ended_at.map(format_time),
            // The key is users' text, and must not outlast the facts that hold it.
            self.header.slot.clone().filter(|_| self.ended_at.is_none()),
            self.parked,
        )
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct RunSummary {
    pub run: Uuid,
    pub playbook: String,
    pub status: Status,
    pub namespace: String,
    pub version: u32,
    pub started_at: String,
    pub ended_at: Option<String>,
    /// Of its first fact.
    pub seq: Seq,
    #[serde(skip)]
    pub(crate) slot: Option<String>,
    #[serde(skip)]
    pub(crate) parked: Option<String>,
}

/// One page of runs, newest first.
#[derive(Debug, Clone, Default)]
pub struct RunQuery {
    pub status: Option<Status>,
    /// A name, or `namespace/name`.
    pub playbook: Option<String>,
    /// The last run of the page before.
    pub before: Option<Uuid>,
    pub limit: usize,
}

pub fn list_runs(log: &Log, query: &RunQuery) -> Result<Vec<RunSummary>> {
    // SQLite uses the partial index only if the query repeats its condition.
    let status = match query.status {
        None => "?1 IS NULL",
        Some(Status::Completed) => "status = ?1",
        Some(_) => "status = ?1 AND status <> 'completed'",
    };
    let playbook = "(?2 IS NULL OR ?2 IN (playbook, namespace || '/' || playbook))";
    let sql = format!("SELECT * FROM runs WHERE {status} AND {playbook} AND run < ?3 ORDER BY run DESC LIMIT ?4");
    let (before, limit) = (query.before.unwrap_or(Uuid::max()).to_string(), i64::try_from(query.limit).unwrap_or(-1));
    log.rows(&sql, (query.status.map(Status::as_str), &query.playbook, before, limit), summary)
}

/// Like [`list_runs`], with the `before` of the next page. It looks at only so many runs, so a page can be
/// short, or empty, and still have a next.
pub fn page_of_runs(log: &Log, query: &RunQuery) -> Result<(Vec<RunSummary>, Option<Uuid>)> {
    const MOST_EXAMINED: u32 = 10_000;
    let indexed = match query.status {
        None | Some(Status::Completed) => "TRUE",
        Some(_) => "status = ?1 AND status <> 'completed'",
    };
    let window = format!("SELECT * FROM runs WHERE {indexed} AND run < ?2 ORDER BY run DESC");
    let (status, before) = (query.status.map(Status::as_str), query.before.unwrap_or(Uuid::max()).to_string());
    let matches = "(?1 IS NULL OR status = ?1) AND (?3 IS NULL OR ?3 IN (playbook, namespace || '/' || playbook))";
    let sql = format!("SELECT * FROM ({window} LIMIT {MOST_EXAMINED}) WHERE {matches} LIMIT ?4");
    let mut runs = log.rows(&sql, (status, &before, &query.playbook, query.limit as i64 + 1), summary)?;
    let next = if runs.len() > query.limit {
        runs.pop();
        runs.last().map(|last| last.run)
    } else {
        let last_examined = format!("{window} LIMIT 1 OFFSET {}", MOST_EXAMINED - 1);
        log.row(&last_examined, (status, &before), summary)?.map(|last| last.run)
    };
    Ok((runs, next))
}

/// How many runs have a status other than `completed`. Counts no further than `most`.
pub fn count_runs(log: &Log, status: Status, most: u32) -> Result<u32> {
    let sql = "SELECT count(*) FROM (SELECT 1 FROM runs WHERE status = ? AND status <> 'completed' LIMIT ?)";
    Ok(log.row(sql, (status.as_str(), most), |row| row.get(0))?.unwrap_or(0))
}

pub fn find(log: &Log, run: Uuid) -> Result<Option<RunSummary>> {
    log.row("SELECT * FROM runs WHERE run = ?", [run.to_string()], summary)
}

fn summary(row: &Row) -> sql::Result<RunSummary> {
    fn parse<T: serde::de::DeserializeOwned>(row: &Row, column: usize) -> sql::Result<T> {
        serde_json::from_value(row.get::<_, String>(column)?.into())
            .map_err(|cause| sql::Error::FromSqlConversionFailure(column, sql::types::Type::Text, cause.into()))
    }
    Ok(RunSummary {
        run: parse(row, 0)?,
        seq: row.get(1)?,
        namespace: row.get(2)?,
        playbook: row.get(3)?,
        version: row.get(4)?,
        status: parse(row, 5)?,
        started_at: row.get(6)?,
        ended_at: row.get(7)?,
        slot: row.get(8)?,
        parked: row.get(9)?,
    })
}
