//! The grants that one run is held to.

use std::sync::Arc;

use factline_store::{Fact, Seq};

use super::{Credential, Credentials, Right};
use crate::{Failure, FailureKind};

/// Each question is put to the grants as they are at that moment. The default is a run of the
/// operator's own, which may do anything.
#[derive(Clone, Default)]
pub struct Bounds(Option<Arc<Scoped>>);

struct Scoped {
    credentials: Credentials,
    names: Vec<Arc<str>>,
    since: Seq,
}

impl Bounds {
    /// For what began at fact `since` under all of these credentials.
    pub(crate) fn new(credentials: &Credentials, names: &[Arc<str>], since: Seq) -> Self {
        let scoped = || Arc::new(Scoped { credentials: credentials.clone(), names: names.to_vec(), since });
        Self((!names.is_empty()).then(scoped))
    }

    pub fn is_scoped(&self) -> bool {
        self.0.is_some()
    }

    pub fn require(&self, right: &Right) -> Result<(), Failure> {
        let verdict = self.each().try_for_each(|credential| credential?.require(right));
        verdict.map_err(|cause| FailureKind::Denied.because(cause))
    }

    pub fn allows(&self, right: &Right) -> bool {
        self.each().all(|credential| credential.is_ok_and(|credential| credential.grant.allows(right)))
    }

    pub fn sees(&self, fact: &Fact) -> bool {
        self.each().all(|credential| credential.is_ok_and(|credential| credential.shows_playbooks(fact)))
    }

    fn each(&self) -> impl Iterator<Item = Result<Arc<Credential>, String>> {
        self.0.iter().flat_map(|scoped| scoped.names.iter().map(|name| scoped.credentials.as_of(name, scoped.since)))
    }
}
