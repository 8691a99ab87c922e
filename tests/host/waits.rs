//! Runs that wait: for time, facts, people and other runs, through restarts.

use serde_json::json;

use crate::support::*;

fn crash(host: Host) -> Home {
    Home::clone(&host)
}

const APPROVAL: &str = "
  - {id: ask, run: flow.approve, with: {message: 'Ship ${trigger.body.what}?'}}
  - {id: done, run: data.set, with: {comment: '${prev.comment}'}}";

#[test]
fn an_approval_outlives_a_crash_and_counts_once() {
    let host = Home::new().playbook(&on_route("go", APPROVAL)).serve();
    host.post("go", json!({"what": "v2"})).expect(202);
    let run = host.await_run("waiting");
    assert_eq!(host.facts("Fact.Approval.Requested")[0]["data"]["message"], "Ship v2?");
    let host = crash(host).serve();
    host.cli(&["runs", &run]).expect(0).mentions(&["for approval: Ship v2?"]);
    host.cli(&["approve", &run, "--comment", "fine"]).expect(0);
    host.cli(&["reject", &run]).expect(1);
    assert_eq!(host.rows(&["runs", &host.await_run("completed")])[0]["result"], json!({"comment": "fine"}));
    let decided = host.facts("Fact.Approval.Decided");
    assert_eq!(column(&decided, "/data/approved"), ["true"]);
    assert_eq!(decided[0]["data"]["by"], decided[0]["actor"]);
}

#[test]
fn a_decision_without_a_host_takes_effect_at_its_next_start() {
    let host = Home::new().playbook(&on_route("go", APPROVAL)).serve();
    host.post("go", json!({"what": "v2"})).expect(202);
    let (run, home) = (host.await_run("waiting"), host.stop());
    home.cli(&["approve", &run]).expect(0);
    assert!(home.facts("Fact.Run.Completed").is_empty());
    assert_eq!(home.serve().await_run("completed"), run);
}

#[test]
fn a_rejection_or_a_timeout_fails_the_step_and_only_approvers_decide() {
    let asking = |name: &str, keys: &str| on_route(name, &format!("\n  - {{id: ask, run: flow.approve, {keys}}}"));
    let home = Home::new()
        .playbook(&asking("open", "with: {message: m}"))
        .playbook(&asking("late", "timeout: 20ms, with: {message: m}"));
    let host = home.playbook(&asking("closed", "with: {message: m, approvers: [release-manager]}")).serve();
    let start = |route| host.post(route, json!({})).expect(202).json()["runs"][0].as_str().unwrap().to_owned();

    let open = start("open");
    host.await_run("waiting");
    host.cli(&["reject", &open, "-m", "not today"]).expect(0);
    host.await_run("failed");
    let closed = start("closed");
    host.await_run("waiting");
    host.cli(&["approve", &closed]).expect(1).mentions(&["may not decide", "release-manager"]);
    start("late");
    let failed = host.await_facts("Fact.Run.Failed", 2);
    assert_eq!(column(&failed, "/data/kind"), ["rejected", "timeout"]);
    assert_mentions(failed[0]["data"]["error"].as_str().unwrap(), &["not today"]);
}

#[test]
fn a_sleep_keeps_its_deadline_through_a_crash() {
    let sleeping = |name: &str, span: &str| {
        on_route(name, &format!("\n  - {{id: nap, run: flow.sleep, with: {{duration: {span}}}}}"))
    };
    let host = Home::new().playbook(&sleeping("long", "7d")).playbook(&sleeping("short", "300ms")).serve();
    ["long", "short"].into_iter().for_each(|route| _ = host.post(route, json!({})).expect(202));
    host.await_facts("Fact.Step.Waiting", 2);
    let host = crash(host).serve();
    assert_eq!(column(&host.await_facts("Fact.Run.Completed", 1), "/data/playbook"), ["short"]);
    assert_eq!(host.facts("Fact.Step.Waiting").len(), 2);
    assert_eq!(column(&host.rows(&["runs", "--status", "waiting"]), "/playbook"), ["long"]);
}

const PAID: &str =
    "\n  - {id: paid, run: flow.wait, with: {event: Fact.App.Paid, filter: {order: '${trigger.body.order}'}}}";

