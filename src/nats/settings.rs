//! `[nats]`, and the connection that it describes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::{ConnectOptions, ServerAddr};
use factline_engine::{Period, Secrets, check_slug};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

/// A node that has gone silent is left after a few of these.
const PING: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub url: Option<String>,
    pub name: Option<String>,
    pub mirror: bool,
    pub replicas: Option<usize>,
    pub worker_timeout: Period,
    user: Option<String>,
    password: Option<String>,
    token: Option<String>,
    nkey: Option<String>,
    credentials: Option<PathBuf>,
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: None,
            name: None,
            mirror: true,
            replicas: None,
            worker_timeout: Period::seconds(10),
            user: None,
            password: None,
            token: None,
            nkey: None,
            credentials: None,
            ca: None,
            cert: None,
            key: None,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), String> {
        self.url.as_deref().map(check_url).transpose().map_err(|cause| format!("nats.url: {cause}"))?;
        self.name.as_deref().map(check_slug).transpose().map_err(|cause| format!("nats.name: {cause}"))?;
        let faults = [
            (self.replicas.is_some_and(|count| !(1..=5).contains(&count)), "nats.replicas: must be from 1 to 5"),
            (self.worker_timeout < Period::seconds(1), "nats.worker_timeout: must be at least 1s"),
            (self.user.is_some() != self.password.is_some(), "nats: `user` and `password` go together; give both"),
            (self.cert.is_some() != self.key.is_some(), "nats: `cert` and `key` go together; give both"),
        ];
        faults.into_iter().find(|(is_wrong, _)| *is_wrong).map_or(Ok(()), |(_, fault)| Err(fault.into()))
    }

    pub fn host_name(&self, secrets: &Secrets) -> String {
        self.name.clone().unwrap_or_else(|| format!("host-{}", home_id(secrets)))
    }

    /// Secrets and files are read anew each time.
    pub(super) async fn options(&self, home: &Path, secrets: &Secrets) -> Result<(Vec<ServerAddr>, ConnectOptions)> {
        let expand = |setting: &Option<String>| setting.as_deref().map(|text| secrets.expand(text)).transpose();
        let nodes = nodes(&expand(&self.url)?.unwrap_or_default()).map_err(|cause| anyhow!("nats.url: {cause}"))?;
        let mut options = ConnectOptions::new()
            .name("factline")
            .ping_interval(PING)
            .reconnect_delay_callback(|attempts| RECONNECT_PAUSE * attempts.saturating_sub(1).min(4) as u32);

        // The client ignores what a URL holds. As NATS's tools read it, a user alone is a token.
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = nodes.iter().find_map(|node| Some((plain(node.username()?), node.password().map(plain))));
        options =
            match expand(&self.user)?.map(|user| expand(&self.password).map(|it| (user, it))).transpose()?.or(in_url) {
                Some((user, Some(password))) => options.user_and_password(user, password),
                Some((token, None)) => options.token(token),
                None => options,
            };
        if let Some(token) = expand(&self.token)? {
            options = options.token(token);
        }
        if let Some(seed) = expand(&self.nkey)? {
            options = options.nkey(seed);
        }
        let file = |key: &str, path: &Path| {
            let path = home.join(path);
            std::fs::File::open(&path).with_context(|| format!("nats.{key}: cannot read {}", path.display()))?;
            anyhow::Ok(path)
        };
        if let Some(path) = &self.credentials {
            options = options.credentials_file(file("credentials", path)?).await.context("nats.credentials")?;
        }
        if let Some(path) = &self.ca {
            options = options.add_root_certificates(file("ca", path)?);
        }
        if let Some((cert, key)) = self.cert.as_ref().zip(self.key.as_ref()) {
            options = options.add_client_certificate(file("cert", cert)?, file("key", key)?);
        }
        // This also covers the nodes that the cluster tells of, whose addresses have no scheme.
        let needs_tls = self.ca.is_some() || self.cert.is_some() || nodes.iter().any(ServerAddr::tls_required);
        Ok((nodes, options.require_tls(needs_tls)))
    }
}

/// It follows from the home's key, so it outlives a restore from a backup, and no other home has it.
pub fn home_id(secrets: &Secrets) -> String {
    secrets.digest(b"nats")[..12].to_owned()
}

pub fn check_url(url: &str) -> Result<(), String> {
    if url.contains("${secret.") { Ok(()) } else { nodes(url).map(drop) }
}

/// The error does not repeat the URL, which may hold a password.
fn nodes(url: &str) -> Result<Vec<ServerAddr>, String> {
    let node = |text: &str| {
        let url = text.trim().parse::<ServerAddr>().ok()?.into_inner();
        let is_usable = url.has_host() && ["nats", "tls"].contains(&url.scheme());
        ServerAddr::from_url(url).ok().filter(|_| is_usable)
    };
    url.split(',').map(node).collect::<Option<_>>().ok_or_else(|| {
        "not a broker's address; write nats://HOST:PORT or tls://HOST:PORT, with commas between several".into()
    })
}
