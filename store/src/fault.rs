//! What is wrong with a log that does not verify.

use rusqlite::Connection;
use serde::Serialize;

use crate::entry::{self, hash_before, row_fits};
use crate::{Error, Result, Seq};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Flaw {
    Edited,
    Removed,
    Inserted,
    Reordered,
    /// The newest facts are gone.
    Cut,
    /// The chain holds, but is not the one that was on record elsewhere.
    Rewritten,
    /// A file cannot be read.
    Damaged,
}

#[derive(Debug, Clone, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The first bad fact, if that can be told.
    pub seq: Option<Seq>,
    pub flaw: Flaw,
    #[serde(rename = "error")]
    pub message: String,
}

impl Flaw {
    pub fn at(self, seq: Seq, evidence: impl std::fmt::Display) -> Error {
        let what = match self {
            Self::Edited => "was edited",
            Self::Removed => "was removed",
            Self::Inserted => "was inserted",
            Self::Reordered => "was reordered",
            Self::Cut => "and all after it were cut off",
            Self::Rewritten => "or one before it was rewritten",
            Self::Damaged => "cannot be read",
        };
        Error::Broken(Fault { seq: Some(seq), flaw: self, message: format!("fact {seq} {what}: {evidence}") })
    }

    pub fn somewhere(self, message: String) -> Error {
        Error::Broken(Fault { seq: None, flaw: self, message })
    }
}

/// Why the row at `seq` does not fit there. A hash covers its fact's place, so a row that was moved
/// still fits where it came from.
pub(crate) fn diagnose(db: &Connection, seq: Seq) -> Result<Error> {
    let (before, after) = (seq.saturating_sub(1), seq.saturating_add(1));
    let (previous, own) = (hash_before(db, seq)?, hash_before(db, after)?);
    if row_fits(db, seq, before, hash_before(db, before)?)? {
        return Ok(Flaw::Inserted.at(before, format_args!("the fact written at that place is now at {seq}")));
    }
    let (mut moved_to, mut next) = (None, Some(after));
    while let Some((from, previous)) = next.zip(previous).filter(|_| moved_to.is_none()) {
        next = entry::read_page(db, from, Seq::MAX, |entry| {
            moved_to = moved_to.or(entry.ok().filter(|entry| entry.fits(seq, &previous)).map(|entry| entry.seq));
            Ok(())
        })?;
    }
    let Some(place) = moved_to else {
        return Ok(match row_fits(db, after, after.saturating_add(1), own)? {
            true => Flaw::Removed.at(seq, "the facts after it were numbered again"),
            false => Flaw::Edited.at(seq, "its hash does not follow from its content and the fact before it"),
        });
    };
    let is_swapped_with_next = row_fits(db, seq, after, hash_before(db, after.saturating_add(1))?)?;
    let flaw = if place == after && !is_swapped_with_next { Flaw::Inserted } else { Flaw::Reordered };
    Ok(flaw.at(seq, format_args!("the fact written at that place is now at {place}")))
}
