//! Gives each draft its place, time and hash.

use jiff::Timestamp;
use uuid::Uuid;

use crate::entry::{digest_of, hash_of};
use crate::{Draft, Fact, Seq, format_time};

/// The end of the log. There is one for each open log, so whoever holds it decides the order.
#[derive(Debug)]
pub struct Chain {
    seq: Seq,
    hash: [u8; 32],
    time: Timestamp,
}

impl Chain {
    pub fn after(last: Option<&Fact>) -> Self {
        let (seq, hash, time) = last.map_or((0, [0; 32], Timestamp::UNIX_EPOCH), |f| (f.seq, f.hash, f.time));
        Self { seq, hash, time }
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
        let (time, mut buffers) = (format_time(self.time), [Uuid::encode_buffer(); 2]);
        let [id_text, correlation] = &mut buffers;
        let envelope = [
            &*id.hyphenated().encode_lower(id_text),
            &time,
            &kind,
            origin.source.as_str(),
            &origin.actor,
            &origin.namespace,
            origin.correlation_id.hyphenated().encode_lower(correlation),
        ];
        self.hash = hash_of(&self.hash, self.seq, envelope, origin.cause, &digest_of(&salt, data.text()));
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
