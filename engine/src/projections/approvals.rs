//! The `approvals` table: what waits for a person, found without loading a run.

use factline_store::{Fact, Log, Result, Seq, Statement, statement};
use uuid::Uuid;

/// `requested` is the `Fact.Approval.Requested`.
pub(crate) fn open(requested: Seq, run: Uuid, path: String, attempt: u32) -> Statement {
    statement!("REPLACE INTO approvals VALUES (?, ?, ?, ?)", requested, run.to_string(), path, attempt)
}

pub(crate) fn close(run: Uuid, path: String, attempt: u32) -> Statement {
    statement!("DELETE FROM approvals WHERE run = ? AND path = ? AND attempt = ?", run.to_string(), path, attempt)
}

pub(crate) fn close_all(run: Uuid) -> Statement {
    statement!("DELETE FROM approvals WHERE run = ?", run.to_string())
}

/// The `Fact.Approval.Requested` of approvals that are still open, oldest first, read as they are asked for.
pub fn pending_approvals(
    log: &Log,
    run: Option<Uuid>,
    after: Seq,
    limit: u32,
) -> Result<impl Iterator<Item = Result<Fact>>> {
    let of_run = if run.is_some() { "run = ?1" } else { "?1 IS NULL" };
    let sql = format!("SELECT seq FROM approvals WHERE {of_run} AND seq > ?2 ORDER BY seq LIMIT ?3");
    let requests: Vec<Seq> = log.rows(&sql, (run.map(|run| run.to_string()), after, limit), |row| row.get(0))?;
    Ok(requests.into_iter().filter_map(|seq| log.get(seq).transpose()))
}

/// Counts no further than `most`.
pub fn count_approvals(log: &Log, most: u32) -> Result<u32> {
    let sql = "SELECT count(*) FROM (SELECT 1 FROM approvals LIMIT ?)";
    Ok(log.row(sql, [most], |row| row.get(0))?.unwrap_or(0))
}
