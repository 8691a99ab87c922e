//! A run as people and agents read it, put together from its facts.

use std::collections::HashMap;

use factline_store::{Fact, Log, Order, Query, Result, format_time};
use serde::Serialize;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{RunSummary, runs};
use crate::{Status, kinds};

const ARGUMENTS_SHOWN: usize = 200;

#[derive(Debug, Serialize)]
pub struct RunReport {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// `{step, kind, message}`, if it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Value>,
    /// Its reply, or else its last output once it has completed.
    pub result: Value,
    /// By step id.
    pub outputs: Map<String, Value>,
    /// One for each attempt, and for each turn of a model, in order.
    pub steps: Vec<StepReport>,
    #[serde(skip)]
    last_output: Value,
}

impl RunReport {
    /// What a completed run ended on. It differs from `result` for one that replied and then went on.
    pub fn output(&self) -> Value {
        if self.summary.status == Status::Completed { self.last_output.clone() } else { Value::Null }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct StepReport {
    pub step: String,
    pub path: String,
    pub attempt: u64,
    pub verb: Option<String>,
    /// `running`, `waiting`, `completed`, `failed`, `skipped`, or `abandoned` if the run ended first.
    /// A model's turn is `answered`.
    pub status: &'static str,
    pub started_at: String,
    pub ended_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<String>,
    /// How the arguments of a model's tool call begin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
}

impl StepReport {
    /// What one `Fact.Step.*`, or a model's `Fact.Tool.*`, says about its attempt.
    pub fn of(fact: &Fact) -> Option<Self> {
        let status = match &*fact.kind {
            kinds::STEP_STARTED | kinds::TOOL_CALLED => "running",
            kinds::TOOL_RETURNED if fact.data.value()["is_error"] == true => "failed",
            kinds::TOOL_RETURNED => "completed",
            kinds::STEP_WAITING => "waiting",
            kinds::STEP_COMPLETED => "completed",
            kinds::STEP_FAILED => "failed",
            kinds::STEP_SKIPPED => "skipped",
            _ => return None,
        };
        let data = fact.data.value();
        let text = |field: &str| data[field].as_str().map(str::to_owned);
        let time = format_time(fact.time);
        Some(Self {
            step: text("step")?,
            path: text("path")?,
            attempt: data["attempt"].as_u64().unwrap_or(0),
            verb: text("tool").or_else(|| text("verb")),
            status,
            ended_at: (!matches!(status, "running" | "waiting")).then(|| time.clone()),
            started_at: time,
            waiting_for: data.get("wait").cloned(),
            error: text("error"),
            retry_at: text("retry_at"),
            arguments: data.get("arguments").map(|all| all.to_string().chars().take(ARGUMENTS_SHOWN).collect()),
        })
    }
}

pub fn report(log: &Log, run: Uuid) -> Result<Option<RunReport>> {
    let Some(summary) = runs::find(log, run)? else { return Ok(None) };
    let facts = log.scan(Query { cause: Some(summary.seq), ..Query::default() }, Order::OldestFirst);
    let mut report = RunReport {
        summary,
        error: None,
        result: Value::Null,
        outputs: Map::new(),
        steps: Vec::new(),
        last_output: Value::Null,
    };
    let (mut open, mut reply, id) = (HashMap::<String, usize>::new(), None, run.to_string());
    for fact in facts {
        let fact = fact?;
        let data = fact.data.value();
        if data["run"] != id {
            continue;
        }
        if fact.kind == kinds::RUN_FAILED && report.summary.status == Status::Failed {
            report.error =
                Some(serde_json::json!({"step": data["step"], "kind": data["kind"], "message": data["error"]}));
        }
        let Some(mut attempt) = StepReport::of(&fact) else { continue };
        if attempt.status == "completed" && attempt.path == attempt.step {
            report.outputs.insert(attempt.step.clone(), data["output"].clone());
            report.last_output = data.get("reply").map_or(&data["output"], |reply| &reply["body"]).clone();
        }
        reply = reply.or_else(|| Some(data.get("reply")?["body"].clone()));
        let is_turn = attempt.waiting_for.as_ref().is_some_and(|wait| wait.get("tools").is_some());
        let turn = is_turn.then(|| StepReport { status: "answered", ..attempt.clone() });
        let at = open.remove(&attempt.path).unwrap_or(report.steps.len());
        if attempt.ended_at.is_none() {
            open.insert(attempt.path.clone(), at);
        }
        match report.steps.get_mut(at) {
            Some(earlier) => {
                (attempt.started_at, attempt.verb) = (earlier.started_at.clone(), attempt.verb.or(earlier.verb.take()));
                attempt.arguments = earlier.arguments.take().or(attempt.arguments);
                *earlier = attempt;
            }
            None => report.steps.push(attempt),
        }
        report.steps.extend(turn);
    }
    if report.summary.status.has_ended() {
        open.into_values().for_each(|at| report.steps[at].status = "abandoned");
    }
    report.result = reply.unwrap_or_else(|| report.output());
    Ok(Some(report))
}
