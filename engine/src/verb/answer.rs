//! What a verb can answer.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::Turn;

/// All but `Done` are carried out by the engine, in the commit that records the step, and so happen
/// exactly once.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer<Output = Value> {
    Done(Output),
    /// Answers the run's caller. If the output has a `body.delivered`, it is set to whether one waited.
    Reply(Reply, Output),
    /// Appends a `Fact.App.*`. The output is `{seq}`.
    Emit {
        kind: String,
        data: Value,
    },
    Publish(Page, Output),
    /// Parks the step. It holds no task meanwhile, and outlives a restart.
    Wait(Wait),
    /// Starts a playbook and waits for its result.
    Run {
        playbook: String,
        input: Value,
    },
}

impl<Output> Answer<Output> {
    pub(crate) fn try_map<T, E>(self, map: impl FnOnce(Output) -> Result<T, E>) -> Result<Answer<T>, E> {
        Ok(match self {
            Self::Done(output) => Answer::Done(map(output)?),
            Self::Reply(reply, output) => Answer::Reply(reply, map(output)?),
            Self::Publish(page, output) => Answer::Publish(page, map(output)?),
            Self::Emit { kind, data } => Answer::Emit { kind, data },
            Self::Wait(wait) => Answer::Wait(wait),
            Self::Run { playbook, input } => Answer::Run { playbook, input },
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub status: u16,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// Text is sent as it is, and anything else as JSON.
    pub body: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub name: String,
    pub html: String,
    pub public: bool,
}

/// Stored in `Fact.Step.Waiting`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wait {
    /// The output is `{}`.
    Sleep { until: Timestamp },
    /// The first match since the run began that this step has not had yet. The output is that fact.
    Event { events: Vec<String>, filter: Map<String, Value> },
    /// With no `approvers`, anyone who may approve can.
    Approval { message: String, approvers: Vec<String>, ask: Ask },
    /// Further calls. When they have ended the verb is called again, with [`super::Call::turns`].
    Tools(Arc<Turn>),
    /// Made by the engine, for [`Answer::Run`].
    Run { run: Uuid },
    /// Made by the engine, between the rounds of a `repeat`.
    Round { until: Timestamp },
    /// Made by the engine, until a worker on this queue takes the call.
    Queue(Arc<str>),
}

/// What a person is asked for, which decides what their answer becomes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ask {
    /// The output is `{by, comment}`, and a rejection fails the step.
    Gate,
    /// The output is `{decision, feedback, by}`, whichever way it goes.
    Decision,
    /// The output is `{text, by}`, from the comment. A rejection fails the step.
    Text,
}
