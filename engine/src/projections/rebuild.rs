//! Works out the tables of a log that was put together from copies of its facts.
//!
//! [`crate::Engine::restore`] comes next. It loads every unfinished run, so their rows need say no more than that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use factline_store::{Fact, Import, Log, Order, Query, Result, Scan, Seq, statement};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::runs::RunRow;
use crate::run::Header;
use crate::scheduler::CURSOR;
use crate::{Deployment, Playbook, Status, Verbs, kinds};

pub struct Rebuild {
    pub import: Import,
    warnings: Vec<String>,
}

impl Rebuild {
    pub fn begin(path: &Path) -> Result<Self> {
        Ok(Self { import: Import::begin(path, &[factline_bus::SCHEMA, super::SCHEMA])?, warnings: Vec::new() })
    }

    /// What no fact holds comes from an `earlier` file of the same log. The warnings say what is still missing.
    pub fn finish(mut self, kept: BTreeSet<Seq>, earlier: Option<&Log>, verbs: &Verbs) -> Result<Vec<String>> {
        self.import.settle(kept)?;
        for fact in self.facts(&["Fact.Playbook.*", kinds::PAGE_PUBLISHED]) {
            let fact = fact?;
            if !fact.is_erased {
                super::follow(&fact).into_iter().try_for_each(|statement| self.import.execute(statement))?;
            }
        }
        for fact in self.facts(&[kinds::FLEET_RECEIVED]) {
            crate::fleet::bookmark_after(&fact?).into_iter().try_for_each(|mark| self.import.execute(mark))?;
        }
        self.runs(verbs)?;
        let shared = earlier.map_or(Ok(0), |earlier| self.last_shared_with(earlier))?;
        let earlier = earlier.filter(|_| shared > 0);
        self.secrets(earlier, shared)?;
        self.credentials(earlier, shared)?;
        self.import.commit()?;
        Ok(self.warnings)
    }

    fn facts(&self, kinds: &[&str]) -> Scan {
        let kinds = kinds.iter().map(ToString::to_string).collect();
        self.import.log.scan(Query { kinds, ..Query::default() }, Order::OldestFirst)
    }

    /// The last `seq` up to which the other file is this log.
    fn last_shared_with(&self, earlier: &Log) -> Result<Seq> {
        for fact in
            earlier.scan(Query { before: Some(self.import.log.head()? + 1), ..Query::default() }, Order::NewestFirst)
        {
            let fact = fact?;
            if self.import.log.hash_of(fact.seq)? == Some(fact.hash) {
                return Ok(fact.seq);
            }
        }
        Ok(0)
    }

    fn runs(&mut self, verbs: &Verbs) -> Result<()> {
        let log = self.import.log.clone();
        let (mut open, mut versions, mut seen) = (HashMap::<Seq, RunRow>::new(), HashMap::new(), log.pruned_through()?);
        for fact in self.facts(&["Fact.Run.*", kinds::BOOT]) {
            let fact = fact?;
            let first = fact.origin.cause.unwrap_or(0);
            let status = match &*fact.kind {
                kinds::RUN_COMPLETED => Status::Completed,
                kinds::RUN_FAILED => Status::Failed,
                kinds::RUN_CANCELLED => Status::Cancelled,
                kinds::RUN_RESUMED => {
                    open.extend(log.get(first)?.as_ref().and_then(row).map(|row| (first, row)));
                    Status::Running
                }
                kinds::RUN_STARTED if leaves_its_queue(&log, &fact)? => Status::Running,
                _ => {
                    if let Some(row) = row(&fact) {
                        seen = seen.max(row.header.trigger.unwrap_or(0));
                        self.dedupe_key(&row, verbs, &mut versions)?;
                        open.insert(fact.seq, row);
                    } else if fact.kind == kinds::BOOT {
                        seen = seen.max(fact.seq);
                    }
                    continue;
                }
            };
            match open.remove(&first).map(|row| RunRow { status, ..row }) {
                Some(row) if status.has_ended() => {
                    self.import.execute(RunRow { ended_at: Some(fact.time), ..row }.save())?
                }
                row => open.extend(row.map(|row| (first, row))),
            }
        }
        open.into_values().try_for_each(|row| self.import.execute(row.save()))?;
        // The copy may end between a fact and the runs that it started. It has those of every fact up to this one.
        self.import.execute(statement!("REPLACE INTO cursors VALUES (?, ?)", CURSOR.to_owned(), seen))
    }

    fn dedupe_key(
        &mut self,
        row: &RunRow,
        verbs: &Verbs,
        versions: &mut HashMap<Seq, Option<Arc<Playbook>>>,
    ) -> Result<()> {
        let (log, Some((trigger, deployed))) = (&self.import.log, row.header.trigger.zip(row.header.deployed)) else {
            return Ok(());
        };
        if let std::collections::hash_map::Entry::Vacant(place) = versions.entry(deployed) {
            let version = log.get(deployed)?.and_then(|fact| Deployment::from_fact(&fact, verbs, None).ok());
            let dedupes = |it: &Arc<Playbook>| it.trigger.as_ref().is_some_and(|trigger| trigger.dedupe.is_some());
            place.insert(version.map(|version| version.playbook).filter(dedupes));
        }
        let Some(playbook) = &versions[&deployed] else { return Ok(()) };
        let claim = log.get(trigger)?.and_then(|fact| playbook.matches(&row.namespace, &fact)?.ok()?.dedupe);
        claim.filter(|claim| claim.until > Timestamp::now()).map_or(Ok(()), |claim| {
            self.import.execute(statement!(
                "REPLACE INTO dedupe_keys VALUES (?, ?)",
                claim.key,
                claim.until.as_millisecond()
            ))
        })
    }

