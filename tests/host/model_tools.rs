//! What a scripted model's tool calls come to: the built-in tools, playbooks, and calls that are wrong.

use serde_json::{Value, json};

use crate::models::run;
use crate::support::*;

const BUILT_IN: &str = "calculator dice_roll fetch_url http_request web_search read_file write_file shell_command json_parse random_choice";

/// Makes the calls in one turn, with all built-in tools on offer, and gives what the model is told.
fn told(home: &Home, calls: &[(&str, Value)], meanwhile: impl FnOnce()) -> Vec<String> {
    let (model, mut results) = (Model::new(), Vec::new());
    let tools: Vec<_> = BUILT_IN.split(' ').map(|name| format!("builtin://{name}")).collect();
    let yaml = model.playbook("m", &format!("prompt: Hi, tools: {tools:?}"));
    let script = || {
        model.asked().use_tools(calls);
        meanwhile();
        let asked = model.asked();
        results = asked.results();
        asked.say("Done.");
    };
    model.during(|| run(home, &yaml, &[], &[]), script).expect(0);
    results
}

/// Each call must give an error that mentions its text.
#[track_caller]
fn assert_refused(home: &Home, cases: &[(&str, Value, &str)], meanwhile: impl FnOnce()) {
    let calls: Vec<_> = cases.iter().map(|(tool, arguments, _)| (*tool, arguments.clone())).collect();
    for (result, (_, _, mention)) in told(home, &calls, meanwhile).iter().zip(cases) {
        assert!(result.starts_with("Error: ") && result.contains(mention), "`{mention}` is missing from {result}");
    }
}

fn allowing(peer: &Peer) -> Home {
    let host = peer.url().replace("http://", "").replace('/', "");
    Home::new().settings(&format!("[tools]\nallow_hosts = ['{host}']\nsearch_url = '{}html/'", peer.url()))
}

