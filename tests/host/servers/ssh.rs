//! `ssh.run` on a real OpenSSH server.

use std::fs;

use serde_json::{Value, json};

use super::exported;
use crate::shell::{AWKWARD, await_dead, await_pids};
use crate::support::*;

pub fn key(name: &str) -> String {
    fs::read_to_string(format!("{}/{name}", exported("TEST_SSH_KEYS"))).unwrap()
}

/// The server as `[ssh.web]`, which signs in with the secret `DEPLOY_KEY`.
pub fn settings(pinned: &str) -> String {
    let (port, host_key) = (exported("TEST_SSH_PORT"), json!(key(pinned)));
    format!("[ssh.web]\nhost = '127.0.0.1'\nport = {port}\nkey = '${{secret.DEPLOY_KEY}}'\nhost_key = {host_key}\n")
}

fn with_key(home: Home, key: &str) -> Home {
    home.put_secret("DEPLOY_KEY", key).expect(0);
    home
}

fn home() -> Home {
    // As it would be pasted on Windows.
    with_key(Home::new().settings(&settings("host.pub")), key("client").replace('\n', "\r\n").trim())
}

fn playbook(with: &str) -> String {
    format!("name: remote\nsteps:\n  - {{id: a, run: ssh.run, with: {{host: web, {with}}}}}")
}

#[track_caller]
fn failure(home: &Home, with: &str) -> String {
    home.on_yaml("run", playbook(with), &["--json"]).expect(1).json()["error"].to_string()
}

/// Starts a run of `script`, which writes process ids to `$PIDS`, and gives those.
fn start(script: &str, keys: &str) -> (Host, Vec<String>) {
    let home = home();
    let env = json!({"PIDS": home.path("pids"), "TOKEN": "${secret.TOKEN}"});
    let with = json!({"host": "web", "command": script, "env": env, "stdin": "${secret.TOKEN}"});
    let steps = format!("\n  - {{id: a, run: ssh.run, {keys} with: {with}}}");
    home.put_secret("TOKEN", "hunter2-over-ssh").expect(0);
    let host = home.playbook(&on_route("go", &steps)).serve();
    host.post("go", json!({})).expect(202);
    let pids = await_pids(&host.path("pids"));
    (host, pids)
}

fn scratch_files(home: &Home) -> usize {
    let names = fs::read_dir(home.path("secrets")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().ends_with("tmp")).count()
}

const SLEEPS: &str = r#"trap '' HUP TERM; sleep 600 & echo $$ $! > "$PIDS"; wait"#;

#[test]
#[ignore = "needs tests/servers/run"]
fn values_reach_the_remote_command_as_they_are() {
    let yaml = r#"
name: values
steps:
  - {id: argv, run: ssh.run, with: {host: web, argv: [printf, '%s|', '${trigger.body.text}', 7, '']}}
  - id: env
    needs: []
    run: ssh.run
    with: {host: web, command: 'cat; printf %s "$code" >&2', env: {code: '${trigger.body.text}'}}
  - {id: stdin, needs: [], run: ssh.run, with: {host: web, argv: [cat], stdin: '${trigger.body.raw}'}}
  - {id: large, needs: [], run: ssh.run, with: {host: web, argv: [wc, -c], stdin: '${"x" * 300000}'}}"#;
    let (home, raw) = (home(), format!("{AWKWARD}\u{0}7\\0101\n}}\n\n"));
    let outputs = home.outputs(yaml, &["--input", &json!({"text": AWKWARD, "raw": raw}).to_string()]);
    assert_eq!(outputs["argv"], json!({"code": 0, "stdout": format!("{AWKWARD}|7||"), "stderr": ""}));
    assert_eq!(outputs["env"], json!({"code": 0, "stdout": "", "stderr": AWKWARD}));
    assert_eq!(outputs["stdin"]["stdout"], raw);
    assert_eq!(outputs["large"]["stdout"], "300000\n");
    assert_eq!(scratch_files(&home), 0);
    home.assert_no_trace_of(key("client").lines().nth(2).unwrap());
}

