//! The scheduler: one thread that owns the end of the log.
//!
//! Every fact is appended here and then goes through one ordered pass, so log order settles each
//! race and decides which version a fact triggers. A turn's facts, their consequences and the
//! cursor make one batch. What the outside can see waits for that batch to commit, while the
//! scheduler goes on with the next.

mod callers;
mod debounce;
mod dedupe;
mod drive;
mod lifecycle;
mod pass;
mod queues;
mod recovery;
mod restore;
mod schedules;
mod start;
mod waits;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

use factline_bus::Publisher;
use factline_store::{Draft, Fact, Origin, Seq};
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::{Semaphore, oneshot};
use uuid::Uuid;

pub use callers::{Outcome, Response, RunError};
pub(crate) use callers::{Patience, Watcher};
pub(crate) use recovery::handled_key;
pub use restore::Restored;
pub(crate) use start::{LONGEST_KEY, Launch, called_with};

use crate::engine::Shared;
use crate::pattern::PatternIndex;
use crate::projections::runs::RunRow;
use crate::run::Header;
use crate::{Limits, Mode, Name, Playbook, kinds};

pub(crate) type Command = Box<dyn FnOnce(&mut Scheduler) + Send>;

pub(crate) const CURSOR: &str = "scheduler";
const COMMANDS_PER_TURN: usize = 64;
/// While runs keep up. In larger batches all callers move in step, and the threads wait for each other.
const COMMANDS_PER_SHORT_TURN: usize = 8;
/// Runs get this long before new commands are looked at again.
const TURN: Duration = Duration::from_millis(2);
/// Timers follow the wall clock, which can jump while we sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// Steps that are reaching outside at one time. Each may hold a socket or a process.
const MOST_EFFECTS: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Run(Uuid),
    Caller(Uuid),
    Schedule(Name),
    Burst(Arc<str>),
}

/// Work on one run that another's has brought up. It is done before the batch ends.
type Errand = Box<dyn FnOnce(&mut Scheduler) + Send>;

struct Stopping {
    deadline: Instant,
    announced: bool,
    stopped: oneshot::Sender<()>,
}

pub(crate) struct Scheduler {
    pub shared: Arc<Shared>,
    pub publisher: Publisher,
    pub mode: Mode,
    /// The last version of playbooks removed in this process, which the table may not show yet.
    pub retired: HashMap<Name, u32>,
    limits: Limits,
    workspace: Arc<Path>,
    runtime: tokio::runtime::Handle,

    /// Facts that the pass has yet to see.
    unseen: VecDeque<Unseen>,
    /// How far the pass has come, and how far the log knows it to have come.
    cursor: (Seq, Seq),
    errands: VecDeque<Errand>,

    runs: HashMap<Uuid, lifecycle::Tracked>,
    ready: VecDeque<Uuid>,
    /// How many of `runs` are neither queued nor waiting.
    running: usize,
    running_bytes: usize,
    /// Rows to write when the batch ends. A run that starts and ends within it is written once.
    rows: HashMap<Uuid, RunRow>,
    slots: HashMap<String, start::Slot>,
    timers: BTreeSet<(Timestamp, Timer)>,
    waits: PatternIndex<Uuid>,
    /// Versions that are no longer installed, while runs still use them.
    old_versions: HashMap<Seq, Weak<Playbook>>,
    page_owners: HashMap<String, Arc<str>>,

    schedules: schedules::Schedules,
    fresh_keys: dedupe::FreshKeys,
    bursts: HashMap<Arc<str>, debounce::Burst>,

    callers: HashMap<Uuid, callers::Caller>,
    watchers: HashMap<Uuid, Vec<Watcher>>,
    effects: usize,
    effect_permits: Arc<Semaphore>,
    stopping: Option<Stopping>,
}

struct Unseen {
    fact: Arc<Fact>,
    /// The run that made it, if that is at hand.
    run: Option<Arc<Header>>,
    /// The playbook that it deploys, already compiled.
    compiled: Option<Arc<Playbook>>,
}

impl Scheduler {
    pub fn new(shared: Arc<Shared>, publisher: Publisher, mode: Mode, workspace: Arc<Path>) -> Self {
        let limits = shared.policy.read().limits;
        Self {
            shared,
            publisher,
            mode,
            retired: HashMap::new(),
            limits,
            workspace,
            runtime: tokio::runtime::Handle::current(),
            unseen: VecDeque::new(),
            cursor: (0, 0),
            errands: VecDeque::new(),
            runs: HashMap::new(),
            ready: VecDeque::new(),
            running: 0,
            running_bytes: 0,
            rows: HashMap::new(),
            slots: HashMap::new(),
            timers: BTreeSet::new(),
            waits: PatternIndex::default(),
            old_versions: HashMap::new(),
            page_owners: HashMap::new(),
            schedules: schedules::Schedules::default(),
            fresh_keys: dedupe::FreshKeys::default(),
            bursts: HashMap::new(),
            callers: HashMap::new(),
            watchers: HashMap::new(),
            effects: 0,
            effect_permits: Arc::new(Semaphore::new(MOST_EFFECTS)),
            stopping: None,
        }
    }

