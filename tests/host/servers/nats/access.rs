use serde_json::json;

use super::{Broker, Worker, await_log, host_log, queued};
use crate::servers::exported;
use crate::support::Home;

#[test]
#[ignore = "needs servers"]
fn a_broker_is_reached_with_tls_and_a_password() {
    let (folder, ca) = (exported("TEST_NATS_CERTIFICATES"), exported("TEST_CA"));
    let pair = format!("cert = '{folder}/server.pem'\nkey = '{folder}/server.key'");
    let tls = format!(
        "tls {{cert_file: '{folder}/server.pem', key_file: '{folder}/server.key', ca_file: '{ca}', verify: true, timeout: 30}}"
    );
    let broker = Broker::new(1, &format!("{tls}\nauthorization {{user: fleet, password: 'pass/word-1', timeout: 30}}"));
    let settings = |ca: &str| format!("ca = '{ca}'\n{pair}\nuser = 'fleet'\npassword = '${{secret.NATS}}'");
    let host = broker.home(&settings(&exported("TEST_OTHER_CA"))).playbook(&queued("job", "run: file.list")).serve();
    host.post("job", json!({})).expect(202);

    await_log(|| host_log(&host), "secret NATS is not set");
    host.put_secret("NATS", "not-the-password").expect(0);
    await_log(|| host_log(&host), "certificate");
    host.settings(&broker.settings(&settings(&ca)));
    await_log(|| host_log(&host), "authorization violation");
    host.put_secret("NATS", "pass/word-1").expect(0);

    let url = broker.url().replace("nats://", "tls://fleet:pass%2Fword-1@");
    let worker = Worker::start(&Home::new().settings(&format!("[nats]\nca = '{ca}'\n{pair}")), &url, &[]);
    host.await_run("completed");
    host.assert_no_trace_of("word-1");
    assert!(!worker.log().contains("word-1"));
}

#[test]
#[ignore = "needs servers"]
fn a_broker_is_reached_with_a_token() {
    let broker = Broker::new(1, "authorization {token: 'the-token', timeout: 30}");
    let host = broker.home("token = 'the-token'").playbook(&queued("job", "run: file.list")).serve();
    let _worker = Worker::start(&Home::new(), &broker.url().replace("//", "//the-token@"), &[]);
    host.post("job", json!({})).expect(202);
    host.await_run("completed");
}
