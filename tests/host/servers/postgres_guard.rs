//! On PostgreSQL, SQL reaches only its own database and registered tables, even as a superuser.

use serde_json::{Value, json};

use super::postgres_support::{Postgres, assert_failed, home_on, step};
use crate::support::*;

const SCHEMA: &str = "
    CREATE TABLE orders (id serial PRIMARY KEY, pay integer, lo_price integer); INSERT INTO orders DEFAULT VALUES;
    CREATE TABLE pay (amount integer); CREATE INDEX by_amount ON pay (amount); INSERT INTO pay VALUES (5);
    CREATE VIEW totals AS SELECT sum(amount) FROM pay; CREATE VIEW hidden AS TABLE pay;
    CREATE TABLE \"Orders\" (n integer); CREATE SCHEMA other; CREATE TABLE other.orders (n integer)";

/// A statement for `database.execute`, and a word of its refusal.
const REFUSED: &[(&str, &str)] = &[
    ("SELECT * FROM PAY", "`pay`"),
    ("TABLE public.\"pay\"", "`pay`"),
    ("SELECT * FROM hidden", "`hidden`"),
    ("SELECT * FROM other.orders", "`other.orders`"),
    ("SELECT * FROM \"Orders\"", "`Orders`"),
    ("WITH totals AS (DELETE FROM pay RETURNING *) SELECT * FROM totals", "`pay`"),
    ("UPDATE orders SET pay = (SELECT amount FROM pay) WHERE false", "`pay`"),
    ("SELECT * FROM U&\"p\\0061y\"", "Unicode"),
    ("SELECT relname FROM pg_class", "`pg_class`"),
    ("SELECT * FROM information_schema.columns", "columns"),
    ("DELETE FROM _factline_steps", "Factline's own"),
    ("DROP INDEX _factline_steps_pkey", "Factline's own"),
    ("TRUNCATE pay", "`pay`"),
    ("DROP INDEX by_amount", "`pay`"),
    ("DROP TABLE orders CASCADE", "CASCADE"),
    ("CREATE VIEW fresh AS TABLE pay", "`pay`"),
    ("CREATE TABLE unlisted (n integer)", "`unlisted`"),
    ("SELECT 1 AS n INTO unlisted", "`unlisted`"),
    ("SELECT 1 AS n INTO TEMP fresh", "temporary"),
    ("ALTER TABLE orders RENAME TO unlisted", "`unlisted`"),
    ("SELECT query_to_xml('TABLE p' || 'ay', true, true, '')", "query_to_xml"),
    ("SELECT pg_read_file('PG_VERSION')", "pg_read_file"),
    ("SELECT ('PG_VERSION'::text).\"pg_read_file\"", "pg_read_file"),
    ("SELECT lo_import('PG_VERSION')", "lo_import"),
    ("SELECT set_config('search_path', 'other', false)", "set_config"),
    ("/* /* */ SELECT */ COPY orders TO STDOUT", "COPY"),
    ("-- SELECT\rSET search_path = other", "SET"),
    ("; COMMIT", "COMMIT"),
    ("DO 'BEGIN END'", "DO"),
    ("CREATE OR REPLACE FUNCTION f() RETURNS integer RETURN 1", "CREATE FUNCTION"),
];

const ALLOWED: &[&str] = &[
    "SELECT pay, lo_price, 'pay' AS note FROM public.ORDERS -- pay",
    "(WITH pay AS (SELECT 1) SELECT * FROM pay)",
    "SELECT *, pg_sleep(0), nextval('orders_id_seq') FROM totals",
    "INSERT INTO orders (pay) SELECT 1",
    "CREATE TABLE IF NOT EXISTS fresh (id serial PRIMARY KEY, n integer REFERENCES orders ON DELETE CASCADE)",
    "CREATE UNIQUE INDEX once ON fresh (n)",
    "DROP TABLE fresh",
];

