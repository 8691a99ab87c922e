//! `backup` and `restore`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "the value of the secret";

fn backup(home: &Home, flag: &str) -> String {
    let file = home.path("../backup.tar.gz").to_str().unwrap().to_owned();
    home.cli(&["backup", &file, flag]).expect(0);
    file
}

fn restore(file: &str, flags: &[&str]) -> (Home, Value) {
    let home = Home::absent();
    let result = home.rows(&[&["restore", file], flags].concat()).remove(0);
    (home, result)
}

#[track_caller]
fn assert_has_secret(home: &Home) {
    // The value itself would be refused in a playbook's text.
    let script = r#"case $V in "the value"*secret) ;; *) exit 1;; esac"#;
    let with = json!({"command": script, "env": {"V": "${secret.KEY}"}});
    home.outputs(&format!("name: s\nsteps: [{{id: a, run: shell.run, with: {with}}}]"), &[]);
}

#[test]
fn a_backup_taken_under_traffic_restores_a_working_home() {
    let steps = "\n  - {id: save, run: database.insert, with: {table: t, values: {n: '${trigger.body.n}'}}}
  - {id: reply, run: http.reply, with: {body: ok}}";
    let home = Home::new().tables("CREATE TABLE t (n)").playbook(&on_route("save", steps));
    home.put_secret("KEY", SECRET).expect(0);
    let host = home.write("playbooks/team/echo.yaml", echo("echo")).serve();
    host.post("save", json!({"n": 0})).expect(200);
    let file = std::thread::scope(|scope| {
        scope.spawn(|| (1..40).for_each(|n| drop(host.post("save", json!({"n": n})).expect(200))));
        backup(&host, "--with-key")
    });
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let (copy, result) = restore(&file, &[]);
    let head = result["head"].as_u64().unwrap() as usize;
    assert_eq!(copy.facts("*")[..head], host.facts("*")[..head]);
    for file in ["application.toml", "edge.pem", "playbooks/team/echo.yaml", "secrets/ingest.token", "secrets/edge.key"]
    {
        assert_eq!(copy.read(file), host.read(file));
    }
    assert_has_secret(&copy);
    let copy = copy.serve();
    for run in result["held"].as_array().unwrap() {
        copy.cli(&["resume", run.as_str().unwrap()]).expect(0);
    }
    // The database may be ahead of the log, and still has no row twice.
    let requests = copy.facts("*.Received").len();
    copy.await_facts("Fact.Run.Completed", requests + 1);
    let counts = "SELECT count(*), count(DISTINCT n) FROM t";
    let (rows, distinct): (u32, u32) = copy.database("data.db").query_row(counts, [], |row| row.try_into()).unwrap();
    assert!(rows == distinct && rows as usize >= requests);
    copy.post("echo", json!({})).expect(200);
    assert_eq!(copy.facts("Fact.Playbook.*").len(), 2);
    copy.cli(&["verify", "--indexes"]).expect(0);
}

#[test]
fn a_restore_holds_all_that_is_unfinished_and_repeats_no_effect() {
    let peer = Peer::new();
    let send = |body: &str| format!("{{id: {body}, run: http.request, with: {{url: '{}{body}'}}}}", peer.url());
    let on = |name: &str, trigger: &str| format!("name: {name}\ntrigger: {trigger}\nsteps: [{}]", send(name));
    let home = Home::new()
        .playbook(&format!("name: child\nsteps: [{}, {}]", send("first"), send("second")))
        .playbook(
            &(on_route("parent", " [{id: a, run: playbook.call, with: {name: child}}]")
                + "concurrency: {key: k, limit: 1}"),
        )
        .playbook(&on("burst", "{event: Fact.App.Burst, debounce: 1h}"))
        .playbook(&on("pending", "{event: Fact.App.Pending}"))
        .playbook(&on("alert", "{event: Fact.Run.Failed}"));
    let host = home.serve();
    host.cli(&["emit", "Fact.App.Burst"]).expect(0);
    (0..2).for_each(|_| drop(host.post("parent", json!({})).expect(202)));
    peer.accept().answer(200, json!({}));
    let _cut_off = peer.accept();
    drop(host);
    home.cli(&["emit", "Fact.App.Pending"]).expect(0);

    let (copy, result) = restore(&backup(&home, "--with-key"), &[]);
    let runs = copy.serve().stop().rows(&["runs"]);
    peer.assert_not_called();
    assert_eq!(column(&runs, "/playbook"), ["burst", "pending", "parent", "child", "parent"]);
    assert_eq!(column(&runs, "/status"), ["failed"; 5]);
    assert_eq!(result["held"].as_array().unwrap().len(), 5);
    assert_eq!(copy.facts("Fact.Log.Restored")[0]["data"]["held"], 5);

    let (copy, ids) = (copy.serve(), column(&runs, "/run"));
    copy.cli(&["runs", &ids[4]]).expect(0).mentions(&["held by a restore", "factline resume"]);
    let mut completed = 0;
    for (run, calls, runs) in [(4, &["second"][..], 2), (2, &["first", "second"], 2), (1, &["pending"], 1)] {
        copy.cli(&["resume", &ids[run]]).expect(0);
        for path in calls {
            let call = peer.accept();
            assert_mentions(&call.head[0], &[path]);
            call.answer(200, json!({}));
        }
        completed += runs;
        copy.await_facts("Fact.Run.Completed", completed);
    }
    peer.assert_not_called();
}

