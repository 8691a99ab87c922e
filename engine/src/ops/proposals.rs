//! Changes that wait for a person. A proposal is its fact, and its id is that fact's `seq`.

use std::collections::BTreeMap;
use std::sync::Arc;

use factline_store::{Draft, Fact, Log, Origin, Seq, format_time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::deploy::{Vetted, changed_only_by_hand, diff};
use crate::grant::needs;
use crate::scheduler::Scheduler;
use crate::{Changed, Checked, Credentials, Deploy, Deployment, Engine, Error, Name, Problem, Rejected, Right, kinds};

/// For each credential. No one reviews more, and a builder in a loop should hear of it.
const MOST_PENDING: i64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Deploy,
    Rollback,
    Remove,
}

/// The data of `Fact.Playbook.Proposed`.
#[derive(Debug, Serialize, Deserialize)]
struct Record {
    name: Arc<str>,
    action: Action,
    /// The version that was installed then, or 0.
    base_version: u32,
    yaml: Option<String>,
    diff: String,
    /// By the flag that grants them.
    rights: BTreeMap<String, Vec<String>>,
    backtest: Value,
    run_on_load: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    rollback_to: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct Proposal {
    pub id: Seq,
    /// `pending`, `stale` if the playbook has changed or its builder been revoked since, `accepted` or `rejected`.
    pub status: &'static str,
    pub namespace: Arc<str>,
    /// The credential that proposed it.
    pub by: Arc<str>,
    pub proposed_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<Arc<str>>,
    #[serde(flatten)]
    record: Record,
    #[serde(skip)]
    origin: Origin,
}

impl Proposal {
    fn of(fact: &Fact) -> Result<Self, Error> {
        let unreadable = |_| Error::Refused(format!("proposal {} cannot be read; it can only be rejected", fact.seq));
        Ok(Self {
            id: fact.seq,
            status: "pending",
            namespace: fact.origin.namespace.clone(),
            by: fact.origin.actor.clone(),
            proposed_at: format_time(fact.time),
            decided_by: None,
            record: serde_json::from_str(fact.data.text()).map_err(unreadable)?,
            origin: fact.origin.clone(),
        })
    }

    pub fn name(&self) -> Name {
        Name { name: self.record.name.clone(), namespace: self.namespace.clone() }
    }
}

/// Those that wait, or with `decided` all of them, oldest first.
pub fn proposals(log: &Log, decided: bool) -> Result<Vec<Proposal>, Error> {
    let which = if decided { "" } else { "INDEXED BY proposals_pending WHERE decided_seq IS NULL" };
    let sql = format!("SELECT seq, decided_seq FROM proposals {which} ORDER BY seq");
    let (mut found, credentials) = (Vec::new(), Credentials::load(log)?);
    for (id, decision) in log.rows(&sql, [], |row| Ok((row.get(0)?, row.get::<_, Option<Seq>>(1)?)))? {
        // One that was pruned or erased has nothing to show.
        let Some(Ok(mut proposal)) = log.get(id)?.as_ref().map(Proposal::of) else { continue };
        if let Some(decision) = decision {
            let Some(decision) = log.get(decision)? else { continue };
            proposal.status = if decision.kind == kinds::ACCEPTED { "accepted" } else { "rejected" };
            proposal.decided_by = Some(decision.origin.actor);
        } else {
            let sql = "SELECT version FROM playbooks WHERE name = ? AND namespace = ? AND +until_seq IS NULL";
            let installed = log.row(sql, (&*proposal.record.name, &*proposal.namespace), |row| row.get(0))?;
            if installed.unwrap_or(0_u32) != proposal.record.base_version
                || credentials.as_of(&proposal.by, id).is_err()
            {
                proposal.status = "stale";
            }
        }
        found.push(proposal);
    }
    Ok(found)
}

/// How many wait.
pub fn count_proposals(log: &Log) -> Result<u32, Error> {
    let sql = "SELECT count(*) FROM proposals INDEXED BY proposals_pending WHERE decided_seq IS NULL";
    Ok(log.row(sql, [], |row| row.get(0))?.unwrap_or(0))
}

impl Engine {
    /// Makes the change, under its builder's name and grant. If that is refused, the proposal still waits.
    pub async fn accept_proposal(&self, id: Seq, comment: Option<String>, by: Origin) -> Result<Changed, Error> {
        let fact = self.log().get(id)?.filter(|fact| fact.kind == kinds::PROPOSED).ok_or_else(|| unknown(id))?;
        let proposal = Proposal::of(&fact)?;
        let checked = match proposal.record.yaml.clone() {
            Some(yaml) => Some(self.check_text(yaml).await?),
            None => None,
        };
        let comment = self.masked(comment);
        self.ask(move |scheduler| scheduler.accept(proposal, checked, comment, by)).await
    }

    pub async fn reject_proposal(&self, id: Seq, comment: Option<String>, by: Origin) -> Result<Rejected, Error> {
        let reason = self.masked(comment).map(|comment| format!(": {comment}")).unwrap_or_default();
        self.ask(move |scheduler| {
            let fact = scheduler.undecided(id)?;
            let name = fact.data.value()["name"].as_str().map(String::from);
            let errors = vec![Problem::new("proposal", format!("rejected by {}{reason}", by.actor))];
            let data = json!({"name": name, "errors": errors, "proposal": id});
            scheduler.append(Draft::new(kinds::REJECTED, deciding(&fact.origin, id, by), &data)?);
            Ok(Rejected { name, errors, warnings: Vec::new() })
        })
        .await
    }

