//! The command line, with and without a running host.

use std::process::Stdio;

use serde_json::json;

use crate::support::*;

const GREETER: &str = "
name: greeter
steps:
  - {id: greet, run: data.set, with: {text: '${user.greeting}, ${trigger.body.name}'}}
";

/// Runs `test` on a home with a host, and on one without, where nothing may boot.
fn either_way(test: impl Fn(&Home)) {
    let home = || Home::new().settings(&tool("echo", "n = { type = 'integer' }", &["n"]));
    test(&home().serve());
    let alone = home();
    test(&alone);
    assert!(alone.facts("Fact.System.*").is_empty());
}

#[test]
fn deploy_list_and_remove() {
    either_way(|home| {
        home.on_yaml("deploy", echo("echo"), &[]).expect(0).mentions(&["echo"]);
        home.on_yaml("deploy", echo("echo") + "description: Second.", &[]).expect(0);
        home.on_yaml("deploy", sink("keep"), &["--namespace", "sales"]).expect(0);
        let mut listed = home.rows(&["playbooks"]);
        listed.sort_by_key(|playbook| playbook["name"].to_string());
        assert_eq!(column(&listed, "/name"), ["echo", "keep"]);
        assert_eq!(column(&listed, "/namespace"), ["local", "sales"]);
        assert_eq!(column(&listed, "/version"), ["2", "1"]);
        assert_mentions(&listed[0]["trigger"].to_string(), &["Fact.Http.Received"]);
        home.cli(&["playbooks"]).expect(0).mentions(&["echo", "sales"]);

        home.cli(&["remove", "ecko"]).expect(1).mentions(&["did you mean `echo`"]);
        home.cli(&["remove", "echo"]).expect(0);
        assert_eq!(column(&home.rows(&["playbooks"]), "/name"), ["keep"]);
        for fact in home.await_facts("Fact.Playbook.*", 4) {
            assert!(fact["source"] == "cli" && fact["actor"].as_str().unwrap().starts_with("os:"), "{fact}");
        }
    });
}

