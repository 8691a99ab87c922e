//! The `[ssh.NAME]` tables.

use std::num::NonZeroU16;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use crate::arguments::Names;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct SshSettings {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: Option<String>,
    pub(super) key: Key,
    /// Each is a type and its base64, as in `known_hosts`.
    pub(super) host_keys: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Key {
    /// May hold `${secret.KEY}`.
    Text(String),
    /// Relative to the home.
    File(PathBuf),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    host: String,
    port: Option<NonZeroU16>,
    user: Option<String>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    host_key: Option<Names>,
}

impl TryFrom<Written> for SshSettings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let Written { host, port, user, key, key_file, host_key } = written;
        if !host.starts_with(|c: char| c.is_ascii_alphanumeric() || c == ':') || host.contains([' ', '@', '/']) {
            return Err("`host` is a name or an address alone; `user` and `port` take the rest".into());
        }
        let key = match (key, key_file) {
            (Some(text), None) if text.contains("${secret.") || text.contains("PRIVATE KEY") => Key::Text(text),
            (None, Some(path)) => Key::File(path),
            _ => return Err("give either `key = \"${secret.KEY}\"`, or a path as `key_file`".into()),
        };
        let pinned = host_key.unwrap_or_default().0;
        let lines = pinned.iter().flat_map(|text| text.lines()).map(str::trim);
        let host_keys: Option<Vec<_>> =
            lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(public_key).collect();
        let host_keys = host_keys.filter(|keys| !keys.is_empty()).ok_or(
            "`host_key` must pin the server's public key, as in \"ssh-ed25519 AAAA...\"; \
             the server has it in /etc/ssh/ssh_host_ed25519_key.pub",
        )?;
        Ok(Self { host, port: port.map_or(22, NonZeroU16::get), user, key, host_keys })
    }
}

/// Finds the key in a line of a `.pub` file, of `known_hosts` or of `ssh-keyscan`.
fn public_key(line: &str) -> Option<String> {
    let words: Vec<_> = line.split_whitespace().collect();
    // A key starts with the length of its type's name, and that name.
    let is_key = |pair: &&[&str]| {
        BASE64_STANDARD
            .decode(pair[1])
            .is_ok_and(|key| key.get(4..).is_some_and(|key| key.starts_with(pair[0].as_bytes())))
    };
    words.windows(2).find(is_key).map(|pair| pair.join(" "))
}
