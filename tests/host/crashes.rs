//! `kill -9`: what was acknowledged is in the log, and has run exactly once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread::scope;

use rand::prelude::*;
use serde_json::json;

use crate::support::*;

const KILLS: usize = 50;
const CLIENTS: usize = 8;

const WORK: &str = "
  - {id: note, run: data.set, with: {n: '${trigger.body.n}'}}
  - {id: save, run: database.insert, with: {table: orders, values: {n: '${prev.n}'}}}
  - {id: tell, run: fact.emit, with: {type: Fact.App.Saved, data: {n: '${steps.note.n}'}}}";
const REPLY: &str = "
  - {id: reply, run: http.reply, with: {body: {n: '${steps.note.n}'}}}";
const FOLLOWER: &str = "
name: follower
trigger: {event: Fact.App.Saved}
steps: [{id: save, run: database.insert, with: {table: followed, values: {n: '${trigger.n}'}}}]";

/// Sends numbered requests from many clients, and kills the host once `count` are acknowledged.
fn load_and_kill(host: Host, numbers: &AtomicI64, count: usize) -> Vec<i64> {
    let routes = [(host.ingest("answered"), 200), (host.ingest("accepted"), 202)];
    let (killed, (acknowledge, acknowledged)) = (&AtomicBool::new(false), mpsc::channel());
    scope(|threads| {
        for (request, status) in routes.iter().cycle().take(CLIENTS) {
            let (request, acknowledge) = (request.try_clone().unwrap(), acknowledge.clone());
            threads.spawn(move || {
                while !killed.load(SeqCst) {
                    let n = numbers.fetch_add(1, SeqCst);
                    let sent = request.try_clone().unwrap().json(&json!({"n": n})).send();
                    let answer = sent.and_then(|response| Ok((response.status(), response.text()?)));
                    let Ok((found, text)) = answer else { return assert!(killed.load(SeqCst), "{answer:?}") };
                    assert_eq!(found, *status, "{text}");
                    assert!(*status == 202 || parse(&text)["n"] == n, "{n} got the answer {text}");
                    acknowledge.send(n).unwrap();
                }
            });
        }
        drop(acknowledge);
        let before: Vec<_> = acknowledged.iter().take(count).collect();
        killed.store(true, SeqCst);
        drop(host);
        before.into_iter().chain(acknowledged).collect()
    })
}

