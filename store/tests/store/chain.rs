use factline_store::{Draft, Origin, Source};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{File, note};

/// The recipe of `docs/log.md`, on the columns alone.
fn first_bad_seq(file: &File) -> Option<i64> {
    let db = file.sql();
    let mut select = db
        .prepare(
            "SELECT seq, hash, salt, data, digest, concat_ws(char(10), seq, id, time, type, source, actor, namespace,
             correlation_id, coalesce(cause, '')) FROM facts ORDER BY seq",
        )
        .unwrap();
    let mut rows = select.query([]).unwrap();
    let mut previous = vec![0; 32];
    while let Some(row) = rows.next().unwrap() {
        let digest: Vec<u8> = match row.get_unwrap::<_, Option<Vec<u8>>>(2) {
            Some(salt) => Sha256::digest([salt, row.get_unwrap::<_, String>(3).into_bytes()].concat()).to_vec(),
            None => row.get_unwrap(4),
        };
        let lines = format!("{}\n{}\n{}\n", hex::encode(previous), row.get_unwrap::<_, String>(5), hex::encode(digest));
        previous = row.get_unwrap(1);
        if Sha256::digest(lines)[..] != previous {
            return Some(row.get_unwrap(0));
        }
    }
    None
}

fn three_facts() -> File {
    let file = File::new();
    let origin = Origin::new(Source::Mcp, "zoë").in_namespace("sales").caused_by(1);
    let lead = Draft::new("Fact.App.Lead", origin, &json!({"text": "é\n\u{0}\"", "n": 1.5})).unwrap();
    file.append([note(json!({})), (lead, Timestamp::now()), note(json!([3]))]);
    file
}

#[test]
fn reopening_continues_the_chain() {
    let file = three_facts();
    assert_eq!(file.append([note(json!(4))])[0].seq, 4);
    assert_eq!(file.append([note(json!(5))])[0].seq, 5);
    assert_eq!(file.number("SELECT count(*) FROM facts"), 5);
    assert_eq!(first_bad_seq(&file), None);
}

#[test]
fn the_hash_covers_every_column() {
    let edits = ["id", "time", "type", "source", "actor", "namespace", "correlation_id", "data"]
        .map(|column| format!("{column} = {column} || ' '"));
    for edit in edits.iter().map(String::as_str).chain(["cause = NULL", "salt = zeroblob(16)"]) {
        let file = three_facts();
        file.sql().execute(&format!("UPDATE facts SET {edit} WHERE seq = 2"), []).unwrap();
        assert_eq!(first_bad_seq(&file), Some(2), "{edit}");
    }
    let file = three_facts();
    file.sql().execute("DELETE FROM facts WHERE seq = 2", []).unwrap();
    assert_eq!(first_bad_seq(&file), Some(3));
}

#[test]
fn a_payload_can_be_erased_and_the_chain_still_holds() {
    let file = three_facts();
    let db = file.sql();
    let salted = "SELECT salt, data FROM facts WHERE seq = 2";
    let (salt, data): (Vec<u8>, String) = db.query_row(salted, [], |row| row.try_into()).unwrap();
    let digest = Sha256::digest([salt, data.into_bytes()].concat()).to_vec();
    db.execute("UPDATE facts SET salt = NULL, digest = ?1, data = '{}' WHERE seq = 2", [digest]).unwrap();
    assert_eq!(first_bad_seq(&file), None);
    assert_eq!(file.log().get(2).unwrap().unwrap().data.text(), "{}");
    assert_eq!(file.number("SELECT count(DISTINCT salt) FROM facts"), 2);
}

#[test]
fn time_never_steps_back_even_across_a_restart() {
    let file = File::new();
    let (draft, now) = note(json!({}));
    let first = file.append([(draft.clone(), now)]).remove(0);
    let second = file.append([(draft, now - SignedDuration::from_hours(1))]).remove(0);
    assert_eq!(second.time, first.time);
    assert!(second.id > first.id && second.id.get_version_num() == 7);
}

#[test]
fn a_fact_reads_back_as_it_was_written() {
    let file = File::new();
    let origin = Origin::new(Source::Http, "ingest").in_namespace("shop").caused_by(7);
    let draft = Draft::new("Fact.App.Order", origin, &json!({"z": 1, "actor": "impostor", "a": [{"b": 2}]})).unwrap();
    let written = file.append([(draft, Timestamp::now())]).remove(0);
    let read = file.log().get(1).unwrap().unwrap();
    assert_eq!(serde_json::to_string(&read).unwrap(), serde_json::to_string(&written).unwrap());
    assert_eq!(*read.at("a.0.b").unwrap(), 2);
    assert_eq!(read.flattened()["actor"], "ingest", "the envelope wins a clash");
    assert_eq!(*read.at("data.actor").unwrap(), "impostor");
}

#[test]
fn the_sql_of_the_manual_runs() {
    let file = File::new();
    let failed = json!({"playbook": "intake", "route": "orders"});
    let kinds = ["Fact.Http.Received", "Fact.Run.Failed"];
    file.append(kinds.map(|kind| (Draft::new(kind, Origin::system(), &failed).unwrap(), Timestamp::now())));
    let blocks: Vec<_> = include_str!("../../../docs/log.md").split("```sql\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        let sql = block.split("```").next().unwrap();
        assert!(file.sql().prepare(sql).unwrap().exists([]).unwrap(), "no rows from {sql}");
    }
}
