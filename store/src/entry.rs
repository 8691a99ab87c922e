//! A fact's row exactly as it is stored, for hashing it again.

use std::io::Write;

use ring::digest::{Context, SHA256};
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Row};

use crate::{Error, Result, Seq};

pub type Hash = [u8; 32];

/// What stands in `data` once the payload is erased.
pub const ERASED_DATA: &str = r#"{"erased":true}"#;

const SELECT: &str = "SELECT seq, id, time, type, source, actor, namespace, correlation_id, cause, hash, salt, digest,
                      data FROM facts WHERE seq >= ?1 ORDER BY seq";
const PAGE_ROWS: usize = 4096;
const PAGE_BYTES: usize = 4 << 20;

pub struct Entry<'a> {
    pub seq: Seq,
    pub hash: Hash,
    /// From `id` to `correlation_id`.
    pub(crate) envelope: [&'a str; 7],
    pub(crate) cause: Option<Seq>,
    /// None once the payload is erased.
    pub(crate) salt: Option<[u8; 16]>,
    pub(crate) digest: Hash,
    pub(crate) data: &'a str,
}

impl<'a> Entry<'a> {
    /// Strict about types and lengths, or bytes could move from one column to another unnoticed.
    fn from_row(row: &'a Row) -> Result<Self> {
        let seq = row.get(0)?;
        let read = || -> rusqlite::Result<_> {
            let text = |column| -> rusqlite::Result<&str> { Ok(row.get_ref(column)?.as_str()?) };
            let envelope = [text(1)?, text(2)?, text(3)?, text(4)?, text(5)?, text(6)?, text(7)?];
            let (salt, data) = (row.get(10)?, text(12)?);
            let entry = Self { seq, envelope, cause: row.get(8)?, hash: row.get(9)?, salt, digest: [0; 32], data };
            Ok((entry, row.get(11)?))
        };
        let (entry, digest) = read().map_err(|cause| Error::Damaged { seq, cause: cause.to_string() })?;
        entry.with_digest(digest)
    }

    /// Only an erased payload has its digest stored.
    pub(crate) fn with_digest(self, stored: Option<Hash>) -> Result<Self> {
        match (self.salt, stored) {
            (Some(salt), None) => Ok(Self { digest: digest_of(&salt, self.data), ..self }),
            (None, Some(digest)) if self.data == ERASED_DATA => Ok(Self { digest, ..self }),
            _ => Err(Error::Damaged { seq: self.seq, cause: "its payload is neither whole nor erased".into() }),
        }
    }

    pub fn is_erased(&self) -> bool {
        self.salt.is_none()
    }

    /// Whether its hash was made for the place `seq`, after a fact with the hash `previous`.
    pub(crate) fn fits(&self, seq: Seq, previous: &Hash) -> bool {
        hash_of(previous, seq, self.envelope, self.cause, &self.digest) == self.hash
    }
}

/// `docs/log.md` has the recipe.
pub(crate) fn hash_of(previous: &Hash, seq: Seq, envelope: [&str; 7], cause: Option<Seq>, digest: &Hash) -> Hash {
    let mut lines = Vec::with_capacity(512);
    push_hex_line(&mut lines, previous);
    // Writing to a vector cannot fail.
    let _ = writeln!(lines, "{seq}");
    for line in envelope {
        lines.extend(line.as_bytes());
        lines.push(b'\n');
    }
    let _ = cause.map(|cause| write!(lines, "{cause}"));
    lines.push(b'\n');
    push_hex_line(&mut lines, digest);
    sha256(&[&lines])
}

pub(crate) fn digest_of(salt: &[u8; 16], data: &str) -> Hash {
    sha256(&[salt, data.as_bytes()])
}

fn sha256(parts: &[&[u8]]) -> Hash {
    let (mut context, mut hash) = (Context::new(&SHA256), Hash::default());
    parts.iter().for_each(|part| context.update(part));
    hash.copy_from_slice(context.finish().as_ref());
    hash
}

fn push_hex_line(lines: &mut Vec<u8>, hash: &Hash) {
    let mut line = [b'\n'; 65];
    let _ = hex::encode_to_slice(hash, &mut line[..64]);
    lines.extend(line);
}

/// Gives `each` a page of the rows in `from..=through`, and returns where the next page begins.
pub(crate) fn read_page(
    db: &Connection,
    from: Seq,
    through: Seq,
    mut each: impl FnMut(Result<Entry>) -> Result<()>,
) -> Result<Option<Seq>> {
    let mut select = db.prepare_cached(SELECT)?;
    let (mut rows, mut count, mut bytes, mut last) = (select.query([from])?, 0, 0, from);
    while let Some(row) = rows.next()? {
        let seq = row.get(0)?;
        if seq > through {
            break;
        }
        // In a damaged file, a search might not find a row again that is out of order.
        if (count >= PAGE_ROWS || bytes > PAGE_BYTES) && seq > last {
            return Ok(Some(seq));
        }
        let entry = Entry::from_row(row);
        (count, bytes, last) = (count + 1, bytes + entry.as_ref().map_or(0, |entry| entry.data.len()), seq);
        each(entry)?;
    }
    Ok(None)
}

/// False too if there is no such row, or it cannot be read.
pub(crate) fn row_fits(db: &Connection, row: Seq, seq: Seq, previous: Option<Hash>) -> Result<bool> {
    let mut fits = false;
    read_page(db, row, row, |entry| {
        fits = entry.is_ok_and(|entry| previous.is_some_and(|previous| entry.fits(seq, &previous)));
        Ok(())
    })?;
    Ok(fits)
}

/// The hash that the fact at `seq` was chained to, even if the fact before it is pruned.
pub(crate) fn hash_before(db: &Connection, seq: Seq) -> Result<Option<Hash>> {
    let sql = "SELECT hash FROM facts WHERE seq = ?1 - 1 UNION ALL SELECT previous FROM links WHERE seq = ?1";
    let found = db.prepare_cached(sql)?.query_row([seq], |row| Ok(Hash::column_result(row.get_ref(0)?).ok()));
    Ok(if seq == 1 { Some([0; 32]) } else { found.optional()?.flatten() })
}
