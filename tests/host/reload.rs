//! A running host follows `playbooks/` and `application.toml`, and records each change.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Replies with `word` on the route of its own name.
fn saying(name: &str, word: &str) -> String {
    on_route(name, &format!("\n  - {{id: reply, run: http.reply, with: {{body: {word}}}}}"))
}

#[track_caller]
fn await_answer(host: &Host, route: &str, word: &str) {
    eventually(&format!("{route} to say {word}"), || (host.post(route, json!({})).text == word).then_some(()));
}

fn rename(home: &Home, from: &str, to: &str) {
    fs::rename(home.path(&format!("playbooks/{from}")), home.path(&format!("playbooks/{to}"))).unwrap();
}

#[test]
fn saves_by_rename_are_deploys_and_a_broken_one_leaves_the_last_good_version() {
    let host = Home::new().serve();
    host.playbook(&saying("greet", "one"));
    await_answer(&host, "greet", "one");
    // As vim saves: the file is gone for a moment.
    rename(&host, "greet.yaml", "greet.yaml~");
    fs::write(host.path("playbooks/greet.yaml"), saying("greet", "two")).unwrap();
    await_answer(&host, "greet", "two");
    host.write("playbooks/greet.yaml", "name: greet\nsteps: [");
    assert_eq!(host.await_facts("Fact.Playbook.Rejected", 1)[0]["data"]["file"], "greet.yaml");
    assert_eq!(host.post("greet", json!({})).text, "two");

    let host = host.stop().serve();
    assert_eq!(host.post("greet", json!({})).text, "two");
    let facts = host.facts("Fact.Playbook.*");
    assert_eq!(column(&facts, "/type"), ["Deployed", "Deployed", "Rejected"].map(|end| format!("Fact.Playbook.{end}")));
    assert_eq!(column(&facts, "/source"), ["file"; 3]);
    assert_mentions(facts[1]["data"]["diff"].as_str().unwrap(), &["-  - {id: reply", "+  - {id: reply"]);
}

#[test]
fn a_subfolder_is_a_namespace_whether_new_renamed_or_deleted() {
    let host = Home::new().serve();
    host.write("playbooks/sales/greet.yml", saying("greet", "one"));
    await_answer(&host, "greet", "one");
    rename(&host, "sales", "support");
    assert_eq!(column(&host.await_facts("Fact.Playbook.Deployed", 2), "/namespace"), ["sales", "support"]);
    host.write("playbooks/support/greet.yml", saying("greet", "two"));
    await_answer(&host, "greet", "two");
    fs::remove_dir_all(host.path("playbooks/support")).unwrap();
    assert_eq!(column(&host.await_facts("Fact.Playbook.Removed", 2), "/namespace"), ["sales", "support"]);
    host.post("greet", json!({})).expect(404);
}

#[test]
fn temporary_files_are_ignored_and_a_renamed_file_keeps_its_playbook() {
    let host = Home::new().playbook(&saying("greet", "one")).serve();
    for file in
        [".greet.yaml.swp", "greet.yaml~", "#greet.yaml#", ".#greet.yaml", "._greet.yaml", "greet.yaml.tmp", "4913"]
    {
        host.write(&format!("playbooks/{file}"), "name: [");
    }
    rename(&host, "greet.yaml", "moved.yaml");
    let facts = host.await_facts("Fact.Playbook.*", 2);
    assert_eq!(column(&facts, "/data/file"), ["greet.yaml", "moved.yaml"]);
    assert_eq!(column(&facts, "/data/version"), ["1", "2"]);
}

#[test]
fn of_two_files_with_one_name_the_first_serves_until_it_is_deleted() {
    let home = Home::new().write("playbooks/a.yaml", saying("greet", "a"));
    let host = home.write("playbooks/b.yaml", saying("greet", "b")).serve();
    assert_eq!(host.post("greet", json!({})).text, "a");
    assert_mentions(&host.await_facts("Fact.Playbook.Rejected", 1)[0]["data"].to_string(), &["a.yaml", "b.yaml"]);
    fs::remove_file(host.path("playbooks/a.yaml")).unwrap();
    await_answer(&host, "greet", "b");
    assert!(host.facts("Fact.Playbook.Removed").is_empty());
}

