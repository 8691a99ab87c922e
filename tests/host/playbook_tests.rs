//! A playbook's own `tests:`.

use serde_json::json;

use crate::support::*;

const ORDER: &str = r#"name: order
trigger: {event: Fact.Http.Received, filter: {route: order}, if: '${trigger.body.total > 0}'}
steps:
  - {id: ask, run: flow.approve, if: '${trigger.body.total > 100}', with: {message: Sure?}}
  - {id: nap, run: flow.sleep, with: {duration: 30d}}
  - id: send
    run: webhook.send
    retry: {attempts: 2, delay: 1h}
    with: {url: '${secret.URL}', body: {total: '${trigger.body.total}', day: '${run.started_at | date}'}}
  - {id: reply, run: http.reply, with: {status: 201, body: {id: '${prev.body.id}', net: '${trigger.body.total / 2}'}}}
tests:
"#;

fn with_test(test: &str) -> String {
    format!("{ORDER}  - {{name: one, {test}}}\n")
}

const PASSING: &str = "input: {total: 8}, results: {send: {output: {body: {id: 7}}}}, expect: {reply: {body: {id: 7}}}";

#[test]
fn stand_ins_take_the_place_of_the_outside_and_no_home_is_needed() {
    let tests = r#"
  - name: a small order needs no approval
    input: {total: 8}
    now: 2031-05-06T07:00:00Z
    results:
      send: [{error: busy, kind: http}, {output: {body: {id: 7}}}]
    expect:
      reply: {status: 201, body: {id: 7, net: 4}}
      outputs: {send: {body: {id: 7}}}
      calls:
        ask: []
        send: [{url: '${secret.URL}'}, {body: {total: 8, day: '2031-05-06'}}]
  - name: a rejection stops it
    input: {total: 500}
    results: {ask: {error: rejected by the boss, kind: rejected}}
    expect: {error: {step: ask, kind: rejected, message: boss}, calls: {send: []}}
  - {name: nothing to pay, input: {total: 0}, expect: {status: ignored}}
  - {name: another route, input: {total: 5}, trigger: {route: other}, expect: {status: ignored}}
"#;
    let home = Home::absent();
    home.on_yaml("test", format!("{ORDER}{tests}"), &[]).expect(0).mentions(&["4 passed, 0 failed"]);
    assert!(!home.path("").exists());
}

#[test]
fn a_failure_says_what_was_expected_and_what_came() {
    let sent = "input: {total: 8}, results: {send: {output: {body: {id: 7}}}}";
    for (test, failure) in [
        (format!("{sent}, expect: {{reply: {{body: {{id: 8}}}}}}"), "reply.body.id: expected 8, got 7"),
        (format!("{sent}, expect: {{outputs: {{ask: {{}}}}}}"), "outputs.ask: expected {}, got nothing"),
        (
            format!("{sent}, expect: {{calls: {{send: {{body: {{total: '8'}}}}}}}}"),
            r#"calls.send[0].body.total: expected "8", got 8"#,
        ),
        (format!("{sent}, expect: {{calls: {{send: []}}}}"), "calls.send: expected 0, got 1"),
        (format!("{sent}, expect: {{error: {{step: send}}}}"), "status: expected failed, got completed"),
        (format!("{sent}, expect: {{status: ignored}}"), "status: expected no run, got completed"),
        ("input: {total: 8}, results: {send: {error: down}}".into(), "expected completed, got failed at `send`: down"),
        (
            "input: {total: 8}, results: {send: {error: down}}, expect: {error: {message: up}}".into(),
            r#"hold "up", got "down""#,
        ),
        ("input: {total: 8}".into(), "step `send` calls webhook.send with no stand-in"),
        ("input: {total: 0}".into(), "expected a run, got none"),
    ] {
        let result = Home::absent().on_yaml("test", with_test(&test), &["--json"]).expect(1).json();
        assert_eq!((&result["name"], &result["passed"]), (&json!("one"), &json!(false)));
        assert_mentions(result["failures"][0].as_str().unwrap(), &[failure]);
    }
}

#[test]
fn a_test_that_is_written_wrongly_is_an_error_at_its_place() {
    for (test, error) in [
        ("inputs: {}", "did you mean `input`"),
        ("results: {sned: {}}", "results: there is no step `sned`; did you mean `send`"),
        ("results: {send: {status: 200}}", "write `{output: ...}`"),
        ("results: {send: {output: 1, error: no}}", "results.send:"),
        ("results: {send: []}", "the list is empty"),
        ("expect: {calls: {absent: []}}", "expect.calls: there is no step"),
        ("expect: {status: done}", "expect: status"),
        ("trigger: {source: fax}", "source: unknown value"),
    ] {
        Home::absent().on_yaml("check", with_test(test), &[]).expect(1).mentions(&["tests[0]: ", error, "line 12"]);
    }
}

#[test]
fn a_run_that_does_not_end_fails_its_test() {
    let endless =
        "name: loop\nsteps: [{id: a, run: flow.sleep, repeat: {max: 100000}, with: {duration: 1d}}]\ntests: [{}]";
    Home::absent().on_yaml("test", endless, &[]).expect(1).mentions(&["test 1", "does not end"]);
}

#[test]
fn the_nodes_form_has_tests_too() {
    let yaml = "name: brief
nodes:
  draft: {agent: 'llm://gpt-4o', inputs: {topic: '${user.topic}'}, outputs: [text]}
  review: {agent: 'human://approve', depends_on: [draft]}
  done: {agent: 'local://echo', when: '${review.decision} == approved', inputs: {text: '${draft.text}'}}
tests:
  - input: {topic: logs}
    results: {draft: {output: {text: They grow.}}, review: {output: {decision: approved}}}
    expect: {outputs: {done: {text: They grow.}}}";
    Home::absent().on_yaml("test", yaml, &[]).expect(0).mentions(&["1 passed"]);
    Home::absent().on_yaml("test", yaml.replace("decision: approved", "decision: rejected"), &[]).expect(1);
}

#[test]
fn no_way_in_deploys_a_playbook_whose_tests_fail() {
    let (good, bad) = (with_test(PASSING), with_test(&PASSING.replace("{body: {id: 7}}}}", "{body: {id: 9}}}}")));
    let host = Home::new().settings("[mcp.deploy]\nenabled = true\n").serve();
    let agent = Mcp { credential: Some(host.credential("mcp-deploy.credential")), ..host.mcp(Revision::Handshake) };
    host.on_yaml("deploy", &bad, &[]).expect(1).mentions(&["tests[0]: `one` fails", "expected 7, got 9"]);
    assert_eq!(agent.call("check-playbook", json!({"yaml": bad})).json()["valid"], false);
    assert_eq!(agent.call("deploy-playbook", json!({"name": "order", "yaml": bad})).json()["deployed"], false);
    host.playbook(&bad);
    let errors = column(&host.await_facts("Fact.Playbook.Rejected", 3), "/data/errors/0");
    assert!(errors.iter().all(|error| error.starts_with("tests[0]: ")), "{errors:?}");
    assert!(host.rows(&["playbooks"]).is_empty());

    host.on_yaml("deploy", good.replace("order", "typed"), &[]).expect(0);
    host.cli(&["test"]).expect(1).mentions(&[
        "FAILED playbooks/order.yaml: one",
        "ok     local/typed: one",
        "1 passed, 1 failed",
    ]);
    assert!(host.facts("Fact.Run.*").is_empty());
}