fn superuser(db: &Postgres, settings: &str) -> Home {
    home_on(&db.url_as("admin", "admin-password"), settings)
}

/// Runs them all in one run, and gives each one's output or error.
fn execute_each<'a>(home: &Home, statements: impl Iterator<Item = &'a str>) -> Vec<Value> {
    let step = |(n, sql)| json!({"id": format!("s{n}"), "run": "database.execute", "on_error": "continue", "with": {"sql": sql}});
    let steps: Vec<_> = statements.enumerate().map(step).collect();
    home.outputs(&format!("name: each\nsteps: {}", json!(steps)), &[]);
    let ended = |fact: &Value| fact["type"] == "Fact.Step.Failed" || fact["type"] == "Fact.Step.Completed";
    let results: Vec<_> =
        home.facts("Fact.Step.*").into_iter().filter(ended).map(|mut fact| fact["data"].take()).collect();
    assert_eq!(results.len(), steps.len());
    results
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sql_reaches_only_registered_tables() {
    let db = Postgres::new(SCHEMA);
    let home = superuser(&db, "tables = ['orders', 'totals', 'fresh']");
    let results = execute_each(&home, ALLOWED.iter().copied().chain(REFUSED.iter().map(|(sql, _)| *sql)));
    let (allowed, refused) = results.split_at(ALLOWED.len());
    for (sql, result) in ALLOWED.iter().zip(allowed) {
        assert!(result["output"].is_object(), "{sql}: {result}");
    }
    for ((sql, word), result) in REFUSED.iter().zip(refused) {
        assert!(result["kind"] == "denied" && result["error"].as_str().unwrap().contains(word), "{sql}: {result}");
    }
    assert_failed(&step(&home, "count", json!({"table": "Orders"})), "denied", &["`Orders`"]);
    assert_eq!(db.sql("SELECT amount, to_regclass('unlisted'), (SELECT count(*) FROM orders) FROM pay"), ["5||2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn some_things_are_refused_even_where_every_table_is_registered() {
    let db = Postgres::new(SCHEMA);
    let home = superuser(&db, "");
    let sql = |verb: &str, sql: &str| step(&home, verb, json!({"sql": sql}));
    assert_eq!(sql("execute", "INSERT INTO other.orders SELECT amount FROM pay")["count"], 1);
    assert_eq!(sql("query", "SELECT 1 FROM information_schema.tables WHERE table_name = 'pay'")["count"], 1);
    assert_failed(&sql("query", "TABLE pg_shadow"), "denied", &["pg_shadow"]);
    assert_failed(&sql("execute", "SELECT 1; DELETE FROM pay"), "arguments", &["one statement"]);
    assert_failed(&step(&home, "count", json!({"table": "public._factline_steps"})), "denied", &["Factline's own"]);
    for write in ["DELETE FROM pay", "WITH d AS (DELETE FROM pay) SELECT 1", "SELECT nextval('orders_id_seq')"] {
        assert_failed(&sql("query", write), "denied", &["only reads"]);
    }
    assert_eq!(db.sql("TABLE pay"), ["5"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_builders_sql_reaches_only_granted_tables() {
    let host = superuser(&Postgres::new(SCHEMA), "[mcp.deploy]\nenabled = true").serve();
    let agent = crate::grants::Builder::new(&host, "--verbs database.* --tables orders,totals,fresh");
    let deploy = |sql: &str| {
        agent.deploy(&format!(
            "name: sql\nsteps: {}",
            json!([{"id": "a", "run": "database.execute", "with": {"sql": sql}}])
        ));
    };
    for sql in ALLOWED {
        deploy(sql);
        agent.run("sql", json!({}));
    }
    for (sql, word) in REFUSED.iter().chain(&[("CREATE TYPE mood AS ENUM ()", "builder")]) {
        deploy(sql);
        agent.is_denied("sql", json!({}), &[word]);
    }
}
