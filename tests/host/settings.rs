//! Settings that cannot work are refused with their place and cause.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn bad_settings_keep_the_host_from_starting_and_say_why() {
    let (home, echo) = (Home::new(), tool("echo", "", &[]));
    for (toml, parts) in [
        ("[mcp\n", &["line 5"][..]),
        ("[mpc]\n", &["mpc", "did you mean `mcp`"]),
        ("[mcp]\nreply_timeout = 5", &["reply_timeout", "did you mean `reply_timeout_ms`"]),
        ("[mcp]\nreply_timeout_ms = 'soon'", &["reply_timeout_ms"]),
        ("[mcp]\nreply_timeout_ms = -1", &["reply_timeout_ms"]),
        ("[mcp]\nanonymous = 'lsit'", &["anonymous", "did you mean `list`"]),
        ("[limits]\nbody_byte = 1", &["did you mean `body_bytes`"]),
        ("[limits]\nnesting = 100000", &["nesting"]),
        ("[databases.default]\nurl = 'data.db'\ntabels = []", &["did you mean `tables`"]),
        ("[[mcp.tools]]\nname = 'echo'\nruote = 'echo'", &["did you mean `route`"]),
        (&echo.repeat(2), &["echo"]),
        (&tool("two words", "", &[]), &["two words"]),
        (&tool("echo", "a = { type = 'strnig' }", &[]), &["input_schema"]),
    ] {
        home.settings(toml).cli(&["serve"]).expect(1).mentions(&["application.toml"]).mentions(parts);
    }
    assert!(home.settings("").facts("Fact.System.*").is_empty());
}

#[test]
fn the_gateway_takes_only_a_loopback_address() {
    let home = Home::new();
    for (address, cause) in [("0.0.0.0:0", "loopback"), ("nonsense", "listen"), ("127.0.0.1:99999", "listen")] {
        home.write("application.toml", format!("[gateway]\nlisten = '{address}'\n[edge]\nlisten = '127.0.0.1:0'"));
        home.cli(&["serve"]).expect(1).mentions(&["gateway", cause]);
    }
}

fn assert_taken_port_is_named(section: &str, other: &str) {
    let (home, holder) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = holder.local_addr().unwrap().to_string();
    home.write("application.toml", format!("[{section}]\nlisten = '{taken}'\n[{other}]\nlisten = '127.0.0.1:0'"));
    home.cli(&["serve"]).expect(1).mentions(&[section, &taken, "in use"]);
    assert!(home.facts("Fact.System.Boot").is_empty());
    home.settings("").serve().assert_healthy();
}

#[test]
fn a_taken_gateway_port_is_named_and_nothing_boots() {
    assert_taken_port_is_named("gateway", "edge");
}

#[test]
fn a_taken_edge_port_is_named_and_nothing_boots() {
    assert_taken_port_is_named("edge", "gateway");
}

#[test]
fn an_empty_credential_file_opens_no_door() {
    for file in ["ingest.token", "edge.credential"] {
        let home = Home::new().write(&format!("secrets/{file}"), "\n");
        home.cli(&["serve"]).expect(1).mentions(&[file]);
    }
}

#[test]
fn a_newer_log_is_refused_untouched() {
    let home = Home::new().serve().stop();
    home.database("facts.db").execute_batch("PRAGMA user_version = 999").unwrap();
    let before = std::fs::read(home.path("facts.db")).unwrap();
    for command in [&["serve"][..], &["facts"], &["emit", "Fact.App.Note"]] {
        home.cli(command).expect(1).mentions(&["facts.db", "newer"]);
    }
    assert!(std::fs::read(home.path("facts.db")).unwrap() == before);
}
