use std::collections::BTreeSet;
use std::sync::Arc;

use factline_store::{Batch, Draft, Flaw, Origin, Pruning, Seq, Statement};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::verify::{changed, finding, varied_log, verify};
use crate::{File, submit};

fn record(file: &File, kind: &'static str, data: Value, statements: Vec<Statement>) {
    let (writer, _, mut chain) = file.open(&[]);
    let fact = chain.link(Draft::new(kind, Origin::system(), &data).unwrap(), Timestamp::now());
    submit(&writer, Batch { facts: vec![Arc::new(fact)], statements, ..Batch::default() }).recv().unwrap();
}

/// Removes a few facts at a time, and verifies the log as a crash could leave it.
fn prune(file: &File, through: Seq, kept: impl IntoIterator<Item = Seq>) {
    let pruning = Pruning { through, kept: kept.into_iter().collect() };
    let data = json!({"through": through, "kept_digest": pruning.kept_digest(&file.log()).unwrap()});
    let statements = pruning.begin(file.log().pruned_through().unwrap());
    record(file, "Fact.Log.Pruned", data, statements);
    let (writer, log, _) = file.open(&[]);
    verify(file).unwrap();
    while let Some((from, to)) = log.next_to_prune(0, through).unwrap() {
        writer.prune(from, to.min(from + 4)).unwrap();
        verify(file).unwrap();
    }
}

fn seqs(file: &File) -> BTreeSet<Seq> {
    file.log().rows("SELECT seq FROM facts", [], |row| row.get(0)).unwrap().into_iter().collect()
}

#[test]
fn the_log_verifies_at_every_step_of_random_prunings() {
    let mut random = StdRng::seed_from_u64(8);
    for _ in 0..6 {
        let file = varied_log();
        for through in [random.random_range(1..20), random.random_range(20..40), 42] {
            let mut left = seqs(&file);
            left.retain(|&seq| seq > through || random.random_bool(0.5));
            prune(&file, through, left.range(..=through).copied());
            left.insert(file.log().head().unwrap());
            assert_eq!(seqs(&file), left);
        }
    }
}

#[test]
fn a_pruning_is_no_cover_for_other_removals() {
    let (whole, file) = (varied_log(), varied_log());
    prune(&file, 30, [5, 6, 20]);
    for seq in [5, 6, 20, 31] {
        let removed = changed(&file, &format!("DELETE FROM facts WHERE seq = {seq}"));
        assert_eq!(finding(&removed), (Flaw::Removed, Some(seq)));
    }
    let unlisted = changed(&file, "DELETE FROM facts WHERE seq = 20; DELETE FROM kept WHERE seq = 20");
    assert_eq!(finding(&unlisted).0, Flaw::Rewritten);
    let foreign = format!(
        "ATTACH '{}' AS other; INSERT INTO facts SELECT * FROM other.facts WHERE seq = 12;
         INSERT INTO links SELECT 12, hash FROM other.facts WHERE seq = 11",
        whole.path.display()
    );
    assert_eq!(finding(&changed(&file, &foreign)), (Flaw::Inserted, Some(12)));
    let widened = changed(&file, "UPDATE facts SET data = json_set(data, '$.through', 31) WHERE seq = 41");
    assert_eq!(finding(&widened), (Flaw::Edited, Some(41)));
}

#[test]
fn an_erasure_verifies_only_with_its_record() {
    let file = varied_log();
    let erasures = [10, 11].map(|seq| file.log().erasure(seq).unwrap().unwrap());
    record(&file, "Fact.Log.Erased", json!({"seqs": [10]}), erasures.into());
    assert_eq!(finding(&file), (Flaw::Edited, Some(11)));
    record(&file, "Fact.Log.Erased", json!({"seqs": [11]}), Vec::new());
    assert_eq!(verify(&file).unwrap().erased, 2);
}
