//! Installing and removing playbooks.

use std::sync::Arc;
use std::time::Duration;

use factline_store::{Draft, Fact, Origin};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::check::review;
use crate::catalog::DeployRecord;
use crate::expr::TriggerScope;
use crate::playbook::LANGUAGE;
use crate::scheduler::{Launch, Scheduler};
use crate::{Checked, Deployment, Engine, Error, Name, Playbook, Problem, check_slug, kinds, projections};

/// Past this a diff stops being minimal, and stays correct.
const DIFF_TIME: Duration = Duration::from_millis(50);

pub struct Deploy {
    pub yaml: String,
    /// Its namespace is where the playbook goes.
    pub origin: Origin,
    /// What the deployer calls it, which must be the name in the YAML.
    pub name: Option<String>,
    /// The version that the deployer started from; 0 for none.
    pub base_version: Option<u32>,
    pub run_on_load: bool,
    /// Its path under `playbooks/`.
    pub file: Option<String>,
    /// The file that held this playbook before, and no longer does.
    pub moved_from: Option<String>,
    pub(super) rollback_to: Option<u32>,
    /// The builder whose grant it must fit, now and as it runs.
    pub(super) credential: Option<Arc<str>>,
}

/// A playbook that nothing keeps from being installed.
pub(super) struct Vetted {
    pub name: Name,
    pub playbook: Arc<Playbook>,
    pub installed: Option<Arc<Deployment>>,
    warnings: Vec<Problem>,
}

