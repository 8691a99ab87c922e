//! The newest committed facts, kept in memory within a bound.

use std::collections::VecDeque;
use std::sync::Arc;

use factline_store::{Fact, Seq};

const MAX_FACTS: usize = 2048;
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

    pub fn extend(&mut self, facts: Vec<Arc<Fact>>) {
        for fact in facts {
            self.head = fact.seq;
            self.bytes += fact.data.text().len();
            self.facts.push_back(fact);
        }
        while self.facts.len() > MAX_FACTS || self.bytes > MAX_BYTES {
            self.bytes -= self.facts.pop_front().map_or(self.bytes, |oldest| oldest.data.text().len());
        }
    }

    /// Every fact after `position`, or `None` if some of them have left memory.
    pub fn after(&self, position: Seq) -> Option<impl Iterator<Item = &Arc<Fact>>> {
        let wanted = usize::try_from(self.head.saturating_sub(position)).unwrap_or(0);
        Some(self.facts.range(self.facts.len().checked_sub(wanted)?..))
    }
}
