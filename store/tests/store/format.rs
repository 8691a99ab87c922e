use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;

use factline_store::sql::config::DbConfig;
use factline_store::{Batch, Log, Schema, Writer, statement};
use serde_json::json;

use crate::{File, note, submit};

const CREATE: &str = "CREATE TABLE notes (text TEXT)";
const EXTEND: &str = "ALTER TABLE notes ADD COLUMN stars INTEGER DEFAULT 3";
const NOTES_1: Schema = Schema { name: "notes", migrations: &[CREATE] };
const NOTES_2: Schema = Schema { name: "notes", migrations: &[CREATE, EXTEND] };

/// Every file but `-shm`, which is SQLite's shared memory and holds no data.
fn contents(file: &File) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(file.folder.path()).unwrap().map(Result::unwrap);
    let stored = entries.filter(|entry| entry.file_name() != "facts.db-shm");
    stored.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[track_caller]
fn assert_refused_untouched(file: &File, schemas: &[Schema], reason: &str) {
    let before = contents(file);
    for error in [Writer::open(&file.path, schemas).err(), Log::open(&file.path, schemas).err()] {
        let message = error.expect("the file was accepted").to_string();
        assert!(message.contains(reason) && message.contains("facts.db"), "{message}");
    }
    assert!(contents(file) == before, "the file was changed");
}

#[test]
fn a_new_log_is_durable_and_can_shrink() {
    let file = File::new();
    let (writer, log, _) = file.open(&[NOTES_1]);
    // `synchronous` belongs to a connection, so the writer itself has to say.
    let statements = vec![statement!("INSERT INTO notes SELECT synchronous FROM pragma_synchronous")];
    submit(&writer, Batch { statements, ..Batch::default() }).recv().unwrap();
    assert_eq!(log.row("SELECT text FROM notes", [], |row| row.get(0)).unwrap(), Some("2".to_owned()), "FULL");
    assert_eq!(file.number("SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
    assert_eq!(file.number("PRAGMA auto_vacuum"), 2, "INCREMENTAL");
    assert_eq!(file.number("PRAGMA application_id"), i64::from(u32::from_be_bytes(*b"FACT")));
}

#[test]
fn a_newer_log_is_refused_untouched() {
    let file = File::new();
    file.append([note(json!({}))]);
    file.sql().execute_batch("PRAGMA user_version = 999").unwrap();
    assert_refused_untouched(&file, &[], "newer Factline (log format 999");
}

#[test]
fn a_newer_log_that_a_crash_left_with_its_wal_is_refused_untouched() {
    let file = File::new();
    file.append([note(json!({}))]);
    let db = file.sql();
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    db.execute_batch("PRAGMA user_version = 999").unwrap();
    drop(db);
    assert_eq!(contents(&file).len(), 2);
    assert_refused_untouched(&file, &[], "newer Factline");
}

#[test]
fn a_newer_projection_is_refused_before_anything_is_upgraded() {
    let file = File::new();
    drop(file.open(&[NOTES_2]));
    let other = Schema { name: "other", migrations: &["CREATE TABLE other (x)"] };
    assert_refused_untouched(&file, &[other, NOTES_1], "notes format 2, this one reads up to 1");
}

#[test]
fn foreign_files_are_refused_untouched() {
    for sql in ["CREATE TABLE facts (x)", "PRAGMA user_version = 1", "PRAGMA application_id = 7"] {
        let file = File::new();
        file.sql().execute_batch(sql).unwrap();
        assert_refused_untouched(&file, &[], "not a Factline log");
    }
    let file = File::new();
    fs::write(&file.path, "a shopping list, and no database\n".repeat(50)).unwrap();
    assert_refused_untouched(&file, &[], "not a Factline log");
}

#[test]
fn migrations_run_once_in_order_and_keep_the_rows() {
    let file = File::new();
    drop(file.open(&[NOTES_1]));
    file.sql().execute("INSERT INTO notes VALUES ('kept')", []).unwrap();
    for _ in 0..2 {
        drop(file.open(&[NOTES_2]));
        assert_eq!(file.number("SELECT stars FROM notes WHERE text = 'kept'"), 3);
    }
}

#[test]
fn an_upgrade_that_fails_leaves_the_old_version() {
    let file = File::new();
    drop(file.open(&[NOTES_1]));
    let broken = Schema { name: "notes", migrations: &[CREATE, EXTEND, "DROP TABLE missing"] };
    assert!(Writer::open(&file.path, &[broken]).is_err());
    assert_eq!(file.number("SELECT version FROM schemas WHERE name = 'notes'"), 1);
    assert_eq!(file.number("SELECT count(*) FROM pragma_table_info('notes')"), 1);
}

#[test]
fn a_reader_creates_nothing_and_writes_nothing() {
    let file = File::new();
    assert!(Log::open(&file.path, &[]).is_err());
    assert!(contents(&file).is_empty());
    file.append([note(json!({}))]);
    assert!(file.log().read(|db| Ok(db.execute("DELETE FROM facts", [])?)).is_err());
    assert_eq!(file.log().head().unwrap(), 1);
}
