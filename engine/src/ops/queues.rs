//! All that the engine knows of workers. Whatever carries tickets to them calls these for them.
//!
//! `worker` is a name that no other attempt has. Each of these can be repeated without harm.

use crate::{Answer, Engine, Error, Failure, Job, Ticket};

impl Engine {
    /// Returns once [`crate::waiting_calls`] may have something new. It is for one listener.
    pub async fn call_queued(&self) {
        self.0.queued.notified().await;
    }

    /// None if the call no longer waits.
    pub async fn job(&self, ticket: Ticket) -> Result<Option<Job>, Error> {
        self.ask(move |scheduler| scheduler.job(&ticket)).await
    }

    /// Fails a call that cannot be handed to a worker.
    pub async fn refuse_job(&self, ticket: Ticket, failure: Failure) -> Result<(), Error> {
        self.ask(move |scheduler| scheduler.refuse_job(&ticket, failure)).await
    }

    /// Whether the call is this worker's to begin, or to go on with.
    pub async fn hold_job(&self, ticket: Ticket, worker: String, safe_to_repeat: bool) -> Result<bool, Error> {
        self.ask(move |scheduler| scheduler.hold_job(&ticket, worker.into(), safe_to_repeat)).await
    }

    /// The answer is dropped unless the worker still holds the call.
    pub async fn finish_job(
        &self,
        ticket: Ticket,
        worker: String,
        answer: Result<Answer, Failure>,
    ) -> Result<(), Error> {
        self.ask(move |scheduler| scheduler.finish_job(&ticket, &worker, answer)).await
    }

    /// Treats the call as one that a crash cut off.
    pub async fn lose_worker(&self, ticket: Ticket, worker: String) -> Result<(), Error> {
        self.ask(move |scheduler| scheduler.lose_worker(&ticket, &worker)).await
    }
}
