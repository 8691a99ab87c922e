//! Stands in for the scheduler, the clock and the outside. A recovered run sees only its facts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use factline_store::{Chain, Draft, Fact, Origin, Seq};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::run::{Attempt, Change, Decision, Event, Header, Path, Run, StepEvent};
use crate::{
    Answer, Call, Contract, Effect, Failure, FailureKind, Limits, PastTurn, Period, ToolCall, Turn, Verb, Verbs, Wait,
    Work, playbook,
};

macro_rules! verbs {
    ($($name:literal $type:ident $effect:ident),*) => {
        $(
            struct $type;
            impl Verb for $type {
                type Input = Value;
                type Output = Value;
                const CONTRACT: Contract = Contract::new($name, Effect::$effect, "", "");
                async fn call(&self, _: Value, _: Call) -> Result<Answer, Failure> {
                    unreachable!("the simulation answers in the verb's place")
                }
            }
        )*
        fn verbs() -> Verbs {
            let mut verbs = Verbs::default();
            $(verbs.add($type);)*
            verbs
        }
    };
}
verbs!("compute" Compute None, "repeatable" Get Repeatable, "unrepeatable" Post Unrepeatable, "sleep" Sleep None, "approve" Approve None, "chat" Chat Repeatable);

/// What the simulated model asks for, in each of its turns.
const TOOLS: [&str; 3] = ["repeatable", "approve", "sleep"];
const TURNS: usize = 2;

pub struct World {
    pub run: Run,
    pub log: Vec<Arc<Fact>>,
    sealed: HashMap<Seq, Arc<Value>>,
    now: Timestamp,
    random: StdRng,
    /// Effects under way and approvals asked for, which end in any order.
    pending: Vec<Attempt>,
    failures: HashMap<Path, u64>,
    completed: HashSet<Path>,
}

impl World {
    pub fn start(yaml: &str, seed: u64) -> Self {
        let playbook = Arc::new(playbook::compile(yaml, &verbs()).unwrap());
        let draft = Draft::new("Fact.App.Go", Origin::system(), &json!({"n": seed})).unwrap();
        let trigger = Arc::new(Chain::after(None).link(draft, Timestamp::UNIX_EPOCH));
        let mut world = Self::around(Run::new(Arc::new(Header::default()), playbook, trigger), seed);
        world.record(Event::Started);
        world
    }

    fn around(run: Run, seed: u64) -> Self {
        let (now, random) = (Timestamp::UNIX_EPOCH, StdRng::seed_from_u64(seed));
        let (log, sealed, pending, failures, completed) = Default::default();
        Self { run, log, sealed, now, random, pending, failures, completed }
    }

    /// A new process that finds the first `facts` of this one's log.
    pub fn crash_after(&self, facts: usize) -> Self {
        let run = Run::new(self.run.header.clone(), self.run.playbook.clone(), self.run.trigger.clone());
        let mut world = Self::around(run, facts as u64);
        for fact in &self.log[..facts] {
            let mut event = world.run.decode(fact).unwrap().unwrap();
            if let (Event::Step(StepEvent { change: Change::Completed { output, .. }, .. }), Some(sealed)) =
                (&mut event, self.sealed.get(&fact.seq))
            {
                *output = sealed.clone();
            }
            world.apply(event, fact.clone());
        }
        world.now = Period::seconds(facts as u64 % 7).after(world.now);
        world.run.interruptions(world.now).into_iter().for_each(|event| world.record(Event::Step(event)));
        world.find_approvals();
        world
    }

    pub fn resume(&mut self) {
        self.record(Event::Resumed);
        self.find_approvals();
    }

    fn find_approvals(&mut self) {
        self.pending = self
            .run
            .waits()
            .filter(|(_, wait)| matches!(wait, Wait::Approval { .. }))
            .map(|(attempt, _)| attempt)
            .collect();
    }

    pub fn finish(&mut self) {
        while self.step() {
            assert!(self.log.len() < 5000, "the run does not end");
        }
    }

    /// False once the run has ended.
    pub fn step(&mut self) -> bool {
        match self.run.decide(self.now, &Limits::default()) {
            Some(Decision::Record(event)) => self.record(event),
            Some(Decision::Call(attempt)) => self.call(attempt),
            None if self.run.status.has_ended() => return false,
            None if self.pending.is_empty() => {
                self.now = self.run.wake_at().expect("a run that waits for nothing is stuck")
            }
            None => {
                let attempt = self.pending.swap_remove(self.random.random_range(0..self.pending.len()));
                let is_abandoned =
                    self.verb(attempt) == "approve" && self.run.waits().all(|(waiting, _)| waiting != attempt);
                if !is_abandoned {
                    self.answer(attempt);
                }
            }
        }
        true
    }

