//! `/mcp` in raw HTTP, on both revisions.

use serde_json::json;

use crate::support::*;

fn echo_tool(properties: &str, required: &[&str]) -> Host {
    Home::new().settings(&tool("echo", properties, required)).playbook(&echo("echo")).serve()
}

#[test]
fn a_client_of_either_revision_connects_and_lists_the_tools() {
    let host = echo_tool("text = { type = 'string' }", &["text"]);
    for version in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let client = json!({"name": "tests", "version": "1"});
        let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client});
        let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
        let request = host.request(reqwest::Method::POST, "/mcp").json(&hello);
        let answer = request.header("accept", "application/json, text/event-stream").submit().expect(200);
        assert!(!answer.headers.contains_key("mcp-session-id"));
        assert_eq!(answer.json()["result"]["protocolVersion"], version);
        assert!(answer.json()["result"]["capabilities"]["tools"].is_object());
    }
    let older = host.mcp(Revision::Handshake);
    older.post().body(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#).submit().expect(202);
    older.result("ping", json!({}));
    let discovered = host.mcp(Revision::Stateless).result("server/discover", json!({}));
    assert_mentions(&discovered["supportedVersions"].to_string(), &Revision::BOTH.map(Revision::date));

    for revision in Revision::BOTH {
        assert_eq!(host.mcp(revision).tool_names(), ["echo"]);
        let listed = &host.mcp(revision).result("tools/list", json!({}))["tools"][0];
        assert_eq!(listed["description"], "Does echo.");
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        assert_eq!(listed["inputSchema"], schema);
    }
}

