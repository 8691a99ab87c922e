//! `shell.run`: values stay values, and no process is left.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// Text that would do something if a shell read it.
pub const AWKWARD: &str = "-n a'b\"c; touch made $(touch made) `touch made` \\n\\c %s * $HOME ${x}\n é";

/// The block of docs/systems.md that holds `part`.
pub fn manual(language: &str, part: &str) -> &'static str {
    let mut blocks =
        include_str!("../../docs/systems.md").split("```").filter_map(|block| block.strip_prefix(language));
    blocks.find(|block| block.contains(part)).unwrap()
}

fn playbook(keys: &str) -> String {
    format!("name: sh\nsteps:\n  - {{id: a, run: shell.run, {keys}}}")
}

#[track_caller]
fn failure(home: &Home, keys: &str) -> Value {
    home.on_yaml("run", playbook(keys), &["--json"]).expect(1).json()["error"].clone()
}

/// Starts a run of `script`, which writes process ids to the file `pids`.
fn start(script: &str, keys: &str) -> Host {
    let steps = format!("\n  - {{id: a, run: shell.run, {keys} with: {{command: {}}}}}", json!(script));
    let host = Home::new().playbook(&on_route("go", &steps)).serve();
    host.post("go", json!({})).expect(202);
    host
}

/// The process ids in a file, once it has a whole line.
pub fn await_pids(file: &Path) -> Vec<String> {
    let text = eventually("process ids", || fs::read_to_string(file).ok().filter(|text| text.ends_with('\n')));
    text.split_whitespace().map(String::from).collect()
}

/// The fields of `/proc/PID/stat` from the state on, if there is such a process.
fn status(pid: &str) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').map(String::from).collect())
}

/// Allows a zombie, which is for process 1 to reap.
pub fn await_dead(pids: &[String]) {
    eventually("processes to end", || pids.iter().filter_map(|pid| status(pid)).all(|of| of[0] == "Z").then_some(()));
}

fn await_nothing_left(host: &Host) {
    let (pids, parent) = (await_pids(&host.path("workspace/pids")), host.process.0.id().to_string());
    eventually("processes and zombies to go", || {
        let mut all = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        (!all.any(|pid| pids.contains(&pid) || status(&pid).is_some_and(|of| of[1] == parent))).then_some(())
    });
}

