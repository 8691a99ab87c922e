//! Picking up from the log: at start, and whenever a parked run is needed again.

use std::sync::Arc;

use factline_store::{Fact, Order, Query, Seq};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use uuid::Uuid;

use super::lifecycle::{Active, Tracked};
use super::start::called_with;
use super::{CURSOR, Scheduler, Unseen};
use crate::projections::{self, runs};
use crate::run::{Change, Event, Header, Run, StepEvent};
use crate::{
    Catalog, Deployment, Error, Mode, Name, Playbook, RunQuery, RunSummary, Status, kinds, list_runs, playbook,
};

const PAGE: usize = 1000;

/// Marks a request whose playbooks a command has already started.
pub(crate) fn handled_key(seq: Seq) -> String {
    format!("handled:{seq}")
}

impl Scheduler {
    pub fn recover(&mut self) -> Result<(), Error> {
        let (bus, head) = (self.shared.bus.clone(), self.publisher.head());
        let cursor = if self.mode == Mode::Host { bus.cursor(CURSOR)? } else { head };
        self.cursor = (cursor, cursor);
        *self.shared.catalog.write() = Catalog::load(bus.log(), &self.shared.verbs, cursor)?;
        if self.mode == Mode::Command {
            return Ok(());
        }

        self.recover_schedules()?;
        self.recover_bursts()?;
        let mut cut_off = Vec::new();
        for status in [Status::Running, Status::Waiting, Status::Queued] {
            let mut query = RunQuery { status: Some(status), limit: PAGE, ..RunQuery::default() };
            loop {
                let page = list_runs(bus.log(), &query)?;
                let Some(last) = page.last() else { break };
                query.before = Some(last.run);
                cut_off.extend(page.iter().filter(|_| status == Status::Running).map(|stored| stored.run));
                page.into_iter().for_each(|stored| self.track(stored));
            }
        }
        for id in cut_off.into_iter().rev() {
            self.with_run(id, |scheduler, active| {
                for interruption in active.run.interruptions(Timestamp::now()) {
                    scheduler.record(active, Event::Step(interruption));
                }
                scheduler.rearm(active);
            });
        }

        // The facts that commands wrote while no host was running.
        for fact in
            bus.log().scan(Query { after: cursor, before: Some(head + 1), ..Query::default() }, Order::OldestFirst)
        {
            let fact = Arc::new(fact?);
            let handled =
                fact.kind == kinds::RECEIVED && projections::mark(bus.log(), &handled_key(fact.seq))?.is_some();
            if handled {
                self.publisher.execute(projections::set_mark(handled_key(fact.seq), None));
            }
            if fact.is_erased {
                self.cursor.0 = fact.seq;
                continue;
            }
            self.see(Unseen { fact, run: None, compiled: None }, !handled);
        }
        for name in self.slots.keys().cloned().collect::<Vec<_>>() {
            self.fill_slot(&name);
        }
        Ok(())
    }

    /// Runs must come newest first, for the queues to be in order.
    fn track(&mut self, stored: RunSummary) {
        self.runs.insert(stored.run, Tracked::new(stored.seq, stored.status));
        self.running += usize::from(stored.status == Status::Running);
        if self.mode == Mode::Command {
            return;
        }
        if let Some(slot) = stored.slot.map(|name| self.slots.entry(name).or_default()) {
            if stored.status == Status::Queued { slot.queue.push_front(stored.run) } else { slot.holders += 1 }
        }
        match stored.parked.map(|parked| serde_json::from_str(&parked)) {
            Some(Ok(parked)) => self.park(stored.run, parked),
            Some(Err(_)) => self.wake(stored.run),
            None => {}
        }
    }

    /// A command knows only the runs that it has touched.
    pub(super) fn track_stored(&mut self, id: Uuid) {
        if let Ok(Some(stored)) = self.stored(id)
            && !stored.status.has_ended()
        {
            self.track(stored);
        }
    }

    /// A run's row, with all that has happened so far.
    pub(super) fn stored(&mut self, id: Uuid) -> Result<Option<RunSummary>, Error> {
        self.sync()?;
        Ok(runs::find(self.shared.bus.log(), id)?)
    }

