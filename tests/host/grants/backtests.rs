//! A backtest shows a builder only what it may read, in `check-playbook` and in its proposals.

use super::*;
use crate::support::{echo, on_route};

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
    let waiting = host.rows(&["proposals"]);
    let counts = waiting.iter().map(|one| json!([one["action"], one["backtest"]["same"], one["backtest"]["changed"]]));
    assert_eq!(Value::from_iter(counts), json!([["deploy", 3, 1], ["rollback", 2, 2], ["remove", 0, 4]]));
    host.cli(&["proposals", "show", &waiting[2]["id"].to_string()]).mentions(&["would no longer start", "4 changed"]);
}
