//! Publishing facts, and subscribing to them from any position.
//!
//! A channel is not the bus: a subscriber reads the log from where it stands, and memory only makes
//! the newest facts quick to reach. A slow one lags, loses nothing and holds up no one.

mod publisher;
mod subscription;
mod tail;

use std::path::Path;
use std::sync::Arc;

use factline_store::{Batch, Chain, Log, Result, Schema, Seq, Statement, Writer, statement};
use tokio::sync::watch;

pub use publisher::Publisher;
use tail::Tail;

pub const SCHEMA: Schema = Schema {
    name: "bus",
    migrations: &["CREATE TABLE cursors (name TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID"],
};

/// The shared side of an open log: subscriptions and cursors.
#[derive(Clone)]
pub struct Bus {
    log: Log,
    writer: Arc<Writer>,
    tail: watch::Sender<Tail>,
}

impl Bus {
    /// Opens the log for writing, with the caller's projections beside it.
    pub fn open(path: &Path, projections: &[Schema]) -> Result<(Self, Publisher)> {
        let schemas = [&[SCHEMA], projections].concat();
        let writer = Arc::new(Writer::open(path, &schemas)?);
        let log = Log::open(path, &schemas)?;
        let chain = Chain::after(log.get(log.head()?)?.as_ref());
        let bus = Self { log, writer, tail: watch::Sender::new(Tail::empty_at(chain.seq())) };
        Ok((bus.clone(), Publisher::new(bus, chain)))
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// The last fact on disk.
    pub fn head(&self) -> Seq {
        self.tail.borrow().head()
    }

    /// Why the log cannot be written at present, if so.
    pub fn trouble(&self) -> Option<String> {
        self.writer.trouble()
    }

    /// The last fact that the subscriber `name` has dealt with, or 0.
    pub fn cursor(&self, name: &str) -> Result<Seq> {
        cursor(&self.log, name)
    }

    /// For a subscriber whose reactions lie outside the log. Others use [`Publisher::advance`].
    pub fn advance(&self, name: &str, seq: Seq) {
        self.writer.submit(Batch { statements: vec![save_cursor(name, seq)], ..Batch::default() });
    }

    /// For upkeep of the file. Facts go through the [`Publisher`].
    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    /// Has subscribers read from the file what they have not had yet, as after an erasure.
    pub fn forget_recent(&self) {
        self.tail.send_modify(|tail| *tail = Tail::empty_at(tail.head()));
    }

    /// Forgets a subscriber, so that pruning no longer waits for it.
    pub fn release(&self, name: &str) {
        let statements = vec![statement!("DELETE FROM cursors WHERE name = ?", name.to_owned())];
        self.writer.submit(Batch { statements, ..Batch::default() });
    }

    /// Commits what was flushed and stops writing.
    pub fn close(&self) {
        self.writer.close();
    }
}

/// [`Bus::cursor`], for one who only reads the log.
pub fn cursor(log: &Log, name: &str) -> Result<Seq> {
    Ok(log.row("SELECT seq FROM cursors WHERE name = ?1", [name], |row| row.get(0))?.unwrap_or(0))
}

fn save_cursor(name: &str, seq: Seq) -> Statement {
    statement!("INSERT INTO cursors VALUES (?1, ?2) ON CONFLICT DO UPDATE SET seq = ?2", name.to_owned(), seq)
}
