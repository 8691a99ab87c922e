use serde_json::json;

use super::{Broker, as_admin, await_metric, only, queued, step_facts};
use crate::support::{Peer, assert_mentions, echo, eventually};

#[test]
#[ignore = "needs servers"]
fn with_the_broker_down_local_playbooks_go_on_and_queued_steps_wait() {
    let mut broker = Broker::single();
    broker.kill(0);
    let home = broker.home("[limits]\nqueue = 2").playbook(&echo("local"));
    let host = home.playbook(&queued("job", "run: file.list, timeout: 1h")).serve();
    for count in 1..=4 {
        host.post("job", json!({})).expect(202);
        host.await_facts("Fact.Step.Waiting", count);
    }
    assert_eq!(host.post("local", json!({"a": 1})).expect(200).json(), json!({"a": 1}));

    await_metric(&host, "nats_connected 0");
    await_metric(&host, r#"queue_steps{queue="far",state="waiting"} 4"#);
    await_metric(&host, &format!("mirror_lag_facts {}", host.facts("*").len()));
    assert_mentions(
        &as_admin(&host, "/api/overview"),
        &["cannot be reached", "mirror lags by", "4 waiting for a worker"],
    );

    drop(host);
    let host = home.serve();
    let _worker = broker.worker(&[]);
    broker.start(0);
    host.await_facts("Fact.Run.Completed", 5);
    await_metric(&host, "mirror_lag_facts 0");
    assert!(host.facts("Fact.Step.Failed").is_empty());
}

#[test]
#[ignore = "needs servers"]
fn a_step_on_a_worker_outlives_its_host_and_the_broker() {
    let (mut broker, peer) = (Broker::single(), Peer::new());
    let home = broker.home("").playbook(&queued("job", &format!("run: webhook.send, with: {{url: '{}'}}", peer.url())));
    let (host, _worker) = (home.serve(), broker.worker(&[]));
    host.post("job", json!({})).expect(202);
    let call = peer.accept();
    drop(host);
    broker.kill(0);
    call.answer(200, json!("done"));

    let host = home.serve();
    broker.start(0);
    assert_eq!(only(&host, "Fact.Step.Completed")["output"]["body"], "done");
    assert_eq!(step_facts(&host), ["Waiting 1", "Started 1", "Completed 1"]);
}

#[test]
#[ignore = "needs servers"]
fn offers_that_the_broker_lost_are_made_again() {
    let broker = Broker::single();
    let host = broker.home("").playbook(&queued("job", "run: file.list")).serve();
    host.post("job", json!({})).expect(202);
    eventually("the offer", || broker.stream("FACTLINE_STEPS").filter(|stream| stream.state.messages > 0));
    broker.with(async |context| context.delete_stream("FACTLINE_STEPS").await.unwrap());
    let _worker = broker.worker(&[]);
    host.await_run("completed");
}
