//! Who gets in, and what keeps other sites and robots from acting.

use super::*;

const READS: [&str; 11] = [
    "/metrics",
    "/api/overview",
    "/api/facts",
    "/api/facts/1",
    "/api/facts/1/why",
    "/api/chain",
    "/api/runs",
    "/api/playbooks",
    "/api/playbooks/local/ship",
    "/api/playbooks/local/ship/versions",
    "/api/inbox",
];

fn writes(run: &str) -> Vec<String> {
    let of_run = ["approve", "reject", "cancel", "resume"].map(|verb| format!("/api/runs/{run}/{verb}"));
    let others = [
        "playbooks/local/ship/rollback",
        "chain/verify",
        "proposals/1/accept",
        "proposals/1/reject",
        "credentials/any",
        "credentials/any/revoke",
        "tools/any/call",
        "secrets/KEY",
        "secrets/KEY/remove",
    ];
    of_run.into_iter().chain(others.map(|path| format!("/api/{path}"))).collect()
}

fn cookie_of(answer: &Answer) -> String {
    answer.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

pub fn sign_in(host: &Host, credential: &str) -> String {
    cookie_of(&host.on_gateway().request(Method::POST, "/api/session", credential).submit().expect(200))
}

#[test]
fn only_the_admin_credential_of_the_home_gets_in() {
    let host = shop();
    let run = host.run_until("ship", "waiting");
    let [edge, deploy, admin] =
        ["edge", "mcp-deploy", "admin"].map(|who| host.credential(&format!("{who}.credential")));
    let gateway = host.on_gateway();
    for (credential, status) in [("", 401), ("admin:wrong", 401), (&edge, 403), (&deploy, 403)] {
        for path in READS.into_iter().chain(["/console", "/api/secrets", "/api/credentials", "/api/nothing"]) {
            gateway.get(path, credential).refused(status, &["admin.credential"]);
        }
        for path in writes(&run).into_iter().chain(["/api/session".into()]) {
            gateway.request(Method::POST, &path, credential).submit().expect(status);
        }
    }
    for caller in [gateway, host.on_edge()] {
        READS.into_iter().chain(["/console"]).for_each(|path| _ = caller.get(path, &admin).expect(200));
        caller.get("/api/nothing", &admin).refused(404, &["docs/console.md"]);
    }
    assert_eq!(host.await_run("waiting"), run);
}

#[test]
fn read_and_approve_each_give_only_their_part() {
    let host = shop();
    let run = host.run_until("ship", "waiting");
    let add = |name, flag| text(&host.rows(&["credential", "add", name, flag])[0]["credential"]);
    let (reader, approver, gateway) = (add("auditor", "--read"), add("finance", "--approve"), host.on_gateway());
    gateway.get("/api/inbox", &add("caller", "--tools=*")).refused(403, &["--read", "--approve"]);
    for path in READS {
        gateway.get(path, &reader).expect(200);
        gateway.get(path, &approver).expect(if path == "/api/inbox" { 200 } else { 403 });
    }
    for credential in [&reader, &approver] {
        for path in ["/api/secrets", "/api/credentials"] {
            gateway.get(path, credential).refused(403, &["admin credential"]);
        }
    }
    for path in writes(&run).into_iter().chain(["/api/credentials".into()]) {
        let is_refused = |credential| gateway.request(Method::POST, &path, credential).submit().status == 403;
        let is_decision = ["approve", "accept", "reject"].iter().any(|verb| path.ends_with(verb));
        assert_eq!((is_refused(&reader), is_refused(&approver)), (!path.ends_with("verify"), !is_decision), "{path}");
    }
    assert_eq!(column(&host.facts("Fact.Approval.Decided"), "/actor"), ["finance"]);
}

#[test]
fn a_session_follows_its_credential() {
    let steps = "\n  - {id: page, run: page.publish, with: {name: private, template: figures}}";
    let host = Home::new().playbook(&on_route("publish", steps)).serve();
    host.run_until("publish", "completed");
    let change = |path: &str, body| host.act(&format!("credentials{path}"), body).expect(200).json();
    let added = change("", json!({"name": "ops", "rights": {"read": true}}));
    let cookie = sign_in(&host, &text(&added["credential"]));
    let statuses = |cookie: &str| {
        ["/api/facts", "/api/inbox", "/pages/private"]
            .map(|path| host.request(Method::GET, path).header("cookie", cookie).submit().status)
    };
    assert_eq!(statuses(&cookie), [200, 200, 200]);
    change("/ops", json!({"rights": {"read": false, "approve": true}}));
    assert_eq!(statuses(&cookie), [403, 200, 401]);
    assert_eq!(host.api("credentials")["credentials"][0]["approve"], true);
    let renewed = change("/ops", json!({"new_password": true}));
    assert_eq!(statuses(&cookie), [401; 3]);

    let cookie = sign_in(&host, &text(&renewed["credential"]));
    change("/ops/revoke", json!({}));
    change("", json!({"name": "ops", "rights": {"read": true}}));
    assert_eq!(statuses(&cookie), [401; 3]);
    assert_eq!(column(&host.facts("Fact.Credential.*"), "/actor"), ["admin"; 5]);
}

#[test]
fn a_link_scanner_changes_nothing_and_a_decision_counts_once() {
    let host = shop();
    let (run, link) = (host.run_until("ship", "waiting"), text(&host.rows(&["console"])[0]["url"]));
    let (cookie, before) = (sign_in(&host, &host.credential("admin.credential")), host.facts("*"));
    let token = link.split_once("#link=").unwrap().1;
    for method in [Method::GET, Method::HEAD] {
        let visit = |path: &str| host.request(method.clone(), path).header("cookie", &cookie).submit();
        for path in writes(&run).into_iter().chain(["/api/session/end".into()]) {
            visit(&path).expect(405);
            visit(&path.replace("/api/", "/console/")).expect(200);
        }
        for path in [format!("/console?link={token}"), format!("/api/session?link={token}")] {
            assert!(!visit(&path).expect(200).headers.contains_key("set-cookie"));
        }
        READS.into_iter().for_each(|path| _ = visit(path).expect(200));
    }
    assert_eq!(host.facts("*"), before);
    host.request(Method::POST, "/api/session").json(&json!({"link": token})).submit().expect(200);

    let mut statuses = std::thread::scope(|threads| {
        let decide = || host.act(&format!("runs/{run}/approve"), json!({})).status;
        [(); 4].map(|()| threads.spawn(decide)).map(|thread| thread.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [200, 409, 409, 409]);
    assert_eq!(host.facts("Fact.Approval.Decided").len(), 1);
}

#[test]
fn a_link_signs_in_once_as_whoever_asked_for_it() {
    let home = Home::new();
    home.cli(&["console"]).expect(1).mentions(&["factline serve"]);
    let host = home.serve();
    let link = host.cli(&["console"]).expect(0).stdout;
    let token = link.trim().strip_prefix(&format!("{}/console#link=", host.gateway)).unwrap();
    let spend = |token: &str| host.request(Method::POST, "/api/session").json(&json!({"link": token})).submit();
    spend("guess").expect(401);
    let first = spend(token).expect(200);
    spend(token).refused(401, &["has been used", "factline console"]);

    assert_mentions(first.headers["set-cookie"].to_str().unwrap(), &["HttpOnly", "SameSite=Strict"]);
    let cookie = cookie_of(&first);
    let with_cookie = |method, path| host.request(method, path).header("cookie", &cookie);
    with_cookie(Method::POST, "/api/secrets/KEY").json(&json!({"value": "long enough"})).submit().expect(200);
    with_cookie(Method::POST, "/api/session/end").submit().expect(200);
    with_cookie(Method::GET, "/api/facts").submit().expect(401);

    let acts = host.rows(&["facts", "--where", "source=console"]);
    assert_eq!(column(&acts, "/type"), ["Fact.Auth.SignedIn", "Fact.Secret.Written", "Fact.Auth.SignedOut"]);
    assert!(column(&acts, "/actor").iter().all(|actor| actor.starts_with("os:")));
    host.assert_no_trace_of(token);
    host.assert_no_trace_of(cookie.split_once('=').unwrap().1);
}

#[test]
fn a_session_is_secure_on_the_edge_and_opens_nothing_but_the_console() {
    let host = shop();
    let admin = host.credential("admin.credential");
    let answer = host.on_edge().request(Method::POST, "/api/session", &admin).submit().expect(200);
    assert_mentions(answer.headers["set-cookie"].to_str().unwrap(), &["; Secure"]);
    host.on_edge().list_tools("").header("cookie", cookie_of(&answer)).submit().expect(401);

    let cookie = sign_in(&host, &admin);
    host.request(Method::POST, "/in/echo").header("cookie", &cookie).submit().expect(401);
    // A browser sends it to routes too, whose playbooks must not learn it.
    host.ingest("echo").header("cookie", &cookie).json(&json!({})).submit().expect(200);
    host.assert_no_trace_of(cookie.split_once('=').unwrap().1);
}

#[test]
fn a_write_from_another_origin_is_refused() {
    let host = shop();
    let (run, cookie) = (host.run_until("ship", "waiting"), sign_in(&host, &host.credential("admin.credential")));
    // `null` is what a published page sends.
    let foreign = [
        ("origin", "https://other.test"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("host", "other.test"),
    ];
    for path in writes(&run).into_iter().chain(["/api/session".into(), "/api/session/end".into()]) {
        for (name, value) in foreign {
            let request = host.request(Method::POST, &path).basic_auth("admin", Some(password(&host)));
            request.header("cookie", &cookie).header(name, value).submit().expect(403);
        }
    }
    let approve = host.request(Method::POST, &format!("/api/runs/{run}/approve"));
    approve.header("cookie", &cookie).header("origin", &host.gateway).submit().expect(200);
}

fn password(host: &Host) -> String {
    host.credential("admin.credential").split_once(':').unwrap().1.to_owned()
}

#[test]
fn every_file_of_the_console_is_served_under_a_strict_policy() {
    let host = Home::new().serve();
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/console/web");
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let address = match name {
            _ if path.is_dir() => {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            "types.d.ts" => continue,
            "index.html" => "/console/runs".into(),
            _ => format!("/console/assets/{name}"),
        };
        let answer = host.request(Method::GET, &address).header("accept", "text/html").submit().expect(200);
        assert_eq!(answer.text, std::fs::read_to_string(&path).unwrap());
        let policy = answer.headers["content-security-policy"].to_str().unwrap();
        assert_mentions(policy, &["default-src 'none'", "frame-ancestors 'none'"]);
        assert!(!policy.contains("unsafe") && !policy.contains("http"), "{policy}");
    }
}
