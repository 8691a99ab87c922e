//! Who gets in, and what guessing costs.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

/// Repeats a request until it gets 429, and counts those before, which must get `status`.
#[track_caller]
fn until_throttled(status: u16, mut send: impl FnMut() -> Answer) -> (usize, Answer) {
    for passed in 0..500 {
        let answer = send();
        if answer.status == 429 {
            assert_eq!(answer.headers["retry-after"], "1");
            return (passed, answer);
        }
        answer.expect(status);
    }
    panic!("no request was throttled");
}

#[test]
fn the_edge_wants_a_credential_whatever_the_gateway_allows() {
    let host = Home::new().settings("[mcp]\nanonymous = 'call'").serve();
    let edge = host.on_edge();
    host.on_gateway().sign_in("").expect(200);
    // Some clients ask without a credential before every request, which is no guess.
    for _ in 0..20 {
        assert_mentions(edge.sign_in("").expect(401).headers["www-authenticate"].to_str().unwrap(), &["Basic"]);
    }
    for file in ["edge.credential", "mcp-deploy.credential"].repeat(20) {
        edge.sign_in(&host.credential(file)).expect(200);
    }
    assert!(host.stop().facts("Fact.Auth.*").is_empty());
}

#[test]
fn a_foreign_host_or_origin_is_refused_on_both_listeners() {
    let host = Home::new().serve();
    let (edge, gateway) = (host.on_edge(), host.on_gateway());
    for (caller, other) in [(&edge, &gateway), (&gateway, &edge)] {
        let with = |name, value| caller.list_tools(&host.credential("edge.credential")).header(name, value).submit();
        with("host", "other.test").refused(403, &["Host"]);
        with("origin", &caller.url).expect(200);
        for origin in ["https://other.test", "null", &other.url] {
            with("origin", origin).refused(403, &["Origin"]);
        }
    }
}

#[test]
fn failed_sign_ins_are_throttled_before_the_password_is_looked_at() {
    let host = Home::new().serve();
    let (edge, good) = (host.on_edge(), host.credential("edge.credential"));
    let (passed, refusal) = until_throttled(401, || edge.sign_in("edge:wrong"));
    assert!(passed >= 10, "{passed}");
    let with_good = eventually("a good password to be throttled too", || {
        until_throttled(401, || edge.sign_in("edge:wrong"));
        Some(edge.sign_in(&good)).filter(|answer| answer.status == 429)
    });
    assert_eq!(with_good.text, refusal.text);
    host.on_gateway().sign_in(&good).expect(200);
    eventually("the limit to lift", || (edge.sign_in(&good).status == 200).then_some(()));

    until_throttled(401, || edge.request(Method::POST, "/in/any", "").bearer_auth("wrong").submit());
    until_throttled(401, || edge.get("/pages/any", "admin:wrong"));
}

#[test]
fn a_good_credential_has_a_limit_of_its_own() {
    let host = Home::new().settings("requests_per_second = 2").serve();
    let (edge, good) = (host.on_edge(), host.credential("edge.credential"));
    until_throttled(200, || edge.sign_in(&good)).1.refused(429, &["edge.requests_per_second"]);
    edge.sign_in(&host.credential("mcp-deploy.credential")).expect(200);
}

#[test]
fn five_wrong_guesses_lock_an_address_out_of_deploying_and_nothing_else() {
    let host = Home::new().settings("[mcp.deploy]\nenabled = true").serve();
    let (edge, gateway, deploy) = (host.on_edge(), host.on_gateway(), host.credential("mcp-deploy.credential"));
    for caller in [&edge, &gateway, &edge, &gateway, &gateway] {
        caller.sign_in(&deploy).expect(200);
        caller.sign_in("mcp-deploy:guess").refused(401, &["wrong"]);
    }
    for caller in [&edge, &gateway] {
        let [right, wrong] = [&deploy, "mcp-deploy:guess"].map(|it| caller.sign_in(it).refused(401, &["locked out"]));
        assert_eq!(right.text, wrong.text);
        assert!(right.headers.contains_key("retry-after"));
        caller.get("/pages/any", &deploy).refused(401, &["locked out"]);
        caller.sign_in(&host.credential("edge.credential")).expect(200);
    }
    // Other systems have only the one loopback address.
    if cfg!(target_os = "linux") {
        host.caller(&edge.url, "127.0.0.2").sign_in(&deploy).expect(200);
    }
    assert_eq!(host.await_facts("Fact.Auth.LockedOut", 1)[0]["data"]["address"], "127.0.0.1");
    assert_mentions(&host.stop().read("audit.jsonl"), &["Fact.Auth.Failed", "Fact.Auth.LockedOut"]);
}

#[test]
fn guesses_sent_together_get_no_more_tries() {
    let host = Home::new().settings("[mcp.deploy]\nmax_failures = 3").serve();
    let gateway = host.on_gateway();
    let answers = std::thread::scope(|threads| {
        [(); 16].map(|()| threads.spawn(|| gateway.sign_in("mcp-deploy:guess"))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(answers.iter().filter(|answer| !answer.text.contains("locked out")).count(), 3);
}

#[test]
fn a_lockout_ends() {
    let host = Home::new().settings("[mcp.deploy]\nmax_failures = 1\nlockout = '200ms'").serve();
    let (gateway, deploy) = (host.on_gateway(), host.credential("mcp-deploy.credential"));
    gateway.sign_in("mcp-deploy:guess").expect(401);
    host.await_facts("Fact.Auth.LockedOut", 1);
    eventually("the lockout to end", || (gateway.sign_in(&deploy).status == 200).then_some(()));
}

#[test]
fn failures_are_recorded_sparingly_and_hold_no_password() {
    let host = Home::new().serve();
    let gateway = host.on_gateway();
    host.on_edge().sign_in("edge:planted-password").expect(401);
    gateway.sign_in("planted-password:edge").expect(401);
    let facts = host.await_facts("Fact.Auth.Failed", 2);
    assert_eq!(facts[0]["data"], json!({"address": "127.0.0.1", "user": "edge", "listener": "edge"}));
    assert_eq!(facts[1]["data"], json!({"address": "127.0.0.1", "user": null, "listener": "gateway"}));

    (0..200).for_each(|_| drop(gateway.sign_in("edge:planted-password").expect(401)));
    let home = host.stop();
    assert!((30..150).contains(&home.facts("Fact.Auth.Failed").len()));
    home.assert_no_trace_of("planted-password");
}
