//! Taking up a log that was restored from a copy.
//!
//! The host that it came from may have gone on, so anything unfinished here may already have been
//! done there. All of it becomes failed runs, which only an operator's `resume` sets going.

use factline_store::{Draft, Origin, Seq};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::{CURSOR, Scheduler};
use crate::run::{Cause, Event, Run};
use crate::{Error, FailureKind, Mode, Status, kinds};

#[derive(Debug, Serialize)]
pub struct Restored {
    /// The last fact of the copy.
    pub head: Seq,
    pub held: Vec<Uuid>,
}

/// A crash interrupts a step, and only a restore a whole run.
pub(super) fn is_held(run: &Run) -> bool {
    run.status == Status::Failed
        && matches!(run.failure, Some(Cause { step: None, kind: FailureKind::Interrupted, .. }))
}

impl Scheduler {
    /// In place of [`Scheduler::recover`]. No step is taken, as it leaves no run that could take one.
    pub fn restore(&mut self, from: &str, by: Origin) -> Result<Restored, Error> {
        let head = self.publisher.head();
        let recovered = self.start_what_is_pending();
        // Whatever went wrong, nothing may run, and the failures below are no cause for alerts.
        self.mode = Mode::Command;
        self.ready.clear();
        self.timers.clear();
        recovered?;

        let mut held: Vec<_> = self.runs.iter().map(|(id, tracked)| (tracked.seq, *id)).collect();
        held.sort();
        for (_, id) in &held {
            self.hold_run(*id);
        }
        self.settle();
        self.publisher.advance(CURSOR, self.publisher.head());
        self.append(Draft::new(kinds::RESTORED, by, &json!({"from": from, "head": head, "held": held.len()}))?);
        Ok(Restored { head, held: held.into_iter().map(|(_, id)| id).collect() })
    }

    fn start_what_is_pending(&mut self) -> Result<(), Error> {
        self.recover()?;
        self.settle();
        for key in self.bursts.keys().cloned().collect::<Vec<_>>() {
            self.end_burst(&key);
        }
        self.skip_schedules(Timestamp::now());
        Ok(())
    }

    fn hold_run(&mut self, id: Uuid) {
        let error = format!(
            "held by a restore: it may have gone on after the copy was taken; \
             check that, and `factline resume {id}` continues it"
        );
        let cause = Cause { step: None, kind: FailureKind::Interrupted, error };
        self.with_run(id, |scheduler, active| scheduler.record(active, Event::Failed(cause)));
    }
}
