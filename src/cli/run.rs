//! `run`: one file, to its end, with live progress.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use factline_engine::{FileRun, Outcome, Status, StepReport, report};
use factline_store::{Log, Order, Query};
use serde_json::json;
use uuid::Uuid;

use super::facts::parse_pair;
use super::output::{note, printable, readable};
use super::playbooks::read_playbook;
use super::requests::json_argument;
use super::runs::{detail, elapsed};
use super::serve::on_stop_signal;
use super::session::Session;
use super::{Output, Reported};
use crate::home::Home;
use crate::host::Operation;

const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// A value for ${user.K}
    #[arg(long = "var", value_name = "K=V", value_parser = parse_pair)]
    vars: Vec<(String, String)>,
    /// What ${trigger.body} holds, or - to read it from standard input
    #[arg(long, default_value = "{}", value_name = "JSON")]
    input: String,
}

pub async fn run(home: Home, args: Args, out: Output) -> Result<()> {
    let vars = args.vars.into_iter().map(|(name, value)| (name, value.into())).collect();
    let (yaml, workspace) = (read_playbook(&args.file)?, std::env::current_dir()?);
    let folder = workspace.join(args.file.parent().unwrap_or(&workspace));
    let file = FileRun { yaml, workspace, folder, vars };
    let input = json_argument("--input", &args.input)?;
    let work = async |session: &Session| {
        if ["playbook.call", "playbook://"].iter().any(|call| file.yaml.contains(call)) {
            session.perform(Operation::LoadFiles).await?;
        }
        let started = session
            .perform(Operation::Run { file, environment: environment(), input })
            .await
            .with_context(|| args.file.display().to_string())?;
        follow(session, &home.read_log()?, serde_json::from_value(started["run"].clone())?, out).await
    };
    let outcome = Session::with(home.clone(), work).await?;

    if out.json {
        let outputs = report(&home.read_log()?, outcome.run)?.map(|report| report.outputs).unwrap_or_default();
        let mut result = json!(outcome);
        result["outputs"] = outputs.into();
        out.json(&result)?;
    } else if outcome.status == Status::Completed {
        out.line(readable(&outcome.result))?;
    } else {
        note(format_args!("error: {}", printable(&outcome.to_string())));
    }
    if outcome.status == Status::Completed { Ok(()) } else { Err(Reported.into()) }
}

/// What models and tools look for. The run may be taken by a host, which was started elsewhere.
fn environment() -> BTreeMap<String, String> {
    const NAMES: [&str; 5] = ["PATH", "PYTHONPATH", "VIRTUAL_ENV", "FACTLINE_PYTHON", "OLLAMA_HOST"];
    const ENDINGS: [&str; 3] = ["_API_KEY", "_API_BASE", "_BASE_URL"];
    let is_wanted = |name: &str| NAMES.contains(&name) || ENDINGS.iter().any(|ending| name.ends_with(ending));
    let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, _)| is_wanted(name)).collect()
}

/// Waits for the run's end. Ctrl-C cancels it.
async fn follow(session: &Session, log: &Log, run: Uuid, out: Output) -> Result<Outcome> {
    let seq = report(log, run)?.context("the run is not in the log")?.summary.seq;
    let mut progress = Progress { run, query: Query { cause: Some(seq), ..Query::default() }, began: HashMap::new() };
    let (stop, mut is_cancelled) = (on_stop_signal()?, false);
    let mut ended = std::pin::pin!(session.perform(Operation::AwaitEnd { run }));
    loop {
        let outcome = tokio::time::timeout(POLL, &mut ended).await;
        if !out.json {
            progress.print(log)?;
        }
        if let Ok(outcome) = outcome {
            return Ok(serde_json::from_value(outcome?)?);
        }
        if stop.is_cancelled() && !std::mem::replace(&mut is_cancelled, true) {
            // It fails only if the run has just ended by itself.
            let _ = session.perform(Operation::Cancel { run }).await;
        }
    }
}

struct Progress {
    run: Uuid,
    query: Query,
    began: HashMap<String, String>,
}

impl Progress {
    /// A line for each step fact since the last call.
    fn print(&mut self, log: &Log) -> Result<()> {
        for fact in log.scan(self.query.clone(), Order::OldestFirst) {
            let fact = fact?;
            self.query.after = fact.seq;
            let Some(step) = StepReport::of(&fact) else { continue };
            let took = match step.ended_at.as_deref() {
                Some(end) => self.began.remove(&step.path).map(|began| elapsed(&began, Some(end)) + " "),
                None => {
                    self.began.entry(step.path.clone()).or_insert_with(|| step.started_at.clone());
                    None
                }
            };
            let tool = fact.data.value()["tool"].as_str().map(|tool| format!(" {tool}")).unwrap_or_default();
            let line =
                format!("{:>9}  {}{tool}  {}{}", step.status, step.path, took.unwrap_or_default(), detail(&step));
            note(printable(&line).trim_end());
            if step.waiting_for.is_some_and(|wait| wait.get("approval").is_some()) {
                note(format_args!("           decide with `factline approve {0}` or `factline reject {0}`", self.run));
            }
        }
        Ok(())
    }
}