    /// Folds a run's facts, from its first.
    pub(super) fn load(&mut self, seq: Seq) -> Result<Box<Active>, Error> {
        let fact = |seq| {
            let fact = self.publisher.get(seq)?;
            unerased(fact.ok_or_else(|| Error::NotFound(format!("fact {seq} is no longer in the log")))?)
        };
        let first = fact(seq)?;
        let header: Header = serde_json::from_str(first.data.text())
            .map_err(|cause| Error::Refused(format!("fact {seq} cannot be read: {cause}")))?;
        let trigger = header.trigger.map(fact).transpose()?;
        let playbook = self.version_of(&header, &first.origin.namespace)?;
        let trigger = match trigger {
            Some(trigger) => trigger,
            None => called_with(header.input.as_ref().unwrap_or(&Value::Null), &playbook, &first)?,
        };

        let mut active = Active::new(Run::new(Arc::new(header), playbook, trigger), &first, self.mode == Mode::Host);
        if active.run.header.file.is_some() {
            active.run.private = self.unseal(seq)?.unwrap_or_default();
            active.run.private.hide_in(&self.shared.secrets);
        }
        if active.has_started {
            active.run.apply(Event::Started, first.time);
        }
        for fact in self.publisher.read(Query { cause: Some(seq), after: seq, ..Query::default() }) {
            let fact = unerased(fact?)?;
            let Some(mut event) = active.run.decode(&fact).map_err(Error::Refused)? else { continue };
            if let Event::Step(StepEvent { attempt, change: Change::Completed { output, .. }, .. }) = &mut event
                && active.run.is_sensitive(attempt.path)
            {
                *output = Arc::new(self.unseal(fact.seq)?.ok_or_else(|| undecryptable(fact.seq))?);
            }
            active.apply(event, fact.time);
        }
        Ok(active)
    }

    /// A run keeps the version that it began with.
    fn version_of(&mut self, header: &Header, namespace: &Arc<str>) -> Result<Arc<Playbook>, Error> {
        let Some(seq) = header.deployed else {
            let yaml = header.file.as_ref().map_or("", |file| &file.yaml);
            return playbook::compile(yaml, &self.shared.verbs).map(Arc::new).map_err(Error::Refused);
        };
        let name = Name { name: header.playbook.clone(), namespace: namespace.clone() };
        let installed =
            self.shared.catalog.read().get(&name).filter(|now| now.seq == seq).map(|now| now.playbook.clone());
        if let Some(playbook) = installed.or_else(|| self.old_versions.get(&seq)?.upgrade()) {
            return Ok(playbook);
        }
        let fact = self
            .publisher
            .get(seq)?
            .ok_or_else(|| Error::NotFound(format!("its version (fact {seq}) is no longer in the log")))?;
        let playbook = Deployment::from_fact(&fact, &self.shared.verbs, None)?.playbook;
        self.old_versions.retain(|_, version| version.strong_count() > 0);
        self.old_versions.insert(seq, Arc::downgrade(&playbook));
        Ok(playbook)
    }

    /// What was encrypted beside a fact, if anything.
    fn unseal<T: DeserializeOwned>(&self, seq: Seq) -> Result<Option<T>, Error> {
        let sql = "SELECT value FROM sensitive_outputs WHERE seq = ?";
        let sealed: Option<Vec<u8>> = self.shared.bus.log().row(sql, [seq], |row| row.get(0))?;
        let open = |sealed: Vec<u8>| serde_json::from_str(&self.shared.secrets.decrypt(&sealed)?).ok();
        sealed.map(|sealed| open(sealed).ok_or_else(|| undecryptable(seq))).transpose()
    }
}

/// A run that went on without one of its facts would repeat what that fact records.
fn unerased(fact: Arc<Fact>) -> Result<Arc<Fact>, Error> {
    match fact.is_erased {
        true => Err(Error::Refused(format!("the run needs fact {}, which was erased", fact.seq))),
        false => Ok(fact),
    }
}

fn undecryptable(seq: Seq) -> Error {
    Error::Refused(format!("the sensitive value of fact {seq} cannot be decrypted with this home's key"))
}