#[test]
#[ignore = "needs tests/servers/run"]
fn a_commands_failure_is_told_from_the_connections() {
    let home = home();
    assert_mentions(&failure(&home, "command: 'echo no space >&2; exit 3'"), &["exit", "code 3: no space"]);
    assert_mentions(&failure(&home, "argv: [no-such-program]"), &["exit", "code 127"]);
    assert_mentions(&failure(&home, "argv: ['yes']"), &["limit", "printed more than"]);
    let accepts = "command: 'echo mine >&2; exit 255', accept_codes: [255]";
    assert_eq!(home.outputs(&playbook(accepts), &[])["a"], json!({"code": 255, "stdout": "", "stderr": "mine\n"}));
    assert_mentions(&failure(&with_key(home.clone(), &key("stranger")), accepts), &["network", "Permission denied"]);
    assert_mentions(&failure(&with_key(home.clone(), &key("client.pub")), accepts), &["not a private key"]);
}

#[test]
#[ignore = "needs tests/servers/run"]
fn only_the_pinned_server_is_trusted_and_the_settings_reload() {
    let steps = "
  - {id: a, run: ssh.run, on_error: continue, with: {host: web, argv: [echo, hello]}}
  - {id: reply, run: http.reply, with: {body: '${prev}'}}";
    let host = home().settings(&settings("stranger.pub")).playbook(&on_route("go", steps)).serve();
    let error: Value = host.post("go", json!({})).json()["error"].take();
    assert_mentions(&error.to_string(), &["denied", "ssh.web.host_key"]);

    let from_file = settings("host.pub").replace("key = '${secret.DEPLOY_KEY}'", "key_file = 'my %d key'");
    let reloads = host.facts("Fact.Config.Reloaded").len();
    host.write("my %d key", key("client")).settings(&from_file).await_facts("Fact.Config.Reloaded", reloads + 1);
    assert_eq!(host.post("go", json!({})).json()["stdout"], "hello\n");
}

#[test]
#[ignore = "needs tests/servers/run"]
fn a_timeout_ends_the_remote_command() {
    let (host, pids) = start(SLEEPS, "timeout: 5s,");
    assert_eq!(host.await_facts("Fact.Run.Failed", 1)[0]["data"]["kind"], "timeout");
    await_dead(&pids);
}

#[test]
#[ignore = "needs tests/servers/run"]
fn no_command_line_shows_a_secret_and_a_killed_host_leaves_nothing() {
    let (host, pids) = start(SLEEPS, "");
    let mut family = vec![host.process.0.id().to_string()];
    let mut lines = String::new();
    // The remote shell, and so all that it started.
    let status = fs::read_to_string(format!("/proc/{}/stat", pids[0])).unwrap();
    family.extend(status.split(' ').nth(5).map(String::from));
    while let Some(pid) = family.pop() {
        lines += &fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            family.extend(children.split_whitespace().map(String::from));
        }
    }
    assert_mentions(&lines, &["BatchMode", "sleep 600"]);
    assert!(!lines.contains("hunter2"));

    let home = Home::clone(&host);
    drop(host);
    await_dead(&pids);
    home.outputs(&playbook("argv: ['true']"), &[]);
    assert_eq!(scratch_files(&home), 0);
}

#[test]
#[ignore = "needs tests/servers/run"]
fn a_remote_command_that_ends_takes_its_background_children_along() {
    let (host, pids) = start(r#"sleep 600 & echo $! > "$PIDS""#, "");
    host.await_run("completed");
    await_dead(&pids);
}

#[test]
fn a_server_needs_a_key_and_a_pinned_host_key() {
    let home = Home::new();
    for (table, part) in [
        ("host = 'web'\nkey_file = 'k'", "must pin"),
        ("host = 'web'\nkey_file = 'k'\nhost_key = 'SHA256:abc'", "must pin"),
        ("host = 'web'\nkey = '/keys/web'", "key_file"),
        ("host = '-oProxyCommand=x'", "`host` is a name"),
    ] {
        home.settings(&format!("[ssh.web]\n{table}")).cli(&["init"]).expect(1).mentions(&["ssh.web", part]);
    }
    assert_mentions(&failure(&home.settings(""), "argv: [ls]"), &["no [ssh.web]"]);
}
