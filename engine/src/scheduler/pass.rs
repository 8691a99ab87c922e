//! The ordered pass: each fact starts the playbooks that match it, ends the waits that match it,
//! and then changes the catalog. So a version applies to exactly the facts after its deploy.

use std::sync::Arc;

use factline_store::{Draft, Fact, Origin, Source};
use serde_json::json;
use uuid::Uuid;

use super::{Launch, Scheduler, Unseen};
use crate::lineage::ancestors;
use crate::playbook::Match;
use crate::run::Header;
use crate::{Bounds, Deployment, Failure, Mode, Name, Right, kinds};

impl Scheduler {
    /// Carries on until nothing appended so far has a consequence left.
    pub fn settle(&mut self) {
        loop {
            if let Some(errand) = self.errands.pop_front() {
                errand(self);
            } else if let Some(unseen) = self.unseen.pop_front() {
                self.see(unseen, self.mode == Mode::Host);
            } else {
                return;
            }
        }
    }

    pub(super) fn see(&mut self, Unseen { fact, run, compiled }: Unseen, may_trigger: bool) {
        self.cursor.0 = fact.seq;
        if fact.kind == kinds::RUN_SUPPRESSED {
            return;
        }
        if may_trigger {
            self.trigger(&fact, run);
        }
        self.end_waits(&fact);
        if fact.kind == kinds::DEPLOYED || fact.kind == kinds::REMOVED {
            let name = Name::changed_by(&fact);
            let before = self.shared.catalog.read().get(&name).cloned();
            self.shared.catalog.write().apply(&fact, &self.shared.verbs, compiled);
            self.shared.catalog.read().get(&name).inspect(|now| now.review_suspension(&self.shared.credentials));
            self.reschedule(&name, before.as_deref());
        } else if fact.kind == kinds::BOOT {
            self.start_schedules(fact.time);
        }
    }

    pub(super) fn trigger(&mut self, fact: &Arc<Fact>, maker: Option<Arc<Header>>) {
        let mut candidates = self.shared.catalog.read().candidates(fact);
        candidates.retain(|deployment| self.may_trigger(deployment, fact));
        let matches = |one: Arc<Deployment>| Some((one.playbook.matches(&one.name.namespace, fact)?, one));
        let matched: Vec<_> = candidates.into_iter().filter_map(matches).collect();
        if matched.is_empty() {
            return;
        }
        let maker = maker.or_else(|| self.maker_of(fact));
        let ancestors = ancestors(fact, maker.as_deref());
        for (found, deployment) in matched {
            if is_loop(&deployment, &ancestors) {
                self.suppress(&deployment, fact, maker.as_ref().map(|maker| maker.run), &ancestors);
                continue;
            }
            let found = self.check_route_secret(&deployment).and(found);
            let fault = match found.and_then(|found| self.is_due_now(&deployment, fact, found)) {
                Ok(false) => continue,
                verdict => verdict.err(),
            };
            // A triggered run's first fact holds nothing that the log could refuse.
            let _ = self.start(Launch { ancestors: ancestors.clone(), fault, ..Launch::on(&deployment, fact.clone()) });
        }
    }

    pub(super) fn may_trigger(&self, deployment: &Deployment, fact: &Fact) -> bool {
        let Some(name) = &deployment.credential else {
            let route = || fact.data.value()["route"].as_str().unwrap_or_default();
            return !(deployment.playbook.takes_every_route()
                && fact.kind == kinds::RECEIVED
                && self.shared.catalog.read().is_builders_route(route()));
        };
        !deployment.is_suspended() && self.shared.credentials.get(name).is_some_and(|one| one.shows_playbooks(fact))
    }

    /// Checking a route's signature is a use of its secret.
    fn check_route_secret(&self, deployment: &Deployment) -> Result<(), Failure> {
        let Some((name, key)) = deployment.credential.as_ref().zip(deployment.playbook.auth().secret()) else {
            return Ok(());
        };
        Bounds::new(&self.shared.credentials, std::slice::from_ref(name), deployment.seq)
            .require(&Right::Secret(key.into()))
    }

    /// False for a duplicate, and for a fact that is held back until its burst ends.
    fn is_due_now(&mut self, deployment: &Deployment, fact: &Fact, found: Match) -> Result<bool, Failure> {
        if let Some(dedupe) = &found.dedupe
            && !self.claim_key(dedupe, fact.time)?
        {
            return Ok(false);
        }
        found.debounce.iter().for_each(|debounce| self.extend_burst(debounce, deployment, fact));
        Ok(found.debounce.is_none())
    }

    /// The run that made a fact, from the log. A run's first fact is the cause of all its others.
    pub(super) fn maker_of(&self, fact: &Arc<Fact>) -> Option<Arc<Header>> {
        let is_first = |fact: &Fact| fact.kind == kinds::RUN_STARTED || fact.kind == kinds::RUN_QUEUED;
        let first = match fact.origin.cause {
            _ if is_first(fact) => fact.clone(),
            Some(cause) if fact.origin.source == Source::Playbook => self.publisher.get(cause).ok()??,
            _ => return None,
        };
        serde_json::from_str(first.data.text()).ok().filter(|_| is_first(&first))
    }

    fn suppress(&mut self, deployment: &Deployment, fact: &Fact, run: Option<Uuid>, ancestors: &[Arc<str>]) {
        let data = json!({"run": run, "playbook": deployment.name.name, "trigger": fact.seq, "ancestors": ancestors});
        let origin = Origin { correlation_id: fact.origin.correlation_id, ..Origin::system() };
        let origin = origin.in_namespace(deployment.name.namespace.clone()).caused_by(fact.seq);
        Draft::new(kinds::RUN_SUPPRESSED, origin, &data).into_iter().for_each(|draft| drop(self.append(draft)));
    }
}

pub(super) fn is_loop(deployment: &Deployment, ancestors: &[Arc<str>]) -> bool {
    let own = deployment.name.to_string();
    let max_depth = deployment.playbook.trigger.as_ref().map_or(1, |trigger| trigger.max_depth);
    ancestors.iter().filter(|ancestor| ***ancestor == own).count() >= max_depth
}
