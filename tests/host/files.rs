//! The file verbs, and the edge of the workspace.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// Has a route for each file verb, which takes the verb's arguments and replies with its output or error.
fn serve(home: Home) -> Host {
    let write = ", content: '${trigger.body.content}', append: '${trigger.body.append | default(false)}'";
    let encoding = r#", encoding: '${trigger.body.encoding | default("text")}'"#;
    for (verb, more) in [("read", encoding), ("write", &format!("{write}{encoding}")), ("list", "")] {
        let steps = format!(
            "
  - {{id: act, run: file.{verb}, on_error: continue, with: {{path: '${{trigger.body.path}}'{more}}}}}
  - {{id: reply, run: http.reply, with: {{body: '${{prev}}'}}}}"
        );
        home.playbook(&on_route(verb, &steps));
    }
    home.serve()
}

#[track_caller]
fn ask(host: &Host, verb: &str, with: Value) -> Value {
    host.post(verb, with).expect(200).json()
}

#[track_caller]
fn assert_refused(host: &Host, verb: &str, path: &str, kind: &str, cause: &str) {
    for append in [false, true] {
        let answer = ask(host, verb, json!({"path": path, "content": "changed", "append": append}));
        assert_eq!(answer["error"]["kind"], kind, "{verb} {path}: {answer}");
        assert_mentions(answer["error"]["message"].as_str().unwrap(), &[cause]);
    }
}

#[test]
fn files_are_written_appended_read_and_listed() {
    let host = serve(Home::new());
    assert_eq!(ask(&host, "write", json!({"path": "a/b/é x.txt", "content": "one\n"}))["bytes"], 4);
    ask(&host, "write", json!({"path": "a/b/é x.txt", "content": "${two}\r\n", "append": true}));
    assert_eq!(ask(&host, "read", json!({"path": "./a/b/é x.txt"})), json!({"content": "one\n${two}\r\n"}));
    ask(&host, "write", json!({"path": "a/order.json", "content": {"id": 8202522731445525542_u64}}));
    assert_eq!(host.read("workspace/a/order.json"), r#"{"id":8202522731445525542}"#);
    ask(&host, "write", json!({"path": "top", "content": 1, "append": true}));
    assert_eq!(ask(&host, "list", json!({"path": "a/"})), json!({"files": ["a/order.json"], "folders": ["a/b"]}));
    assert_eq!(ask(&host, "list", json!({"path": "."})), json!({"files": ["top"], "folders": ["a"]}));
    assert_refused(&host, "read", "missing.txt", "file", "missing.txt");
    assert_refused(&host, "read", "a", "file", "folder");
    for folder in ["a", "new/", ""] {
        assert_refused(&host, "write", folder, "file", "folder");
    }

    let started = host.facts("Fact.Step.Started");
    assert_eq!(column(&started[..2], "/data/repeatable"), ["true", "false"]);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_links_and_a_reader_keeps_the_old_content() {
    let host = serve(Home::new().write("workspace/real/key", "old"));
    let (real, link) = (host.path("workspace/real/key"), host.path("workspace/link"));
    fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real/key", &link).unwrap();
    let reader = fs::File::open(&real).unwrap();
    ask(&host, "write", json!({"path": "link", "content": "new"}));
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old");
    assert_eq!(host.read("workspace/real/key"), "new");
    assert!(link.is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(host.path("workspace/real")).unwrap().count(), 1);
}

#[test]
fn byte_order_marks_go_and_other_bytes_need_base64() {
    let host = serve(Home::new().write("workspace/8", "\u{feff}é").write("workspace/16", [0xff, 0xfe, 0xe9, 0]));
    for path in [8, 16] {
        assert_eq!(ask(&host, "read", json!({"path": path}))["content"], "é");
    }
    ask(&host, "write", json!({"path": "raw", "content": "AP+A\n", "encoding": "base64"}));
    assert_eq!(fs::read(host.path("workspace/raw")).unwrap(), [0, 0xff, 0x80]);
    assert_refused(&host, "read", "raw", "file", "encoding: base64");
    assert_eq!(ask(&host, "read", json!({"path": "raw", "encoding": "base64"}))["content"], "AP+A");
}

#[test]
fn no_path_leaves_the_workspace() {
    let host = serve(Home::new().write("outside/kept", "private"));
    let outside = host.path("outside/kept");
    symlink("../outside", host.path("workspace/up")).unwrap();
    symlink(&outside, host.path("workspace/absolute")).unwrap();
    symlink("../outside/new", host.path("workspace/dangling")).unwrap();
    let paths = ["../outside/kept", "a/../../outside/kept", "up", "up/kept", "up/new/deep", "absolute", "dangling"];
    for path in paths.into_iter().chain(outside.to_str()) {
        for verb in ["read", "write", "list"] {
            assert_refused(&host, verb, path, "denied", "outside the workspace");
        }
    }
    assert_refused(&host, "write", "a\0b", "denied", "NUL");
    assert_eq!(ask(&host, "list", json!({"path": ""})), json!({"files": [], "folders": []}));
    assert_eq!(host.read("outside/kept"), "private");
    assert_eq!(fs::read_dir(host.path("outside")).unwrap().count(), 1);

    let climbs = "name: up\nsteps:\n  - {id: a, run: file.read, with: {path: ../facts.db}}";
    host.on_yaml("check", climbs, &[]).expect(1).mentions(&["steps[0]", "with.path", "outside the workspace"]);
}

#[test]
fn pipes_and_huge_files_are_refused_at_once() {
    let host = serve(Home::new());
    assert!(Command::new("mkfifo").arg(host.path("workspace/pipe")).status().unwrap().success());
    fs::File::create(host.path("workspace/huge")).unwrap().set_len(1 << 36).unwrap();
    assert_refused(&host, "read", "pipe", "file", "not a regular file");
    assert_refused(&host, "write", "pipe", "file", "not a regular file");
    assert_refused(&host, "list", "pipe", "file", "cannot list");
    assert_refused(&host, "read", "huge", "limit", "limits.output_bytes");
}

#[test]
fn a_run_in_the_folder_above_the_home_cannot_reach_the_hosts_files() {
    let home = Home::new().write("workspace/shared", "fine");
    symlink("home/secrets", home.path("../keys")).unwrap();
    let step =
        |verb: &str, with: &str| format!("name: look\nsteps:\n  - {{id: a, run: file.{verb}, with: {{{with}}}}}");
    for (verb, with) in [
        ("read", "path: home/secrets/ingest.token"),
        ("read", "path: keys/ingest.token"),
        ("read", "path: ./home/facts.db-wal"),
        ("list", "path: home/secrets"),
        ("write", "path: home/facts.db, content: x"),
        ("write", "path: home/playbooks/new/x.yaml, content: x"),
    ] {
        home.on_yaml("run", step(verb, with), &[]).expect(1).mentions(&["home's own files"]);
    }
    assert_eq!(home.outputs(&step("read", "path: home/workspace/shared"), &[])["a"]["content"], "fine");
    home.outputs(&step("write", "path: here.txt, content: x"), &[]);
    assert_eq!(home.read("../here.txt"), "x");
}
