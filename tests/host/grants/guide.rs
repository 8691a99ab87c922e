//! docs/agents.md, from top to bottom. The test plays the agent, and a shell runs the operator's commands.

use std::path::Path;
use std::process::Command;

use factline_store::glob_matches;

use super::*;
use crate::support::{Outcome, parse};

/// A command goes on through its indented lines, and what it prints follows.
fn sessions(block: &str) -> Vec<(String, String)> {
    let session = |text: &str| {
        let lines: Vec<_> = text.lines().collect();
        let length = 1 + lines[1..].iter().take_while(|line| line.starts_with("  ")).count();
        (lines[..length].join("\n"), lines[length..].join("\n"))
    };
    format!("\n{block}").split("\n$ ").skip(1).map(session).collect()
}

fn shell(host: &Host, command: &str) -> Outcome {
    let command = command.replace("http://127.0.0.1:9099", &host.gateway).replace("~/.factline", "$FACTLINE_HOME");
    let folder = Path::new(env!("CARGO_BIN_EXE_factline")).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", &command]).current_dir(host.path("..")).env("FACTLINE_HOME", host.path(""));
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())).env("no_proxy", "127.0.0.1");
    Outcome::of(shell.envs(host.rows(&["proposals"]).first().map(|waiting| ("ID", waiting["id"].to_string()))))
}

#[test]
fn each_step_goes_as_the_page_shows() {
    let page = include_str!("../../../docs/agents.md");
    let mut blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let (host, mut answer) = (Home::new().settings(blocks.next().unwrap().1).serve(), Value::Null);
    for (language, text) in blocks {
        match language {
            "yaml" => answer = Builder(client(&host, host.read("../agent.credential").trim())).send(text),
            "json" => parse(text).as_object().unwrap().iter().for_each(|(key, shown)| assert_eq!(answer[key], *shown)),
            _ => {
                for (command, shown) in sessions(text) {
                    let printed = shell(&host, &command).expect(0).stdout;
                    assert!(glob_matches(&shown.replace("...", "*"), printed.trim_end()), "{command}\n{printed}");
                }
            }
        }
    }
    assert_eq!(host.facts("Fact.App.Shop.LargeOrder").len(), 2);
    host.post("orders", json!({"total": 400})).expect(404);
}
