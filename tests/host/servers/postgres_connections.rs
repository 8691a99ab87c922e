//! Connections to PostgreSQL: TLS, secrets, the pool, restarts and cancelling.

use std::fs::File;
use std::process::Command;

use serde_json::json;

use super::exported;
use super::postgres_support::{Postgres, assert_failed, home_on, step};
use crate::support::*;

const OURS: &str = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'factline'";
const SAVE: &str = "
  - {id: save, run: database.insert, with: {table: orders, values: {}}}
  - {id: reply, run: http.reply, with: {body: {}}}";
const ORDERS: &str = "CREATE TABLE orders (id serial)";

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_means_what_it_does_to_libpq() {
    let (db, home) = (Postgres::new("SELECT"), Home::new());
    home.write("ca.pem", std::fs::read(exported("TEST_CA")).unwrap());
    home.write("other.pem", std::fs::read(exported("TEST_OTHER_CA")).unwrap());
    let cases = [
        ("127.0.0.1", "", Ok(true)),
        ("127.0.0.1", "sslmode=disable", Ok(false)),
        ("127.0.0.1", "sslmode=allow", Ok(false)),
        ("127.0.0.1", "sslmode=prefer&sslrootcert=other.pem", Ok(false)),
        ("localhost", "sslmode=require&connect_timeout=60", Ok(true)),
        ("127.0.0.1", "sslmode=require&sslrootcert=other.pem", Err("certificate")),
        ("localhost", "sslmode=verify-ca&sslrootcert=ca.pem", Ok(true)),
        ("127.0.0.1", "sslmode=verify-ca", Err("sslrootcert")),
        ("127.0.0.1", "sslrootcert=ca.pem&sslmode=verify-full", Ok(true)),
        ("localhost", "sslmode=verify-full&sslrootcert=ca.pem", Err("not valid for name")),
        ("127.0.0.1", "sslmode=verify-full", Err("certificate")),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=absent.pem", Err("absent.pem")),
        ("127.0.0.1", "sslmode=on", Err("verify-full")),
        ("127.0.0.1", "sslmdoe=require", Err("sslmdoe")),
    ];
    for (host, query, expected) in cases {
        home.settings(&format!("[databases.default]\nurl = '{}?{query}'", db.url().replace("127.0.0.1", host)));
        let result = step(&home, "query", json!({"sql": "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"}));
        match expected {
            Ok(encrypted) => assert_eq!(result["rows"][0]["ssl"], encrypted, "{query}: {result}"),
            Err(cause) => assert_mentions(&result["error"].to_string(), &["databases.default.url", cause]),
        }
    }
    assert!(!json!(home.facts("*")).to_string().contains(Postgres::PASSWORD));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rotated_password_takes_effect_and_is_never_shown() {
    let db = Postgres::new(ORDERS);
    let host = home_on(&db.url_as(&db.name, "${secret.PASSWORD}"), "").playbook(&on_route("save", SAVE)).serve();
    let put = |password: &str| {
        let file = host.path("..").join(host.file("password", password));
        Outcome::of(host.command(&["secret", "put", "PASSWORD"]).stdin(File::open(file).unwrap())).expect(0);
    };
    put(Postgres::PASSWORD);
    host.post("save", json!({})).expect(200);

    let rotated = "n3w p@ss/w:rd?%41#";
    put(rotated);
    host.post("save", json!({})).expect(500);
    let failure = &host.await_facts("Fact.Run.Failed", 1)[0]["data"];
    assert_failed(failure, "database", &["databases.default.url", "password authentication failed"]);
    db.await_row(&format!("SELECT count(*) {OURS}"), "0");
    db.sql(&format!("ALTER ROLE CURRENT_USER PASSWORD '{rotated}'"));
    host.post("save", json!({})).expect(200);
    host.assert_no_trace_of(rotated);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_host_outlives_killed_connections_and_a_restart_of_the_server() {
    let control = |action: &str| {
        let command = format!("{} {action}", exported("TEST_POSTGRES_SPARE_CONTROL"));
        Outcome::of(Command::new("bash").args(["-c", &command])).expect(0);
    };
    let db = Postgres::on_port(exported("TEST_POSTGRES_SPARE_PORT"), ORDERS);
    let host = db.home("").playbook(&on_route("save", SAVE)).serve();
    let save = || host.post("save", json!({}));
    save().expect(200);
    assert_eq!(db.sql(&format!("SELECT DISTINCT pg_terminate_backend(pid, 60000) {OURS}")), ["t"]);
    save().expect(200);
    control("restart --mode immediate");
    save().expect(200);
    control("stop");
    save().expect(500);
    assert_failed(&host.await_facts("Fact.Run.Failed", 1)[0]["data"], "network", &["cannot connect"]);
    control("start");
    save().expect(200);
    assert_eq!(db.sql("SELECT count(*) FROM orders"), ["4"]);

    let insisting = home_on(&format!("{}?sslmode=require", db.url()), "");
    assert_mentions(&step(&insisting, "count", json!({"table": "orders"})).to_string(), &["does not support TLS"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_breaks_off_is_settled_by_its_key() {
    let db = Postgres::new(&format!(
        "{ORDERS}; CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END';
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED
             FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION hang_up()"
    ));
    assert_eq!(step(&db.home(""), "insert", json!({"table": "orders", "values": {}}))["count"], 1);
    assert_eq!(db.sql("TABLE orders"), ["2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_timeout_a_cancel_or_a_kill_stops_the_statements_of_a_bounded_pool() {
    let db = Postgres::new(ORDERS);
    let slow = "run: database.execute, with: {sql: 'INSERT INTO orders SELECT 1 FROM pg_sleep(600)'}";
    let many = format!("\n  - {{id: slow, for_each: {}, parallel: 20, {slow}}}", json!(vec![0; 20]));
    let home = db.home("").playbook(&on_route("many", &many)).playbook(&on_route("save", SAVE));
    let host = home.playbook(&on_route("brief", &format!("\n  - {{id: slow, timeout: 1s, {slow}}}"))).serve();
    let sleeping = |count: &str| db.await_row(&format!("SELECT count(*) {OURS} AND wait_event = 'PgSleep'"), count);

    host.post("brief", json!({})).expect(202);
    assert_eq!(host.await_facts("Fact.Run.Failed", 1)[0]["data"]["kind"], "timeout");
    sleeping("0");
    host.post("many", json!({})).expect(202);
    sleeping("8");
    host.cli(&["cancel", &host.await_run("running")]).expect(0);
    sleeping("0");
    host.post("save", json!({})).expect(200);
    host.post("many", json!({})).expect(202);
    sleeping("8");
    drop(host);
    sleeping("0");
    assert_eq!(db.sql("SELECT count(*) FROM orders"), ["1"]);
}
