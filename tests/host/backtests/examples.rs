//! The shipped examples against their own history. Those that need servers are in `servers/examples.rs`.

use serde_json::json;

use crate::support::*;

fn example(file: &str) -> String {
    std::fs::read_to_string(format!("{}/examples/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_leads_tools() {
    let (add, size) = (example("leads/add-lead.yaml"), example("leads/table-size.yaml"));
    let home = Home::new().settings(&example("leads/application.toml")).tables(&example("leads/schema.sql"));
    let host = home.playbook(&add).playbook(&size).serve();
    // The second of each fails.
    for (table, code) in [("leads", 0), ("absent", 1)] {
        host.cli(&["call", "add-lead", r#"{"company": "Mill", "email": "a@mill.example"}"#]).expect(code);
        host.cli(&["call", "table-size", &json!({"table": table}).to_string()]).expect(code);
    }
    host.assert_replays(&add, 2);
    host.assert_replays(&size, 2);
}

#[test]
fn the_alerts() {
    let (peer, home) = (Peer::new(), Home::new().settings("[mcp.deploy]\nenabled = true\n"));
    home.put_secret("ALERT_URL", &peer.url()).expect(0);
    let alerts = ["alerts/deploy-alert.yaml", "alerts/failed-run-alert.yaml"].map(example);
    let host = home.playbook(&alerts[0]).playbook(&alerts[1]).serve();
    let agent = Mcp { credential: Some(host.credential("mcp-deploy.credential")), ..host.mcp(Revision::Handshake) };
    let failing = "name: failing\nsteps: [{id: stop, run: flow.fail, with: {message: no stock}}]";
    agent.call("deploy-playbook", json!({"name": "failing", "yaml": failing})).json();
    [503, 200, 200].into_iter().for_each(|status| peer.accept().answer(status, json!({})));
    alerts.iter().for_each(|alert| host.assert_replays(alert, 1));
}

#[test]
fn the_starter_playbook() {
    let (home, hello) = (Home::new(), include_str!("../../../src/home/hello.yaml"));
    let host = home.playbook(hello).serve();
    host.post("hello", json!({"name": "you"})).expect(200);
    host.assert_replays(hello, 1);
}