fn numbers(home: &Home, file: &str, select: &str) -> Vec<i64> {
    let db = home.database(file);
    let mut select = db.prepare(select).unwrap();
    select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn every_acknowledged_request_runs_exactly_once_through_fifty_kills() {
    let home = Home::new().tables("CREATE TABLE orders (n); CREATE TABLE followed (n)").playbook(FOLLOWER);
    home.playbook(&on_route("accepted", WORK)).playbook(&on_route("answered", &[WORK, REPLY].concat()));
    let (mut rng, next) = (StdRng::seed_from_u64(9), AtomicI64::new(0));
    let acknowledged: BTreeSet<_> =
        (0..KILLS).flat_map(|_| load_and_kill(home.serve(), &next, rng.random_range(1..30))).collect();

    let logged = |select: &str| numbers(&home, "facts.db", select);
    let count = |kinds: &str| logged(&format!("SELECT count(*) FROM facts WHERE type IN ({kinds})"))[0] as usize;
    let host = home.serve();
    let unfinished =
        "SELECT sum(type = 'Fact.Run.Started') - sum(type IN ('Fact.Run.Completed', 'Fact.Run.Failed')) FROM facts";
    eventually("every run to end", || (logged(unfinished) == [0]).then_some(()));
    host.stop();
    assert_eq!(column(&home.facts("Fact.Run.Failed"), "/data/error"), [""; 0]);

    // A request may be in the log although its answer was cut off. It too must run once.
    let received = logged("SELECT data ->> '$.body.n' FROM facts WHERE type = 'Fact.Http.Received' ORDER BY 1");
    assert!(received.is_sorted_by(|a, b| a < b), "a request was logged twice");
    let lost: Vec<_> = acknowledged.iter().filter(|n| received.binary_search(n).is_err()).collect();
    assert!(lost.is_empty() && acknowledged.len() >= KILLS, "lost: {lost:?}");
    assert_eq!(logged("SELECT data ->> 'n' FROM facts WHERE type = 'Fact.App.Saved' ORDER BY 1"), received);
    for table in ["orders", "followed"] {
        assert_eq!(numbers(&home, "data.db", &format!("SELECT n FROM {table} ORDER BY 1")), received, "{table}");
    }
    assert_eq!([count("'Fact.Run.Started'"), count("'Fact.Run.Completed'")], [2 * received.len(); 2]);
    let repeated = "SELECT min(seq) FROM facts WHERE type IN ('Fact.Step.Completed', 'Fact.Http.Replied')
                    GROUP BY correlation_id, type, data ->> 'run', data ->> 'step' HAVING count(*) > 1";
    assert_eq!(logged(repeated), [0; 0]);
    assert_eq!(logged("SELECT max(seq) - count(*) FROM facts"), [0], "the log has a gap");
    assert_eq!(count("'Fact.System.Boot'"), KILLS + 1);
}

const CONTROL_FLOW: &str = "
  - {id: nap, run: flow.sleep, with: {duration: 20ms}}
  - id: lines
    run: database.insert
    for_each: [0, 1]
    parallel: 2
    with: {table: lines, values: {n: '${trigger.body.n * 2 + item}'}}
  - {id: child, needs: [], run: playbook.call, with: {name: child, input: {n: '${trigger.body.n}'}}}
  - {id: heard, needs: [], run: flow.wait, with: {event: Fact.App.Saved, filter: {n: '${trigger.body.n}'}}}
  - {id: flaky, needs: [], run: flow.fail, retry: {attempts: 2, delay: 10ms}, on_error: continue, with: {message: no}}
  - id: rounds
    run: data.set
    sensitive: true
    repeat: {until: '${last.i == 2}', delay: 5ms}
    with: {i: '${(last.i | default(0)) + 1}'}
  - id: save
    needs: [lines, child, heard, rounds]
    run: database.insert
    with: {table: orders, values: {n: '${steps.heard.n + steps.rounds.last.i - 2}'}}
  - {id: stop, run: flow.fail, if: '${trigger.body.n % 5 == 0}', with: {message: unlucky}}";
const CONTROL_FLOW_END: &str = "
concurrency: {key: '${trigger.body.n % 4}', limit: 4}
on_failure: [{id: undo, run: database.insert, with: {table: undone, values: {n: '${trigger.body.n}'}}}]";
const CHILD: &str = "
name: child
steps: [{id: tell, run: fact.emit, with: {type: Fact.App.Saved, data: {n: '${trigger.body.n}'}}}]";

#[test]
fn no_recorded_step_of_any_control_flow_runs_again_through_two_hundred_kills() {
    let home = Home::new().tables(CONTROL_FLOW_TABLES);
    control_flow_through_two_hundred_kills(&home, |select| numbers(&home, "data.db", select));
}

pub const CONTROL_FLOW_TABLES: &str =
    "CREATE TABLE orders (n integer); CREATE TABLE lines (n integer); CREATE TABLE undone (n integer)";

/// `select` asks the home's default database, whatever its kind, for a column of numbers.
pub fn control_flow_through_two_hundred_kills(home: &Home, select: impl Fn(&str) -> Vec<i64>) {
    home.playbook(CHILD);
    let early_reply = "\n  - {id: reply, run: http.reply, with: {body: {n: '${trigger.body.n}'}}}";
    home.playbook(&on_route("accepted", &[CONTROL_FLOW, CONTROL_FLOW_END].concat()));
    home.playbook(&on_route("answered", &[early_reply, CONTROL_FLOW, CONTROL_FLOW_END].concat()));
    let (mut rng, next) = (StdRng::seed_from_u64(4), AtomicI64::new(0));
    let acknowledged: BTreeSet<_> =
        (0..200).flat_map(|_| load_and_kill(home.serve(), &next, rng.random_range(1..4))).collect();

    let logged = |select: &str| numbers(home, "facts.db", select);
    let host = home.serve();
    // The kills leave a long backlog, so it is a stall that fails the test.
    let unfinished = || logged("SELECT count(*) FROM runs WHERE ended_at IS NULL")[0];
    let mut left = unfinished();
    while left > 0 {
        left = eventually(&format!("one of {left} runs to end"), || Some(unfinished()).filter(|now| *now != left));
    }
    host.stop();

    let received = logged("SELECT data ->> '$.body.n' FROM facts WHERE type = 'Fact.Http.Received' ORDER BY 1");
    assert!(acknowledged.len() >= 200 && acknowledged.iter().all(|n| received.binary_search(n).is_ok()));
    let written = |table: &str| select(&format!("SELECT n FROM {table} ORDER BY 1"));
    assert_eq!(written("orders"), received);
    assert_eq!(written("lines"), received.iter().flat_map(|n| [n * 2, n * 2 + 1]).collect::<Vec<_>>());
    assert_eq!(written("undone"), received.iter().copied().filter(|n| n % 5 == 0).collect::<Vec<_>>());
    assert_eq!(logged("SELECT data ->> 'n' FROM facts WHERE type = 'Fact.App.Saved' ORDER BY 1"), received);
    let after_completion = "SELECT max(seq) FROM facts WHERE type GLOB 'Fact.Step.*' GROUP BY cause, data ->> 'path'
                            HAVING max(seq) > min(seq) FILTER (WHERE type = 'Fact.Step.Completed')";
    assert_eq!(logged(after_completion), [0; 0]);
    assert_ne!(
        logged("SELECT count(*) FROM facts WHERE data ->> 'kind' = 'interrupted'"),
        [0],
        "no kill cut a step off"
    );
}

/// Kills the host while its one step waits for the peer, and starts it again.
fn cut_off(peer: &Peer, verb: &str) -> Host {
    let steps = format!("\n  - {{id: call, run: {verb}, with: {{url: '{}'}}}}", peer.url());
    let home = Home::new().playbook(&on_route("call", &steps));
    let host = home.serve();
    host.post("call", json!({})).expect(202);
    let _call = peer.accept();
    drop(host);
    home.serve()
}

#[test]
fn an_effect_that_was_cut_off_is_not_repeated() {
    let peer = Peer::new();
    let host = cut_off(&peer, "webhook.send");
    assert_eq!(host.await_facts("Fact.Run.Failed", 1)[0]["data"]["kind"], "interrupted");
    peer.assert_not_called();
}

#[test]
fn a_read_that_was_cut_off_is_repeated() {
    let peer = Peer::new();
    let host = cut_off(&peer, "http.request");
    peer.accept().answer(200, json!({}));
    host.await_facts("Fact.Run.Completed", 1);
}

#[test]
fn commands_work_after_a_crash_and_leave_recovery_to_the_host() {
    let peer = Peer::new();
    let host = Home::new().playbook(&relay("ask", &peer).replace("http.reply", "data.set")).serve();
    host.post("ask", json!({})).expect(202);
    let (_call, home) = (peer.accept(), Home::clone(&host));
    drop(host);
    home.cli(&["emit", "Fact.App.Note"]).expect(0);
    assert_eq!(column(&home.rows(&["runs"]), "/status"), ["running"]);
}
