//! `prune`, `[retention]`, and the size of the log's files.

use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::proof::{fault, head_by_recipe};
use crate::support::*;

/// The payment may come while the run is still at its approval.
const ORDER: &str = "
  - {id: keep, run: data.set, with: {order: '${trigger.body.order}'}}
  - {id: ask, run: flow.approve, with: {message: Ship it}}
  - {id: paid, run: flow.wait, with: {event: Fact.App.Paid}}
  - {id: tell, run: webhook.send, with: {url: '${secret.PEER}', body: ['${steps.keep.order}', '${prev.sum}']}}";

fn size(home: &Home, file: &str) -> u64 {
    home.path(file).metadata().map_or(0, |file| file.len())
}

fn prune(home: &Home, flags: &[&str]) -> Value {
    home.rows(&[&["prune", "--before", "0s"], flags].concat()).remove(0)
}

#[test]
fn pruning_beside_traffic_shrinks_the_file_and_keeps_what_is_live() {
    let (peer, home) = (Peer::new(), Home::new().playbook(&sink("sink")).playbook(&echo("echo")));
    home.put_secret("PEER", &peer.url()).expect(0);
    home.on_yaml("deploy", on_route("order", ORDER), &[]).expect(0);
    let host = home.serve();
    host.post("order", json!({"order": 7})).expect(202);
    let run = host.await_run("waiting");
    host.on_yaml("deploy", sink("order"), &[]).expect(0);
    host.cli(&["emit", "Fact.App.Paid", r#"{"sum": 12}"#]).expect(0);
    let page = "name: p\nsteps: [{id: a, run: page.publish, with: {name: news, template: Hello, public: true}}]";
    host.outputs(page, &[]);
    (0..40).for_each(|_| drop(host.post("sink", json!({"text": "x".repeat(100_000)})).expect(202)));
    assert_eq!(size(&host.stop(), "facts.db-wal"), 0);
    let host = home.serve();
    let (before, is_done) = (size(&host, "facts.db"), AtomicBool::new(false));

    let pruned = std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (0..2000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                assert_eq!(host.post("echo", json!({"n": n})).expect(200).json()["n"], n);
            }
        });
        let pruned = prune(&host, &[]);
        is_done.store(true, Ordering::Relaxed);
        pruned
    });
    assert!(size(&host, "facts.db") < before / 4, "{pruned}");
    assert_eq!(host.facts("Fact.Log.Pruned")[0]["data"]["facts"], pruned["pruned"]);
    assert!(host.rows(&["runs", "--playbook", "sink"]).is_empty());
    host.cli(&["verify", "--indexes"]).expect(0).mentions(&["pruned up to"]);

    drop(host);
    let host = home.serve();
    assert_eq!(column(&host.rows(&["playbooks"]), "/name"), ["echo", "order", "sink"]);
    assert_eq!(column(&host.rows(&["secret", "list"]), "/key"), ["PEER"]);
    host.request(reqwest::Method::GET, "/pages/news").submit().expect(200);
    host.cli(&["approve", &run]).expect(0);
    let call = peer.accept();
    assert_eq!(call.json(), json!([7, 12]));
    call.answer(200, json!({}));
    eventually("the run's end", || (host.rows(&["runs", &run])[0]["status"] == "completed").then_some(()));
    host.cli(&["rollback", "order"]).expect(0);

    prune(&host, &[]);
    assert!(host.rows(&["runs"]).is_empty() && host.facts("Fact.App.*").is_empty());
    assert_eq!(prune(&host, &[])["pruned"], 0);
    assert_eq!(host.rows(&["verify"])[0]["hash"], head_by_recipe(&host));
}

#[test]
fn a_run_that_ended_after_the_cut_stays_whole() {
    let steps = "\n  - {id: ask, run: flow.approve, with: {message: '${trigger.body.text}'}}";
    let host = Home::new().playbook(&on_route("ask", steps)).serve();
    host.post("ask", json!({"text": "Go on"})).expect(202);
    let run = host.await_run("waiting");
    let cut = host.rows(&["emit", "Fact.App.Cut"])[0]["time"].as_str().unwrap().to_owned();
    host.cli(&["reject", &run]).expect(0);
    host.await_run("failed");
    assert_eq!(host.rows(&["prune", "--before", &cut])[0]["pruned"], 1);
    assert_eq!(host.rows(&["prune", "--before", "2001-01-01"])[0]["pruned"], 0);
    host.cli(&["resume", &run]).expect(0);
    assert_eq!(host.await_facts("Fact.Approval.Requested", 2)[1]["data"]["message"], "Go on");
    host.cli(&["why", "2"]).expect(1).mentions(&["no longer"]);
}

