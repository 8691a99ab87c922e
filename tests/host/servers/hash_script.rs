//! The manual's Python script for checking the chain.

use std::process::Command;

use crate::released_homes::write_home;
use crate::support::Outcome;

#[test]
#[ignore = "needs Python"]
fn the_script_arrives_at_the_same_head_across_pruned_and_erased_facts() {
    let (manual, home) = (include_str!("../../../docs/audit.md"), write_home());
    let script = manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let printed = Outcome::of(Command::new("python3").args(["-c", script]).arg(home.path("facts.db"))).expect(0).stdout;
    assert_eq!(home.rows(&["verify"])[0]["hash"], printed.trim());
}
