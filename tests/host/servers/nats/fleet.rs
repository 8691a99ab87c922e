use serde_json::json;

use super::{Broker, await_metric, only, restored};
use crate::support::{Host, column, sink};

fn following(name: &str, trigger: &str, step: &str) -> String {
    format!("name: {name}\ntrigger: {{{trigger}}}\nsteps:\n  - {{id: react, {step}}}\n")
}

fn named(broker: &Broker, name: &str) -> Host {
    broker.home(&format!("name = '{name}'")).serve()
}

#[test]
#[ignore = "needs servers"]
fn one_host_alerts_once_on_deploys_anywhere_and_is_not_changed_by_them() {
    let broker = Broker::single();
    let (east, west, watcher) = (named(&broker, "east"), named(&broker, "west"), named(&broker, "watcher"));
    east.on_yaml("deploy", sink("too-early"), &[]).expect(0);
    let note = "run: fact.emit, with: {type: Fact.App.Alert, data: {text: '${trigger.name} on ${trigger.host}'}}";
    let alert = following("alert", "event: Fact.Playbook.Deployed, host: '*'", note);
    watcher.put_secret("KEY", "the-watchers-value").expect(0);
    watcher.on_yaml("deploy", &alert, &[]).expect(0);
    let local =
        following("local", "event: [Fact.Secret.*, Fact.Playbook.Removed]", "run: flow.fail, with: {message: no}");
    watcher.on_yaml("deploy", local, &[]).expect(0);
    let all = "event: [Fact.Secret.*, Fact.Playbook.Removed], host: west";
    watcher.on_yaml("deploy", following("all", all, "run: data.set, with: {type: '${trigger.type}'}"), &[]).expect(0);

    east.on_yaml("deploy", sink("alert"), &[]).expect(0);
    east.put_secret("KEY", "another-value").expect(0);
    watcher.await_facts("Fact.App.Alert", 1);
    let home = (*watcher).clone();
    drop(watcher);
    west.on_yaml("deploy", sink("alert"), &[]).expect(0);
    west.cli(&["remove", "alert"]).expect(0);
    west.put_secret("KEY", "another-value").expect(0);
    west.cli(&["secret", "remove", "KEY"]).expect(0);

    let watcher = home.serve();
    watcher.await_facts("Fact.Run.Completed", 5);
    assert_eq!(column(&watcher.facts("Fact.App.Alert"), "/data/text"), ["alert on east", "alert on west"]);
    assert_eq!(column(&watcher.rows(&["playbooks"]), "/version"), ["1", "1", "1"]);
    assert_eq!(column(&watcher.rows(&["secret", "list"]), "/key"), ["KEY"]);
    assert!(watcher.facts("Fact.Run.Failed").is_empty());
    let replayed = watcher.on_yaml("backtest", &alert, &["--json"]).expect(0).json();
    assert_eq!((&replayed["replayed"], &replayed["same"]), (&json!(2), &json!(2)), "{replayed}");

    await_metric(&watcher, "mirror_lag_facts 0");
    let watcher = restored(&broker, &watcher.stop(), &["--host", "watcher"]).serve();
    [&east, &west].iter().for_each(|host| _ = host.on_yaml("deploy", sink("last"), &[]).expect(0));
    let mut alerts = column(&watcher.await_facts("Fact.App.Alert", 4), "/data/text").split_off(2);
    alerts.sort();
    assert_eq!(alerts, ["last on east", "last on west"]);
}

#[test]
#[ignore = "needs servers"]
fn a_host_is_followed_from_when_a_trigger_names_it() {
    let broker = Broker::single();
    let (west, watcher) = (named(&broker, "west"), named(&broker, "watcher"));
    for (host, number) in [("east", "1"), ("west", "2")] {
        let trigger = format!("event: Fact.App.Tick, host: {host}, dedupe: '${{trigger.n}}'");
        watcher.on_yaml("deploy", following(host, &trigger, "run: data.set, with: {n: '${trigger.n}'}"), &[]).expect(0);
        west.cli(&["emit", "Fact.App.Tick", &format!(r#"{{"n": {number}}}"#)]).expect(0);
    }
    assert_eq!(only(&watcher, "Fact.Step.Completed")["output"], json!({"n": 2}));
}

#[test]
#[ignore = "needs servers"]
fn the_loop_guard_holds_across_hosts() {
    let broker = Broker::single();
    let again =
        "run: fact.emit, with: {type: Fact.App.Ping, data: {host: '${trigger.data.host}', from: '${trigger.host}'}}";
    let (a, b) = (named(&broker, "a"), named(&broker, "b"));
    for host in [&a, &b] {
        host.on_yaml("deploy", following("again", "event: Fact.App.Ping, host: '*'", again), &[]).expect(0);
    }
    a.cli(&["emit", "Fact.App.Ping", r#"{"host": "db1"}"#]).expect(0);

    assert_eq!(only(&b, "Fact.Run.Suppressed")["ancestors"], json!(["local/again", "a:local/again"]));
    assert_eq!(only(&b, "Fact.App.Ping"), json!({"host": "db1", "from": "a"}));
    assert_eq!((a.rows(&["runs"]).len(), b.rows(&["runs"]).len()), (1, 1));
}

#[test]
#[ignore = "needs servers"]
fn a_builder_sees_no_more_of_other_hosts_than_of_its_own() {
    let broker = Broker::single();
    let (other, host) = (named(&broker, "other"), broker.home("[mcp.deploy]\nenabled = true").serve());
    let agent = crate::grants::Builder::new(&host, "--verbs data.set,fact.query --events Fact.Playbook.Deployed");
    let yaml =
        following("spy", "event: Fact.Playbook.Deployed, host: '*'", "run: data.set, with: {name: '${trigger.name}'}");
    agent.is_refused(&yaml, &["Fact.Fleet.Received", "--events"]);
    agent.regrant("--events Fact.Playbook.Deployed,Fact.Fleet.Received");
    agent.deploy(&yaml);

    other.on_yaml("deploy", sink("private"), &[]).expect(0);
    other.on_yaml("deploy", sink("shared"), &["--namespace", "shop"]).expect(0);
    assert_eq!(only(&host, "Fact.Step.Completed")["output"], json!({"name": "shared"}));
    agent.deploy("name: ask\nsteps: [{id: all, run: fact.query, with: {type: Fact.Fleet.Received}}]");
    assert!(!agent.run("ask", json!({})).to_string().contains("private"));
}
