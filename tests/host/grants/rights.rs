//! Each kind of right: granted, refused at deploy, and refused at run time.

use reqwest::Method;

use super::*;
use crate::support::{Submit, column};

#[test]
fn namespace() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set,playbook.call");
    agent.deploy(&tool("answer", "42"));
    agent.deploy(&one_step("relay", "run: playbook.call, with: {name: '${trigger.body.name}'}"));
    assert_eq!(agent.run("relay", json!({"name": "shop/answer"}))["answer"], 42);

    let elsewhere = json!({"name": "answer", "yaml": tool("answer", "1"), "namespace": "local"});
    assert_mentions(&agent.0.call("deploy-playbook", elsewhere).json()["errors"].to_string(), &["namespace `local`"]);
    assert_eq!(column(&host.facts("Fact.Playbook.Rejected"), "/namespace"), ["shop"]);
    agent.is_refused(&one_step("out", "run: playbook.call, with: {name: local/pay}"), &["namespace `local`"]);

    host.on_yaml("deploy", one_step("pay", "run: data.set"), &[]).expect(0);
    agent.is_denied("relay", json!({"name": "local/pay"}), &["namespace `local`"]);
    agent.is_denied("relay", json!({"name": "pay"}), &["no playbook"]);
    host.cli(&["credential", "update", "agent", "--namespace=other"]).mentions(&["shop/answer is now suspended"]);
    host.cli(&["call", "answer"]).expect(1).mentions(&["suspended", "namespace `shop`"]);
    agent.regrant("--namespace shop");
    host.cli(&["call", "answer"]).expect(0);
}

#[test]
fn verbs() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.*,python.call,ssh.run,mcp.call,mail.send");
    agent.deploy(&tool("answer", "42"));
    assert_eq!(agent.0.call("answer", json!({})).json()["answer"], 42);

    let read = one_step("x", "run: data.set") + "on_failure: [{id: b, run: file.read, with: {path: a}}]";
    agent.is_refused(&read, &["on_failure[0]", "verb `file.read`", "--verbs"]);
    let attach = "run: mail.send, with: {to: a@example.com, subject: s, attachments: [{path: a}]}";
    agent.is_refused(&one_step("x", attach), &["verb `file.read`"]);
    for starts_a_process in [
        one_step("x", "run: shell.run, with: {argv: [id]}"),
        one_step("x", "run: python.call, with: {function: os.getuid}"),
        one_step("x", "run: ssh.run, with: {host: web, argv: [id]}"),
        one_step("x", "run: mcp.call, with: {server: s, tool: t}") + "mcp_servers: {s: {command: id}}",
    ] {
        agent.is_refused(&starts_a_process, &["verb `shell.run`"]);
    }

    agent.regrant("--verbs http.reply");
    agent.0.call("answer", json!({})).error(&["verb `data.set`"]);
    assert_eq!(host.facts("Fact.Step.Failed")[0]["data"]["kind"], "denied");
}

#[test]
fn secrets() {
    let (host, peer) = (serve(), Peer::new());
    host.put_secret("SHOP_KEY", "key-of-the-shop").expect(0);
    let agent = Builder::new(&host, "--verbs webhook.send --hosts 127.0.0.1 --secrets SHOP_*");
    let send = |key: &str| {
        one_step("send", &format!("run: webhook.send, with: {{url: '{}', body: '${{secret.{key}}}'}}", peer.url()))
    };
    agent.deploy(&send("SHOP_KEY"));
    meanwhile(
        || agent.run("send", json!({})),
        || {
            let call = peer.accept();
            assert_eq!(call.body, "key-of-the-shop");
            call.answer(200, json!({}));
        },
    );

    agent.is_refused(&send("BANK_KEY"), &["secret `BANK_KEY`"]);
    let signed = "trigger: {event: Fact.Http.Received, filter: {route: r}, auth: {scheme: token, secret: BANK_KEY}}";
    agent.is_refused(&(send("SHOP_KEY") + signed), &["trigger", "secret `BANK_KEY`"]);

    agent.deploy(&(send("SHOP_KEY").replace("name: send", "name: signed") + &signed.replace("BANK", "SHOP")));
    host.cli(&["credential", "update", "agent", "--secrets="]).expect(0).mentions(&["shop/send no longer fits"]);
    host.request(Method::POST, "/in/r").bearer_auth("key-of-the-shop").submit().expect(202);
    assert_mentions(&host.await_facts("Fact.Run.Failed", 1)[0].to_string(), &["trigger: ", "secret `SHOP_KEY`"]);
    agent.is_denied("send", json!({}), &["secret `SHOP_KEY`"]);
    agent.regrant("--secrets *");
    agent.is_refused(&send("FACTLINE_INGEST"), &["secret `FACTLINE_INGEST`"]);
    peer.assert_not_called();
}

