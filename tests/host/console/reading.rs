//! Facts, runs and playbooks.

use super::*;

/// Follows `next` to the end.
fn all_pages(host: &Host, name: &str, query: &str, cursor: &str) -> Vec<Value> {
    let (mut found, mut next) = (Vec::new(), String::new());
    loop {
        let page = host.api(&format!("{name}?{query}&{cursor}={next}"));
        found.extend_from_slice(list(&page[name]));
        if page["next"].is_null() {
            return found;
        }
        next = column(&[page], "/next").remove(0);
    }
}

#[test]
fn pages_of_facts_agree_with_the_command_line() {
    let host = shop();
    for n in 0..4 {
        host.post("echo", json!({"n": n, "id": 8202522731445525542_u64})).expect(200);
    }
    let last = &host.await_facts("Fact.Run.Completed", 4)[3];
    let (correlation, time) = (text(&last["correlation_id"]), text(&last["time"]));
    let request = host.facts("Fact.Http.Received")[1]["seq"].to_string();
    let filters = [
        vec![("caused_by", &*request)],
        vec![("caused_by", "ingest"), ("type", "Fact.Step.*")],
        vec![],
        vec![("type", "Fact.Run.*")],
        vec![("actor", "ingest"), ("where", "body.n=2")],
        vec![("correlation", &correlation)],
        vec![("since", "1h"), ("until", &time)],
    ];
    for filter in filters {
        let flags = Vec::from_iter(filter.iter().map(|(name, value)| format!("--{}={value}", name.replace('_', "-"))));
        let mut expected = host.rows(&Vec::from_iter(["facts"].into_iter().chain(flags.iter().map(String::as_str))));
        assert!(!expected.is_empty(), "{filter:?}");
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(filter).finish();
        assert_eq!(all_pages(&host, "facts", &format!("{query}&limit=7&order=oldest"), "after"), expected);
        expected.reverse();
        assert_eq!(all_pages(&host, "facts", &format!("{query}&limit=7"), "before"), expected);
    }
    assert_eq!(&host.api(&format!("facts/{}", last["seq"])), last);
    let causes = host.api(&format!("facts/{}/why", last["seq"]));
    assert_eq!(column(list(&causes["facts"]), "/type")[..2], ["Fact.Playbook.Deployed", "Fact.Http.Received"]);
}

#[test]
fn the_chain_is_verified_on_request_and_a_fault_reaches_the_overview() {
    let host = shop();
    let verdict = || {
        host.act("chain/verify", json!({})).expect(200);
        eventually("a verdict", || Some(host.api("chain")).filter(|chain| chain["checking"].is_null()))["checked"]
            .take()
    };
    assert!(host.api("chain")["checked"].is_null());
    assert_eq!(verdict()["hash"], host.rows(&["verify"])[0]["hash"]);
    host.database("facts.db").execute("UPDATE facts SET actor = 'someone' WHERE seq = 2", []).unwrap();
    let broken = verdict();
    assert_eq!((&broken["verified"], &broken["seq"]), (&json!(false), &json!(2)));
    assert_mentions(&text(&host.api("overview")["notices"][0]["text"]), &["fact 2 was edited"]);
}

#[test]
fn a_wrong_request_is_told_what_to_mend() {
    let host = shop();
    for (path, status, parts) in [
        ("facts?tpye=x", 400, &["tpye", "type"][..]),
        ("facts?limit=5000", 400, &["limit", "1000"]),
        ("facts?since=soon", 400, &["since"]),
        ("facts?where=n", 400, &["where", "="]),
        ("facts?correlation=7", 400, &["correlation"]),
        ("facts?after=99999999999999999999", 400, &["after"]),
        ("facts/999", 404, &["no fact 999"]),
        ("runs?status=done", 400, &["status", "completed"]),
        ("runs/first", 404, &["no run first"]),
        ("playbooks/local/shop", 404, &["shop"]),
        ("overview?window=2h", 400, &["window", "24h"]),
    ] {
        host.as_admin(Method::GET, &format!("/api/{path}")).submit().refused(status, parts);
    }
    let run = host.run_until("ship", "waiting");
    host.act(&format!("runs/{run}/approve"), json!({"coment": "x"})).refused(400, &["coment", "comment"]);
    host.as_admin(Method::POST, &format!("/api/runs/{run}/approve")).body("{").submit().refused(400, &["body"]);
}

#[test]
fn runs_are_listed_by_status_and_playbook_and_a_failed_one_names_its_cause() {
    let host = shop();
    let waiting = [(); 3].map(|()| host.run_until("ship", "waiting"));
    let failed = host.run_until("break", "failed");
    let found = |query: &str| column(&all_pages(&host, "runs", &format!("limit=2&{query}"), "before"), "/run");
    assert_eq!(found("").len(), 4);
    assert_eq!(found("status=waiting"), Vec::from_iter(waiting.iter().rev().cloned()));
    assert_eq!(found("playbook=local/break"), [failed.as_str()]);
    assert!(found("playbook=ship&status=failed").is_empty());

    let run = host.api(&format!("runs/{failed}"));
    assert_eq!((&run["error"]["step"], &run["error"]["message"]), (&json!("stop"), &json!("no v2")));
    assert_eq!(run["trigger"]["data"]["body"], json!({"what": "v2"}));
    let facts = host.api(&format!("facts?cause={}&order=oldest", run["seq"]));
    assert_eq!(column(list(&facts["facts"]), "/type"), ["Fact.Step.Completed", "Fact.Step.Failed", "Fact.Run.Failed"]);
}

#[test]
fn a_playbook_shows_its_graph_and_its_next_times() {
    let yaml = "name: nightly
trigger: {cron: '30 2 * * *'}
steps:
  - {id: a, run: data.set, with: {}}
  - {id: b, run: webhook.send, needs: [], retry: {attempts: 2}, with: {url: '${secret.CHAT_URL}'}}
  - {id: c, run: data.set, needs: [a, b], with: {}}
on_failure:
  - {id: d, run: log.write, with: {message: oh}}
";
    let host = Home::new().playbook(yaml).serve();
    let playbook = host.api("playbooks/local/nightly");
    assert_eq!((&playbook["yaml"], &playbook["secrets"]), (&json!(yaml), &json!(["CHAT_URL"])));
    let steps = list(&playbook["steps"]);
    assert_eq!(column(steps, "/needs"), ["[]", "[]", r#"["a","b"]"#, "[]"]);
    assert_eq!(column(steps, "/on_failure"), ["false", "false", "false", "true"]);
    assert_eq!(steps[1]["has"], json!(["retry"]));
    let times = column(list(&playbook["next_times"]), "");
    assert!(times.len() == 5 && times.is_sorted() && times.iter().all(|time| time.contains("T02:30:00")), "{times:?}");
}
