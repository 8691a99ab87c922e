//! `debounce`: a burst of facts is held until it goes quiet, and its last fact starts one run.

use std::sync::Arc;

use factline_store::{Fact, Seq, statement};
use jiff::Timestamp;

use super::{Launch, Scheduler, Timer};
use crate::lineage::ancestors;
use crate::playbook::Keyed;
use crate::{Deployment, Error, Mode, Name};

#[derive(Clone, Copy)]
pub(super) struct Burst {
    /// Of its latest fact, and of the version that this fact matched.
    seq: Seq,
    deployed: Seq,
    due: Timestamp,
}

impl Scheduler {
    pub(super) fn recover_bursts(&mut self) -> Result<(), Error> {
        let stored = self.shared.bus.log().rows("SELECT key, seq, deployed, due FROM bursts", [], |row| {
            let due = Timestamp::from_microsecond(row.get(3)?).unwrap_or_default();
            Ok((row.get(0)?, Burst { seq: row.get(1)?, deployed: row.get(2)?, due }))
        })?;
        stored.into_iter().for_each(|(key, burst)| self.hold(key, burst));
        Ok(())
    }

    pub(super) fn extend_burst(&mut self, Keyed { key, until }: &Keyed, deployment: &Deployment, fact: &Fact) {
        match self.bursts.get(key.as_str()) {
            // A command may have recorded a later fact before this host came to the earlier one.
            Some(burst) if burst.seq > fact.seq => return,
            // The facts' own times decide, however late the host is to see them.
            Some(burst) if burst.due <= fact.time => self.end_burst(key),
            _ => {}
        }
        let (seq, deployed, due) = (fact.seq, deployment.seq, *until);
        let sql = "REPLACE INTO bursts VALUES (?, ?, ?, ?)";
        self.publisher.execute(statement!(sql, key.clone(), seq, deployed, due.as_microsecond()));
        if self.mode == Mode::Host {
            self.hold(key.as_str().into(), Burst { seq, deployed, due });
        }
    }

    fn hold(&mut self, key: Arc<str>, burst: Burst) {
        if let Some(earlier) = self.bursts.insert(key.clone(), burst) {
            self.timers.remove(&(earlier.due, Timer::Burst(key.clone())));
        }
        self.timers.insert((burst.due, Timer::Burst(key)));
    }

    pub(super) fn end_burst(&mut self, key: &str) {
        let Some((key, burst)) = self.bursts.remove_entry(key) else { return };
        self.publisher.execute(statement!("DELETE FROM bursts WHERE key = ?", key.to_string()));
        self.timers.remove(&(burst.due, Timer::Burst(key)));
        if let Err(cause) = self.start_held(burst) {
            tracing::error!("fact {} ended a burst, and its run cannot start: {cause}", burst.seq);
        }
    }

    /// Starts nothing if the playbook has been removed or suspended since, or may no longer see the fact.
    fn start_held(&mut self, burst: Burst) -> Result<(), Error> {
        let read = |seq| {
            self.publisher.get(seq)?.ok_or_else(|| Error::NotFound(format!("fact {seq} is no longer in the log")))
        };
        let (fact, deployed) = (read(burst.seq)?, read(burst.deployed)?);
        let installed = self.shared.catalog.read().get(&Name::changed_by(&deployed)).cloned();
        let Some(installed) = installed.filter(|installed| !installed.is_suspended()) else { return Ok(()) };
        let matched = match installed.seq == deployed.seq {
            true => installed,
            false => Arc::new(Deployment::from_fact(&deployed, &self.shared.verbs, None)?),
        };
        matched.review_suspension(&self.shared.credentials);
        if matched.credential.is_some() && !self.may_trigger(&matched, &fact) {
            return Ok(());
        }
        let ancestors = ancestors(&fact, self.maker_of(&fact).as_deref());
        self.start(Launch { ancestors, ..Launch::on(&matched, fact) })?;
        Ok(())
    }
}
