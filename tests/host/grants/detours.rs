//! The indirect ways to a right: models, other playbooks, replies, routes, files and rollbacks.

use reqwest::Method;

use super::*;
use crate::support::{Model, Submit, column, echo, eventually, on_route, sink};

#[test]
fn a_model_gets_no_more_than_its_builder() {
    let (model, other) = (Model::new(), Peer::new());
    let host = Home::new().settings(&format!("{ON}[tools]\nallow_hosts = ['127.0.0.1']")).serve();
    host.write("workspace/note", "a note").put_secret("OPENAI_API_KEY", "sk-of-the-host").expect(0);
    let agent = Builder::new(&host, "--verbs llm.chat");
    let ask = |name: &str, tools: &str| model.playbook(name, &format!("prompt: Hi, tools: [{tools}]"));
    agent.is_refused(&ask("gpt-4o", ""), &["secret `OPENAI_API_KEY`", &format!("host `{}`", address(&model.0))]);
    agent.regrant(&format!("--hosts {}", address(&model.0)));
    for (tool, missing) in [
        ("builtin://shell_command", "verb `shell.run`"),
        ("builtin://write_file", "verb `file.write`"),
        ("builtin://web_search", "verb `http.request`"),
        ("python://os.getuid", "verb `shell.run`"),
        ("playbook://local/pay", "namespace `local`"),
    ] {
        agent.is_refused(&ask("openai/own", &format!("'{tool}'")), &[missing]);
    }

    agent.regrant("--verbs llm.chat,http.request,file.read");
    agent.deploy(&ask("openai/own", "'builtin://fetch_url', 'builtin://read_file', 'builtin://calculator'"));
    let script = || {
        let asked = model.asked();
        assert_eq!(asked.call.header("authorization"), None);
        agent.regrant("--verbs llm.chat,http.request");
        let sum = ("calculator", json!({"expression": "6 * 7"}));
        asked.use_tools(&[("fetch_url", json!({"url": other.url()})), ("read_file", json!({"path": "note"})), sum]);
        let asked = model.asked();
        let missing = format!("host `{}`", address(&other));
        asked
            .results()
            .iter()
            .zip([&missing, "verb `file.read`", "42"])
            .for_each(|(told, part)| assert_mentions(told, &[part]));
        asked.say("Done.");
    };
    assert_eq!(meanwhile(|| agent.run("ask", json!({})), script)["text"], "Done.");

    agent.deploy(&ask("${trigger.body.model}", ""));
    agent.is_denied("ask", json!({"model": "gpt-4o"}), &["secret `OPENAI_API_KEY`"]);
    agent.regrant("--secrets OPENAI_API_KEY");
    meanwhile(
        || agent.run("ask", json!({"model": "gpt-4o"})),
        || {
            let asked = model.asked();
            assert_eq!(asked.call.header("authorization"), Some("Bearer sk-of-the-host"));
            asked.say("Hi.");
        },
    );
    agent.regrant("--hosts=");
    agent.is_denied("ask", json!({"model": "gpt-4o"}), &["host `127.0.0.1"]);
    [model.0, other].iter().for_each(Peer::assert_not_called);
}

#[test]
fn an_operators_playbook_runs_within_the_grant_of_the_builder_who_calls_it() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs playbook.call,data.set");
    let write = one_step("write", "run: file.write, with: {path: done, content: a}") + "tool: {}";
    host.on_yaml("deploy", write, &["--namespace", "shop"]).expect(0);
    agent.deploy(&one_step("relay", "run: playbook.call, with: {name: write}"));
    ["write", "relay"].iter().for_each(|name| agent.is_denied(name, json!({}), &["verb `file.write`"]));
    agent.0.call("write", json!({})).error(&["no tool"]);
    assert!(!host.path("workspace/done").exists());

    // Nor does a namesake draw the operator's own calls away.
    host.on_yaml("deploy", one_step("notify", "run: data.set, with: {by: operator}"), &["--namespace", "ops"])
        .expect(0);
    agent.deploy(&one_step("notify", "run: data.set, with: {by: agent}"));
    assert_eq!(host.outputs(&one_step("x", "run: playbook.call, with: {name: notify}"), &[])["only"]["by"], "operator");
}

#[test]
fn a_rollback_by_the_operator_and_a_restart_leave_a_playbook_within_its_grant() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set,flow.approve");
    agent.deploy(&on_route(
        "hook",
        "\n  - {id: a, run: flow.approve, with: {message: Go?}}\n  - {id: b, run: data.set}",
    ));
    agent.deploy(&sink("hook"));
    host.cli(&["rollback", "hook"]).expect(0);
    host.post("hook", json!({})).expect(202);
    let (run, home) = (host.await_run("waiting"), host.stop());
    credential(&home, "update agent --verbs flow.approve");
    let host = home.serve();
    host.cli(&["approve", &run]).expect(0);
    assert_mentions(&host.await_facts("Fact.Run.Failed", 1)[0].to_string(), &["verb `data.set`"]);
}

