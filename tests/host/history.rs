//! `facts --caused-by` and `--csv`, `why`, and `playbooks --at`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const ORDER: &str = "\n  - {id: tell, run: fact.emit, with: {type: Fact.App.Order, data: {n: '${trigger.body.n}'}}}";
const SHIP: &str = "name: ship\ntrigger: {event: Fact.App.Order}\nsteps:
  - {id: save, run: file.write, with: {path: shipped.txt, content: x}}";

/// An agent deploys `order`, whose fact sets off the operator's `ship`. `echo` has nothing to do with either.
fn busy_host() -> Host {
    let host = Home::new().settings("[mcp.deploy]\nenabled = true").playbook(&echo("echo")).playbook(SHIP).serve();
    let deploy = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params":
        {"name": "deploy-playbook", "arguments": {"name": "order", "yaml": on_route("order", ORDER)}}});
    host.on_gateway().list_tools(&host.credential("mcp-deploy.credential")).json(&deploy).submit().expect(200);
    for n in 1..=2 {
        host.post("echo", json!({})).expect(200);
        host.post("order", json!({"n": n})).expect(202);
        host.await_facts("Fact.Run.Completed", 3 * n);
    }
    host
}

fn seqs(facts: &[Value]) -> Vec<String> {
    column(facts, "/seq")
}

#[test]
fn why_leads_from_a_deploy_down_to_an_effect() {
    let host = busy_host();
    let effect = host.facts("Fact.Step.Started").remove(1);
    let chain = host.rows(&["why", &effect["seq"].to_string()]);
    let kinds =
        "Playbook.Deployed Tool.Called Playbook.Deployed Http.Received Run.Started App.Order Run.Started Step.Started";
    assert_eq!(column(&chain, "/type"), Vec::from_iter(kinds.split(' ').map(|kind| format!("Fact.{kind}"))));
    assert_eq!((&chain[2]["actor"], &chain[3]["data"]["body"]["n"]), (&json!("mcp-deploy"), &json!(2)));
    assert_eq!(host.rows(&["why", effect["data"]["run"].as_str().unwrap()]), chain[..7]);
    host.cli(&["why", "999999"]).expect(1).mentions(&["no fact 999999"]);
    host.cli(&["why", "ship"]).expect(1).mentions(&["neither"]);
    host.cli(&["why", &uuid::Uuid::nil().to_string()]).expect(1).mentions(&["no run"]);
}

#[test]
fn caused_by_gives_exactly_the_facts_whose_why_holds_the_root() {
    let home = busy_host().stop();
    let all = home.facts("*");
    let chains = Vec::from_iter(seqs(&all).iter().map(|seq| home.rows(&["why", seq])));
    let (deploy, request) = (seqs(&home.facts("*.Deployed")).remove(2), seqs(&home.facts("*.Received")).remove(1));
    for root in ["mcp-deploy", "ingest", &deploy, &request] {
        let is_root = |fact: &Value| fact["actor"] == root || seqs(std::slice::from_ref(fact)) == [root];
        let holding =
            chains.iter().filter(|chain| chain.iter().any(is_root)).map(|chain| chain.last().unwrap().clone());
        let mut wanted = seqs(&Vec::from_iter(holding));
        wanted.retain(|seq| seq != root);
        assert!(wanted.len() > 5, "{root}");
        // With `--since` the search walks up from each fact, and without it down from the root.
        for narrowing in [&[][..], &["--since", "1d"]] {
            let find = |more: &[&str]| seqs(&home.rows(&[&["facts", "--caused-by", root], narrowing, more].concat()));
            assert_eq!(find(&[]), wanted, "{root} {narrowing:?}");
            assert_eq!(find(&["--last", "3", "--limit", "2"]), wanted[wanted.len() - 3..][..2]);
        }
    }
    let effects = home.rows(&["facts", "--caused-by", "mcp-deploy", "--type", "Fact.Step.Started"]);
    assert_eq!(column(&effects, "/actor"), ["playbook:ship"; 2]);
    let query = "name: q\nsteps:\n  - {id: q, run: fact.query, with: {caused_by: SEQ, type: Fact.App.Order}}";
    assert_eq!(home.outputs(&query.replace("SEQ", &request), &[])["q"]["facts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_follower_keeps_to_its_filters() {
    let host = busy_host();
    let flags = ["facts", "--json", "--follow", "--last", "1", "--caused-by", "mcp-deploy", "--type", "Fact.App.*"];
    let mut follower = Process(host.command(&flags).stdout(Stdio::piped()).spawn().unwrap());
    let lines = follower.lines();
    let next = || parse(&lines.recv_timeout(PATIENCE).unwrap())["data"]["n"].clone();
    assert_eq!(next(), 2);
    host.cli(&["emit", "Fact.App.Order", r#"{"n": 3}"#]).expect(0);
    for n in [4, 5] {
        host.post("order", json!({"n": n})).expect(202);
    }
    assert_eq!([next(), next()], [4, 5]);
}

#[test]
fn csv_holds_every_field_and_no_formula() {
    let host = Home::new().write("secrets/edge.credential", "=cmd|calc:password-of-the-edge");
    let host = host.playbook("name: t\ntool: {description: d}\nsteps: [{id: a, run: data.set, with: {}}]").serve();
    host.mcp(Revision::Stateless).call("t", json!({"text": "a,\"b\"\nc"}));
    let text = host.cli(&["facts", "--csv", "--type", "*.Received"]).expect(0).stdout;
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    let fact = &host.facts("*.Received")[0];
    assert_eq!((rows.len(), rows[0].len()), (1, 11));
    assert_eq!((&*rows[0]["actor"], &*rows[0]["cause"]), ("'=cmd|calc", ""));
    assert_eq!((parse(&rows[0]["data"]), json!(rows[0]["hash"])), (fact["data"].clone(), fact["hash"].clone()));
    assert_eq!(host.cli(&["facts", "--csv", "--actor", "nobody"]).expect(0).stdout.lines().count(), 1);
    host.cli(&["facts", "--csv", "--json"]).expect(2);
}

#[test]
fn playbooks_at_shows_what_was_installed_then() {
    let home = Home::new();
    home.on_yaml("deploy", echo("one"), &[]).expect(0);
    home.on_yaml("deploy", sink("one"), &[]).expect(0);
    home.cli(&["remove", "one"]).expect(0);
    for (fact, versions) in home.facts("Fact.Playbook.*").iter().zip([&["1"][..], &["2"], &[]]) {
        for at in [fact["seq"].to_string(), fact["time"].as_str().unwrap().to_owned()] {
            assert_eq!(column(&home.rows(&["playbooks", "--at", &at]), "/version"), versions, "{at}");
        }
    }
    assert!(home.rows(&["playbooks", "--at", "2001-01-01"]).is_empty());
    home.cli(&["playbooks", "--at", "then"]).expect(2).mentions(&["seq"]);
}
