//! A trace of system calls shows what no kill can: nothing leaves the host before the sync of its facts.

use std::collections::{HashMap, HashSet};
use std::process::{Command, Stdio};
use std::thread::scope;

use serde_json::json;

use crate::support::*;

const CLIENTS: usize = 6;
const ROUNDS: usize = 10;
const MARK: &str = "mark-";

fn marks(line: &str) -> impl Iterator<Item = &str> {
    line.split(MARK).skip(1).filter_map(|rest| rest.split_once('!')).map(|(mark, _)| mark).filter(|mark| mark.len() < 8)
}

/// The marks that were sent to a socket, each with whether the WAL had been synced with it by then.
fn sent_marks(trace: &str) -> Vec<(&str, bool)> {
    let (mut written, mut synced, mut sent) = (HashSet::new(), HashSet::new(), Vec::new());
    let mut syncing: HashMap<&str, HashSet<&str>> = HashMap::new();
    for line in trace.lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        let target = call.split_once('>').map_or("", |(head, _)| head.trim());
        if target.ends_with("facts.db-wal") && target.starts_with("pwrite") {
            written.extend(marks(line));
        } else if target.ends_with("facts.db-wal") {
            syncing.insert(thread, std::mem::take(&mut written));
        } else if target.contains("<socket:") {
            sent.extend(marks(line).map(|mark| (mark, synced.contains(mark))));
        }
        // A call that another thread's interrupts ends on a later line of its own.
        if call.ends_with("= 0") {
            synced.extend(syncing.remove(thread).into_iter().flatten());
        }
    }
    sent
}

#[test]
#[ignore = "needs strace"]
fn no_reply_and_no_effect_comes_before_its_sync() {
    let peer = Peer::new();
    let tell =
        format!("\n  - {{id: tell, run: webhook.send, with: {{url: '{}', body: '${{trigger.body}}'}}}}", peer.url());
    let home = Home::new().settings(&tool("echo", "", &[])).playbook(&echo("echo")).playbook(&on_route("tell", &tell));
    let (host, file) = (home.serve(), home.path("trace.txt"));
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-s", "70000", "-e", "trace=pwrite64,fsync,fdatasync,write,writev,sendto,sendmsg", "-o"]);
    let mut strace =
        Process(strace.arg(&file).arg(format!("-p{}", host.process.0.id())).stderr(Stdio::null()).spawn().unwrap());
    let trace = || std::fs::read_to_string(&file).unwrap_or_default();
    eventually("the trace to begin", || {
        host.post("echo", json!({})).expect(200);
        Some(trace()).filter(|trace| trace.contains("facts.db-wal") && trace.contains("200 OK"))
    });

    scope(|threads| {
        for client in 0..CLIENTS {
            let host = &host;
            threads.spawn(move || {
                for round in 0..ROUNDS {
                    let body = |way: char| json!({"text": format!("{MARK}{way}{client}.{round}!")});
                    host.post("echo", body('r')).expect(200);
                    host.mcp(Revision::Handshake).call("echo", body('m'));
                    host.post("tell", body('e')).expect(202);
                }
            });
        }
        (0..CLIENTS * ROUNDS).for_each(|_| peer.accept().answer(200, json!({})));
    });
    host.stop();
    strace.wait();

    let trace = trace();
    let sent = sent_marks(&trace);
    assert_eq!(sent.iter().map(|(mark, _)| mark).collect::<HashSet<_>>().len(), 3 * CLIENTS * ROUNDS);
    assert_eq!(sent.iter().find(|(_, was_synced)| !was_synced), None);
    let unsynced: String = trace.split_inclusive('\n').filter(|line| !line.contains("sync")).collect();
    assert!(sent_marks(&unsynced).iter().all(|(_, was_synced)| !was_synced), "the check cannot fail");
}
