//! The `nodes:` form.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

const DIAMOND: &str = r#"
name: Diamond Flow
version: 1
defaults: {deadline_ms: 30000, retry_policy: {max_retries: 2, backoff: fixed}}
nodes:
  merge:
    agent: local://echo
    depends_on: [left-side, B]
    inputs: {both: "${left-side.result} / ${node.B.kind}", literal: "${HOME}"}
    outputs: [final]
  first: {agent: "local://echo", inputs: {topic: "${user.topic}"}, outputs: [data]}
  left-side:
    agent: local://echo
    depends_on: [first]
    when: "${first.data} == rivers"
    inputs: {text: "about ${first.data}"}
    outputs: [result]
  B:
    agent: local://echo
    depends_on: [first]
    when: "${first.data} != 'rivers'"
    inputs: {kind: other, size: 2}
    outputs: [kind]
"#;

const REVIEW: &str = r#"
name: review
nodes:
  ask: {agent: "human://input", system_prompt: "Which city?", outputs: [city]}
  check: {agent: "human://approve", depends_on: [ask], outputs: [decision, feedback]}
  go: {agent: "local://echo", inputs: {to: "${ask.city}"}, when: "${check.decision} == approved", outputs: [trip]}
  stay:
    agent: human://output
    system_prompt: Not going
    inputs: {why: "${check.feedback}"}
    when: "${check.decision} == rejected"
    outputs: [notice]
"#;

#[test]
fn nodes_run_in_the_order_of_their_dependencies_and_conditions() {
    let home = Home::new();
    let merged = |both| json!({"both": both, "literal": "${HOME}"});
    assert_eq!(
        home.outputs(DIAMOND, &["--var", "topic=rivers"]),
        json!({"first": {"topic": "rivers"}, "left-side": {"text": "about rivers"}, "merge": merged("about rivers / ")})
    );
    assert_eq!(home.outputs(DIAMOND, &["--var", "topic=${user.x}"])["merge"], merged(" / other"));
    home.on_yaml("run", DIAMOND, &[]).expect(1).mentions(&["--var topic="]);
}

