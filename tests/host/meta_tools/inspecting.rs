//! Runs, facts, pages and the skill, as an agent reads them.

use serde_json::{Value, json};

use super::{ON, assert_has, builder, deploy, serve};
use crate::support::{Home, Mcp, assert_mentions, column};

/// Installs a playbook that runs only when called.
#[track_caller]
fn install(agent: &Mcp, name: &str, steps: &str) {
    let arguments = json!({"name": name, "yaml": format!("name: {name}\nsteps:{steps}\n"), "run_on_load": false});
    assert_has(&agent.call("deploy-playbook", arguments).json(), json!({"errors": null, "deployed": true}));
}

#[test]
fn a_slow_run_is_named_in_time_and_can_be_followed() {
    let host = Home::new().settings(&format!("[mcp]\nreply_timeout_ms = 50\n{ON}")).serve();
    let agent = builder(&host);
    install(&agent, "patient", "\n  - {id: wait, run: flow.wait, with: {event: Fact.App.Go}}");

    let started = agent.call("run-playbook", json!({"name": "patient"})).json();
    let run = host.await_run("waiting");
    assert_eq!(started["run"], run);
    assert_mentions(started["note"].as_str().unwrap(), &["within 50 ms", &run, "get-run"]);
    let get_run = || agent.call("get-run", json!({"run": run})).json();
    assert_has(&get_run()["steps"][0], json!({"step": "wait", "status": "waiting"}));

    host.cli(&["emit", "Fact.App.Go", r#"{"n": 7}"#]).expect(0);
    host.await_run("completed");
    assert_has(&get_run(), json!({"status": "completed", "playbook": "patient"}));
    assert_eq!(get_run()["outputs"]["wait"]["n"], 7);
}

#[test]
fn a_failed_run_is_an_error_that_names_the_run_and_the_step() {
    let host = serve();
    let agent = builder(&host);
    install(&agent, "doomed", "\n  - {id: give_up, run: flow.fail, with: {message: out of stock}}");

    let failed = agent.call("run-playbook", json!({"name": "doomed"}));
    let run = host.await_run("failed");
    failed.error(&[&run, "give_up", "out of stock"]);
    let shown = agent.call("get-run", json!({"run": run})).json();
    assert_has(&shown["error"], json!({"step": "give_up", "kind": "failed"}));

    agent.call("run-playbook", json!({"name": "domed"})).error(&["did you mean `doomed`"]);
    for unknown in ["seven", "00000000-0000-7000-8000-000000000000"] {
        agent.call("get-run", json!({"run": unknown})).error(&["no run", unknown]);
    }
}

#[test]
fn facts_come_a_page_at_a_time_and_a_long_run_is_cut_short() {
    let host = serve();
    let agent = builder(&host);
    let emit = "\n  - {id: emit, run: fact.emit, for_each: '${trigger.body.items}', with: {type: Fact.App.Item, data: {n: '${item}'}}}";
    install(&agent, "many", emit);
    let items: Vec<_> = (0..250).map(|n| n.to_string()).collect();
    let ran = agent.call("run-playbook", json!({"name": "many", "input": {"items": items}})).json();
    let query = |arguments| agent.call("query-facts", arguments).json();
    let numbers = |page: &Value| column(page["facts"].as_array().unwrap(), "/data/n");

    let (mut seen, mut after) = (Vec::new(), Value::Null);
    for (count, truncated) in [(100, true), (100, true), (50, false)] {
        let mut page = query(json!({"type": "Fact.App.*", "after": after}));
        assert_has(&page, json!({"count": count, "truncated": truncated}));
        seen.extend(numbers(&page));
        after = page["next_after"].take();
    }
    assert_eq!(seen, items);
    assert_eq!(numbers(&query(json!({"type": ["Fact.App.Item"], "last": 2}))), ["248", "249"]);
    assert_eq!(numbers(&query(json!({"where": {"n": 17}, "since": "1h"}))), ["17"]);
    assert_eq!(query(json!({"last": 1}))["facts"][0]["type"], "Fact.Tool.Returned", "not the call's own fact");
    agent.call("query-facts", json!({"since": "soon"})).error(&["since", "6h"]);
    agent.call("query-facts", json!({"type": "Fact.Run.Faild"})).error(&["type", "`Fact.Run.Failed`"]);

    let shown = agent.call("get-run", json!({"run": ran["run"]})).json();
    assert_eq!(shown["steps"].as_array().unwrap().len(), 200);
    assert!(shown["earlier_steps_left_out"].as_u64() >= Some(50));
}

#[test]
fn large_facts_and_outputs_are_left_out_and_said_to_be() {
    let host = serve();
    let agent = builder(&host);
    let steps = "
  - {id: emit, run: fact.emit, with: {type: Fact.App.Big, data: {text: '${trigger.body.text}'}}}
  - {id: keep, run: data.set, with: {text: '${trigger.body.text}'}}
  - {id: done, run: data.set, with: {done: true}}";
    install(&agent, "big", steps);
    let runs = [300_000, 200_000, 200_000].map(|size| {
        agent.call("run-playbook", json!({"name": "big", "input": {"text": "x".repeat(size)}})).json()["run"].take()
    });

    let page = agent.call("query-facts", json!({"type": "Fact.App.Big", "limit": 10})).json();
    assert_has(&page, json!({"count": 2, "truncated": true}));
    assert_mentions(page["facts"][0]["data"].as_str().unwrap(), &["left out"]);
    let outputs = agent.call("get-run", json!({"run": runs[0]})).json()["outputs"].take();
    assert_mentions(outputs["keep"].as_str().unwrap(), &["left out"]);
    assert_eq!(outputs["done"], json!({"done": true}));
}

#[test]
fn a_page_is_read_by_its_name_or_its_path() {
    let host = serve();
    let agent = builder(&host);
    let yaml = "name: board\nsteps:\n  - {id: show, run: page.publish, with: {name: sales, template: '<b>{{ n }}</b>', data: {n: a<b}}}";
    deploy(&agent, yaml);
    host.await_run("completed");

    let address = format!("{}/pages/sales/?x=1", host.gateway);
    for arguments in [json!({"name": "sales"}), json!({"path": "/pages/sales"}), json!({"path": address})] {
        let page = agent.call("get-page", arguments).json();
        assert_has(&page, json!({"found": true, "name": "sales", "path": "/pages/sales", "html": "<b>a&lt;b</b>"}));
    }
    for path in ["/pages/other", "../application.toml"] {
        assert_eq!(agent.call("get-page", json!({"path": path})).json()["found"], false);
    }
    agent.call("get-page", json!({})).error(&["`name`", "`path`"]);
}

#[test]
fn the_skill_is_the_one_that_the_command_writes() {
    let host = serve();
    let agent = builder(&host);
    let written = host.rows(&["skill", host.path("skills").to_str().unwrap()]).remove(0);
    let on_disk = |path: &str| host.read(&format!("skills/factline-playbooks/{path}"));

    assert_eq!(agent.call("read-skill", json!({})).text(), on_disk("SKILL.md"));
    for path in column(written["files"].as_array().unwrap(), "") {
        assert_eq!(agent.call("read-skill", json!({"path": path})).text(), on_disk(&path));
    }
    assert_eq!(agent.call("read-skill", json!({"path": "verbs.md"})).text(), on_disk("references/verbs.md"));
    agent.call("read-skill", json!({"path": "../secrets/host.key"})).error(&["no file", "references/verbs.md"]);
}
