//! Retries, timeouts, loops, branches, failures and calls between playbooks.

use serde_json::{Value, json};

use crate::support::*;

fn playbook(steps: &str) -> String {
    format!("name: flow\nsteps:{steps}\n")
}

/// The error of a file's run, which must fail.
#[track_caller]
fn failure(home: &Home, steps: &str) -> Value {
    home.on_yaml("run", playbook(steps), &["--json"]).expect(1).json()["error"].clone()
}

#[test]
fn a_retry_keeps_its_idempotency_key_and_stops_at_success() {
    let peer = Peer::new();
    let steps = "\n  - {id: send, run: webhook.send, retry: {attempts: 3, delay: 1ms}, with: {url: 'PEER'}}";
    let host = Home::new().playbook(&on_route("go", &steps.replace("PEER", &peer.url()))).serve();
    host.post("go", json!({})).expect(202);
    let keys = [500, 503, 200].map(|status| {
        let call = peer.accept();
        let key = call.header("idempotency-key").unwrap().to_owned();
        call.answer(status, json!({}));
        key
    });
    let run = host.await_run("completed");
    assert_eq!(keys, [(); 3].map(|()| format!("{run}:send")));
    let steps = host.rows(&["runs", &run])[0]["steps"].as_array().unwrap().clone();
    assert_eq!(column(&steps, "/attempt"), ["1", "2", "3"]);
    assert_eq!(column(&steps, "/status"), ["failed", "failed", "completed"]);
    host.cli(&["runs", &run]).expect(0).mentions(&["webhook.send", "503", "next attempt at", "completed"]);
}

#[test]
fn backoff_doubles_and_a_longer_retry_after_wins() {
    let seconds_until_retry = |fact: &Value| {
        let time = |text: &Value| text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        time(&fact["data"]["retry_at"]).duration_since(time(&fact["time"])).as_secs_f64()
    };
    let home = Home::new();
    failure(
        &home,
        "\n  - {id: a, run: flow.fail, retry: {attempts: 4, delay: 20ms, backoff: exponential}, with: {message: x}}",
    );
    let failed = home.facts("Fact.Step.Failed");
    assert_eq!(failed.len(), 4);
    // The deadline is set just before the fact is stamped, so it can only seem nearer.
    assert!(failed[..3].iter().zip([0.02, 0.04, 0.08]).all(|(fact, pause)| seconds_until_retry(fact) <= pause + 1e-5));
    assert!(failed[3]["data"].get("retry_at").is_none());

    let peer = Peer::new();
    let steps = "\n  - {id: send, run: webhook.send, retry: {delay: 1ms}, with: {url: 'PEER'}}";
    let host = Home::new().playbook(&on_route("go", &steps.replace("PEER", &peer.url()))).serve();
    host.post("go", json!({})).expect(202);
    peer.accept().answer_with(429, "retry-after: 7200\r\n", json!({}));
    assert!(seconds_until_retry(&host.await_facts("Fact.Step.Failed", 1)[0]) > 7000.0);
    host.await_run("waiting");
    let restarted = host.stop().serve();
    restarted.await_run("waiting");
    peer.assert_not_called();
}

#[test]
fn a_fault_that_would_only_come_again_is_not_retried() {
    let home = Home::new();
    let error = failure(&home, "\n  - {id: a, run: data.set, retry: {delay: 1h}, with: {x: '${trigger.body.absent}'}}");
    assert_eq!(error["kind"], "expression");
}

#[test]
fn a_peer_that_hangs_fails_the_step_at_its_timeout() {
    let peer = Peer::new();
    let steps = format!("\n  - {{id: a, run: http.request, timeout: 50ms, with: {{url: '{}'}}}}", peer.url());
    assert_eq!(failure(&Home::new(), &steps)["kind"], "timeout");
}

#[test]
fn for_each_keeps_order_and_skips_or_survives_single_items() {
    let steps = "
  - id: each
    run: data.set
    for_each: [{n: 4}, {n: 0, skip: true}, {}, {n: 1}]
    parallel: 3
    if: ${not item.skip}
    on_error: continue
    with: {twice: '${item.n * 2}', at: '${index}'}
  - {id: none, run: data.set, for_each: [], with: {}}
  - {id: guarded, run: data.set, if: '${trigger.body.list}', for_each: '${trigger.body.list}', with: {}}";
    let outputs = Home::new().outputs(&playbook(steps), &[]);
    let results = &outputs["each"]["results"];
    assert_eq!(
        [&results[0], &results[1], &results[3]],
        [&json!({"twice": 8, "at": 0}), &json!(null), &json!({"twice": 2, "at": 3})]
    );
    assert_mentions(results[2]["error"]["message"].as_str().unwrap(), &["item.n", "missing"]);
    assert_eq!(outputs["none"], json!({"results": []}));
    assert_eq!(outputs.get("guarded"), None);
}