    fn verb(&self, attempt: Attempt) -> &'static str {
        let own = self.run.playbook.steps[attempt.path.step].verb.contract.name;
        attempt.path.tool.map_or(own, |tool| TOOLS[tool.index as usize])
    }

    fn call(&mut self, attempt: Attempt) {
        assert!(!self.completed.contains(&attempt.path), "{attempt:?} is on record, and was called again");
        let event = match self.verb(attempt) {
            "compute" => return self.answer(attempt),
            "sleep" => self.run.waiting(attempt, Wait::Sleep { until: Period::seconds(3).after(self.now) }, self.now),
            "approve" => self.run.waiting(
                attempt,
                Wait::Approval { message: String::new(), approvers: Vec::new(), ask: crate::Ask::Gate },
                self.now,
            ),
            verb => Change::Started { repeatable: verb != "unrepeatable" }.of(attempt),
        };
        self.pending.extend((self.verb(attempt) != "sleep").then_some(attempt));
        self.record(Event::Step(event));
    }

    /// The outside echoes the arguments, after failing as often as they say.
    fn answer(&mut self, attempt: Attempt) {
        let turns = self.run.turns(attempt.path);
        if let Some(call) = self.run.tool_call(attempt.path) {
            return self.record(Event::Step(Change::completed(call.arguments.clone()).of(attempt)));
        } else if self.verb(attempt) == "chat" {
            let is_answered = |past: &PastTurn| past.results[0].as_deref() == Ok(&past.turn.note);
            assert!(turns.iter().all(is_answered), "the model was called without its tools' results");
            if turns.len() < TURNS {
                let wait = Wait::Tools(Arc::new(turn(turns.len())));
                return self.record(Event::Step(self.run.waiting(attempt, wait, self.now)));
            }
        }
        let echo = self.run.arguments(attempt.path, &|_| unreachable!(), &Limits::default()).and_then(|arguments| {
            let fails =
                self.failures.get(&attempt.path).copied().unwrap_or(0) < arguments["fails"].as_u64().unwrap_or(0);
            if fails { Err(FailureKind::Http.because("refused")) } else { Ok(Change::completed(arguments).of(attempt)) }
        });
        self.record(Event::Step(echo.unwrap_or_else(|failure| self.run.failed(attempt, failure, self.now))));
    }

    fn record(&mut self, event: Event) {
        let (kind, data) = self.run.encode(&event).unwrap();
        let draft = Draft { kind: kind.into(), origin: Origin::system(), data };
        let fact = Chain::after(self.log.last().map(|last| &**last)).link(draft, self.now);
        self.apply(event, Arc::new(fact));
    }

    fn apply(&mut self, event: Event, fact: Arc<Fact>) {
        match &event {
            Event::Step(StepEvent { attempt, change: Change::Completed { output, .. }, .. }) => {
                assert!(self.completed.insert(attempt.path), "{attempt:?} completed twice");
                if self.run.is_sensitive(attempt.path) {
                    assert_eq!(fact.data.value()["output"], crate::run::SENSITIVE);
                    self.sealed.insert(fact.seq, output.clone());
                }
            }
            Event::Step(StepEvent { attempt, change: Change::Failed { failure, .. }, .. })
                if failure.kind == FailureKind::Http =>
            {
                *self.failures.entry(attempt.path).or_default() += 1;
            }
            Event::Resumed => self.completed.retain(|path| path.step < self.run.playbook.main_steps),
            _ => {}
        }
        self.now = fact.time;
        self.run.apply(event, fact.time);
        self.log.push(fact);
    }

    pub fn failure_kind(&self) -> Option<FailureKind> {
        self.run.failure.as_ref().map(|cause| cause.kind)
    }

    pub fn end_state(&self) -> Value {
        let stages: Vec<_> = self.run.steps.iter().map(|progress| format!("{:?}", progress.stage)).collect();
        json!({"status": self.run.status, "failure": self.run.failure, "result": self.run.result(), "steps": stages})
    }
}

fn turn(number: usize) -> Turn {
    let call = |verb: &str| {
        let work = Work::Run { verb: verb.into(), with: json!({}), timeout: None };
        ToolCall { id: verb.into(), tool: verb.into(), arguments: json!(number), work }
    };
    Turn { note: json!(number), calls: TOOLS.map(call).into() }
}
