//! The scoped credentials that are in force.

use std::collections::BTreeMap;
use std::sync::Arc;

use factline_store::{Fact, Log, Seq, Source, Statement, statement};
use parking_lot::RwLock;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{Grant, Right, Sight};
use crate::{Deployment, Error, kinds};

/// The families of facts that belong to no namespace.
const SHARED: &[&str] = &[
    kinds::APP,
    "Fact.Mirror.",
    "Fact.System.",
    "Fact.Config.",
    "Fact.Log.",
    "Fact.Credential.",
    "Fact.Secret.",
    "Fact.Auth.",
];

#[derive(Debug, Clone, Serialize)]
pub struct Credential {
    pub name: Arc<str>,
    #[serde(flatten)]
    pub grant: Grant,
    /// The `seq` that added it. What is older belongs to a revoked credential of the same name.
    #[serde(skip)]
    pub(crate) since: Seq,
    #[serde(skip)]
    pub(crate) digest: [u8; 32],
}

impl Credential {
    /// Passwords are 160 random bits, which no one can search, so a slow hash would only slow requests.
    pub(crate) fn digest_of(password: &str) -> [u8; 32] {
        Sha256::digest(password).into()
    }

    /// The time that this takes tells of a digest, and so nothing of the password.
    pub fn accepts(&self, password: &str) -> bool {
        Self::digest_of(password) == self.digest
    }

    pub fn has_password_of(&self, other: &Self) -> bool {
        self.digest == other.digest
    }

    /// Where it builds, if it does.
    pub fn namespace(&self) -> Option<&str> {
        self.grant.namespace.as_deref().filter(|_| self.grant.deploy)
    }

    /// The error names the missing right, and how it is given.
    pub fn require(&self, right: &Right) -> Result<(), String> {
        let name = &self.name;
        match (right, self.namespace()) {
            _ if self.grant.allows(right) => Ok(()),
            (_, None) => Err(format!("credential `{name}` is not granted --deploy")),
            (Right::Namespace(_), Some(own)) => {
                Err(format!("credential `{name}` is not granted the {right}; it works in `{own}` alone"))
            }
            _ => {
                let flag = right.entry().0;
                Err(format!("credential `{name}` is not granted the {right}; an operator can add it to --{flag}"))
            }
        }
    }

    pub fn has_deployed(&self, deployment: &Deployment) -> bool {
        deployment.credential.as_ref() == Some(&self.name)
            && deployment.seq > self.since
            && self.namespace() == Some(&deployment.name.namespace)
    }

    /// Whether its holder may read a fact: one of its namespace, or a shared one of a granted type.
    pub fn may_read(&self, fact: &Fact) -> bool {
        if fact.kind == kinds::FLEET_RECEIVED {
            let is_shown = |inside: Fact| self.is_granted(&inside) && self.may_read(&inside);
            return self.is_granted(fact) && crate::fleet::inside(fact).is_some_and(is_shown);
        }
        if SHARED.iter().any(|family| fact.kind.starts_with(family)) {
            return self.is_granted(fact);
        }
        // The deploy credential's calls of meta-tools are filed under `local`, whatever they are about.
        let is_anothers_call =
            fact.origin.source == Source::Mcp && fact.kind.starts_with("Fact.Tool.") && fact.origin.actor != self.name;
        self.namespace() == Some(&fact.origin.namespace) && !is_anothers_call
    }

    /// The facts that it [may read](Self::may_read).
    pub fn sight(self: &Arc<Self>) -> Sight {
        let reader = self.clone();
        Arc::new(move |fact| reader.may_read(fact))
    }

    /// Whether its playbooks may see a fact. Only their own requests and schedules need no grant.
    pub(crate) fn shows_playbooks(&self, fact: &Fact) -> bool {
        self.may_read(fact) && (fact.kind == kinds::RECEIVED || fact.kind == kinds::FIRED || self.is_granted(fact))
    }

    fn is_granted(&self, fact: &Fact) -> bool {
        self.grant.allows(&Right::Event(fact.kind.to_string()))
    }
}

/// Clones share them. Only the scheduler changes them, in the commit of the fact that says so.
#[derive(Clone, Default)]
pub struct Credentials(Arc<RwLock<BTreeMap<Arc<str>, Arc<Credential>>>>);

impl Credentials {
    pub fn load(log: &Log) -> Result<Self, Error> {
        let sql = "SELECT name, since, digest, rights FROM credentials";
        let stored: Vec<(Arc<str>, Seq, [u8; 32], String)> =
            log.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)))?;
        let read = |(name, since, digest, rights): (Arc<str>, _, _, String)| {
            let grant = serde_json::from_str(&rights).unwrap_or_else(|cause| {
                tracing::error!("the grant of credential {name} cannot be read ({cause}), so it is granted nothing");
                Grant::default()
            });
            (name.clone(), Arc::new(Credential { name, grant, since, digest }))
        };
        Ok(Self(Arc::new(RwLock::new(stored.into_iter().map(read).collect()))))
    }

    /// By name.
    pub fn all(&self) -> Vec<Arc<Credential>> {
        self.0.read().values().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Credential>> {
        self.0.read().get(name).cloned()
    }

    /// The credential that had this name at fact `seq`, unless it has been revoked since.
    pub(crate) fn as_of(&self, name: &str, seq: Seq) -> Result<Arc<Credential>, String> {
        self.get(name).filter(|now| now.since < seq).ok_or_else(|| format!("credential `{name}` is revoked"))
    }

    #[must_use]
    pub(crate) fn put(&self, credential: Credential) -> Statement {
        let Credential { name, grant, since, digest } = &credential;
        let (sql, rights) = ("REPLACE INTO credentials VALUES (?, ?, ?, ?)", serde_json::json!(grant).to_string());
        let save = statement!(sql, name.to_string(), *since, digest.to_vec(), rights);
        self.0.write().insert(name.clone(), Arc::new(credential));
        save
    }

    #[must_use]
    pub(crate) fn remove(&self, name: &str) -> Statement {
        self.0.write().remove(name);
        statement!("DELETE FROM credentials WHERE name = ?", name.to_owned())
    }
}
