use serde_json::json;

use super::{Broker, queued};
use crate::support::eventually;

#[test]
#[ignore = "needs servers"]
fn queued_steps_are_replayed_by_a_backtest() {
    let broker = Broker::single();
    let playbook = queued(
        "job",
        "for_each: '${trigger.body.codes}', parallel: 2, run: shell.run, with: {command: 'exit $C', env: {C: '${item}'}}",
    ) + "  - {id: sum, queue: far, run: fact.emit, with: {type: Fact.App.Sum, data: {n: '${prev.results | length}'}}}\n";
    let (host, worker) = (broker.home("").playbook(&playbook).serve(), broker.worker(&["--slots", "1"]));
    for codes in [json!([0, 0, 0]), json!([0, 1, 0])] {
        host.post("job", json!({"codes": codes})).expect(202);
    }
    ["completed", "failed"].iter().for_each(|status| _ = host.await_run(status));
    drop(worker);
    host.post("job", json!({"codes": [0]})).expect(202);
    host.cli(&["cancel", &host.await_run("waiting")]).expect(0);
    eventually("no call to be left", || super::table(&host, "SELECT * FROM queued_calls").is_empty().then_some(()));

    let report = host.on_yaml("backtest", &playbook, &["--json"]).expect(0).json();
    assert_eq!((&report["replayed"], &report["same"]), (&json!(3), &json!(3)), "{report}");
    let report = host.on_yaml("backtest", playbook.replace("length", "length + 1"), &["--json"]).json();
    assert_eq!((&report["same"], &report["changed"]), (&json!(2), &json!(1)), "{report}");
}
