use factline_store::sql::types::Value;
use factline_store::sql::{Connection, Result as SqlResult};
use factline_store::{Draft, Error, Flaw, Log, Origin, Result, Seq, Source, Verified};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::{File, note};

const FACTS: Seq = 40;
const COLUMNS: [&str; 12] =
    ["id", "time", "type", "source", "actor", "namespace", "correlation_id", "cause", "hash", "salt", "digest", "data"];

/// Some payloads are long enough to spill into pages of their own.
pub fn varied_log() -> File {
    let file = File::new();
    file.append((1..=FACTS).map(|seq| {
        let origin = Origin { cause: (seq % 3 == 0).then(|| seq - 1), ..Origin::new(Source::Http, "zoë") };
        let data = json!({"n": seq, "text": "é".repeat(if seq % 10 == 0 { 3000 } else { 20 })});
        (Draft::new("Fact.App.Note", origin, &data).unwrap(), Timestamp::now())
    }));
    file
}

pub fn verify(file: &File) -> Result<Verified> {
    Log::open(&file.path, &[])?.verify(Seq::MAX, |_, _| Ok(()))
}

#[track_caller]
pub fn finding(file: &File) -> (Flaw, Option<Seq>) {
    match verify(file) {
        Err(Error::Broken(fault)) => (fault.flaw, fault.seq),
        other => panic!("no fault, but {other:?}"),
    }
}

pub fn changed(original: &File, sql: &str) -> File {
    let file = File::new();
    std::fs::copy(&original.path, &file.path).unwrap();
    file.sql().execute_batch(&format!("PRAGMA synchronous = OFF; {sql}")).unwrap();
    file
}

fn shift(from: Seq, by: Seq) -> String {
    format!("UPDATE facts SET seq = -(seq + {by}) WHERE seq >= {from}; UPDATE facts SET seq = -seq WHERE seq < 0;")
}

fn copy(from: Seq, to: Seq) -> String {
    format!("INSERT INTO facts SELECT {to}, {} FROM facts WHERE seq = {from};", COLUMNS.join(", "))
}

fn swap(one: Seq, other: Seq) -> String {
    [(one, 0), (other, one), (0, other)]
        .map(|(from, to)| format!("UPDATE facts SET seq = {to} WHERE seq = {from};"))
        .concat()
}

#[test]
fn a_whole_log_gives_its_head() {
    let file = File::new();
    file.append([]);
    assert_eq!(verify(&file).unwrap().seq, 0);
    let facts = file.append((0..9000).map(|n| note(json!(n))));
    let verified = verify(&file).unwrap();
    assert_eq!((verified.seq, verified.facts, verified.hash), (9000, 9000, facts[8999].hash));
}

#[test]
fn random_changes_to_rows_are_named() {
    let (original, mut random) = (varied_log(), StdRng::seed_from_u64(6));
    for _ in 0..150 {
        let seq = random.random_range(1..FACTS - 2);
        let later = random.random_range(seq + 1..=FACTS);
        let (sql, flaw) = match random.random_range(0..8) {
            0 => (format!("DELETE FROM facts WHERE seq = {seq}"), Flaw::Removed),
            1 => (format!("DELETE FROM facts WHERE seq = {seq}; {}", shift(seq, -1)), Flaw::Removed),
            2 => (shift(seq, 1) + &copy(FACTS + 1, seq), Flaw::Inserted),
            3 => (swap(seq, later), Flaw::Reordered),
            4 => (swap(seq, seq + 1), Flaw::Reordered),
            _ => {
                let column = COLUMNS[random.random_range(0..COLUMNS.len())];
                let other = ["'x'", "-7", "zeroblob(16)", "zeroblob(32)", "1.5"][random.random_range(0..5)];
                (format!("UPDATE facts SET {column} = {other} WHERE seq = {seq}"), Flaw::Edited)
            }
        };
        assert_eq!(finding(&changed(&original, &sql)), (flaw, Some(seq)), "{sql}");
    }
}

#[test]
fn changes_that_keep_the_hashed_bytes_are_found_too() {
    let original = varied_log();
    for edit in [
        "data = CAST(data AS BLOB)",
        "cause = ''",
        "salt = CAST(salt || substr(data, 1, 1) AS BLOB), data = substr(data, 2)",
        "digest = zeroblob(32)",
    ] {
        let file = changed(&original, &format!("UPDATE facts SET {edit} WHERE seq = 4"));
        assert_eq!(finding(&file), (Flaw::Edited, Some(4)), "{edit}");
    }
    assert_eq!(finding(&changed(&original, &copy(1, 0))), (Flaw::Inserted, Some(0)));
    assert_eq!(finding(&changed(&original, &copy(1, FACTS + 1))).1, Some(FACTS + 1));
}

/// As plain SQLite reads them.
fn rows(db: &Connection) -> SqlResult<Vec<Vec<Value>>> {
    let mut select = db.prepare("SELECT * FROM facts")?;
    let exact = |row: &factline_store::sql::Row, column| -> SqlResult<Value> {
        let value = row.get_ref(column)?;
        // Text that is no longer UTF-8 must still compare.
        value
            .as_bytes()
            .map_or_else(|_| row.get(column), |bytes| Ok([&[value.data_type() as u8], bytes].concat().into()))
    };
    select.query_map([], |row| (0..=COLUMNS.len()).map(|column| exact(row, column)).collect())?.collect()
}

#[test]
fn a_random_byte_changes_no_fact_unnoticed() {
    let (original, mut random) = (varied_log(), StdRng::seed_from_u64(6));
    let (bytes, facts) = (std::fs::read(&original.path).unwrap(), rows(&original.sql()).unwrap());
    let (head, mut caught) = (verify(&original).unwrap().hash, 0);
    for _ in 0..600 {
        // Most of what can go wrong with a page lies in its first bytes.
        let within = if random.random_bool(0.3) { 32 } else { 4096 };
        let at = random.random_range(0..bytes.len() / 4096) * 4096 + random.random_range(0..within);
        let (file, mut damaged) = (File::new(), bytes.clone());
        damaged[at] ^= random.random_range(1..=u8::MAX);
        std::fs::write(&file.path, &damaged).unwrap();
        if verify(&file).is_ok_and(|verified| verified.hash == head) {
            assert!(rows(&file.sql()).is_ok_and(|now| now == facts), "byte {at} changed a fact");
        } else {
            caught += 1;
        }
        assert!(std::fs::read(&file.path).unwrap() == damaged, "the check wrote to the file");
    }
    assert!(caught > 100, "only {caught} changes hit a fact");
}
