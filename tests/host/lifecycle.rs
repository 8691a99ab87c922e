//! Creating a home, starting a host and stopping it.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::thread::scope;

use serde_json::json;

use crate::support::*;

const CREDENTIALS: [&str; 4] = ["ingest.token", "edge.credential", "mcp-deploy.credential", "admin.credential"];

#[test]
fn init_makes_private_credentials_and_changes_nothing_the_second_time() {
    let home = Home::absent();
    home.cli(&["init"]).expect(0);
    let mode = |file: &str| fs::metadata(home.path(file)).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("secrets"), 0o700);
    assert_eq!(CREDENTIALS.map(|file| mode(&format!("secrets/{file}"))), [0o600; 4]);
    assert!(home.path("workspace").is_dir());
    home.on_yaml("check", home.read("playbooks/hello.yaml"), &[]).expect(0);

    let state = || (CREDENTIALS.map(|file| home.credential(file)), home.read("application.toml"));
    home.settings("# mine");
    let before = state();
    home.cli(&["init"]).expect(0);
    assert_eq!(state(), before);
    assert_ne!(Home::new().credential("ingest.token"), home.credential("ingest.token"));
}

#[test]
fn a_first_serve_prints_its_addresses_a_curl_line_and_an_mcp_snippet() {
    let home = Home::absent().settings("");
    let mut process = Process(home.command(&["serve"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let (lines, mut banner) = (process.lines(), String::new());
    while !["http://127.0.0.1:", "curl ", "/in/hello", "/mcp"].iter().all(|part| banner.contains(part)) {
        banner += &lines.recv_timeout(PATIENCE).expect(&banner);
    }
    drop(process);
    assert_mentions(&home.serve().post("hello", json!({"name": "Ada"})).expect(200).text, &["Ada"]);
}

#[test]
fn a_second_serve_says_so_and_leaves_the_first_alone() {
    let host = Home::new().playbook(&echo("echo")).serve();
    host.cli(&["serve"]).expect(1).mentions(&["already"]);
    host.post("echo", json!({})).expect(200);
    host.cli(&["emit", "Fact.App.Note"]).expect(0);
    assert_eq!(host.facts("Fact.System.Boot").len(), 1);
}

#[test]
fn boot_follows_the_playbook_files_and_a_restart_deploys_nothing_again() {
    let playbook = "name: boot\ntrigger: {event: Fact.System.Boot}\nsteps: [{id: set, run: data.set, with: {a: 1}}]";
    let home = Home::new().playbook(playbook);
    for boots in 1..=2 {
        let host = home.serve();
        host.await_facts("Fact.Run.Completed", boots);
        host.stop();
    }
    let mut kinds = column(&home.rows(&["facts"]), "/type");
    kinds.retain(|kind| kind.starts_with("Fact.System.") || kind.starts_with("Fact.Playbook."));
    let (boot, stopped) = ("Fact.System.Boot", "Fact.System.Stopped");
    assert_eq!(kinds, ["Fact.Playbook.Deployed", boot, stopped, boot, stopped]);
}

#[test]
fn a_signal_finishes_what_is_in_flight() {
    for signal in ["TERM", "INT"] {
        let peer = Peer::new();
        let unanswered = relay("quiet", &peer).replace("http.reply", "data.set");
        let mut host = Home::new().playbook(&relay("ask", &peer)).playbook(&unanswered).serve();
        host.post("quiet", json!({})).expect(202);
        let background = peer.accept();
        scope(|threads| {
            let caller = threads.spawn(|| host.post("ask", json!({})));
            let call = peer.accept();
            host.process.signal(signal);
            let health = || host.request(reqwest::Method::GET, "/healthz").send();
            eventually("the host to turn new work away", || {
                (!health().is_ok_and(|it| it.status() == 200)).then_some(())
            });
            call.answer(200, json!({"finished": true}));
            assert_eq!(caller.join().unwrap().expect(200).json(), json!({"finished": true}));
        });
        background.answer(200, json!({}));
        assert_eq!(host.process.wait(), Some(0));
        assert_eq!(column(&host.rows(&["runs"]), "/status"), ["completed"; 2]);
        assert_eq!(column(&host.rows(&["facts", "--last", "1"]), "/type"), ["Fact.System.Stopped"]);
    }
}

#[test]
fn an_idle_connection_does_not_hold_up_a_stop() {
    let host = Home::new().serve();
    let _idle = TcpStream::connect(host.gateway.trim_start_matches("http://")).unwrap();
    host.assert_healthy();
    assert_eq!(host.stop().facts("Fact.System.Stopped").len(), 1);
}
