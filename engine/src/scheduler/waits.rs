//! What runs wait for, other than time: facts, people and other runs. And what people do to runs.

use std::sync::Arc;

use factline_store::{Draft, Fact, Origin, Query};
use serde_json::{Value, json};
use uuid::Uuid;

use super::lifecycle::{Active, Tracked};
use super::pass::is_loop;
use super::restore::is_held;
use super::{Launch, Outcome, Scheduler};
use crate::lineage::lineage;
use crate::pattern::Pattern;
use crate::projections::approvals;
use crate::run::{Attempt, Event, Parent, Run};
use crate::{Answer, Ask, Error, Failure, FailureKind, Status, Verdict, Wait, kinds};

fn pattern(wait: &Wait) -> Option<Pattern> {
    if let Wait::Event { events, filter } = wait { Some(Pattern::new(events.clone(), filter)) } else { None }
}

pub(super) fn patterns(run: &Run) -> Vec<Pattern> {
    run.waits().filter_map(|(_, wait)| pattern(wait)).collect()
}

impl Scheduler {
    pub(super) fn begin_wait(&mut self, active: &mut Active, attempt: Attempt, wait: &Wait) {
        self.ask_person(active, attempt, wait);
        pattern(wait).into_iter().for_each(|pattern| self.await_fact(active, attempt, pattern));
    }

    fn ask_person(&mut self, active: &mut Active, attempt: Attempt, wait: &Wait) {
        let Wait::Approval { message, approvers, ask } = wait else { return };
        let mut data = about_call(&active.run, attempt);
        (data["message"], data["approvers"], data["ask"]) = (json!(message), json!(approvers), json!(ask));
        if let Ok(draft) = Draft::new(kinds::APPROVAL_REQUESTED, active.origin.clone(), &data) {
            let (requested, path) = (self.append_from(active, draft), attempt.path.text(&active.run.playbook));
            self.publisher.execute(approvals::open(requested, active.id(), path, attempt.number));
        }
    }

    /// Looks again for what a run's waits are after, which may have come while it was not looking.
    pub(super) fn rearm(&mut self, active: &mut Active) {
        let awaited: Vec<_> =
            active.run.waits().filter_map(|(attempt, wait)| Some((attempt, pattern(wait)?))).collect();
        awaited.into_iter().for_each(|(attempt, pattern)| self.await_fact(active, attempt, pattern));
        active.run.queued_calls().for_each(|attempt| self.file_queued(active, attempt));
    }

    fn await_fact(&mut self, active: &mut Active, attempt: Attempt, pattern: Pattern) {
        let since_start =
            self.publisher.read(Query { kinds: pattern.events.clone(), after: active.seq, ..Query::default() });
        let bounds = self.bounds(active);
        let is_wanted = |fact: &Fact| {
            pattern.matches(fact) && bounds.sees(fact) && !active.run.has_consumed(attempt.path.step, fact.seq)
        };
        let early = since_start.into_iter().find(|fact| fact.as_ref().map_or(true, |fact| is_wanted(fact)));
        if let Some(early) = early {
            return self.conclude(
                active,
                attempt,
                None,
                early.map(|fact| Answer::Done(fact.flattened())).map_err(Failure::from),
            );
        }
        if let Some(tracked) = self.runs.get_mut(&active.id()) {
            self.waits.insert(&pattern, &active.id());
            tracked.parked.patterns.push(pattern);
        }
    }

    pub(super) fn end_waits(&mut self, fact: &Arc<Fact>) {
        for id in self.waits.candidates(fact) {
            let is_awaited = |tracked: &Tracked| {
                fact.seq > tracked.seq && tracked.parked.patterns.iter().any(|one| one.matches(fact))
            };
            if !self.runs.get(&id).is_some_and(is_awaited) {
                continue;
            }
            self.with_run(id, |scheduler, active| {
                if !scheduler.bounds(active).sees(fact) {
                    return;
                }
                let matches = |(attempt, wait)| pattern(wait).filter(|pattern| pattern.matches(fact)).map(|_| attempt);
                for attempt in active.run.waits().filter_map(matches).collect::<Vec<_>>() {
                    if !active.run.has_consumed(attempt.path.step, fact.seq) {
                        scheduler.conclude(active, attempt, None, Ok(Answer::Done(fact.flattened())));
                    }
                }
            });
        }
    }

