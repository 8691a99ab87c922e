//! Starting runs, at once or in their turn under `concurrency`.

use std::collections::VecDeque;
use std::sync::Arc;

use factline_store::{Chain, Data, Draft, Fact, Origin, Source, scalar_text, statement};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::Scheduler;
use super::lifecycle::{Active, Tracked};
use crate::expr::TriggerScope;
use crate::run::{Cause, Event, Header, Parent, Private, Run};
use crate::{Deployment, Failure, FileRun, Playbook, Status, kinds};

pub(crate) const LONGEST_KEY: usize = 4096;

/// The runs that share one `concurrency` key.
#[derive(Default)]
pub(super) struct Slot {
    pub holders: usize,
    pub queue: VecDeque<Uuid>,
}

pub(crate) struct Launch {
    pub playbook: Arc<Playbook>,
    pub header: Header,
    /// Of its first fact.
    pub origin: Origin,
    pub trigger: Option<Arc<Fact>>,
    pub ancestors: Vec<Arc<str>>,
    /// Why it must fail before its first step.
    pub fault: Option<Failure>,
    pub private: Option<Private>,
}

impl Launch {
    /// A run that a fact sets off.
    pub fn on(deployment: &Deployment, trigger: Arc<Fact>) -> Self {
        let origin = acting(&deployment.name.name, trigger.origin.clone().caused_by(trigger.seq));
        let mut launch = Self::deployed(deployment, origin);
        (launch.header.trigger, launch.trigger) = (Some(trigger.seq), Some(trigger));
        launch
    }

    /// A run that someone asks for, or another run does.
    pub fn called(deployment: &Deployment, input: Value, origin: Origin, parent: Option<Parent>) -> Self {
        let mut launch = Self::deployed(deployment, origin);
        (launch.header.input, launch.header.parent) = (Some(input), parent);
        launch
    }

    pub fn of_file(playbook: Arc<Playbook>, file: FileRun, input: Value, origin: Origin) -> Self {
        let header =
            Header { playbook: playbook.name.clone(), input: Some(input), file: Some(file), ..Header::default() };
        Self { playbook, header, origin, trigger: None, ancestors: Vec::new(), fault: None, private: None }
    }

    /// Holds the run to these builders' grants too, so that none gets more by calling another's playbook.
    pub fn within(mut self, credentials: &[Arc<str>]) -> Self {
        self.header.credentials.extend_from_slice(credentials);
        self.header.credentials.sort_unstable();
        self.header.credentials.dedup();
        self
    }

    fn deployed(deployment: &Deployment, origin: Origin) -> Self {
        let Deployment { name, version, playbook, seq, credential, .. } = deployment;
        let (deployed, credentials) = (Some(*seq), credential.iter().cloned().collect());
        let header =
            Header { playbook: name.name.clone(), version: *version, deployed, credentials, ..Header::default() };
        let origin = origin.in_namespace(name.namespace.clone());
        Self {
            playbook: playbook.clone(),
            header,
            origin,
            trigger: None,
            ancestors: Vec::new(),
            fault: None,
            private: None,
        }
    }
}

pub(super) fn acting(playbook: &str, origin: Origin) -> Origin {
    Origin { source: Source::Playbook, actor: format!("playbook:{playbook}").into(), ..origin }
}

/// What `trigger` is for a called run: its input as `body`, inside what its own trigger would bring.
pub(crate) fn called_with(input: &Value, playbook: &Playbook, first: &Fact) -> factline_store::Result<Arc<Fact>> {
    let mut data = Map::new();
    if let Some(pattern) = playbook.request_pattern() {
        let first_allowed = |path| pattern.allowed(path).and_then(<[String]>::first).map(String::as_str);
        let (route, method) =
            (first_allowed("route").unwrap_or(&playbook.name), first_allowed("method").unwrap_or("POST"));
        data.extend(
            [("route", json!(route)), ("method", json!(method)), ("query", json!({})), ("headers", json!({}))]
                .map(|(k, v)| (k.into(), v)),
        );
    } else if let (Some(_), Value::Object(fields)) = (&playbook.trigger, input) {
        data.clone_from(fields);
    }
    if playbook.schedule().is_some() {
        data.entry("scheduled_for").or_insert_with(|| json!(first.time));
        data.entry("playbook").or_insert_with(|| json!(playbook.name));
    }
    data.entry("body").or_insert_with(|| input.clone());
    Ok(Arc::new(first.with_data(Data::from_value(data.into())?)))
}

