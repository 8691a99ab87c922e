//! Checking a playbook against the host as it stands, which every deploy begins with.

use factline_store::Seq;

use crate::engine::Shared;
use crate::grant::refusals;
use crate::{Admission, Checked, Engine, Error, Problem, Right, check};

impl Engine {
    /// The checks that need no other playbook, off the scheduler's thread.
    pub(crate) async fn check_text(&self, yaml: String) -> Result<Checked, Error> {
        self.examine(yaml, true).await
    }

    pub(crate) async fn examine(&self, yaml: String, runs_tests: bool) -> Result<Checked, Error> {
        let shared = self.0.clone();
        let work = move || {
            let limits = shared.policy.read().limits;
            let (mut checked, masker) = (check(&yaml, &shared.verbs, &limits), shared.secrets.masker());
            if runs_tests {
                checked.test(&yaml, &shared.verbs, &limits);
            }
            if let Some(label) = masker.find(&yaml) {
                let cause = format!(
                    "the text holds a secret's value, {label}, and would put it in the log; write `${{secret.KEY}}` there"
                );
                checked.errors.push(Problem::new("playbook", cause));
                checked.playbook = None;
                checked.name.iter_mut().for_each(|name| masker.mask_text(name));
                checked
                    .errors
                    .iter_mut()
                    .chain(&mut checked.warnings)
                    .for_each(|problem| masker.mask_text(&mut problem.message));
            }
            checked
        };
        tokio::task::spawn_blocking(work)
            .await
            .map_err(|_| Error::Refused("the playbook could not be checked; please report this".into()))
    }

    /// Every problem that a deploy would report. Nothing is recorded.
    pub async fn check(&self, yaml: String, namespace: Option<&str>, builder: Option<&str>) -> Result<Checked, Error> {
        let mut checked = self.check_text(yaml).await?;
        review(&self.0, namespace, builder, &mut checked);
        Ok(checked)
    }
}

pub(super) fn review(shared: &Shared, namespace: Option<&str>, builder: Option<&str>, checked: &mut Checked) {
    if let Some(name) = builder {
        let right = Right::Namespace(namespace.unwrap_or_default().to_owned());
        match shared.credentials.as_of(name, Seq::MAX).and_then(|builder| builder.require(&right).map(|()| builder)) {
            Ok(builder) => checked.errors.extend(checked.draft.iter().flat_map(|draft| refusals(draft, &builder))),
            Err(cause) => return checked.errors.push(Problem::new("namespace", cause)),
        }
    }
    let has_secret = &|key: &str| shared.secrets.get(key).is_ok();
    Admission { policy: &shared.policy.read(), catalog: &shared.catalog.read(), has_secret, namespace }.review(checked);
    for variable in checked.draft.iter().flat_map(|draft| draft.secret_variables()) {
        let written = if variable.starts_with("env.") { variable.to_owned() } else { format!("user.{variable}") };
        let cause = format!("`{written}` is a secret that only `factline run` can give; write `${{secret.KEY}}` there");
        checked.errors.push(Problem::new("steps", cause));
    }
}