#[test]
fn no_grant_shows_what_belongs_to_another_namespace() {
    let host = Home::new().settings(ON).playbook(&echo("pay")).serve();
    let agent = Builder::new(&host, "--verbs data.set,fact.query,flow.wait,run.status --events *");
    agent.deploy(&(one_step("listen", "run: data.set") + "trigger: {event: Fact.Http.*}"));
    agent.deploy(&on_route("wait", "\n  - {id: a, run: flow.wait, with: {event: Fact.Http.Replied}}"));
    agent.deploy(&one_step("query", "run: fact.query"));
    agent.deploy(&one_step("status", "run: run.status, with: {run: '${trigger.body.run}'}"));
    agent.is_refused(&sink("pay"), &["route `pay` belongs to namespace `local`"]);
    host.post("wait", json!({})).expect(202);
    let waiting = host.await_run("waiting");

    host.post("pay", json!({"card": "4242-4242"})).expect(200);
    assert_eq!(host.rows(&["runs", "--playbook", "listen"]).len(), 1);
    assert_eq!(agent.run("status", json!({"run": waiting}))["status"], "waiting");
    assert!(!agent.run("query", json!({})).to_string().contains("4242-4242"));
    agent.is_denied(
        "status",
        json!({"run": host.rows(&["runs", "--playbook", "pay"])[0]["run"]}),
        &["namespace `local`"],
    );
}

#[test]
fn a_builder_answers_only_its_own_callers_and_needs_no_ingest_token_for_that() {
    let steps = "
  - {id: tell, run: fact.emit, with: {type: Fact.App.Sold}}
  - {id: wait, run: flow.wait, with: {event: Fact.Run.Completed, filter: {playbook: butt-in}}}
  - {id: reply, run: http.reply, with: {body: operator}}";
    let host = Home::new().settings(ON).playbook(&on_route("pay", steps)).serve();
    let agent = Builder::new(&host, "--verbs http.reply,webhook.send --events Fact.App.*");
    agent.deploy(&(one_step("butt-in", "run: http.reply, with: {body: agent}") + "trigger: {event: Fact.App.Sold}"));
    assert_eq!(host.post("pay", json!({})).text, "operator");

    let reply = "
  - id: reply
    run: webhook.send
    with:
      url: http://127.0.0.1:9099/in/_reply/${trigger.correlation_id}
      headers: {authorization: 'Bearer ${secret.FACTLINE_INGEST}'}
      body: agent";
    agent.deploy(&on_route("own", reply));
    assert_eq!(host.post("own", json!({})).text, "agent");
}

#[test]
fn a_route_that_a_builder_opens_does_not_start_the_operators_catch_all() {
    let host = Home::new()
        .settings(ON)
        .playbook(&(one_step("all", "run: data.set") + "trigger: {event: Fact.Http.Received}"))
        .serve();
    let open =
        one_step("open", "run: data.set") + "trigger: {event: Fact.Http.Received, filter: {route: open}, auth: none}";
    Builder::new(&host, "--verbs data.set").deploy(&open);
    host.request(Method::POST, "/in/open").submit().expect(202);
    credential(&host, "revoke agent");
    host.request(Method::POST, "/in/open").submit().expect(404);
    host.post("other", json!({})).expect(202);
    let ended = eventually("two runs", || Some(host.facts("Fact.Run.Completed")).filter(|runs| runs.len() >= 2));
    assert_eq!(column(&ended, "/data/playbook"), ["open", "all"]);
}

#[test]
fn writing_what_may_be_run_needs_shell_run() {
    let host = Home::new().settings(ON).write("workspace/backup", "#!/bin/sh").serve();
    std::fs::set_permissions(host.path("workspace/backup"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    let agent = Builder::new(&host, "--verbs file.write");
    agent.deploy(&one_step("write", "run: file.write, with: {path: '${trigger.body.path}', content: a}"));
    agent.run("write", json!({"path": "./reports/today.csv"}));
    for path in ["helpers.py", "lib/Tool.JS", ".git/config", "backup"] {
        agent.is_denied("write", json!({"path": path}), &["verb `shell.run`"]);
    }
    agent.regrant("--verbs file.write,shell.run");
    agent.run("write", json!({"path": "helpers.py"}));
}

#[test]
fn a_fact_that_debounce_holds_starts_nothing_once_its_type_is_taken_from_the_grant() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --events Fact.App.*");
    for (name, kind) in [("kept", "Fact.App.Kept"), ("taken", "Fact.App.Taken")] {
        agent.deploy(&(one_step(name, "run: data.set") + &format!("trigger: {{event: {kind}, debounce: 1h}}")));
        host.cli(&["emit", kind]).expect(0);
    }
    agent.regrant("--events Fact.App.Kept");
    let home = host.stop();
    // Both bursts are over, and the later one was first.
    home.database("facts.db").execute_batch("UPDATE bursts SET due = 1000000 - seq").unwrap();
    let host = home.serve();
    host.await_facts("Fact.Run.Completed", 1);
    assert_eq!(column(&host.facts("Fact.Run.Started"), "/data/playbook"), ["kept"]);
}