#[test]
fn a_new_name_in_a_file_replaces_its_playbook_only_if_it_is_accepted() {
    let host = Home::new().playbook(&saying("greet", "one")).playbook(&saying("other", "other")).serve();
    let reserved = "name: put-secret\ntool: {}\nsteps: [{id: a, run: data.set}]";
    for (count, refused) in (1..).zip([&saying("other", "two"), reserved, &saying("new", "'${nothing}'")]) {
        host.write("playbooks/greet.yaml", refused);
        host.await_facts("Fact.Playbook.Rejected", count);
        assert_eq!(host.post("greet", json!({})).text, "one", "{refused}");
    }
    host.write("playbooks/greet.yaml", saying("new", "two"));
    await_answer(&host, "new", "two");
    host.post("greet", json!({})).expect(404);
}

#[test]
fn an_edit_of_a_linked_file_is_loaded() {
    let home = Home::new().write("checkout/greet.yaml", saying("greet", "one"));
    std::os::unix::fs::symlink(home.path("checkout/greet.yaml"), home.path("playbooks/greet.yaml")).unwrap();
    let host = home.serve();
    for word in ["two", "three", "four"] {
        host.write("checkout/greet.yaml", saying("greet", word));
        await_answer(&host, "greet", word);
    }
}

#[test]
fn what_changed_while_the_host_was_down_is_recorded_before_boot() {
    let home = Home::new().playbook(&saying("edited", "one")).playbook(&echo("deleted")).serve().stop();
    let before = home.facts("*").len();
    fs::remove_file(home.path("playbooks/deleted.yaml")).unwrap();
    let host = home.playbook(&saying("edited", "two")).settings("[limits]\nqueue = 9").serve();
    assert_eq!(host.post("edited", json!({})).text, "two");
    let facts = &host.facts("*")[before..][..4];
    let types = ["Fact.Config.Reloaded", "Fact.Playbook.Removed", "Fact.Playbook.Deployed", "Fact.System.Boot"];
    assert_eq!(column(facts, "/type"), types);
    assert_eq!(facts[0]["data"]["changed"], json!(["limits.queue"]));
}

#[test]
fn tools_change_with_no_restart_and_a_bad_edit_keeps_the_last_good_settings() {
    let host = Home::new().playbook(&echo("first")).playbook(&echo("second")).settings(&tool("first", "", &[])).serve();
    let (mcp, reloads) = (host.mcp(Revision::Stateless), host.facts("Fact.Config.Reloaded").len());
    host.settings(&tool("second", "", &[]));
    assert_eq!(host.await_facts("Fact.Config.Reloaded", reloads + 1)[reloads]["data"]["changed"], json!(["mcp.tools"]));
    let edits = [
        ("[mcp", "line 5"),
        ("[mcp]\nenabeld = true", "did you mean `enabled`"),
        ("[mcp]\nenabled =\u{a0}true", "non-breaking space"),
        ("```", "Markdown fence"),
    ];
    for (count, (edit, cause)) in (1..).zip(edits) {
        host.settings(edit);
        assert_mentions(&host.await_facts("Fact.Config.Rejected", count)[count - 1]["data"].to_string(), &[cause]);
    }
    assert_eq!(mcp.tool_names(), ["second"]);
    assert_eq!(mcp.call("second", json!({"a": 1})).json(), json!({"a": 1}));

    host.playbook("name: third\ntool: {}\nsteps: [{id: a, run: data.set, with: {n: 3}}]");
    eventually("the new tool", || (mcp.tool_names() == ["second", "third"]).then_some(()));
    assert_eq!(mcp.call("third", json!({})).json(), json!({"n": 3}));
}

#[test]
fn a_playbook_from_a_file_is_changed_only_through_that_file() {
    let refuses = |home: &Home| {
        home.on_yaml("deploy", saying("greet", "two"), &[]).expect(1).mentions(&["playbooks/greet.yaml"]);
        for command in ["remove", "rollback"] {
            home.cli(&[command, "greet"]).expect(1).mentions(&["playbooks/greet.yaml"]);
        }
    };
    let home = Home::new().playbook(&saying("greet", "one"));
    refuses(&home);
    let host = home.serve();
    refuses(&host);
    assert_eq!(host.post("greet", json!({})).text, "one");
}
