use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::time::{Duration, Instant};

use factline_store::{Batch, Chain, Schema, Writer, statement};
use serde_json::json;

use crate::{File, note, submit};

/// While `fault` has a row, a write to `notes` fails, as it would on a full disk.
const FAULTY: Schema = Schema {
    name: "faulty",
    migrations: &["
        CREATE TABLE notes (seq INTEGER);
        CREATE TABLE fault (present);
        CREATE TRIGGER fail BEFORE INSERT ON notes WHEN EXISTS (SELECT 1 FROM fault)
        BEGIN SELECT raise(ABORT, 'no room'); END;
    "],
};

fn batch(chain: &mut Chain) -> Batch {
    let (draft, now) = note(json!({}));
    let fact = Arc::new(chain.link(draft, now));
    let statements = vec![statement!("INSERT INTO notes VALUES (?1)", fact.seq)];
    Batch { facts: vec![fact], statements, ..Batch::default() }
}

fn wait_for_trouble(writer: &Writer) -> String {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(trouble) = writer.trouble() {
            return trouble;
        }
        assert!(Instant::now() < deadline, "the commit did not fail");
        std::thread::yield_now();
    }
}

#[test]
fn a_batch_is_readable_by_the_time_it_is_acknowledged() {
    let file = File::new();
    let (writer, log, mut chain) = file.open(&[FAULTY]);
    let (report, seen) = mpsc::channel();
    for seq in 1..=200 {
        let (mut batch, log, report) = (batch(&mut chain), log.clone(), report.clone());
        batch.after_commit.push(Box::new(move || report.send((seq, log.head().unwrap() >= seq)).unwrap()));
        writer.submit(batch);
    }
    drop((report, writer));
    assert_eq!(Vec::from_iter(seen), Vec::from_iter((1..=200).map(|seq| (seq, true))));
}

#[test]
fn a_failing_commit_is_not_acknowledged_and_goes_through_later() {
    let file = File::new();
    let (writer, log, mut chain) = file.open(&[FAULTY]);
    file.sql().execute("INSERT INTO fault VALUES (1)", []).unwrap();
    let first = submit(&writer, batch(&mut chain));
    assert_eq!(wait_for_trouble(&writer), "no room");
    let second = submit(&writer, Batch { statements: Vec::new(), ..batch(&mut chain) });
    assert_eq!([first.try_recv(), second.try_recv()], [Err(TryRecvError::Empty); 2]);
    assert_eq!(log.head().unwrap(), 0, "a fact was kept without its projection");

    file.sql().execute("DELETE FROM fault", []).unwrap();
    assert_eq!([first.recv(), second.recv()], [Ok(()); 2]);
    assert_eq!((log.head().unwrap(), writer.trouble()), (2, None));
    assert_eq!(file.number("SELECT count(*) FROM notes"), 1);
}

#[test]
fn closing_while_commits_fail_acknowledges_nothing() {
    let file = File::new();
    let (writer, log, mut chain) = file.open(&[FAULTY]);
    file.sql().execute("INSERT INTO fault VALUES (1)", []).unwrap();
    let failing = submit(&writer, batch(&mut chain));
    wait_for_trouble(&writer);
    let behind = submit(&writer, Batch { statements: Vec::new(), ..batch(&mut chain) });
    writer.close();
    let late = submit(&writer, batch(&mut chain));
    assert!(failing.recv().is_err() && behind.recv().is_err() && late.recv().is_err());
    assert_eq!(log.head().unwrap(), 0);
}

#[test]
fn a_panic_after_one_commit_does_not_stop_the_next() {
    let file = File::new();
    let (writer, _, mut chain) = file.open(&[FAULTY]);
    let mut first = batch(&mut chain);
    first.after_commit.push(Box::new(|| panic!("a careless subscriber")));
    submit(&writer, first).recv().unwrap();
    submit(&writer, batch(&mut chain)).recv().unwrap();
    assert_eq!(file.number("SELECT count(*) FROM facts"), 2);
}
