//! Checks the hash chain, and that every gap and every blank payload has a fact that accounts for it.
//!
//! It reads a page at a time and holds no transaction in between, so it can run beside a host.

use std::collections::HashSet;

use rusqlite::{Connection, ErrorCode, OptionalExtension};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::entry::{self, hash_before, row_fits};
use crate::fault::diagnose;
use crate::{Entry, Error, Flaw, Hash, Log, Result, Seq};

/// The head of a chain that holds.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Verified {
    pub seq: Seq,
    #[serde(serialize_with = "in_hex")]
    pub hash: Hash,
    pub facts: u64,
    pub erased: u64,
    /// Facts up to this one may have been pruned.
    pub pruned_through: Seq,
}

fn in_hex<S: serde::Serializer>(hash: &Hash, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(hash))
}

/// What the check needs of a `Fact.Log.Erased` or a `Fact.Log.Pruned`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    #[serde(skip)]
    seq: Seq,
    seqs: Vec<Seq>,
    through: Seq,
    kept_digest: String,
}

#[derive(Default)]
struct Walk {
    reached: Verified,
    /// The `seq` of each record read so far.
    records: Vec<Seq>,
    erased: HashSet<Seq>,
    /// The latest pruning. It answers for all the gaps, and for the facts between them.
    pruning: Record,
    kept: Sha256,
    /// The last fact that this pruning has yet to remove. Only an unbroken chain vouches for it.
    doomed: Option<Seq>,
}

impl Log {
    /// Checks the facts up to `through`, and shows `visit` each one with the hash that it is chained
    /// to. If a pruning begins meanwhile, it starts over. A flaw is an [`Error::Broken`].
    pub fn verify(&self, through: Seq, mut visit: impl FnMut(&Entry, &Hash) -> Result<()>) -> Result<Verified> {
        let (mut walk, mut next) = (Walk::default(), Some(Seq::MIN));
        while let Some(from) = next {
            let page = self.read(|db| walk.page(db, from, through, &mut visit));
            next = page.map_err(|error| match error {
                Error::Damaged { seq, cause } => Flaw::Edited.at(seq, cause),
                Error::Read(cause) if cause.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => {
                    Flaw::Damaged.at(walk.reached.seq.saturating_add(1), cause)
                }
                other => other,
            })?;
        }
        Ok(Verified { pruned_through: walk.pruning.through, ..walk.reached })
    }

    /// SQLite's own check of every table and index. It is slow, and holds one transaction throughout.
    pub fn check_indexes(&self) -> Result<()> {
        match self.row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
            Some(finding) if finding != "ok" => Err(Flaw::Damaged.somewhere(format!("SQLite reports: {finding}"))),
            _ => Ok(()),
        }
    }
}

impl Walk {
    fn page(
        &mut self,
        db: &Connection,
        from: Seq,
        through: Seq,
        visit: &mut impl FnMut(&Entry, &Hash) -> Result<()>,
    ) -> Result<Option<Seq>> {
        let (pruning, count) = (self.pruning.seq, self.reached.facts);
        self.read_records(db)?;
        if count > 0 && self.pruning.seq != pruning {
            *self = Self::default();
            return Ok(Some(Seq::MIN));
        }
        let next = entry::read_page(db, from, through, |entry| {
            let entry = entry?;
            let previous = self.step(db, &entry)?;
            visit(&entry, &previous)
        })?;
        if count > 0 && self.reached.facts == count {
            return Err(Flaw::Damaged.at(self.reached.seq.saturating_add(1), "the file's pages are out of order"));
        }
        Ok(next)
    }

