//! `concurrency`: limits by key, and queues that outlive a crash.

use serde_json::json;

use crate::support::*;

const ONE_AT_A_TIME: &str = "
  - {id: hold, run: flow.wait, with: {event: Fact.App.Release, filter: {n: '${trigger.body.n}'}}}
concurrency: {key: '${trigger.body.key}', limit: 1}";

fn start(host: &Host, key: &str, n: u32) -> String {
    host.post("go", json!({"key": key, "n": n})).expect(202).json()["runs"][0].as_str().unwrap().to_owned()
}

fn started(host: &Host, count: usize) -> Vec<String> {
    column(&host.await_facts("Fact.Run.Started", count), "/data/run")
}

#[test]
fn the_queued_run_starts_once_when_the_first_is_cancelled_after_a_crash() {
    let home = Home::new().playbook(&on_route("go", ONE_AT_A_TIME));
    let host = home.serve();
    let runs = [start(&host, "a", 1), start(&host, "a", 2)];
    drop(host);
    let host = home.serve();
    assert_eq!(host.await_run("queued"), runs[1]);
    host.cli(&["cancel", &runs[0]]).expect(0);
    assert_eq!(started(&host, 2), runs);
    assert_eq!(started(&host.stop().serve(), 2), runs);
}

#[test]
fn a_place_freed_while_the_host_was_down_is_filled_at_its_start() {
    let host = Home::new().playbook(&on_route("go", ONE_AT_A_TIME)).serve();
    let runs = [start(&host, "a", 1), start(&host, "a", 2), start(&host, "a", 3)];
    let home = host.stop();
    home.cli(&["cancel", &runs[0]]).expect(0);
    let host = home.serve();
    assert_eq!(started(&host, 2), runs[..2]);
    assert_eq!(host.await_run("queued"), runs[2]);
}

#[test]
fn each_key_has_its_own_queue_in_order_and_a_cancelled_run_leaves_it() {
    let host = Home::new().playbook(&on_route("go", ONE_AT_A_TIME)).serve();
    let [a1, a2, a3, a4, b] = [("a", 1), ("a", 2), ("a", 3), ("a", 4), ("b", 5)].map(|(key, n)| start(&host, key, n));
    host.cli(&["cancel", &a2]).expect(0);
    assert_eq!(started(&host, 2), [&*a1, &b]);
    let host = host.stop().serve();
    for n in [1, 3] {
        host.cli(&["emit", "Fact.App.Release", &json!({"n": n}).to_string()]).expect(0);
    }
    assert_eq!(started(&host, 4), [a1, b, a3, a4]);
}

#[test]
fn a_missing_key_fails_its_run_and_holds_no_place() {
    let host = Home::new().playbook(&on_route("go", ONE_AT_A_TIME)).serve();
    host.post("go", json!({})).expect(202);
    let error = column(&host.await_facts("Fact.Run.Failed", 1), "/data/error").remove(0);
    assert_mentions(&error, &["concurrency key", "trigger.body.key"]);
    assert_eq!(start(&host, "a", 1), host.await_run("waiting"));
}
