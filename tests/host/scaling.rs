//! What can be told of queues, fleet triggers and `[nats]` with no broker. The rest is in `servers/nats/`.

use serde_json::json;

use crate::support::*;

fn with(trigger: &str, step: &str) -> String {
    format!("name: far\ntrigger:\n  {}\nsteps:\n  - {{id: work, {step}}}\n", trigger.replace(", ", "\n  "))
}

#[test]
fn slips_in_queues_and_hosts_are_named() {
    let (home, event, step) = (Home::absent(), "event: Fact.Playbook.Deployed", "run: file.list");
    for (yaml, mentions) in [
        (with(event, "run: file.list, queue: 'a.>'"), ["queue", "not a slug"]),
        (with(event, "run: fact.query, queue: far"), ["queue", "this host's log"]),
        (with(&format!("{event}, host: *"), step), ["line 4", "put quotes"]),
        (with(&format!("{event}, host: East.1"), step), ["host", "not a slug"]),
        (with("every: 1h, host: east", step), ["host", "only with `event`"]),
        (with("event: Fact.Http.Received, host: east, auth: none", step), ["trigger", "auth"]),
        (with(event, "run: data.set, with: {a: '${trigger.host}'}"), ["trigger.host", "no field"]),
    ] {
        home.on_yaml("check", yaml, &[]).expect(1).mentions(&mentions);
    }
}

#[test]
fn with_no_broker_a_deploy_warns_and_another_hosts_route_is_not_served() {
    let host = Home::new().serve();
    let yaml = with("event: Fact.Http.Received, host: east, filter: {route: far}", "run: file.list, queue: far");
    host.on_yaml("deploy", yaml, &[])
        .expect(0)
        .mentions(&["queue: this host has no broker", "host: this host has no broker"]);
    host.post("far", json!({})).expect(404);
}

#[test]
fn slips_in_the_settings_and_the_flags_are_named() {
    let home = Home::new();
    for (flags, mention) in [
        ("--queue far", "pass --nats URL"),
        ("--queue Far", "--queue"),
        ("--queue far --nats http://user:hidden@127.0.0.1:1", "nats://HOST:PORT"),
        ("--queue far --nats nats://127.0.0.1:1 --verbs shel.run", "shell.run"),
    ] {
        let outcome = home
            .cli(&["worker"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
            .expect(1)
            .mentions(&[mention]);
        assert!(!outcome.stderr.contains("hidden"));
    }
    for (line, key) in [
        ("url = ''", "nats.url"),
        ("name = 'A.b'", "nats.name"),
        ("replicas = 0", "nats.replicas"),
        ("user = 'a'", "password"),
        ("uri = ''", "uri"),
    ] {
        home.settings(&format!("[nats]\n{line}")).cli(&["serve"]).expect(1).mentions(&[key]);
    }
}
