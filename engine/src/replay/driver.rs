//! Takes one run to its end, as the scheduler would, with a [`World`] in place of everything outside.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::stage::Stage;
use super::world::{Arrival, Asked, News, StandIn, World};
use crate::expr::TriggerScope;
use crate::run::{Attempt, Cause, Change, Decision, Event, Run, StepEvent};
use crate::scheduler::LONGEST_KEY;
use crate::verb::dispatch::{self, Order};
use crate::{Answer, Call, Effect, Failure, FailureKind, Masker, Status, Wait, kinds};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    /// The run has ended, or waits for something that does not come.
    AtRest,
    Unanswered,
    /// It passed a bound of the replay.
    Exhausted,
}

type Ticketed = (Attempt, usize);

pub(super) struct Replay<'s, W> {
    pub run: Run,
    pub world: W,
    /// No timer fires after this.
    pub horizon: Timestamp,
    stage: &'s Stage<'s>,
    now: Timestamp,
    queue: BTreeMap<(Timestamp, usize, usize), (News, Option<Ticketed>)>,
    /// The ticket of each call under way. News under another ticket is stale.
    open: HashMap<Attempt, usize>,
    tickets: usize,
    sensitive: Option<Arc<Masker>>,
}

impl<'s, W: World> Replay<'s, W> {
    pub fn new(stage: &'s Stage<'s>, run: Run, world: W, now: Timestamp) -> Self {
        let (queue, open) = Default::default();
        Self { run, world, horizon: Timestamp::MAX, stage, now, queue, open, tickets: 0, sensitive: None }
    }

    /// `fault` is that of its trigger.
    pub fn start(&mut self, fault: Option<Failure>) {
        self.run.apply(Event::Started, self.now);
        let of_key = || {
            let key = &self.run.playbook.concurrency.as_ref()?.key;
            let failure = key.evaluate(&TriggerScope(&self.run.trigger), LONGEST_KEY).err()?;
            Some(Failure { message: format!("concurrency key: {failure}"), ..failure })
        };
        if let Some(Failure { kind, message, .. }) = fault.or_else(of_key) {
            self.record(Event::Failed(Cause { step: None, kind, error: format!("trigger: {message}") }));
        }
    }

    pub fn expect(&mut self, Arrival { time, position, news }: Arrival, call: Option<Ticketed>) {
        self.tickets += 1;
        self.queue.insert((time, position, self.tickets), (news, call));
    }

    pub fn play(&mut self, most_moves: usize) -> Stop {
        for _ in 0..most_moves {
            let (cue, next) = (self.world.cue(), self.queue.first_key_value().map(|(key, _)| *key));
            let is_cued = cue.zip(next).is_some_and(|(cue, (_, position, _))| cue.position == position);
            let is_preempted = cue.is_some_and(|cue| cue.preempts && cue.due.is_none());
            if self.stage.is_out_of_time() {
                break;
            } else if is_preempted && !is_cued {
                return Stop::AtRest;
            }
            self.now = self.now.max(cue.filter(|cue| cue.preempts).and_then(|cue| cue.due).unwrap_or(self.now));
            match (!is_preempted).then(|| self.run.decide(self.now, self.stage.limits())).flatten() {
                Some(Decision::Record(event)) => self.record(event),
                Some(Decision::Call(attempt)) => match self.call(attempt) {
                    Ok(Some(())) => {}
                    Ok(None) => return Stop::Unanswered,
                    Err(failure) => self.conclude(attempt, None, News::Failure(failure)),
                },
                None if is_cued => self.deliver(),
                None => {
                    let is_ahead = |time: &Timestamp| *time > self.now && *time <= self.horizon;
                    let timers = [cue.and_then(|cue| cue.due), cue.map(|cue| cue.time), self.run.wake_at()];
                    let timer = timers.into_iter().flatten().find(is_ahead);
                    match (next, timer) {
                        (Some((time, ..)), _) if timer.is_none_or(|timer| time < timer) => self.deliver(),
                        (_, Some(timer)) => self.now = timer,
                        (_, None) => return Stop::AtRest,
                    }
                }
            }
        }
        Stop::Exhausted
    }

    /// None if the world has no answer.
    fn call(&mut self, attempt: Attempt) -> Result<Option<()>, Failure> {
        self.world.admit(&self.run, attempt)?;
        let step = &self.run.playbook.steps[attempt.path.step];
        let (contract, uses_secrets) = (step.verb.contract, step.uses_secrets);
        let call = Call { run: self.run.header.run, now: self.now, ..self.stage.blank.clone() };
        if contract.effect == Effect::None && attempt.path.tool.is_none() {
            let dispatch = dispatch::prepare(&self.run, attempt, call, self.stage.verbs, self.sensitive.clone())?;
            let asked = Asked { attempt, verb: contract.name, digest: &dispatch.digest, now: self.now };
            if let Some(stand_in) = self.world.answer_of_worker(&self.run, &asked) {
                self.begin(attempt, dispatch.digest, stand_in.opening.clone(), stand_in);
                return Ok(Some(()));
            }
            let answer = match contract.prints {
                true => Some(Ok(Answer::Done(json!({})))),
                false => dispatch.answer.now_or_never(),
            };
            return Ok(answer.and_then(|answer| self.carry_out(attempt, contract.name, dispatch.digest, answer)));
        }

        let order = Order::of(&self.run, attempt, &call, self.stage.verbs);
        let Order { verb, arguments, digest, .. } = match order {
            Err(failure) if attempt.path.tool.is_some() => {
                self.record(Event::Step(Change::Started { repeatable: true }.of(attempt)));
                return Err(failure);
            }
            order => order?,
        };
        // A secret's name may not fit where its value would.
        if !uses_secrets && attempt.path.tool.is_none() {
            verb.verb.prepare(arguments, call)?;
        }
        let asked = Asked { attempt, verb: verb.contract.name, digest: &digest, now: self.now };
        let stand_in = self.world.answer(&self.run, &asked);
        Ok(stand_in.map(|it| self.begin(attempt, digest, it.opening.clone(), it)))
    }