#[test]
fn an_agent_counts_records_and_counts_one_more_in_registered_tables_only() {
    let count = "
  - {id: count, run: database.count, with: {table: '${trigger.body.table}'}}
  - {id: reply, run: http.reply, with: {body: {table: '${prev.table}', count: '${prev.count}'}}}";
    let record = "
  - {id: save, run: database.insert, with: {table: leads, values: '${trigger.body}'}}
  - {id: reply, run: http.reply, with: {body: {recorded: yes}}}";
    let registered = "[databases.default]\nurl = 'data.db'\ntables = ['leads']\n";
    let home = Home::new().settings(&[registered, &tool("count", "", &[]), &tool("record", "", &[])].concat());
    home.tables("CREATE TABLE leads (email); CREATE TABLE salaries (amount)");
    let host = home.playbook(&on_route("count", count)).playbook(&on_route("record", record)).serve();
    for (before, revision) in Revision::BOTH.into_iter().enumerate() {
        let mcp = host.mcp(revision);
        assert_eq!(mcp.call("count", json!({"table": "leads"})).json(), json!({"table": "leads", "count": before}));
        assert_eq!(mcp.call("record", json!({"email": "a@b.example"})).text(), r#"{"recorded":"yes"}"#);
        assert_eq!(mcp.call("count", json!({"table": "leads"})).json()["count"], before + 1);
        mcp.call("count", json!({"table": "salaries"})).error(&["salaries"]);
    }
    let user = host.credential("edge.credential").split_once(':').unwrap().0.to_owned();
    for call in host.await_facts("Fact.Http.Received", 8) {
        assert_eq!([&call["source"], &call["data"]["method"], &call["actor"]], ["mcp", "MCP", &user]);
    }
}

#[test]
fn only_an_object_is_also_structured_content() {
    let playbook = echo("part").replace("trigger.body", "trigger.body.v");
    let host = Home::new().settings(&tool("part", "", &[])).playbook(&playbook).serve();
    for revision in Revision::BOTH {
        for (value, text) in [(json!({"a": 1}), r#"{"a":1}"#), (json!([1]), "[1]"), (json!("a \"b\""), "a \"b\"")] {
            let result = host.mcp(revision).call("part", json!({"v": value}));
            assert_eq!(result.text(), text);
            assert_eq!(result.0.get("structuredContent"), value.is_object().then_some(&value));
        }
    }
}

#[test]
fn bad_arguments_are_a_tool_error_that_lists_them_all_and_runs_nothing() {
    let host = echo_tool("table = { type = 'string' }, limit = { type = 'integer', minimum = 1 }", &["table"]);
    for revision in Revision::BOTH {
        let mcp = host.mcp(revision);
        mcp.call("echo", json!({"limit": 0})).error(&["table", "limit"]);
        mcp.call("echo", json!({"table": ["a"]})).error(&["table", "string"]);
        assert_eq!(mcp.result("tools/call", json!({"name": "echo"}))["isError"], true);
    }
    assert!(host.facts("Fact.Run.*").is_empty());
}

#[test]
fn json_sent_as_a_string_is_decoded_only_where_the_schema_wants_it() {
    let inner = "inner = { type = 'object', properties = { deep = { type = 'object' } } }";
    let either = "either = { type = ['string', 'object'] }";
    let host = echo_tool(
        &format!(
            "map = {{ type = 'object' }}, list = {{ type = 'array' }}, text = {{ type = 'string' }}, {inner}, {either}"
        ),
        &[],
    );
    let text = r#"{"a":1}"#;
    for revision in Revision::BOTH {
        let sent =
            json!({"map": text, "list": "[1]", "text": text, "inner": {"deep": text}, "either": text, "x": text});
        let wanted =
            json!({"map": {"a": 1}, "list": [1], "text": text, "inner": {"deep": {"a": 1}}, "either": text, "x": text});
        assert_eq!(host.mcp(revision).call("echo", sent).json(), wanted);
        host.mcp(revision).call("echo", json!({"map": "{not json"})).error(&["map"]);
    }
}

#[test]
fn no_playbook_and_a_failed_run_are_tool_errors_that_do_not_wait_for_the_deadline() {
    let settings = ["[mcp]\nreply_timeout_ms = 600000\n", &tool("orphan", "", &[]), &tool("strict", "", &[])].concat();
    let playbook = echo("strict").replace("trigger.body", "trigger.body.absent");
    let host = Home::new().settings(&settings).playbook(&playbook).serve();
    for revision in Revision::BOTH {
        host.mcp(revision).call("orphan", json!({})).error(&["no playbook", "orphan"]);
        host.mcp(revision).call("strict", json!({})).error(&["reply", "trigger.body.absent"]);
    }
}

#[test]
fn a_timeout_is_a_tool_error_that_names_the_run() {
    let peer = Peer::new();
    let settings = format!("[mcp]\nreply_timeout_ms = 100\n{}", tool("slow", "", &[]));
    let host = Home::new().settings(&settings).playbook(&relay("slow", &peer)).serve();
    for revision in Revision::BOTH {
        let result = host.mcp(revision).call("slow", json!({}));
        let run = column(&host.facts("Fact.Run.Started"), "/data/run").pop().unwrap();
        assert!(result.error(&[&run]).starts_with("no reply from any playbook within 100 ms"), "{result:?}");
    }
}

#[test]
fn callers_without_a_credential_get_what_the_settings_allow() {
    let home = Home::new().playbook(&echo("echo"));
    for setting in ["anonymous = 'none'", "", "anonymous = 'list'", "anonymous = 'call'"] {
        let host = home.settings(&format!("[mcp]\n{setting}\n{}", tool("echo", "", &[]))).serve();
        for revision in Revision::BOTH {
            let anonymous = Mcp { credential: None, ..host.mcp(revision) };
            if setting.contains("none") {
                anonymous.send("tools/list", json!({})).expect(401);
                anonymous.send("tools/call", json!({"name": "echo", "arguments": {}})).expect(401);
            } else if setting.contains("call") {
                assert_eq!(anonymous.call("echo", json!({})).text(), "{}");
            } else {
                assert_eq!(anonymous.tool_names(), ["echo"]);
                anonymous.call("echo", json!({})).error(&["credential"]);
            }
            let wrong = Mcp { credential: Some("edge:mistyped".into()), ..host.mcp(revision) };
            wrong.send("tools/list", json!({})).expect(401);
            let deployer = Mcp { credential: Some(host.credential("mcp-deploy.credential")), ..host.mcp(revision) };
            assert_eq!(deployer.tool_names(), ["echo"], "meta-tools are off by default");
        }
    }
    assert_eq!(home.facts("Fact.Http.Received").len(), 2);
}

#[test]
fn malformed_messages_are_refused_and_the_host_stays_up() {
    let host = echo_tool("", &[]);
    let mcp = host.mcp(Revision::Handshake);
    for body in ["", "{", "[]", r#"{"jsonrpc":"2.0"}"#, &"[".repeat(100_000)] {
        let answer = mcp.post().body(body.to_owned()).submit();
        assert!((400..500).contains(&answer.status) && !answer.text.is_empty(), "{answer:?}");
    }
    assert_eq!(mcp.send("tools/dance", json!({})).json()["error"]["code"], -32601);
    assert_mentions(&mcp.send("tools/call", json!({"name": "ecko"})).text, &["ecko", "did you mean `echo`"]);
    assert_eq!(mcp.call("echo", json!({})).text(), "{}");
}

#[test]
fn the_endpoint_can_be_turned_off() {
    let host = Home::new().settings("[mcp]\nenabled = false").serve();
    host.mcp(Revision::Handshake).send("tools/list", json!({})).expect(404);
}

#[test]
fn a_client_that_takes_json_need_not_name_event_streams() {
    let (host, ping) = (echo_tool("", &[]), json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}));
    for (accepted, status) in [("*/*", 200), ("application/json", 200), ("text/html", 406)] {
        host.request(reqwest::Method::POST, "/mcp").json(&ping).header("accept", accepted).submit().expect(status);
    }
}

