//! Erasing and pruning: the only changes to facts that are on disk. Both block, and take turns.

mod erase;
mod needs;
mod prune;

use std::sync::Arc;

pub use erase::{Chosen, Erasure, Selection};
use parking_lot::Mutex;
pub use prune::Pruned;
use tokio::runtime::Handle;

use crate::scheduler::Scheduler;
use crate::{Audit, Engine, Error};

pub struct Upkeep {
    engine: Engine,
    audit: Arc<Audit>,
    runtime: Handle,
    turn: Mutex<()>,
}

impl Upkeep {
    pub fn new(engine: Engine, audit: Arc<Audit>) -> Self {
        Self { engine, audit, runtime: Handle::current(), turn: Mutex::default() }
    }

    /// Completes an erasure or a pruning that a stop cut short.
    pub fn finish(&self) -> Result<(), Error> {
        let _turn = self.turn.lock();
        self.finish_erasure()?;
        self.finish_pruning()
    }

    /// Runs `work` on the scheduler's thread while the tables show all that has happened.
    fn in_order<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Scheduler) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.runtime.block_on(self.engine.ask(|scheduler| {
            scheduler.sync()?;
            work(scheduler)
        }))
    }
}

fn audit_unwritable(cause: std::io::Error) -> Error {
    Error::Unavailable(format!("audit.jsonl cannot be written: {cause}; mend that, and run this again"))
}
