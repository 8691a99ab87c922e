use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{Broker, await_metric, restored};
use crate::support::{Home, column, eventually, on_route};

const ITEMS: usize = 4;

fn count(home: &Home, kind: &str) -> usize {
    let sql = "SELECT count(*) FROM facts WHERE type = ?";
    home.database("facts.db").query_row(sql, [kind], |row| row.get::<_, u32>(0)).unwrap() as usize
}

#[test]
#[ignore = "needs servers"]
fn killing_a_worker_the_host_and_a_node_under_load_loses_and_repeats_nothing() {
    let mut broker = Broker::new(3, "");
    let effects = broker.folder.path().join("effects");
    let steps = r#"
  - id: work
    queue: far
    for_each: [0, 1, 2, 3]
    parallel: 4
    retry: {attempts: 1}
    run: shell.run
    with: {command: 'sleep 0.1; echo "$KEY" >> "$FILE"', env: {KEY: '${run.id} work[${index}]', FILE: 'EFFECTS'}}"#;
    let playbook = on_route("job", &steps.replace("EFFECTS", effects.to_str().unwrap()));
    let home = broker.home("name = 'a'\nworker_timeout = '3s'").playbook(&playbook);
    let mut workers = vec![broker.worker(&["--slots", "2"]), broker.worker(&["--slots", "2"])];
    let (host, is_over) = (parking_lot::Mutex::new(Some(home.serve())), AtomicBool::new(false));
    let leader = |broker: &Broker, stream: &str| {
        let name =
            eventually("a leader", || broker.stream(stream)?.cluster.filter(|it| it.replicas.len() == 2)?.leader);
        name[1..].parse::<usize>().unwrap()
    };
    let more_steps = || {
        let before = count(&home, "Fact.Step.Completed");
        eventually("more steps", || (count(&home, "Fact.Step.Completed") >= before + 2 * ITEMS).then_some(()));
    };

    let accepted = std::thread::scope(|threads| {
        // It keeps a few runs under way throughout.
        let load = threads.spawn(|| {
            let mut accepted = 0;
            while !is_over.load(Ordering::Relaxed) {
                let has_room = || accepted < count(&home, "Fact.Run.Completed") + 8 || is_over.load(Ordering::Relaxed);
                eventually("room for a run", || has_room().then_some(()));
                host.lock().as_ref().unwrap().post("job", json!({})).expect(202);
                accepted += 1;
            }
            accepted
        });
        let kills = threads.spawn(|| {
            more_steps();
            workers[0] = broker.worker(&["--slots", "2"]);
            more_steps();
            {
                let mut host = host.lock();
                *host = None;
                *host = Some(home.serve());
            }
            more_steps();
            let node = leader(&broker, "FACTLINE_FACTS_a");
            broker.kill(node);
            more_steps();
        });
        let killed = kills.join();
        is_over.store(true, Ordering::Relaxed);
        killed.and(load.join()).unwrap()
    });
    let host = host.into_inner().unwrap();
    eventually("every run to end", || (count(&home, "Fact.Run.Completed") == accepted).then_some(()));

    let mut completed = home.facts("Fact.Step.Completed");
    completed.retain(|fact| fact["data"]["path"] != "work");
    let keys = column(&completed, "/data/run").into_iter().zip(column(&completed, "/data/path"));
    let keys: BTreeSet<_> = keys.map(|(run, path)| format!("{run} {path}")).collect();
    assert_eq!((completed.len(), keys.len()), (accepted * ITEMS, accepted * ITEMS));
    let effects = std::fs::read_to_string(effects).unwrap();
    assert_eq!(effects.lines().map(String::from).collect::<BTreeSet<_>>(), keys);
    // Only an attempt that is on record as cut off may have had its effect as well.
    assert!(effects.lines().count() <= keys.len() + count(&home, "Fact.Step.Failed"));

    await_metric(&host, "mirror_lag_facts 0");
    drop((host, workers));
    let seqs: Vec<_> = broker.mirrored("a").into_iter().map(|(.., seq)| seq.to_string()).collect();
    assert_eq!(seqs, column(&home.facts("*"), "/seq"));
    restored(&broker, &home, &[]);
}