#[test]
fn hosts() {
    let (host, granted, other) = (serve(), Peer::new(), Peer::new());
    let agent = Builder::new(&host, &format!("--verbs http.request,mcp.call --hosts {}", address(&granted)));
    let get = |url: &str| one_step("get", &format!("run: http.request, with: {{url: '{url}'}}"));
    agent.deploy(&get("${trigger.body.url}"));
    let got = meanwhile(|| agent.run("get", json!({"url": granted.url()})), || granted.accept().answer(200, json!(7)));
    assert_eq!(got["body"], 7);

    let missing = format!("host `{}`", address(&other));
    let ask = |peer: &Peer| {
        one_step("ask", "run: mcp.call, with: {server: s, tool: t}")
            + &format!("mcp_servers: {{s: {{url: '{}'}}}}", peer.url())
    };
    agent.is_refused(&get(&other.url()), &[&missing]);
    agent.is_refused(&get(&format!("{}${{trigger.body.id}}", other.url())), &[&missing]);
    agent.is_refused(&ask(&other), &["mcp_servers", &missing]);

    agent.is_denied("get", json!({"url": other.url()}), &[&missing]);
    let redirect = || granted.accept().answer_with(302, &format!("location: {}\r\n", other.url()), json!({}));
    meanwhile(|| agent.is_denied("get", json!({"url": granted.url()}), &[&missing]), redirect);
    agent.deploy(&ask(&granted));
    agent.regrant("--hosts=");
    agent.is_denied("ask", json!({}), &[&format!("host `{}`", address(&granted))]);
    [granted, other].iter().for_each(Peer::assert_not_called);
}

#[test]
fn tables() {
    let schema = "CREATE TABLE orders (n); CREATE TABLE pay (n PRIMARY KEY); INSERT INTO orders VALUES (1)";
    let host = Home::new().settings(&format!("{ON}[databases.crm]")).tables(schema).serve();
    let agent = Builder::new(&host, "--verbs database.* --tables default:orders,default:shop_*");
    agent.deploy(&one_step("count", "run: database.count, with: '${trigger.body}'"));
    assert_eq!(agent.run("count", json!({"table": "ORDERS"}))["count"], 1);
    let execute = |sql: &str| agent.deploy(&one_step("sql", &format!("run: database.execute, with: {{sql: '{sql}'}}")));
    execute("CREATE TABLE shop_copy AS SELECT n FROM orders");
    agent.run("sql", json!({}));

    agent.is_refused(&one_step("x", "run: database.insert, with: {table: pay, values: {n: 1}}"), &["table `pay`"]);
    agent.is_refused(&one_step("x", "run: database.count, with: {table: orders, database: crm}"), &["`crm:orders`"]);

    agent.is_denied("count", json!({"table": "pay"}), &["table `pay`", "--tables"]);
    agent.is_denied("count", json!({"table": "orders", "database": "crm"}), &["table `crm:orders`"]);
    for (sql, missing) in [
        ("UPDATE orders SET n = (SELECT max(n) FROM Pay)", "table `pay`"),
        ("SELECT name FROM sqlite_master", "table `sqlite_master`"),
        ("CREATE TABLE fresh (n)", "table `fresh`"),
        ("ALTER TABLE orders RENAME TO fresh", "table `fresh`"),
        ("CREATE TABLE shop_pin (n REFERENCES pay)", "table `pay`"),
        ("CREATE VIEW shop_view AS SELECT n FROM made_later", "may not create views"),
    ] {
        execute(sql);
        agent.is_denied("sql", json!({}), &[missing]);
    }
}

#[test]
fn events() {
    let host = serve();
    let agent = Builder::new(&host, "--verbs data.set,fact.*,flow.wait --events Fact.App.Shop.*");
    let on = |event: &str| one_step("listen", "run: data.set") + &format!("trigger: {{event: {event}}}");
    agent.deploy(&on("Fact.App.Shop.Sold"));
    agent.deploy(&one_step("emit", "run: fact.emit, with: {type: '${trigger.body.type}'}"));
    agent.deploy(&one_step("query", "run: fact.query, with: '${trigger.body}'"));
    agent.deploy(&one_step("wait", "run: flow.wait, with: {event: '${trigger.body.type}'}"));
    agent.run("emit", json!({"type": "Fact.App.Shop.Sold"}));
    host.cli(&["emit", "Fact.App.Bank.Paid"]).expect(0);
    assert_eq!(host.rows(&["runs", "--playbook", "listen"]).len(), 1);
    let found = agent.run("query", json!({"last": 1}));
    assert_eq!(column(found["facts"].as_array().unwrap(), "/type"), ["Fact.App.Shop.Sold"]);

    agent.is_refused(&on("Fact.App.*"), &["trigger", "event `Fact.App.*`"]);
    agent.is_refused(&on("Fact.Secret.Written"), &["event `Fact.Secret.Written`"]);
    agent.is_refused(&on("Fact.Http.Received"), &["every route"]);
    for step in ["fact.emit, with: {type: TYPE}", "fact.query, with: {type: [TYPE]}", "flow.wait, with: {event: TYPE}"]
    {
        let step = format!("run: {}", step.replace("TYPE", "Fact.App.Bank.Paid"));
        agent.is_refused(&one_step("x", &step), &["event `Fact.App.Bank.Paid`"]);
    }

    for name in ["emit", "query", "wait"] {
        agent.is_denied(name, json!({"type": "Fact.App.Bank.Paid"}), &["event `Fact.App.Bank.Paid`"]);
    }
    agent.regrant("--events=");
    host.cli(&["emit", "Fact.App.Shop.Sold"]).expect(0);
    assert_eq!(host.rows(&["runs", "--playbook", "listen"]).len(), 1);
}
