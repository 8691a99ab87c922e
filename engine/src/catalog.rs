//! The installed playbooks. The hot-reloader is [`Catalog::apply`], fed facts in log order.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use factline_store::{Fact, Log, Seq, Source};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pattern::PatternIndex;
use crate::{Credentials, Error, Playbook, RouteAuth, Verbs, kinds, playbook, suggestion};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub name: Arc<str>,
    pub namespace: Arc<str>,
}

impl Name {
    /// Of the playbook that a fact deploys or removes.
    pub(crate) fn changed_by(fact: &Fact) -> Self {
        let name = fact.data.value()["name"].as_str().unwrap_or_default().into();
        Self { name, namespace: fact.origin.namespace.clone() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The data of `Fact.Playbook.Deployed`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DeployRecord {
    pub name: Arc<str>,
    pub version: u32,
    pub yaml: String,
    pub diff: String,
    pub language: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback_to: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<Arc<str>>,
}

/// One version of a playbook.
#[derive(Debug)]
pub struct Deployment {
    pub name: Name,
    pub version: u32,
    pub playbook: Arc<Playbook>,
    pub yaml: String,
    /// Its path under `playbooks/`, if it comes from there.
    pub file: Option<String>,
    pub seq: Seq,
    pub time: Timestamp,
    pub source: Source,
    pub deployed_by: Arc<str>,
    /// The builder whose grant bounds its runs.
    pub credential: Option<Arc<str>>,
    pub(crate) rollback_to: Option<u32>,
    suspended: AtomicBool,
    validator: OnceLock<Option<jsonschema::Validator>>,
}

impl Deployment {
    /// `compiled` saves compiling the fact's YAML again.
    pub(crate) fn from_fact(fact: &Fact, verbs: &Verbs, compiled: Option<Arc<Playbook>>) -> Result<Self, Error> {
        let unusable =
            |cause: String| Error::Refused(format!("the playbook of fact {} cannot be loaded: {cause}", fact.seq));
        if fact.is_erased {
            return Err(unusable("it was erased".into()));
        }
        let record: DeployRecord =
            serde_json::from_str(fact.data.text()).map_err(|cause| unusable(cause.to_string()))?;
        let playbook = match compiled {
            Some(playbook) => playbook,
            None => Arc::new(playbook::compile(&record.yaml, verbs).map_err(unusable)?),
        };
        Ok(Self {
            name: Name { name: record.name, namespace: fact.origin.namespace.clone() },
            version: record.version,
            playbook,
            yaml: record.yaml,
            file: record.file,
            seq: fact.seq,
            time: fact.time,
            source: fact.origin.source,
            deployed_by: fact.origin.actor.clone(),
            credential: record.credential,
            rollback_to: record.rollback_to,
            suspended: AtomicBool::new(false),
            validator: OnceLock::new(),
        })
    }

    /// Its builder is revoked, or no longer builds in its namespace. It keeps its names, and nothing starts it.
    pub fn is_suspended(&self) -> bool {
        self.suspended.load(Ordering::Relaxed)
    }

    pub(crate) fn review_suspension(&self, credentials: &Credentials) {
        let stands_behind = |name: &Arc<str>| credentials.get(name).is_some_and(|builder| builder.has_deployed(self));
        self.suspended.store(!self.credential.as_ref().is_none_or(stands_behind), Ordering::Relaxed);
    }

    pub fn check_active(&self) -> Result<(), String> {
        self.credential.as_ref().filter(|_| self.is_suspended()).map_or(Ok(()), |credential| {
            Err(format!(
                "{} is suspended, as credential `{credential}` was revoked or no longer builds in namespace `{}`; \
                 deploy it again",
                self.name, self.name.namespace
            ))
        })
    }

    /// Of its tool's `input_schema`.
    pub fn validator(&self) -> Option<&jsonschema::Validator> {
        let compile = || playbook::compile_input_schema(self.playbook.tool.as_ref()?.input_schema.as_ref()?).ok();
        self.validator.get_or_init(compile).as_ref()
    }

    /// What it would keep other namespaces from using.
    fn claims(&self) -> impl Iterator<Item = Claim> {
        Claim::all_of(&self.playbook)
    }
}

/// A name that belongs to one namespace.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Claim {
    Route(String),
    /// A request trigger that names no route.
    EveryRoute,
    Page(String),
}

impl Claim {
    pub fn all_of(playbook: &Playbook) -> impl Iterator<Item = Self> {
        let every = playbook.takes_every_route().then_some(Self::EveryRoute);
        playbook
            .routes()
            .iter()
            .cloned()
            .map(Self::Route)
            .chain(every)
            .chain(playbook.pages().into_iter().map(Self::Page))
    }
}

#[derive(Debug, Default)]
pub struct Catalog {
    installed: BTreeMap<Name, Arc<Deployment>>,
    triggers: PatternIndex<Name>,
    claims: HashMap<Claim, Vec<Arc<Deployment>>>,
}

impl Catalog {
    /// What was installed just after fact `at`.
    pub fn load(log: &Log, verbs: &Verbs, at: Seq) -> Result<Self, Error> {
        let sql = "SELECT seq FROM playbooks WHERE +seq <= ?1 AND (until_seq IS NULL OR until_seq > ?1)";
        let mut catalog = Self::default();
        for seq in log.rows(sql, [at], |row| row.get(0))? {
            log.get(seq)?.iter().for_each(|fact| catalog.apply(fact, verbs, None));
        }
        let credentials = Credentials::load(log)?;
        catalog.all().for_each(|deployment| deployment.review_suspension(&credentials));
        Ok(catalog)
    }

    pub(crate) fn apply(&mut self, fact: &Fact, verbs: &Verbs, compiled: Option<Arc<Playbook>>) {
        self.uninstall(&Name::changed_by(fact));
        if fact.kind == kinds::DEPLOYED {
            match Deployment::from_fact(fact, verbs, compiled) {
                Ok(deployment) => self.install(Arc::new(deployment)),
                Err(error) => tracing::error!("{error}"),
            }
        }
    }

    fn install(&mut self, deployment: Arc<Deployment>) {
        deployment.playbook.trigger.iter().for_each(|trigger| self.triggers.insert(&trigger.pattern, &deployment.name));
        deployment.claims().for_each(|claim| self.claims.entry(claim).or_default().push(deployment.clone()));
        self.installed.insert(deployment.name.clone(), deployment);
    }

    fn uninstall(&mut self, name: &Name) {
        let Some(old) = self.installed.remove(name) else { return };
        old.playbook.trigger.iter().for_each(|trigger| self.triggers.remove(&trigger.pattern, name));
        for claim in old.claims() {
            let mut holders = self.claims.remove(&claim).unwrap_or_default();
            holders.retain(|holder| holder.name != *name);
            self.claims.extend((!holders.is_empty()).then_some((claim, holders)));
        }
    }

    /// By name, then namespace.
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Arc<Deployment>> {
        self.installed.values()
    }

    pub fn get(&self, name: &Name) -> Option<&Arc<Deployment>> {
        self.installed.get(name)
    }

    fn named<'c>(&'c self, name: &'c str) -> impl Iterator<Item = &'c Arc<Deployment>> {
        let from = Name { name: name.into(), ..Name::default() };
        self.installed
            .range(from..)
            .take_while(move |(found, _)| *found.name == *name)
            .map(|(_, deployment)| deployment)
    }

    /// Finds `name`, or `namespace/name`.
    pub fn find(&self, written: &str, namespace: Option<&str>) -> Result<Arc<Deployment>, Error> {
        let (namespace, name) =
            written.split_once('/').map_or((namespace, written), |(space, name)| (Some(space), name));
        let found: Vec<_> =
            self.named(name).filter(|one| namespace.is_none_or(|space| *one.name.namespace == *space)).collect();
        match found.as_slice() {
            [one] => Ok(Arc::clone(one)),
            [] => {
                let place = namespace.map(|space| format!(" in namespace {space:?}")).unwrap_or_default();
                let there = self.installed.keys().filter(|one| namespace.is_none_or(|space| *one.namespace == *space));
                let near = suggestion(name, there.map(|installed| &installed.name));
                Err(Error::NotFound(format!("there is no playbook {name:?}{place}{near}")))
            }
            several => {
                let names: Vec<_> = several.iter().map(|one| one.name.to_string()).collect();
                Err(Error::Refused(format!("`{name}` is in several namespaces; write one of {}", names.join(", "))))
            }
        }
    }

    /// The one playbook of this name that no builder deployed, so that no builder can make a name ambiguous.
    pub(crate) fn operators_only(&self, name: &str) -> Option<Arc<Deployment>> {
        let mut found = self.named(name).filter(|one| one.credential.is_none());
        found.next().filter(|_| found.next().is_none()).cloned()
    }

    /// The playbook that publishes a tool of this name.
    pub fn tool(&self, name: &str) -> Option<Arc<Deployment>> {
        self.named(name).find(|deployment| deployment.playbook.tool.is_some()).cloned()
    }

    /// The playbooks that a request could start, before its body is looked at.
    pub fn serving<'c>(&'c self, route: &'c str, method: &'c str) -> impl Iterator<Item = &'c Arc<Deployment>> {
        let serves = move |deployment: &&Arc<Deployment>| {
            deployment.playbook.serves(route, method) && !deployment.is_suspended()
        };
        let named = self.holders(&Claim::Route(route.to_owned()));
        // A route's own `auth` admits only what its own playbooks take.
        let is_closed =
            named.iter().any(|one| *one.playbook.auth() != RouteAuth::Ingest) && !named.iter().any(|one| serves(&one));
        let unnamed = if is_builders(named) { &[] } else { self.holders(&Claim::EveryRoute) };
        named.iter().chain(unnamed).filter(move |one| !is_closed && serves(one))
    }

    /// A builder chooses who may call its route, so such a request must not start playbooks that take every route.
    pub(crate) fn is_builders_route(&self, route: &str) -> bool {
        is_builders(self.holders(&Claim::Route(route.to_owned())))
    }

    /// The playbooks that name a route agree on this, and no other has a say.
    pub fn auth_of(&self, route: &str) -> &RouteAuth {
        self.holders(&Claim::Route(route.to_owned())).first().map_or(&RouteAuth::Ingest, |one| one.playbook.auth())
    }

    pub(crate) fn holders(&self, claim: &Claim) -> &[Arc<Deployment>] {
        self.claims.get(claim).map_or(&[], Vec::as_slice)
    }

    /// The few whose trigger the fact might match.
    pub(crate) fn candidates(&self, fact: &Fact) -> Vec<Arc<Deployment>> {
        self.triggers.candidates(fact).iter().filter_map(|name| self.installed.get(name)).cloned().collect()
    }
}

fn is_builders(holders: &[Arc<Deployment>]) -> bool {
    holders.iter().any(|holder| holder.credential.is_some())
}
