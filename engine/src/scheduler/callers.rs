//! Those who wait for an answer: callers of a route, and watchers of one run.
//!
//! A caller is taken off the table by the first reply or by its deadline, whichever the scheduler
//! meets first, so the log holds exactly one of the two.

use std::fmt;
use std::sync::Arc;

use factline_store::{Draft, Fact, Origin, Seq};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use uuid::Uuid;

use super::lifecycle::Active;
use super::recovery::handled_key;
use super::{Scheduler, Timer};
use crate::run::{Cause, Header, Run};
use crate::{Error, FailureKind, Mode, Period, Reply, Status, kinds, projections};

#[derive(Debug)]
pub enum Response {
    /// No playbook listens on the route for that method, and nothing was recorded.
    NoPlaybook,
    /// Too many runs are under way, and nothing was recorded.
    Overloaded,
    /// The request is on disk, and no run that it started will reply.
    Accepted {
        correlation_id: Uuid,
        runs: Vec<Uuid>,
    },
    /// `verbatim` is the text of a reply that came from outside.
    Replied {
        correlation_id: Uuid,
        reply: Reply,
        verbatim: Option<String>,
    },
    Failed(Outcome),
    /// `ended` says that every run is over, and none replied.
    TimedOut {
        correlation_id: Uuid,
        runs: Vec<Uuid>,
        ended: bool,
    },
}

/// How a run ended, or what it replied before it did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub run: Uuid,
    pub status: Status,
    pub result: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<RunError>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunError {
    pub step: Option<Arc<str>>,
    pub kind: FailureKind,
    pub message: String,
}

impl Outcome {
    pub(super) fn of(run: &Run) -> Self {
        match (&run.failure, run.status) {
            (Some(cause), Status::Failed) => Self::failed(run.header.run, cause),
            (_, status) => Self { run: run.header.run, status, result: run.result(), error: None },
        }
    }