    fn read_records(&mut self, db: &Connection) -> Result<()> {
        let mut select = db.prepare_cached(
            "SELECT seq, data FROM facts INDEXED BY facts_by_type
             WHERE type IN ('Fact.Log.Erased', 'Fact.Log.Pruned') AND seq > ?1 ORDER BY seq",
        )?;
        let mut rows = select.query([self.records.last().unwrap_or(&0)])?;
        while let Some(row) = rows.next()? {
            // One that cannot be read is named when the walk comes to it.
            let text = row.get_ref(1)?.as_str().unwrap_or_default();
            let record = Record { seq: row.get(0)?, ..serde_json::from_str(text).unwrap_or_default() };
            self.records.push(record.seq);
            self.erased.extend(&record.seqs);
            // A walk that is past all that a new pruning removes has no need of it.
            if record.through > 0 && self.reached.seq <= record.through {
                self.pruning = record;
            }
        }
        Ok(())
    }

    /// Returns the hash that the entry is chained to.
    fn step(&mut self, db: &Connection, entry: &Entry) -> Result<Hash> {
        let (seq, last, through) = (entry.seq, self.reached.seq, self.pruning.through);
        if seq <= last {
            return Err(Flaw::Inserted.at(seq, "no fact can have that place"));
        }
        let previous = if seq == last + 1 { self.reached.hash } else { self.cross_gap(db, seq)? };
        if !entry.fits(seq, &previous) {
            return Err(diagnose(db, seq)?);
        }
        if entry.is_erased() && !self.erased.contains(&seq) {
            return self.blame(db, Flaw::Edited.at(seq, "its payload is gone, and no Fact.Log.Erased records that"));
        }
        if seq <= through {
            match first_kept(db, seq, seq)? {
                Some(_) => self.kept.update(entry.hash),
                None => self.doomed = Some(seq),
            }
        } else if last <= through && through > 0 && hex::encode(self.kept.finalize_reset()) != self.pruning.kept_digest
        {
            let message = format!("the facts up to {through} are not those that fact {} kept", self.pruning.seq);
            return self.blame(db, Flaw::Rewritten.somewhere(message));
        }
        let Verified { facts, erased, .. } = self.reached;
        let (facts, erased) = (facts + 1, erased + u64::from(entry.is_erased()));
        self.reached = Verified { seq, hash: entry.hash, facts, erased, pruned_through: 0 };
        Ok(previous)
    }

    fn cross_gap(&mut self, db: &Connection, seq: Seq) -> Result<Hash> {
        let (first, through) = (self.reached.seq + 1, self.pruning.through);
        let unpruned = Some(first.max(through.saturating_add(1))).filter(|&unpruned| unpruned < seq);
        if let Some(missing) = first_kept(db, first, seq - 1)?.or(unpruned) {
            return self.blame(db, Flaw::Removed.at(missing, "no Fact.Log.Pruned accounts for the gap"));
        }
        // A pruning that is under way may have removed it since the last page.
        let mut exists = db.prepare_cached("SELECT 1 FROM facts WHERE seq = ?1")?;
        let doomed = self.doomed.take();
        let stray = doomed.filter(|_| exists.exists([doomed]).unwrap_or(true));
        match (hash_before(db, seq)?, stray) {
            (Some(previous), None) => Ok(previous),
            (None, Some(_)) => Err(Flaw::Removed.at(first, "pruning had not come that far")),
            (_, stray) => Err(Flaw::Inserted.at(stray.unwrap_or(seq), "it lies where the log was pruned")),
        }
    }

    /// What seems unaccounted for may be the fault of the record that should account for it.
    fn blame<T>(&self, db: &Connection, unaccounted: Error) -> Result<T> {
        for &seq in &self.records {
            if let Some(previous) = hash_before(db, seq)?
                && !row_fits(db, seq, seq, Some(previous))?
            {
                return Err(diagnose(db, seq)?);
            }
        }
        Err(unaccounted)
    }
}

fn first_kept(db: &Connection, from: Seq, through: Seq) -> Result<Option<Seq>> {
    let mut select = db.prepare_cached("SELECT seq FROM kept WHERE seq BETWEEN ?1 AND ?2 ORDER BY seq LIMIT 1")?;
    Ok(select.query_row([from, through], |row| row.get(0)).optional()?)
}
