//! A backtest shows a builder only what it may read, and takes nothing that a grant did for a change.

use reqwest::Method;

use super::*;
use crate::support::{Submit, echo, on_route, sink};

#[track_caller]
fn check(client: &Mcp, yaml: &str, namespace: &str) -> Value {
    client.call("check-playbook", json!({"yaml": yaml, "namespace": namespace, "backtest": true})).json()
}

#[test]
fn the_history_of_another_namespace_is_not_replayed() {
    let host = serve();
    host.on_yaml("deploy", echo("pay"), &[]).expect(0);
    host.post("pay", json!({"card": "4242-4242"})).expect(200);
    let agent = Builder::new(&host, "--verbs http.reply --events * --review");
    let on = |event: &str| {
        one_step("pay", "run: http.reply, with: {body: '${trigger.data}'}") + &format!("trigger: {{event: {event}}}")
    };

    // The deploy credential shows that there is something to find.
    let unbounded = client(&host, &host.credential("mcp-deploy.credential"));
    assert_mentions(&check(&unbounded, &on("Fact.Http.*"), "shop").to_string(), &["4242-4242"]);
    assert_eq!(check(&agent.0, &on("Fact.Http.*"), "local")["backtest"], Value::Null);
    let assert_finds_nothing = |yaml: &str| {
        for result in [check(&agent.0, yaml, "shop"), agent.send(yaml)] {
            assert!(result["backtest"]["playbook"] == "shop/pay" && result["backtest"]["replayed"] == 0, "{result}");
        }
    };
    assert_finds_nothing(&on("Fact.Http.*"));
    assert_finds_nothing(&on("Fact.Step.Completed"));

    // A route's past does not come with its name.
    host.cli(&["remove", "pay"]).expect(0);
    assert_finds_nothing(&echo("pay"));
}

#[test]
fn only_granted_types_are_replayed() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --events Fact.App.Shop.*");
    ["Fact.App.Shop.Sold", "Fact.App.Bank.Paid"].iter().for_each(|kind| drop(host.cli(&["emit", kind]).expect(0)));
    let replayed = |event: &str| {
        let yaml = one_step("listen", "run: data.set") + &format!("trigger: {{event: {event}}}");
        check(&agent.0, &yaml, "shop")["backtest"]["replayed"].take()
    };
    assert_eq!([replayed("Fact.App.Shop.*"), replayed("Fact.App.*")], [json!(1), Value::Null]);
}

#[test]
fn each_kind_of_proposal_carries_its_backtest() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs http.reply");
    let over = |limit: u32| {
        on_route("size", &format!("\n  - {{id: a, run: http.reply, with: {{body: '${{trigger.body.n > {limit}}}'}}}}"))
    };
    [5, 1].iter().for_each(|limit| agent.deploy(&over(*limit)));
    [1, 2, 3, 9].iter().for_each(|n| drop(host.post("size", json!({"n": n})).expect(200)));
    host.await_facts("Fact.Run.Completed", 4);

    agent.regrant("--review");
    agent.send(&over(2));
    ["rollback-playbook", "remove-playbook"].iter().for_each(|tool| drop(agent.0.call(tool, json!({"name": "size"}))));
    let waiting = host.rows(&["proposals", "list"]);
    let counts = waiting.iter().map(|one| json!([one["action"], one["backtest"]["same"], one["backtest"]["changed"]]));
    assert_eq!(Value::from_iter(counts), json!([["deploy", 3, 1], ["rollback", 2, 2], ["remove", 0, 4]]));
    host.cli(&["proposals", "show", &waiting[2]["id"].to_string()]).mentions(&["would no longer start", "4 changed"]);
    let first = waiting[0]["id"].to_string();
    host.cli(&["proposals", "reject", &first]).expect(0);
    host.cli(&["proposals", "show", &first]).mentions(&["(rejected)", "3 same"]);
}

#[test]
fn a_fact_that_a_grant_kept_from_a_playbook_would_not_start_it() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --events Fact.App.*,Fact.Run.Failed");
    let on = |events: &str| one_step("listen", "run: data.set") + &format!("trigger: {{event: [{events}]}}");
    let (yaml, emit) = (on("Fact.App.Sold, Fact.Run.Failed"), |kind: &str| drop(host.cli(&["emit", kind]).expect(0)));
    agent.deploy(&yaml);
    ["Fact.App.Sold", "Fact.App.Paid"].into_iter().for_each(emit);
    host.on_yaml("run", one_step("elsewhere", "run: flow.fail, with: {message: stop}"), &[]).expect(1);
    for flags in ["--events=", "--events Fact.App.* --namespace other", "--deploy=false", "--deploy --namespace shop"] {
        agent.regrant(flags);
        emit("Fact.App.Sold");
    }
    credential(&host, "revoke agent");
    emit("Fact.App.Sold");
    let namesake = Builder::new(&host, "--verbs data.set --events Fact.App.*,Fact.Run.Failed");
    emit("Fact.App.Sold");

    host.assert_replays(&yaml, 2);
    let counts = |yaml: &str| {
        let report = check(&namesake.0, yaml, "shop")["backtest"].take();
        json!([report["same"], report["changed"]])
    };
    assert_eq!([counts(&yaml), counts(&on("Fact.App.*"))], [json!([2, 0]), json!([2, 1])]);
}

#[test]
fn a_request_to_a_builders_route_would_not_start_a_catch_all() {
    let all = one_step("all", "run: data.set") + "trigger: {event: Fact.Http.Received}";
    let host = Home::new().settings(ON).playbook(&all).serve();
    let agent = Builder::new(&host, "--verbs *");
    host.post("own", json!({})).expect(202);
    agent.deploy(&sink("own"));
    host.post("own", json!({})).expect(202);
    host.cli(&["remove", "own"]).expect(0);
    host.post("own", json!({})).expect(202);
    host.assert_replays(&all, 2);
    assert_eq!(host.backtest(&all.replace("name: all", "name: new"), &[])["changed"], 2);
}

#[test]
fn a_run_that_was_denied_its_routes_secret_is_denied_again() {
    let host = serve();
    host.put_secret("HOOK_KEY", "a-long-token").expect(0);
    let agent = Builder::new(&host, "--verbs http.reply --secrets HOOK_KEY");
    let guarded = |auth: &str| {
        one_step("hook", "run: http.reply")
            + &format!("trigger: {{event: Fact.Http.Received, filter: {{route: hook}}, auth: {auth}}}")
    };
    let yaml = guarded("{scheme: token, secret: HOOK_KEY}");
    agent.deploy(&yaml);
    agent.regrant("--secrets=");
    host.request(Method::POST, "/in/hook").bearer_auth("a-long-token").submit().expect(500);
    host.assert_replays(&yaml, 1);
    assert_mentions(&host.backtest(&guarded("none"), &[]).to_string(), &["would no longer fail"]);
}