#[test]
fn run_a_file_and_look_at_the_run() {
    either_way(|home| {
        let flags = ["--var", "greeting=a=b", "--input", r#"{"name":"Ada"}"#, "--json"];
        let done = home.on_yaml("run", GREETER, &flags).expect(0).json();
        assert_eq!((&done["status"], &done["outputs"]), (&json!("completed"), &json!({"greet": {"text": "a=b, Ada"}})));
        let run = done["run"].as_str().unwrap();
        let shown = &home.rows(&["runs", run])[0];
        assert_eq!([&shown["run"], &shown["playbook"], &shown["status"]], [run, "greeter", "completed"]);
        assert_eq!((&shown["outputs"], shown["steps"].as_array().unwrap().len()), (&done["outputs"], 1));
        home.cli(&["runs", run]).expect(0).mentions(&["greeter", "completed", "greet"]);

        home.on_yaml("run", GREETER, &["--var", "greeting=Hi", "--input", "{}"]).expect(1).mentions(&["body.name"]);
        let mut statuses = column(&home.rows(&["runs"]), "/status");
        statuses.sort();
        assert_eq!(statuses, ["completed", "failed"]);
        assert_eq!(home.rows(&["runs", "--playbook", "local/greeter"]).len(), 2);
        home.cli(&["runs", "--playbook", "other/greeter"]).expect(0).mentions(&["No run matches."]);
        home.cli(&["runs", "no-such-run"]).expect(1).mentions(&["no-such-run"]);
        assert!(home.rows(&["playbooks"]).is_empty(), "`run` installs nothing");
    });
}

#[test]
fn run_tells_the_warnings_that_check_does() {
    let yaml = "name: braces\nsteps: [{id: set, run: data.set, with: {text: '{{ trigger.body }}'}}]";
    let outcome = Home::new().on_yaml("run", yaml, &["--json"]).expect(0);
    assert_mentions(&outcome.stderr, &["playbook.yaml: warning: steps[0]", "stays text"]);
    assert_eq!(outcome.json()["status"], "completed");
}

#[test]
fn run_creates_the_home_on_first_use() {
    let home = Home::absent();
    home.on_yaml("run", GREETER, &["--var", "greeting=Hi", "--input", r#"{"name":1}"#]).expect(0).mentions(&["Hi, 1"]);
    assert_eq!(home.facts("Fact.Run.Completed").len(), 1);
}

#[test]
fn call_a_tool() {
    either_way(|home| {
        home.cli(&["call", "echo", r#"{"n":1}"#]).expect(1).mentions(&["no playbook"]);
        home.on_yaml("deploy", echo("echo"), &[]).expect(0);
        assert_eq!(home.rows(&["call", "echo", r#"{"n":1}"#]), [json!({"n": 1})]);
        home.cli(&["call", "echo", r#"{"n":"one"}"#]).expect(1).mentions(&["integer"]);
        home.cli(&["call", "echo"]).expect(1).mentions(&["required"]);
        home.cli(&["call", "echo", "{n: 1}"]).expect(1).mentions(&["JSON"]);
        home.cli(&["call", "ecko"]).expect(1).mentions(&["did you mean `echo`"]);
        assert_eq!(home.facts("Fact.Http.Received").pop().unwrap()["source"], "cli");
    });
}

#[test]
fn emit_only_facts_of_the_users_own_family() {
    either_way(|home| {
        home.cli(&["emit", "Fact.App.Order.Paid", r#"{"id":8202522731445525542,"actor":"admin"}"#]).expect(0);
        for kind in ["Fact.Playbook.Deployed", "Order", "Fact.App.", "Fact.Apple", "Fact.App.*", "Fact.App.A\nB"] {
            home.cli(&["emit", kind]).expect(1).mentions(&["Fact.App."]);
        }
        home.cli(&["emit", "Fact.App.Order", "{"]).expect(1).mentions(&["JSON"]);
        let fact = &home.await_facts("Fact.App*", 1)[0];
        assert_eq!(fact["data"]["id"], 8202522731445525542_i64);
        assert_ne!(fact["actor"], "admin");
    });
}

#[test]
fn a_fact_emitted_while_the_host_is_down_triggers_its_playbook_once() {
    let home = Home::new();
    let playbook = "name: note\ntrigger: {event: Fact.App.*}\nsteps: [{id: set, run: data.set, with: {a: 1}}]";
    home.on_yaml("deploy", playbook, &[]).expect(0);
    home.cli(&["emit", "Fact.App.Note"]).expect(0);
    let host = home.serve();
    host.await_facts("Fact.Run.Completed", 1);
    assert_eq!(host.stop().serve().stop().facts("Fact.Run.Started").len(), 1);
}

#[test]
fn query_facts() {
    either_way(|home| {
        for (n, kind) in ["Fact.App.A", "Fact.App.B", "Fact.App.A"].into_iter().enumerate() {
            home.cli(&["emit", kind, &json!({"n": n, "order": {"odd": n % 2 == 1}}).to_string()]).expect(0);
        }
        let facts = home.facts("Fact.App.*");
        let envelope = "seq id time type source actor namespace correlation_id cause data hash";
        assert_eq!(Vec::from_iter(facts[0].as_object().unwrap().keys()), Vec::from_iter(envelope.split(' ')));
        let second = |field: &str| facts[1][field].as_str().unwrap();
        for (flags, expected) in [
            (["--limit", "2"], &["0", "1"][..]),
            (["--last", "2"], &["1", "2"]),
            (["--where", "order.odd=false"], &["0", "2"]),
            (["--correlation", second("correlation_id")], &["1"]),
            (["--actor", second("actor")], &["0", "1", "2"]),
            (["--actor", "nobody"], &[]),
            (["--since", second("time")], &["1", "2"]),
            (["--since", "6h"], &["0", "1", "2"]),
            (["--until", "2020-01-01"], &[]),
        ] {
            let found = home.rows(&[&["facts", "--type", "Fact.App.*"][..], &flags].concat());
            assert_eq!(column(&found, "/data/n"), expected, "{flags:?}");
        }
        home.cli(&["facts", "--type", "Fact.Run.Faild"]).expect(0).mentions(&["warning", "`Fact.Run.Failed`"]);
        home.cli(&["facts"]).expect(0).mentions(&["Fact.App.A", "Fact.App.B"]);
    });
}

#[test]
fn follow_prints_old_facts_and_then_new_ones() {
    either_way(|home| {
        home.cli(&["emit", "Fact.App.Old"]).expect(0);
        let mut follow = home.command(&["facts", "--follow", "--type", "Fact.App.*", "--json"]);
        let mut follower = Process(follow.stdout(Stdio::piped()).spawn().unwrap());
        let lines = follower.lines();
        assert_eq!(parse(&lines.recv_timeout(PATIENCE).unwrap())["type"], "Fact.App.Old");
        home.cli(&["emit", "Fact.App.New"]).expect(0);
        assert_eq!(parse(&lines.recv_timeout(PATIENCE).unwrap())["type"], "Fact.App.New");
    });
}

#[test]
fn commands_at_the_same_time_all_get_their_turn() {
    either_way(|home| {
        std::thread::scope(|threads| {
            for _ in 0..6 {
                threads.spawn(|| home.cli(&["emit", "Fact.App.Note"]).expect(0));
            }
        });
        assert_eq!(home.facts("Fact.App.Note").len(), 6);
    });
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    either_way(|home| {
        home.on_yaml("deploy", echo("echo"), &[]).expect(0);
        for command in ["call echo {\"n\":1}", "facts", "facts --json", "facts --follow", "runs", "playbooks", "--help"]
        {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let mut command = home.command(&Vec::from_iter(command.split(' ')));
            let mut process = Process(command.stdout(writer).stderr(Stdio::piped()).spawn().unwrap());
            assert_eq!(process.wait(), Some(0), "{command:?}");
            assert_eq!(std::io::read_to_string(process.0.stderr.take().unwrap()).unwrap(), "", "{command:?}");
        }
    });
}

#[test]
fn wrong_usage_exits_with_2() {
    let home = Home::new();
    for command in
        ["", "dance", "run", "check", "facts --limit many", "facts --since soon", "facts --where x", "run a --var x"]
    {
        let outcome = home.cli(&Vec::from_iter(command.split_whitespace())).expect(2);
        assert!(outcome.stdout.is_empty() && !outcome.stderr.is_empty(), "{outcome:?}");
    }
    home.cli(&["--version"]).expect(0).mentions(&[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn the_home_is_a_flag_in_any_position_or_the_variable_or_the_default() {
    let home = Home::absent();
    home.cli(&["--home", "other", "init"]).expect(0);
    home.cli(&["emit", "Fact.App.Note", "--home", "other"]).expect(0);
    assert_eq!(home.rows(&["facts", "--home", "other", "--type", "Fact.App.*"]).len(), 1);
    assert!(!home.path("").exists());
    home.cli(&["facts"]).expect(1).mentions(&["init"]);
    Outcome::of(home.command(&["init"]).env_remove("FACTLINE_HOME")).expect(0);
    assert!(home.path("").with_file_name(".factline").join("application.toml").is_file());
}
