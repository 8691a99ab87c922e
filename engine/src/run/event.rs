//! What can happen to a run, and how each event is written as a fact.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use factline_store::{Data, Fact, Seq, scalar_text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{Path, Run};
use crate::{Failure, FailureKind, Reply, Secrets, ToolCall, Wait, Work, kinds};

/// Stands in facts for the output of a `sensitive` step.
pub(crate) const SENSITIVE: &str = "[sensitive]";

/// The data of a run's first fact: all that is needed to load it again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    pub run: Uuid,
    pub playbook: Arc<str>,
    pub version: u32,
    /// Absent if it runs a `file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed: Option<Seq>,
    /// Absent if it was called with an `input`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Seq>,
    /// The playbooks whose runs led to this one, as `namespace/name`, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Arc<str>>,
    /// Its `concurrency` key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<FileRun>,
    /// The builders whose grants all bound it: its playbook's, and those of whoever called it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<Arc<str>>,
}

/// The call that waits for a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub run: Uuid,
    pub path: String,
}

/// A playbook that is run without being deployed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileRun {
    pub yaml: String,
    pub workspace: PathBuf,
    /// The folder that holds the file.
    pub folder: PathBuf,
    /// What `user` holds.
    pub vars: Map<String, Value>,
    /// The text of each `file://` prompt, by its path. The engine fills this in.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub prompts: Map<String, Value>,
}

/// What a file's run is given that no fact may hold. It is stored encrypted, under the run's first fact.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Private {
    /// The rest of `user`.
    pub vars: Map<String, Value>,
    pub environment: Arc<BTreeMap<String, String>>,
}

impl Private {
    pub fn is_empty(&self) -> bool {
        self.vars.is_empty() && self.environment.is_empty()
    }

    /// Has the variables masked from now on. A verb does that for what it takes from the environment.
    pub fn hide_in(&self, secrets: &Secrets) {
        self.vars.iter().for_each(|(name, value)| secrets.hide(name, &scalar_text(value)));
    }
}

/// One try at one call. A result for any other attempt than the latest is stale.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Attempt {
    pub path: Path,
    /// From 1. It is 0 where no verb was called.
    pub number: u32,
}

/// Why a run failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cause {
    /// None if the fault lay before the first step.
    pub step: Option<Arc<str>>,
    pub kind: FailureKind,
    pub error: String,
}

#[derive(Debug, Clone)]
pub(crate) enum Event {
    Started,
    Step(StepEvent),
    Completed,
    Failed(Cause),
    Cancelled,
    Resumed,
}

impl Event {
    pub fn attempt(&self) -> Option<Attempt> {
        if let Self::Step(step) = self { Some(step.attempt) } else { None }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct StepEvent {
    pub attempt: Attempt,
    /// Of the arguments. It is on the first fact of each attempt.
    pub digest: Option<String>,
    pub change: Change,
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Started {
        repeatable: bool,
    },
    /// A worker starts a call that waited in its queue.
    Taken {
        repeatable: bool,
        worker: Arc<str>,
    },
    Waiting {
        wait: Wait,
        deadline: Option<Timestamp>,
    },
    Completed {
        output: Arc<Value>,
        reply: Option<Reply>,
    },
    Failed {
        failure: Failure,
        retry_at: Option<Timestamp>,
    },
    Skipped,
}

impl Change {
    pub fn completed(output: Value) -> Self {
        Self::Completed { output: Arc::new(output), reply: None }
    }

    pub fn of(self, attempt: Attempt) -> StepEvent {
        StepEvent { attempt, digest: None, change: self }
    }
}

#[derive(Serialize)]
struct RunRecord<'a> {
    run: Uuid,
    playbook: &'a str,
    #[serde(flatten)]
    cause: Option<&'a Cause>,
}

/// The data of every `Fact.Step.*`, and of a model's `Fact.Tool.*`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StepRecord<'a> {
    run: Uuid,
    step: Cow<'a, str>,
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    tool: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    arguments: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    verb: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeatable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait: Option<Cow<'a, Wait>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Arc<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<Cow<'a, Reply>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sensitive: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<FailureKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_at: Option<Timestamp>,
}

impl<'a> StepRecord<'a> {
    /// Makes a step's record into that of a tool call, and gives its type.
    fn describe_tool(&mut self, call: &'a ToolCall, kind: &'static str) -> &'static str {
        self.tool = Some(&call.tool);
        self.verb = if let Work::Run { verb, .. } = &call.work { self.verb.and(Some(verb)) } else { None };
        match kind {
            kinds::STEP_WAITING => kind,
            kinds::STEP_STARTED => {
                self.arguments = Some(&call.arguments);
                kinds::TOOL_CALLED
            }
            _ => {
                self.is_error = Some(kind == kinds::STEP_FAILED);
                kinds::TOOL_RETURNED
            }
        }
    }
}

