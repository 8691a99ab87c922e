//! What the log holds about one playbook, as of one moment, and as far as the caller may see.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use factline_store::{Fact, Log, Seq, Source};
use serde_json::Value;

use crate::lineage::ancestors;
use crate::playbook::compile;
use crate::run::Header;
use crate::scheduler::{CURSOR, handled_key};
use crate::{Deployment, Error, Name, Playbook, Secrets, Sight, Verbs, kinds, mark};

/// Compiled versions that are kept at a time.
const MOST_VERSIONS: usize = 64;

pub(super) struct History<'h> {
    pub log: &'h Log,
    pub name: Name,
    /// Later facts are left out.
    pub head: Seq,
    /// Facts up to this one are left out too: pruning keeps only odd ones among them.
    pub pruned: Seq,
    /// Of each version, oldest first: its deploy, and the fact that replaced or removed it.
    pub spans: Vec<(Seq, Option<Seq>)>,
    verbs: &'h Verbs,
    secrets: &'h Secrets,
    sight: Option<Sight>,
    /// No host has reacted to later facts yet.
    cursor: Seq,
    /// The facts that `debounce` still holds back.
    held: HashSet<Seq>,
    versions: HashMap<Seq, Option<Arc<Playbook>>>,
}

/// A run of the playbook, by its first fact.
pub(super) struct PastRun {
    pub first: Arc<Fact>,
    pub header: Arc<Header>,
}

impl<'h> History<'h> {
    pub fn open(
        log: &'h Log,
        verbs: &'h Verbs,
        secrets: &'h Secrets,
        name: Name,
        sight: Option<Sight>,
    ) -> Result<Self, Error> {
        // In this order, whatever a running host has made of a fact up to the cursor lies before the head.
        let cursor = factline_bus::cursor(log, CURSOR)?;
        let held = log.rows("SELECT seq FROM bursts", [], |row| row.get(0))?.into_iter().collect();
        let sql = "SELECT seq, until_seq FROM playbooks WHERE name = ? AND namespace = ? ORDER BY seq";
        let spans = log.rows(sql, (&*name.name, &*name.namespace), |row| Ok((row.get(0)?, row.get(1)?)))?;
        let (head, pruned) = (log.head()?, log.pruned_through()?);
        Ok(Self { log, name, head, pruned, spans, verbs, secrets, sight, cursor, held, versions: HashMap::new() })
    }

    pub fn may_see(&self, fact: &Fact) -> bool {
        self.sight.as_ref().is_none_or(|may_see| may_see(fact))
    }

    /// Whether a version was installed when this fact came. Every fact counts for a new playbook.
    pub fn covers(&self, seq: Seq) -> bool {
        let earlier = &self.spans[..self.spans.partition_point(|(deployed, _)| *deployed < seq)];
        self.spans.is_empty() || earlier.last().is_some_and(|(_, until)| until.is_none_or(|until| seq <= until))
    }

    /// Whether the installed playbook may yet start on this fact.
    pub fn is_pending(&self, fact: &Fact) -> Result<bool, Error> {
        let is_unseen = fact.seq > self.cursor && mark(self.log, &handled_key(fact.seq))?.is_none();
        Ok(!self.spans.is_empty() && (is_unseen || self.held.contains(&fact.seq)))
    }

    /// Whether the log no longer shows why this fact has no run: that run is erased, or the one which
    /// made the fact is lost, and with it what the loop guard knew.
    pub fn may_have_lost_run_of(&self, trigger: &Fact) -> Result<bool, Error> {
        if self.spans.is_empty() {
            return Ok(false);
        }
        if let Some(maker) = trigger.origin.cause.filter(|_| trigger.origin.source == Source::Playbook)
            && self.log.get(maker)?.is_none_or(|maker| maker.is_erased)
        {
            return Ok(true);
        }
        let actor = format!("playbook:{}", self.name.name);
        let is_lost = |fact: &Fact| opens_run(fact) && fact.is_erased && *fact.origin.actor == actor;
        Ok(self.log.caused_by(trigger.seq, self.head)?.iter().any(is_lost))
    }

