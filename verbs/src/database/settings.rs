//! The databases that the settings name, and the way from a call to one of them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use factline_engine::{Call, Failure, FailureKind, Findings, Template, suggestion};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::operation::{Job, Operation, Outcome, Registered};
use super::sqlite::Sqlite;
use crate::arguments::{bad, constant};

const DEFAULT: &str = "default";

/// A `[databases.NAME]` table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatabaseSettings {
    /// A SQLite file, relative to the home; may hold `${secret.KEY}`. Left out: `data.db` for `default`,
    /// and `NAME.db` for any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The tables and views that playbooks may use. Left out: all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tables: Option<Vec<String>>,
    /// False keeps the table `_factline_steps` out of the database, and so the promise that a write happens once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exactly_once: Option<bool>,
}

#[derive(PartialEq)]
struct Database {
    url: String,
    registered: Registered,
    exactly_once: bool,
}

pub struct Databases {
    home: PathBuf,
    named: BTreeMap<String, Database>,
    /// By expanded `url`, so that a changed secret takes effect and two names for a file share its writer.
    open: Mutex<HashMap<String, Arc<Sqlite>>>,
}

impl Databases {
    pub fn new(home: &Path, mut settings: BTreeMap<String, DatabaseSettings>) -> Self {
        settings.entry(DEFAULT.into()).or_default();
        let resolve = |(name, settings): (String, DatabaseSettings)| {
            let url = settings.url.unwrap_or_else(|| format!("{}.db", if name == DEFAULT { "data" } else { &name }));
            let registered = Registered(settings.tables.map(Arc::from));
            (name, Database { url, registered, exactly_once: settings.exactly_once.unwrap_or(true) })
        };
        Self { home: home.to_owned(), named: settings.into_iter().map(resolve).collect(), open: Mutex::default() }
    }

    pub fn same_settings(&self, other: &Self) -> bool {
        self.named == other.named
    }

    pub(super) fn exactly_once(&self, name: &Option<String>) -> bool {
        self.get(name.as_deref()).is_ok_and(|database| database.exactly_once)
    }

    pub(super) async fn run(&self, name: Option<String>, operation: Operation, call: Call) -> Result<Outcome, Failure> {
        let database = self.get(name.as_deref()).map_err(bad("database"))?;
        if let Operation::Table { table, .. } = &operation {
            database.registered.check(table).map_err(|cause| FailureKind::Denied.because(cause))?;
        }
        let backend = self.backend(call.secrets.expand(&database.url)?).map_err(|cause| {
            FailureKind::Denied.because(format!("databases.{}.url: {cause}", name.as_deref().unwrap_or(DEFAULT)))
        })?;
        let key = database.exactly_once.then(|| call.idempotency_key());
        backend.run(Job { operation, registered: database.registered.clone(), key, limits: call.limits }).await
    }

    /// Warnings only, as the settings may change before the step runs.
    pub(super) fn check(&self, with: &Template, findings: &mut Findings) {
        let name: Option<String> = constant(with, "database");
        if name.is_none() && with.get("database").is_some() {
            return;
        }
        let table: Option<String> = constant(with, "table");
        match self.get(name.as_deref()).map(|database| table.map(|table| database.registered.check(&table))) {
            Err(cause) => findings.warnings.push(format!("with.database: {cause}")),
            Ok(Some(Err(cause))) => findings.warnings.push(format!("with.table: {cause}")),
            Ok(_) => {}
        }
    }

    fn get(&self, name: Option<&str>) -> Result<&Database, String> {
        let name = name.unwrap_or(DEFAULT);
        let unknown = || format!("the settings have no [databases.{name}]{}", suggestion(name, self.named.keys()));
        self.named.get(name).ok_or_else(unknown)
    }

    fn backend(&self, url: String) -> Result<Arc<Sqlite>, String> {
        let mut open = self.open.lock();
        if let Some(backend) = open.get(&url) {
            return Ok(backend.clone());
        }
        let backend = Arc::new(Sqlite::new(&self.home, &url)?);
        open.insert(url, backend.clone());
        Ok(backend)
    }
}
