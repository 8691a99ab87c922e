//! Too many clients, slow clients and a full disk: each is told why, and the host carries on.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn connect(host: &Host) -> TcpStream {
    let stream = TcpStream::connect(host.gateway.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Sends the head of a request, and the first `sent` bytes of its body.
fn begin_post(host: &Host, route: &str, length: usize, sent: usize) -> TcpStream {
    let (mut stream, token) = (connect(host), host.credential("ingest.token"));
    let head = format!("POST /in/{route} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n");
    stream.write_all(format!("{head}content-length: {length}\r\n\r\n{}", "x".repeat(sent)).as_bytes()).unwrap();
    stream
}

/// What arrives until the host ends the connection.
fn rest_of(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    String::from_utf8(bytes).unwrap()
}

#[test]
fn idle_and_slow_connections_are_ended() {
    let host = Home::new().settings("[limits]\nidle_seconds = 1").playbook(&echo("echo")).serve();
    let (silent, mut half_a_head, stalled) = (connect(&host), connect(&host), begin_post(&host, "echo", 100, 10));
    half_a_head.write_all(b"GET /healthz HTTP/1.1\r\nho").unwrap();
    let mut trickling = begin_post(&host, "echo", 1 << 20, 0);
    eventually("the trickle to be cut off", || trickling.write_all(b"x").err());
    assert_eq!([rest_of(silent), rest_of(half_a_head)], ["", ""]);
    assert_mentions(&rest_of(stalled), &["408", "idle_seconds"]);
    assert!(host.facts("Fact.Http.Received").is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_that_does_not_read_its_answer_loses_its_place() {
    let settings = "[limits]\nidle_seconds = 2\nconnections = 1\nbody_bytes = 16000000";
    let host = Home::new().settings(settings).playbook(&echo("echo")).serve();
    let deaf = begin_post(&host, "echo", 15_000_000, 15_000_000);
    deaf.peek(&mut [0]).unwrap();
    eventually("its place", || (host.request(Method::GET, "/healthz").submit().status == 200).then_some(()));
    assert!(rest_of(deaf).len() < 15_000_000);
}

#[test]
fn a_connection_past_the_limit_is_told_to_come_back() {
    let host = Home::new().settings("[limits]\nconnections = 2").serve();
    let held = [connect(&host), connect(&host)];
    let refused = host.request(Method::GET, "/healthz").submit().refused(503, &["limits.connections"]);
    assert!(refused.headers.contains_key("retry-after"));
    drop(held);
    eventually("a place", || (host.request(Method::GET, "/healthz").submit().status == 200).then_some(()));
}

#[test]
fn large_bodies_share_a_bounded_room_and_small_ones_need_none() {
    let host = Home::new().settings("[limits]\nbody_bytes = 100000").playbook(&echo("echo")).serve();
    let mut held: Vec<_> = (0..16).map(|_| begin_post(&host, "echo", 100_000, 50_000)).collect();
    let large = || host.post_as("echo", "text/plain", "x".repeat(50_000));
    let refused = eventually("the room to fill", || Some(large()).filter(|answer| answer.status != 200));
    assert!(refused.refused(503, &["large bodies"]).headers.contains_key("retry-after"));
    host.post("echo", json!({})).expect(200);

    let (mut accepted, mut status) = (held.remove(0), [0; 12]);
    accepted.write_all(&[b'x'; 50_000]).and_then(|()| accepted.read_exact(&mut status)).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    large().expect(200);
}

#[test]
#[cfg(target_os = "linux")]
fn a_disk_that_takes_no_more_gets_no_acknowledgement_until_it_does() {
    let host = Home::new().playbook(&echo("echo")).serve();
    let limit_files = |bytes: &str| {
        let process = format!("--pid={}", host.process.0.id());
        Outcome::of(Command::new("prlimit").args([&process, &format!("--fsize={bytes}:")])).expect(0)
    };
    limit_files(&(host.path("facts.db-wal").metadata().unwrap().len() + 500_000).to_string());
    let post = |n: usize| host.post("echo", json!({"n": n, "padding": "x".repeat(10_000)}));
    let (acknowledged, refused) = (0..).map(|n| (n, post(n))).find(|(_, answer)| answer.status != 200).unwrap();
    assert!(refused.refused(503, &["cannot be written", "not stored yet"]).headers.contains_key("retry-after"));
    let stored = || column(&host.facts("Fact.Http.Received"), "/data/body/n");
    assert!(acknowledged > 0 && stored().len() == acknowledged);
    post(1000).refused(503, &["cannot be written"]);
    host.request(Method::GET, "/healthz").submit().refused(503, &["cannot be written"]);
    host.cli(&["emit", "Fact.App.Note"]).expect(1).mentions(&["cannot be written"]);

    limit_files("unlimited");
    eventually("the host to carry on", || (post(2000).status == 200).then_some(()));
    assert_eq!(stored(), (0..=acknowledged).chain([2000]).map(|n| n.to_string()).collect::<Vec<_>>());
    host.await_facts("Fact.Run.Completed", acknowledged + 2);
}
