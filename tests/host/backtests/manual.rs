//! docs/testing.md, as a reader would follow it.

use serde_json::json;

use crate::support::*;

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    include_str!("../../../docs/testing.md").split("```").filter_map(move |block| block.strip_prefix(language))
}

/// Without the time, the run and the fact, which differ from one home to the next.
fn steady(output: &str) -> Vec<&str> {
    output.lines().map(|line| if line.starts_with("changed  ") { "changed" } else { line }).collect()
}

#[test]
fn each_command_prints_what_the_page_shows() {
    let (chat, home, yaml) = (Peer::new(), Home::new(), blocks("yaml\n").next().unwrap());
    home.put_secret("CHAT_URL", &chat.url()).expect(0);
    let host = home.playbook(yaml).serve();
    for total in [80, 120, 400] {
        host.post("orders", json!({"total": total})).expect(200);
    }
    (0..2).for_each(|_| chat.accept().answer(200, json!({})));
    host.assert_replays(yaml, 3);

    host.file("orders.yaml", yaml);
    host.file("candidate.yaml", yaml.replace("> 100", "> 150"));
    let sessions: Vec<_> = blocks("console\n$ factline ").map(|block| block.split_once('\n').unwrap()).collect();
    assert_eq!(sessions.len(), 3);
    for (command, shown) in sessions {
        let outcome = host.cli(&command.split(' ').collect::<Vec<_>>()).expect(i32::from(shown.contains("FAILED")));
        assert_eq!(steady(&outcome.stdout), steady(shown));
    }
}
