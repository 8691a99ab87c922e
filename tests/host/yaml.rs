//! YAML as people type it.

use serde_json::json;

use crate::support::*;

/// `with` starts on line 6.
fn setting(with: &str) -> String {
    format!("name: typed\nsteps:\n  - id: set\n    run: data.set\n    with:\n{with}\n")
}

#[test]
fn words_and_codes_stay_text_and_numbers_keep_their_digits() {
    let with = "      words: [on, off, yes, no, y, N, NO, 2027-03-14, 12:30, 1.2.3, '007']
      on: a key
      typed: [true, null, 8202522731445525542, 18446744073709551616, -1, 0.5]
      escaped: $${kept}";
    let expected = json!({
        "words": ["on", "off", "yes", "no", "y", "N", "NO", "2027-03-14", "12:30", "1.2.3", "007"],
        "on": "a key",
        "typed": parse("[true, null, 8202522731445525542, 18446744073709551616, -1, 0.5]"),
        "escaped": "${kept}",
    });
    assert_eq!(Home::new().outputs(&setting(with), &[])["set"], expected);
}

#[test]
fn a_bom_line_ends_and_markers_change_nothing() {
    let (home, plain) = (Home::new(), setting("      text: |\n        one\n        two\n      n: 1 # a comment"));
    let windows = plain.replace('\n', "\r\n");
    for yaml in [&plain, &windows, &format!("\u{feff}{windows}"), &format!("---\n{plain}...\n"), plain.trim_end()] {
        assert_eq!(home.outputs(yaml, &[])["set"], json!({"text": "one\ntwo\n", "n": 1}), "{yaml:?}");
    }
}

#[test]
fn anchors_and_merge_keys_change_nothing() {
    let yaml = "
name: merged
steps:
  - &first
    id: one
    run: data.set
    with: &base {a: 1, b: 2}
  - <<: *first
    id: two
  - id: three
    run: data.set
    with: {<<: *base, b: 3, copy: *base}";
    let base = json!({"a": 1, "b": 2});
    let expected = json!({"one": base, "two": base, "three": {"a": 1, "b": 3, "copy": base}});
    assert_eq!(Home::new().outputs(yaml, &[]), expected);
}

#[test]
fn slips_are_errors_with_a_line_and_a_hint() {
    let home = Home::new();
    for (with, parts) in [
        ("      total: 1\n      total: 2", ["line 7", "total"]),
        ("      a: 1\nname: again", ["line 7", "name"]),
        ("      a: 1\n\tb: 2", ["line 7", "tab"]),
        ("      a: {b: ${user.x}}", ["line 6", "quote"]),
        ("      a: [${user.x}]", ["line 6", "quote"]),
        ("      a: Note: ${user.x}", ["line 6", "quote"]),
        ("      a:\u{a0}1\n      b: 2", ["line 7", "non-breaking space"]),
        ("      a: 1\n```", ["line 7", "Markdown fence"]),
        ("      a: *nowhere", ["line 6", "anchor"]),
    ] {
        home.on_yaml("check", setting(with), &[]).expect(1).mentions(&["playbook.yaml"]).mentions(&parts);
    }
}

#[test]
fn what_is_no_playbook_is_refused_by_name() {
    let home = Home::new();
    let two_documents = format!("{0}---\n{0}", setting("      a: 1"));
    for content in [b"", b"# a comment".as_slice(), b"- a list", b"text", b"{", b"\xff\xfe", two_documents.as_bytes()] {
        home.on_yaml("check", content, &[]).expect(1).mentions(&["playbook.yaml"]);
    }
    home.on_yaml("check", &two_documents, &[]).expect(1).mentions(&["`---`", "one playbook"]);
    home.cli(&["check", "missing.yaml"]).expect(1).mentions(&["missing.yaml"]);
}

#[test]
fn a_hash_sign_does_not_cut_a_value_unnoticed() {
    let home = Home::new();
    let cut = setting("      a: 1\n      text: Order #${1 + 1} placed");
    home.on_yaml("check", cut, &[]).expect(1).mentions(&["line 7", "comment", "quotes"]);
    let with = "      #${old}
      quoted: 'Order #${1 + 1}' # or #${other}
      block: |
        Order #${\"a\" | upper}
      plain: Order # ${note}";
    let expected = json!({"quoted": "Order #2", "block": "Order #A\n", "plain": "Order"});
    assert_eq!(home.outputs(&setting(with), &[])["set"], expected);
}
