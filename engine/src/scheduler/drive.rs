//! Taking a run's steps: each decision is recorded or becomes a call, and each answer a fact.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use factline_store::{Data, Draft};
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Scheduler;
use super::lifecycle::Active;
use crate::catalog::Claim;
use crate::run::{Attempt, Change, Decision, Event, StepEvent};
use crate::verb::dispatch::{self, Dispatch};
use crate::{Answer, Bounds, Call, Effect, Environment, Failure, FailureKind, Page, Playbooks, kinds};

/// A run takes this many decisions before it has to share the turn.
const DECISIONS_BEFORE_YIELDING: usize = 8;

impl Scheduler {
    /// Moves a run on until it must wait, or its time is up.
    pub(super) fn drive(&mut self, id: Uuid, until: Instant) {
        let Some(mut active) = self.take_ready(id) else { return };
        for taken in 1.. {
            let now = Timestamp::now();
            match active.run.decide(now, &self.limits) {
                None if active.run.status.has_ended() => break,
                None => return self.rest(active),
                Some(Decision::Call(attempt)) => self.call(&mut active, attempt, now),
                Some(Decision::Record(event)) => {
                    self.before_recording(&mut active, &event);
                    self.record(&mut active, event);
                }
            }
            if taken >= DECISIONS_BEFORE_YIELDING && Instant::now() > until {
                break;
            }
        }
        self.check_in(active);
    }

    fn before_recording(&mut self, active: &mut Active, event: &Event) {
        match event {
            Event::Completed => self.reply_with_result(active),
            // A call that is given up must leave nothing going.
            Event::Step(StepEvent { attempt, change: Change::Failed { .. }, .. }) => {
                active.calls.remove(attempt).inspect(AbortHandle::abort);
                let given_up = active.run.children().filter(|(waiting, _)| waiting == attempt);
                given_up.for_each(|(_, child)| self.cancel_later(child, active.origin.clone()));
            }
            _ => {}
        }
    }

    pub(super) fn context(&self, active: &Active, attempt: Attempt, now: Timestamp) -> Call {
        let run = &active.run;
        let (workspace, folder) = match &run.header.file {
            Some(file) => (Arc::from(&*file.workspace), Arc::from(&*file.folder)),
            None => (self.workspace.clone(), self.workspace.clone()),
        };
        Call {
            run: run.header.run,
            playbook: run.header.playbook.clone(),
            namespace: active.origin.namespace.clone(),
            path: attempt.path.text(&run.playbook),
            attempt: attempt.number,
            now,
            workspace,
            folder,
            limits: self.limits,
            secrets: self.shared.secrets.clone(),
            log: self.shared.bus.log().clone(),
            turns: if attempt.path.tool.is_none() { run.turns(attempt.path).to_vec() } else { Vec::new() },
            servers: BTreeMap::new(),
            environment: Environment(run.private.environment.clone()),
            attachments: active.attachments.clone(),
            playbooks: Playbooks(self.shared.catalog.clone()),
            from_data: run.arguments_from_data(attempt.path),
            bounds: self.bounds(active),
        }
    }

    pub(super) fn bounds(&self, active: &Active) -> Bounds {
        Bounds::new(&self.shared.credentials, &active.run.header.credentials, active.seq)
    }

    fn call(&mut self, active: &mut Active, attempt: Attempt, now: Timestamp) {
        let call = self.context(active, attempt, now);
        if let Some(queue) = active.run.queue_of(attempt.path, &self.shared.verbs).cloned() {
            return self.enqueue(active, attempt, queue, &call);
        }
        match dispatch::prepare(&active.run, attempt, call, &self.shared.verbs, active.sensitive.clone()) {
            Err(failure) => self.answer_at_once(active, attempt, None, Err(failure)),
            Ok(Dispatch { effect: Effect::None, digest, answer, .. }) => {
                let waited = || Err(FailureKind::Internal.because("a verb with no effect waited"));
                self.answer_at_once(active, attempt, Some(digest), answer.now_or_never().unwrap_or_else(waited));
            }
            Ok(dispatch) => self.begin_effect(active, attempt, dispatch),
        }
    }

    /// A step with no effect needs no fact for its start, but every tool call has one.
    pub(super) fn answer_at_once(
        &mut self,
        active: &mut Active,
        attempt: Attempt,
        mut digest: Option<String>,
        answer: Result<Answer, Failure>,
    ) {
        if attempt.path.tool.is_some() {
            let change = Change::Started { repeatable: true };
            self.record(active, Event::Step(StepEvent { attempt, digest: digest.take(), change }));
        }
        self.conclude(active, attempt, digest, answer);
    }

