//! Writing secrets. The encrypted value and its fact commit together.

use factline_store::{Draft, Log, Origin, statement};
use serde_json::json;

use crate::{Engine, Error, INGEST_KEYS, Secrets, kinds, secrets};

const LARGEST: usize = 64 << 10;

/// Brings `secrets` in line with those that are stored.
pub fn load_secrets(log: &Log, secrets: &Secrets) -> Result<(), Error> {
    let stored: Vec<(String, Vec<u8>)> =
        log.rows("SELECT key, value FROM secrets", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    secrets.keep_only(|key| INGEST_KEYS.contains(&key) || stored.iter().any(|(known, _)| known == key));
    for (key, sealed) in stored {
        match secrets.decrypt(&sealed) {
            Some(value) => secrets.set(&key, &value),
            None => tracing::error!(
                "secret {key} was written under another key; restore secrets/host.key, or write it again"
            ),
        }
    }
    Ok(())
}

fn check_writable(key: &str) -> Result<(), Error> {
    secrets::check_key(key).map_err(Error::Refused)?;
    match INGEST_KEYS.contains(&key) {
        true => Err(Error::Refused(format!("{key} is the host's ingest token, which lives in secrets/ingest.token"))),
        false => Ok(()),
    }
}

impl Engine {
    /// Returns the digest that the log shows for the value.
    pub async fn put_secret(&self, key: String, value: String, origin: Origin) -> Result<String, Error> {
        check_writable(&key)?;
        if value.is_empty() || value.len() > LARGEST {
            return Err(Error::Refused(format!(
                "a secret's value is from 1 to {LARGEST} bytes, and this one has {}",
                value.len()
            )));
        }
        let secrets = self.0.secrets.clone();
        let (digest, sealed) = (secrets.digest(format!("secret\n{value}").as_bytes()), secrets.encrypt(&value));
        let draft = Draft::new(kinds::SECRET_WRITTEN, origin, &json!({"key": key, "digest": digest}))?;
        self.ask(move |scheduler| {
            secrets.set(&key, &value);
            let seq = scheduler.append(draft).seq;
            scheduler.publisher.execute(statement!("REPLACE INTO secrets VALUES (?, ?, ?)", key, seq, sealed));
            Ok(digest)
        })
        .await
    }

    pub async fn remove_secret(&self, key: String, origin: Origin) -> Result<(), Error> {
        check_writable(&key)?;
        let draft = Draft::new(kinds::SECRET_REMOVED, origin, &json!({"key": key}))?;
        self.ask(move |scheduler| {
            let is_stored =
                || scheduler.shared.bus.log().row("SELECT 1 FROM secrets WHERE key = ?", [&key], |_| Ok(()));
            if !scheduler.shared.secrets.unset(&key) && is_stored()?.is_none() {
                return Err(Error::NotFound(format!("there is no secret {key}; `factline secret list` shows them")));
            }
            scheduler.append(draft);
            Ok(())
        })
        .await
    }
}
