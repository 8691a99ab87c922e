//! One answer lists every problem with its place, and nothing is half-installed.

use serde_json::json;

use crate::support::*;

const FAULTY: &str = "
name: faulty
descripton: Five slips.
trigger: {event: Fact.Http.Recieved}
steps:
  - {id: first, run: data.sett}
  - {id: second, run: log.write, with: {message: hello, levle: info}}
  - {id: third, run: data.set, needs: [secnod]}
";

#[test]
fn every_problem_is_reported_at_once_with_its_place_and_a_suggestion() {
    let home = Home::new();
    for command in ["check", "deploy", "run"] {
        let outcome = home.on_yaml(command, FAULTY, &[]).expect(1);
        let report = outcome.stdout + &outcome.stderr;
        for (place, meant) in [
            ("descripton", "description"),
            ("trigger", "Fact.Http.Received"),
            ("steps[0]", "data.set"),
            ("steps[1]", "level"),
            ("steps[2]", "second"),
        ] {
            let hint = format!("did you mean `{meant}`");
            assert!(report.lines().any(|line| line.contains(place) && line.contains(&hint)), "{hint} in\n{report}");
        }
    }
    assert!(home.rows(&["playbooks"]).is_empty());
    assert!(home.facts("Fact.Run.*").is_empty());
}

#[test]
fn each_fault_of_a_step_is_named() {
    let home = Home::new();
    for (step, cause) in [
        ("{id: first, run: data.set}", "first"),
        ("{id: Not-Snake, run: data.set}", "Not-Snake"),
        ("{id: b}", "run"),
        ("{id: b, run: data.set, wiht: {}}", "did you mean `with`"),
        ("{id: b, run: data.set, needs: [b]}", "needs"),
        ("{id: b, run: webhook.send, with: {body: 1}}", "url"),
        ("{id: b, run: data.set, with: {a: '${1 +}'}}", "1 +"),
        ("{id: b, run: data.set, with: {a: '${never closed'}}", "closed"),
        ("{id: b, run: data.set, with: {a: '${steps.frist.a}'}}", "did you mean `first`"),
        ("{id: b, run: data.set, with: {a: '${triger.body}'}}", "did you mean `trigger`"),
        ("{id: b, run: data.set, with: {a: '${secret.KEY}'}}", "secret"),
        ("{id: b, run: data.set, if: 'prev.a > 1'}", "${"),
        ("{id: b, run: fact.emit, with: {type: Fact.Playbook.Deployed}}", "Fact.App."),
        ("{id: b, run: log.write, with: {message: '${prev.a}', level: WARN}}", "did you mean `warn`"),
        ("{id: b, run: fact.query, with: {type: Fact.Run.Complete, since: '${prev.a}'}}", "`Fact.Run.Completed`"),
        ("{id: b, run: database.query, with: {sql: 'SELECT ${prev.a}'}}", "params"),
    ] {
        let yaml = format!("name: faulty\nsteps:\n  - {{id: first, run: data.set, with: {{a: 1}}}}\n  - {step}\n");
        home.on_yaml("check", yaml, &[]).expect(1).mentions(&["steps[1]", cause]);
    }
}

#[test]
fn check_reads_every_file_and_changes_nothing() {
    let home = Home::new();
    let files = [("a.yaml", FAULTY), ("good.yaml", &echo("good")), ("b.yaml", "name: [")];
    let [a, good, b] = files.map(|(name, yaml)| home.file(name, yaml));
    home.cli(&["check", good]).expect(0);
    home.cli(&["check", a, good, b]).expect(1).mentions(&[a, b]);
    assert!(home.facts("Fact.Playbook.*").is_empty());
}

#[test]
fn a_rejected_deploy_leaves_the_last_good_version_serving() {
    let host = Home::new().serve();
    host.on_yaml("deploy", echo("echo"), &[]).expect(0);
    host.on_yaml("deploy", echo("echo").replace("http.reply", "http.replay"), &[]).expect(1);
    assert_eq!(host.post("echo", json!([1])).expect(200).json(), json!([1]));
    assert_eq!(column(&host.rows(&["playbooks"]), "/version"), ["1"]);
    let rejected = &host.await_facts("Fact.Playbook.Rejected", 1)[0]["data"];
    assert_eq!(rejected["name"], "echo");
    assert!(rejected["errors"][0].as_str().unwrap().starts_with("steps[0]"), "{rejected}");
}

#[test]
fn a_broken_file_does_not_keep_the_host_or_the_others_from_starting() {
    let home = Home::new().playbook(FAULTY).playbook(&echo("echo")).write("playbooks/binary.yml", b"\xff\xfe");
    let host = home.write("playbooks/notes.txt", "not a playbook").serve();
    host.post("echo", json!({})).expect(200);
    assert_eq!(column(&host.rows(&["playbooks"]), "/name"), ["echo"]);
    host.await_facts("Fact.Playbook.Rejected", 2);
}