impl Deploy {
    pub fn new(yaml: String, origin: Origin) -> Self {
        Self {
            yaml,
            origin,
            name: None,
            base_version: None,
            run_on_load: false,
            file: None,
            moved_from: None,
            rollback_to: None,
            credential: None,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Deployed {
    pub name: Arc<str>,
    pub namespace: Arc<str>,
    pub version: u32,
    pub trigger: String,
    /// How many playbooks are installed now.
    pub loaded: usize,
    pub ran_now: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Uuid>,
    /// Why it did not run, though asked to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub warnings: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Rejected {
    pub name: Option<String>,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub name: Arc<str>,
    pub namespace: Arc<str>,
    pub version: u32,
    pub loaded: usize,
}

impl Engine {
    /// Returns once the playbook answers, or its rejection is on record.
    pub async fn deploy(&self, deploy: Deploy) -> Result<Result<Deployed, Rejected>, Error> {
        let checked = self.check_text(deploy.yaml.clone()).await?;
        self.ask(move |scheduler| match scheduler.vet(&deploy, checked) {
            Ok(vetted) => scheduler.install(deploy, vetted).map(Ok),
            Err(rejected) => scheduler.reject(deploy, rejected).map(Err),
        })
        .await
    }

    /// Runs that are under way keep their version, and go on.
    pub async fn remove(&self, name: String, namespace: Option<String>, by: Origin) -> Result<Removed, Error> {
        self.ask(move |scheduler| {
            let installed = scheduler.shared.catalog.read().find(&name, namespace.as_deref())?;
            if by.source != factline_store::Source::File {
                changed_only_by_hand(&installed)?;
            }
            scheduler.remove(&installed, by)
        })
        .await
    }

    /// Lets a file's next rejection be recorded, even if it is the same as its last.
    pub fn forget_rejection(&self, file: &str) {
        let statement = projections::set_mark(rejection_key(file), None);
        self.0.tell(|scheduler| scheduler.publisher.execute(statement));
    }

    /// Records that a file under `playbooks/` could not even be read as text.
    pub async fn reject_file(&self, deploy: Deploy, problem: Problem) -> Result<Rejected, Error> {
        self.ask(move |scheduler| {
            scheduler.reject(deploy, Rejected { name: None, errors: vec![problem], warnings: Vec::new() })
        })
        .await
    }
}

pub(super) fn changed_only_by_hand(installed: &Deployment) -> Result<(), Error> {
    installed.file.as_ref().map_or(Ok(()), |file| {
        Err(Error::Refused(format!(
            "{} comes from the file playbooks/{file}; edit or delete that file",
            installed.name
        )))
    })
}

impl Scheduler {
    pub(super) fn vet(&self, deploy: &Deploy, mut checked: Checked) -> Result<Vetted, Rejected> {
        let namespace = deploy.origin.namespace.clone();
        let name = Name { name: checked.name.as_deref().unwrap_or_default().into(), namespace: namespace.clone() };
        let installed = self.shared.catalog.read().get(&name).cloned();
        review(&self.shared, Some(&namespace), deploy.credential.as_deref(), &mut checked);
        checked.errors.extend(conflicts(deploy, &checked, installed.as_deref()));
        let Checked { playbook, errors, warnings, .. } = checked;
        match playbook.filter(|_| errors.is_empty()) {
            Some(playbook) => Ok(Vetted { name, playbook, installed, warnings }),
            None => Err(Rejected { name: deploy.name.clone().or(checked.name), errors, warnings }),
        }
    }

    pub(super) fn install(&mut self, deploy: Deploy, vetted: Vetted) -> Result<Deployed, Error> {
        let Vetted { name, playbook, installed, warnings } = vetted;
        let Deploy { yaml, origin, run_on_load, file, rollback_to, credential, .. } = deploy;
        let version = 1 + match installed.as_ref().map(|now| now.version).or(self.retired.remove(&name)) {
            Some(version) => version,
            None => {
                let sql = "SELECT version FROM playbooks WHERE name = ? AND namespace = ? ORDER BY version DESC";
                self.shared.bus.log().row(sql, (&*name.name, &*name.namespace), |row| row.get(0))?.unwrap_or(0)
            }
        };
        let diff = diff(installed.as_deref(), &format!("{name} version {version}"), &yaml);
        file.iter().for_each(|file| self.publisher.execute(projections::set_mark(rejection_key(file), None)));
        let record = DeployRecord {
            name: name.name.clone(),
            version,
            yaml,
            diff,
            language: LANGUAGE,
            file,
            rollback_to,
            credential,
        };
        let fact = self.append_deploy(Draft::new(kinds::DEPLOYED, origin, &record)?, playbook.clone());
        self.settle();

        let reason = run_on_load.then(|| why_not_run(&playbook, &fact)).flatten();
        let deployment = self.shared.catalog.read().get(&name).filter(|_| run_on_load && reason.is_none()).cloned();
        let run = deployment.map(|deployment| self.start(Launch::on(&deployment, fact))).transpose()?;
        let (trigger, loaded) = (playbook.trigger_label(), self.shared.catalog.read().all().len());
        Ok(Deployed {
            name: name.name,
            namespace: name.namespace,
            version,
            trigger,
            loaded,
            ran_now: run.is_some(),
            run,
            reason,
            warnings,
        })
    }

    pub(super) fn remove(&mut self, installed: &Deployment, by: Origin) -> Result<Removed, Error> {
        let (Name { name, namespace }, version) = (installed.name.clone(), installed.version);
        let data = json!({"name": name, "version": version});
        self.append(Draft::new(kinds::REMOVED, by.in_namespace(namespace.clone()), &data)?);
        self.retired.insert(installed.name.clone(), version);
        self.settle();
        Ok(Removed { name, namespace, version, loaded: self.shared.catalog.read().all().len() })
    }

    pub(super) fn reject(&mut self, deploy: Deploy, mut rejected: Rejected) -> Result<Rejected, Error> {
        let masker = self.shared.secrets.masker();
        for name in rejected.name.iter_mut() {
            masker.mask_text(name);
            name.truncate(name.floor_char_boundary(128));
        }
        rejected.errors.iter_mut().for_each(|problem| masker.mask_text(&mut problem.message));
        let digest = self.shared.secrets.digest(json!([deploy.yaml, rejected.errors]).to_string().as_bytes());
        let mut data = json!({"name": rejected.name, "errors": rejected.errors, "digest": digest});
        if let Some(file) = &deploy.file {
            // A broken file is met again at every start, and that is no news.
            if projections::mark(self.shared.bus.log(), &rejection_key(file))?.as_ref() == Some(&digest) {
                return Ok(rejected);
            }
            self.publisher.execute(projections::set_mark(rejection_key(file), Some(digest)));
            data["file"] = json!(file);
        }
        let origin = if check_slug(&deploy.origin.namespace).is_ok() {
            deploy.origin
        } else {
            deploy.origin.in_namespace("local")
        };
        self.append(Draft::new(kinds::REJECTED, origin, &data)?);
        Ok(rejected)
    }
}

fn rejection_key(file: &str) -> String {
    format!("rejected:{file}")
}

/// What is wrong with the request to deploy, rather than with the playbook.
fn conflicts(deploy: &Deploy, checked: &Checked, installed: Option<&Deployment>) -> Vec<Problem> {
    let mut problems = Vec::new();
    problems.extend(check_slug(&deploy.origin.namespace).err().map(|cause| Problem::new("namespace", cause)));
    if let Some(given) = deploy.name.as_ref().filter(|given| checked.name.as_ref() != Some(given)) {
        let differs = checked
            .name
            .as_ref()
            .map(|written| format!("{given:?} differs from the YAML's `name: {written}`; make them equal"));
        problems.extend(check_slug(given).err().or(differs).map(|cause| Problem::new("name", cause)));
    }
    let current = installed.map_or(0, |now| now.version);
    if let Some(base) = deploy.base_version.filter(|&base| base != current && checked.name.is_some()) {
        let cause = format!(
            "conflict: you started from version {base}, but the current one is {current}; read it again, and redo your change"
        );
        problems.push(Problem::new("base_version", cause));
    }
    if let Some(installed) = installed.filter(|now| now.file != deploy.file && now.file != deploy.moved_from) {
        problems.extend(changed_only_by_hand(installed).err().map(|cause| Problem::new("name", cause.to_string())));
    }
    problems
}

pub(super) fn diff(before: Option<&Deployment>, label: &str, yaml: &str) -> String {
    let old_label = before.map_or("/dev/null".to_owned(), |old| format!("{} version {}", old.name, old.version));
    let lines = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(before.map_or("", |old| &old.yaml), yaml);
    lines.unified_diff().header(&old_label, label).to_string()
}

pub(crate) fn why_not_run(playbook: &Playbook, deployed: &Fact) -> Option<String> {
    if playbook.request_pattern().is_some() {
        return Some("it answers a route or a tool, so it runs only when called".into());
    }
    if playbook.follows_other_hosts() {
        return Some("it reacts to other hosts, and the fact of a deploy is this one's".into());
    }
    let reads = playbook.required_reads("trigger");
    let lacking = reads.iter().find(|read| read.look_up(&TriggerScope(deployed), |_| ()).is_none())?;
    Some(format!("it reads `{lacking}`, which the fact of a deploy lacks"))
}