impl Run {
    /// The type and data of an event's fact.
    pub fn encode(&self, event: &Event) -> factline_store::Result<(&'static str, Data)> {
        let record = |cause| Data::new(&RunRecord { run: self.header.run, playbook: &self.header.playbook, cause });
        Ok(match event {
            Event::Started => (kinds::RUN_STARTED, Data::new(&self.header)?),
            Event::Completed => (kinds::RUN_COMPLETED, record(None)?),
            Event::Failed(cause) => (kinds::RUN_FAILED, record(Some(cause))?),
            Event::Cancelled => (kinds::RUN_CANCELLED, record(None)?),
            Event::Resumed => (kinds::RUN_RESUMED, record(None)?),
            Event::Step(event) => return self.encode_step(event),
        })
    }

    fn encode_step(
        &self,
        StepEvent { attempt, digest, change }: &StepEvent,
    ) -> factline_store::Result<(&'static str, Data)> {
        let step = &self.playbook.steps[attempt.path.step];
        let mut record = StepRecord {
            run: self.header.run,
            step: Cow::Borrowed(&step.id),
            path: attempt.path.text(&self.playbook),
            attempt: Some(attempt.number).filter(|&number| number > 0),
            verb: digest.as_ref().map(|_| step.verb.contract.name),
            digest: digest.as_deref().map(Cow::Borrowed),
            ..StepRecord::default()
        };
        let kind = match change {
            Change::Skipped => kinds::STEP_SKIPPED,
            Change::Started { repeatable } => {
                record.repeatable = Some(*repeatable);
                kinds::STEP_STARTED
            }
            Change::Taken { repeatable, worker } => {
                (record.repeatable, record.worker) = (Some(*repeatable), Some(worker.clone()));
                kinds::STEP_STARTED
            }
            Change::Waiting { wait, deadline } => {
                (record.wait, record.deadline) = (Some(Cow::Borrowed(wait)), *deadline);
                kinds::STEP_WAITING
            }
            Change::Completed { output, reply } => {
                let sensitive = self.is_sensitive(attempt.path);
                record.output = Some(if sensitive { Arc::new(SENSITIVE.into()) } else { output.clone() });
                (record.reply, record.sensitive) = (reply.as_ref().map(Cow::Borrowed), sensitive.then_some(true));
                kinds::STEP_COMPLETED
            }
            Change::Failed { failure, retry_at } => {
                (record.kind, record.error) = (Some(failure.kind), Some(failure.message.as_str().into()));
                record.retry_at = *retry_at;
                kinds::STEP_FAILED
            }
        };
        let kind = self.tool_call(attempt.path).map_or(kind, |call| record.describe_tool(call, kind));
        Ok((kind, Data::new(&record)?))
    }

    /// The event that a fact records, if it is one of this run's.
    pub fn decode(&self, fact: &Fact) -> Result<Option<Event>, String> {
        let unreadable = |cause: &dyn std::fmt::Display| format!("fact {} cannot be read: {cause}", fact.seq);
        let is_call = fact.kind.starts_with("Fact.Step.") || fact.kind.starts_with("Fact.Tool.");
        let is_ours = is_call || fact.kind.starts_with("Fact.Run.");
        if !is_ours || fact.kind == kinds::RUN_QUEUED || fact.kind == kinds::RUN_SUPPRESSED {
            return Ok(None);
        }
        let record: StepRecord = match is_call {
            true => serde_json::from_str(fact.data.text()),
            false => {
                Uuid::deserialize(&fact.data.value()["run"]).map(|run| StepRecord { run, ..StepRecord::default() })
            }
        }
        .map_err(|error| unreadable(&error))?;
        if record.run != self.header.run {
            return Ok(None);
        }
        let change = match &*fact.kind {
            kinds::RUN_STARTED => return Ok(Some(Event::Started)),
            kinds::RUN_COMPLETED => return Ok(Some(Event::Completed)),
            kinds::RUN_CANCELLED => return Ok(Some(Event::Cancelled)),
            kinds::RUN_RESUMED => return Ok(Some(Event::Resumed)),
            kinds::RUN_FAILED => {
                return Cause::deserialize(&**fact.data.value())
                    .map(|c| Some(Event::Failed(c)))
                    .map_err(|e| unreadable(&e));
            }
            kinds::STEP_STARTED | kinds::TOOL_CALLED => {
                let repeatable = record.repeatable == Some(true);
                record.worker.map_or(Change::Started { repeatable }, |worker| Change::Taken { repeatable, worker })
            }
            kinds::STEP_WAITING => {
                let wait = record.wait.ok_or_else(|| unreadable(&"it names no wait"))?.into_owned();
                Change::Waiting { wait, deadline: record.deadline }
            }
            kinds::STEP_COMPLETED | kinds::TOOL_RETURNED if record.is_error != Some(true) => Change::Completed {
                output: record.output.unwrap_or_default(),
                reply: record.reply.map(Cow::into_owned),
            },
            kinds::STEP_FAILED | kinds::TOOL_RETURNED => {
                let failure = record.kind.unwrap_or(FailureKind::Internal).because(record.error.unwrap_or_default());
                Change::Failed { failure, retry_at: record.retry_at }
            }
            _ => Change::Skipped,
        };
        let path =
            Path::parse(&record.path, &self.playbook).ok_or_else(|| unreadable(&"it names no step of the run"))?;
        let attempt = Attempt { path, number: record.attempt.unwrap_or(0) };
        Ok(Some(Event::Step(StepEvent { attempt, digest: record.digest.map(Cow::into_owned), change })))
    }
}