#[test]
fn a_deployed_workflow_reads_its_variables_from_the_call() {
    let home = Home::new();
    home.on_yaml("deploy", format!("{DIAMOND}tool: {{description: Merges.}}\n"), &[]).expect(0);
    home.cli(&["call", "diamond-flow", r#"{"topic": "rivers"}"#]).expect(0).mentions(&["about rivers"]);
}

#[test]
fn every_fault_is_named_with_its_node_before_anything_runs() {
    let yaml = "
name: broken
version: 2
nodes:
  a: {agent: 'local://echo', depends_on: [b], outputs: [out]}
  b: {agent: 'local://echo', depends_on: [a], outputs: [out]}
  c: {agent: 'a2a://localhost:9000', depends_on: [aa], outputs: [out]}
  d: {agent: 'local://echo', inputs: {x: '${c.uot}', y: '${nobody.out}'}, when: 'c is fine', output: [out]}
  e: {agent: 'llm://gpt-4o', tools: ['mcp://absent']}
";
    let home = Home::new();
    home.on_yaml("run", yaml, &[]).expect(1).mentions(&[
        "version: only version 1",
        "nodes.a: depends_on: these nodes wait for each other in a cycle: a, b",
        "nodes.c: agent: `a2a://` agents are not supported",
        "nodes.c: depends_on: there is no node `aa`",
        "node `c` has no output `uot`",
        "there is no node `nobody`",
        "nodes.d: when: write",
        "`outputs`",
        "(line 8)",
        "nodes.e: unknown MCP server `absent`",
    ]);
    assert!(home.facts("Fact.Run.*").is_empty());
}

#[test]
fn a_person_answers_on_standard_input() {
    let home = Home::new();
    let run = |typed: &str| {
        let mut command = home.command(&["run", home.file("review.yaml", REVIEW), "--json"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        (parse(&String::from_utf8_lossy(&output.stdout)), String::from_utf8(output.stderr).unwrap())
    };
    let (approved, shown) = run("Lisbon\nmaybe\ny\n");
    assert_eq!(approved["outputs"]["go"], json!({"to": "Lisbon"}));
    assert_mentions(&shown, &["Which city?", "ask: Lisbon"]);

    let (rejected, shown) = run("Oslo\nr too cold\n");
    assert_eq!((&rejected["status"], &rejected["outputs"]["go"]), (&json!("completed"), &json!(null)));
    assert_mentions(&shown, &["Not going\ntoo cold"]);
}

#[test]
fn on_a_host_a_person_is_waited_for_across_a_restart() {
    let home = Home::new().playbook(&format!("{REVIEW}trigger: {{event: Fact.App.Plan}}\n"));
    let host = home.serve();
    home.cli(&["emit", "Fact.App.Plan"]).expect(0);
    let run = home.await_run("waiting");
    drop(host);

    let _host = home.serve();
    home.cli(&["approve", &run]).expect(1).mentions(&["--comment"]);
    home.cli(&["approve", &run, "--comment", "Porto"]).expect(0);
    home.await_facts("Fact.Approval.Requested", 2);
    home.cli(&["approve", &run]).expect(0);
    home.await_run("completed");
    assert_eq!(home.rows(&["runs", &run])[0]["outputs"]["go"], json!({"to": "Porto"}));
}

#[test]
fn a_missing_prompt_file_or_environment_variable_is_named() {
    let home = Home::new();
    let workflow = |node: &str| format!("name: w\nnodes:\n  a: {{agent: 'local://echo', {node}}}\n");
    home.on_yaml("run", workflow("system_prompt: 'file://absent.md'"), &[]).expect(1).mentions(&["absent.md"]);

    let reads_token = workflow("inputs: {token: '${env.SHOP_TOKEN}'}");
    home.on_yaml("run", &reads_token, &[]).expect(1).mentions(&["environment variable SHOP_TOKEN"]);
    Outcome::of(home.command(&["run", "playbook.yaml"]).env("SHOP_TOKEN", "tok-5f2c91aa07")).expect(0);
    home.assert_no_trace_of("tok-5f2c91aa07");
    home.on_yaml("deploy", &reads_token, &[]).expect(1).mentions(&["${secret.KEY}"]);
}

fn writers(model: &Model, head: &str) -> String {
    let config = format!("config: {{api_base: '{}v1', api_key: test-key-1}}", model.0.url());
    format!(
        "name: writers\n{head}\nnodes:
  draft: {{agent: 'llm://gpt-4o', system_prompt: 'file://voice.md', inputs: {{topic: tides}}, {config}}}
  polish: {{agent: 'llm://gpt-4o', depends_on: [draft], {config}}}"
    )
}

#[test]
fn a_prompt_file_is_read_beside_the_file_or_from_the_workspace() {
    let model = Model::new();
    let host = Home::new().write("workspace/voice.md", "Be brief, ${user.x}.").serve();
    host.file("voice.md", "Be kind.");
    let yaml = writers(&model, "tool: {description: Writes.}");
    let script = |voice: &str| {
        let draft = model.asked();
        assert_eq!(column(draft.body["messages"].as_array().unwrap(), "/content"), [voice, "topic: tides"]);
        draft.say("rough");
        let polish = model.asked();
        assert_eq!(polish.body["messages"][0]["content"], "draft: rough");
        polish.say("smooth");
    };
    model.during(|| host.on_yaml("run", &yaml, &[]), || script("Be kind.")).expect(0).mentions(&["smooth"]);
    host.on_yaml("deploy", &yaml, &[]).expect(0);
    model.during(|| host.cli(&["call", "writers"]), || script("Be brief, ${user.x}.")).expect(0).mentions(&["smooth"]);
}

#[test]
fn a_spent_budget_stops_the_run_or_warns() {
    let (model, home) = (Model::new(), Home::new().settings("[prices]\ngpt-4o = {input = 10000, output = 0}"));
    home.file("voice.md", "Be kind.");
    let run = |budget: &str| home.on_yaml("run", writers(&model, &format!("budget: {budget}")), &[]);
    let both = || (0..2).for_each(|_| model.asked().say("text"));
    model
        .during(|| run("{max_cost: 0.5, policy: stop}"), || model.asked().say("text"))
        .expect(1)
        .mentions(&["over budget"]);
    model.during(|| run("{max_cost: 1.5, policy: stop}"), both).expect(0);
    model.during(|| run("{max_cost: 0.5}"), both).expect(0);
}

#[test]
fn a_name_may_be_a_title_and_a_condition_may_test_a_boolean() {
    let yaml = r#"
name: "Research: Q&A - part 2 (draft)"
nodes:
  judge: {agent: "local://echo", inputs: {ok: true}}
  yaml: {agent: "local://echo", when: "${judge.ok} == true"}
  python: {agent: "local://echo", when: "${judge.ok} == True"}
  opposite: {agent: "local://echo", when: "${judge.ok} != true"}"#;
    let home = Home::new();
    let outputs = home.outputs(yaml, &[]);
    assert_eq!(["yaml", "python", "opposite"].map(|node| outputs.get(node).is_some()), [true, true, false]);
    assert_eq!(column(&home.rows(&["runs"]), "/playbook"), ["research-q-a-part-2-draft"]);
}
