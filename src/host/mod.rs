//! An open home: the engine, with the settings, credentials and verbs around it.

mod arguments;
mod files;
mod grants;
mod operation;
mod reload;
mod tools;
mod upkeep;
mod worker_home;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use factline_engine::{Audit, Engine, Mode, Options, Upkeep};
use factline_verbs::Resources;
use parking_lot::RwLock;

pub use files::list as playbook_files;
pub use operation::{Operation, led_by, summary};
pub use reload::Reloader;
pub use tools::{ToolInfo, ToolResult};
pub use worker_home::WorkerHome;

use crate::home::{Credentials, Home, HomeLock};
use crate::settings::Settings;

pub struct Host {
    pub home: Home,
    pub engine: Engine,
    pub credentials: Credentials,
    pub attempts: parking_lot::Mutex<crate::http::Attempts>,
    pub allowances: crate::http::Allowances,
    pub console: crate::console::Console,
    pub mode: Mode,
    pub nats: crate::nats::Link,
    settings: RwLock<Arc<Settings>>,
    resources: Resources,
    audit: Arc<Audit>,
    upkeep: Upkeep,
    files: tokio::sync::Mutex<files::Rejections>,
    _lock: HomeLock,
}

impl Host {
    pub async fn open(home: Home, lock: HomeLock, settings: Settings, mode: Mode) -> Result<Arc<Self>> {
        home.furnish(&lock)?;
        let credentials = Credentials::load(&home)?;
        let resources = Resources::new(home.path(), settings.for_verbs());
        let (verbs, secrets, workspace) =
            (factline_verbs::registry(&resources), credentials.secrets(), home.workspace().into());
        let engine =
            Engine::open(&home.facts(), Options { mode, verbs, secrets, policy: settings.policy(), workspace }).await?;
        let audit = Audit::open(engine.bus().clone(), &home.audit())
            .with_context(|| format!("cannot open {}", home.audit().display()));
        let audit = Arc::new(audit?);
        tokio::spawn(audit.clone().follow());
        let nats = crate::nats::Link::new(engine.clone(), home.clone(), mode);
        nats.configure(&settings.nats);
        let (settings, files) = (RwLock::new(Arc::new(settings)), Default::default());
        Ok(Arc::new(Self {
            home,
            upkeep: Upkeep::new(engine.clone(), audit.clone()),
            engine,
            credentials,
            attempts: Default::default(),
            allowances: Default::default(),
            console: Default::default(),
            mode,
            nats,
            settings,
            resources,
            audit,
            files,
            _lock: lock,
        }))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// Lets the steps under way finish, for at most `grace`, and puts everything on disk.
    pub async fn close(&self, grace: Duration) {
        self.engine.stop(grace).await;
        self.nats.close().await;
        self.resources.close().await;
        if let Err(error) = self.audit.catch_up() {
            tracing::error!("audit.jsonl cannot be written: {error}; it catches up at the next start");
        }
        self.engine.bus().close();
    }
}
