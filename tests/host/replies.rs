//! `/in/_reply/{correlation_id}`, and the races between replies and the deadline.

use std::thread::scope;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn reply_route(call: &Value) -> String {
    format!("_reply/{}", call["id"].as_str().unwrap())
}

#[test]
fn of_many_replies_one_wins_and_is_passed_on_verbatim() {
    let peer = Peer::new();
    let host = &Home::new().playbook(&relay("ask", &peer)).serve();
    scope(|threads| {
        let caller = threads.spawn(|| host.post("ask", json!({})));
        let call = peer.accept();
        let route = reply_route(&call.json());
        let unsigned = host.request(Method::POST, &format!("/in/{route}")).json(&json!("no bearer"));
        unsigned.submit().refused(401, &["bearer"]);

        let bodies = [0, 1, 2, 3].map(|n| format!(r#"{{"z":{n},"a":8202522731445525542}}"#));
        let racers = bodies.map(|body| {
            let route = route.clone();
            threads.spawn(move || (host.post_as(&route, "application/json", &body).json()["delivered"] == true, body))
        });
        let winners = racers.into_iter().map(|racer| racer.join().unwrap()).filter(|(won, _)| *won);
        assert_eq!(Vec::from_iter(winners), [(true, caller.join().unwrap().expect(200).text)]);
        call.answer(200, json!("the playbook's own reply is late"));
    });
    host.await_facts("Fact.Run.Completed", 1);
    host.await_facts("Fact.Http.Replied", 1);
}

#[test]
fn past_the_deadline_the_caller_gets_504_a_reply_is_not_delivered_and_the_run_goes_on() {
    let peer = Peer::new();
    let host = Home::new().settings("[mcp]\nreply_timeout_ms = 100").playbook(&relay("ask", &peer)).serve();
    host.post("ask", json!({})).refused(504, &["100 ms"]);
    let call = peer.accept();
    assert_eq!(host.post(&reply_route(&call.json()), json!({})).json()["delivered"], false);
    call.answer(200, json!({}));
    host.await_facts("Fact.Run.Completed", 1);
    assert_eq!(column(&host.facts("Fact.Http.*"), "/type"), ["Fact.Http.Received", "Fact.Http.TimedOut"]);
}

#[test]
fn a_reply_to_no_one_is_not_delivered() {
    let host = Home::new().serve();
    assert_eq!(host.post("_reply/01900000-0000-7000-8000-000000000000", json!({})).json()["delivered"], false);
    let malformed = host.post("_reply/not-an-id", json!({}));
    assert!(malformed.status < 500 && malformed.json()["delivered"] != true, "{malformed:?}");
    assert!(host.facts("Fact.Http.*").is_empty());
}

#[test]
fn a_webhook_to_the_reply_address_is_a_reply_and_needs_the_bearer() {
    let host = Home::new().settings(&tool("long", "", &[])).serve();
    let with_headers = |headers: &str| {
        let url = format!("{}/in/_reply/${{trigger.correlation_id}}", host.gateway);
        let with = format!("{{url: '{url}', headers: {headers}, body: {{n: '${{trigger.body.n}}'}}}}");
        on_route("long", &format!("\n  - {{id: reply, run: webhook.send, with: {with}}}"))
    };
    host.on_yaml("deploy", with_headers("{}"), &[]).expect(1).mentions(&["steps[0]", "bearer"]);
    for headers in
        ["[[authorization, 'Bearer ${secret.SHOWMAN_INGEST}']]", "{Authorization: 'Bearer ${secret.FACTLINE_INGEST}'}"]
    {
        host.on_yaml("deploy", with_headers(headers), &[]).expect(0);
        assert_eq!(host.post("long", json!({"n": 1})).expect(200).json(), json!({"n": 1}));
        assert_eq!(host.mcp(Revision::Handshake).call("long", json!({"n": 2})).text(), r#"{"n":2}"#);
    }
    let token = host.credential("ingest.token");
    host.stop().assert_no_trace_of(&token);
}

#[test]
fn two_playbooks_on_a_route_both_run_and_one_answers() {
    let twin = echo("echo").replace("name: echo", "name: twin");
    let host = Home::new().playbook(&echo("echo")).playbook(&twin).serve();
    assert_eq!(host.post("echo", json!([1])).expect(200).json(), json!([1]));
    host.await_facts("Fact.Run.Completed", 2);
    host.await_facts("Fact.Http.Replied", 1);
}