/// A content type with a parameter keeps a call from the shortcut.
#[test]
fn the_shortcut_for_plain_calls_answers_as_the_library_does() {
    let mirrored = tool("mirrored", "region = { type = 'string', x-mcp-header = 'Region' }", &[]);
    let host = Home::new().settings(&(tool("echo", "", &[]) + &mirrored)).playbook(&echo("echo")).serve();
    let plain = r#"mcp-protocol-version: 2026-07-28
mcp-method: tools/call
mcp-name: echo

{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {"region": "eu"}, "_meta":
 {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}}}"#;
    let changes = [
        ("", "", 200),
        (r#""id": 1"#, r#""id": "one""#, 200),
        (r#""id": 1, "#, "", 202),
        (r#""eu""#, "[123456789012345678901234567890, 0.10, null]", 200),
        (r#""arguments": {"region": "eu"}, "#, "", 200),
        (r#"{"region": "eu"}"#, "null", 200),
        ("echo", "ecko", 200),
        ("echo", "mirrored", 400),
        ("mcp-name: echo", "mcp-name: mirrored", 400),
        ("mcp-name: echo", "mcp-name: echo\nmcp-name: echo", 400),
        ("mcp-method: tools/call", "mcp-method: tools/list", 400),
        (r#"Version": "2026-07-28"#, r#"Version": "2025-11-25"#, 400),
        (r#"Capabilities": {}"#, r#"Capabilities": 1"#, 400),
    ];
    let credential = host.credential("edge.credential");
    let (user, password) = credential.split_once(':').unwrap();
    let ask_both_ways = |text: &str| {
        let (headers, body) = text.split_once("\n\n").unwrap();
        let [short, long] = ["application/json", "application/json; charset=utf-8"].map(|content_type| {
            let mut request = host.request(reqwest::Method::POST, "/mcp").basic_auth(user, Some(password));
            for (name, value) in headers.lines().filter_map(|line| line.split_once(": ")) {
                request = request.header(name, value);
            }
            let answer = request.header("content-type", content_type).body(body.to_owned()).submit();
            (answer.status, answer.text)
        });
        assert_eq!(short, long, "{text}");
        short
    };
    for (from, to, status) in changes {
        assert_eq!(ask_both_ways(&plain.replace(from, to)).0, status, "{from} as {to}");
    }
    let params_as_list = plain.replace(r#"{"name": "echo", "arguments":"#, r#"["echo","#).replace(r#""_meta":"#, "");
    let (_, answer) = ask_both_ways(&params_as_list.replace("{}}}}", "{}}]}"));
    assert!(!answer.contains("structuredContent"), "{answer}");
}
