//! Folds most of the WAL into the file on another thread, so that commits do not wait for that.
//!
//! SQLite's own checkpoint still runs on the writer, since only one that ends between two commits lets
//! the WAL start over. It then finds little left to do.

use std::path::PathBuf;
use std::thread::JoinHandle;

use rusqlite::{Connection, OpenFlags};

use crate::{Result, format};

/// In pages of the WAL, on either side of `wal_autocheckpoint`.
const START_AT: i64 = 2800;
const WAIT_AT: i64 = 5000;

pub(crate) struct Checkpointer {
    path: PathBuf,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Checkpointer {
    pub fn new(path: PathBuf) -> Self {
        Self { path, thread: None }
    }

    /// A failure here is left to SQLite's own checkpoint.
    pub fn after_commit(&mut self, db: &Connection) {
        let pages =
            db.prepare_cached("PRAGMA wal_checkpoint(NOOP)").and_then(|mut ask| ask.query_row([], |row| row.get(1)));
        match pages {
            Ok(..START_AT | WAIT_AT..) => self.finish(),
            Ok(_) if self.thread.is_none() => {
                let path = self.path.clone();
                let fold = move || {
                    let db = format::connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
                    Ok(db.execute_batch(&format!("{} PRAGMA wal_checkpoint(PASSIVE)", format::DURABLE))?)
                };
                self.thread = std::thread::Builder::new().name("checkpoint".into()).spawn(fold).ok();
            }
            _ => {}
        }
    }

    /// Returns once no checkpoint is under way.
    pub fn finish(&mut self) {
        self.thread.take().map(JoinHandle::join);
    }
}
