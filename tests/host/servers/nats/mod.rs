//! Workers, the mirror and fleet triggers. Each test has a broker of its own, which it may kill.

mod access;
mod broker;
mod outages;
mod workers;

use std::process::Stdio;

use broker::Broker;
use serde_json::Value;

use crate::support::{Home, Host, PATIENCE, Process, column, eventually, on_route};

/// A running `factline worker`. Dropping it is `kill -9`.
pub struct Worker {
    pub process: Process,
    pub home: Home,
}

impl Worker {
    fn start(home: &Home, url: &str, flags: &[&str]) -> Self {
        let mut command = home.command(&[&["worker", "--nats", url, "--queue", "far"], flags].concat());
        let log = std::fs::File::create(home.path("../worker.log")).unwrap();
        let mut process = Process(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        process.lines().recv_timeout(PATIENCE).expect("the worker did not start");
        Self { process, home: home.clone() }
    }

    fn log(&self) -> String {
        self.home.read("../worker.log")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        eprint!("{}", self.log());
    }
}

/// A playbook on its own route, with one step `work` on the queue `far`.
fn queued(name: &str, step: &str) -> String {
    on_route(name, &format!("\n  - {{id: work, queue: far, {step}}}"))
}

/// The data of the one fact of this type, once it is there.
#[track_caller]
fn only(home: &Home, kind: &str) -> Value {
    home.await_facts(kind, 1).remove(0)["data"].take()
}

#[track_caller]
fn step_facts(host: &Host) -> Vec<String> {
    let facts = host.facts("Fact.Step.*");
    let told = |(kind, attempt): (String, String)| format!("{} {attempt}", kind.trim_start_matches("Fact.Step."));
    column(&facts, "/type").into_iter().zip(column(&facts, "/data/attempt")).map(told).collect()
}

#[track_caller]
fn await_log(read: impl Fn() -> String, text: &str) {
    eventually(text, || read().contains(text).then_some(()));
}

fn host_log(host: &Host) -> String {
    std::fs::read_to_string(host.path("stderr.log")).unwrap_or_default()
}
