//! Each deploy is a version: redeploys under load, conflicts, and rollbacks.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};

use crate::support::*;

/// Both steps say which text they came from. The wait between them lets a deploy fall inside a run.
fn edition(number: u32) -> String {
    let steps = "
  - {id: first, run: data.set, with: {edition: NUMBER}}
  - {id: pause, run: flow.sleep, with: {duration: 5ms}}
  - {id: reply, run: http.reply, with: {body: ['${steps.first.edition}', NUMBER, '${run.version}']}}";
    on_route("app", &steps.replace("NUMBER", &number.to_string()))
}

fn serving(host: &Host) -> Value {
    host.post("app", json!({})).expect(200).json()
}

#[test]
fn a_hundred_redeploys_under_load_fail_no_request_and_each_run_uses_one_version() {
    let (host, done) = (Home::new().serve(), AtomicBool::new(false));
    host.on_yaml("deploy", edition(1), &[]).expect(0);
    let call = || {
        let mut seen = BTreeSet::new();
        while !done.load(Ordering::Relaxed) {
            let answer = serving(&host);
            assert!(answer[0] == answer[1] && answer[1] == answer[2], "{answer}");
            seen.insert(answer[0].as_u64());
        }
        seen.len()
    };
    thread::scope(|scope| {
        let callers = [(); 3].map(|()| scope.spawn(call));
        let deployer = scope.spawn(|| {
            for number in 2..=101 {
                host.on_yaml("deploy", edition(number), &[]).expect(0);
                assert_eq!(serving(&host)[0], number);
            }
        });
        let deployed = deployer.join();
        done.store(true, Ordering::Relaxed);
        deployed.unwrap();
        callers.into_iter().for_each(|caller| assert!(caller.join().unwrap() > 1));
    });
    assert!(host.facts("Fact.Run.Failed").is_empty());
}

#[test]
fn of_deploys_with_one_base_version_all_but_the_first_get_a_conflict() {
    let host = Home::new().serve();
    host.on_yaml("deploy", edition(1), &["--base-version", "0"]).expect(0);
    let deploy = |number| {
        let file = format!("{number}.yaml");
        host.cli(&["deploy", host.file(&file, edition(number)), "--base-version", "1"])
    };
    let outcomes = thread::scope(|scope| {
        [2, 3, 4].map(|number| scope.spawn(move || deploy(number))).map(|one| one.join().unwrap())
    });
    let winner = outcomes.iter().position(|outcome| outcome.code == Some(0)).unwrap();
    assert_eq!(serving(&host), json!([winner + 2, winner + 2, 2]));
    for (_, loser) in outcomes.into_iter().enumerate().filter(|(at, _)| *at != winner) {
        loser.expect(1).mentions(&["conflict", "the current one is 2"]);
    }
    host.await_facts("Fact.Playbook.Rejected", 2);
}

#[test]
fn rollbacks_are_new_versions_that_go_further_back_each_time() {
    let host = Home::new().serve();
    (1..=3).for_each(|number| drop(host.on_yaml("deploy", edition(number), &[]).expect(0)));
    host.cli(&["rollback", "app"]).expect(0);
    assert_eq!(serving(&host), json!([2, 2, 4]));
    let host = host.stop().serve();
    host.cli(&["rollback", "app"]).expect(0);
    assert_eq!(serving(&host), json!([1, 1, 5]));
    host.cli(&["rollback", "app"]).expect(1).mentions(&["no earlier version"]);
    host.cli(&["rollback", "app", "--version", "9"]).expect(1).mentions(&["no version 9"]);
    host.cli(&["rollback", "apq"]).expect(1).mentions(&["did you mean", "app"]);
    host.cli(&["rollback", "app", "--version", "3"]).expect(0);
    host.cli(&["remove", "app"]).expect(0);
    host.cli(&["rollback", "app"]).expect(0);
    assert_eq!(serving(&host), json!([3, 3, 7]));
}

#[test]
fn a_rollback_undoes_the_last_deploy_even_if_that_followed_a_rollback() {
    let host = Home::new().serve();
    (1..=2).for_each(|number| drop(host.on_yaml("deploy", edition(number), &[]).expect(0)));
    host.cli(&["rollback", "app"]).expect(0);
    host.on_yaml("deploy", edition(4), &[]).expect(0);
    host.cli(&["rollback", "app"]).expect(0);
    assert_eq!(serving(&host), json!([1, 1, 5]));
    // Not edition 2, which was rolled back before.
    host.cli(&["rollback", "app"]).expect(1).mentions(&["no earlier version"]);
}