    pub fn work(mut self, commands: &mpsc::Receiver<Command>) {
        while !self.has_stopped() {
            let first = commands.recv_timeout(self.idle_time()).ok();
            self.limits = self.shared.policy.read().limits;
            let most = if self.ready.is_empty() { COMMANDS_PER_SHORT_TURN } else { COMMANDS_PER_TURN };
            for command in first.into_iter().chain(commands.try_iter()).take(most) {
                self.guarded(command);
            }
            self.guarded(Self::fire_timers);
            let began = Instant::now();
            while let Some(run) = self.ready.pop_front() {
                if !self.guarded(|scheduler| scheduler.drive(run, began + TURN)) {
                    self.guarded(|scheduler| {
                        scheduler.abandon(run, "a fault in Factline stopped this run; please report it")
                    });
                }
                if began.elapsed() > TURN {
                    break;
                }
            }
            self.flush();
        }
        self.abort_effects();
        let _ = self.sync();
        self.stopping.take().map(|stopping| stopping.stopped.send(()));
    }

    /// Does `work` and all that follows from it. A panic there must not take the other runs along.
    fn guarded(&mut self, work: impl FnOnce(&mut Self)) -> bool {
        let work_and_settle = || {
            work(self);
            self.settle();
        };
        catch_unwind(AssertUnwindSafe(work_and_settle)).is_ok()
    }

    /// Appends a fact. The pass sees it before the next command does.
    pub fn append(&mut self, draft: Draft) -> Arc<Fact> {
        self.append_unseen(draft, None, None)
    }

    pub fn append_deploy(&mut self, draft: Draft, compiled: Arc<Playbook>) -> Arc<Fact> {
        self.append_unseen(draft, None, Some(compiled))
    }

    fn append_unseen(&mut self, draft: Draft, run: Option<Arc<Header>>, compiled: Option<Arc<Playbook>>) -> Arc<Fact> {
        let fact = self.publisher.publish(draft);
        crate::projections::follow(&fact).into_iter().for_each(|statement| self.publisher.execute(statement));
        self.unseen.push_back(Unseen { fact: fact.clone(), run, compiled });
        fact
    }

    /// Sends `value` once everything so far is on disk.
    pub fn answer<T: Send + 'static>(&mut self, to: oneshot::Sender<T>, value: T) {
        self.publisher.after_commit(move || drop(to.send(value)));
    }

    fn flush(&mut self) {
        for (_, row) in self.rows.drain() {
            self.publisher.execute(row.save());
        }
        let activity = self.shared.activity.lock().save(self.stopping.is_some());
        activity.into_iter().for_each(|statement| self.publisher.execute(statement));
        if self.mode == Mode::Host && self.cursor.0 != self.cursor.1 {
            self.publisher.advance(CURSOR, self.cursor.0);
            self.cursor.1 = self.cursor.0;
        }
        self.publisher.flush();
    }

    /// Ends the batch here and waits for the disk, so that the tables can be read. Call it only
    /// where a crash would leave nothing half done.
    pub fn sync(&mut self) -> factline_store::Result<()> {
        self.flush();
        self.publisher.sync()
    }

    fn idle_time(&self) -> Duration {
        if !self.ready.is_empty() {
            return Duration::ZERO;
        }
        let next_timer = self.timers.first().filter(|_| self.stopping.is_none());
        let until = |(at, _): &(Timestamp, _)| at.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        next_timer.map_or(LONGEST_SLEEP, until).min(LONGEST_SLEEP)
    }

    fn fire_timers(&mut self) {
        let now = Timestamp::now();
        for _ in 0..COMMANDS_PER_TURN {
            if self.stopping.is_some() || self.timers.first().is_none_or(|(at, _)| *at > now) {
                return;
            }
            match self.timers.pop_first() {
                Some((_, Timer::Run(run))) => self.wake(run),
                Some((_, Timer::Caller(correlation_id))) => self.time_out(correlation_id),
                Some((_, Timer::Schedule(name))) => self.fire_schedule(&name),
                Some((_, Timer::Burst(key))) => self.end_burst(&key),
                None => {}
            }
        }
    }

    pub fn stop(&mut self, deadline: Instant, stopped: oneshot::Sender<()>) {
        self.stopping = Some(Stopping { deadline, announced: self.mode == Mode::Command, stopped });
    }

    fn has_stopped(&mut self) -> bool {
        let is_idle = self.ready.is_empty() && self.effects == 0;
        let Some(stopping) = self.stopping.as_mut().filter(|stopping| is_idle || Instant::now() >= stopping.deadline)
        else {
            return false;
        };
        if std::mem::replace(&mut stopping.announced, true) {
            return true;
        }
        // Playbooks that react to the stop get what is left of the grace period.
        if let Ok(draft) = Draft::new(kinds::STOPPED, Origin::system(), &json!({"unfinished": self.runs.len()})) {
            self.guarded(|scheduler| drop(scheduler.append(draft)));
        }
        self.has_stopped()
    }
}
