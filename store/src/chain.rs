//! Gives each draft its place, time and hash. `docs/log.md` has the recipe.

use std::io::Write;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::entry::digest_of;
use crate::{Draft, Fact, Seq, format_time};

/// The end of the log. There is one for each open log, so whoever holds it decides the order.
#[derive(Debug)]
pub struct Chain {
    seq: Seq,
    hash: [u8; 32],
    time: Timestamp,
    scratch: Vec<u8>,
}

impl Chain {
    pub fn after(last: Option<&Fact>) -> Self {
        let (seq, hash, time) = last.map_or((0, [0; 32], Timestamp::UNIX_EPOCH), |f| (f.seq, f.hash, f.time));
        Self { seq, hash, time, scratch: Vec::new() }
    }

    pub fn seq(&self) -> Seq {
        self.seq
    }

    pub fn link(&mut self, draft: Draft, now: Timestamp) -> Fact {
        // Time never steps back along the log, so a time is found by bisecting `seq`.
        let now = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
        self.time = self.time.max(now);
        self.seq += 1;
        let Draft { kind, origin, data } = draft;
        let (id, salt): (_, [u8; 16]) = (Uuid::now_v7(), rand::random());
        let digest = digest_of(&salt, data.text());

        let lines = &mut self.scratch;
        lines.clear();
        push_hex_line(lines, &self.hash);
        let (time, source) = (format_time(self.time), origin.source.as_str());
        let cause = origin.cause.map(|seq| seq.to_string()).unwrap_or_default();
        // Writing to a vector cannot fail.
        let _ = writeln!(lines, "{}\n{id}\n{time}\n{kind}\n{source}", self.seq);
        let _ = writeln!(lines, "{}\n{}\n{}\n{cause}", origin.actor, origin.namespace, origin.correlation_id);
        push_hex_line(lines, &digest);
        self.hash = Sha256::digest(&lines).into();

        Fact {
            seq: self.seq,
            id,
            time: self.time,
            kind,
            origin,
            data,
            hash: self.hash,
            salt,
            is_erased: false,
            host: None,
        }
    }
}

pub(crate) fn push_hex_line(lines: &mut Vec<u8>, hash: &[u8; 32]) {
    let mut line = [b'\n'; 65];
    let _ = hex::encode_to_slice(hash, &mut line[..64]);
    lines.extend(line);
}
