//! The handle through which the host talks to the scheduler.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use factline_bus::Bus;
use factline_store::{Draft, Fact, Log, Origin};
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::oneshot;

use crate::scheduler::{Command, Scheduler};
use crate::{Catalog, Credentials, Policy, Restored, Secrets, Verbs, projections};

/// How long a caller waits before it looks whether the disk is what holds it up.
const DISK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    /// The request makes no sense, or not at present.
    #[error("{0}")]
    Refused(String),
    /// The same request may work later. Nothing was done, unless the text says so.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Store(#[from] factline_store::Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Recovers unfinished runs and reacts to every fact.
    Host,
    /// Does only what it is asked. Its facts trigger playbooks when a host next starts.
    Command,
}

pub struct Options {
    pub mode: Mode,
    pub verbs: Verbs,
    pub secrets: Secrets,
    pub policy: Policy,
    pub workspace: Arc<Path>,
}

/// What the scheduler shares with its callers.
pub(crate) struct Shared {
    pub bus: Bus,
    pub verbs: Verbs,
    pub secrets: Secrets,
    pub credentials: Credentials,
    pub catalog: Arc<RwLock<Catalog>>,
    pub policy: RwLock<Policy>,
    /// Requests that have no answer yet.
    pub requests: AtomicUsize,
    pub activity: parking_lot::Mutex<projections::activity::Activity>,
    pub inbox: mpsc::Sender<Command>,
    /// Rung when a call has begun to wait for a worker.
    pub queued: tokio::sync::Notify,
}

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

impl Engine {
    /// Opens the log and starts the scheduler. Verbs run on the calling tokio runtime.
    pub async fn open(path: &Path, options: Options) -> Result<Self, Error> {
        Ok(Self::start(path, options, Scheduler::recover).await?.0)
    }

    /// Readies a log that was copied or rebuilt `from` somewhere, and closes it again: it holds the
    /// unfinished runs for an operator and appends `Fact.Log.Restored`. All of it is then in the one file.
    pub async fn restore(path: &Path, options: Options, from: String, by: Origin) -> Result<Restored, Error> {
        let options = Options { mode: Mode::Host, ..options };
        let (engine, restored) = Self::start(path, options, move |scheduler| scheduler.restore(&from, by)).await?;
        engine.stop(Duration::ZERO).await;
        let is_whole = engine.bus().writer().checkpoint();
        engine.bus().close();
        is_whole?.then_some(restored).ok_or_else(|| Error::Unavailable(format!("{} is in use", path.display())))
    }

    async fn start<T: Send + 'static>(
        path: &Path,
        options: Options,
        first: impl FnOnce(&mut Scheduler) -> Result<T, Error> + Send + 'static,
    ) -> Result<(Self, T), Error> {
        let (bus, publisher) = Bus::open(path, &[projections::SCHEMA])?;
        let Options { mode, verbs, secrets, policy, workspace } = options;
        crate::ops::load_secrets(bus.log(), &secrets)?;
        let credentials = Credentials::load(bus.log())?;
        let (inbox, commands) = mpsc::channel();
        let (catalog, policy, requests) = (Arc::default(), RwLock::new(policy), AtomicUsize::new(0));
        let engine = Self(Arc::new(Shared {
            bus,
            verbs,
            secrets,
            credentials,
            catalog,
            policy,
            requests,
            activity: Default::default(),
            inbox,
            queued: Default::default(),
        }));

        let scheduler = Scheduler::new(engine.0.clone(), publisher, mode, workspace);
        let thread = std::thread::Builder::new().name("scheduler".into()).stack_size(crate::STACK_BYTES);
        thread.spawn(move || scheduler.work(&commands)).map_err(|error| Error::Unavailable(error.to_string()))?;
        let begun = engine.ask(first).await;
        if begun.is_err() {
            engine.stop(Duration::ZERO).await;
        }
        Ok((engine, begun?))
    }

    /// Opens a log only to read it, whether or not a host is writing to it.
    pub fn read_log(path: &Path) -> Result<Log, Error> {
        Ok(Log::open(path, &[factline_bus::SCHEMA, projections::SCHEMA])?)
    }

    pub fn bus(&self) -> &Bus {
        &self.0.bus
    }

    pub fn log(&self) -> &Log {
        self.0.bus.log()
    }

    pub fn verbs(&self) -> &Verbs {
        &self.0.verbs
    }

    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    pub fn credentials(&self) -> &Credentials {
        &self.0.credentials
    }

    /// Deploys wait while this is held.
    pub fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.0.catalog.read()
    }

    pub fn set_policy(&self, policy: Policy) {
        *self.0.policy.write() = policy;
    }

    /// Appends one of the host's own facts, and returns once it is on disk.
    pub async fn append(&self, draft: Draft) -> Result<Arc<Fact>, Error> {
        self.ask(|scheduler| Ok(scheduler.append(draft))).await
    }

    /// Appends a fact that no one has to wait for. It is dropped if the log cannot be written.
    pub fn note(&self, draft: Draft) {
        if self.0.bus.trouble().is_none() {
            self.0.tell(|scheduler| drop(scheduler.append(draft)));
        }
    }

    /// Sets a [`crate::mark`], in one commit with the fact that explains it.
    pub async fn set_mark(&self, key: &str, value: String, draft: Option<Draft>) -> Result<(), Error> {
        let statement = projections::set_mark(key.to_owned(), Some(value));
        self.ask(|scheduler| {
            draft.map(|draft| scheduler.append(draft));
            scheduler.publisher.execute(statement);
            Ok(())
        })
        .await
    }

    /// Lets the steps under way finish, for at most `grace`, and then stops scheduling. Waiting runs
    /// stay in the log for the next start. Subscribers can still finish before [`Bus::close`].
    pub async fn stop(&self, grace: Duration) {
        let (stopped, wait) = oneshot::channel();
        self.0.tell(move |scheduler| scheduler.stop(Instant::now() + grace, stopped));
        // A scheduler that is stuck behind a full disk must not keep the process alive.
        let _ = tokio::time::timeout(grace + Duration::from_secs(5), wait).await;
    }

    /// Runs `work` on the scheduler's thread, and returns once all that it appended is on disk.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Scheduler) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.ask_later(|scheduler, answer| {
            let result = work(scheduler);
            scheduler.answer(answer, result);
        })
        .await?
    }

    /// Like [`Engine::ask`], for work that keeps the sender and answers when it can.
    pub(crate) async fn ask_later<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Scheduler, oneshot::Sender<T>) + Send + 'static,
    ) -> Result<T, Error> {
        if let Some(cause) = self.0.bus.trouble() {
            return Err(Error::Unavailable(format!("the log cannot be written: {cause}")));
        }
        let (answer, mut wait) = oneshot::channel();
        self.0.tell(|scheduler| work(scheduler, answer));
        loop {
            if let Ok(answer) = tokio::time::timeout(DISK_PATIENCE, &mut wait).await {
                return answer.map_err(|_| Error::Unavailable("the host is stopping".into()));
            }
            if let Some(cause) = self.0.bus.trouble() {
                let fate = "this is not stored yet, and is carried out if that is mended before the host stops";
                return Err(Error::Unavailable(format!("the log cannot be written: {cause}; {fate}")));
            }
        }
    }
}

impl Shared {
    pub fn tell(&self, work: impl FnOnce(&mut Scheduler) + Send + 'static) {
        // Once the scheduler has stopped, dropping the work is what tells its caller.
        let _ = self.inbox.send(Box::new(work));
    }
}
