//! Triggers, conditions and the order of steps.

use serde_json::json;

use crate::support::*;

#[test]
fn a_skipped_step_does_not_stop_those_after_it_and_prev_is_the_nearest_that_ran() {
    let yaml = "
name: skipping
steps:
  - {id: one, run: data.set, with: {n: 1}}
  - {id: never, run: data.set, if: '${trigger.body.absent > 0}', with: {n: 99}}
  - {id: two, run: data.set, with: {n: '${prev.n + 1}', other: '${trigger.body.absent | default(7)}'}}
  - {id: again, run: data.set, needs: [one], with: {n: '${prev.n}'}}";
    let home = Home::new();
    let outputs = home.outputs(yaml, &["--input", "{}"]);
    assert_eq!([&outputs["two"], &outputs["again"]], [&json!({"n": 2, "other": 7}), &json!({"n": 1})]);
    assert_eq!(column(&home.facts("Fact.Step.Skipped"), "/data/step"), ["never"]);
}

#[test]
fn steps_that_need_nothing_run_side_by_side() {
    let peer = Peer::new();
    let steps = "
  - {id: left, run: webhook.send, with: {url: 'PEER', body: {n: 1}}}
  - {id: right, run: webhook.send, needs: [], with: {url: 'PEER', body: {n: 2}}}
  - id: join
    run: data.set
    needs: [left, right]
    with: {both: '${[steps.left.body.n, steps.right.body.n]}'}";
    let host = Home::new().playbook(&on_route("fork", &steps.replace("PEER", &peer.url()))).serve();
    host.post("fork", json!({})).expect(202);
    let calls = [peer.accept(), peer.accept()];
    assert_eq!(host.facts("Fact.Step.Started").len(), 2, "an effect came before its fact");
    assert_eq!(column(&host.rows(&["runs"]), "/status"), ["running"]);
    for call in calls {
        let body = call.json();
        call.answer(200, body);
    }
    assert_eq!(host.await_facts("Fact.Step.Completed", 3)[2]["data"]["output"], json!({"both": [1, 2]}));
}

#[test]
fn an_error_status_fails_the_step_and_the_steps_after_it_do_not_run() {
    let peer = Peer::new();
    let playbook = relay("ask", &peer).replace("http.reply", "data.set");
    let host = Home::new().playbook(&playbook).serve();
    host.post("ask", json!({})).expect(202);
    peer.accept().answer(503, json!({}));
    let failed = &host.await_facts("Fact.Run.Failed", 1)[0]["data"];
    assert_eq!([&failed["playbook"], &failed["step"], &failed["kind"]], ["ask", "ask", "http"]);
    assert_mentions(failed["error"].as_str().unwrap(), &["503"]);
    assert!(host.facts("Fact.Step.Completed").is_empty());
}

#[test]
fn an_emitted_fact_triggers_the_playbooks_whose_type_filter_and_condition_match() {
    let listener = "
name: listener
trigger:
  event: [Fact.App.Order.*, Fact.App.Refund]
  filter: {customer.tier: [gold, silver]}
  if: ${trigger.total > 10}
steps: [{id: keep, run: data.set, with: {total: '${trigger.total}'}}]";
    let steps = "\n  - {id: emit, run: fact.emit, with: {type: '${trigger.body.type}', data: '${trigger.body.data}'}}";
    let host = Home::new().playbook(listener).playbook(&on_route("emit", steps)).serve();
    for (kind, tier, total) in [
        ("Fact.App.Other", "gold", 20),
        ("Fact.App.Order.Paid", "tin", 21),
        ("Fact.App.Order.Paid", "gold", 10),
        ("Fact.App.Order.Paid", "silver", 22),
        ("Fact.App.Refund", "gold", 23),
    ] {
        host.post("emit", json!({"type": kind, "data": {"customer": {"tier": tier}, "total": total}})).expect(202);
    }
    host.await_facts("Fact.Run.Completed", 7);
    let kept = host.rows(&["facts", "--type", "Fact.Step.Completed", "--actor", "playbook:listener"]);
    assert_eq!(column(&kept, "/data/output/total"), ["22", "23"]);
    assert_eq!(column(&kept, "/correlation_id"), column(&host.facts("Fact.Http.Received")[3..], "/correlation_id"));
}
