//! Pruned facts as gzipped JSON lines, with all that it takes to hash them again.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use hex::FromHex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::line::Line;
use crate::{Entry, Error, Flaw, Hash, Log, Result, Seq};

/// An archive that checks out.
#[derive(Debug, Clone, Serialize)]
pub struct Archived {
    pub file: PathBuf,
    pub facts: u64,
    /// The `Fact.Log.Pruned` that vouches for it.
    pub record: Seq,
}

/// Stands for an archive's facts in the record of its pruning.
#[derive(Default)]
struct Tally {
    digest: Sha256,
    last: Option<(Seq, Hash)>,
    facts: u64,
}

impl Tally {
    fn add(&mut self, entry: &Entry) {
        self.digest.update(entry.hash);
        self.digest.update([u8::from(entry.is_erased())]);
        (self.last, self.facts) = (Some((entry.seq, entry.hash)), self.facts + 1);
    }

    fn hash_before(&self, seq: Seq) -> Option<Hash> {
        self.last.filter(|(last, _)| last.saturating_add(1) == seq).map(|(_, hash)| hash)
    }
}

pub struct ArchiveWriter {
    path: PathBuf,
    out: BufWriter<GzEncoder<File>>,
    tally: Tally,
}

impl ArchiveWriter {
    /// Errors speak of `path`, though `file` may get that name only when it is whole.
    pub fn new(path: &Path, file: File) -> Self {
        let out = BufWriter::with_capacity(1 << 16, GzEncoder::new(file, Compression::new(3)));
        Self { path: path.to_owned(), out, tally: Tally::default() }
    }

    pub fn add(&mut self, entry: &Entry, previous: &Hash) -> Result<()> {
        let line = Line::of(entry, self.tally.hash_before(entry.seq).is_none().then_some(previous))?;
        self.tally.add(entry);
        let written = serde_json::to_writer(&mut self.out, &line).map_err(io::Error::from);
        written.and_then(|()| self.out.write_all(b"\n")).map_err(|cause| Error::File { path: self.path.clone(), cause })
    }

    /// Syncs the file, and gives the record's `archive_digest`.
    pub fn finish(self) -> Result<String> {
        let Self { path, out, tally } = self;
        let sync = || out.into_inner()?.finish()?.sync_all();
        sync().map_err(|cause| Error::File { path, cause })?;
        Ok(hex::encode(tally.digest.finalize()))
    }
}

impl Log {
    /// Checks each fact of an archive, and that a pruning of this log archived exactly those. `visit`
    /// is as for [`Log::verify`], which must pass for this to prove anything.
    pub fn verify_archive(&self, path: &Path, mut visit: impl FnMut(&Entry, &Hash)) -> Result<Archived> {
        let name = path.display();
        let unreadable = |cause: io::Error| Flaw::Damaged.somewhere(format!("{name} cannot be read: {cause}"));
        let mut tally = Tally::default();
        for text in BufReader::new(MultiGzDecoder::new(File::open(path).map_err(unreadable)?)).lines() {
            let (text, place) = (text.map_err(unreadable)?, format!("{name}, line {}", tally.facts + 1));
            let line: Line<String> =
                serde_json::from_str(&text).map_err(|_| Flaw::Damaged.somewhere(format!("{place}: not a fact")))?;
            let chained = tally.hash_before(line.seq);
            if chained.is_none() && line.previous.is_none() {
                let missing = tally.last.map_or(line.seq.saturating_sub(1), |(last, _)| last.saturating_add(1));
                return Err(Flaw::Removed.at(missing, format_args!("{place} has fact {} in its place", line.seq)));
            }
            let previous = chained.or_else(|| Hash::from_hex(line.previous.as_ref()?).ok());
            let fitting = line.entry().zip(previous).filter(|(entry, previous)| entry.fits(entry.seq, previous));
            let (entry, previous) =
                fitting.ok_or_else(|| Flaw::Edited.at(line.seq, format_args!("{place} does not match its hash")))?;
            tally.add(&entry);
            visit(&entry, &previous);
        }
        let sql = "SELECT seq FROM facts WHERE type = 'Fact.Log.Pruned' AND data ->> 'archive_digest' = ?";
        let record = self.row(sql, [hex::encode(tally.digest.finalize())], |row| row.get(0))?.ok_or_else(|| {
            let message =
                format!("no Fact.Log.Pruned vouches for {name}: it was cut or rewritten, or is of another log");
            Flaw::Rewritten.somewhere(message)
        })?;
        Ok(Archived { file: path.to_owned(), facts: tally.facts, record })
    }
}
