//! A route's `auth`: who gets in, what the others learn, and what reaches the log.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::json;

use crate::support::*;

const KEY: &str = "whsec_c2lnbmluZy1rZXktZm9yLXRlc3Rz";
const BODY: &str = r#"{"b":1.0,  "a":"\u00e9"}"#;
const ECHO: &str = "steps: [{id: reply, run: http.reply, with: {body: '${trigger.body}'}}]";

type Headers = Vec<(&'static str, String)>;

fn guarded(name: &str, route: &str, auth: &str) -> String {
    let trigger = format!("event: Fact.Http.Received, filter: {{route: {route}, method: POST}}, auth: {auth}");
    format!("name: {name}\ntrigger: {{{trigger}}}\n{ECHO}")
}

fn put_secret(home: &Home, key: &str, value: &str) {
    let value = std::fs::File::open(home.write("secrets/value", value).path("secrets/value")).unwrap();
    Outcome::of(home.command(&["secret", "put", key]).stdin(value)).expect(0);
}

#[track_caller]
fn send(host: &Host, route: &str, headers: &Headers, body: &str) -> Answer {
    let request = host.request(Method::POST, &format!("/in/{route}")).body(body.to_owned());
    headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).submit()
}

/// The headers of `scheme` for `BODY`, sent `age` seconds ago. Where it can, a stale key signs first.
fn signed(scheme: &str, age: i64) -> Headers {
    let time = jiff::Timestamp::now().as_second() - age;
    let mac = |key: &str, prefix: String| {
        Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes())
            .unwrap()
            .chain_update(prefix + BODY)
            .finalize()
            .into_bytes()
    };
    let in_hex = |key, prefix| hex::encode(mac(key, prefix));
    match scheme {
        "github" => vec![("x-hub-signature-256", format!("sha256={}", in_hex(KEY, String::new())))],
        "stripe" => {
            let [old, new] = ["stale", KEY].map(|key| in_hex(key, format!("{time}.")));
            vec![("stripe-signature", format!("t={time},v1={old},v1={new},v0=00"))]
        }
        "slack" => vec![
            ("x-slack-request-timestamp", time.to_string()),
            ("x-slack-signature", format!("v0={}", in_hex(KEY, format!("v0:{time}:")))),
        ],
        _ => {
            let [old, new] =
                ["stale", "signing-key-for-tests"].map(|key| STANDARD.encode(mac(key, format!("m1.{time}."))));
            let signatures = format!("v1,{old} v1a,AAAA v1,{new}");
            vec![
                ("webhook-id", "m1".into()),
                ("webhook-timestamp", time.to_string()),
                ("webhook-signature", signatures),
            ]
        }
    }
}

