//! What a call leaves in the log, and what it does not.

use serde_json::json;

use super::{assert_has, builder, deploy, serve};
use crate::support::{Peer, assert_mentions, column};

#[test]
fn a_call_is_the_cause_of_what_it_does() {
    let host = serve();
    let agent = builder(&host);
    let yaml = "name: once\nsteps:\n  - {id: keep, run: data.set, with: {a: 1}}\n";
    deploy(&agent, yaml);
    agent.call("run-playbook", json!({"name": "once"})).json();
    agent.call("put-secret", json!({"key": "TOKEN", "value": "quince-jelly"})).json();
    agent.call("remove-playbook", json!({"name": "once"})).json();
    agent.call("get-run", json!({})).error(&["run"]);

    let (calls, all) = (host.facts("Fact.Tool.Called"), host.facts("Fact.*"));
    assert_eq!(calls[0]["data"], json!({"tool": "deploy-playbook", "arguments": {"name": "once", "yaml": yaml}}));
    let effects = ["Fact.Playbook.Deployed", "Fact.Run.Started", "Fact.Secret.Written", "Fact.Playbook.Removed"];
    assert_eq!(calls.len(), effects.len() + 1);
    for (at, call) in calls.iter().enumerate() {
        let mut caused: Vec<_> = all.iter().filter(|fact| fact["cause"] == call["seq"]).cloned().collect();
        let origin = json!({"source": "mcp", "actor": "mcp-deploy", "correlation_id": call["correlation_id"]});
        caused.iter().chain([call]).for_each(|fact| assert_has(fact, origin.clone()));
        let data = json!({"tool": call["data"]["tool"], "is_error": at == effects.len()});
        assert_has(&caused.pop().unwrap(), json!({"type": "Fact.Tool.Returned", "data": data}));
        assert_eq!(column(&caused, "/type"), Vec::from_iter(effects.get(at).copied()));
    }
    assert_eq!(host.facts("Fact.Run.Started")[0]["correlation_id"], calls[0]["correlation_id"]);
}

#[test]
fn a_secret_reaches_its_peer_and_no_fact_or_result() {
    const VALUE: &str = "plum-and-cardamom";
    let (host, peer) = (serve(), Peer::new());
    let agent = builder(&host);
    let with = format!("{{url: '{}', headers: {{x-key: '${{secret.API_KEY}}'}}}}", peer.url());
    let yaml = format!("name: ask\ntool: {{}}\nsteps:\n  - {{id: ask, run: http.request, with: {with}}}\n");
    assert_mentions(&deploy(&agent, &yaml)["warnings"].to_string(), &["API_KEY", "put-secret"]);

    let written = agent.call("put-secret", json!({"key": "API_KEY", "value": VALUE}));
    assert_has(&written.json(), json!({"written": true, "key": "API_KEY"}));
    assert_eq!(host.facts("Fact.Tool.Called")[1]["data"]["arguments"], json!({"key": "API_KEY"}));
    let echoed = std::thread::scope(|scope| {
        let asking = scope.spawn(|| agent.call("run-playbook", json!({"name": "ask", "input": {"note": VALUE}})));
        let call = peer.accept();
        assert_eq!(call.header("x-key"), Some(VALUE));
        call.answer(200, json!({"key": VALUE}));
        asking.join().unwrap()
    });

    let results = [
        written,
        echoed,
        agent.call("deploy-playbook", json!({"name": "ask", "yaml": format!("{yaml}# {VALUE}")})),
        agent.call("check-playbook", json!({"yaml": format!("{VALUE}: 1")})),
        agent.call("get-playbook", json!({"name": VALUE})),
        agent.call("get-run", json!({"run": VALUE})),
        agent.call("query-facts", json!({"where": {VALUE: VALUE}})),
        agent.call("query-facts", json!({})),
    ];
    results.iter().for_each(|result| assert!(!result.0.to_string().contains(VALUE), "{result:?}"));
    host.assert_no_trace_of(VALUE);
}

#[test]
fn a_malformed_call_leaves_its_secret_out_too() {
    const VALUE: &str = "PEAR_7_AND_GINGER";
    let host = serve();
    let whole = json!({"key": "API_KEY", "value": VALUE});
    let slips = [
        json!({"key": "api key", "value": VALUE}),
        json!({"key": format!("{VALUE}!"), "value": "API_KEY"}),
        json!({"key": VALUE}),
        json!({"key": VALUE, "value": ""}),
        json!({"key": "API_KEY", "secret": VALUE}),
        json!({"key": "API_KEY", "value": [VALUE]}),
        json!({"key": whole, "value": "x"}),
        json!({"arguments": whole.to_string()}),
    ];
    for arguments in &slips {
        assert!(!builder(&host).call("put-secret", arguments.clone()).error(&["secret"]).contains(VALUE));
    }
    builder(&host).call("list-playbooks", whole).error(&["invalid arguments"]);

    assert_eq!(host.facts("Fact.Tool.Called").len(), slips.len() + 1);
    assert!(host.facts("Fact.Secret.*").is_empty());
    host.assert_no_trace_of(VALUE);
}
