//! `verify`, and the hash recipe of the manual.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

/// A deploy, two notes, a second deploy and a last note.
fn short_history() -> Home {
    let home = Home::new();
    for (name, notes) in [("one", 2), ("two", 1)] {
        home.on_yaml("deploy", sink(name), &[]).expect(0);
        (0..notes).for_each(|_| drop(home.cli(&["emit", "Fact.App.Note", r#"{"text": "é\n"}"#]).expect(0)));
    }
    home
}

fn tamper(home: &Home, sql: &str) {
    home.database("facts.db").execute_batch(sql).unwrap();
}

#[track_caller]
pub fn fault(home: &Home, flags: &[&str]) -> (Value, Value) {
    let verdict = home.cli(&[&["verify", "--json"], flags].concat()).expect(1).json();
    (verdict["flaw"].clone(), verdict["seq"].clone())
}

/// Follows the manual's recipe, with nothing of Factline's, and gives the head that it leads to.
#[track_caller]
pub fn head_by_recipe(home: &Home) -> String {
    let db = home.database("facts.db");
    let sql = "SELECT concat_ws(char(10), seq, id, time, type, source, actor, namespace, correlation_id,
                      coalesce(cause, '')), salt, data, digest, previous, hash
               FROM facts LEFT JOIN links USING (seq) ORDER BY seq";
    let mut select = db.prepare(sql).unwrap();
    let (mut rows, mut head) = (select.query([]).unwrap(), vec![0; 32]);
    while let Some(row) = rows.next().unwrap() {
        let (text, bytes) = (|at| row.get_unwrap::<_, String>(at), |at| row.get_unwrap::<_, Option<Vec<u8>>>(at));
        let digest = bytes(1).map(|salt| Sha256::digest([salt, text(2).into()].concat()).to_vec()).or(bytes(3));
        let [previous, digest] = [bytes(4).unwrap_or(head), digest.unwrap()].map(hex::encode);
        head = Sha256::digest(format!("{previous}\n{}\n{digest}\n", text(0))).to_vec();
        assert_eq!(Some(&head), bytes(5).as_ref(), "{}", text(0));
    }
    hex::encode(head)
}

#[test]
fn the_head_is_the_one_that_the_recipe_gives() {
    let host = short_history().playbook(&echo("echo")).serve();
    host.post("echo", json!({"text": "\u{0}é\""})).expect(200);
    host.cli(&["verify"]).expect(0).mentions(&["verified"]);
    let home = host.stop();
    let (verdict, facts) = (home.rows(&["verify", "--indexes"]).remove(0), home.facts("*"));
    assert_eq!((&verdict["seq"], &verdict["hash"]), (&json!(facts.len()), &json!(head_by_recipe(&home))));
    home.cli(&["verify", "--head", facts[2]["hash"].as_str().unwrap()]).expect(0);
    home.cli(&["verify", "--head", "abc"]).expect(2).mentions(&["64 hex digits"]);
}

#[test]
fn an_edit_is_named_and_never_repaired() {
    let home = short_history();
    tamper(&home, "UPDATE facts SET data = '{}' WHERE seq = 2");
    home.cli(&["verify"]).expect(1).mentions(&["fact 2 was edited", "backup"]);
    assert_eq!(fault(&home.serve().stop(), &[]), (json!("edited"), json!(2)));
}

#[test]
fn a_cut_tail_and_a_rewritten_chain_show_against_an_anchor() {
    let home = short_history();
    let head = head_by_recipe(&home);
    tamper(&home, "DELETE FROM facts WHERE seq = 5");
    assert_eq!(fault(&home, &["--head", &head]).0, "rewritten");
    tamper(&home, "DELETE FROM facts WHERE seq > 2");
    assert_eq!(fault(&home, &[]), (json!("cut"), json!(3)));

    let forged = short_history();
    forged.cli(&["verify"]).expect(0);
    let shipped = forged.file("shipped.jsonl", home.read("audit.jsonl"));
    assert_eq!(fault(&forged, &["--audit", shipped]), (json!("rewritten"), json!(1)));
    assert_eq!(fault(&forged, &["--head", &head]).0, "rewritten");
    forged.cli(&["verify", "--audit", "absent.jsonl"]).expect(1).mentions(&["absent.jsonl"]);
}

#[test]
fn a_damaged_file_gets_a_diagnosis() {
    let home = short_history();
    let page = "SELECT rootpage - 1 FROM sqlite_schema WHERE name = ?";
    let page = |name| home.database("facts.db").query_row(page, [name], |row| row.get::<_, u32>(0)).unwrap() as usize;
    let (facts, actors, whole) = (page("facts"), page("facts_by_actor"), std::fs::read(home.path("facts.db")).unwrap());
    let damage = |page: usize| {
        let mut bytes = whole.clone();
        bytes[page * 4096..][..4096].fill(0xAA);
        home.write("facts.db", bytes)
    };
    assert_eq!(fault(&damage(facts), &[]), (json!("damaged"), json!(1)));
    damage(actors).cli(&["verify", "--indexes"]).expect(1);
    damage(0).cli(&["verify"]).expect(1).mentions(&["facts.db"]);
}

#[test]
fn a_file_that_cannot_even_be_opened_is_not_verified() {
    let home = Home::new();
    home.cli(&["emit", "Fact.App.Any"]).expect(0);
    // Or the write-ahead log would stand in for what is damaged.
    home.database("facts.db").execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let whole = std::fs::read(home.path("facts.db")).unwrap();
    for damaged in [&b"junk".repeat(2000)[..], &whole[..whole.len() / 2]] {
        std::fs::write(home.path("facts.db"), damaged).unwrap();
        let verdict = home.cli(&["verify", "--json"]).expect(1).json();
        assert!(verdict["verified"] == false && verdict["flaw"] == "damaged", "{verdict}");
        assert_eq!(std::fs::read(home.path("facts.db")).unwrap(), damaged);
    }
}

#[test]
fn a_damaged_log_and_its_wal_are_left_as_they_were_found() {
    for length in [200, 8192] {
        let home = short_history();
        home.serve().cli(&["emit", "Fact.App.Note"]).expect(0);
        std::fs::File::options().write(true).open(home.path("facts.db")).unwrap().set_len(length).unwrap();
        let files = || ["facts.db", "facts.db-wal"].map(|file| std::fs::read(home.path(file)).unwrap());
        let before = files();
        home.cli(&["verify"]).expect(1);
        assert!(files() == before, "cut to {length} bytes");
    }
}
