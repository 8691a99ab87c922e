//! Where runs are kept. One that can move is in memory; one that only waits is a few bytes here,
//! and is read back from its facts when something happens to it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use factline_store::{Data, Draft, Fact, Origin, Seq, statement};
use futures_util::future::AbortHandle;
use jiff::Timestamp;
use serde_json::json;
use uuid::Uuid;

use super::start::acting;
use super::{Outcome, Scheduler, Timer};
use crate::projections::runs::{Parked, RunRow};
use crate::projections::{approvals, queued};
use crate::run::{Attempt, Cause, Change, Event, Run};
use crate::{Attachments, Error, FailureKind, Limits, Masker, Mode, Name, Status, Wait, kinds};

/// A run with more facts stays in memory while it waits. Reading them all back at each wait would
/// make a long loop cost the square of its length.
const MOST_FACTS_TO_RELOAD: usize = 64;

pub(super) struct Tracked {
    pub seq: Seq,
    pub status: Status,
    pub parked: Parked,
    is_ready: bool,
    /// The size of its trigger while it is running, and otherwise 0.
    running_bytes: usize,
    active: Option<Box<Active>>,
}

impl Tracked {
    pub fn new(seq: Seq, status: Status) -> Self {
        Self { seq, status, parked: Parked::default(), is_ready: false, running_bytes: 0, active: None }
    }
}

pub(crate) struct Active {
    pub run: Run,
    /// Of the facts that it makes. The cause is its first fact.
    pub origin: Origin,
    pub seq: Seq,
    pub began: Timestamp,
    pub calls: HashMap<Attempt, AbortHandle>,
    pub sensitive: Option<Arc<Masker>>,
    pub attachments: Attachments,
    /// False in a command, for a run that is not the command's own.
    pub is_driven: bool,
    pub facts: usize,
    pub has_started: bool,
    /// The calls that have asked a person, and may still be in the `approvals` table.
    asked: HashSet<Attempt>,
}

impl Active {
    pub fn new(run: Run, first: &Fact, is_driven: bool) -> Box<Self> {
        let origin = acting(&run.header.playbook, first.origin.clone().caused_by(first.seq));
        let (calls, has_started) = (HashMap::new(), first.kind == kinds::RUN_STARTED);
        Box::new(Self {
            run,
            origin,
            seq: first.seq,
            began: first.time,
            calls,
            sensitive: None,
            attachments: Attachments::default(),
            is_driven,
            facts: 1,
            has_started,
            asked: HashSet::new(),
        })
    }

    pub fn id(&self) -> Uuid {
        self.run.header.run
    }

    pub fn apply(&mut self, event: Event, time: Timestamp) {
        self.has_started |= matches!(event, Event::Started | Event::Resumed);
        if let Event::Step(step) = &event
            && matches!(step.change, Change::Waiting { wait: Wait::Approval { .. }, .. })
        {
            self.asked.insert(step.attempt);
        }
        self.facts += 1;
        self.run.apply_masking(event, time, &mut self.sensitive);
    }
}

impl Scheduler {
    /// Appends the fact of an event, and folds the event into the run.
    pub(super) fn record(&mut self, active: &mut Active, event: Event) {
        let origin = active.origin.clone();
        self.record_as(active, event, origin);
    }

    pub(super) fn record_as(&mut self, active: &mut Active, mut event: Event, origin: Origin) {
        let mut sealed = None;
        if let Event::Step(step) = &mut event {
            match &mut step.change {
                Change::Failed { failure, .. } => {
                    self.shared.secrets.masker().mask_text(&mut failure.message);
                    active.sensitive.iter().for_each(|masker| masker.mask_text(&mut failure.message));
                }
                Change::Completed { output, .. } if active.run.is_sensitive(step.attempt.path) => {
                    sealed = Some(Data::new(output).map(|data| self.shared.secrets.encrypt(data.text())));
                }
                _ => {}
            }
        }
        match (sealed.transpose().and_then(|sealed| Ok((active.run.encode(&event)?, sealed))), event) {
            (Ok(((kind, data), sealed)), event) => {
                let fact = self.append_unseen(
                    Draft { kind: kind.into(), origin, data },
                    Some(active.run.header.clone()),
                    None,
                );
                if let Some(sealed) = sealed {
                    self.publisher.execute(statement!(
                        "REPLACE INTO sensitive_outputs VALUES (?, ?)",
                        fact.seq,
                        sealed
                    ));
                }
                let queued =
                    event.attempt().filter(|attempt| active.run.playbook.steps[attempt.path.step].queue.is_some());
                active.apply(event, fact.time);
                queued.into_iter().for_each(|attempt| self.file_queued(active, attempt));
            }
            (Err(cause), Event::Step(mut step)) => {
                step.change = Change::Failed { failure: cause.into(), retry_at: None };
                self.record(active, Event::Step(step));
            }
            (Err(cause), _) => tracing::error!("run {}: {cause}", active.id()),
        }
    }

