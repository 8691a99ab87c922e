//! Steps on workers. A call waits in its queue like any other wait, and the log decides which worker
//! gets it. So it does no harm if a ticket is delivered twice, or an answer comes late.

use std::sync::Arc;

use jiff::Timestamp;

use super::Scheduler;
use super::lifecycle::Active;
use crate::projections::queued::{self, Ticket};
use crate::run::{Attempt, Change, Event, Path};
use crate::verb::dispatch::{Order, Screen};
use crate::{Answer, Call, Effect, Error, Failure, FailureKind, Job, Wait};

/// How a ticket stands for the worker that asks.
enum Standing {
    OnOffer(Attempt),
    Held(Attempt),
    Void,
}

impl Scheduler {
    pub(super) fn enqueue(&mut self, active: &mut Active, attempt: Attempt, queue: Arc<str>, call: &Call) {
        let order = Order::of(&active.run, attempt, call, &self.shared.verbs).and_then(|order| {
            let cause = format!("queue `{queue}` needs a broker; set `[nats] url` in application.toml");
            self.shared.policy.read().has_broker.then_some(order).ok_or(FailureKind::Denied.because(cause))
        });
        match order {
            Ok(order) => self.conclude(active, attempt, Some(order.digest), Ok(Answer::Wait(Wait::Queue(queue)))),
            Err(failure) => self.answer_at_once(active, attempt, None, Err(failure)),
        }
    }

    /// Brings a call's row in line with the run.
    pub(super) fn file_queued(&mut self, Active { run, .. }: &Active, attempt: Attempt) {
        let Some(queue) = &run.playbook.steps[attempt.path.step].queue else { return };
        let ticket = Ticket { run: run.header.run, path: attempt.path.text(&run.playbook), attempt: attempt.number };
        let (worker, is_on_offer) = (run.worker_of(attempt), run.is_on_offer(attempt));
        self.publisher.execute(match is_on_offer || worker.is_some() {
            true => queued::save(ticket, queue, worker),
            false => queued::remove(&ticket),
        });
        if is_on_offer {
            let shared = self.shared.clone();
            self.publisher.after_commit(move || shared.queued.notify_one());
        }
    }

    fn standing(&mut self, ticket: &Ticket, worker: Option<&str>) -> Result<Standing, Error> {
        let look = |_: &Self, Active { run, is_driven, .. }: &Active| {
            if !is_driven {
                return Err(Error::Unavailable("no host is running".into()));
            }
            let attempt = Path::parse(&ticket.path, &run.playbook).map(|path| Attempt { path, number: ticket.attempt });
            Ok(attempt.and_then(|attempt| match run.worker_of(attempt) {
                Some(holder) if Some(&**holder) == worker => Some(Standing::Held(attempt)),
                Some(_) => Some(Standing::Void),
                None => run.is_on_offer(attempt).then_some(Standing::OnOffer(attempt)),
            }))
        };
        let standing = self.look_at_run(ticket.run, look).transpose()?.flatten();
        Ok(standing.unwrap_or_else(|| {
            // A failure elsewhere in the run took it off offer. A resume files it again.
            self.publisher.execute(queued::remove(ticket));
            Standing::Void
        }))
    }

    /// The grants are checked anew, as they may have changed while it waited.
    pub fn job(&mut self, ticket: &Ticket) -> Result<Option<Job>, Error> {
        let Standing::OnOffer(attempt) = self.standing(ticket, None)? else { return Ok(None) };
        let job = |scheduler: &Self, active: &Active| {
            Job::of(&active.run, attempt, scheduler.context(active, attempt, Timestamp::now()), &scheduler.shared.verbs)
        };
        self.look_at_run(ticket.run, job).transpose().or_else(|failure| self.refuse_job(ticket, failure).map(|()| None))
    }

    pub fn refuse_job(&mut self, ticket: &Ticket, failure: Failure) -> Result<(), Error> {
        if let Standing::OnOffer(attempt) = self.standing(ticket, None)? {
            self.with_run(ticket.run, |scheduler, active| {
                scheduler.answer_at_once(active, attempt, None, Err(failure))
            });
        }
        Ok(())
    }

    pub fn hold_job(&mut self, ticket: &Ticket, worker: Arc<str>, repeatable: bool) -> Result<bool, Error> {
        Ok(match self.standing(ticket, Some(&worker))? {
            Standing::OnOffer(attempt) => {
                let taken = Event::Step(Change::Taken { repeatable, worker }.of(attempt));
                self.with_run(ticket.run, |scheduler, active| scheduler.record(active, taken)).is_some()
            }
            Standing::Held(_) => true,
            Standing::Void => false,
        })
    }

    pub fn finish_job(&mut self, ticket: &Ticket, worker: &str, answer: Result<Answer, Failure>) -> Result<(), Error> {
        let Standing::Held(attempt) = self.standing(ticket, Some(worker))? else { return Ok(()) };
        self.with_run(ticket.run, |scheduler, active| {
            let call = scheduler.context(active, attempt, Timestamp::now());
            let screen = Screen::of(&active.run, attempt, &call, active.sensitive.clone());
            let only_computes = active.run.playbook.steps[attempt.path.step].verb.contract.effect == Effect::None;
            let answer = answer.and_then(|answer| screen.pass(fitting(answer, only_computes)?));
            scheduler.conclude(active, attempt, None, answer);
        });
        Ok(())
    }

    pub fn lose_worker(&mut self, ticket: &Ticket, worker: &str) -> Result<(), Error> {
        let Standing::Held(attempt) = self.standing(ticket, Some(worker))? else { return Ok(()) };
        self.with_run(ticket.run, |scheduler, active| {
            let interruption = active.run.interruption(attempt, Timestamp::now());
            interruption.into_iter().for_each(|event| scheduler.record(active, Event::Step(event)));
        });
        Ok(())
    }
}

/// A worker can ask no more of the engine than the step's verb could.
fn fitting(answer: Answer, only_computes: bool) -> Result<Answer, Failure> {
    let fits = match &answer {
        Answer::Done(_) | Answer::Wait(Wait::Tools(_)) => true,
        Answer::Wait(Wait::Run { .. } | Wait::Round { .. } | Wait::Queue(_)) => false,
        _ => only_computes,
    };
    fits.then_some(answer).ok_or_else(|| FailureKind::Internal.because("the worker's answer does not fit the verb"))
}
