//! A grant bounds each meta-tool.

use super::*;
use crate::support::column;

fn publish(name: &str, page: &str) -> String {
    one_step(name, &format!("run: page.publish, with: {{name: '{page}', template: by {name}}}"))
}

#[test]
fn a_builder_finds_and_changes_nothing_outside_its_namespace() {
    let host = serve();
    host.on_yaml("deploy", publish("payroll", "salaries"), &["--run"]).expect(0);
    let agent = Builder::new(&host, "--verbs page.publish");
    let call = |tool: &str, arguments: Value| agent.0.call(tool, arguments);
    agent.deploy(&publish("mine", "stock"));
    agent.run("mine", json!({}));
    let listed = agent.0.result("tools/list", json!({}))["tools"][0].take();
    assert_eq!(listed["inputSchema"]["properties"]["namespace"]["default"], "shop");
    assert_mentions(listed["description"].as_str().unwrap(), &["page.publish"]);

    assert_eq!(column(call("list-playbooks", json!({})).json()["playbooks"].as_array().unwrap(), "/name"), ["mine"]);
    call("list-playbooks", json!({"namespace": "local"})).error(&["namespace `local`"]);
    assert!(!call("get-playbook", json!({"name": "payrol"})).text().contains("payroll"));
    for named in
        [json!({"name": "local/payroll", "namespace": "shop"}), json!({"name": "payroll", "namespace": "local"})]
    {
        for tool in ["get-playbook", "run-playbook"] {
            call(tool, named.clone()).error(&["namespace `local`"]);
        }
        for tool in ["remove-playbook", "rollback-playbook"] {
            assert_mentions(&call(tool, named.clone()).json()["errors"].to_string(), &["namespace `local`"]);
        }
    }
    assert_eq!(host.facts("Fact.Playbook.Rejected").len(), 4);
    assert_eq!(call("remove-playbook", json!({"name": "payroll"})).json()["removed"], false);
    assert_eq!(call("check-playbook", json!({"yaml": publish("x", "x"), "namespace": "local"})).json()["valid"], false);

    let run_of = |name| json!({"run": host.rows(&["runs", "--playbook", name])[0]["run"]});
    assert_eq!(call("get-run", run_of("mine")).json()["status"], "completed");
    call("get-run", run_of("payroll")).error(&["no run"]);
    for (page, status) in [("stock", 200), ("salaries", 404)] {
        assert_eq!(call("get-page", json!({"name": page})).json()["found"], status == 200);
        host.on_gateway().get(&format!("/pages/{page}"), agent.0.credential.as_ref().unwrap()).expect(status);
    }
    assert_eq!(call("remove-playbook", json!({"name": "mine"})).json()["removed"], true);
    assert_eq!(call("rollback-playbook", json!({"name": "mine"})).json()["version"], 2);
}

#[test]
fn query_facts_shows_its_namespace_and_the_granted_types() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --events Fact.App.Shop.*,Fact.Playbook.*");
    agent.deploy(&tool("mine", "1"));
    host.on_yaml("deploy", tool("payroll", "1"), &[]).expect(0);
    ["Fact.App.Shop.Sold", "Fact.App.Bank.Paid"].iter().for_each(|kind| drop(host.cli(&["emit", kind]).expect(0)));
    let kinds =
        |filter: Value| column(agent.0.call("query-facts", filter).json()["facts"].as_array().unwrap(), "/type");
    assert_eq!(
        kinds(json!({})),
        ["Fact.Tool.Called", "Fact.Playbook.Deployed", "Fact.Tool.Returned", "Fact.App.Shop.Sold"]
    );
    assert_eq!(kinds(json!({"type": "Fact.App.*", "last": 1})), ["Fact.App.Shop.Sold"]);
    let operator = host.facts("Fact.App.*").remove(0)["actor"].take();
    assert_eq!(kinds(json!({"caused_by": operator, "last": 5})), ["Fact.App.Shop.Sold"]);
}

#[test]
fn put_secret_takes_only_granted_keys_that_nothing_else_relies_on() {
    let host = Home::new().settings(&format!("{ON}[databases.crm]\nurl = '${{secret.SHOP_DB}}'")).serve();
    host.on_yaml("deploy", one_step("alert", "run: webhook.send, with: {url: '${secret.SHOP_CHAT}'}"), &[]).expect(0);
    let agent = Builder::new(&host, "--secrets SHOP_*");
    let put = |key: &str| agent.0.call("put-secret", json!({"key": key, "value": "a-new-value"}));
    assert_eq!(put("SHOP_KEY").json()["written"], true);
    put("BANK_KEY").error(&["secret `BANK_KEY`", "--secrets"]);
    put("SHOP_CHAT").error(&["only an operator"]);
    put("SHOP_DB").error(&["settings"]);
    assert_eq!(column(&host.rows(&["secret", "list"]), "/key"), ["SHOP_KEY"]);
}

#[test]
fn a_page_that_another_namespace_claims_cannot_be_taken_first() {
    let host = serve();
    host.on_yaml("deploy", publish("status", "status"), &[]).expect(0);
    let agent = Builder::new(&host, "--verbs page.publish");
    agent.deploy(&publish("mine", "${trigger.body.page}"));
    agent.is_denied("mine", json!({"page": "status"}), &["belongs to namespace `local`"]);
}
