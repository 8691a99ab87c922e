//! Playbooks on the host's own facts, and the guard that ends their loops.

use serde_json::json;

use crate::support::*;

const DEPLOY_ALERT: &str = include_str!("../../examples/alerts/deploy-alert.yaml");
const FAILED_RUN_ALERT: &str = include_str!("../../examples/alerts/failed-run-alert.yaml");

fn passing_on(name: &str, from: &str, to: &str, more: &str) -> String {
    format!(
        "name: {name}\ntrigger: {{event: {from}{more}}}\nsteps: [{{id: on, run: fact.emit, with: {{type: Fact.App.{to}}}}}]"
    )
}

#[test]
fn the_failed_run_alert_reports_a_failure_and_not_its_own() {
    let (peer, failing) =
        (Peer::new(), on_route("failing", " [{id: stop, run: flow.fail, with: {message: no stock}}]"));
    let host = Home::new().playbook(&FAILED_RUN_ALERT.replace("delay: 1s", "delay: 1ms")).playbook(&failing).serve();
    host.put_secret("ALERT_URL", &peer.url()).expect(0);
    let run = host.post("failing", json!({})).expect(202).json()["runs"][0].take();
    for _ in 0..3 {
        let call = peer.accept();
        let alert = json!({"run": run, "playbook": "failing", "step": "stop", "kind": "failed", "error": "no stock"});
        assert_eq!(call.json(), alert);
        call.answer(503, json!({}));
    }
    assert_eq!(host.await_facts("Fact.Run.Suppressed", 1)[0]["data"]["playbook"], "failed-run-alert");
    peer.assert_not_called();
}

#[test]
fn the_deploy_alert_is_silent_on_deploys_that_are_not_over_mcp() {
    let host = Home::new().playbook(DEPLOY_ALERT).playbook(&echo("from-file")).serve();
    host.on_yaml("deploy", echo("typed"), &[]).expect(0);
    assert!(host.facts("Fact.Run.*").is_empty());
}

#[test]
fn two_playbooks_that_trigger_each_other_stop_and_a_fact_names_the_chain() {
    let home = Home::new().playbook(&passing_on("a", "Fact.App.Ping", "Pong", ""));
    let host = home.playbook(&passing_on("b", "Fact.App.Pong", "Ping", "")).serve();
    for round in 1..=2 {
        host.cli(&["emit", "Fact.App.Ping"]).expect(0);
        let stopped = &host.await_facts("Fact.Run.Suppressed", round)[round - 1]["data"];
        assert_eq!((&stopped["playbook"], &stopped["ancestors"]), (&json!("a"), &json!(["local/a", "local/b"])));
        host.await_facts("Fact.Run.Completed", 2 * round);
    }
}

#[test]
fn max_depth_lets_that_many_runs_stand_in_one_chain() {
    let host = Home::new().playbook(&passing_on("again", "Fact.App.Ping", "Ping", ", max_depth: 3")).serve();
    host.cli(&["emit", "Fact.App.Ping"]).expect(0);
    host.await_facts("Fact.Run.Suppressed", 1);
    host.await_facts("Fact.Run.Completed", 3);
}

#[test]
fn playbooks_on_every_fact_come_to_rest() {
    let host = Home::new().serve();
    for name in ["a", "b"] {
        host.on_yaml("deploy", passing_on(name, "'Fact.*'", "Seen", ""), &[]).expect(0);
    }
    let facts = host.stop().facts("Fact.Run.*");
    assert!(column(&facts, "/type").contains(&"Fact.Run.Suppressed".into()));
    assert!(facts.iter().all(|fact| fact["data"]["ancestors"].as_array().is_none_or(|chain| chain.len() <= 2)));
}
