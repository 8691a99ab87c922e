//! `_factline_steps` keeps only the keys that may still be needed.

use serde_json::json;

use crate::support::*;

const STEPS: &str = "
  - {id: save, run: database.insert, with: {table: orders, values: {n: '${trigger.body.n}'}}}
  - {id: stop, run: flow.fail, if: '${trigger.body.n == 0}', with: {message: unlucky}}
  - {id: reply, run: http.reply, with: {body: {run: '${run.id}'}}}";

/// `sql` runs a statement on the home's default database, and gives the text of its one column.
pub fn only_old_keys_of_finished_runs_go(home: &Home, sql: impl Fn(&str) -> Vec<String>) {
    sql("CREATE TABLE orders (n integer)");
    let host = home.playbook(&on_route("save", STEPS)).serve();
    let save = |host: &Host| host.post("save", json!({"n": 1})).expect(200).json()["run"].as_str().unwrap().to_owned();
    host.post("save", json!({"n": 0})).expect(500);
    let (failed, completed, foreign) = (host.await_run("failed"), save(&host), "00000000-0000-7000-8000-000000000000");
    host.await_facts("Fact.Run.Completed", 1);
    host.stop();
    // More than a page of keys that stay comes first.
    sql(&format!(
        "INSERT INTO _factline_steps (key, output)
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
         SELECT '{foreign}:' || i, '' FROM n"
    ));
    sql("UPDATE _factline_steps SET time = '2020-01-01 00:00:00'");
    sql(&format!("INSERT INTO _factline_steps (key, output) VALUES ('{completed}:young', '')"));

    let host = home.serve();
    let latest = save(&host);
    let kept = || sql(&format!("SELECT key FROM _factline_steps WHERE key NOT LIKE '{foreign}%' ORDER BY key"));
    let expected = [format!("{failed}:save"), format!("{completed}:young"), format!("{latest}:save")];
    eventually("the old key to go", || (kept() == expected).then_some(()));
    assert_eq!(sql("SELECT key FROM _factline_steps").len(), 1500 + expected.len());
}

#[test]
fn old_keys_of_finished_runs_are_removed_from_sqlite() {
    let home = Home::new();
    only_old_keys_of_finished_runs_go(&home, |sql| {
        let db = home.database("data.db");
        let mut statement = db.prepare(sql).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    });
}
