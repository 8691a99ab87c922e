//! Which playbooks' runs led to a fact. The loop guard counts them.

use std::collections::HashMap;
use std::sync::Arc;

use factline_store::{Fact, Log, Result, Seq};
use serde::Deserialize;

use crate::kinds;
use crate::run::Header;

const MOST_REMEMBERED: usize = 4096;

/// The ancestors of whatever a run sets off.
pub(crate) fn lineage(run: &Header, namespace: &str) -> Vec<Arc<str>> {
    run.ancestors.iter().cloned().chain([format!("{namespace}/{}", run.playbook).into()]).collect()
}

/// Of a fact, given the run of this host that made it. Those of other hosts start with `HOST:`.
pub(crate) fn ancestors(fact: &Fact, maker: Option<&Header>) -> Vec<Arc<str>> {
    match maker {
        Some(maker) => lineage(maker, &fact.origin.namespace),
        None if fact.kind == kinds::FLEET_RECEIVED => {
            Vec::deserialize(&fact.data.value()["ancestors"]).unwrap_or_default()
        }
        None => Vec::new(),
    }
}

/// Answers from the log, and remembers the latest runs.
#[derive(Default)]
pub struct Lineages(HashMap<Seq, Vec<Arc<str>>>);

impl Lineages {
    /// A run's first fact is the cause of all its others.
    pub fn of(&mut self, log: &Log, fact: &Fact) -> Result<Vec<Arc<str>>> {
        let of_first = |first: &Fact| {
            let header = kinds::opens_run(&first.kind).then(|| serde_json::from_str(first.data.text()).ok()).flatten();
            header.map(|header| lineage(&header, &first.origin.namespace)).unwrap_or_default()
        };
        let (first, ancestors) = match fact.origin.cause {
            _ if kinds::opens_run(&fact.kind) => (fact.seq, of_first(fact)),
            None => return Ok(ancestors(fact, None)),
            Some(first) => match self.0.get(&first) {
                Some(known) => return Ok(known.clone()),
                None => (first, log.get(first)?.as_ref().map(of_first).unwrap_or_default()),
            },
        };
        if self.0.len() == MOST_REMEMBERED {
            self.0.clear();
        }
        self.0.insert(first, ancestors.clone());
        Ok(ancestors)
    }
}
