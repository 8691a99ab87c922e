//! Copying a log out fact by fact, and building a new file from such copies.

use std::collections::BTreeSet;
use std::path::Path;

use hex::FromHex;
use jiff::Timestamp;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::entry::{hash_before, read_page};
use crate::line::Line;
use crate::{
    Batch, Chain, Draft, Error, Fact, Hash, Log, Origin, Pruning, Result, Schema, Seq, Statement, Writer, statement,
};

const STATEMENTS_PER_COMMIT: usize = 4096;
const BYTES_PER_COMMIT: usize = 16 << 20;
const ERASED: &str = "Fact.Log.Erased";

pub struct Copied {
    pub fact: Fact,
    /// For [`Import::add`].
    pub line: Box<RawValue>,
    /// What it kept, if it records the latest pruning.
    pub kept: Option<BTreeSet<Seq>>,
}

impl Log {
    /// A page of the facts in `from..=through`.
    pub fn copy_out(&self, from: Seq, through: Seq) -> Result<Vec<Copied>> {
        let mut page = Vec::<Copied>::new();
        self.read(|db| {
            read_page(db, from, through, |entry| {
                let (entry, above) = (entry?, page.last().map(|above| &above.fact));
                let (seq, damaged) = (entry.seq, |cause: &str| Error::Damaged { seq: entry.seq, cause: cause.into() });
                let previous = match above.filter(|above| above.seq + 1 == seq) {
                    Some(above) => above.hash,
                    None => hash_before(db, seq)?.ok_or_else(|| damaged("the fact before it is missing"))?,
                };
                let line = Line::of(&entry, Some(&previous))?;
                let fact = line.fact().ok_or_else(|| damaged("its envelope cannot be read"))?;
                let is_superseded =
                    || db.prepare_cached("SELECT 1 FROM facts WHERE type = ? AND seq > ?")?.exists((&fact.kind, seq));
                let kept = || -> rusqlite::Result<_> {
                    db.prepare_cached("SELECT seq FROM kept")?.query_map([], |row| row.get(0))?.collect()
                };
                let kept = (fact.kind == "Fact.Log.Pruned" && !is_superseded()?).then(kept).transpose()?;
                page.push(Copied { line: to_raw_value(&line).map_err(|_| damaged("it is not JSON"))?, fact, kept });
                Ok(())
            })
        })?;
        Ok(page)
    }

    /// Known also for the last fact of a range that was pruned.
    pub fn hash_of(&self, seq: Seq) -> Result<Option<Hash>> {
        self.read(|db| hash_before(db, seq.saturating_add(1)))
    }
}

/// A new file. Only [`Log::verify`] tells whether what went into it is whole.
pub struct Import {
    pub log: Log,
    writer: Writer,
    pending: Vec<Statement>,
    bytes: usize,
    last: Seq,
}

impl Import {
    pub fn begin(path: &Path, schemas: &[Schema]) -> Result<Self> {
        let writer = Writer::open(path, schemas)?;
        Ok(Self { log: Log::open(path, schemas)?, writer, pending: Vec::new(), bytes: 0, last: 0 })
    }

    /// Takes facts in any order, and a later copy in place of an earlier. False for a line that does not match its hash.
    pub fn add(&mut self, text: &str) -> Result<bool> {
        let Ok(line) = serde_json::from_str::<Line<String>>(text) else { return Ok(false) };
        let previous = line.previous.as_ref().and_then(|hash| Hash::from_hex(hash).ok());
        let Some((entry, previous)) = line.entry().zip(previous).filter(|(it, previous)| it.fits(it.seq, previous))
        else {
            return Ok(false);
        };
        if std::mem::replace(&mut self.last, entry.seq) + 1 != entry.seq {
            self.execute(statement!("REPLACE INTO links VALUES (?, ?)", entry.seq, previous.to_vec()))?;
        }
        let [id, time, kind, source, actor, namespace, correlation] = entry.envelope.map(str::to_owned);
        let (salt, digest) = (entry.salt.map(Vec::from), entry.is_erased().then(|| entry.digest.to_vec()));
        let (seq, cause, hash, data) = (entry.seq, entry.cause, entry.hash.to_vec(), entry.data.to_owned());
        let sql = "REPLACE INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.bytes += data.len();
        self.execute(statement!(
            sql,
            seq,
            id,
            time,
            kind,
            source,
            actor,
            namespace,
            correlation,
            cause,
            hash,
            salt,
            digest,
            data
        ))?;
        Ok(true)
    }

    pub fn execute(&mut self, statement: Statement) -> Result<()> {
        self.pending.push(statement);
        if self.pending.len() >= STATEMENTS_PER_COMMIT || self.bytes > BYTES_PER_COMMIT {
            self.commit()
        } else {
            Ok(())
        }
    }

    pub fn commit(&mut self) -> Result<()> {
        self.bytes = 0;
        self.writer.tidy(std::mem::take(&mut self.pending))
    }

    /// Carries out the erasures and the pruning that the facts record, which the copies may not show yet.
    pub fn settle(&mut self, kept: BTreeSet<Seq>) -> Result<()> {
        self.commit()?;
        let through = self.log.pruned_through()?;
        self.pending = Pruning { through, kept }.begin(through);
        self.pending.push(statement!("DELETE FROM links WHERE seq - 1 IN (SELECT seq FROM facts)"));
        self.commit()?;

        let seqs = |sql: &str| self.log.rows(sql, [ERASED], |row| row.get::<_, Seq>(0));
        let recorded = "SELECT value FROM facts AS record, json_each(record.data, '$.seqs') WHERE record.type = ?";
        let whole = seqs(&format!("SELECT seq FROM facts WHERE salt IS NOT NULL AND seq IN ({recorded})"))?;
        let unrecorded = seqs(&format!("SELECT seq FROM facts WHERE salt IS NULL AND seq NOT IN ({recorded})"))?;
        for &seq in &whole {
            self.pending.extend(self.log.erasure(seq)?);
        }
        if !unrecorded.is_empty() {
            // They were copied as erased, and the copy ends before the record of that.
            let record = Draft::new(ERASED, Origin::system(), &json!({"seqs": unrecorded}))?;
            let fact = Chain::after(self.log.get(self.log.head()?)?.as_ref()).link(record, Timestamp::now());
            self.writer.submit(Batch { facts: vec![fact.into()], ..Batch::default() });
        }
        self.commit()?;
        if self.log.row("SELECT 1 FROM facts WHERE type = ?", [ERASED], |_| Ok(()))?.is_some() {
            self.writer.scrub()?;
        }
        Ok(())
    }
}