#[test]
fn signatures_cover_the_raw_bytes_and_every_refusal_looks_the_same() {
    let (home, schemes) = (Home::new(), ["github", "stripe", "slack", "standard-webhooks"]);
    put_secret(&home, "KEY", KEY);
    for scheme in schemes {
        home.playbook(&guarded(scheme, scheme, &format!("{{scheme: {scheme}, secret: KEY}}")));
    }
    let host = home.serve();
    let stranger = send(&host, "no-such-route", &vec![], BODY).expect(401);
    for scheme in schemes {
        let headers = signed(scheme, 0);
        assert_eq!(send(&host, scheme, &headers, BODY).expect(200).text, r#"{"b":1.0,"a":"é"}"#);
        let mut refused = vec![
            send(&host, scheme, &headers, &BODY.replace("1.0", "1.1")),
            send(&host, scheme, &headers, &BODY.replace("  ", " ")),
            send(&host, scheme, &headers, "{not even JSON"),
            send(&host, scheme, &headers.iter().map(|(name, _)| (*name, "t=,v1=".into())).collect(), BODY),
            host.post_as(scheme, "application/json", BODY),
        ];
        if scheme != "github" {
            refused.extend([3600, -3600].map(|age| send(&host, scheme, &signed(scheme, age), BODY)));
        }
        refused.into_iter().for_each(|answer| assert_eq!(answer.expect(401).text, stranger.text));
        host.assert_no_trace_of(headers.last().unwrap().1.split(",v0=").next().unwrap());
    }
    let v0_only = signed("stripe", 0).into_iter().map(|(name, value)| (name, value.replace("v1=", "v0="))).collect();
    send(&host, "stripe", &v0_only, BODY).expect(401);
    assert_eq!(column(&host.facts("Fact.Http.Received"), "/actor"), schemes.map(|scheme| format!("auth:{scheme}")));
    assert_eq!(host.facts("Fact.Run.Started").len(), 4);
}

/// The examples that GitHub, Slack and the Standard Webhooks libraries publish.
#[test]
fn published_test_vectors_pass() {
    let host = Home::new().serve();
    let slack = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V\
        &channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=\
        &response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN\
        &trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    let vectors: [(_, _, _, &[_]); 3] = [
        (
            "github",
            "It's a Secret to Everybody",
            "Hello, World!",
            &[("x-hub-signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")],
        ),
        (
            "slack, tolerance: 36500d",
            "8f742231b10e8888abcd99yyyzzz85a5",
            slack,
            &[
                ("x-slack-request-timestamp", "1531420618"),
                ("x-slack-signature", "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"),
            ],
        ),
        (
            "standard-webhooks, tolerance: 36500d",
            "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
            r#"{"test": 2432232314}"#,
            &[
                ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
                ("webhook-timestamp", "1614265330"),
                ("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
            ],
        ),
    ];
    for (scheme, secret, body, headers) in vectors {
        put_secret(&host, "KEY", secret);
        host.on_yaml("deploy", guarded("hook", "hook", &format!("{{secret: KEY, scheme: {scheme}}}")), &[]).expect(0);
        send(&host, "hook", &headers.iter().map(|&(name, value)| (name, value.into())).collect(), body).expect(200);
    }
}

#[test]
fn tokens_and_passwords_admit_their_holders_and_stay_out_of_the_log() {
    let home = Home::new();
    put_secret(&home, "PAIR", "ada:correct-horse");
    home.playbook(&guarded("bearer", "bearer", "{scheme: token, secret: PAIR}"));
    home.playbook(&guarded("own", "own", "{scheme: token, secret: PAIR, header: X-Pass}"));
    let host = home.playbook(&guarded("basic", "basic", "{scheme: basic, secret: PAIR}")).serve();
    for (password, status) in [("correct-horse", 200), ("correct-hors", 401), ("", 401)] {
        let (to, pair) = (|route| host.request(Method::POST, &format!("/in/{route}")), format!("ada:{password}"));
        to("bearer").bearer_auth(&pair).submit().expect(status);
        to("own").header("x-pass", &pair).submit().expect(status);
        to("basic").basic_auth("ada", Some(password)).submit().expect(status);
    }
    assert!(host.post("basic", json!({})).expect(401).headers["www-authenticate"].as_bytes().starts_with(b"Basic"));
    assert!(!json!(host.facts("Fact.Http.Received")).to_string().contains("x-pass"));
    host.assert_no_trace_of("correct-hors");
}

#[test]
fn an_open_route_takes_anyone_and_keeps_its_errors_to_itself() {
    let failing = guarded("open", "open", "none").replace("trigger.body", "trigger.body.internal_name");
    let host = Home::new().playbook(&failing).serve();
    assert_eq!(send(&host, "open", &vec![], r#"{"internal_name": "hi"}"#).expect(200).text, "hi");
    assert!(!send(&host, "open", &vec![], "{}").expect(500).text.contains("internal_name"));
    assert_eq!(column(&host.facts("Fact.Http.Received"), "/actor"), ["anonymous"; 2]);
}

#[test]
fn an_unset_secret_is_a_warning_and_refuses_every_request() {
    let host = Home::new().serve();
    let deployed = host.on_yaml("deploy", guarded("hook", "hook", "{scheme: github, secret: KEY}"), &[]);
    deployed.expect(0).mentions(&["warning", "KEY is not set", "refuses every request"]);
    send(&host, "hook", &signed("github", 0), BODY).expect(401);
    put_secret(&host, "KEY", KEY);
    send(&host, "hook", &signed("github", 0), BODY).expect(200);
}

#[test]
fn the_operator_learns_the_reason_and_the_edge_limits_guesses() {
    let home = Home::new().playbook(&guarded("hook", "hook", "{scheme: github, secret: KEY}"));
    put_secret(&home, "KEY", KEY);
    let host = home.serve();
    let (edge, signature) = (host.on_edge(), signed("github", 0).remove(0));
    let post = |body| edge.request(Method::POST, "/in/hook", "").header(signature.0, &signature.1).body(body).submit();
    (0..20).for_each(|_| drop(post(BODY).expect(200)));
    post("{}").expect(401);
    let failed = &host.await_facts("Fact.Auth.Failed", 1)[0]["data"];
    assert_eq!([&failed["route"], &failed["reason"]], ["hook", "the signature does not match"]);
    assert!((0..500).any(|_| post("{}").status == 429));
}

#[test]
fn no_other_playbook_or_tool_weakens_a_route() {
    let home = Home::new().settings(&tool("hook", "", &[]));
    put_secret(&home, "KEY", KEY);
    let (host, github) = (home.serve(), "{scheme: github, secret: KEY}");
    let deploy = |yaml: String| host.on_yaml("deploy", yaml, &[]);
    deploy(guarded("first", "hook", github).replace(", method: POST", "")).expect(0);
    for other in ["none", "null", "{scheme: github, secret: OTHER}", "{scheme: token, secret: KEY}"] {
        deploy(guarded("second", "[fresh, hook]", other)).expect(1).mentions(&["route `hook`", "local/first", github]);
    }
    deploy(guarded("second", "hook", github)).expect(0);
    for trigger in ["event: Fact.Http.Received", "event: Fact.Http.*, filter: {route: hook}"] {
        deploy(format!("name: all\ntrigger: {{{trigger}, auth: none}}\n{ECHO}")).expect(1).mentions(&["to a route"]);
        deploy(format!("name: all\ntrigger: {{{trigger}}}\n{ECHO}")).expect(0);
        host.post("hook", json!({})).expect(401);
        send(&host, "hook", &vec![], BODY).expect(401);
        host.cli(&["call", "hook"]).expect(1).mentions(&["no playbook"]);
    }
    assert!(host.facts("Fact.Http.Received").is_empty());
    send(&host, "hook", &signed("github", 0), BODY).expect(200);
}

#[test]
fn each_fault_of_an_auth_is_named() {
    let home = Home::new();
    for (auth, cause) in [
        ("github", "a scheme and its secret"),
        ("{scheme: github}", "a scheme and its secret"),
        ("{scheme: githb, secret: KEY}", "did you mean `github`"),
        ("{scheme: github, secret: hunter2}", "a secret's key"),
        ("{scheme: github, secret: KEY, tolerance: 1m}", "no timestamp"),
        ("{scheme: basic, secret: KEY, header: X-A}", "only with `scheme: token`"),
    ] {
        let outcome = home.on_yaml("deploy", guarded("hook", "hook", auth), &[]).expect(1);
        outcome.mentions(&["trigger: auth", cause]);
    }
    home.assert_no_trace_of("hunter2");
}
