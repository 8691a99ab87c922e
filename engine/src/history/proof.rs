//! `verify`: the chain, and then what was kept of it elsewhere. The chain has no key, so only those
//! can show a cut tail or a chain that was computed again.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use factline_store::{Archived, Entry, Error, Fault, Flaw, Hash, Log, Result, Seq, Verified};
use serde::{Deserialize, Serialize};

#[derive(Debug, Default)]
pub struct Anchors {
    /// The hash of an earlier head.
    pub head: Option<Hash>,
    /// `audit.jsonl`, or copies of it. One that does not exist says nothing.
    pub audits: Vec<PathBuf>,
    /// What prunings of this log wrote.
    pub archives: Vec<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Proof {
    #[serde(flatten)]
    pub log: Verified,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub archives: Vec<Archived>,
}

/// Changes nothing. `progress` hears each `seq` that has passed.
pub fn verify(log: &Log, anchors: &Anchors, progress: impl FnMut(Seq)) -> Result<Result<Proof, Fault>> {
    match check(log, anchors, progress) {
        Err(Error::Broken(fault)) => Ok(Err(fault)),
        other => other.map(Ok),
    }
}

fn check(log: &Log, anchors: &Anchors, mut progress: impl FnMut(Seq)) -> Result<Proof> {
    let mut wanted = anchors.head.filter(|hash| *hash != Hash::default());
    let mut visit = |entry: &Entry, previous: &Hash| {
        wanted.take_if(|hash| *hash == entry.hash || hash == previous);
        progress(entry.seq);
    };
    let verified = log.verify(Seq::MAX, |entry, previous| {
        visit(entry, previous);
        Ok(())
    })?;
    let archives = anchors.archives.iter().map(|file| log.verify_archive(file, &mut visit)).collect::<Result<_>>()?;
    for audit in &anchors.audits {
        compare(log, audit)?;
    }
    let sql = "SELECT seq, (SELECT coalesce(max(seq), 0) FROM facts) AS head FROM cursors WHERE seq > head";
    if let Some((seen, head)) = log.row(sql, [], |row| Ok((row.get::<_, Seq>(0)?, row.get::<_, Seq>(1)?)))? {
        return Err(Flaw::Cut.at(head + 1, format_args!("the host had come as far as fact {seen}")));
    }
    let Some(hash) = wanted.map(hex::encode) else { return Ok(Proof { log: verified, archives }) };
    let pruned = match verified.pruned_through {
        0 => String::new(),
        through => format!(", or it was among the facts up to {through}, which are pruned (`--archive` looks there)"),
    };
    Err(Flaw::Rewritten.somewhere(format!(
        "no fact up to the head, {}, has the hash {hash}: the tail was cut off or the chain rewritten{pruned}",
        verified.seq
    )))
}

fn compare(log: &Log, audit: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Line {
        seq: Seq,
        hash: String,
    }
    let name = audit.display();
    let unreadable = |cause: io::Error| Flaw::Damaged.somewhere(format!("{name} cannot be read: {cause}"));
    let mut file = match File::open(audit) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => BufReader::new(file.map_err(unreadable)?),
    };
    let mut text = Vec::new();
    for number in 1.. {
        text.clear();
        file.read_until(b'\n', &mut text).map_err(unreadable)?;
        let Line { seq, hash } = match serde_json::from_slice(&text) {
            Ok(line) => line,
            // The end, or a line that is still being written.
            Err(_) if !text.ends_with(b"\n") => break,
            Err(_) if text.trim_ascii().is_empty() => continue,
            Err(_) => return Err(Flaw::Damaged.somewhere(format!("{name}, line {number}: not a fact"))),
        };
        let head = log.head()?;
        match log.get(seq)? {
            Some(fact) if hex::encode(fact.hash) != hash => {
                return Err(Flaw::Rewritten.at(seq, format_args!("{name}, line {number}, has another hash for it")));
            }
            None if seq > head => {
                return Err(Flaw::Cut.at(head + 1, format_args!("{name}, line {number}, has fact {seq}")));
            }
            // The chain has accounted for every gap.
            _ => {}
        }
    }
    Ok(())
}
