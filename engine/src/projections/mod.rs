//! The tables that the engine keeps beside the facts, and what can be read from them with no host.
//!
//! They change in the same commit as the facts that they follow from, so start-up reads them and
//! not the log.

pub(crate) mod activity;
pub(crate) mod approvals;
pub(crate) mod queued;
mod rebuild;
mod report;
pub(crate) mod runs;

use factline_store::{Fact, Log, Result, Schema, Seq, Statement, statement};

pub use activity::Tally;
pub use approvals::{count_approvals, pending_approvals};
pub use queued::{QueueDepth, QueuedCall, Ticket, held_calls, queue_depths, waiting_calls};
pub use rebuild::Rebuild;
pub use report::{RunReport, StepReport, report};
pub use runs::{RunQuery, RunSummary, count_runs, find as find_run, list_runs, page_of_runs};

use crate::{Page, kinds};

pub const SCHEMA: Schema = Schema {
    name: "engine",
    migrations: &["
        CREATE TABLE playbooks (
            seq INTEGER PRIMARY KEY, -- of its Deployed fact
            namespace TEXT NOT NULL,
            name TEXT NOT NULL,
            version INTEGER NOT NULL,
            until_seq INTEGER        -- of the fact that replaced or removed it
        );
        CREATE INDEX playbooks_by_name ON playbooks (name, namespace, version);
        CREATE INDEX playbooks_by_end ON playbooks (until_seq);
        CREATE TABLE runs (
            run TEXT PRIMARY KEY,
            seq INTEGER NOT NULL,    -- of its first fact, which is the cause of the rest
            namespace TEXT NOT NULL,
            playbook TEXT NOT NULL,
            version INTEGER NOT NULL,
            status TEXT NOT NULL,
            started_at TEXT NOT NULL,
            ended_at TEXT,
            slot TEXT,
            parked TEXT              -- what wakes it, while it waits
        ) WITHOUT ROWID;
        CREATE INDEX runs_by_status ON runs (status, run) WHERE status <> 'completed';
        CREATE TABLE approvals (
            seq INTEGER PRIMARY KEY, -- of its Requested fact
            run TEXT NOT NULL,
            path TEXT NOT NULL,
            attempt INTEGER NOT NULL,
            UNIQUE (run, path, attempt)
        );
        CREATE TABLE activity (
            width INTEGER,           -- of a period, in seconds
            start INTEGER,
            tally TEXT NOT NULL,     -- of the runs that ended in it
            PRIMARY KEY (width, start)
        ) WITHOUT ROWID;
        CREATE TABLE pages (name TEXT PRIMARY KEY, namespace TEXT NOT NULL, seq INTEGER NOT NULL) WITHOUT ROWID;
        CREATE TABLE schedules (
            playbook TEXT PRIMARY KEY, -- as namespace/name
            through TEXT NOT NULL      -- its times up to this one are dealt with
        ) WITHOUT ROWID;
        CREATE TABLE dedupe_keys (key TEXT PRIMARY KEY, expires INTEGER NOT NULL) WITHOUT ROWID;
        CREATE INDEX dedupe_keys_by_expiry ON dedupe_keys (expires);
        CREATE TABLE bursts (
            key TEXT PRIMARY KEY,
            seq INTEGER NOT NULL,      -- of its latest fact
            deployed INTEGER NOT NULL, -- of the version that this fact matched
            due INTEGER NOT NULL
        ) WITHOUT ROWID;
        CREATE TABLE queued_calls (
            place INTEGER PRIMARY KEY AUTOINCREMENT,
            run TEXT NOT NULL,
            path TEXT NOT NULL,
            attempt INTEGER NOT NULL,
            queue TEXT NOT NULL,
            worker TEXT,               -- NULL while it waits for one
            UNIQUE (run, path)
        );
        CREATE INDEX queued_calls_held ON queued_calls (worker) WHERE worker IS NOT NULL;
        CREATE TABLE marks (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
        CREATE TABLE proposals (
            seq INTEGER PRIMARY KEY,   -- of its Proposed fact
            credential TEXT NOT NULL,
            decided_seq INTEGER        -- of the fact that accepted or rejected it
        );
        CREATE INDEX proposals_pending ON proposals (credential) WHERE decided_seq IS NULL;

        -- The password's digest and these encrypted values are all that the facts cannot give back.
        CREATE TABLE credentials (
            name TEXT PRIMARY KEY,
            since INTEGER NOT NULL,    -- the seq of its Added fact
            digest BLOB NOT NULL,
            rights TEXT NOT NULL
        ) WITHOUT ROWID;
        CREATE TABLE secrets (key TEXT PRIMARY KEY, seq INTEGER NOT NULL, value BLOB NOT NULL) WITHOUT ROWID;
        CREATE TABLE sensitive_outputs (seq INTEGER PRIMARY KEY, value BLOB NOT NULL);
    "],
};

/// The changes that follow from a fact alone.
pub(crate) fn follow(fact: &Fact) -> Vec<Statement> {
    let text = |field: &str| fact.data.value()[field].as_str().unwrap_or_default().to_owned();
    let namespace = || fact.origin.namespace.to_string();
    let retire = || {
        let sql = "UPDATE playbooks INDEXED BY playbooks_by_name SET until_seq = ?3
                   WHERE name = ?1 AND namespace = ?2 AND until_seq IS NULL";
        statement!(sql, text("name"), namespace(), fact.seq)
    };
    match &*fact.kind {
        kinds::DEPLOYED => {
            let (sql, version) =
                ("REPLACE INTO playbooks VALUES (?, ?, ?, ?, NULL)", fact.data.value()["version"].as_i64());
            vec![retire(), statement!(sql, fact.seq, namespace(), text("name"), version.unwrap_or(0))]
        }
        kinds::REMOVED => vec![retire()],
        kinds::PROPOSED => {
            vec![statement!("REPLACE INTO proposals VALUES (?, ?, NULL)", fact.seq, fact.origin.actor.to_string())]
        }
        kinds::ACCEPTED | kinds::REJECTED => {
            let decide = |id: Seq| statement!("UPDATE proposals SET decided_seq = ? WHERE seq = ?", fact.seq, id);
            fact.data.value()["proposal"].as_i64().map(decide).into_iter().collect()
        }
        kinds::PAGE_PUBLISHED => {
            vec![statement!("REPLACE INTO pages VALUES (?, ?, ?)", text("name"), namespace(), fact.seq)]
        }
        kinds::SECRET_REMOVED => vec![statement!("DELETE FROM secrets WHERE key = ?", text("key"))],
        _ => Vec::new(),
    }
}

/// A note that saves work or avoids repeating a fact, under a key of the writer's choosing.
pub fn mark(log: &Log, key: &str) -> Result<Option<String>> {
    log.row("SELECT value FROM marks WHERE key = ?", [key], |row| row.get(0))
}

pub(crate) fn set_mark(key: String, value: Option<String>) -> Statement {
    match value {
        Some(value) => statement!("REPLACE INTO marks VALUES (?, ?)", key, value),
        None => statement!("DELETE FROM marks WHERE key = ?", key),
    }
}

/// The page as last published, and the fact that did it.
pub fn page(log: &Log, name: &str) -> Result<Option<(Page, Fact)>> {
    let seq: Option<Seq> = log.row("SELECT seq FROM pages WHERE name = ?", [name], |row| row.get(0))?;
    let fact = seq.map(|seq| log.get(seq)).transpose()?.flatten();
    Ok(fact.and_then(|fact| Some((serde_json::from_str(fact.data.text()).ok()?, fact))))
}

/// The `Fact.Secret.Written` of each secret that is set, by key.
pub fn written_secrets(log: &Log) -> Result<Vec<Fact>> {
    let facts: Vec<Seq> = log.rows("SELECT seq FROM secrets ORDER BY key", [], |row| row.get(0))?;
    facts.into_iter().filter_map(|seq| log.get(seq).transpose()).collect()
}
