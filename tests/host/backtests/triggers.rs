//! Which runs would start.

use serde_json::json;

use super::{counts, differences, said};
use crate::support::*;

pub fn on_ping(more: &str) -> String {
    format!("name: ping\ntrigger: {{event: Fact.App.Ping{more}}}\nsteps: [{{id: a, run: data.set}}]")
}

pub fn ping(home: &Home, numbers: &[u32]) {
    numbers.iter().for_each(|n| drop(home.cli(&["emit", "Fact.App.Ping", &json!({"n": n}).to_string()]).expect(0)));
}

#[test]
fn runs_that_would_start_or_no_longer_start_are_changes() {
    let (above, home) = (|limit: u32| on_ping(&format!(", if: '${{trigger.n > {limit}}}'")), Home::new());
    ping(&home, &[7]);
    assert_eq!(counts(&home.backtest(&above(5), &[])), [0, 1, 0]);
    // Neither a fact from before the deploy counts, nor one that no host has seen yet.
    let host = home.playbook(&above(5)).serve();
    ping(&host, &[3, 6, 9]);
    let home = host.stop();
    ping(&home, &[8]);
    home.assert_replays(&above(5), 2);

    let (wider, narrower) = (home.backtest(&above(0), &[]), home.backtest(&above(7), &[]));
    assert_eq!((counts(&wider), said(&wider).as_str()), ([2, 1, 0], "would start"));
    assert!(differences(&wider)[0]["run"].is_null());
    assert_eq!(counts(&narrower), [1, 1, 0]);
    assert_mentions(&said(&narrower), &["would no longer start"]);
    assert_eq!(counts(&home.backtest(&on_ping("").replace("Ping", "Pong"), &[])), [0, 2, 0]);
    assert_mentions(&said(&home.backtest(&on_ping(", dedupe: '${trigger.absent}'"), &[])), &["would fail"]);
}

#[test]
fn dedupe_remembers_keys_from_before_since() {
    let once = on_ping(", dedupe: '${trigger.n}'");
    let host = Home::new().playbook(&once).serve();
    ping(&host, &[1, 1, 2, 1]);
    host.assert_replays(&once, 2);
    let second = host.facts("Fact.App.Ping").remove(1);
    assert_eq!(counts(&host.backtest(&once, &["--since", second["time"].as_str().unwrap()])), [1, 0, 0]);
    assert_eq!(counts(&host.backtest(&on_ping(""), &[])), [2, 2, 0]);
}

#[test]
fn debounce_starts_one_run_for_each_burst() {
    let host = Home::new().playbook(&on_ping("")).serve();
    ping(&host, &[1, 2, 1]);
    host.assert_replays(&on_ping(""), 3);
    assert_eq!(counts(&host.backtest(&on_ping(", debounce: 1h"), &[])), [1, 2, 0]);
    assert_eq!(counts(&host.backtest(&on_ping(", debounce: 1h, debounce_key: '${trigger.n}'"), &[])), [2, 1, 0]);

    for (length, runs) in [("1ms", 2), ("1h", 0)] {
        let yaml = on_ping(&format!(", debounce: {length}, debounce_key: '${{trigger.n}}'"));
        let host = Home::new().playbook(&yaml).serve();
        ping(&host, &[1, 2]);
        host.await_facts("Fact.Run.Completed", runs);
        host.assert_replays(&yaml, runs);
    }
}

#[test]
fn the_loop_guard_holds_at_the_candidates_depth() {
    let again = |depth: u32| {
        on_ping(&format!(", max_depth: {depth}")).replace("data.set", "fact.emit, with: {type: Fact.App.Ping}")
    };
    let host = Home::new().playbook(&again(2)).serve();
    ping(&host, &[1]);
    host.await_facts("Fact.Run.Suppressed", 1);
    host.assert_replays(&again(2), 2);
    assert_eq!(counts(&host.backtest(&again(1), &[])), [1, 1, 0]);
    assert_eq!(counts(&host.backtest(&again(9), &[])), [2, 1, 0]);
}

#[test]
fn another_schedule_loses_some_firings_and_gains_others() {
    let every = |period: &str| format!("name: tick\ntrigger: {{every: {period}}}\nsteps: [{{id: a, run: data.set}}]");
    let host = Home::new().playbook(&every("200ms")).serve();
    eventually("four firings", || (host.facts("Fact.Run.Completed").len() >= 4).then_some(()));
    let home = host.stop();
    let times = column(&home.facts("Fact.Schedule.Fired"), "/data/scheduled_for");
    let (all, millisecond) =
        (times.len() as u64, |time: &String| time.parse::<jiff::Timestamp>().unwrap().as_millisecond());
    let kept = times.iter().filter(|time| millisecond(time) % 400 == 0).count() as u64;
    home.assert_replays(&every("200ms"), times.len());
    assert_eq!(counts(&home.backtest(&every("400ms"), &[])), [kept, all - kept, 0]);
    let faster = home.backtest(&every("100ms"), &[]);
    assert!(faster["same"] == all && counts(&faster)[1] >= all - 1 && said(&faster) == "would start", "{faster}");
}

#[test]
fn a_run_that_its_deploy_asked_for_is_replayed() {
    let (home, boot) = (Home::new(), on_ping("").replace("App.Ping", "System.Boot"));
    home.on_yaml("deploy", &boot, &["--run"]).expect(0);
    home.serve().assert_replays(&boot, 2);
}
