//! A secret reaches the peer whole, and comes back in no file and no output.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::support::*;

/// Every escaped form keeps `MARK`, so one search finds them all.
const VALUE: &str = "Zq7Xw9Kp/+ é\"<&'(*~\\🔑=end";
const MARK: &str = "Zq7Xw9Kp";

/// `VALUE` as common libraries write it.
fn encodings() -> Vec<String> {
    let hex: String = VALUE.bytes().map(|byte| format!("{byte:02x}")).collect();
    let (base64, json) = (BASE64_STANDARD.encode(VALUE), json!(VALUE).to_string());
    let mut forms = vec![
        VALUE.to_owned(),
        format!("{}\r\n{}", &base64[..20], &base64[20..]),
        base64.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D"),
        BASE64_URL_SAFE_NO_PAD.encode(VALUE),
        base64,
        hex.to_uppercase(),
        hex,
    ];
    let written = [
        "Zq7Xw9Kp%2F%2B%20%C3%A9%22%3C%26'(*~%5C%F0%9F%94%91%3Dend",
        "Zq7Xw9Kp%2f%2b+%c3%a9%22%3c%26%27(*%7e%5c%f0%9f%94%91%3dend",
        "Zq7Xw9Kp/+%20%C3%A9%22%3C&'(*~%5C%F0%9F%94%91=end",
        "Zq7Xw9Kp%252F%252B%2520%25C3%25A9%2522%253C%2526%2527%2528%252A~%255C%25F0%259F%2594%2591%253Dend",
        r#"Zq7Xw9Kp\/+ \u00e9\"<&'(*~\\\ud83d\udd11=end"#,
        r#"Zq7Xw9Kp/\u002B \u00E9\u0022\u003C\u0026\u0027(*~\\\uD83D\uDD11=end"#,
        r#"Zq7Xw9Kp/+ \xc3\xa9"<&\'(*~\\\xf0\x9f\x94\x91=end"#,
        r#"Zq7Xw9Kp/+ é\\\"<&'(*~\\\\🔑=end"#,
        r"Zq7Xw9Kp&#x2F;+ é&#34;&lt;&amp;&#039;(*~\🔑=end",
        &json[1..json.len() - 1],
    ];
    forms.extend(written.map(String::from));
    forms
}

fn planted(playbook: &str) -> Host {
    let host = Home::new().playbook(playbook).serve();
    host.put_secret("KEY", VALUE).expect(0);
    host
}

#[track_caller]
fn assert_kept_secret(host: Host, marks: &[&str]) {
    let check = |home: &Home| marks.iter().for_each(|mark| home.assert_no_trace_of(mark));
    check(&host);
    check(&host.stop());
}

#[test]
fn a_secret_used_in_every_way_reaches_the_peer_and_leaves_no_trace() {
    let steps = "
  - id: send
    run: webhook.send
    with:
      url: PEER${secret.KEY}
      query: {key: '${secret.KEY}'}
      headers: {x-key: '${secret.KEY}'}
      basic_auth: {username: me, password: '${secret.KEY}'}
      body: {key: '${secret.KEY}'}
  - {id: sql, run: database.query, with: {sql: 'SELECT $1 AS raw, hex($1) AS hex, length($1) AS n', params: ['${secret.KEY}']}}
  - {id: note, run: log.write, with: {message: 'heard ${steps.send.body} and ${trigger.body}'}}
  - {id: reply, run: http.reply, with: {body: ['${steps.send.body}', '${steps.sql.rows[0]}', '${trigger.body}']}}";
    let peer = Peer::new();
    let host = planted(&on_route("use", &steps.replace("PEER", &peer.url())));
    let framed = |forms: Vec<String>| forms.iter().map(|form| format!("50% \\ &\n{form}\nend")).collect::<Value>();
    let answer = std::thread::scope(|scope| {
        let request = host.ingest("use").header("x-note", encodings().swap_remove(4)).json(&json!({VALUE: VALUE}));
        let caller = scope.spawn(|| request.submit());
        let call = peer.accept();
        assert_eq!((call.header("x-key"), call.json()), (Some(VALUE), json!({"key": VALUE})));
        assert_eq!(call.head[0].matches(MARK).count(), 2);
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("me:{VALUE}")));
        assert_eq!(call.header("authorization"), Some(&*basic));
        let echo = json!({"head": call.head, "body": call.body, "forms": framed(encodings())});
        call.answer_with(200, &format!("x-echo: {VALUE}\r\n"), echo);
        caller.join().unwrap().expect(200)
    });
    let (label, reply) = ("[masked:KEY]", answer.json());
    assert_eq!(reply[0]["forms"], framed(vec![label.into(); encodings().len()]));
    assert_eq!(reply[1], json!({"raw": label, "hex": label, "n": VALUE.chars().count()}));
    assert_eq!(reply[2], json!({label: label}));
    assert!(!answer.text.contains(MARK), "{}", answer.text);
    eventually("the log line", || host.read("stderr.log").contains("heard").then_some(()));
    let in_basic = BASE64_STANDARD.encode(format!("me:{MARK}"));
    assert_kept_secret(host, &[MARK, &in_basic[..12], &encodings()[4], &encodings()[5]]);
}