#[test]
fn a_wait_ends_on_its_own_fact_even_one_appended_while_the_host_was_down() {
    let host = Home::new().playbook(&on_route("go", PAID)).serve();
    host.cli(&["emit", "Fact.App.Paid", r#"{"order": 1, "note": "before the run"}"#]).expect(0);
    (1..=2).for_each(|order| _ = host.post("go", json!({"order": order})).expect(202));
    host.await_facts("Fact.Step.Waiting", 2);
    let home = crash(host);
    home.cli(&["emit", "Fact.App.Paid", r#"{"order": 2, "note": "offline"}"#]).expect(0);
    let host = home.serve();
    host.cli(&["emit", "Fact.App.Paid", r#"{"order": 1, "note": "live"}"#]).expect(0);
    assert_eq!(column(&host.await_facts("Fact.Step.Completed", 2), "/data/output/note"), ["offline", "live"]);
}

#[test]
fn a_fact_that_comes_before_its_wait_still_ends_it() {
    let peer = Peer::new();
    let steps = format!("\n  - {{id: order, run: webhook.send, with: {{url: '{}'}}}}{PAID}", peer.url());
    let host = Home::new().playbook(&on_route("go", &steps)).serve();
    host.post("go", json!({"order": 7})).expect(202);
    let call = peer.accept();
    host.cli(&["emit", "Fact.App.Paid", r#"{"order": 7}"#]).expect(0);
    call.answer(200, json!({}));
    host.await_run("completed");
}

#[test]
fn waiting_twice_takes_two_facts() {
    let steps = "
  - {id: first, run: flow.wait, with: {event: Fact.App.Tick}}
  - {id: more, run: flow.wait, repeat: {max: 2}, with: {event: Fact.App.Tick}}
  - {id: all, run: data.set, with: {ticks: \"${[steps.first.n] + (prev.results | map(attribute='n') | list)}\"}}";
    let host = Home::new().playbook(&on_route("go", steps)).serve();
    host.post("go", json!({})).expect(202);
    (1..=3).for_each(|n| _ = host.cli(&["emit", "Fact.App.Tick", &json!({"n": n}).to_string()]).expect(0));
    assert_eq!(host.rows(&["runs", &host.await_run("completed")])[0]["result"], json!({"ticks": [1, 2, 3]}));
}

#[test]
fn a_run_ends_on_the_version_that_it_began_with() {
    let version = |steps: &str| {
        on_route("go", &format!("{steps}{PAID}\n  - {{id: which, run: data.set, with: {{v: '${{run.version}}'}}}}"))
    };
    let host = Home::new().serve();
    host.on_yaml("deploy", version(""), &[]).expect(0);
    host.post("go", json!({"order": 1})).expect(202);
    let run = host.await_run("waiting");
    host.on_yaml("deploy", version("\n  - {id: inserted, run: flow.fail, with: {message: new}}"), &[]).expect(0);
    let host = crash(host).serve();
    host.cli(&["emit", "Fact.App.Paid", r#"{"order": 1}"#]).expect(0);
    assert_eq!(host.await_run("completed"), run);
    assert_eq!(host.rows(&["runs", &run])[0]["result"], json!({"v": 1}));
}

#[test]
fn a_cancel_reaches_called_runs_and_skips_on_failure() {
    let parent = "
  - {id: call, run: playbook.call, with: {name: child, input: {order: 1}}}
on_failure: [{id: undo, run: data.set, with: {}}]";
    let host = Home::new().playbook(&format!("name: child\nsteps:{PAID}")).playbook(&on_route("go", parent)).serve();
    let run = host.post("go", json!({})).expect(202).json()["runs"][0].as_str().unwrap().to_owned();
    host.await_facts("Fact.Step.Waiting", 2);
    let host = crash(host).serve();
    host.cli(&["cancel", &run]).expect(0);
    assert_eq!(column(&host.rows(&["runs"]), "/status"), ["cancelled", "cancelled"]);
    host.cli(&["emit", "Fact.App.Paid", r#"{"order": 1}"#]).expect(0);
    assert!(host.facts("Fact.Step.Completed").is_empty());
    host.cli(&["cancel", &run]).expect(1).mentions(&["already ended"]);
}

#[test]
fn a_call_that_times_out_cancels_its_run() {
    let parent = "\n  - {id: call, run: playbook.call, timeout: 20ms, with: {name: child, input: {order: 1}}}";
    let host = Home::new().playbook(&format!("name: child\nsteps:{PAID}")).playbook(&on_route("go", parent)).serve();
    host.post("go", json!({})).expect(202);
    host.await_run("failed");
    assert_eq!(column(&host.await_facts("Fact.Run.Cancelled", 1), "/data/playbook"), ["child"]);
}

#[test]
fn a_file_that_is_being_run_can_be_approved_from_another_terminal() {
    let home = Home::new();
    let file = home.file("ask.yaml", format!("name: ask\nsteps:{APPROVAL}"));
    std::thread::scope(|threads| {
        let running = threads.spawn(|| home.cli(&["run", file, "--input", r#"{"what": "it"}"#]));
        home.cli(&["approve", &home.await_run("waiting"), "-m", "go on"]).expect(0);
        running.join().unwrap().expect(0).mentions(&["go on"]);
    });
}