    fn secrets(&mut self, earlier: Option<&Log>, shared: Seq) -> Result<()> {
        let mut written = BTreeMap::new();
        for fact in self.facts(&["Fact.Secret.*"]) {
            let fact = fact?;
            let key = fact.data.value()["key"].as_str().map(str::to_owned);
            written.extend(key.map(|key| (key, (fact.kind == kinds::SECRET_WRITTEN).then_some(fact.seq))));
        }
        for (key, seq) in written.into_iter().filter_map(|(key, seq)| Some((key, seq?))) {
            let sql = "SELECT value FROM secrets WHERE seq = ?";
            let stored =
                earlier.filter(|_| seq <= shared).map(|log| log.row(sql, [seq], |row| row.get::<_, Vec<u8>>(0)));
            match stored.transpose()?.flatten() {
                Some(value) => {
                    self.import.execute(statement!("REPLACE INTO secrets VALUES (?, ?, ?)", key, seq, value))?
                }
                None => self.warnings.push(format!("write the secret {key} again")),
            }
        }
        let sealed = earlier
            .map(|log| log.rows("SELECT * FROM sensitive_outputs WHERE seq <= ?", [shared], |row| row.try_into()));
        for (seq, value) in sealed.transpose()?.unwrap_or(Vec::<(Seq, Vec<u8>)>::new()) {
            let sql = "REPLACE INTO sensitive_outputs SELECT seq, ? FROM facts WHERE seq = ? AND salt IS NOT NULL";
            self.import.execute(statement!(sql, value, seq))?;
        }
        Ok(())
    }

    /// One whose password is not known keeps its grant and its playbooks, and gets a password that no one has.
    fn credentials(&mut self, earlier: Option<&Log>, shared: Seq) -> Result<()> {
        // By name: the facts that added it and last set its password, and its grant.
        let mut live = BTreeMap::<String, (Seq, Seq, Value)>::new();
        for fact in self.facts(&["Fact.Credential.*"]) {
            let fact = fact?;
            let mut grant = fact.data.value().as_object().cloned().unwrap_or_default();
            let Some(Value::String(name)) = grant.shift_remove("name") else {
                // It may have narrowed or revoked any of them.
                for (name, (.., grant)) in live.iter_mut().filter(|_| fact.kind != kinds::CREDENTIAL_ADDED) {
                    self.warnings.push(format!("fact {} is erased; check the grant of credential {name}", fact.seq));
                    *grant = json!({});
                }
                continue;
            };
            let changed = grant.shift_remove("changed").unwrap_or_default();
            let keeps_password = changed.as_array().is_some_and(|changed| !changed.contains(&json!("password")));
            let (since, password, _) = live.remove(&name).unwrap_or((fact.seq, fact.seq, Value::Null));
            if fact.kind != kinds::CREDENTIAL_REVOKED {
                live.insert(name, (since, if keeps_password { password } else { fact.seq }, grant.into()));
            }
        }
        for (name, (since, password, grant)) in live {
            let sql = "SELECT digest FROM credentials WHERE name = ? AND since = ?";
            let digest = earlier
                .filter(|_| password <= shared)
                .map(|log| log.row(sql, (&name, since), |row| row.get::<_, Vec<u8>>(0)));
            let digest = digest.transpose()?.flatten().unwrap_or_else(|| {
                self.warnings.push(format!("run `factline credential update {name} --new-password`"));
                rand::random::<[u8; 32]>().into()
            });
            self.import.execute(statement!(
                "REPLACE INTO credentials VALUES (?, ?, ?, ?)",
                name,
                since,
                digest,
                grant.to_string()
            ))?;
        }
        Ok(())
    }
}

/// The row that a run's first fact opens.
fn row(first: &Fact) -> Option<RunRow> {
    let header: Header = kinds::opens_run(&first.kind).then(|| serde_json::from_str(first.data.text()).ok())??;
    let status = if first.kind == kinds::RUN_QUEUED { Status::Queued } else { Status::Running };
    let (header, namespace) = (Arc::new(header), first.origin.namespace.clone());
    Some(RunRow { header, seq: first.seq, namespace, status, started_at: first.time, ended_at: None, parked: None })
}

/// Whether a `Fact.Run.Started` is the second fact of a run that was queued.
fn leaves_its_queue(log: &Log, started: &Fact) -> Result<bool> {
    let data = started.data.value();
    let Some(cause) = started.origin.cause.filter(|&cause| data["slot"].is_string() && data["trigger"] != cause) else {
        return Ok(false);
    };
    let is_own = |first: &Fact| match first.is_erased {
        true => first.origin.actor == started.origin.actor,
        false => first.data.value()["run"] == data["run"],
    };
    Ok(log.get(cause)?.is_some_and(|first| first.kind == kinds::RUN_QUEUED && is_own(&first)))
}