impl Scheduler {
    /// Appends a run's first fact. Its steps are taken later in the turn.
    pub fn start(&mut self, launch: Launch) -> factline_store::Result<Uuid> {
        let Launch { playbook, mut header, origin, trigger, ancestors, mut fault, private } = launch;
        (header.run, header.ancestors) = (Uuid::now_v7(), ancestors);
        let trigger_given = |first: &Fact, header: &Header| match &trigger {
            Some(trigger) => Ok(playbook.view_of(trigger.clone())),
            None => called_with(header.input.as_ref().unwrap_or(&Value::Null), &playbook, first),
        };

        let mut must_queue = false;
        if let Some(concurrency) = playbook.concurrency.as_ref().filter(|_| fault.is_none()) {
            // The key goes into the first fact, so it is worked out on a likeness of that fact.
            let likeness =
                Chain::after(None).link(Draft::new(kinds::RUN_STARTED, origin.clone(), &())?, Timestamp::now());
            match concurrency.key.evaluate(&TriggerScope(&*trigger_given(&likeness, &header)?), LONGEST_KEY) {
                Err(failure) => fault = Some(Failure { message: format!("concurrency key: {failure}"), ..failure }),
                Ok(key) => {
                    let name = format!("{}/{}:{}", origin.namespace, playbook.name, scalar_text(&key));
                    must_queue = self
                        .slots
                        .get(&name)
                        .is_some_and(|slot| slot.holders >= concurrency.limit || !slot.queue.is_empty());
                    header.slot = Some(name);
                }
            }
        }

        let draft = Draft::new(if must_queue { kinds::RUN_QUEUED } else { kinds::RUN_STARTED }, origin, &header)?;
        let (id, header) = (header.run, Arc::new(header));
        let first = self.append_unseen(draft, Some(header.clone()), None);
        let trigger = trigger_given(&first, &header).unwrap_or_else(|_| first.clone());
        let mut active = Active::new(Run::new(header.clone(), playbook, trigger), &first, true);
        if let Some(private) = private {
            let sealed = self.shared.secrets.encrypt(&json!(private).to_string());
            self.publisher.execute(statement!("REPLACE INTO sensitive_outputs VALUES (?, ?)", first.seq, sealed));
            active.run.private = private;
        }
        if !must_queue {
            active.run.apply(Event::Started, first.time);
        }
        if let Some(slot) = header.slot.clone().map(|name| self.slots.entry(name).or_default()) {
            if must_queue { slot.queue.push_back(id) } else { slot.holders += 1 }
        }
        self.runs.insert(id, Tracked::new(first.seq, Status::Queued));
        self.tell_caller_of_start(&active);
        if let Some(Failure { kind, mut message, .. }) = fault {
            self.shared.secrets.masker().mask_text(&mut message);
            self.record(&mut active, Event::Failed(Cause { step: None, kind, error: format!("trigger: {message}") }));
        }
        self.check_in(active);
        Ok(id)
    }

    pub(super) fn leave_slot(&mut self, name: &str, run: Uuid, was_queued: bool) {
        let Some(slot) = self.slots.get_mut(name) else { return };
        if was_queued {
            slot.queue.retain(|queued| *queued != run)
        } else {
            slot.holders = slot.holders.saturating_sub(1)
        }
        let name = name.to_owned();
        self.errands.push_back(Box::new(move |scheduler| scheduler.fill_slot(&name)));
    }

    /// Starts queued runs, in order, while there is room.
    pub(super) fn fill_slot(&mut self, name: &str) {
        while let Some((holders, &next)) =
            self.slots.get(name).and_then(|slot| Some((slot.holders, slot.queue.front()?)))
        {
            let has_room = self.with_run(next, |scheduler, active| {
                let has_room =
                    active.run.playbook.concurrency.as_ref().is_none_or(|concurrency| holders < concurrency.limit);
                if has_room {
                    scheduler.record(active, Event::Started);
                }
                has_room
            });
            let Some(slot) = self.slots.get_mut(name).filter(|_| has_room != Some(false)) else { return };
            slot.queue.pop_front_if(|queued| *queued == next);
            slot.holders += usize::from(has_room.is_some());
        }
        if self.slots.get(name).is_some_and(|slot| slot.holders == 0) {
            self.slots.remove(name);
        }
    }

    /// Takes a place for a run that is resumed, if one is free.
    pub(super) fn retake_slot(&mut self, run: &Run) -> bool {
        let Some((name, concurrency)) = run.header.slot.clone().zip(run.playbook.concurrency.as_ref()) else {
            return true;
        };
        let slot = self.slots.entry(name).or_default();
        let is_free = slot.holders < concurrency.limit;
        slot.holders += usize::from(is_free);
        is_free
    }
}
