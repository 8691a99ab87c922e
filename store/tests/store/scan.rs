use factline_store::{Draft, Error, Fact, Order, Origin, Query, Seq, Source, glob_matches};
use jiff::{SignedDuration, Timestamp};
use rand::prelude::*;
use serde_json::json;
use uuid::Uuid;

use crate::{File, note};

const KINDS: [&str; 6] = ["Fact.A", "Fact.A.B", "Fact.AB", "Fact.App.É", "Fact.Run.Failed", "Fact.Step.Failed"];
const GLOBS: [&str; 9] =
    ["*", "Fact.A", "Fact.A*", "Fact.A.*", "*.Failed", "Fact.*.*d", "Fact.App.É", "Fact.None", "Fact._"];
const ACTORS: [&str; 3] = ["ann", "os:bob", "playbook:c"];

fn seqs(file: &File, query: Query, order: Order) -> Vec<Seq> {
    file.log().scan(query, order).map(|fact| fact.unwrap().seq).collect()
}

fn slow_glob(glob: &[u8], text: &[u8]) -> bool {
    match glob {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skip| slow_glob(rest, &text[skip..])),
        [first, rest @ ..] => text.first() == Some(first) && slow_glob(rest, &text[1..]),
    }
}

fn wanted(query: &Query, fact: &Fact) -> bool {
    (query.kinds.is_empty() || query.kinds.iter().any(|glob| slow_glob(glob.as_bytes(), fact.kind.as_bytes())))
        && query.actor.iter().all(|actor| *actor == fact.origin.actor)
        && query.correlation_id.iter().all(|id| *id == fact.origin.correlation_id)
        && query.cause.iter().all(|seq| Some(*seq) == fact.origin.cause)
        && query.fields.iter().all(|(_, text)| fact.data.text() == format!(r#"{{"body":{{"n":{text}}}}}"#))
        && (query.since.unwrap_or(Timestamp::MIN)..query.until.unwrap_or(Timestamp::MAX)).contains(&fact.time)
        && (query.after + 1..query.before.unwrap_or(Seq::MAX)).contains(&fact.seq)
}

fn sometimes<T>(rng: &mut StdRng, make: impl FnOnce(&mut StdRng) -> T) -> Option<T> {
    rng.random_bool(0.3).then(|| make(rng))
}

#[test]
fn a_scan_equals_a_brute_force_filter_in_both_orders() {
    let start: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
    let moment = |nanos: i64| start + SignedDuration::from_nanos(nanos);
    let correlation = |rng: &mut StdRng| Uuid::from_u128(rng.random_range(0..4));
    let mut found = 0;
    for seed in 0..4 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let file = File::new();
        // Several facts share each microsecond.
        let mut facts = file.append((0..300).map(|step| {
            let (correlation_id, cause) = (correlation(rng), sometimes(rng, |rng| rng.random_range(1..3)));
            let origin = Origin { correlation_id, cause, ..Origin::new(Source::Cli, *ACTORS.choose(rng).unwrap()) };
            let data = json!({"body": {"n": rng.random_range(0..3)}});
            (Draft::new(*KINDS.choose(rng).unwrap(), origin, &data).unwrap(), moment(step * 200))
        }));
        if seed % 2 == 1 {
            file.sql().execute("DELETE FROM facts WHERE seq < 20 OR seq % 50 > 35", []).unwrap();
            facts.retain(|fact| !(fact.seq < 20 || fact.seq % 50 > 35));
        }
        for _ in 0..100 {
            let query = Query {
                kinds: (0..rng.random_range(0..3)).map(|_| GLOBS.choose(rng).unwrap().to_string()).collect(),
                actor: sometimes(rng, |rng| (*ACTORS.choose(rng).unwrap()).into()),
                correlation_id: sometimes(rng, correlation),
                cause: sometimes(rng, |rng| rng.random_range(1..3)),
                fields: Vec::from_iter(sometimes(rng, |rng| ("body.n".into(), rng.random_range(0..3).to_string()))),
                since: sometimes(rng, |rng| moment(rng.random_range(-5_000..65_000))),
                until: sometimes(rng, |rng| moment(rng.random_range(-5_000..65_000))),
                after: sometimes(rng, |rng| rng.random_range(-5..310)).unwrap_or(0),
                before: sometimes(rng, |rng| rng.random_range(-5..310)),
            };
            let mut expected: Vec<_> = facts.iter().filter(|fact| wanted(&query, fact)).map(|fact| fact.seq).collect();
            assert_eq!(seqs(&file, query.clone(), Order::OldestFirst), expected, "seed {seed}: {query:?}");
            expected.reverse();
            assert_eq!(seqs(&file, query.clone(), Order::NewestFirst), expected, "seed {seed}: {query:?}");
            found += expected.len();
        }
    }
    assert!(found > 5_000, "the queries were too narrow to prove anything: {found}");
}

#[test]
fn globs_equal_a_backtracking_matcher() {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut word =
        |letters: &[char]| -> String { (0..rng.random_range(0..6)).map(|_| letters.choose(rng).unwrap()).collect() };
    for _ in 0..20_000 {
        let (glob, text) = (word(&['a', '.', '*']), word(&['a', '.']));
        assert_eq!(glob_matches(&glob, &text), slow_glob(glob.as_bytes(), text.as_bytes()), "{glob} on {text}");
    }
}

#[test]
fn the_widest_bounds_match_all_or_nothing() {
    let file = File::new();
    file.append([note(json!(1)), note(json!(2))]);
    let (since, until) = (Some(Timestamp::MIN), Some(Timestamp::MAX));
    let all = Query { since, until, after: Seq::MIN, before: Some(Seq::MAX), ..Query::default() };
    assert_eq!(seqs(&file, all, Order::NewestFirst), [2, 1]);
    for none in [
        Query { since: until, ..Query::default() },
        Query { until: since, ..Query::default() },
        Query { after: Seq::MAX, ..Query::default() },
        Query { before: Some(Seq::MIN), ..Query::default() },
    ] {
        assert_eq!(seqs(&file, none, Order::OldestFirst), [0; 0]);
    }
}

#[test]
fn a_paused_scan_holds_no_transaction_and_ends_where_the_log_did() {
    let file = File::new();
    file.append((0..100).map(|n| note(json!(n))));
    let mut scan = file.log().scan(Query::default(), Order::OldestFirst);
    assert_eq!(scan.next().unwrap().unwrap().seq, 1);
    file.append([note(json!("later"))]);
    assert_eq!(file.number("PRAGMA wal_checkpoint(TRUNCATE)"), 0, "a reader kept the WAL busy");
    assert_eq!(scan.count(), 99);
}

#[test]
fn a_damaged_fact_is_named_after_the_good_ones_before_it() {
    let file = File::new();
    file.append((0..5).map(|n| note(json!(n))));
    file.sql().execute("UPDATE facts SET time = 'noon' WHERE seq = 3", []).unwrap();
    let read: Vec<_> = file.log().scan(Query::default(), Order::OldestFirst).collect();
    assert!(matches!(read[..], [Ok(_), Ok(_), Err(Error::Damaged { seq: 3, .. })]), "{read:?}");
}