    fn begin_effect(
        &mut self,
        active: &mut Active,
        attempt: Attempt,
        dispatch: Dispatch<impl Future<Output = Result<Answer, Failure>> + Send + 'static>,
    ) {
        let Dispatch { digest, safe_to_repeat, answer, .. } = dispatch;
        let change = Change::Started { repeatable: safe_to_repeat };
        self.record(active, Event::Step(StepEvent { attempt, digest: Some(digest), change }));
        let (abort, registration) = AbortHandle::new_pair();
        active.calls.insert(attempt, abort);
        self.effects += 1;
        let (id, shared, permits, runtime) =
            (active.id(), self.shared.clone(), self.effect_permits.clone(), self.runtime.clone());
        let effect = async move {
            let permitted = async {
                let _permit = permits.acquire().await;
                answer.await
            };
            let answer = Abortable::new(permitted, registration).await.ok();
            shared.tell(move |scheduler| scheduler.effect_ended(id, attempt, answer));
        };
        // The effect begins only when the log can show, after a crash, that it may have.
        self.publisher.after_commit(move || drop(runtime.spawn(effect)));
    }

    fn effect_ended(&mut self, id: Uuid, attempt: Attempt, answer: Option<Result<Answer, Failure>>) {
        self.effects -= 1;
        let Some(answer) = answer else { return };
        self.with_run(id, |scheduler, active| {
            if active.calls.remove(&attempt).is_some() {
                scheduler.conclude(active, attempt, None, answer);
            }
        });
    }

    /// Carries out a verb's answer and records it, in one commit.
    pub(super) fn conclude(
        &mut self,
        active: &mut Active,
        attempt: Attempt,
        digest: Option<String>,
        answer: Result<Answer, Failure>,
    ) {
        let now = Timestamp::now();
        let event = answer.and_then(|answer| self.carry_out(active, attempt, answer, now));
        let event = event.unwrap_or_else(|failure| active.run.failed(attempt, failure, now));
        let wait = if let Change::Waiting { wait, .. } = &event.change { Some(wait.clone()) } else { None };
        self.record(active, Event::Step(StepEvent { digest, ..event }));
        if let Some(wait) = wait.filter(|_| active.run.waits().any(|(waiting, _)| waiting == attempt)) {
            self.begin_wait(active, attempt, &wait);
        }
    }

    fn carry_out(
        &mut self,
        active: &mut Active,
        attempt: Attempt,
        answer: Answer,
        now: Timestamp,
    ) -> Result<StepEvent, Failure> {
        let output = match answer {
            Answer::Done(output) => output,
            Answer::Wait(wait) => return Ok(active.run.waiting(attempt, wait, now)),
            Answer::Run { playbook, input } => {
                let wait = self.start_child(active, attempt, &playbook, input)?;
                return Ok(active.run.waiting(attempt, wait, now));
            }
            Answer::Emit { kind, data } => {
                kinds::check_app_type(&kind).map_err(|cause| FailureKind::Arguments.because(cause))?;
                let draft = Draft { kind: kind.into(), origin: active.origin.clone(), data: Data::from_value(data)? };
                json!({"seq": self.append_from(active, draft)})
            }
            Answer::Publish(page, output) => {
                self.publish_page(active, &page)?;
                output
            }
            Answer::Reply(reply, mut output) => {
                let delivered = self.reply_from(active, &reply)?;
                if let Some(flag) = output.pointer_mut("/body/delivered") {
                    *flag = Value::Bool(delivered);
                }
                return Ok(Change::Completed { output: Arc::new(output), reply: Some(reply) }.of(attempt));
            }
        };
        Ok(Change::completed(output).of(attempt))
    }

    pub(super) fn append_from(&mut self, active: &Active, draft: Draft) -> factline_store::Seq {
        self.append_unseen(draft, Some(active.run.header.clone()), None).seq
    }

    fn publish_page(&mut self, active: &Active, page: &Page) -> Result<(), Failure> {
        let namespace = &active.origin.namespace;
        let owner = match self.page_owners.get(&page.name) {
            Some(owner) => Some(owner.clone()),
            None => self
                .shared
                .bus
                .log()
                .row("SELECT namespace FROM pages WHERE name = ?", [&page.name], |row| row.get(0))?,
        };
        // A name that is worked out at run time has not met the claims that a deploy checks.
        let claimant = || {
            let catalog = self.shared.catalog.read();
            catalog.holders(&Claim::Page(page.name.clone())).first().map(|holder| holder.name.namespace.clone())
        };
        if let Some(owner) = owner.or_else(claimant).filter(|owner| owner != namespace) {
            return Err(FailureKind::Denied
                .because(format!("page `{}` belongs to namespace `{owner}`; choose another name", page.name)));
        }
        self.append_from(active, Draft::new(kinds::PAGE_PUBLISHED, active.origin.clone(), page)?);
        self.page_owners.insert(page.name.clone(), namespace.clone());
        Ok(())
    }
}