    /// Does what the scheduler would with the answer of a verb that has no effect.
    fn carry_out(
        &mut self,
        attempt: Attempt,
        verb: &'static str,
        digest: String,
        answer: Result<Answer, Failure>,
    ) -> Option<()> {
        let asked = Asked { attempt, verb, digest: &digest, now: self.now };
        // These need nothing from outside. A recording knows their output better, if there is one.
        let mut known_or = |output: Value| {
            let known = self.world.answer(&self.run, &asked).and_then(|mut it| it.arrivals.pop());
            known.map_or_else(|| News::Output(Arc::new(output)), |arrival| arrival.news)
        };
        let news = match answer {
            Err(failure) => News::Failure(failure),
            Ok(Answer::Done(output)) => News::Output(Arc::new(output)),
            Ok(Answer::Emit { kind, .. }) => match kinds::check_app_type(&kind) {
                Ok(()) => known_or(json!({"seq": 0})),
                Err(cause) => News::Failure(FailureKind::Arguments.because(cause)),
            },
            Ok(Answer::Publish(_, output)) => known_or(output),
            Ok(Answer::Reply(reply, output)) => match known_or(output) {
                News::Output(output) => {
                    let change = Change::Completed { output, reply: Some(reply) };
                    self.record(Event::Step(StepEvent { attempt, digest: Some(digest), change }));
                    return Some(());
                }
                other => other,
            },
            Ok(Answer::Wait(wait @ Wait::Sleep { .. })) => News::Wait(wait),
            Ok(Answer::Wait(wait)) => return self.wait(&asked, wait),
            Ok(Answer::Run { .. }) => return self.wait(&asked, Wait::Run { run: Uuid::nil() }),
        };
        self.conclude(attempt, Some(digest), news);
        Some(())
    }

    fn wait(&mut self, asked: &Asked, wait: Wait) -> Option<()> {
        let stand_in = self.world.answer(&self.run, asked)?;
        // The world says whether a wait times out.
        self.begin(asked.attempt, asked.digest.to_owned(), Change::Waiting { wait, deadline: None }, stand_in);
        Some(())
    }

    fn begin(&mut self, attempt: Attempt, digest: String, change: Change, stand_in: StandIn) {
        self.record_at(Event::Step(StepEvent { attempt, digest: Some(digest), change }), stand_in.began);
        self.tickets += 1;
        let ticket = self.tickets;
        self.open.insert(attempt, ticket);
        stand_in.arrivals.into_iter().for_each(|arrival| self.expect(arrival, Some((attempt, ticket))));
    }

    fn deliver(&mut self) {
        let Some(((time, ..), (news, call))) = self.queue.pop_first() else { return };
        if call.is_some_and(|(attempt, ticket)| self.open.get(&attempt) != Some(&ticket)) {
            return;
        }
        self.now = self.now.max(time);
        match (news, call) {
            (News::Resume, _) if self.run.status == Status::Failed => self.record(Event::Resumed),
            _ if self.run.status.has_ended() => {}
            (News::Cancel, _) => self.record(Event::Cancelled),
            (news, Some((attempt, _))) => self.conclude(attempt, None, news),
            (_, None) => {}
        }
    }

    fn conclude(&mut self, attempt: Attempt, digest: Option<String>, news: News) {
        let event = match news {
            News::Output(output) => Change::Completed { output, reply: None }.of(attempt),
            News::Wait(wait) => self.run.waiting(attempt, wait, self.now),
            News::Failure(failure) => {
                let cut_off =
                    self.run.interruption(attempt, self.now).filter(|_| failure.kind == FailureKind::Interrupted);
                cut_off.unwrap_or_else(|| self.run.failed(attempt, failure, self.now))
            }
            News::OfWorker(change) => change.of(attempt),
            News::Cancel | News::Resume => return,
        };
        self.record(Event::Step(StepEvent { digest, ..event }));
    }

    fn record(&mut self, event: Event) {
        self.record_at(event, self.now);
    }

    fn record_at(&mut self, mut event: Event, earliest: Timestamp) {
        if let Event::Step(StepEvent { attempt, change, .. }) = &mut event {
            if let (Change::Failed { failure, .. }, Some(masker)) = (&mut *change, &self.sensitive) {
                masker.mask_text(&mut failure.message);
            }
            if matches!(change, Change::Completed { .. } | Change::Failed { .. }) {
                self.open.remove(attempt);
            }
        }
        self.now = self.now.max(self.world.observe(&self.run, &mut event).unwrap_or(self.now));
        self.run.apply_masking(event, self.now.max(earliest), &mut self.sensitive);
    }
}
