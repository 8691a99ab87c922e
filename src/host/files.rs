//! Brings the catalog in line with `playbooks/`. Comparing the two, and not following events, makes
//! one path serve saves, renames and whatever changed while the host was down.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use factline_engine::{Deploy, Deployment, Error, Mode, Name, Problem, check};
use factline_store::{Origin, Source};
use futures_util::{StreamExt, stream};

use super::Host;
use crate::home::read_text;

/// Editors take a file away, or empty it, before they write it anew.
const SAVE_TIME: Duration = Duration::from_millis(500);
/// Deploys that are asked for together share a commit.
const DEPLOYS_AT_ONCE: usize = 64;

/// The errors last reported for each file, so that the host's own log says them once.
pub type Rejections = HashMap<String, Vec<Problem>>;

/// Each file's path under `playbooks/`, with its text or the reason that it has none.
type Files = BTreeMap<String, Result<String, String>>;

struct Change {
    file: String,
    text: Result<String, String>,
    /// Of the playbook in it, if that can be told.
    name: Option<Name>,
    is_valid: bool,
    answers: bool,
}

impl Host {
    pub async fn load_files(self: &Arc<Self>) -> Result<(), Error> {
        let mut rejections = self.files.lock().await;
        let installed: Vec<Arc<Deployment>> =
            self.engine.catalog().all().filter(|one| one.file.is_some()).cloned().collect();
        let (mut files, mut changes) = self.compare(&installed).await?;
        let is_vacant = |file: &String| files.get(file).is_none_or(|text| text.as_ref().is_ok_and(String::is_empty));
        if self.mode == Mode::Host && installed.iter().flat_map(|one| &one.file).any(is_vacant) {
            tokio::time::sleep(SAVE_TIME).await;
            (files, changes) = self.compare(&installed).await?;
        }

        // A playbook whose file is gone, or now holds another, has either moved or is removed.
        let mut moved = HashMap::new();
        let changed: HashMap<_, _> = changes.iter().map(|change| (&change.file, change)).collect();
        let arriving: HashSet<_> = changes.iter().filter_map(|change| change.name.as_ref()).collect();
        for (one, file) in installed.iter().filter_map(|one| Some((one, one.file.as_ref()?))) {
            let holds_another =
                changed.get(file).is_some_and(|change| change.is_valid && change.name.as_ref() != Some(&one.name));
            if files.contains_key(file) && !holds_another {
                continue;
            }
            if arriving.contains(&one.name) {
                moved.insert(one.name.clone(), file.clone());
            } else {
                self.engine.remove(one.name.to_string(), None, origin(file)).await?;
                tracing::info!("removed {}, as playbooks/{file} no longer holds it", one.name);
            }
        }

        // Those that reply go first, since a playbook that only listens on a tool's route needs one.
        // Of two files with one name, the first in order wins.
        let mut names = HashSet::new();
        let (first, rest): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| names.insert(change.name.clone()) && change.answers);
        let mut still_rejected = Rejections::new();
        for wave in [first, rest] {
            let mut results = stream::iter(wave).map(|change| self.apply(change, &moved)).buffered(DEPLOYS_AT_ONCE);
            while let Some(result) = results.next().await {
                let Some((file, errors)) = result? else { continue };
                if rejections.get(&file) != Some(&errors) {
                    errors.iter().for_each(|error| tracing::warn!("playbooks/{file} is rejected: {error}"));
                }
                still_rejected.insert(file, errors);
            }
        }
        rejections
            .keys()
            .filter(|file| !still_rejected.contains_key(*file))
            .for_each(|file| self.engine.forget_rejection(file));
        *rejections = still_rejected;
        Ok(())
    }

    /// Reads the folder, and checks the files that differ from what is installed.
    async fn compare(self: &Arc<Self>, installed: &[Arc<Deployment>]) -> Result<(Files, Vec<Change>), Error> {
        let (host, installed) = (self.clone(), installed.to_vec());
        let work = move || -> std::io::Result<_> {
            let (limits, mut files) = (host.settings().limits, Files::new());
            list(&host.home.playbooks(), "", limits.playbook_bytes, &mut files)?;
            let texts: HashMap<_, _> =
                installed.iter().filter_map(|one| Some((one.file.as_ref()?, &one.yaml))).collect();
            let differs = |(file, text): &(&String, &Result<String, String>)| {
                text.as_ref().ok().is_none_or(|text| texts.get(file) != Some(&text))
            };
            let change = |(file, text): (&String, &Result<String, String>)| {
                let checked = text.as_ref().ok().map(|text| check(text, host.engine.verbs(), &limits));
                let (name, playbook) = checked.map(|checked| (checked.name, checked.playbook)).unwrap_or_default();
                let name = name.map(|name| Name { name: name.into(), namespace: origin(file).namespace });
                let (is_valid, answers) = (playbook.is_some(), playbook.is_some_and(|playbook| playbook.answers()));
                Change { file: file.clone(), text: text.clone(), name, is_valid, answers }
            };
            let changes = files.iter().filter(differs).map(change).collect();
            Ok((files, changes))
        };
        let compared = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
        compared.map_err(|error| Error::Unavailable(format!("playbooks/ cannot be read: {error}; nothing was changed")))
    }

    /// The file and its errors, if it is rejected.
    async fn apply(
        &self,
        change: Change,
        moved: &HashMap<Name, String>,
    ) -> Result<Option<(String, Vec<Problem>)>, Error> {
        let Change { file, text, name, .. } = change;
        let mut deploy = Deploy::new(text.clone().unwrap_or_default(), origin(&file));
        (deploy.file, deploy.moved_from) = (Some(file.clone()), name.and_then(|name| moved.get(&name).cloned()));
        let result = match text {
            Ok(_) => self.engine.deploy(deploy).await?,
            Err(cause) => Err(self.engine.reject_file(deploy, Problem::new("playbook", cause)).await?),
        };
        if let Ok(deployed) = &result {
            tracing::info!(
                "deployed {}/{} version {} from playbooks/{file}",
                deployed.namespace,
                deployed.name,
                deployed.version
            );
            deployed.warnings.iter().for_each(|warning| tracing::warn!("playbooks/{file}: {warning}"));
        }
        Ok(result.err().map(|rejected| (file, rejected.errors)))
    }
}

/// The file system does not say who saved a file, so the actor is the user that the host runs as.
fn origin(file: &str) -> Origin {
    Origin::new(Source::File, crate::cli::os_actor())
        .in_namespace(file.split_once('/').map_or("local", |(folder, _)| folder))
}

fn list(folder: &Path, prefix: &str, limit: usize, files: &mut Files) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (file, depth) = (format!("{prefix}{name}"), prefix.matches('/').count());
        let is_yaml =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml"));
        if name.starts_with(['.', '#', '~']) {
            continue;
        } else if path.is_dir() && depth < 2 {
            list(&path, &format!("{file}/"), limit, files)?;
        } else if is_yaml && path.is_file() {
            let too_deep = || Err("it lies two folders deep; a namespace is one folder, so move it up".to_owned());
            files.insert(file, if depth < 2 { read_text(&path, limit) } else { too_deep() });
        }
    }
    Ok(())
}
