//! Adding, changing and revoking scoped credentials. Each change commits with its fact.

use std::sync::Arc;

use factline_store::{Draft, Origin};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::grant::refusals;
use crate::scheduler::Scheduler;
use crate::{Credential, Engine, Error, Grant, check_slug, from_value, kinds, suggestion};

/// The fields of a grant that mean something without `deploy`.
const FOR_ANYONE: [&str; 4] = ["tools", "read", "approve", "deploy"];

#[derive(Debug, Serialize)]
pub struct Granted {
    #[serde(flatten)]
    pub credential: Credential,
    pub warnings: Vec<String>,
}

impl Engine {
    /// `rights` holds fields of a [`Grant`]. The password must be one that cannot be guessed.
    pub async fn add_credential(
        &self,
        name: String,
        rights: Map<String, Value>,
        password: &str,
        by: Origin,
    ) -> Result<Granted, Error> {
        check_slug(&name).map_err(|cause| Error::Refused(format!("the credential's name: {cause}")))?;
        let (grant, digest) = (amend(&name, &Grant::default(), rights)?, Credential::digest_of(password));
        self.ask(move |scheduler| {
            if scheduler.shared.credentials.get(&name).is_some() {
                let fix = "change it with `factline credential update`, or choose another name";
                return Err(Error::Refused(format!("credential `{name}` already exists; {fix}")));
            }
            let mut credential = Credential { name: name.into(), grant, since: 0, digest };
            credential.since = scheduler.append(Draft::new(kinds::CREDENTIAL_ADDED, by, &credential)?).seq;
            Ok(scheduler.keep_credential(credential))
        })
        .await
    }

    /// Replaces the fields that `rights` has, and keeps the others.
    pub async fn update_credential(
        &self,
        name: String,
        rights: Map<String, Value>,
        password: Option<&str>,
        by: Origin,
    ) -> Result<Granted, Error> {
        let digest = password.map(Credential::digest_of);
        self.ask(move |scheduler| {
            let before = scheduler.credential(&name)?;
            let (grant, digest) = (amend(&name, &before.grant, rights)?, digest.unwrap_or(before.digest));
            let credential = Credential { grant, digest, ..Credential::clone(&before) };
            let (old, mut data) = (json!(before), json!(credential));
            let differing = data.as_object().into_iter().flatten().filter(|(field, value)| old[field] != **value);
            let mut changed: Vec<_> = differing.map(|(field, _)| field.clone()).collect();
            changed.extend((digest != before.digest).then(|| "password".to_owned()));
            if !changed.is_empty() {
                data["changed"] = changed.into();
                scheduler.append(Draft::new(kinds::CREDENTIAL_UPDATED, by, &data)?);
            }
            Ok(scheduler.keep_credential(credential))
        })
        .await
    }

    /// Returns the playbooks that this suspends. Their runs fail at their next call.
    pub async fn revoke_credential(&self, name: String, by: Origin) -> Result<Vec<String>, Error> {
        self.ask(move |scheduler| {
            let name = scheduler.credential(&name)?.name.clone();
            let mut own: Vec<_> = scheduler.shared.catalog.read().all().cloned().collect();
            own.retain(|one| one.credential.as_ref() == Some(&name) && !one.is_suspended());
            let suspended: Vec<_> = own.iter().map(|one| one.name.to_string()).collect();
            let data = json!({"name": name, "suspended": suspended});
            scheduler.append(Draft::new(kinds::CREDENTIAL_REVOKED, by, &data)?);
            scheduler.publisher.execute(scheduler.shared.credentials.remove(&name));
            own.iter().for_each(|one| one.review_suspension(&scheduler.shared.credentials));
            Ok(suspended)
        })
        .await
    }
}

impl Scheduler {
    fn credential(&self, name: &str) -> Result<Arc<Credential>, Error> {
        self.shared.credentials.get(name).ok_or_else(|| {
            let near = suggestion(name, self.shared.credentials.all().iter().map(|known| &known.name));
            Error::NotFound(format!("there is no credential {name:?}{near}"))
        })
    }

    fn keep_credential(&mut self, credential: Credential) -> Granted {
        self.publisher.execute(self.shared.credentials.put(credential.clone()));
        let mut warnings = credential.grant.warnings(&self.shared.verbs);
        let catalog = self.shared.catalog.read();
        for own in catalog.all().filter(|one| one.credential.as_ref() == Some(&credential.name)) {
            let was_active = !own.is_suspended();
            own.review_suspension(&self.shared.credentials);
            if !own.is_suspended() {
                let missing = refusals(&own.playbook, &credential);
                warnings.extend(missing.first().map(|problem| format!("{} no longer fits: {problem}", own.name)));
            } else if was_active {
                warnings.push(format!("{} is now suspended", own.name));
            }
        }
        Granted { credential, warnings }
    }
}

fn amend(name: &str, before: &Grant, rights: Map<String, Value>) -> Result<Grant, Error> {
    let is_given = |value: &Value| *value != false && *value != json!([]);
    let for_builders = rights.iter().find(|(field, value)| !FOR_ANYONE.contains(&field.as_str()) && is_given(value));
    let for_builders = for_builders.map(|(field, _)| field.clone());
    let mut fields = json!(before);
    rights.into_iter().for_each(|(field, value)| fields[field] = value);
    let mut grant: Grant = from_value(fields).map_err(Error::Refused)?;
    if grant.deploy {
        grant.namespace.get_or_insert_with(|| name.to_owned());
    } else if let Some(flag) = for_builders {
        return Err(Error::Refused(format!("--{flag} is a builder's right; add --deploy")));
    }
    grant.check().map_err(Error::Refused)?;
    Ok(grant)
}
