use serde_json::json;

use super::{Broker, as_admin, await_metric, only, restored, rows_of, table};
use crate::support::{Home, Host, assert_mentions, column, echo, eventually, on_route, sink};

fn settled(host: Host) -> Home {
    await_metric(&host, "mirror_lag_facts 0");
    host.stop()
}

#[test]
#[ignore = "needs servers"]
fn each_fact_goes_in_once_whatever_its_size_and_however_long_the_outage() {
    let mut broker = Broker::new(1, "max_payload: 8192");
    let home = broker.home("name = 'a'").playbook(&echo("echo"));
    let host = home.serve();
    host.post("echo", json!({"text": "é".repeat(20_000), "n": 8202522731445525542_u64})).expect(200);
    await_metric(&host, "mirror_lag_facts 0");
    broker.kill(0);
    host.post("echo", json!({})).expect(200);
    drop(host);
    // The host has forgotten how far it came, and the broker sees no message ids to compare.
    home.database("facts.db").execute("UPDATE cursors SET seq = 0 WHERE name = 'mirror'", []).unwrap();
    broker.start(0);
    let home = settled(home.serve());

    let messages = broker.mirrored("a");
    let firsts = messages.iter().filter(|(_, part, _)| part.starts_with("1/"));
    let (subjects, seqs): (Vec<_>, Vec<_>) =
        firsts.map(|(subject, _, seq)| (subject.replace("factline.facts.a.", ""), seq.to_string())).unzip();
    assert_eq!((subjects, seqs), (column(&home.facts("*"), "/type"), column(&home.facts("*"), "/seq")));
    assert!(messages.iter().any(|(_, part, _)| part == "6/6"));

    broker.inject("factline.facts.a.Fact.App.Noise", "not a fact");
    restored(&broker, &settled(home.serve()), &[]);
}

#[test]
#[ignore = "needs servers"]
fn a_lost_host_goes_on_from_its_mirror_and_an_older_backup() {
    let broker = Broker::single();
    let gated = "
  - {id: gate, run: flow.approve, with: {message: Go?}}
  - {id: use, run: shell.run, with: {command: 'test $KEY = kept-value', env: {KEY: '${secret.KEPT}'}}}";
    let gated =
        on_route("gated", gated).replace("}}\nsteps", "}, dedupe: '${trigger.body.id}'}\nconcurrency: {}\nsteps");
    let host = broker.home("").playbook(&sink("old")).playbook(&gated).serve();
    host.put_secret("KEPT", "kept-value").expect(0);
    host.put_secret("ROTATED", "first-value").expect(0);
    ["stays", "goes"].iter().for_each(|name| _ = host.cli(&["credential", "add", name, "--read"]).expect(0));
    host.cli(&["backup", "copy.tar.gz", "--with-key"]).expect(0);

    host.put_secret("ROTATED", "second-value").expect(0);
    host.cli(&["credential", "revoke", "goes"]).expect(0);
    host.cli(&["credential", "update", "stays", "--approve"]).expect(0);
    std::fs::remove_file(host.path("playbooks/old.yaml")).unwrap();
    host.playbook(&echo("new")).await_facts("Fact.Playbook.Deployed", 3);
    host.await_facts("Fact.Playbook.Removed", 1);
    [1, 2].iter().for_each(|id| _ = host.post("gated", json!({"id": id})).expect(202));
    host.cli(&["approve", &host.await_run("waiting")]).expect(0);
    host.await_facts("Fact.Approval.Requested", 2);
    let (unfinished, lost) = (host.await_run("waiting"), settled(host));

    let backup = lost.path("../copy.tar.gz");
    let home = restored(&broker, &lost, &[backup.to_str().unwrap()]);
    for sql in ["playbooks", "credentials", "dedupe_keys", "secrets WHERE key = 'KEPT'"]
        .map(|it| format!("SELECT * FROM {it}"))
    {
        assert_eq!(table(&home, &sql), table(&lost, &sql), "{sql}");
    }
    assert_eq!(column(&home.rows(&["secret", "list"]), "/key"), ["KEPT"]);
    assert_eq!(column(&home.rows(&["runs"]), "/status"), ["failed", "completed"]);
    let host = home.serve();
    assert_eq!(host.post("new", json!({"a": 1})).expect(200).json(), json!({"a": 1}));
    host.post("old", json!({})).expect(404);
    host.post("gated", json!({"id": 1}));
    ["resume", "approve"].iter().for_each(|command| _ = host.cli(&[command, &unfinished]).expect(0));
    host.await_facts("Fact.Run.Completed", 3);
    assert_eq!((host.rows(&["runs"]).len(), host.facts("Fact.Playbook.*").len()), (3, 4));
    await_metric(&host, "mirror_lag_facts 0");

    // The old machine comes back.
    let old = lost.serve();
    assert_mentions(only(&old, "Fact.Mirror.Diverged")["error"].as_str().unwrap(), &["diverged", "nats.name"]);
}

