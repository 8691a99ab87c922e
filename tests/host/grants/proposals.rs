//! `--review`.

use super::*;
use crate::support::{Outcome, column};

#[track_caller]
fn proposed(result: &Value) -> String {
    assert!(result["proposed"] == true && result["deployed"] != true && result["removed"] != true, "{result}");
    result["proposal"].to_string()
}

fn decide(home: &Home, verdict: &str, id: &str) -> Outcome {
    home.cli(&["proposals", verdict, id])
}

#[test]
fn a_deploy_a_rollback_and_a_removal_each_wait_for_a_person() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --review");
    let answer = || agent.0.call("answer", json!({})).json()["answer"].take();
    agent.is_refused(&one_step("x", "run: log.write, with: {message: a}"), &["verb `log.write`"]);
    let first = proposed(&agent.send(&tool("answer", "1")));
    assert!(host.rows(&["playbooks"]).is_empty());
    decide(&host, "accept", &first).expect(0).mentions(&["shop/answer", "version 1"]);

    let second = proposed(&agent.send(&(tool("answer", "2") + "# \u{202e}reversed")));
    assert_eq!(answer(), 1);
    let waiting = host.rows(&["proposals"]);
    assert_eq!(column(&waiting, "/id"), [second.as_str()]);
    assert_eq!(waiting[0]["rights"], json!({"verbs": ["data.set"]}));
    decide(&host, "show", &second).expect(0).mentions(&["--verbs data.set", "-  - {id: only", "+  - {id: only"]);
    decide(&host, "show", &second).mentions(&[r"+# \u{202e}reversed"]);
    decide(&host, "accept", &second).expect(0);
    assert_eq!(answer(), 2);
    let [accepted, deployed] =
        ["Accepted", "Deployed"].map(|kind| host.facts(&format!("Fact.Playbook.{kind}")).remove(1));
    assert_eq!((accepted["cause"].to_string(), &deployed["cause"]), (second, &accepted["seq"]));
    assert!(accepted["actor"].as_str().unwrap().starts_with("os:") && deployed["data"]["credential"] == "agent");

    let rollback = proposed(&agent.0.call("rollback-playbook", json!({"name": "answer"})).json());
    assert_eq!(answer(), 2);
    decide(&host, "accept", &rollback).expect(0);
    let removal = proposed(&agent.0.call("remove-playbook", json!({"name": "answer"})).json());
    assert_eq!(answer(), 1);
    let home = host.stop();
    decide(&home, "accept", &removal).expect(0).mentions(&["removed shop/answer"]);
    assert!(home.rows(&["playbooks"]).is_empty() && home.rows(&["proposals"]).is_empty());
    assert_eq!(column(&home.rows(&["proposals", "--all"]), "/action"), ["deploy", "deploy", "rollback", "remove"]);
}

#[test]
fn a_credential_and_its_waiting_proposal_outlast_pruning_and_a_restore() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --review");
    let [decided, waiting] = ["1", "2"].map(|answer| proposed(&agent.send(&tool("answer", answer))));
    decide(&host, "reject", &decided).expect(0);
    host.cli(&["erase", "--yes", &waiting]).expect(1).mentions(&["proposal"]);
    host.cli(&["prune", "--before", "0s"]).expect(0);
    assert_eq!(column(&host.rows(&["proposals", "--all"]), "/id"), [waiting.as_str()]);
    host.cli(&["backup", "copy", "--with-key"]).expect(0);

    let (password, home) = (agent.0.credential.clone().unwrap(), host.stop());
    home.cli(&["restore", "copy", "--force"]).expect(0);
    let host = home.serve();
    decide(&host, "accept", &waiting).expect(0);
    assert_eq!(client(&host, &password).call("answer", json!({})).json()["answer"], 2);
}

#[test]
fn a_decision_counts_once() {
    let host = serve();
    let id = proposed(&Builder::new(&host, "--verbs data.set --review").send(&tool("answer", "1")));
    let codes = std::thread::scope(|threads| {
        let (host, id) = (&host, &id);
        let racing =
            ["accept", "reject", "accept", "reject"].map(|verdict| threads.spawn(move || decide(host, verdict, id)));
        racing.map(|thread| thread.join().unwrap().code)
    });
    assert_eq!(codes.iter().filter(|code| **code == Some(0)).count(), 1);
    assert_eq!(host.facts("Fact.Playbook.Deployed").len() + host.facts("Fact.Playbook.Rejected").len(), 1);
    decide(&host.stop(), "accept", &id).expect(1).mentions(&["already been decided"]);
}

#[test]
fn a_proposal_that_no_longer_fits_is_not_accepted() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --review");
    let [first, rival, other] =
        [("answer", "1"), ("answer", "2"), ("other", "3")].map(|(name, n)| proposed(&agent.send(&tool(name, n))));
    decide(&host, "accept", &first).expect(0);
    assert_eq!(column(&host.rows(&["proposals"]), "/status"), ["stale", "pending"]);
    decide(&host, "accept", &rival).expect(1).mentions(&["conflict"]);
    host.cli(&["proposals", "reject", &rival, "--comment", "Start from version 1."]).expect(0);
    assert_mentions(
        agent.0.call("query-facts", json!({"type": "Fact.Playbook.Rejected"})).text(),
        &["Start from version 1."],
    );

    agent.regrant("--verbs=");
    decide(&host, "accept", &other).expect(1).mentions(&["verb `data.set`"]);
    credential(&host, "revoke agent");
    Builder::new(&host, "--verbs data.set");
    decide(&host, "accept", &other).expect(1).mentions(&["revoked"]);
    decide(&host, "accept", "1").expect(1).mentions(&["no proposal 1"]);
    assert_eq!(host.facts("Fact.Playbook.Deployed").len(), 1);
}

#[test]
fn only_so_many_proposals_wait() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set --review");
    (0..100).for_each(|n| drop(proposed(&agent.send(&tool("answer", &n.to_string())))));
    agent.0.call("deploy-playbook", json!({"name": "answer", "yaml": tool("answer", "0")})).error(&["100 proposals"]);

    credential(&host, "revoke agent");
    proposed(&Builder::new(&host, "--verbs data.set --review").send(&tool("answer", "0")));
    assert_eq!(column(&host.rows(&["proposals"]), "/status")[99..], ["stale", "pending"]);
}
