//! The newest committed facts, kept in memory within a bound.

use std::collections::VecDeque;
use std::sync::Arc;

use factline_store::{Fact, Seq};

const MAX_FACTS: usize = 1024;
const MAX_BYTES: usize = 1 << 20;

pub(crate) struct Tail {
    facts: VecDeque<Arc<Fact>>,
    bytes: usize,
    head: Seq,
}

impl Tail {
    pub fn empty_at(head: Seq) -> Self {
        Self { facts: VecDeque::new(), bytes: 0, head }
    }

    pub fn head(&self) -> Seq {
        self.head
    }

    /// `head` is the last of `facts`, and `bytes` the size of their payloads.
    pub fn extend(&mut self, facts: Vec<Arc<Fact>>, head: Seq, bytes: usize) {
        self.facts.extend(facts);
        (self.head, self.bytes) = (head, self.bytes + bytes);
    }

    /// Gives up the oldest facts, down to the bound.
    pub fn trim(&mut self) -> Vec<Arc<Fact>> {
        let mut excess = 0;
        while excess < self.facts.len() && (self.facts.len() - excess > MAX_FACTS || self.bytes > MAX_BYTES) {
            self.bytes -= self.facts[excess].data.text().len();
            excess += 1;
        }
        self.facts.drain(..excess).collect()
    }

    /// Every fact after `position`, or `None` if some of them have left memory.
    pub fn after(&self, position: Seq) -> Option<impl Iterator<Item = &Arc<Fact>>> {
        let wanted = usize::try_from(self.head.saturating_sub(position)).unwrap_or(0);
        Some(self.facts.range(self.facts.len().checked_sub(wanted)?..))
    }
}
