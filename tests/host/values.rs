//! Values arrive as they were sent: with their type and digits, and never as code.

use serde_json::json;

use crate::support::*;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

fn through_two_steps() -> Host {
    let steps = "
  - {id: first, run: data.set, with: {v: '${trigger.body.v}'}}
  - {id: second, run: data.set, with: {v: '${prev.v}', text: '<${prev.v}>'}}
  - {id: reply, run: http.reply, with: {body: '${steps.second}'}}";
    Home::new().settings(&tool("pass", "", &[])).playbook(&on_route("pass", steps)).serve()
}

#[test]
fn numbers_keep_their_digits_in_the_log_a_template_and_the_reply() {
    let host = through_two_steps();
    for digits in [
        "8202522731445525542",
        "-9223372036854775809",
        "18446744073709551616",
        "1234567890123456789012345678901234567890123",
        "0.1234567890123456789012",
        "19.90",
        "1.0",
    ] {
        let (body, reply) = (format!(r#"{{"v":{digits}}}"#), format!(r#"{{"v":{digits},"text":"<{digits}>"}}"#));
        assert_eq!(host.post_as("pass", JSON, &body).expect(200).text, reply);
        for revision in Revision::BOTH {
            let result = host.mcp(revision).call("pass", parse(&body));
            assert_eq!(result.text(), reply);
            assert_eq!(result.0["structuredContent"].to_string(), reply);
        }
        assert_eq!(host.rows(&["call", "pass", &body])[0].to_string(), reply);
        let found = host.rows(&["facts", "--type", "Fact.Http.Received", "--where", &format!("body.v={digits}")]);
        assert_eq!(column(&found, "/data/body"), [body.as_str(); 4]);
    }
}

#[test]
fn a_filter_and_a_condition_tell_neighbouring_large_numbers_apart() {
    let steps = "steps: [{id: keep, run: data.set, with: {id: '${trigger.id}'}}]";
    let trigger = "trigger:\n  event: Fact.Http.Received\n ";
    let home = Home::new().playbook(&sink("ids"));
    home.playbook(&format!("name: filter\n{trigger} filter: {{route: ids, body.id: 8202522731445525542}}\n{steps}"));
    home.playbook(&format!(
        "name: condition\n{trigger} filter: {{route: ids}}\n  if: ${{trigger.body.id == 8202522731445525542}}\n{steps}"
    ));
    let host = home.serve();
    let ids = [8202522731445525541_i64, 8202522731445525543, 8202522731445525542];
    let [.., wanted] = ids.map(|id| host.post("ids", json!({"id": id})).expect(202).json());
    let mut runs = host.await_facts("Fact.Run.Completed", 5);
    runs.retain(|run| run["data"]["playbook"] != "ids");
    assert_eq!(column(&runs, "/correlation_id"), [wanted["correlation_id"].as_str().unwrap(); 2]);
}

#[test]
fn a_value_keeps_its_type_alone_and_is_text_inside_text() {
    let host = through_two_steps();
    for (value, text) in [
        (json!("007"), "<007>"),
        (json!("true"), "<true>"),
        (json!(""), "<>"),
        (json!(true), "<true>"),
        (json!(null), "<null>"),
        (json!([1, "2"]), r#"<[1,"2"]>"#),
        (json!({"z": {}, "a": []}), r#"<{"z":{},"a":[]}>"#),
    ] {
        let reply = host.post("pass", json!({"v": value})).expect(200);
        assert_eq!(reply.text, json!({"v": value, "text": text}).to_string());
    }
}

#[test]
fn data_is_never_code() {
    let host = through_two_steps();
    for text in [
        "${secret.KEY}",
        "${secret.FACTLINE_INGEST}",
        "{{ 7*7 }}",
        "{% if 1 %}x{% endif %} {# note #}",
        "$${run.id} ${",
        "<b>&amp;'\"\\ é 🦀 \u{0}\r\n",
    ] {
        let expected = json!({"v": text, "text": format!("<{text}>")});
        assert_eq!(host.post("pass", json!({"v": text})).expect(200).json(), expected);
        assert_eq!(host.mcp(Revision::Stateless).call("pass", json!({"v": text})).json(), expected);
    }
    let keyed = json!({"${run.id}": "${run.id}"});
    assert_eq!(host.post("pass", json!({"v": keyed})).json()["v"], keyed);
}

#[test]
fn data_stays_text_in_a_url_and_in_a_table() {
    let (peer, text) = (Peer::new(), "a/../b?c=d&e#f'); DROP TABLE notes; --");
    let steps = "
  - {id: save, run: database.insert, with: {table: notes, values: {text: '${trigger.body}'}}}
  - {id: tell, run: http.request, with: {url: 'PEERnotes/${trigger.body}/x'}}";
    let playbook = on_route("note", &steps.replace("PEER", &peer.url()));
    let host = Home::new().tables("CREATE TABLE notes (text)").playbook(&playbook).serve();
    host.post_as("note", "text/plain", text).expect(202);
    let call = peer.accept();
    assert!(call.head[0].starts_with("GET /notes/a%2F..%2Fb%3Fc%3Dd%26e%23f"), "{}", call.head[0]);
    assert!(call.head[0].ends_with("/x HTTP/1.1"), "{}", call.head[0]);
    let stored = host.database("data.db").query_row("SELECT text FROM notes", [], |row| row.get::<_, String>(0));
    assert_eq!(stored.unwrap(), text);
}

#[test]
fn forms_and_queries_are_decoded_and_keep_repeated_keys() {
    let host = Home::new().playbook(&echo("echo")).serve();
    let (form, fields) = ("a=x+y&b=%C3%A9&c=1&c=2&d=&e=1%2B1%3D2", ["x y", "é", "1+1=2"]);
    let expected = json!({"a": fields[0], "b": fields[1], "c": ["1", "2"], "d": "", "e": fields[2]});
    assert_eq!(host.post_as(&format!("echo?{form}"), FORM, form).expect(200).json(), expected);
    assert_eq!(host.facts("Fact.Http.Received")[0]["data"]["query"], expected);
    assert_eq!(host.post_as("echo", &format!("{FORM}; charset=UTF-8"), form).json(), expected);
    assert_eq!(host.post_as("echo", FORM, format!("{form} \r\n  ")).json(), expected);
}

#[test]
fn bodies_are_read_as_ordinary_clients_send_them() {
    let host = Home::new().playbook(&sink("keep")).serve();
    let cases = [
        ("application/json; charset=utf-8", r#"{"a":1}"#, json!({"a": 1})),
        ("Application/JSON", "[1]", json!([1])),
        ("application/cloudevents+json", r#"{"a":1}"#, json!({"a": 1})),
        (JSON, "\u{feff}{\"a\":1}\r\n", json!({"a": 1})),
        (JSON, r#""\ud83e\udd80""#, json!("🦀")),
        // What `curl -d` sends unless it is told otherwise.
        (FORM, r#"{"a":"x+y"}"#, json!({"a": "x+y"})),
        ("text/plain", "a=1 é\n", json!("a=1 é\n")),
        ("application/xml", "<a>1</a>", json!("<a>1</a>")),
    ];
    for (content_type, body, _) in &cases {
        host.post_as("keep", content_type, body).expect(202);
    }
    let bodies = host.facts("Fact.Http.Received").into_iter().map(|mut fact| fact["data"]["body"].take());
    assert_eq!(Vec::from_iter(bodies), cases.map(|(.., expected)| expected));
    host.post_as("keep", JSON, "").expect(202);
}

#[test]
fn a_header_may_hold_any_letter() {
    let host =
        Home::new().playbook(&on_route("h", " [{id: a, run: http.reply, with: {headers: {x-name: Zoë}}}]")).serve();
    assert_eq!(host.post("h", json!({})).expect(200).headers["x-name"].as_bytes(), "Zoë".as_bytes());
}
