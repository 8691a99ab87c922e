//! The `dedupe` keys that have been seen. A key commits with the run or the burst that it starts.

use std::collections::{HashMap, VecDeque};

use factline_store::{Result, Seq, statement};
use jiff::Timestamp;

use super::Scheduler;
use crate::playbook::Keyed;

/// Each new key clears away a few old ones, so the table stays as small as its retention allows.
const SWEEP: &str = "DELETE FROM dedupe_keys WHERE key IN (SELECT key FROM dedupe_keys WHERE expires <= ? LIMIT 8)";

/// Keys that the table may not show yet, with their expiry in milliseconds.
#[derive(Default)]
pub(super) struct FreshKeys {
    expiries: HashMap<String, i64>,
    /// A key is on disk once the next fact after its claim is.
    claims: VecDeque<(Seq, String, i64)>,
}

impl FreshKeys {
    fn forget_committed(&mut self, on_disk: Seq) {
        while let Some((_, key, expires)) = self.claims.pop_front_if(|(next_fact, ..)| *next_fact <= on_disk) {
            if self.expiries.get(&key) == Some(&expires) {
                self.expiries.remove(&key);
            }
        }
    }
}

impl Scheduler {
    /// False if an earlier fact still holds the key at `time`.
    pub(super) fn claim_key(&mut self, Keyed { key, until }: &Keyed, time: Timestamp) -> Result<bool> {
        self.fresh_keys.forget_committed(self.shared.bus.head());
        let held_until = match self.fresh_keys.expiries.get(key) {
            Some(&expires) => Some(expires),
            None => {
                self.shared.bus.log().row("SELECT expires FROM dedupe_keys WHERE key = ?", [key], |row| row.get(0))?
            }
        };
        if held_until.is_some_and(|expires| expires > time.as_millisecond()) {
            return Ok(false);
        }
        let expires = until.as_millisecond();
        self.publisher.execute(statement!(SWEEP, time.as_millisecond()));
        self.publisher.execute(statement!("REPLACE INTO dedupe_keys VALUES (?, ?)", key.clone(), expires));
        self.fresh_keys.expiries.insert(key.clone(), expires);
        self.fresh_keys.claims.push_back((self.publisher.head() + 1, key.clone(), expires));
        Ok(true)
    }
}