#[test]
fn values_reach_a_command_as_they_are() {
    let yaml = r#"
name: values
steps:
  - {id: argv, run: shell.run, with: {argv: [printf, '%s|', '${trigger.body.text}', 7, '']}}
  - {id: env, run: shell.run, with: {command: 'printf %s "$TEXT" >&2', env: {TEXT: '${trigger.body.text}'}}}
  - {id: stdin, run: shell.run, with: {argv: [cat], stdin: '${trigger.body.text}'}}
  - {id: json, run: shell.run, with: {argv: [cat], stdin: {a: [1]}}}
  - {id: large, run: shell.run, with: {command: 'cat; echo', stdin: '${"x" * 300000}'}}
  - {id: unread, run: shell.run, with: {argv: ['true'], stdin: '${"x" * 300000}'}}
  - {id: bytes, run: shell.run, with: {command: 'printf "a\377"; cat'}}"#;
    let home = Home::new();
    let outputs = home.outputs(yaml, &["--input", &json!({"text": AWKWARD}).to_string()]);
    assert_eq!(outputs["argv"], json!({"code": 0, "stdout": format!("{AWKWARD}|7||"), "stderr": ""}));
    assert_eq!(outputs["env"]["stderr"], AWKWARD);
    assert_eq!(outputs["stdin"]["stdout"], AWKWARD);
    assert_eq!(outputs["json"]["stdout"], r#"{"a":[1]}"#);
    assert_eq!(outputs["large"]["stdout"].as_str().unwrap().len(), 300_001);
    assert_eq!(outputs["bytes"]["stdout"], "a\u{fffd}");
    assert!(!home.path("../made").exists());
}

#[test]
fn a_command_gets_a_cleared_environment_and_its_secrets_are_masked() {
    let home = Home::new();
    home.put_secret("TOKEN", "hunter2-hunter2").expect(0);
    let outputs = home.outputs(&playbook("with: {argv: [env], env: {GIVEN: '${secret.TOKEN}'}}"), &[]);
    let lines = outputs["a"]["stdout"].as_str().unwrap().lines();
    let mut names: Vec<_> = lines.map(|line| line.split_once('=').unwrap().0).collect();
    names.sort();
    assert_eq!(names, ["FACTLINE_PROCESS", "GIVEN", "HOME", "LANG", "PATH"]);
    failure(&home, "with: {command: 'echo $GIVEN >&2; false', env: {GIVEN: '${secret.TOKEN}'}}");
    home.assert_no_trace_of("hunter2");
}

#[test]
fn an_exit_code_fails_the_step_unless_it_is_accepted() {
    let home = Home::new();
    for (with, parts) in [
        ("{command: 'seq 5000 >&2; echo no space >&2; exit 3'}", ["exit", "code 3", "no space"]),
        ("{command: 'kill -9 $$'}", ["exit", "signal 9", "ended"]),
        ("{argv: [no-such-program]}", ["exit", "no-such-program", "install it"]),
        ("{argv: [echo, \"a\\0b\"]}", ["arguments", "with.argv", "NUL"]),
    ] {
        assert_mentions(&failure(&home, &format!("with: {with}")).to_string(), &parts);
    }
    assert_eq!(home.outputs(&playbook("with: {command: 'exit 3', accept_codes: [3]}"), &[])["a"]["code"], 3);
}

#[test]
fn the_manuals_command_runs() {
    let input = json!({"word": "-a", "text": "-a\nb\nc-a\n"}).to_string();
    assert_eq!(Home::new().outputs(manual("yaml", "shell.run"), &["--input", &input])["count"]["stdout"], "2\n");
}

#[test]
fn mistakes_in_a_command_are_found_at_deploy() {
    let home = Home::new();
    for (with, part) in [
        ("{command: 'echo ${trigger.body.name}'}", "`env`"),
        ("{command: ls, argv: [ls]}", "either"),
        ("{argv: []}", "either"),
        ("{}", "either"),
        ("{command: ls, env: {'A=B': x}}", "variable's name"),
    ] {
        home.on_yaml("check", playbook(&format!("with: {with}")), &[]).expect(1).mentions(&["steps[0]", part]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_timeout_leaves_no_process_and_no_zombie() {
    let host = start("sleep 600 & echo $$ $! > pids; wait", "timeout: 1s,");
    assert_eq!(host.await_facts("Fact.Run.Failed", 1)[0]["data"]["kind"], "timeout");
    await_nothing_left(&host);
}

#[test]
#[cfg(target_os = "linux")]
fn a_cancel_also_ends_processes_that_ignore_signals_or_left_the_group() {
    let host = start("trap '' TERM; setsid sh -c 'sleep 600 & echo $PPID $$ $! > pids; wait' & wait", "");
    await_pids(&host.path("workspace/pids"));
    host.cli(&["cancel", &host.await_run("running")]).expect(0);
    await_nothing_left(&host);
}

#[test]
#[cfg(target_os = "linux")]
fn endless_output_fails_the_step_and_leaves_nothing() {
    for script in ["echo $$ > pids; yes", "echo $$ > pids; yes >&2"] {
        let host = start(script, "");
        assert_eq!(host.await_facts("Fact.Run.Failed", 1)[0]["data"]["kind"], "limit");
        await_nothing_left(&host);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_ends_takes_its_background_children_along() {
    let host = start("sleep 600 & echo $! > pids; echo done", "");
    assert_eq!(host.await_facts("Fact.Step.Completed", 1)[0]["data"]["output"]["stdout"], "done\n");
    await_nothing_left(&host);
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_host_takes_its_commands_along_and_the_run_is_interrupted() {
    // Its input ends only once the host has finished starting it.
    let host = start("cat; sleep 600 & echo $$ $! > pids; wait", "");
    let (pids, home) = (await_pids(&host.path("workspace/pids")), Home::clone(&host));
    drop(host);
    await_dead(&pids);
    assert_eq!(home.serve().await_facts("Fact.Run.Failed", 1)[0]["data"]["kind"], "interrupted");
}
