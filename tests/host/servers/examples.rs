//! The examples that reach real systems. Only their addresses, folders and pauses are replaced.

use std::fs;
use std::process::Command;

use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde_json::json;

use super::postgres_support::Postgres;
use super::{exported, mail, ssh};
use crate::support::*;

#[track_caller]
fn example(file: &str, replacements: &[(&str, &str)]) -> String {
    let text = fs::read_to_string(format!("{}/examples/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    replacements.iter().fold(text, |text, (old, new)| {
        assert!(text.contains(old), "{file} lacks {old}");
        text.replace(old, new)
    })
}

/// A repository with the commits `old` and `new`, and a clone at `old` whose `restart` logs what it starts.
const APP: &str = r#"
git init --quiet origin && cd origin
printf '#!/bin/sh\ngit rev-parse HEAD >> ../restarts\n' > restart && chmod +x restart && git add restart
commit() { git -c user.name=test -c user.email=test@example.com commit --quiet --allow-empty -m "$1"; git rev-parse HEAD; }
commit old && git clone --quiet . ../app && commit new"#;

struct Deploy {
    host: Host,
    app: Peer,
    chat: Peer,
    old: String,
    new: String,
}

impl Deploy {
    fn new() -> Self {
        let (home, app, chat) = (Home::new(), Peer::new(), Peer::new());
        let made = Outcome::of(Command::new("sh").args(["-ec", APP]).current_dir(home.path(""))).expect(0);
        let [old, new] = made.stdout.lines().map(String::from).collect::<Vec<_>>().try_into().unwrap();
        let pinned = format!("host_key = {} # ", json!(ssh::key("host.pub")));
        let settings = [
            ("[edge]\nlisten = \"0.0.0.0:8446\"", ""),
            ("app.example.com", "127.0.0.1"),
            ("port = 22", &format!("port = {}", exported("TEST_SSH_PORT"))),
            ("user = \"deploy\"", ""),
            ("host_key = ", &pinned),
        ];
        let (folder, address) = (home.path("app").display().to_string(), app.url());
        let playbook = [
            ("/srv/app", &*folder),
            ("https://app.example.com/", &address),
            ("delay: 2s", "delay: 1ms"),
            ("max: 30", "max: 3"),
        ];
        home.settings(&example("deploy/application.toml", &settings))
            .playbook(&example("deploy/deploy.yaml", &playbook));
        for (key, value) in [("DEPLOY_KEY", &*ssh::key("client")), ("HOOK_KEY", "hook-key"), ("CHAT_URL", &chat.url())]
        {
            home.put_secret(key, value).expect(0);
        }
        Self { host: home.serve(), app, chat, old, new }
    }

    fn push(&self, key: &str, delivery: &str) -> Answer {
        let body = json!({"ref": "refs/heads/main", "after": self.new, "deleted": false, "pusher": {"name": "ci"}});
        let digest = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(body.to_string());
        let signature = format!("sha256={}", hex::encode(digest.finalize().into_bytes()));
        let request = self.host.request(Method::POST, "/in/push").header("x-hub-signature-256", signature);
        request.header("x-github-event", "push").header("x-github-delivery", delivery).json(&body).submit()
    }

    /// Pushes, and gives `decision` when it is asked for.
    fn push_and(&self, decision: &str) {
        self.push("hook-key", "first").expect(202);
        let run = self.host.await_run("waiting");
        assert!(self.restarts().is_empty());
        self.host.cli(&[decision, &run]).expect(0);
    }

    #[track_caller]
    fn assert_replays(&self) {
        self.host.assert_replays(&self.host.read("playbooks/deploy.yaml"), 1);
    }

    fn restarts(&self) -> Vec<String> {
        fs::read_to_string(self.host.path("restarts")).unwrap_or_default().lines().map(String::from).collect()
    }
}

#[track_caller]
fn hears(chat: &Peer, parts: &[&str]) {
    let message = chat.accept();
    assert_mentions(message.json()["text"].as_str().unwrap(), parts);
    message.answer(200, json!({}));
}

#[test]
#[ignore = "needs tests/servers/run"]
fn a_signed_and_approved_push_is_deployed_once() {
    let deploy = Deploy::new();
    deploy.push("another-key", "forged").expect(401);
    deploy.push_and("approve");
    deploy.app.accept().answer(503, json!({}));
    deploy.app.accept().answer(200, json!({"commit": deploy.old}));
    deploy.app.accept().answer(200, json!({"commit": deploy.new}));
    hears(&deploy.chat, &["Deployed", &deploy.new, "approved by os:"]);
    deploy.host.await_run("completed");
    assert!(deploy.push("hook-key", "first").status < 300);
    assert_eq!(deploy.host.rows(&["runs"]).len(), 1);
    deploy.assert_replays();
    assert_eq!(deploy.restarts(), [deploy.new]);
}