#[test]
fn a_secret_is_in_no_error() {
    let (host, peer) = (planted(&echo("echo")), Peer::new());
    let address = format!("{}hooks/{MARK}{MARK}?token={MARK}", peer.url());
    host.put_secret("URL", &address).expect(0);
    let fails = |step: &str| {
        host.on_yaml("deploy", format!("name: failing\ntool: {{}}\nsteps: [{{id: a, {step}}}]"), &[]).expect(0);
        let result = host.mcp(Revision::Stateless).call("failing", json!({}));
        assert!(!result.error(&["failed"]).contains(MARK), "{step}: {result:?}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            peer.accept().answer(500, json!({"no such hook": address, "key": VALUE}));
            drop(peer.accept());
        });
        (0..2).for_each(|_| fails("run: webhook.send, with: {url: '${secret.URL}'}"));
    });
    for step in [
        "run: http.request, with: {url: '${secret.KEY}'}",
        "run: http.request, with: {url: '${secret.URL}', method: '${secret.KEY}'}",
        "run: http.request, with: {url: '${secret.URL}', headers: [['${secret.KEY}', a]]}",
        "run: database.count, with: {table: '${secret.KEY}'}",
        "run: database.query, with: {sql: 'SELECT json_extract(1, $1)', params: ['${secret.KEY}']}",
    ] {
        fails(step);
    }
    assert_kept_secret(host, &[MARK]);
}

#[test]
fn a_secret_that_someone_pastes_is_kept_out_of_the_log() {
    let host = planted(&echo("echo"));
    let (pasted, yaml) = (json!({"key": VALUE}).to_string(), format!("{}# {VALUE}", echo("pasted")));
    host.cli(&["emit", "Fact.App.Pasted", &pasted]).expect(0);
    host.on_yaml("run", "name: once\nsteps: [{id: a, run: data.set}]", &["--input", &pasted]).expect(0);
    host.on_yaml("deploy", &yaml, &[]).expect(1).mentions(&["holds a secret's value", "${secret.KEY}"]);
    host.on_yaml("run", &yaml, &[]).expect(1).mentions(&["holds a secret's value"]);
    host.post_as("echo", "text/plain", VALUE).expect(200);
    host.post(&format!("echo?key={}", encodings()[7]), json!({})).expect(200);
    assert_kept_secret(host, &[MARK]);
}

#[test]
fn a_secret_outlives_a_restart_until_it_is_removed_and_only_its_digest_is_shown() {
    let length = " [{id: a, run: database.query, with: {sql: 'SELECT length($1) AS n', params: ['${secret.KEY}']}},
        {id: b, run: http.reply, with: {body: '${prev.rows[0].n}'}}]";
    let host = planted(&on_route("length", length)).stop().serve();
    assert_eq!(host.post("length", json!({})).json(), VALUE.chars().count());
    host.put_secret("KEY", "\u{feff}rotated\r\n").expect(0);
    assert_eq!(host.post("length", json!({})).json(), "rotated".len());
    let digests = column(&host.facts("Fact.Secret.Written"), "/data/digest");
    assert_ne!(digests[0], digests[1]);
    assert_eq!(column(&host.rows(&["secret", "list"]), "/digest"), digests[1..]);
    host.cli(&["secret", "remove", "KEY"]).expect(0);
    host.post("length", json!({})).refused(500, &["KEY is not set"]);
    assert_kept_secret(host, &[MARK, "rotated"]);
}

#[test]
fn a_malformed_key_is_refused_and_not_repeated() {
    let home = Home::new();
    for key in ["", "lower", "../KEY", "TWO WORDS", "KEY\n", "É", &"K".repeat(129), VALUE] {
        assert!(!home.put_secret(key, "a value").expect(1).mentions(&["A-Z"]).stderr.contains(MARK));
    }
    home.put_secret("FACTLINE_INGEST", "a value").expect(1).mentions(&["ingest token"]);
    home.put_secret("EMPTY", "\n").expect(1).mentions(&["bytes"]);
    assert!(home.facts("Fact.Secret.*").is_empty());
}
