//! `backtest` and `test`. Both only read, so they need no host and wait for none.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use factline_engine::{
    Backtest, BacktestReport, Catalog, Difference, Error, Limits, Playbook, Problem, Verbs, check_slug, run_tests,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::output::{note, printable, short_time};
use super::playbooks::verbs;
use super::time::parse_time;
use super::{Output, Reported};
use crate::home::{Home, read_key, read_text};
use crate::host::playbook_files;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct BacktestArgs {
    file: PathBuf,
    /// Only the runs that were set off at this time or later
    #[arg(long, value_name = "T", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// [default: where a playbook of that name is installed, or else local]
    #[arg(long, value_parser = parse_namespace)]
    namespace: Option<String>,
    /// The most differences to show
    #[arg(long, value_name = "N", default_value_t = 100)]
    examples: usize,
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// [default: the home's playbooks]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

fn parse_namespace(text: &str) -> Result<String, String> {
    check_slug(text).map(|()| text.to_owned())
}

fn compile(text: Result<String, String>, verbs: &Verbs, limits: &Limits) -> Result<Arc<Playbook>, Vec<String>> {
    let checked = factline_engine::check(&text.map_err(|cause| vec![cause])?, verbs, limits);
    checked.playbook.ok_or_else(|| checked.errors.iter().map(Problem::to_string).collect())
}

pub fn backtest(home: &Home, args: BacktestArgs, out: Output) -> Result<()> {
    let BacktestArgs { file, since, namespace, examples } = args;
    let (log, settings) = (home.read_log()?, Settings::load(&home.settings())?);
    let (verbs, limits) = (verbs(home, &settings), settings.limits);
    let candidate = compile(read_text(&file, limits.playbook_bytes), &verbs, &limits)
        .map_err(|errors| anyhow!("{}: {}", file.display(), errors.join("\n")))?;
    let namespace = match namespace {
        Some(given) => given.into(),
        None => match Catalog::load(&log, &verbs, i64::MAX)?.find(&candidate.name, None) {
            Ok(installed) => installed.name.namespace.clone(),
            Err(Error::NotFound(_)) => Arc::from("local"),
            Err(_) => bail!("`{}` is in several namespaces; choose one with --namespace", candidate.name),
        },
    };
    let request = Backtest { since, examples, ..Backtest::new(candidate, namespace) };
    let report = factline_engine::backtest(&log, &verbs, &read_key(home)?, limits, request)?;
    if out.json { out.json(&report) } else { print_report(&report, out) }
}

pub fn print_report(report: &BacktestReport, out: Output) -> Result<()> {
    let BacktestReport { playbook, replayed, same, changed, unknown, unfinished, differences, incomplete } = report;
    for Difference { verdict, run, trigger, time, changes, .. } in differences {
        let names = [run.map(|run| format!("  run {run}")), trigger.map(|seq| format!("  on fact {seq}"))];
        out.line(format_args!("{verdict}  {}{}", short_time(time), String::from_iter(names.into_iter().flatten())))?;
        for change in changes {
            let step = change.step.as_ref().map(|step| format!("{step}: ")).unwrap_or_default();
            out.line(printable(&format!("  {step}{}", change.message)))?;
            for (side, value) in [("before:", &change.before), ("after: ", &change.after)] {
                value.iter().try_for_each(|value| out.line(printable(&format!("    {side} {value}"))))?;
            }
        }
    }
    let unlisted = changed + unknown - differences.len() as u64;
    if unlisted > 0 {
        out.line(format_args!("... and {unlisted} more, which `backtest` shows with a larger --examples"))?;
    }
    let rest = if *unfinished > 0 { format!(" Unfinished, and the same so far: {unfinished}.") } else { String::new() };
    out.line(format_args!(
        "{playbook}: {replayed} replayed, {same} same, {changed} changed, {unknown} unknown.{rest}"
    ))?;
    incomplete.iter().try_for_each(|cause| out.line(format_args!("This is not all: {cause}.")))
}

pub fn test(home: &Home, args: &TestArgs, out: Output) -> Result<()> {
    let settings = Settings::load(&home.settings())?;
    let (verbs, limits) = (verbs(home, &settings), settings.limits);
    let read = |file: &Path| (file.display().to_string(), read_text(file, limits.playbook_bytes));
    let mut texts: Vec<_> = args.files.iter().map(|file| read(file)).collect();
    if texts.is_empty() {
        let catalog = Catalog::load(&home.read_log()?, &verbs, i64::MAX)?;
        let mut files = playbook_files(&home.playbooks(), "").context("playbooks/ cannot be read")?;
        files.sort();
        texts.extend(files.iter().map(|(file, path)| (format!("playbooks/{file}"), read(path).1)));
        let deployed = catalog.all().filter(|one| one.file.is_none());
        texts.extend(deployed.map(|one| (one.name.to_string(), Ok(one.yaml.clone()))));
    }

    let (mut passed, mut failed) = (0, 0);
    for (file, text) in texts {
        let results = match compile(text, &verbs, &limits) {
            Ok(playbook) => {
                run_tests(&playbook, &verbs, &limits)?.into_iter().map(|it| (Some(it.name), it.failures)).collect()
            }
            Err(errors) => vec![(None, errors)],
        };
        for (name, failures) in results {
            let (word, count) = if failures.is_empty() { ("ok    ", &mut passed) } else { ("FAILED", &mut failed) };
            *count += 1;
            let heading = format!("{word} {file}: {}", name.as_deref().unwrap_or("the playbook is not valid"));
            let lines = [heading].into_iter().chain(failures.iter().map(|failure| format!("  {failure}")));
            let result: Value =
                json!({"file": file, "name": name, "passed": failures.is_empty(), "failures": failures});
            out.either(&result, lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n"))?;
        }
    }
    match (passed + failed, out.json) {
        (0, _) => note("There are no tests. A playbook lists them under `tests:`."),
        (_, false) => out.line(format_args!("{passed} passed, {failed} failed."))?,
        _ => {}
    }
    if failed == 0 { Ok(()) } else { Err(Reported.into()) }
}
