//! A seeded mutation fuzzer that runs as an ordinary test, on stable Rust.
//!
//! It has no coverage to steer by, so it keeps each input whose outcome reads unlike any before.
//! `FUZZ_SCALE` multiplies the rounds, and `FUZZ_SEED` picks other ones. For a hang or a stack overflow,
//! `FUZZ_SHOW=1` with `--nocapture` prints each input first.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::prelude::*;

const LARGEST_INPUT: usize = 8 << 10;
const LARGEST_CORPUS: usize = 4000;
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "", " ", "\n", "\r\n", "\t", "\0", "\u{feff}", "é", "İ", "ß", "\u{a0}", "😀", "\u{2028}", "'", "\"", "\\", "\\u", "%",
    "${", "$${", "}", "{", "[", "]", "(", ")", "*", "&", "<", "/*", "--", "#", ":", ",", ".", "-", "=", "|", "null", "0",
    "-1", "0.5", "1e308", "1e-400", "4294967296", "9223372036854775807", "-9223372036854775808", "18446744073709551616",
    "170141183460469231731687303715884105727",
];

/// Feeds `parse` mutations of the `samples`, and names the input on which it panics. `parse` describes its outcome.
pub fn fuzz(samples: &[impl AsRef<str>], rounds: u64, mut parse: impl FnMut(&str) -> String) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"));
    let mut random = StdRng::seed_from_u64(setting("FUZZ_SEED", 0));
    let mut corpus: Vec<String> = samples.iter().map(|sample| sample.as_ref().to_owned()).collect();
    let (mut outcomes, shows_inputs) = (HashSet::new(), setting("FUZZ_SHOW", 0) == 1);
    for _ in 0..rounds * setting("FUZZ_SCALE", 1) {
        // Half start from a sample, since most of what was kept is already broken.
        let among = if random.random() { samples.len() } else { corpus.len() };
        let mut input = corpus[random.random_range(..among)].clone();
        for _ in 0..random.random_range(1..4) {
            input = mutate(&input, &corpus[random.random_range(..corpus.len())], &mut random);
        }
        input.truncate(input.floor_char_boundary(LARGEST_INPUT));
        if shows_inputs {
            eprintln!("{input:?}");
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| parse(&input))).unwrap_or_else(|_| panic!("on {input:?}"));
        if corpus.len() < LARGEST_CORPUS && outcomes.insert(gist(&outcome)) {
            corpus.push(input);
        }
    }
    assert!(outcomes.len() > 1, "every input had the same outcome");
}

fn mutate(input: &str, other: &str, random: &mut StdRng) -> String {
    let (mut parts, donors) = (tokens(input), tokens(other));
    let (at, from) = (random.random_range(..=parts.len()), random.random_range(..=donors.len()));
    let end = parts.len().min(at + random.random_range(0..3));
    let inserted = match random.random_range(0..8) {
        0 => Vec::new(),
        1 => return input[..input.floor_char_boundary(random.random_range(..=input.len()))].to_owned(),
        2 => parts[at..end].repeat(1 << random.random_range(1..10)),
        3 | 4 => vec![AWKWARD[random.random_range(..AWKWARD.len())]],
        _ => donors[from..donors.len().min(from + random.random_range(1..6))].to_vec(),
    };
    parts.splice(at..end, inserted);
    parts.concat()
}

/// Words, and each other character alone.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let word = text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len());
        let (token, rest) = text.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        text = rest;
    }
    tokens
}

/// An outcome without the parts that only quote the input.
fn gist(outcome: &str) -> String {
    outcome.split('`').step_by(2).flat_map(str::chars).filter(char::is_ascii_alphabetic).take(80).collect()
}
