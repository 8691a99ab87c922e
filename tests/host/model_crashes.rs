//! A model's tool loop through `kill -9`, timeouts and retries.

use serde_json::{Value, json};

use crate::support::*;

const ROUNDS: usize = 5;

/// A host whose route `ask` runs a model that may call `site`. `more` is further keys of the step.
fn home(model: &Model, site: &Peer, more: &str) -> Home {
    let tools = "['builtin://fetch_url', 'builtin://http_request', 'builtin://shell_command', 'builtin://dice_roll']";
    let with = format!("{{model: m, api_base: '{}v1', prompt: Go, tools: {tools}}}", model.0.url());
    let host = site.url().replace("http://", "").replace('/', "");
    let playbook = on_route("ask", &format!("\n  - {{id: ask, run: llm.chat, with: {with}, {more}}}"));
    Home::new().settings(&format!("[tools]\nallow_hosts = ['{host}']")).playbook(&playbook)
}

fn restart(host: Host) -> Host {
    let home = Home::clone(&host);
    drop(host);
    home.serve()
}

/// The host is killed during each request to the model, and during each turn's calls, when two have ended.
#[test]
fn a_kill_at_each_point_of_a_loop_repeats_no_recorded_call() {
    let (model, site) = (Model::new(), Peer::new());
    let mut host = home(&model, &site, "").serve();
    host.post("ask", json!({})).expect(202);
    let ask_through_a_kill = |host: Host, round: usize| {
        let cut_off = model.asked();
        let host = restart(host);
        let again = model.asked();
        assert_eq!(again.body, cut_off.body);
        let results = again.results();
        assert_eq!(results.len(), 3 * round);
        assert!(results.chunks(3).enumerate().all(|(round, turn)| turn[2] == format!("page {round}")), "{results:?}");
        (host, again)
    };
    for round in 0..ROUNDS {
        let asked;
        (host, asked) = ask_through_a_kill(host, round);
        asked.use_tools(&[
            ("shell_command", json!({"command": format!("echo {round} >> rounds")})),
            ("dice_roll", json!({"notation": "9d1000"})),
            ("fetch_url", json!({"url": site.url()})),
        ]);
        let _cut_off = site.accept();
        let ended = |facts: Vec<Value>| facts.iter().filter(|fact| fact["data"]["is_error"] == false).count();
        eventually("two calls to end", || (ended(host.facts("Fact.Tool.Returned")) == 3 * round + 2).then_some(()));
        host = restart(host);
        site.accept().answer_page(200, &format!("page {round}"));
    }
    let (host, last) = ask_through_a_kill(host, ROUNDS);
    last.say("Done.");
    let run = host.await_run("completed");
    let host = restart(host);

    let usage = &host.rows(&["runs", &run])[0]["outputs"]["ask"]["usage"];
    assert_eq!((&usage["rounds"], &usage["total_tokens"]), (&json!(6), &json!(660)));
    assert_eq!(host.read("workspace/rounds"), "0\n1\n2\n3\n4\n");
    let called = column(&host.facts("Fact.Tool.Called"), "/data/tool");
    assert_eq!(called.iter().filter(|tool| *tool == "dice_roll").count(), ROUNDS);
    model.0.assert_not_called();
    site.assert_not_called();
}

#[test]
fn a_call_that_may_have_had_its_effect_is_reported_and_not_repeated() {
    let (model, site) = (Model::new(), Peer::new());
    let host = home(&model, &site, "").serve();
    host.post("ask", json!({})).expect(202);
    model.asked().use_tools(&[("http_request", json!({"url": site.url(), "method": "POST"}))]);
    let _cut_off = site.accept();
    let host = restart(host);
    let asked = model.asked();
    assert_mentions(&asked.results()[0], &["Error: ", "may"]);
    asked.say("Unsure.");
    host.await_run("completed");
    site.assert_not_called();
}

#[test]
fn a_retry_and_a_resume_keep_the_turns() {
    let (model, site) = (Model::new(), Peer::new());
    let host = home(&model, &site, "retry: {attempts: 2, delay: 1ms}").serve();
    host.post("ask", json!({})).expect(202);
    model.asked().use_tools(&[("dice_roll", json!({"notation": "9d1000"}))]);
    let refuse = || {
        let asked = model.asked();
        asked.call.answer(400, json!({}));
        asked.body
    };
    let history = refuse();
    assert_eq!(refuse(), history);
    host.cli(&["resume", &host.await_run("failed")]).expect(0);
    let asked = model.asked();
    assert_eq!(asked.body, history);
    asked.say("Done.");
    host.await_run("completed");
}

#[test]
fn the_steps_timeout_ends_a_loop_whose_tool_hangs() {
    let (model, site) = (Model::new(), Peer::new());
    let host = home(&model, &site, "timeout: 3s").serve();
    host.post("ask", json!({})).expect(202);
    model.asked().use_tools(&[("fetch_url", json!({"url": site.url()}))]);
    host.cli(&["runs", &host.await_run("failed")]).mentions(&["Error (timeout)", "timed out after 3s"]);
    model.0.assert_not_called();
}
