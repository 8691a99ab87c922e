//! The writing side of the bus.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use factline_store::{Batch, Chain, Draft, Error, Fact, Order, Query, Result, Seq, Statement};
use jiff::Timestamp;

use crate::{Bus, save_cursor};

/// Collects facts and their consequences into batches. Each log has exactly one.
///
/// A fact gets its `seq` at once, before it is on disk. Its publisher may react to it right away,
/// because the reaction lies later in the log and cannot survive a crash without it. Anything that
/// the outside can see belongs in [`Publisher::after_commit`].
pub struct Publisher {
    bus: Bus,
    chain: Chain,
    batch: Batch,
    unconfirmed: VecDeque<Arc<Fact>>,
}

impl Publisher {
    pub(crate) fn new(bus: Bus, chain: Chain) -> Self {
        Self { bus, chain, batch: Batch::default(), unconfirmed: VecDeque::new() }
    }

    pub fn bus(&self) -> &Bus {
        &self.bus
    }

    /// The last fact published, on disk or not.
    pub fn head(&self) -> Seq {
        self.chain.seq()
    }

    pub fn publish(&mut self, draft: Draft) -> Arc<Fact> {
        let fact = Arc::new(self.chain.link(draft, Timestamp::now()));
        self.batch.facts.push(fact.clone());
        self.unconfirmed.push_back(fact.clone());
        fact
    }

    pub fn execute(&mut self, statement: Statement) {
        self.batch.statements.push(statement);
    }

    /// Moves a subscriber's cursor in the same commit as its reactions.
    pub fn advance(&mut self, name: &str, seq: Seq) {
        self.execute(save_cursor(name, seq));
    }

    /// Runs `action` once everything so far is on disk. It must not block.
    pub fn after_commit(&mut self, action: impl FnOnce() + Send + 'static) {
        self.batch.after_commit.push(Box::new(action));
    }

    /// Ends the batch and hands it to the writer.
    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            self.submit();
        }
        self.forget_old();
    }

    fn submit(&mut self) {
        let mut batch = std::mem::take(&mut self.batch);
        if !batch.facts.is_empty() {
            let (tail, facts) = (self.bus.tail.clone(), batch.facts.clone());
            let (head, bytes) = (self.head(), facts.iter().map(|fact| fact.data.text().len()).sum());
            batch.after_commit.insert(0, Box::new(move || tail.send_modify(|tail| tail.extend(facts, head, bytes))));
        }
        self.bus.writer.submit(batch);
    }

    /// Facts are freed here, outside the lock, because every request waits for the writer's thread.
    fn forget_old(&mut self) {
        let (mut head, mut old) = (0, Vec::new());
        self.bus.tail.send_if_modified(|tail| {
            (head, old) = (tail.head(), tail.trim());
            false
        });
        self.unconfirmed.drain(..self.unconfirmed.partition_point(|fact| fact.seq <= head));
    }

    /// Flushes and waits for the disk, so that projections can be read back.
    pub fn sync(&mut self) -> Result<()> {
        let (done, wait) = mpsc::channel();
        self.after_commit(move || done.send(()).unwrap_or(()));
        self.flush();
        wait.recv().map_err(|_| Error::Unwritable(self.bus.trouble().unwrap_or("it is closed".into())))?;
        self.forget_old();
        Ok(())
    }

    /// One fact, on disk or not.
    pub fn get(&self, seq: Seq) -> Result<Option<Arc<Fact>>> {
        match self.unconfirmed.binary_search_by_key(&seq, |fact| fact.seq) {
            Ok(found) => Ok(Some(self.unconfirmed[found].clone())),
            Err(_) => Ok(self.bus.log.get(seq)?.map(Arc::new)),
        }
    }

    /// The matching facts, oldest first, on disk or not.
    pub fn read(&self, query: Query) -> impl Iterator<Item = Result<Arc<Fact>>> {
        let in_memory_from = self.unconfirmed.front().map_or(self.head() + 1, |fact| fact.seq);
        let before = query.before.map_or(in_memory_from, |seq| seq.min(in_memory_from));
        let stored = (query.after.saturating_add(1) < before)
            .then(|| self.bus.log.scan(Query { before: Some(before), ..query.clone() }, Order::OldestFirst));
        let recent = self.unconfirmed.range(self.unconfirmed.partition_point(|fact| fact.seq <= query.after)..);
        let recent = recent.filter(move |fact| query.matches(fact)).cloned().map(Ok);
        stored.into_iter().flatten().map(|fact| fact.map(Arc::new)).chain(recent)
    }
}