    /// The run of the playbook that this fact is the first of, if it is one.
    pub fn run_opened_by(&self, first: &Arc<Fact>) -> Result<Option<PastRun>, Error> {
        // Most runs are another playbook's, and are not worth parsing.
        let is_ours = opens_run(first)
            && first.origin.namespace == self.name.namespace
            && first.data.text().contains(&*self.name.name)
            && self.may_see(first);
        let header = is_ours.then(|| header_of(first)).flatten().filter(|header| header.playbook == self.name.name);
        let Some(header) = header else { return Ok(None) };
        // A run that was queued has a second such fact, for when its turn came.
        if let Some(cause) = first.origin.cause.filter(|&cause| header.slot.is_some() && header.trigger != Some(cause))
            && self.log.get(cause)?.is_none_or(|cause| {
                cause.kind == kinds::RUN_QUEUED && header_of(&cause).is_none_or(|own| own.run == header.run)
            })
        {
            return Ok(None);
        }
        Ok(Some(PastRun { first: first.clone(), header: Arc::new(header) }))
    }

    /// The run that a fact triggered.
    pub fn run_on(&self, trigger: &Fact) -> Result<Option<PastRun>, Error> {
        for fact in self.log.caused_by(trigger.seq, self.head)? {
            let run = self.run_opened_by(&Arc::new(fact))?;
            if let Some(run) = run.filter(|run| run.header.trigger == Some(trigger.seq) && !run.ran_on_load()) {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// How many runs of the playbook led to this fact.
    pub fn depth_of(&self, fact: &Fact) -> Result<usize, Error> {
        let maker = match fact.origin.cause {
            Some(cause) if !opens_run(fact) => self.log.get(cause)?.and_then(|cause| header_of(&cause)),
            _ => header_of(fact),
        };
        let ancestors = ancestors(fact, maker.as_ref());
        Ok(ancestors.iter().filter(|ancestor| ***ancestor == self.name.to_string()).count())
    }

    /// None if its text is no longer in the log.
    pub fn version(&mut self, deployed: Seq) -> Result<Option<Arc<Playbook>>, Error> {
        if let Some(known) = self.versions.get(&deployed) {
            return Ok(known.clone());
        }
        if self.versions.len() >= MOST_VERSIONS {
            self.versions.clear();
        }
        let deployment = self.log.get(deployed)?.and_then(|fact| Deployment::from_fact(&fact, self.verbs, None).ok());
        Ok(self.versions.entry(deployed).or_insert(deployment.map(|deployment| deployment.playbook)).clone())
    }

    pub fn version_of(&mut self, header: &Header) -> Result<Option<Arc<Playbook>>, Error> {
        match (header.deployed, &header.file) {
            (Some(deployed), _) => self.version(deployed),
            (None, file) => Ok(file.as_ref().and_then(|file| compile(&file.yaml, self.verbs).ok()).map(Arc::new)),
        }
    }

    /// The output that a `sensitive` step's fact stands for. A candidate could give it away bit by bit,
    /// in which way it goes, so a caller with bounds never has it.
    pub fn unseal(&self, seq: Seq) -> Result<Option<Value>, Error> {
        let sql = "SELECT value FROM sensitive_outputs WHERE seq = ?";
        let sealed: Option<Vec<u8>> = self.log.row(sql, [seq], |row| row.get(0))?.filter(|_| self.sight.is_none());
        Ok(sealed.and_then(|sealed| serde_json::from_str(&self.secrets.decrypt(&sealed)?).ok()))
    }
}

impl PastRun {
    /// Its deploy asked for it, whatever its trigger says.
    pub fn ran_on_load(&self) -> bool {
        self.header.trigger.is_some() && self.header.trigger == self.header.deployed
    }
}

fn opens_run(fact: &Fact) -> bool {
    kinds::opens_run(&fact.kind)
}

fn header_of(fact: &Fact) -> Option<Header> {
    opens_run(fact).then(|| serde_json::from_str(fact.data.text()).ok()).flatten()
}
