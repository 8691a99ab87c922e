//! `audit.jsonl`, for log shippers.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

/// Waits until the file has one line for each deploy and removal, with that fact's `seq` and `hash`.
#[track_caller]
fn assert_mirrors_the_log(home: &Home) {
    let is_audited = |fact: &Value| fact["type"] == "Fact.Playbook.Deployed" || fact["type"] == "Fact.Playbook.Removed";
    let facts = Vec::from_iter(home.facts("Fact.Playbook.*").into_iter().filter(is_audited));
    let last = facts.last().unwrap()["hash"].as_str().unwrap();
    let read = || std::fs::read_to_string(home.path("audit.jsonl")).ok();
    let text = eventually("the last line", || read().filter(|text| text.contains(last) && text.ends_with('\n')));
    let lines = Vec::from_iter(text.lines().map(parse).filter(is_audited));
    for field in ["/seq", "/hash", "/actor"] {
        assert_eq!(column(&lines, field), column(&facts, field));
    }
}

#[test]
fn deploys_and_removals_are_written_and_traffic_is_not() {
    let host = Home::new().playbook(&echo("echo")).serve();
    host.on_yaml("deploy", sink("keep"), &[]).expect(0);
    host.post("echo", json!({})).expect(200);
    host.cli(&["remove", "keep"]).expect(0);
    assert_mirrors_the_log(&host);
    assert!(!host.read("audit.jsonl").contains("\"Fact.Run."));
}

#[test]
fn each_line_is_written_once_across_crashes_and_commands_without_a_host() {
    let home = Home::new();
    for round in 0..3 {
        home.on_yaml("deploy", sink(&format!("down-{round}")), &[]).expect(0);
        home.serve().on_yaml("deploy", sink(&format!("up-{round}")), &[]).expect(0);
    }
    let mut file = std::fs::File::options().append(true).create(true).open(home.path("audit.jsonl")).unwrap();
    file.write_all(br#"{"seq":99,"type":"Fact.Playb"#).unwrap();
    let host = home.serve();
    host.cli(&["remove", "up-0"]).expect(0);
    assert_mirrors_the_log(&host);
}

#[test]
fn the_file_starts_again_after_a_shipper_moves_it_away() {
    let host = Home::new().playbook(&echo("echo")).serve();
    assert_mirrors_the_log(&host);
    std::fs::rename(host.path("audit.jsonl"), host.path("audit.jsonl.1")).unwrap();
    host.on_yaml("deploy", sink("keep"), &[]).expect(0);
    let read = || std::fs::read_to_string(host.path("audit.jsonl")).ok();
    let text = eventually("a new file", || read().filter(|text| text.ends_with('\n')));
    assert_eq!(parse(&text)["data"]["name"], "keep");
}