#[test]
fn a_restored_schedule_does_not_catch_up() {
    let home = Home::new()
        .playbook("name: t\ntrigger: {cron: '0 0 1 1 *', catch_up: all}\nsteps: [{id: a, run: data.set, with: {}}]");
    home.serve()
        .stop()
        .database("facts.db")
        .execute_batch("UPDATE schedules SET through = '2001-01-01T00:00:00Z'")
        .unwrap();
    let (copy, _) = restore(&backup(&home, "--with-key"), &[]);
    let original = home.serve();
    eventually("the original to catch up", || original.facts("*.Fired").pop());
    drop(original);
    let restored_at = copy.facts("Fact.Log.Restored")[0]["time"].as_str().unwrap().to_owned();
    let fired = column(&copy.serve().stop().facts("*.Fired"), "/data/scheduled_for");
    assert!(fired.iter().all(|time| time[..19] >= restored_at[..19]), "{fired:?}");
}

#[test]
fn the_key_is_a_choice() {
    let home = Home::new();
    home.put_secret("KEY", SECRET).expect(0);
    home.cli(&["backup", "backup.tar.gz"]).expect(0).mentions(&["--with-key", "host.key"]);
    let (file, key) = (backup(&home, "--without-key"), home.path("secrets/host.key"));
    let mut plain = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(std::fs::File::open(&file).unwrap()), &mut plain).unwrap();
    for hidden in [SECRET.to_owned(), home.credential("host.key"), home.credential("ingest.token")] {
        assert!(!String::from_utf8_lossy(&plain).contains(&hidden));
    }

    let other = Home::new();
    other.cli(&["restore", &file]).expect(1).mentions(&["--key", "--without-key"]);
    other.cli(&["restore", &file, "--key", "home/secrets/host.key"]).expect(1).mentions(&["not the key"]);
    other.cli(&["restore", &file, "--without-key"]).expect(0).mentions(&["write the secret KEY again"]);
    assert_ne!(other.credential("ingest.token"), home.credential("ingest.token"));
    other.put_secret("KEY", SECRET).expect(0);
    assert_has_secret(&other);
    assert_has_secret(&restore(&file, &["--key", key.to_str().unwrap()]).0);

    // The home that it came from has the key, and a later log, which is set aside.
    home.put_secret("LATER", SECRET).expect(0);
    home.cli(&["restore", &file]).expect(1).mentions(&["--force"]);
    let replaced = home.rows(&["restore", &file, "--force"])[0]["replaced"].as_str().unwrap().to_owned();
    assert_eq!(home.rows(&["secret", "list", "--home", &replaced]).len(), 2);
    assert_eq!(home.rows(&["secret", "list"]).len(), 1);
    assert_has_secret(&home);
    home.cli(&["verify"]).expect(0);
}

#[test]
fn a_bad_backup_or_a_running_host_changes_nothing() {
    let home = Home::new();
    home.cli(&["emit", "Fact.App.Note"]).expect(0);
    let file = backup(&home, "--with-key");
    let whole = std::fs::read(&file).unwrap();
    home.cli(&["backup", "home/facts.db"]).expect(1).mentions(&["not a backup"]);
    home.cli(&["backup", "absent/backup.tar.gz"]).expect(1).mentions(&["cannot write"]);
    home.serve().cli(&["restore", &file, "--force"]).expect(1).mentions(&["already running"]);

    let target = Home::absent();
    for bad in [&whole[..whole.len() - 4], &whole[..whole.len() / 2], b"text", b""] {
        target.cli(&["restore", target.file("bad", bad)]).expect(1).mentions(&["damaged"]);
    }
    home.database("facts.db").execute_batch("UPDATE facts SET actor = 'x' WHERE seq = 1").unwrap();
    target.cli(&["restore", &backup(&home, "--with-key")]).expect(1).mentions(&["fact 1 was edited"]);
    assert!(!target.path("facts.db").exists());
}
