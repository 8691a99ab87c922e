//! `dedupe` and `debounce`, on recorded facts and by their own times.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use factline_store::{Fact, Seq};
use jiff::Timestamp;

use crate::playbook::{Keyed, Trigger};

/// A trigger's windows have one length each, so both kinds of key expire in the order that they came.
#[derive(Default)]
pub(super) struct Gate {
    claimed: HashSet<String>,
    expiries: VecDeque<(i64, String)>,
    /// The last fact of each open burst.
    held: BTreeMap<Seq, (Keyed, Arc<Fact>)>,
    bursts: HashMap<String, Seq>,
    /// Of the latest fact that was erased or pruned, and may have had any key.
    pub last_lost: Option<Timestamp>,
}

impl Gate {
    /// Whether an earlier fact still holds the key at `time`.
    pub fn is_claimed(&mut self, key: &str, time: Timestamp) -> bool {
        while let Some((_, old)) = self.expiries.pop_front_if(|(expires, _)| *expires <= time.as_millisecond()) {
            self.claimed.remove(&old);
        }
        self.claimed.contains(key)
    }

    pub fn claim(&mut self, Keyed { key, until }: Keyed) {
        self.claimed.insert(key.clone());
        self.expiries.push_back((until.as_millisecond(), key));
    }

    /// Whether a lost fact may have made the one at `time` a duplicate, or have overtaken it.
    pub fn is_in_doubt(&self, trigger: &Trigger, time: Timestamp) -> bool {
        self.last_lost.is_some_and(|lost| {
            trigger.dedupe.as_ref().is_some_and(|window| window.length.after(lost) > time)
                || trigger.debounce.is_some() && lost >= time
        })
    }

    /// Makes a fact the last of its burst, and gives the one that was.
    pub fn hold(&mut self, burst: Keyed, fact: Arc<Fact>) -> Option<Arc<Fact>> {
        let earlier = self.bursts.insert(burst.key.clone(), fact.seq);
        self.held.insert(fact.seq, (burst, fact));
        self.held.remove(&earlier?).map(|(_, fact)| fact)
    }

    pub fn holds(&self, seq: Seq) -> bool {
        self.held.contains_key(&seq)
    }

    /// The last fact of a burst that has gone quiet by `time`.
    pub fn release(&mut self, time: Timestamp) -> Option<Arc<Fact>> {
        let (burst, fact) = self.held.first_entry().filter(|oldest| oldest.get().0.until <= time)?.remove();
        self.bursts.remove(&burst.key);
        Some(fact)
    }
}