#[test]
#[ignore = "needs servers"]
fn a_diverged_host_says_so_and_publishes_nothing() {
    let broker = Broker::single();
    let first = settled(broker.home("name = 'a'").serve());
    let before = broker.mirrored("a");
    let host = broker.home("name = 'a'").playbook(&echo("echo")).serve();
    host.post("echo", json!({})).expect(200);
    await_metric(&host, "mirror_diverged 1");
    assert_mentions(&as_admin(&host, "/api/overview"), &["diverged from its mirror"]);
    host.post("echo", json!({})).expect(200);

    host.settings(&broker.settings("name = 'b'"));
    await_metric(&host, "mirror_diverged 0");
    settled(host);
    assert_eq!(broker.mirrored("a"), before);
    Home::absent().cli(&["restore", "--nats", &broker.url()]).expect(1).mentions(&["--host", "a, b"]);
    let again = settled(restored(&broker, &first, &["--host", "a"]).serve());
    assert_eq!(broker.mirrored("a").len(), rows_of(&again).len());
}

#[test]
#[ignore = "needs servers"]
fn erasing_and_pruning_reach_the_mirror() {
    let broker = Broker::new(1, "max_payload: 8192");
    let page = on_route(
        "page",
        "\n  - {id: show, run: page.publish, with: {name: note, template: '{{ text }}', data: '${trigger.body}'}}",
    );
    let host = broker.home("name = 'a'").playbook(&sink("sink")).playbook(&page).serve();
    let is_tidied = |kind: &str| {
        let seq = host.facts(kind).pop().unwrap()["seq"].to_string();
        let sql = "SELECT value FROM marks WHERE key = 'mirror-tidied'";
        eventually("the mirror to follow", || (table(&host, sql) == [[seq.clone().into()]]).then_some(()));
    };
    host.post("sink", json!({"text": "pruned-words"})).expect(202);
    host.post("page", json!({"text": "kept-then-erased"})).expect(202);
    host.await_facts("Fact.Run.Completed", 2);
    let head = host.facts("*").pop().unwrap()["seq"].as_i64().unwrap();
    eventually("the cursor", || {
        (table(&host, "SELECT seq FROM cursors WHERE name = 'mirror'") == [[head.into()]]).then_some(())
    });
    host.cli(&["prune", "--before", "0s"]).expect(0);
    is_tidied("Fact.Log.Pruned");
    assert!(broker.stream("FACTLINE_FACTS_a").unwrap().state.first_sequence > head as u64);
    assert_eq!(table(&restored(&broker, &host, &[]), "SELECT * FROM pages").len(), 1);

    host.post("sink", json!({"text": "kept-then-erased ".repeat(1000)})).expect(202);
    host.await_facts("Fact.Run.Completed", 1);
    await_metric(&host, "mirror_lag_facts 0");
    eventually("the text to be stored", || broker.stores("kept-then-erased").then_some(()));
    host.cli(&["erase", "--containing", "kept-then-erased", "--yes"]).expect(0);
    is_tidied("Fact.Log.Erased");
    let heard = broker.overhear();
    restored(&broker, &settled(host), &[]).assert_no_trace_of("kept-then-erased");
    eventually("the restore's traffic", || heard.lock().contains("Fact.System.Stopped").then_some(()));
    assert!(!heard.lock().contains("kept-then-erased") && !heard.lock().contains("pruned-words"));
}

#[test]
#[ignore = "needs servers"]
fn a_log_that_was_pruned_and_erased_before_it_had_a_mirror_is_restored() {
    let (broker, host) = (Broker::single(), Home::new().playbook(&sink("sink")).serve());
    host.post("sink", json!({})).expect(202);
    host.await_run("completed");
    host.cli(&["prune", "--before", "0s"]).expect(0);
    host.cli(&["emit", "Fact.App.Note", r#"{"text": "erased-words"}"#]).expect(0);
    host.cli(&["erase", "--containing", "erased-words", "--yes"]).expect(0);
    host.settings(&broker.settings(""));
    restored(&broker, &settled(host), &[]).serve().post("sink", json!({})).expect(202);
}
