//! Finding the earlier version that a rollback deploys again.

use std::sync::Arc;

use factline_store::{Origin, Seq};
use serde_json::Value;

use super::deploy::changed_only_by_hand;
use crate::{Deploy, Deployed, Engine, Error, Name, Rejected};

impl Engine {
    /// Installs an earlier version's text as a new version: `to`, or else the one before. A playbook
    /// that was removed gets its last version back.
    pub async fn rollback(
        &self,
        name: &str,
        namespace: Option<&str>,
        to: Option<u32>,
        by: Origin,
    ) -> Result<Result<Deployed, Rejected>, Error> {
        self.deploy(self.plan_rollback(name, namespace, to, by)?).await
    }

    pub(super) fn plan_rollback(
        &self,
        name: &str,
        namespace: Option<&str>,
        to: Option<u32>,
        by: Origin,
    ) -> Result<Deploy, Error> {
        let found = self.catalog().find(name, namespace);
        let (name, installed) = match found {
            Ok(installed) => (installed.name.clone(), Some(installed)),
            Err(Error::NotFound(cause)) => {
                (self.removed_playbook(name, namespace)?.ok_or(Error::NotFound(cause))?, None)
            }
            Err(error) => return Err(error),
        };
        installed.as_deref().map(changed_only_by_hand).transpose()?;
        let sql = "SELECT version, seq FROM playbooks WHERE name = ? AND namespace = ? ORDER BY version";
        let versions: Vec<(u32, Seq)> =
            self.log().rows(sql, (&*name.name, &*name.namespace), |row| Ok((row.get(0)?, row.get(1)?)))?;
        let latest = versions.last().map_or(0, |(version, _)| *version);
        let record = |version: u32| -> Result<Arc<Value>, Error> {
            let seq = versions.iter().find(|(found, _)| *found == version).map(|(_, seq)| *seq);
            let fact = seq.map(|seq| self.log().get(seq)).transpose()?.flatten();
            fact.filter(|fact| !fact.is_erased).map(|fact| fact.data.value().clone()).ok_or_else(|| {
                match (version, to) {
                    _ if seq.is_some() => Error::NotFound(format!("version {version} of {name} was pruned or erased")),
                    (0, None) => Error::Refused(format!("{name} has no earlier version to go back to")),
                    _ => Error::NotFound(format!("{name} has no version {version}; its versions go up to {latest}")),
                }
            })
        };
        let to = match (to, &installed) {
            (Some(to), _) => to,
            (None, None) => latest,
            // A rollback goes back from where its text was first deployed, so it never undoes another.
            (None, Some(now)) => {
                let (mut first, mut copied) = (now.version, now.rollback_to);
                while let Some(version) = copied {
                    (first, copied) = (version, record(version)?["rollback_to"].as_u64().map(|from| from as u32));
                }
                first - 1
            }
        };
        let earlier = record(to)?;
        let yaml = earlier["yaml"].as_str().unwrap_or_default().to_owned();
        let base_version = Some(installed.map_or(0, |now| now.version));
        Ok(Deploy {
            base_version,
            rollback_to: Some(to),
            // A builder's text stays within its grant, whoever brings it back.
            credential: earlier["credential"].as_str().map(Arc::from),
            ..Deploy::new(yaml, by.in_namespace(name.namespace))
        })
    }

    fn removed_playbook(&self, written: &str, namespace: Option<&str>) -> Result<Option<Name>, Error> {
        let (namespace, name) =
            written.split_once('/').map_or((namespace, written), |(space, name)| (Some(space), name));
        let sql =
            "SELECT namespace FROM playbooks WHERE name = ?1 AND (?2 IS NULL OR namespace = ?2) ORDER BY seq DESC";
        Ok(self.log().row(sql, (name, namespace), |row| Ok(Name { name: name.into(), namespace: row.get(0)? }))?)
    }
}
