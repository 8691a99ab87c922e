//! A PostgreSQL database for one test, looked at through `psql`.

use std::process::Command;

use serde_json::{Value, json};

use super::exported;
use crate::support::{Home, Outcome, assert_mentions, eventually};

pub struct Postgres {
    port: String,
    /// Of the database, and of the ordinary role that owns it.
    pub name: String,
}

impl Postgres {
    pub const PASSWORD: &str = "owner-password";

    /// A new database on the shared server, in which `schema` has run.
    pub fn new(schema: &str) -> Self {
        Self::on_port(exported("TEST_POSTGRES_PORT"), schema)
    }

    pub fn on_port(port: String, schema: &str) -> Self {
        let name = format!("test_{:x}", rand::random::<u64>());
        let role = format!("CREATE ROLE {name} LOGIN PASSWORD '{}'", Self::PASSWORD);
        let admin = format!("postgres://admin:admin-password@127.0.0.1:{port}/postgres");
        psql(&admin, &[&role, &format!("CREATE DATABASE {name} OWNER {name}")]);
        let database = Self { port, name };
        database.sql(schema);
        database
    }

    /// As its owner.
    pub fn url(&self) -> String {
        self.url_as(&self.name, Self::PASSWORD)
    }

    pub fn url_as(&self, user: &str, password: &str) -> String {
        format!("postgres://{user}:{password}@127.0.0.1:{}/{}", self.port, self.name)
    }

    /// A home whose default database this is. `settings` are more keys of `[databases.default]`.
    pub fn home(&self, settings: &str) -> Home {
        home_on(&self.url(), settings)
    }

    /// Waits until a query gives this one row.
    #[track_caller]
    pub fn await_row(&self, sql: &str, row: &str) {
        eventually(&format!("{row} from {sql}"), || (self.sql(sql) == [row]).then_some(()));
    }

    /// Runs statements as the owner. Gives a line for each row, with `|` between its values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        psql(&self.url(), &[sql])
    }
}

#[track_caller]
fn psql(url: &str, commands: &[&str]) -> Vec<String> {
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1", url]);
    psql.args(commands.iter().map(|command| format!("--command={command}")));
    Outcome::of(&mut psql).expect(0).stdout.lines().map(String::from).collect()
}

pub fn home_on(url: &str, settings: &str) -> Home {
    Home::new().settings(&format!("[databases.default]\nurl = '{url}'\n{settings}"))
}

/// Runs one step, and gives its output, or else the `kind` and the `error` of its failure.
#[track_caller]
pub fn step(home: &Home, verb: &str, with: Value) -> Value {
    let steps = json!([{"id": "only", "run": format!("database.{verb}"), "with": with}]);
    let ran = home.on_yaml("run", format!("name: one\nsteps: {steps}"), &["--json"]);
    if ran.code == Some(0) {
        return ran.json()["outputs"]["only"].take();
    }
    let failed = home.facts("Fact.Run.Failed").into_iter().find(|fact| fact["data"]["run"] == ran.json()["run"]);
    failed.unwrap_or_else(|| panic!("{ran:?}"))["data"].take()
}

#[track_caller]
pub fn assert_failed(result: &Value, kind: &str, parts: &[&str]) {
    assert_eq!(result["kind"], kind, "{result}");
    assert_mentions(result["error"].as_str().unwrap(), parts);
}
