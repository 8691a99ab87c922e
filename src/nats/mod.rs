//! Past one machine, on NATS JetStream. Nothing outside this module knows of it, and a host with no
//! `[nats] url` runs none of it.

mod broker;
mod desk;
mod offers;
mod protocol;
mod settings;
mod worker;

use std::sync::{Arc, OnceLock};

use factline_engine::{Engine, Mode};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use broker::{Broker, Trouble};
pub use settings::{Settings, check_url};
pub use worker::Worker;

use crate::home::Home;

/// A host's side of the broker. Its tasks keep what matters in the log, so they can be dropped at any point.
pub struct Link {
    engine: Engine,
    home: Home,
    mode: Mode,
    running: Mutex<Option<(Arc<Shared>, AbortOnDropHandle<()>)>>,
}

/// What the tasks of one configuration share.
struct Shared {
    engine: Engine,
    settings: Settings,
    /// Follows from the home's key, so it survives a backup and no other home has it.
    home_id: String,
    broker: OnceLock<Broker>,
    connecting: Trouble,
    offering: Trouble,
}

impl Link {
    pub fn new(engine: Engine, home: Home, mode: Mode) -> Self {
        Self { engine, home, mode, running: Mutex::default() }
    }

    /// It never waits for the broker.
    pub fn configure(&self, settings: &Settings) {
        let mut running = self.running.lock();
        running.take_if(|(shared, _)| shared.settings != *settings);
        if running.is_some() || settings.url.is_none() {
            return;
        }
        let shared = Arc::new(Shared {
            engine: self.engine.clone(),
            settings: settings.clone(),
            home_id: self.engine.secrets().digest(b"nats")[..12].to_owned(),
            broker: OnceLock::new(),
            connecting: Trouble::of("nats"),
            offering: Trouble::of("queues"),
        });
        let task = tokio::spawn(shared.clone().run(self.home.clone(), self.mode));
        *running = Some((shared, AbortOnDropHandle::new(task)));
    }

    pub async fn close(&self) {
        self.running.lock().take();
    }
}

impl Shared {
    async fn run(self: Arc<Self>, home: Home, mode: Mode) {
        if mode == Mode::Command {
            self.engine.call_queued().await;
        }
        let broker = Broker::reach(&self.settings, home.path(), self.engine.secrets(), &self.connecting).await;
        let broker = self.broker.get_or_init(|| broker);
        tokio::join!(offers::make(&self, broker), desk::Desk::serve(&self, broker));
    }
}