#[test]
fn for_each_refuses_what_is_no_list_or_too_long() {
    let home = Home::new().settings("[limits]\nfor_each_items = 3");
    let over =
        |list: &str| failure(&home, &format!("\n  - {{id: a, run: data.set, for_each: '${{{list}}}', with: {{}}}}"));
    assert_mentions(over("range(4)")["message"].as_str().unwrap(), &["4 items", "limits.for_each_items"]);
    assert_mentions(over("trigger.body")["message"].as_str().unwrap(), &["not a list"]);
}

#[test]
fn parallel_bounds_the_calls_under_way_and_branches_overlap() {
    let (items, branch) = (Peer::new(), Peer::new());
    let steps = "
  - {id: each, run: webhook.send, for_each: [0, 1, 2], parallel: 2, with: {url: 'ITEMS', body: {n: '${item}'}}}
  - {id: side, needs: [], run: http.request, with: {url: 'BRANCH'}}
  - id: join
    needs: [each, side]
    run: data.set
    with: {items: \"${steps.each.results | map(attribute='body') | list}\", side: '${steps.side.body}'}";
    let host = Home::new()
        .playbook(&on_route("go", &steps.replace("ITEMS", &items.url()).replace("BRANCH", &branch.url())))
        .serve();
    host.post("go", json!({})).expect(202);
    let (first, second, side) = (items.accept(), items.accept(), branch.accept());
    assert_eq!(host.facts("Fact.Step.Started").len(), 3);
    let echo = |call: crate::support::Call| {
        let n = call.json()["n"].clone();
        call.answer(200, n);
    };
    echo(second);
    echo(items.accept());
    echo(first);
    side.answer(200, json!("side"));
    let run = host.await_run("completed");
    assert_eq!(host.rows(&["runs", &run])[0]["result"], json!({"items": [0, 1, 2], "side": "side"}));
}

#[test]
fn repeat_pages_until_its_condition_and_fails_at_its_limits() {
    let home = Home::new();
    let counting = |repeat: &str| {
        format!("\n  - {{id: a, run: data.set, repeat: {repeat}, with: {{n: '${{(last.n | default(0)) + 1}}'}}}}")
    };
    let expected = json!({"results": [{"n": 1}, {"n": 2}, {"n": 3}], "last": {"n": 3}});
    assert_eq!(home.outputs(&playbook(&counting("{until: '${last.n == 3}', delay: 1ms}")), &[])["a"], expected);
    assert_eq!(home.outputs(&playbook(&counting("{max: 3}")), &[])["a"], expected);
    assert_eq!(failure(&home, &counting("{until: false, max: 2}"))["kind"], "limit");
    assert_eq!(failure(&home, &counting("{until: false, delay: 1h, within: 1m}"))["kind"], "timeout");
}

#[test]
fn a_skipped_step_stops_nothing_and_prev_looks_past_it() {
    let steps = "
  - {id: a, run: data.set, with: {n: 1}}
  - {id: b, run: data.set, if: '${prev.n > 1}', with: {n: 2}}
  - {id: c, run: data.set, with: {n: '${prev.n}'}}";
    assert_eq!(Home::new().outputs(&playbook(steps), &[]), json!({"a": {"n": 1}, "c": {"n": 1}}));
}

#[test]
fn on_failure_sees_the_error_and_the_run_still_fails() {
    let yaml = "
name: flow
steps:
  - {id: boom, run: flow.fail, with: {message: out of stock}}
  - {id: never, run: data.set, with: {}}
on_failure:
  - {id: tell, run: data.set, with: {text: '${error.step} ${error.kind} ${error.message}'}}";
    let result = Home::new().on_yaml("run", yaml, &["--json"]).expect(1).json();
    assert_eq!(result["outputs"], json!({"tell": {"text": "boom failed out of stock"}}));
    assert_eq!(result["status"], "failed");
}

#[test]
fn resume_goes_on_from_the_failed_item_and_repeats_nothing() {
    let peer = Peer::new();
    let steps =
        "\n  - {id: send, run: webhook.send, for_each: [a, b, c], with: {url: 'PEER', body: {item: '${item}'}}}";
    let host = Home::new().playbook(&on_route("go", &steps.replace("PEER", &peer.url()))).serve();
    host.post("go", json!({})).expect(202);
    let answer = |item: &str, status| {
        let call = peer.accept();
        assert_eq!(call.json()["item"], item);
        call.answer(status, json!({}));
    };
    answer("a", 200);
    answer("b", 500);
    let run = host.await_run("failed");
    let host = host.stop().serve();
    host.cli(&["resume", &run]).expect(0);
    answer("b", 200);
    answer("c", 200);
    assert_eq!(host.await_run("completed"), run);
    host.cli(&["resume", &run]).expect(1).mentions(&["only a failed run"]);
}

#[test]
fn a_sensitive_output_is_usable_after_a_restart_and_in_no_file() {
    let peer = Peer::new();
    let steps = "
  - {id: token, run: http.request, sensitive: true, with: {url: 'PEER'}}
  - {id: go, run: flow.wait, with: {event: Fact.App.Go}}
  - {id: use, run: http.request, with: {url: 'PEER', headers: {x-key: 'Bearer ${steps.token.body.token}'}}}";
    let host = Home::new().playbook(&on_route("go", &steps.replace("PEER", &peer.url()))).serve();
    host.post("go", json!({})).expect(202);
    peer.accept().answer(200, json!({"token": "tok-7c1f9e2a55"}));
    host.await_run("waiting");
    let host = host.stop().serve();
    host.cli(&["emit", "Fact.App.Go"]).expect(0);
    let call = peer.accept();
    assert_eq!(call.header("x-key"), Some("Bearer tok-7c1f9e2a55"));
    call.answer(200, json!({"echo": "tok-7c1f9e2a55", "type": "application/json"}));
    let outputs = host.rows(&["runs", &host.await_run("completed")])[0]["outputs"].clone();
    assert_eq!(outputs["token"], "[sensitive]");
    assert_eq!(outputs["use"]["body"], json!({"echo": "[masked:token]", "type": "application/json"}));
    host.assert_no_trace_of("tok-7c1f9e2a55");
}

#[test]
fn a_called_playbook_gives_its_result_to_its_caller_only() {
    let steps = "
  - {id: ask, run: playbook.call, with: {name: echo, input: {n: 2}}}
  - {id: reply, run: http.reply, with: {body: {doubled: '${prev.n * 2}'}}}";
    let host = Home::new().playbook(&echo("echo")).playbook(&on_route("go", steps)).serve();
    assert_eq!(host.post("go", json!({})).expect(200).json(), json!({"doubled": 4}));
}

#[test]
fn a_call_fails_with_its_playbook_and_cannot_loop() {
    let home = Home::new().playbook("name: again\nsteps: [{id: a, run: playbook.call, with: {name: again}}]");
    let calling = |name: &str| failure(&home, &format!("\n  - {{id: a, run: playbook.call, with: {{name: {name}}}}}"));
    assert_mentions(calling("again")["message"].as_str().unwrap(), &["failed at step `a`", "loop"]);
    assert_mentions(calling("agian")["message"].as_str().unwrap(), &["did you mean `again`"]);
}

#[test]
fn a_second_tool_can_poll_a_slow_run_and_query_the_log() {
    let slow = "
  - {id: reply, run: http.reply, with: {body: {run: '${run.id}'}}}
  - {id: go, run: flow.wait, with: {event: Fact.App.Go}}
  - {id: done, run: data.set, with: {answer: '${prev.n}'}}";
    let poll = "
  - {id: status, run: run.status, with: {run: '${trigger.body.run}'}}
  - {id: seen, run: fact.query, with: {type: 'Fact.App.*', since: 1h, where: {kind: real}, last: 1}}
  - id: reply
    run: http.reply
    with: {body: ['${steps.status.status}', '${steps.status.output}', \"${prev.facts | map(attribute='n') | list}\"]}";
    let host = Home::new().playbook(&on_route("slow", slow)).playbook(&on_route("poll", poll)).serve();
    let started = host.post("slow", json!({})).expect(200).json();
    host.await_run("waiting");
    assert_eq!(host.post("poll", started.clone()).json(), json!(["waiting", null, []]));
    for data in [r#"{"n": 1, "kind": "real"}"#, r#"{"n": 2, "kind": "real"}"#, r#"{"n": 3}"#] {
        host.cli(&["emit", "Fact.App.Go", data]).expect(0);
    }
    assert_eq!(host.post("poll", started).json(), json!(["completed", {"answer": 1}, [2]]));
}

#[test]
fn run_shows_each_step_as_it_goes() {
    let steps = "
  - {id: nap, run: flow.sleep, with: {duration: 1ms}}
  - {id: skip, run: data.set, if: false, with: {}}";
    let shown = Home::new().on_yaml("run", playbook(steps), &[]).expect(0);
    shown.mentions(&["waiting  nap", "completed  nap", "skipped  skip"]);
}