    pub(super) fn start_child(
        &mut self,
        active: &Active,
        attempt: Attempt,
        name: &str,
        input: Value,
    ) -> Result<Wait, Failure> {
        let playbooks = crate::Playbooks(self.shared.catalog.clone());
        let deployment = playbooks.find(name, &active.origin.namespace, &self.bounds(active))?;
        let ancestors = lineage(&active.run.header, &active.origin.namespace);
        // A file that is only being run may call the deployed playbook of its own name.
        if is_loop(&deployment, &ancestors[..ancestors.len() - usize::from(active.run.header.file.is_some())]) {
            let chain = ancestors.join(" -> ");
            return Err(FailureKind::Denied.because(format!("calling {} would make a loop: {chain}", deployment.name)));
        }
        let parent = Parent { run: active.id(), path: attempt.path.text(&active.run.playbook) };
        let launch = Launch { ancestors, ..Launch::called(&deployment, input, active.origin.clone(), Some(parent)) };
        Ok(Wait::Run { run: self.start(launch.within(&active.run.header.credentials))? })
    }

    pub(super) fn child_ended(&mut self, parent: Uuid, outcome: Outcome) {
        self.with_run(parent, |scheduler, active| scheduler.take_result(active, outcome));
    }

    fn take_result(&mut self, active: &mut Active, child: Outcome) {
        let Some((attempt, _)) = active.run.children().find(|(_, run)| *run == child.run) else { return };
        let answer = match child.status {
            Status::Completed => Ok(Answer::Done(child.result)),
            _ => Err(FailureKind::Failed.because(child)),
        };
        self.conclude(active, attempt, None, answer);
    }

    pub(super) fn cancel_later(&mut self, id: Uuid, origin: Origin) {
        self.errands.push_back(Box::new(move |scheduler| _ = scheduler.cancel_if_live(id, origin)));
    }

    fn cancel_if_live(&mut self, id: Uuid, by: Origin) -> Option<()> {
        self.with_run(id, |scheduler, active| scheduler.record_as(active, Event::Cancelled, on_behalf(active, by)))
    }

    pub fn cancel(&mut self, id: Uuid, by: Origin) -> Result<(), Error> {
        self.cancel_if_live(id, by).ok_or_else(|| self.not_live(id))
    }

    pub fn resume(&mut self, id: Uuid, by: Origin) -> Result<(), Error> {
        let stored = self.stored(id)?.ok_or_else(|| unknown_run(id))?;
        if stored.status != Status::Failed {
            return Err(Error::Refused(format!(
                "run {id} is {}; only a failed run can be resumed",
                stored.status.as_str()
            )));
        }
        if self.shared.bus.log().is_pruned(stored.seq)? {
            return Err(unknown_run(id));
        }
        let mut active = self.load(stored.seq)?;
        let (mut ended_children, mut held_children) = (Vec::new(), Vec::new());
        for (_, child) in active.run.children().collect::<Vec<_>>() {
            if let Some(stored) = self.stored(child)?.filter(|stored| stored.status.has_ended()) {
                let run = self.load(stored.seq)?.run;
                if is_held(&run) { held_children.push(child) } else { ended_children.push(Outcome::of(&run)) }
            }
        }
        if !self.retake_slot(&active.run) {
            return Err(Error::Refused(format!(
                "other runs fill the `concurrency` limit of run {id}; resume it when one has ended"
            )));
        }
        (active.is_driven, active.has_started) = (true, true);
        self.runs.insert(id, Tracked::new(stored.seq, Status::Failed));
        let origin = on_behalf(&active, by.clone());
        self.record_as(&mut active, Event::Resumed, origin);
        // The failure took the run's other open questions off the list.
        let waits: Vec<_> = active.run.waits().map(|(attempt, wait)| (attempt, wait.clone())).collect();
        waits.iter().for_each(|(attempt, wait)| self.ask_person(&mut active, *attempt, wait));
        self.rearm(&mut active);
        ended_children.into_iter().for_each(|child| self.take_result(&mut active, child));
        self.check_in(active);
        for child in held_children {
            if let Err(cause) = self.resume(child, by.clone()) {
                tracing::warn!("run {id} waits for run {child}, which is still held: {cause}");
            }
        }
        Ok(())
    }