    fn masked(&self, mut comment: Option<String>) -> Option<String> {
        comment.iter_mut().for_each(|comment| self.0.secrets.masker().mask_text(comment));
        comment
    }
}

impl Scheduler {
    pub(super) fn propose_deploy(&mut self, deploy: Deploy, vetted: Vetted, backtest: Value) -> Result<Changed, Error> {
        let Deploy { yaml, origin, run_on_load, rollback_to, .. } = deploy;
        let mut rights = BTreeMap::<_, Vec<_>>::new();
        for (flag, entry) in needs(&vetted.playbook).iter().map(|(_, right)| right.entry()) {
            rights.entry(flag.to_owned()).or_default().push(entry);
        }
        let record = Record {
            name: vetted.name.name.clone(),
            action: if rollback_to.is_some() { Action::Rollback } else { Action::Deploy },
            base_version: vetted.installed.as_ref().map_or(0, |now| now.version),
            diff: diff(vetted.installed.as_deref(), &format!("{} as proposed", vetted.name), &yaml),
            yaml: Some(yaml),
            rights,
            backtest,
            run_on_load: run_on_load && vetted.playbook.request_pattern().is_none(),
            rollback_to,
        };
        self.propose(&record, origin)
    }

    pub(super) fn propose_removal(
        &mut self,
        installed: &Deployment,
        backtest: Value,
        by: Origin,
    ) -> Result<Changed, Error> {
        let record = Record {
            name: installed.name.name.clone(),
            action: Action::Remove,
            base_version: installed.version,
            yaml: None,
            diff: diff(Some(installed), "/dev/null", ""),
            rights: BTreeMap::new(),
            backtest,
            run_on_load: false,
            rollback_to: None,
        };
        self.propose(&record, by.in_namespace(installed.name.namespace.clone()))
    }

    fn propose(&mut self, record: &Record, origin: Origin) -> Result<Changed, Error> {
        self.sync()?;
        // Those of a revoked credential of the same name are not this one's.
        let since = self.shared.credentials.get(&origin.actor).map_or(0, |builder| builder.since);
        let sql = "SELECT count(*) FROM proposals WHERE credential = ? AND decided_seq IS NULL AND seq > ?";
        if self.shared.bus.log().row(sql, (&*origin.actor, since), |row| row.get(0))? >= Some(MOST_PENDING) {
            let cause = format!(
                "{MOST_PENDING} proposals of `{}` are waiting; an operator must decide some first",
                origin.actor
            );
            return Err(Error::Refused(cause));
        }
        Ok(Changed::Proposed(Proposal::of(&self.append(Draft::new(kinds::PROPOSED, origin, record)?))?.into()))
    }

    fn accept(
        &mut self,
        proposal: Proposal,
        checked: Option<Checked>,
        comment: Option<String>,
        by: Origin,
    ) -> Result<Changed, Error> {
        let (id, name) = (proposal.id, proposal.name());
        let Proposal { record: Record { base_version, yaml, run_on_load, rollback_to, .. }, origin, .. } = proposal;
        self.undecided(id)?;
        let refused = |cause: String| Error::Refused(format!("proposal {id} cannot be accepted: {cause}"));
        if by.actor == origin.actor {
            return Err(refused(format!("`{}` proposed it, so someone else has to", by.actor)));
        }
        let builder = self.shared.credentials.as_of(&origin.actor, id).map_err(refused)?;
        builder.require(&Right::Namespace(name.namespace.to_string())).map_err(refused)?;
        let installed = self.shared.catalog.read().get(&name).cloned();
        let current = installed.as_ref().map_or(0, |now| now.version);
        if current != base_version {
            return Err(refused(format!(
                "conflict: it was made for version {base_version} of {name}, but the current one is {current}; \
                 reject it, and have it proposed again"
            )));
        }

        let data = json!({"name": name.name, "proposal": id, "comment": comment});
        let accepted = Draft::new(kinds::ACCEPTED, deciding(&origin, id, by), &data)?;
        let Some((yaml, checked)) = yaml.zip(checked) else {
            let installed = installed.ok_or_else(|| refused(format!("{name} is not installed")))?;
            changed_only_by_hand(&installed)?;
            let cause = self.append(accepted).seq;
            return self.remove(&installed, origin.caused_by(cause)).map(Changed::Removed);
        };
        let credential = Some(builder.name.clone());
        let mut deploy = Deploy { run_on_load, rollback_to, credential, ..Deploy::new(yaml, origin) };
        let vetted = self.vet(&deploy, checked).map_err(|rejected| {
            refused(rejected.errors.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))
        })?;
        deploy.origin.cause = Some(self.append(accepted).seq);
        self.install(deploy, vetted).map(Changed::Deployed)
    }

    /// Every decision passes here on the scheduler's thread, so only the first counts.
    fn undecided(&mut self, id: Seq) -> Result<Fact, Error> {
        self.sync()?;
        let log = self.shared.bus.log();
        let decision: Option<Option<Seq>> =
            log.row("SELECT decided_seq FROM proposals WHERE seq = ?", [id], |row| row.get(0))?;
        match decision.ok_or_else(|| unknown(id))? {
            Some(seq) => Err(Error::Refused(format!("proposal {id} has already been decided, in fact {seq}"))),
            None => log.get(id)?.ok_or_else(|| unknown(id)),
        }
    }
}

/// A person's decision, filed with the proposal.
fn deciding(proposed: &Origin, id: Seq, by: Origin) -> Origin {
    Origin { source: by.source, actor: by.actor, ..proposed.clone() }.caused_by(id)
}

fn unknown(id: Seq) -> Error {
    Error::NotFound(format!("there is no proposal {id}; `factline proposals` lists them"))
}