#[test]
fn local_tools_give_their_documented_formats() {
    let home = Home::new();
    let calls = [
        ("calculator", json!({"expression": "sqrt(144) + 2 * pi"})),
        ("json_parse", json!({"json_string": r#"{"a":[1,2.50],"b":"é"}"#})),
        ("write_file", json!({"path": "out/é.md", "content": "héllo"})),
        ("shell_command", json!({"command": "echo one | tr o O; echo two >&2; exit 3"})),
        ("shell_command", json!({"command": "true"})),
        ("random_choice", json!({"options": " red, ,red "})),
        ("shell_command", json!({"command": "yes | head -c 50000"})),
        ("dice_roll", json!({"notation": "2d6+3"})),
    ];
    let results = told(&home, &calls, || {});
    let (json, shell) = (r#"{"a": [1, 2.50], "b": "é"}"#, "Exit code: 3\nOne\n\nSTDERR:\ntwo\n");
    assert_eq!(results[..6], ["18.283185307179586", json, "Written 6 bytes to out/é.md", shell, "(no output)", "red"]);
    assert_eq!(results[6], "y\n".repeat(5120) + "\n...(truncated to 10KB)");
    let mut throws = (1..=6).flat_map(|one| (1..=6).map(move |other| (one, other)));
    assert!(throws.any(|(one, other)| results[7] == format!("2d6+3: [{one}, {other}]+3 = {}", one + other + 3)));
    assert_eq!(told(&home, &[("read_file", json!({"path": "out/é.md"}))], || {}), ["héllo"]);
}

#[test]
fn a_wrong_call_is_an_error_for_the_model_and_the_loop_goes_on() {
    let deep = format!("{{\"a\": {}{}}}", "[".repeat(110), "]".repeat(110));
    let cases = [
        ("calculater", json!({}), "unknown tool `calculater`"),
        ("shell.run", json!({"command": "true"}), "unknown tool"),
        ("calculator", json!("{\"expression\": "), "malformed"),
        ("calculator", json!([1]), "expected a JSON object"),
        ("calculator", json!(deep), "malformed"),
        ("calculator", json!(""), "\"expression\" is a required"),
        ("calculator", json!({"expression": 7}), "expression: the value is not of type"),
        ("calculator", json!({"expression": "${secret.FACTLINE_INGEST}"}), "unexpected `$`"),
        ("dice_roll", json!({"notation": "101d6"}), "1-100"),
        ("dice_roll", json!({"notation": "1d1"}), "2-1000"),
        ("dice_roll", json!({"notation": "d6"}), "NdM"),
        ("json_parse", json!({"json_string": "{"}), "invalid JSON"),
        ("random_choice", json!({"options": " , "}), "no options"),
        ("read_file", json!({"path": "../notes.txt"}), "relative path"),
        ("read_file", json!({"path": "absent.txt"}), "absent.txt"),
        ("fetch_url", json!({"url": "notes.txt"}), "https://"),
        ("http_request", json!({"url": "notes.txt", "method": "TRACE"}), "unsupported method"),
    ];
    let home = Home::new();
    assert_refused(&home, &cases, || {});
    assert!(
        column(&home.await_facts("Fact.Tool.Returned", cases.len()), "/data/is_error").iter().all(|is| is == "true")
    );
}

#[test]
fn web_tools_follow_redirects_and_cut_long_pages() {
    let site = Peer::new();
    let (home, url) = (allowing(&site), site.url());
    let page = told(&home, &[("fetch_url", json!({"url": url}))], || {
        site.accept().answer_with(302, "location: /moved\r\n", Value::Null);
        site.accept().answer_page(200, &format!("x{}", "é".repeat(30_000)));
    });
    assert_eq!(page, [format!("x{}\n...(truncated to 50KB)", "é".repeat(24_999))]);
    let posted = told(&home, &[("http_request", json!({"url": url, "method": "post", "body": "{\"a\": 1}"}))], || {
        let call = site.accept();
        assert_eq!((call.head[0].as_str(), call.json()), ("POST / HTTP/1.1", json!({"a": 1})));
        call.answer(409, json!("taken"));
    });
    assert_eq!(posted, ["HTTP 409\n\"taken\""]);
    assert_refused(&home, &[("fetch_url", json!({"url": url}), "HTTP 404")], || site.accept().answer_page(404, ""));
}

#[test]
fn a_model_reaches_no_loopback_server_that_the_settings_do_not_allow() {
    let (allowed, other) = (Peer::new(), Peer::new());
    let home = allowing(&allowed);
    let spellings = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"];
    let urls = spellings.map(|host| other.url().replace("127.0.0.1", host));
    for tool in ["fetch_url", "http_request"] {
        assert_refused(&home, &urls.each_ref().map(|url| (tool, json!({"url": url}), "allow_hosts")), || {});
    }
    for url in &urls[..2] {
        let redirect = || allowed.accept().answer_with(302, &format!("location: {url}\r\n"), Value::Null);
        assert_refused(&home, &[("fetch_url", json!({"url": allowed.url()}), "allow_hosts")], redirect);
    }
    other.assert_not_called();
}

#[test]
fn a_search_gives_results_or_says_why_not() {
    let engine = Peer::new();
    let search = |status, page: &str| {
        let answer = || {
            let call = engine.accept();
            assert_eq!(call.head[0], "GET /html/?q=a%26b+c HTTP/1.1");
            call.answer_page(status, page);
        };
        told(&allowing(&engine), &[("web_search", json!({"query": "a&b c"}))], answer).remove(0)
    };
    let page = r#"<div class="result"><h2><a rel="nofollow" class="result__a"
        href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.com%2F%3Fa%3D1&amp;rut=9">A &amp; <b>B</b></a></h2>
        <a class="result__snippet">It&#x27;s
        <b>here</b>.</a></div><div class="result"><a class="result__a" href="https://example.org/">C</a></div>"#;
    assert_eq!(search(200, page), "1. A & B\nhttps://example.com/?a=1\nIt's here.\n\n2. C\nhttps://example.org/");
    assert_eq!(search(200, r#"<div class="no-results">Nothing</div>"#), "No results.");
    assert_mentions(&search(202, r#"<div class="anomaly-modal__title">Bots?</div>"#), &["Error: ", "blocked"]);
    assert_mentions(&search(200, "<p>Welcome to the hotel's network</p>"), &["Error: ", "cannot be read"]);
}

#[test]
fn a_playbook_is_a_tool_and_names_are_made_unique() {
    let double = "name: double
tool: {description: Doubles n., input_schema: {type: object, properties: {n: {type: integer}}, required: [n]}}
steps: [{id: work, run: data.set, with: {twice: '${trigger.body.n * 2}'}}]";
    let broken = "name: broken\nsteps: [{id: stop, run: flow.fail, with: {message: out of order}}]";
    let (home, model, long) = (Home::new().playbook(double).playbook(broken), Model::new(), "x".repeat(70));
    let inline = format!("{{name: double}}, {{name: 'a.b é'}}, {{name: {long}1}}, {{name: {long}2}}");
    let yaml = model.playbook("m", &format!("prompt: Hi, tools: ['playbook://double', 'playbook://broken', {inline}]"));
    let script = || {
        let first = model.asked();
        let tools = first.body["tools"].as_array().unwrap();
        let names = ["double", "broken", "double_2", "a_b__", &long[..64], &format!("{}_2", &long[..62])];
        assert_eq!(column(tools, "/function/name"), names);
        assert_mentions(&tools[0].to_string(), &["Doubles n.", "integer"]);
        first.use_tools(&[("double", json!({"n": 21})), ("broken", json!({})), ("double_2", json!({}))]);
        let second = model.asked();
        let results = second.results();
        assert_eq!(results[0], r#"{"twice":42}"#);
        assert_mentions(&results[1], &["Error: ", "out of order"]);
        assert_mentions(&results[2], &["no handler"]);
        second.say("42.");
    };
    model.during(|| run(&home, &yaml, &[], &[]), script).expect(0);
    let absent = model.playbook("m", "prompt: Hi, tools: ['playbook://doubel']");
    run(&home, &absent, &[], &[]).expect(1).mentions(&["no playbook", "double"]);
}

#[test]
fn progress_and_the_report_show_turns_and_calls() {
    let (home, model) = (Home::new(), Model::new());
    let yaml = model.playbook("m", "prompt: Hi, tools: ['builtin://calculator']");
    let script = || {
        model.asked().use_tools(&[("calculator", json!({"expression": "6 * 7"})), ("abacus", json!({}))]);
        model.asked().say("42.");
    };
    let shown = ["calls calculator, abacus (110 tokens)", "ask/1.0", r#"{"expression":"6 * 7"}"#, "unknown tool"];
    let progress = model.during(|| run(&home, &yaml, &[], &[]), script).expect(0).mentions(&shown);
    let report = home.cli(&["runs", &home.await_run("completed")]).expect(0).mentions(&shown).mentions(&["answered"]);
    println!("{}{}", progress.stderr, report.stdout);
}