#[test]
#[ignore = "needs tests/servers/run"]
fn a_release_that_is_never_healthy_is_rolled_back() {
    let deploy = Deploy::new();
    deploy.push_and("approve");
    (0..3).for_each(|_| deploy.app.accept().answer(503, json!({})));
    hears(&deploy.chat, &["not deployed", "health", "rolled back"]);
    deploy.host.await_run("failed");
    deploy.assert_replays();
    assert_eq!(deploy.restarts(), [deploy.new, deploy.old]);
}

#[test]
#[ignore = "needs tests/servers/run"]
fn a_rejected_push_leaves_the_server_alone() {
    let deploy = Deploy::new();
    deploy.push_and("reject");
    hears(&deploy.chat, &["not deployed", "was not changed"]);
    deploy.host.await_run("failed");
    deploy.assert_replays();
    assert!(deploy.restarts().is_empty());
}

/// Plays the shop for one run of the nightly job: a token, a page, a request to slow down, and a last page.
fn play_shop(shop: &Peer) {
    let order = |id, customer, total| json!({"id": id, "customer": customer, "total": total, "placed_at": "2027-01-02T03:04:05Z"});
    let sign_in = shop.accept();
    assert_eq!(sign_in.body, "grant_type=client_credentials");
    assert!(sign_in.header("authorization").unwrap().starts_with("Basic "));
    sign_in.answer(200, json!({"access_token": "token-of-the-night", "token_type": "Bearer"}));
    for (target, status, body) in [
        ("/orders", 200, json!({"orders": [order(1, "Bakery, <b>", 10.25), order(2, "Freight", 5.5)], "next": "p&2"})),
        ("/orders?cursor=p%262", 429, json!({})),
        ("/orders?cursor=p%262", 200, json!({"orders": [order(3, "Bakery, <b>", 0.5)]})),
    ] {
        let call = shop.accept();
        assert_eq!(call.head[0], format!("GET {target} HTTP/1.1"));
        assert_eq!(call.header("authorization"), Some("Bearer token-of-the-night"));
        call.answer(status, body);
    }
}

#[test]
#[ignore = "needs tests/servers/run"]
fn the_nightly_job_loads_mails_and_publishes_and_its_switch_notices_when_it_has_not() {
    let (home, shop, chat) = (Home::new(), Peer::new(), Peer::new());
    let warehouse = Postgres::new(&example("nightly/schema.sql", &[]));
    warehouse.sql("INSERT INTO orders VALUES (2, 'Freight', 999, now())");
    let port = format!("port = {}\nca_file = '{}'", exported("TEST_SMTP_PORT_starttls"), exported("TEST_CA"));
    home.settings(&example("nightly/application.toml", &[("smtp.example.com", "127.0.0.1"), ("port = 587", &port)]));
    for (key, value) in [
        ("WAREHOUSE_URL", &*warehouse.url()),
        ("CLIENT_SECRET", "client-secret"),
        ("SMTP_PASSWORD", "mailer-password"),
        ("CHAT_URL", &chat.url()),
    ] {
        home.put_secret(key, value).expect(0);
    }
    let job = [("https://shop.example.com/", &*shop.url()), ("delay: 1s", "delay: 1ms")];
    let job = example("nightly/nightly-orders.yaml", &job);
    let switch = example("dead-mans-switch/nightly-watch.yaml", &[]);
    for (yaml, time) in [(&job, "T02:30"), (&switch, "T06:00")] {
        let next = home.on_yaml("schedule", yaml, &["--from", "2027-01-02", "--count", "1"]).expect(0).stdout;
        let next = next.trim().parse::<jiff::Timestamp>().unwrap().in_tz("America/New_York").unwrap();
        assert_mentions(&next.to_string(), &[time]);
    }
    let host = home.serve();

    std::thread::scope(|scope| {
        // Twice, as the switch's own run must not count as the job's.
        for _ in 0..2 {
            scope.spawn(|| hears(&chat, &["nightly-orders has not completed"]));
            assert_eq!(host.outputs(&switch, &[])["alarm"]["status"], 200);
        }
        scope.spawn(|| play_shop(&shop));
        host.outputs(&job, &[]);
    });
    assert_eq!(warehouse.sql("SELECT id, total FROM orders ORDER BY id"), ["1|10.25", "2|5.50", "3|0.50"]);
    let [report] = &mail::inbox("sales@example.com")[..] else { panic!("not one mail") };
    let csv = String::from_utf8(mail::attached(report, 0)).unwrap();
    assert_eq!(csv.lines().collect::<Vec<_>>(), ["customer,orders,total", "\"Bakery, <b>\",2,10.75", "Freight,1,5.50"]);
    let credential = host.credential("edge.credential");
    let (user, password) = credential.split_once(':').unwrap();
    let page = host.request(Method::GET, "/pages/orders").basic_auth(user, Some(password)).submit().expect(200);
    assert_mentions(&page.text, &["<td>Bakery, &lt;b&gt;</td><td>2</td><td>10.75</td>"]);
    host.assert_no_trace_of("token-of-the-night");

    assert_eq!(host.outputs(&switch, &[])["completed"]["facts"].as_array().unwrap().len(), 1);
    host.assert_replays(&job, 1);
    host.assert_replays(&switch, 3);
    chat.assert_not_called();
}