    /// Does `work` on a run that has not ended. One that cannot be loaded fails.
    pub(super) fn with_run<T>(&mut self, id: Uuid, work: impl FnOnce(&mut Self, &mut Active) -> T) -> Option<T> {
        let mut active = self.check_out(id)?;
        let result = work(self, &mut active);
        self.check_in(active);
        Some(result)
    }

    /// Like [`Scheduler::with_run`], for work that changes nothing.
    pub(super) fn look_at_run<T>(&mut self, id: Uuid, look: impl FnOnce(&Self, &Active) -> T) -> Option<T> {
        let active = self.check_out(id)?;
        let seen = look(self, &active);
        self.runs.get_mut(&id)?.active = Some(active);
        Some(seen)
    }

    pub(super) fn check_out(&mut self, id: Uuid) -> Option<Box<Active>> {
        if self.mode == Mode::Command && !self.runs.contains_key(&id) {
            self.track_stored(id);
        }
        let tracked = self.runs.get_mut(&id)?;
        let (seq, active) = (tracked.seq, tracked.active.take());
        active.or_else(|| self.load(seq).map_err(|cause: Error| self.abandon(id, &cause.to_string())).ok())
    }

    /// Takes a run back after a change, and sees to what comes next for it.
    pub(super) fn check_in(&mut self, active: Box<Active>) {
        match active.run.status {
            Status::Completed | Status::Failed | Status::Cancelled => self.end(active),
            Status::Queued => self.rest(active),
            _ => {
                let (id, is_driven) = (active.id(), active.is_driven);
                self.keep(active, Status::Running);
                if is_driven {
                    self.wake(id);
                }
            }
        }
    }

    pub(super) fn wake(&mut self, id: Uuid) {
        if let Some(tracked) = self.runs.get_mut(&id).filter(|tracked| !tracked.is_ready) {
            tracked.is_ready = true;
            self.ready.push_back(id);
        }
    }

    pub(super) fn take_ready(&mut self, id: Uuid) -> Option<Box<Active>> {
        self.runs.get_mut(&id)?.is_ready = false;
        self.check_out(id)
    }

    /// Takes back a run that can do nothing until a call ends, a time comes or a fact arrives.
    pub(super) fn rest(&mut self, active: Box<Active>) {
        self.park(active.id(), Parked { wake_at: active.run.wake_at(), patterns: super::waits::patterns(&active.run) });
        let status = match active.run.status {
            Status::Running if active.calls.is_empty() && !active.run.is_calling() => Status::Waiting,
            status => status,
        };
        self.keep(active, status);
    }

    /// Sets what wakes a run, in place of what did.
    pub(super) fn park(&mut self, id: Uuid, parked: Parked) {
        let Some(tracked) =
            self.runs.get_mut(&id).filter(|tracked| tracked.parked != parked || parked.wake_at.is_some())
        else {
            return;
        };
        let before = std::mem::replace(&mut tracked.parked, parked);
        before.wake_at.map(|at| self.timers.remove(&(at, Timer::Run(id))));
        self.timers.extend(tracked.parked.wake_at.map(|at| (at, Timer::Run(id))));
        if before.patterns != tracked.parked.patterns {
            before.patterns.iter().for_each(|pattern| self.waits.remove(pattern, &id));
            tracked.parked.patterns.iter().for_each(|pattern| self.waits.insert(pattern, &id));
        }
    }

    fn close_approvals(&mut self, active: &mut Active) {
        if active.asked.is_empty() {
            return;
        }
        let (id, is_live) = (active.id(), !active.run.status.has_ended());
        let open: HashSet<_> = active.run.waits().filter(|_| is_live).map(|(attempt, _)| attempt).collect();
        for over in active.asked.extract_if(|attempt| !open.contains(attempt)) {
            self.publisher.execute(approvals::close(id, over.path.text(&active.run.playbook), over.number));
        }
    }