    pub(super) fn failed(run: Uuid, Cause { step, kind, error }: &Cause) -> Self {
        let error = RunError { step: step.clone(), kind: *kind, message: error.clone() };
        Self { run, status: Status::Failed, result: Value::Null, error: Some(error) }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.error {
            Some(RunError { step: Some(step), message, .. }) => {
                write!(f, "run {} failed at step `{step}`: {message}", self.run)
            }
            Some(RunError { message, .. }) => write!(f, "run {} failed: {message}", self.run),
            None if self.status == Status::Cancelled => write!(f, "run {} was cancelled", self.run),
            None => write!(f, "run {} is {}", self.run, self.status.as_str()),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Patience {
    pub timeout: Period,
    /// Waits for any run, and not just for one whose playbook is known to reply.
    pub needs_answer: bool,
}

pub(super) struct Caller {
    answer: oneshot::Sender<Response>,
    request: Arc<Fact>,
    deadline: Timestamp,
    needs_answer: bool,
    runs: Vec<Awaited>,
}

struct Awaited {
    run: Uuid,
    answers: bool,
    has_ended: bool,
    failure: Option<Outcome>,
}

pub(crate) struct Watcher {
    pub answer: oneshot::Sender<Outcome>,
    /// Takes a reply for the outcome, though the run goes on.
    pub until_reply: bool,
}

impl Scheduler {
    /// Appends a `Fact.Http.Received`, and answers when there is something to say.
    pub fn receive(&mut self, draft: Draft, patience: Patience, answer: oneshot::Sender<Response>) {
        let request = self.append(draft);
        let (id, deadline) = (request.origin.correlation_id, patience.timeout.after(request.time));
        let Patience { needs_answer, .. } = patience;
        self.callers.insert(id, Caller { answer, request: request.clone(), deadline, needs_answer, runs: Vec::new() });
        if self.mode == Mode::Command {
            self.publisher.execute(projections::set_mark(handled_key(request.seq), Some(String::new())));
            self.trigger(&request, None);
        }
        self.settle();
        self.timers.insert((deadline, Timer::Caller(id)));
        self.review_caller(id);
    }

    pub(super) fn tell_caller_of_start(&mut self, active: &Active) {
        let trigger: Option<Seq> = active.run.header.trigger;
        if let Some(caller) =
            self.callers.get_mut(&active.origin.correlation_id).filter(|caller| trigger == Some(caller.request.seq))
        {
            caller.runs.push(Awaited {
                run: active.id(),
                answers: active.run.playbook.answers(),
                has_ended: false,
                failure: None,
            });
        }
    }

    /// Lets a caller go if no reply can come. One whose runs ended well keeps waiting, as the reply
    /// may have been left to someone else.
    fn review_caller(&mut self, id: Uuid) {
        let Some(caller) = self.callers.get(&id) else { return };
        let someone_answers = caller.runs.iter().any(|run| run.answers);
        let awaited = || caller.runs.iter().filter(|run| run.answers || caller.needs_answer && !someone_answers);
        let response = match awaited().find_map(|run| run.failure.as_ref()) {
            _ if awaited().next().is_none() => Response::Accepted { correlation_id: id, runs: caller.run_ids() },
            Some(failure) if awaited().all(|run| run.has_ended) => Response::Failed(failure.clone()),
            _ => return,
        };
        self.release(id, response);
    }

    fn release(&mut self, id: Uuid, response: Response) {
        if let Some(caller) = self.callers.remove(&id) {
            self.timers.remove(&(caller.deadline, Timer::Caller(id)));
            self.answer(caller.answer, response);
        }
    }

    pub(super) fn time_out(&mut self, id: Uuid) {
        let Some(caller) = self.callers.get(&id) else { return };
        let (request, runs, ended) =
            (caller.request.clone(), caller.run_ids(), caller.runs.iter().all(|run| run.has_ended));
        let origin = Origin { correlation_id: id, ..Origin::system() }.caused_by(request.seq);
        let origin = origin.in_namespace(request.origin.namespace.clone());
        let data = json!({"route": request.data.value()["route"], "runs": runs});
        Draft::new(kinds::TIMED_OUT, origin, &data).into_iter().for_each(|draft| drop(self.append(draft)));
        self.release(id, Response::TimedOut { correlation_id: id, runs, ended });
    }

    /// A reply from outside. False if no one is waiting for it.
    pub fn reply(&mut self, id: Uuid, reply: Reply, verbatim: String, origin: Origin) -> factline_store::Result<bool> {
        let Some(caller) = self.callers.get(&id) else { return Ok(false) };
        let origin = Origin { correlation_id: id, ..origin }.caused_by(caller.request.seq);
        let origin = origin.in_namespace(caller.request.origin.namespace.clone());
        self.append(Draft::new(
            kinds::REPLIED,
            origin,
            &Replied { status: reply.status, body: &reply.body, run: None },
        )?);
        self.release(id, Response::Replied { correlation_id: id, reply, verbatim: Some(verbatim) });
        Ok(true)
    }

    /// A run's reply. That of a called run is its result, and goes to no one else.
    pub(super) fn reply_from(&mut self, active: &Active, reply: &Reply) -> factline_store::Result<bool> {
        let (id, run) = (active.origin.correlation_id, active.id());
        if let Some(watchers) = self.watchers.get_mut(&run) {
            for watcher in watchers.extract_if(.., |watcher| watcher.until_reply).collect::<Vec<_>>() {
                self.answer(
                    watcher.answer,
                    Outcome { run, status: Status::Running, result: reply.body.clone(), error: None },
                );
            }
        }
        // A builder's run shares the id of any request that led to its trigger, and may answer only its own.
        let may_answer = |caller: &Caller| {
            active.run.header.credentials.is_empty() || caller.request.origin.namespace == active.origin.namespace
        };
        if active.run.header.parent.is_some() || !self.callers.get(&id).is_some_and(may_answer) {
            return Ok(false);
        }
        let data = Replied { status: reply.status, body: &reply.body, run: Some(run) };
        self.append_from(active, Draft::new(kinds::REPLIED, active.origin.clone(), &data)?);
        self.release(id, Response::Replied { correlation_id: id, reply: reply.clone(), verbatim: None });
        Ok(true)
    }

    /// A tool that ends without a reply answers with its last output.
    pub(super) fn reply_with_result(&mut self, active: &Active) {
        if active.run.playbook.tool.is_some() && !active.run.has_replied() && active.run.header.trigger.is_some() {
            // The result is already in a fact, so the log can hold it.
            let _ = self.reply_from(active, &Reply { status: 200, headers: Vec::new(), body: active.run.result() });
        }
    }

    pub(super) fn announce_end(
        &mut self,
        header: &Header,
        correlation_id: Uuid,
        status: Status,
        outcome: impl Fn() -> Outcome,
    ) {
        let caller = self.callers.get_mut(&correlation_id);
        if let Some(awaited) =
            caller.and_then(|caller| caller.runs.iter_mut().find(|awaited| awaited.run == header.run))
        {
            (awaited.has_ended, awaited.failure) = (true, (status != Status::Completed).then(&outcome));
            // Not at once: the request may be about to start more runs.
            self.errands.push_back(Box::new(move |scheduler| scheduler.review_caller(correlation_id)));
        }
        for watcher in self.watchers.remove(&header.run).unwrap_or_default() {
            self.answer(watcher.answer, outcome());
        }
        if let Some(parent) = header.parent.as_ref().map(|parent| parent.run) {
            let outcome = outcome();
            self.errands.push_back(Box::new(move |scheduler| scheduler.child_ended(parent, outcome)));
        }
    }

    /// Tells a watcher when a run ends, or at once if it has.
    pub fn watch(&mut self, id: Uuid, watcher: Watcher) -> Result<(), Error> {
        if self.runs.contains_key(&id) {
            let watchers = self.watchers.entry(id).or_default();
            watchers.retain(|earlier| !earlier.answer.is_closed());
            watchers.push(watcher);
        } else {
            let stored = self.stored(id)?.ok_or_else(|| super::waits::unknown_run(id))?;
            let outcome = Outcome::of(&self.load(stored.seq)?.run);
            self.answer(watcher.answer, outcome);
        }
        Ok(())
    }
}

impl Caller {
    fn run_ids(&self) -> Vec<Uuid> {
        self.runs.iter().map(|awaited| awaited.run).collect()
    }
}

#[derive(Serialize)]
struct Replied<'a> {
    status: u16,
    body: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<Uuid>,
}
