//! Large payloads, long runs, and a browser that has stopped reading.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

#[test]
fn a_large_payload_of_any_shape_is_abridged_and_can_be_had_whole() {
    let host = Home::new().playbook(&sink("keep")).serve();
    let wide: Value = (0..20_000).map(|n| (format!("key{n}"), n)).collect();
    for body in [json!({"text": "é".repeat(2_000_000), "after": 1}), json!(vec![7; 100_000]), wide] {
        host.post("keep", body.clone()).expect(202);
        let page = host.as_admin(Method::GET, "/api/facts?type=Fact.Http.Received&limit=1&abridge=200").submit();
        assert!(page.text.len() < 3000, "{}", page.text.len());
        let fact = page.json()["facts"][0].take();
        assert_eq!((&fact["abridged"], &fact["data"]["route"]), (&json!(true), &json!("keep")));
        assert!(host.api(&format!("facts/{}", fact["seq"]))["data"]["body"] == body);
    }
}

#[test]
fn no_answer_about_a_long_run_grows_with_it() {
    let steps = "\n  - {id: each, run: data.set, for_each: '${range(6000) | list}', with: {n: '${item}'}}";
    let host = Home::new().playbook(&on_route("long", steps)).serve();
    let run = host.api(&format!("runs/{}", host.run_until("long", "completed")));
    assert!(run.to_string().len() < 4000);
    let steps = host.api(&format!("facts?cause={}", run["seq"]));
    assert_eq!(list(&steps["facts"]).len(), 100);

    // No index serves `where`, so the search comes in stretches.
    let first = host.api("facts?where=body.what=v2");
    assert!(list(&first["facts"]).is_empty());
    let second = host.api(&format!("facts?where=body.what=v2&before={}", first["next"]));
    assert_eq!((list(&second["facts"]).len(), &second["next"]), (1, &Value::Null));
}

#[test]
fn followers_that_stop_reading_hold_up_no_one() {
    let host = Home::new().playbook(&sink("keep")).playbook(&echo("echo")).serve();
    host.post("keep", json!("x".repeat(4_000_000))).expect(202);
    host.await_run("completed");
    let cookie = access::sign_in(&host, &host.credential("admin.credential"));
    let address = host.gateway.strip_prefix("http://").unwrap();
    // More of them than the console has readers, each with an answer that no socket buffer holds.
    let _stalled = [(); 6].map(|()| {
        let mut follower = TcpStream::connect(address).unwrap();
        write!(follower, "GET /api/facts HTTP/1.1\r\nhost: {address}\r\ncookie: {cookie}\r\n\r\n").unwrap();
        let mut status = [0; 12];
        follower.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        follower
    });

    (0..20).for_each(|n| _ = host.post("echo", json!({"n": n})).expect(200));
    assert_eq!(list(&host.api("facts?type=Fact.Http.Replied")["facts"]).len(), 20);
    // A reader that held a transaction would keep the WAL from being emptied.
    let checkpoint = || host.database("facts.db").query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| row.try_into());
    eventually("a whole checkpoint", || {
        let (is_busy, pages, moved): (bool, i64, i64) = checkpoint().unwrap();
        (!is_busy && pages == moved).then_some(())
    });
}
