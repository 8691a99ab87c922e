//! Starting runs by hand, and stepping into them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use factline_store::Origin;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::run::Private;
use crate::scheduler::{Launch, Watcher};
use crate::{Deployment, Engine, Error, FileRun, Outcome, Problem};

pub struct Started {
    pub run: Uuid,
    /// Its first reply, or else how it ended. It closes unanswered if the host stops first.
    pub outcome: oneshot::Receiver<Outcome>,
}

/// A person's answer to `flow.approve`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Verdict {
    pub approved: bool,
    pub comment: Option<String>,
    /// A step's id or a call's path, where several approvals are pending.
    pub step: Option<String>,
}

impl Engine {
    /// Runs an installed playbook with `input` as its `trigger.body`, within the grant of a `builder` who asks.
    pub async fn run_playbook(
        &self,
        deployment: &Deployment,
        mut input: Value,
        origin: Origin,
        builder: Option<Arc<str>>,
    ) -> Result<Started, Error> {
        deployment.check_active().map_err(Error::Refused)?;
        self.0.secrets.masker().mask(&mut input);
        self.launch(Launch::called(deployment, input, origin, None).within(builder.as_slice())).await
    }

    /// Runs a playbook without installing it, and gives its warnings. Its text is kept in the run's first fact.
    ///
    /// `environment` is what the caller's process offers to verbs that look there for keys and programs.
    pub async fn run_file(
        &self,
        mut file: FileRun,
        mut environment: BTreeMap<String, String>,
        mut input: Value,
        origin: Origin,
    ) -> Result<(Started, Vec<Problem>), Error> {
        let checked = self.examine(file.yaml.clone(), false).await?;
        let errors = || checked.errors.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n");
        let playbook = checked.playbook.clone().ok_or_else(|| Error::Refused(errors()))?;
        let missing: Vec<_> = playbook.variables().into_iter().filter(|name| !file.vars.contains_key(*name)).collect();
        if !missing.is_empty() {
            let remedy = |name: &&str| match name.strip_prefix("env.") {
                Some(variable) => format!("the environment variable {variable}"),
                None => format!("--var {name}=..."),
            };
            let remedies = missing.iter().map(remedy).collect::<Vec<_>>().join(" ");
            return Err(Error::Refused(format!("the playbook reads variables that are not given; add {remedies}")));
        }
        let limit = self.0.policy.read().limits.body_bytes;
        let prompt = |path: &String| Ok((path.clone(), read_prompt(&file.folder.join(path), limit)?.into()));
        file.prompts = playbook.prompt_files.iter().map(prompt).collect::<Result<_, Error>>()?;
        if !playbook.steps.iter().any(|step| step.verb.contract.reads_environment) {
            environment.clear();
        }
        let vars = playbook.secret_variables().into_iter().filter_map(|name| file.vars.shift_remove_entry(name));
        let private = Private { vars: vars.collect(), environment: Arc::new(environment) };
        private.hide_in(&self.0.secrets);
        let masker = self.0.secrets.masker();
        file.vars
            .values_mut()
            .chain(file.prompts.values_mut())
            .chain([&mut input])
            .for_each(|value| masker.mask(value));
        let private = Some(private).filter(|private| !private.is_empty());
        let started = self.launch(Launch { private, ..Launch::of_file(playbook, file, input, origin) }).await?;
        Ok((started, checked.warnings))
    }

    async fn launch(&self, launch: Launch) -> Result<Started, Error> {
        let (answer, outcome) = oneshot::channel();
        self.ask(|scheduler| {
            if scheduler.is_overloaded() {
                return Err(Error::Unavailable(
                    "too many runs are under way (`limits.queue`); try again shortly".into(),
                ));
            }
            let run = scheduler.start(launch)?;
            scheduler.watch(run, Watcher { answer, until_reply: true })?;
            Ok(Started { run, outcome })
        })
        .await
    }

    /// Waits for a run to end.
    pub async fn outcome(&self, run: Uuid) -> Result<Outcome, Error> {
        let (answer, outcome) = oneshot::channel();
        self.ask(move |scheduler| scheduler.watch(run, Watcher { answer, until_reply: false })).await?;
        outcome.await.map_err(|_| Error::Unavailable(format!("the host stopped; run {run} goes on at its next start")))
    }

    /// Stops a run's steps and the runs that it called. `on_failure` does not run.
    pub async fn cancel(&self, run: Uuid, by: Origin) -> Result<(), Error> {
        self.ask(move |scheduler| scheduler.cancel(run, by)).await
    }

    /// Lets a failed run go on from the step that failed.
    pub async fn resume(&self, run: Uuid, by: Origin) -> Result<(), Error> {
        self.ask(move |scheduler| scheduler.resume(run, by)).await
    }

    /// Returns the path of the call that was decided.
    pub async fn decide(&self, run: Uuid, mut verdict: Verdict, by: Origin) -> Result<String, Error> {
        verdict.comment.iter_mut().for_each(|comment| self.0.secrets.masker().mask_text(comment));
        self.ask(move |scheduler| scheduler.decide(run, verdict, by)).await
    }
}

fn read_prompt(path: &Path, limit: usize) -> Result<String, Error> {
    let refused = |cause: String| Error::Refused(format!("system_prompt: {}: {cause}", path.display()));
    let found =
        path.metadata().map_err(|cause| refused(format!("{cause}; a `file://` path starts at the playbook")))?;
    if !found.is_file() || found.len() > limit as u64 {
        return Err(refused(format!("not a file of at most {limit} bytes")));
    }
    let text = std::fs::read_to_string(path).map_err(|cause| refused(cause.to_string()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