#[test]
fn facts_that_have_yet_to_trigger_are_not_pruned() {
    let home = Home::new();
    let listen = "name: listen\ntrigger: {event: Fact.App.Due}\nsteps: [{id: a, run: data.set, with: {}}]";
    home.on_yaml("deploy", listen, &[]).expect(0);
    let emit_both = || ["Fact.App.Due", "Fact.App.Noise"].map(|kind| drop(home.cli(&["emit", kind]).expect(0)));
    emit_both();
    assert_eq!(prune(&home, &[])["pruned"], 1);
    assert_eq!(home.serve().stop().facts("Fact.Run.Completed").len(), 1);
    emit_both();
    assert_eq!(prune(&home, &[])["held_back_by"], "scheduler");
    assert_eq!(home.facts("Fact.App.*").len(), 2);
    assert_eq!(home.serve().stop().facts("Fact.Run.Completed").len(), 1);
}

#[test]
fn an_archive_verifies_until_it_is_changed() {
    let home = Home::new();
    (1..=4).for_each(|n| drop(home.cli(&["emit", "Fact.App.Note", &format!(r#"{{"n": {n}.0}}"#)]).expect(0)));
    let head = head_by_recipe(&home);
    home.cli(&["erase", "--yes", "1"]).expect(0);
    home.cli(&["prune", "--before", "0s", "--archive", home.file("taken", "")]).expect(1).mentions(&["exists"]);
    assert_eq!(prune(&home, &["--archive", "home/old.gz"])["pruned"], 4);
    let verdict = home.rows(&["verify", "--head", &head, "--archive", "home/old.gz"]).remove(0);
    assert_eq!(verdict["archives"][0]["facts"], 4);

    let (packed, mut text) = (std::fs::read(home.path("old.gz")).unwrap(), String::new());
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
    let without =
        |left_out: usize| text.split_inclusive('\n').filter(|line| parse(line)["seq"] != left_out).collect::<String>();
    for (changed, found) in [
        (text.replace(r#""n":3.0"#, r#""n":3"#), (json!("edited"), json!(3))),
        (without(2), (json!("removed"), json!(2))),
        (without(4), (json!("rewritten"), Value::Null)),
    ] {
        let mut file = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        file.write_all(changed.as_bytes()).unwrap();
        assert_eq!(fault(&home, &["--archive", home.file("changed.gz", file.finish().unwrap())]), found);
    }
    assert_eq!(fault(&home, &["--archive", home.file("cut.gz", &packed[..packed.len() - 5])]).0, "damaged");
}

#[test]
fn a_damaged_log_is_not_pruned() {
    let home = Home::new();
    (0..3).for_each(|_| drop(home.cli(&["emit", "Fact.App.Note"]).expect(0)));
    home.database("facts.db").execute_batch("UPDATE facts SET actor = 'x' WHERE seq = 2").unwrap();
    home.cli(&["prune", "--before", "0s"]).expect(1).mentions(&["nothing was pruned", "fact 2 was edited"]);
    assert_eq!(home.facts("*").len(), 3);
}

#[test]
fn retention_prunes_once_it_is_set() {
    let host = Home::new().playbook(&echo("echo")).serve();
    host.post("echo", json!({})).expect(200);
    host.settings("[retention]\nkeep = '0s'");
    assert_mentions(&host.await_facts("Fact.Config.Rejected", 1)[0].to_string(), &["retention.keep"]);
    assert_eq!(host.facts("*.Received").len(), 1);
    host.settings("[retention]\nkeep = '1s'\narchive = 'old'");
    eventually("the pruning", || host.facts("Fact.Http.*").is_empty().then_some(()));
    for archive in column(&host.facts("Fact.Log.Pruned"), "/data/archive") {
        assert!(std::path::Path::new(&archive).starts_with(host.path("old")));
        host.cli(&["verify", "--archive", &archive]).expect(0);
    }
    host.post("echo", json!({})).expect(200);
}

#[test]
fn the_wal_stays_bounded_while_a_follower_has_stopped_reading() {
    let host = Home::new().playbook(&sink("sink")).serve();
    let mut follower = Process(host.command(&["facts", "--json", "--follow"]).stdout(Stdio::piped()).spawn().unwrap());
    follower.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    for _ in 0..40 {
        host.post_as("sink", "text/plain", "x".repeat(500_000)).expect(202);
        assert!(size(&host, "facts.db-wal") < 24 << 20);
    }
    assert!(size(&host, "facts.db") > 24 << 20 && follower.0.try_wait().unwrap().is_none());
}

#[test]
fn the_commands_of_the_manual_work() {
    let home = Home::new();
    home.put_secret("KEY", "a value").expect(0);
    home.cli(&["emit", "Fact.App.Note", &json!({"mail": "ada@example.com"}).to_string()]).expect(0);
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_factline")).parent().unwrap();
    let path = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
    for page in [include_str!("../../docs/audit.md"), include_str!("../../docs/operations.md")] {
        for block in page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()) {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-ec", block]).env("PATH", &path).env("FACTLINE_HOME", home.path(""));
            Outcome::of(shell.current_dir(home.path("..")).stdin(Stdio::null())).expect(0);
        }
    }
}
