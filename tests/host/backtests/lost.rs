//! A history with erased or pruned facts.

use serde_json::json;

use super::counts;
use super::triggers::{on_ping, ping};
use crate::support::*;

/// Two runs or more each, with what it takes to judge them spread over several facts.
fn playbooks() -> [String; 5] {
    let named = |name: &str, more: &str| on_ping(more).replace("name: ping", &format!("name: {name}"));
    let echo = "fact.emit, with: {type: Fact.App.Ping.Again}";
    [
        named("plain", ", if: '${trigger.n > 0}'"),
        named("once", ", dedupe: '${trigger.n}'"),
        named("last", ", debounce: 500ms, debounce_key: '${trigger.n}'"),
        named("again", "*").replace("data.set", echo),
        named("queued", "").replace("data.set", "flow.sleep, with: {duration: 1ms}") + "\nconcurrency: {limit: 1}",
    ]
}

/// The facts are there before the host starts, so that the runs queue up.
fn history(yaml: &str) -> (Home, i64) {
    let home = Home::new().playbook(yaml);
    home.cli(&["playbooks"]).expect(0);
    ping(&home, &[1, 1, 2]);
    let host = home.serve();
    eventually("the last ping's run to end", || {
        let (report, last) = (host.backtest(yaml, &[]), host.facts("Fact.App.Ping").pop().unwrap());
        let has_run = host.facts("Fact.Run.Started").iter().any(|run| run["data"]["trigger"] == last["seq"]);
        (has_run && report["unfinished"] == 0 && counts(&report)[0] >= 2).then_some(())
    });
    let home = host.stop();
    let head = home.rows(&["facts", "--last", "1"])[0]["seq"].as_i64().unwrap();
    (home, head)
}

/// Backtests after `damage`, and then puts the facts back.
fn counts_after(home: &Home, yaml: &str, damage: &str) -> [u64; 3] {
    let db = home.database("facts.db");
    db.execute_batch(&format!("CREATE TEMP TABLE whole AS SELECT * FROM facts; {damage}")).unwrap();
    let report = home.backtest(yaml, &[]);
    assert_eq!((&report["changed"], &report["unfinished"]), (&json!(0), &json!(0)), "{damage}\n{yaml}\n{report:#}");
    db.execute_batch("DELETE FROM facts; INSERT INTO facts SELECT * FROM whole").unwrap();
    counts(&report)
}

#[test]
fn no_erased_fact_shows_as_a_change_or_leaves_its_run_the_same() {
    for yaml in playbooks() {
        let (home, _) = history(&yaml);
        let [whole, ..] = counts_after(&home, &yaml, "");
        for fact in home.rows(&["facts"]) {
            let erase = r#"UPDATE facts SET salt = NULL, digest = hash, data = '{"erased":true}' WHERE seq = "#;
            let [same, _, unknown] = counts_after(&home, &yaml, &format!("{erase}{}", fact["seq"]));
            let kind = fact["type"].as_str().unwrap();
            if fact["data"]["run"].is_string() && kind != "Fact.Run.Suppressed" || kind == "Fact.Playbook.Deployed" {
                assert!(same < whole && unknown > 0, "{yaml}\n{fact}");
            }
        }
    }
}

#[test]
fn no_pruning_shows_as_a_change() {
    for yaml in playbooks() {
        let (home, head) = history(&yaml);
        // A waiting run of any playbook keeps its trigger.
        for kept in ["'Fact.Playbook.Deployed'", "'Fact.Playbook.Deployed', 'Fact.App.Ping'"] {
            let same_after = |through: i64| {
                let prune = format!(
                    "INSERT INTO facts SELECT seq + 1, id, time, 'Fact.Log.Pruned', source, actor, namespace,
                       correlation_id, NULL, hash, salt, digest, json_object('through', {through})
                     FROM facts WHERE seq = {head};
                     DELETE FROM facts WHERE seq <= {through} AND type NOT IN ({kept})"
                );
                counts_after(&home, &yaml, &prune)[0]
            };
            let same: Vec<_> = (1..=head).step_by(2).chain([head]).map(same_after).collect();
            assert!(same[0] >= 2 && same.last() == Some(&0) && same.is_sorted_by(|a, b| a >= b), "{yaml}\n{same:?}");
        }
    }
}
