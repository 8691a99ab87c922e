//! What a person sees of a run, while it goes and afterwards.

use std::fs;

use crate::support::*;

const FLAKY: &str = "
name: flaky
steps:
  - {id: first, run: data.set, with: {n: 1}}
  - {id: gate, run: flow.approve, with: {message: Go on?}}
  - {id: fetch, run: flow.sleep, with: {duration: 1h}, timeout: 1ms, retry: {attempts: 2, delay: 1ms}}
";

#[test]
fn run_shows_each_step_as_it_happens_and_runs_shows_attempts_times_and_errors() {
    let home = Home::new();
    let terminal = fs::File::create(home.path("terminal")).unwrap();
    let mut command = Process(home.command(&["run", home.file("flaky.yaml", FLAKY)]).stderr(terminal).spawn().unwrap());
    let so_far = eventually("progress", || Some(home.read("terminal")).filter(|text| text.contains("Go on?")));
    assert_mentions(&so_far, &["completed  first", "waiting  gate"]);
    let run = home.await_run("waiting");
    home.cli(&["approve", &run]).expect(0);
    assert_eq!(command.wait(), Some(1));
    assert_mentions(&home.read("terminal"), &["completed  gate", "failed  fetch", "next attempt"]);

    let shown = home.cli(&["runs", &run]).expect(0).mentions(&["ATTEMPT", "TOOK", "Error (timeout)"]).stdout;
    let rows = shown.lines().filter(|line| line.starts_with("fetch"));
    let rows: Vec<Vec<_>> = rows.map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.iter().map(|row| (row[2], row[3])).collect::<Vec<_>>(), [("1", "failed"), ("2", "failed")]);
    assert!(rows.iter().all(|row| row[4].parse::<jiff::Timestamp>().is_ok() && row[5].ends_with('s') && row.len() > 6));
}