    fn keep(&mut self, mut active: Box<Active>, status: Status) {
        self.close_approvals(&mut active);
        let Some(tracked) = self.runs.get_mut(&active.id()) else { return };
        let was_running = std::mem::replace(&mut tracked.status, status) == Status::Running;
        self.running = self.running + usize::from(status == Status::Running) - usize::from(was_running);
        let bytes = if status == Status::Running { active.run.trigger.data.text().len() } else { 0 };
        self.running_bytes = self.running_bytes + bytes - std::mem::replace(&mut tracked.running_bytes, bytes);
        if status != Status::Running || !was_running {
            let parked = (status == Status::Waiting).then(|| json!(tracked.parked).to_string());
            self.rows.insert(active.id(), RunRow { parked, ..row(&active, status) });
        }
        // Encrypted values are read back from a table, which may not have them yet.
        let is_encrypted =
            !active.run.private.is_empty() || active.run.playbook.steps.iter().any(|step| step.sensitive);
        let is_dear = active.facts > MOST_FACTS_TO_RELOAD || is_encrypted;
        if status == Status::Running || status == Status::Waiting && is_dear || self.mode == Mode::Command {
            tracked.active = Some(active);
        }
    }

    fn end(&mut self, mut active: Box<Active>) {
        let (id, status) = (active.id(), active.run.status);
        active.calls.drain().for_each(|(_, call)| call.abort());
        self.untrack(id);
        self.close_approvals(&mut active);
        self.save_ended(row(&active, status));
        if let Some(slot) = &active.run.header.slot {
            self.leave_slot(slot, id, !active.has_started);
        }
        if status != Status::Failed && !active.run.private.is_empty() {
            self.publisher.execute(statement!("DELETE FROM sensitive_outputs WHERE seq = ?", active.seq));
        }
        if active.run.playbook.uses_queues() {
            self.publisher.execute(queued::remove_run(id));
        }
        if status == Status::Cancelled {
            active.run.children().for_each(|(_, child)| self.cancel_later(child, active.origin.clone()));
        }
        self.announce_end(&active.run.header, active.origin.correlation_id, status, || Outcome::of(&active.run));
    }

    fn save_ended(&mut self, row: RunRow) {
        let (playbook, now) =
            (Name { name: row.header.playbook.clone(), namespace: row.namespace.clone() }, Timestamp::now());
        self.shared.activity.lock().count(self.shared.bus.log(), playbook, row.status, row.started_at, now);
        self.rows.insert(row.header.run, RunRow { ended_at: Some(now), ..row });
    }

    fn untrack(&mut self, id: Uuid) -> Option<Tracked> {
        self.park(id, Parked::default());
        let tracked = self.runs.remove(&id)?;
        self.running -= usize::from(tracked.status == Status::Running);
        self.running_bytes -= tracked.running_bytes;
        Some(tracked)
    }

    /// Fails a run whose state is beyond reach, so that it stalls nothing.
    pub(super) fn abandon(&mut self, id: Uuid, error: &str) {
        tracing::error!("run {id}: {error}");
        let Some(tracked) = self.untrack(id) else { return };
        let Ok(Some(first)) = self.publisher.get(tracked.seq) else { return };
        let stored = serde_json::from_str(first.data.text());
        let header: Arc<crate::run::Header> =
            stored.unwrap_or_else(|_| Arc::new(crate::run::Header { run: id, ..Default::default() }));
        let cause = Cause { step: None, kind: FailureKind::Internal, error: error.to_owned() };
        let data = json!({"run": id, "playbook": header.playbook, "step": null, "kind": cause.kind, "error": error});
        let origin = acting(&header.playbook, first.origin.clone().caused_by(first.seq));
        Draft::new(kinds::RUN_FAILED, origin, &data).into_iter().for_each(|draft| drop(self.append(draft)));

        let (namespace, ended_at) = (first.origin.namespace.clone(), None);
        let (seq, status, started_at) = (first.seq, Status::Failed, first.time);
        self.publisher.execute(approvals::close_all(id));
        self.save_ended(RunRow { header: header.clone(), seq, namespace, status, started_at, ended_at, parked: None });
        header.slot.iter().for_each(|slot| self.leave_slot(slot, id, tracked.status == Status::Queued));
        self.announce_end(&header, first.origin.correlation_id, status, || Outcome::failed(id, &cause));
    }

    pub(super) fn abort_effects(&mut self) {
        self.runs
            .values()
            .flat_map(|tracked| &tracked.active)
            .flat_map(|active| active.calls.values())
            .for_each(AbortHandle::abort);
    }

    pub fn is_overloaded(&self) -> bool {
        // Twice the room of the requests, so that it is met only by runs that outlive theirs.
        let room = 2 * Limits::BODIES_AT_ONCE * self.limits.body_bytes.max(Limits::default().body_bytes);
        self.running >= self.limits.queue || self.running_bytes > room
    }
}

fn row(active: &Active, status: Status) -> RunRow {
    let (header, namespace) = (active.run.header.clone(), active.origin.namespace.clone());
    RunRow { header, seq: active.seq, namespace, status, started_at: active.began, ended_at: None, parked: None }
}