    /// Decides a run's oldest pending approval, or that of one step. Returns the call's path.
    pub fn decide(&mut self, id: Uuid, verdict: Verdict, by: Origin) -> Result<String, Error> {
        let decide = |scheduler: &mut Self, active: &mut Active| {
            let playbook = active.run.playbook.clone();
            let is_meant = |attempt: &Attempt| {
                verdict.step.as_ref().is_none_or(|step| {
                    *step == attempt.path.text(&playbook) || **step == *playbook.steps[attempt.path.step].id
                })
            };
            let pending = active.run.waits().find_map(|(attempt, wait)| match wait {
                Wait::Approval { approvers, ask, .. } if is_meant(&attempt) => Some((attempt, approvers, *ask)),
                _ => None,
            });
            let (attempt, approvers, ask) =
                pending.ok_or_else(|| Error::Refused(format!("run {id} is not waiting for such an approval")))?;
            let (actor, Verdict { approved, comment, .. }) = (by.actor.clone(), &verdict);
            if !approvers.is_empty() && !approvers.iter().any(|name| **name == *actor) {
                return Err(Error::Refused(format!(
                    "{actor} may not decide this; its approvers are {}",
                    approvers.join(", ")
                )));
            }
            if ask == Ask::Text && *approved && comment.is_none() {
                return Err(Error::Refused(format!("run {id} asks for text; give your answer with --comment")));
            }
            let mut data = about_call(&active.run, attempt);
            (data["approved"], data["by"], data["comment"]) = (json!(approved), json!(actor), json!(comment));
            scheduler.append_from(active, Draft::new(kinds::APPROVAL_DECIDED, on_behalf(active, by), &data)?);
            scheduler.conclude(active, attempt, None, answer_of(ask, &verdict, &actor).map(Answer::Done));
            Ok(attempt.path.text(&playbook))
        };
        self.with_run(id, decide).unwrap_or_else(|| Err(self.not_live(id)))
    }

    fn not_live(&mut self, id: Uuid) -> Error {
        match self.stored(id) {
            Ok(Some(stored)) => Error::Refused(format!("run {id} has already ended: it is {}", stored.status.as_str())),
            Ok(None) => unknown_run(id),
            Err(error) => error,
        }
    }
}

fn answer_of(ask: Ask, Verdict { approved, comment, .. }: &Verdict, by: &str) -> Result<Value, Failure> {
    match (ask, approved) {
        (Ask::Gate, true) => Ok(json!({"by": by, "comment": comment})),
        (Ask::Text, true) => Ok(json!({"text": comment, "by": by})),
        (Ask::Decision, _) => {
            let decision = if *approved { "approved" } else { "rejected" };
            Ok(json!({"decision": decision, "feedback": comment.as_deref().unwrap_or_default(), "by": by}))
        }
        (_, false) => {
            let reason = comment.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
            Err(FailureKind::Rejected.because(format!("rejected by {by}{reason}")))
        }
    }
}

pub(super) fn unknown_run(id: Uuid) -> Error {
    Error::NotFound(format!("there is no run {id}; `factline runs` lists them"))
}

/// Someone else's act, filed with the run's own facts.
fn on_behalf(active: &Active, by: Origin) -> Origin {
    Origin { source: by.source, actor: by.actor, ..active.origin.clone() }
}

fn about_call(run: &Run, attempt: Attempt) -> Value {
    let (step, path) = (&run.playbook.steps[attempt.path.step].id, attempt.path.text(&run.playbook));
    json!({"run": run.header.run, "playbook": run.header.playbook, "step": step, "path": path})
}
