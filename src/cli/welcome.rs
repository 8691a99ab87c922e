//! What `serve` prints once it is up.

use crate::host::Host;

/// The credentials are read from their files, so that they stay out of terminals and service logs.
pub fn welcome(host: &Host, gateway: &str, edge: Option<&str>) -> String {
    let file = |name| format!("'{}'", host.home.secret(name).display().to_string().replace('\'', r"'\''"));
    let try_it = match host.engine.catalog().serving("hello", "POST").next() {
        Some(_) => {
            format!(r#"curl -H "Authorization: Bearer $(cat {})" -d name=Ada {gateway}/in/hello"#, file("ingest.token"))
        }
        None => format!("curl {gateway}/healthz"),
    };
    let listen = host.settings().edge.listen;
    let edge = match edge {
        None => "off".into(),
        Some(url) if listen.ip().is_loopback() => format!("{url} (clients pin edge.pem, in the home)"),
        Some(url) => format!("{url} (open to the network on {}; clients pin edge.pem, in the home)", listen.ip()),
    };
    let (home, credential) = (host.home.path().display(), file("edge.credential"));
    format!(
        r#"Factline is running. Ctrl-C stops it.
  home     {home}
  gateway  {gateway}
  edge     {edge}
  console  {gateway}/console (`factline console` prints a link that signs you in)

Try it:
  {try_it}

Connect an MCP client, with the output of `base64 < {credential} | tr -d '\n'` as CREDENTIAL:
  {{"mcpServers": {{"factline": {{"type": "http", "url": "{gateway}/mcp", "headers": {{"Authorization": "Basic CREDENTIAL"}}}}}}}}
"#
    )
}
